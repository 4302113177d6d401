"""What each family's `method` module provides, and its model as a predictor."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.families.contract import Files
from danetune.families.similarity.rows import Rows
from danetune.features.encoder import Encoder

_FILE = "model.safetensors"
_PIECE_ROWS = 512
_LEVELS = np.iinfo(np.int16).max


@dataclass(frozen=True)
class Model:
    """Training rows as quantised points, at `cells * unit`. Every field is an array, saved by name.

    An encoded row maps to the point (row - centre) @ projection.
    """

    centre: np.ndarray
    projection: np.ndarray
    cells: np.ndarray
    unit: np.ndarray

    @property
    def points(self) -> np.ndarray:
        return np.asarray(self.cells * self.unit)

    def predict(self, points: np.ndarray) -> np.ndarray:
        """Probabilities of [rows, classes], or standardised values of [rows]."""
        raise NotImplementedError


def quantised_points(rows: Rows, projection: np.ndarray) -> Model:
    """Project the rows and quantise them to 16 bits, which halves the file.

    The rounding error is far below the distances between neighbours.
    """
    points = rows.x @ projection
    unit = np.maximum(np.abs(points).max(axis=0), 1e-9).astype(np.float64) / _LEVELS
    return Model(rows.centre, rows.axes @ projection, np.rint(points / unit).astype(np.int16), unit)


class Learner(Protocol):
    def learn(self, rng: np.random.Generator, rate_factor: float) -> None:
        """Train on one batch, with the learning rate multiplied by `rate_factor`."""

    def model(self, rows: Rows) -> Model:
        """A model that stores these rows, under the current distance."""


class Method(Protocol):
    MAX_ROWS: int
    MAX_COLUMNS: int
    MODEL: type[Model]

    def learner(self, params: Any, rows: Rows) -> Learner: ...


@dataclass(frozen=True)
class SimilarityPredictor:
    encoder: Encoder
    model: Model
    threads: int

    def __call__(self, rows: pa.Table) -> np.ndarray:
        return self.encoder.add_offsets(self.predict_encoded(self.encoder(rows)), rows)

    def predict_encoded(self, x: np.ndarray) -> np.ndarray:
        # In float64, so that a row has the same neighbours alone as in a batch.
        model, projection = self.model, self.model.projection.astype(np.float64)

        def piece(start: int) -> np.ndarray:
            return model.predict((x[start : start + _PIECE_ROWS] - model.centre) @ projection)

        with ThreadPoolExecutor(self.threads) as pool:
            predicted = np.concatenate(list(pool.map(piece, range(0, len(x) or 1, _PIECE_ROWS))))
        return predicted if predicted.ndim == 2 else self.encoder.restore_target(predicted)

    def files(self) -> Files:
        names = (field.name for field in fields(self.model))
        arrays = {name: np.ascontiguousarray(getattr(self.model, name)) for name in names}
        return {_FILE: safetensors.numpy.save(arrays | self.encoder.tensors())}

    @classmethod
    def load(cls, model_class: type[Model], files: Files, threads: int) -> Self:
        tensors = safetensors.numpy.load(files[_FILE])
        model = model_class(*(tensors[field.name] for field in fields(model_class)))
        return cls(Encoder.from_tensors(tensors), model, threads)
