"""Arithmetic features of two numeric columns, which trees could only approximate by many splits."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from danetune.families.contract import Files
from danetune.features.encoder import Encoder, chain, column_values, stack_columns
from danetune.features.primitives import Interpolate

_FILE = "derived.json"
OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# The float64 values of the encoded columns that hold ranks, by their index in the matrix.
Unranked = Mapping[int, np.ndarray]


def unranked_columns(encoder: Encoder, pieces: Iterable[pa.Table]) -> Unranked:
    """Arithmetic needs the numbers themselves. Reads no piece if the encoder ranks no column."""
    ranked = [
        (block, range(span.start, span.stop))
        for block, span in zip(encoder.blocks, encoder.spans, strict=True)
        if block.steps and isinstance(block.steps[-1], Interpolate)
    ]
    parts: dict[int, list[np.ndarray]] = {}
    for rows in pieces if ranked else ():
        for block, columns in ranked:
            x = stack_columns(block.columns, column_values(rows, block.columns, {}))
            for column, values in zip(columns, chain(block.steps[:-1], x).T, strict=True):
                parts.setdefault(column, []).append(values)
    return {column: np.concatenate(values) for column, values in parts.items()}


@dataclass(frozen=True)
class Formula:
    """Of two encoded columns: left OPERATION (factor * right) - centre.

    With a ranked column it is computed in float64, and `centre` brings it near 0, where float32 is
    finest.
    """

    left: int
    operation: str
    factor: float
    right: int
    centre: float = 0.0

    def uncentred(self, matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
        left, right = (unranked.get(side, matrix[:, side]) for side in (self.left, self.right))
        with np.errstate(all="ignore"):
            factor = np.result_type(left, right).type(self.factor)
            return np.asarray(OPERATIONS[self.operation](left, factor * right))

    def __call__(self, matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
        """NaN where the result is infinite, which XGBoost would refuse."""
        with np.errstate(all="ignore"):
            values = (self.uncentred(matrix, unranked) - self.centre).astype(np.float32)
        return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Derived:
    formulas: tuple[Formula, ...] = ()

    def __call__(self, matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
        """The encoded matrix, with a further column for each formula."""
        if not self.formulas:
            return matrix
        return np.column_stack([matrix, *(formula(matrix, unranked) for formula in self.formulas)])

    def sizes(self, encoded: np.ndarray) -> np.ndarray:
        """Each column's number of codes, given those of the encoded columns."""
        return np.pad(encoded, (0, len(self.formulas)))

    def files(self) -> Files:
        records = [asdict(formula) for formula in self.formulas]
        return {_FILE: json.dumps(records).encode()} if records else {}

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(tuple(Formula(**fields) for fields in json.loads(files.get(_FILE, b"[]"))))
