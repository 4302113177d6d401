"""Arithmetic features of two numeric columns, which trees could only approximate by many splits."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from danetune.families.contract import Files

_FILE = "derived.json"
OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True)
class Formula:
    """Of two encoded columns: left OPERATION (factor * right)."""

    left: int
    operation: str
    factor: float
    right: int

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """NaN where the result is infinite, which XGBoost would refuse."""
        with np.errstate(all="ignore"):
            right = np.float32(self.factor) * matrix[:, self.right]
            values = OPERATIONS[self.operation](matrix[:, self.left], right)
        return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Derived:
    formulas: tuple[Formula, ...] = ()

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """The encoded matrix, with a further column for each formula."""
        if not self.formulas:
            return matrix
        return np.column_stack([matrix, *(formula(matrix) for formula in self.formulas)])

    def sizes(self, encoded: np.ndarray) -> np.ndarray:
        """Each column's number of codes, given those of the encoded columns."""
        return np.pad(encoded, (0, len(self.formulas)))

    def files(self) -> Files:
        records = [asdict(formula) for formula in self.formulas]
        return {_FILE: json.dumps(records).encode()} if records else {}

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(tuple(Formula(**fields) for fields in json.loads(files.get(_FILE, b"[]"))))
