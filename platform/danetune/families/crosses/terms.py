"""A model whose logits are sums of weights, each looked up by the codes of a few columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.families.boosting.layout import code_sizes
from danetune.families.boosting.predictor import predictions
from danetune.families.contract import Files
from danetune.features.encoder import Encoder, json_tensor, tensor_json
from danetune.tables.target import Target

MAX_ROWS = 500_000
Columns = tuple[int, ...]
_FILE = "model.safetensors"


@dataclass(frozen=True)
class Discretiser:
    """Turns every encoded column into integer codes. `edges` has each number's bin edges."""

    encoder: Encoder
    edges: dict[int, np.ndarray]

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """[rows, columns] to [columns, rows]. A blank has the code 0."""
        codes = np.empty(matrix.shape[::-1], np.int32)
        for column, x in enumerate(matrix.T):
            if column in self.edges:
                x = np.where(np.isnan(x), 0, 1 + self.edges[column].searchsorted(x))
            codes[column] = x
        return codes

    @cached_property
    def sizes(self) -> list[int]:
        sizes = code_sizes(self.encoder)
        return [int(size) or len(self.edges[column]) + 2 for column, size in enumerate(sizes)]


def cell_keys(columns: Columns, codes: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """A number for each row's combination of codes. It is 0 for no columns: the intercept."""
    keys = np.zeros(codes.shape[1], np.int64)
    for column in columns:
        keys = keys * sizes[column] + codes[column]
    return keys


@dataclass(frozen=True)
class Term:
    """keys: ascending. weights: [outputs, keys + 1], whose last column is 0, for any other key."""

    columns: Columns
    keys: np.ndarray
    weights: np.ndarray

    def cell_indices(self, codes: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        keys = cell_keys(self.columns, codes, sizes)
        cell_indices = self.keys.searchsorted(keys)
        return np.where(self._padded_keys[cell_indices] == keys, cell_indices, len(self.keys))

    def cell_index(self, codes: Sequence[int], sizes: Sequence[int]) -> int:
        """`cell_indices` for one row."""
        key = 0
        for column in self.columns:
            key = key * sizes[column] + codes[column]
        index = int(self.keys.searchsorted(key))
        return index if self._padded_keys[index] == key else len(self.keys)

    @cached_property
    def _padded_keys(self) -> np.ndarray:
        return np.append(self.keys, -1)


@dataclass(frozen=True)
class AdditiveModel:
    discretiser: Discretiser
    terms: Sequence[Term]
    target: Target

    @property
    def encoder(self) -> Encoder:
        return self.discretiser.encoder

    def __call__(self, rows: pa.Table) -> np.ndarray:
        return self.predict_codes(self.discretiser(self.encoder(rows)))

    def predict_codes(self, codes: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(self.terms[0].weights), codes.shape[1]))
        sizes = self.discretiser.sizes
        if codes.shape[1] == 1:
            row, summed = codes[:, 0].tolist(), logits[:, 0]
            for term in self.terms:
                summed += term.weights[:, term.cell_index(row, sizes)]
        else:
            for term in self.terms:
                logits += term.weights.take(term.cell_indices(codes, sizes), axis=1)
        margins = logits[0] if self.target.task == "binary" else logits.T
        return predictions(margins, self.encoder, self.target)

    def files(self) -> Files:
        layout = list(self.discretiser.edges), [term.columns for term in self.terms]
        tensors = self.encoder.tensors() | {"layout": json_tensor(layout)}
        tensors |= {f"edges.{column}": edges for column, edges in self.discretiser.edges.items()}
        for index, term in enumerate(self.terms):
            tensors |= {f"keys.{index}": term.keys, f"weights.{index}": term.weights}
        return {_FILE: safetensors.numpy.save(tensors)}

    @classmethod
    def load(cls, files: Files, target: Target) -> Self:
        tensors = safetensors.numpy.load(files[_FILE])
        numbers, crossed = tensor_json(tensors["layout"])
        edges = {column: tensors[f"edges.{column}"] for column in numbers}
        terms = [
            Term(tuple(columns), tensors[f"keys.{index}"], tensors[f"weights.{index}"])
            for index, columns in enumerate(crossed)
        ]
        return cls(Discretiser(Encoder.from_tensors(tensors), edges), terms, target)
