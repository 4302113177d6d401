"""Arithmetic features of two numeric columns, which trees could only approximate by many splits."""

import json
from collections.abc import Iterable, Mapping, Sequence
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
        with np.errstate(all="ignore"):
            return self._apply(matrix, unranked)

    def __call__(self, matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
        return _values([self], matrix, unranked)[0]

    def _apply(self, matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
        left = unranked.get(self.left, matrix[:, self.left])
        right = unranked.get(self.right, matrix[:, self.right])
        factor = np.promote_types(left.dtype, right.dtype).type(self.factor)
        return np.asarray(OPERATIONS[self.operation](left, factor * right))


def _values(formulas: Sequence[Formula], matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
    """[formulas, rows], with NaN where a result is infinite, which XGBoost would refuse."""
    values = np.empty((len(formulas), len(matrix)), np.float32)
    with np.errstate(all="ignore"):
        for place, formula in enumerate(formulas):
            values[place] = formula._apply(matrix, unranked) - formula.centre
    values[np.isinf(values)] = np.nan
    return values


@dataclass(frozen=True)
class Derived:
    formulas: tuple[Formula, ...] = ()

    def __call__(self, matrix: np.ndarray, unranked: Unranked) -> np.ndarray:
        """The encoded matrix, with a further column for each formula."""
        if not self.formulas:
            return matrix
        return np.concatenate([matrix, _values(self.formulas, matrix, unranked).T], axis=1)

    def sizes(self, encoded: np.ndarray) -> np.ndarray:
        """Each column's number of codes, given those of the encoded columns."""
        return np.pad(encoded, (0, len(self.formulas)))

    def files(self) -> Files:
        records = [asdict(formula) for formula in self.formulas]
        return {_FILE: json.dumps(records).encode()} if records else {}

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(tuple(Formula(**fields) for fields in json.loads(files.get(_FILE, b"[]"))))
