"""A teacher in the store: its encoder, its training rows and its seed. Loading fits it again.

The fitted estimator could be saved only as a pickle.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.families.contract import Files
from danetune.families.outside.estimator import Estimator
from danetune.families.outside.params import TeacherParams
from danetune.families.outside.temperature import tempered
from danetune.features.encoder import Encoder, json_tensor, tensor_json
from danetune.tables.target import Target

MAX_CELLS = 20_000_000
_FILE = "rows.safetensors"
# A process keeps its latest fitted estimators, as many as a student learns from with five folds.
_MAX_CACHED = 5
_CACHE: dict[bytes, Estimator] = {}


@dataclass(frozen=True)
class Rows:
    """x: encoded, [rows, width]. y: class indices, or values in the target's own units."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def first(self, count: int) -> "Rows":
        return Rows(self.x[:count], self.y[:count], self.weights[:count])


@dataclass(frozen=True)
class TeacherPredictor:
    encoder: Encoder
    estimator: Estimator
    temperature: float
    timeout: float

    def __call__(self, rows: pa.Table) -> np.ndarray:
        predicted = self.estimator.predict(self.encoder(rows), self.timeout)
        return with_exposure(tempered(predicted, self.temperature), self.encoder, rows)


def with_exposure(predicted: np.ndarray, encoder: Encoder, rows: pa.Table) -> np.ndarray:
    """A teacher learns a rate, but in the target's own units, and with its trend."""
    return predicted * rows[encoder.exposure].to_numpy() if encoder.exposure else predicted


def save(params: TeacherParams, seed: int, rows: Rows, predictor: TeacherPredictor) -> Files:
    recipe = json_tensor(
        {"params": params.model_dump(), "seed": seed, "temperature": predictor.temperature}
    )
    arrays = {name: np.ascontiguousarray(array) for name, array in vars(rows).items()}
    saved = safetensors.numpy.save(predictor.encoder.tensors() | arrays | {"recipe": recipe})
    _remember(_key(saved), predictor.estimator)
    return {_FILE: saved}


def load(files: Files, target: Target, threads: int) -> TeacherPredictor:
    tensors, key = safetensors.numpy.load(files[_FILE]), _key(files[_FILE])
    recipe = tensor_json(tensors["recipe"])
    params = TeacherParams.model_validate(recipe["params"])
    if (estimator := _CACHE.pop(key, None)) is None:
        estimator = Estimator(params.estimator, len(target.classes), recipe["seed"], threads)
        estimator.fit(tensors["x"], tensors["y"], tensors["weights"], params.timeout)
    _remember(key, estimator)
    return TeacherPredictor(
        Encoder.from_tensors(tensors), estimator, recipe["temperature"], params.timeout
    )


def _key(saved: bytes) -> bytes:
    return hashlib.sha256(saved).digest()


def _remember(key: bytes, estimator: Estimator) -> None:
    _CACHE[key] = estimator
    for old in list(_CACHE)[:-_MAX_CACHED]:
        del _CACHE[old]
