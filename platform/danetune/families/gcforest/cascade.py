"""A trained cascade with its encoder, saved as one safetensors file."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.errors import InputError
from danetune.families.contract import Files
from danetune.families.forests.forest import Forest
from danetune.families.gcforest.params import outputs
from danetune.features.encoder import Encoder, json_tensor, tensor_json
from danetune.tables.target import Target

_FILE = "cascade.safetensors"
# Enough rows to pay for bringing a tree into the cache, and few enough to stay there with it.
_PIECE_ROWS = 2048


def augmented(x: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A level's input: the features, then the class vectors of [forests, rows, outputs]."""
    return np.hstack([x, *vectors], dtype=np.float32)


def predictions(vectors: np.ndarray, trees: int, encoder: Encoder, target: Target) -> np.ndarray:
    """The mean of the last level's class vectors, which came from `trees` trees in all."""
    mean = vectors.mean(axis=0)
    if not target.classes:
        return encoder.restore_target(mean[:, 0])
    # Smoothing by one uniform vote keeps the log loss finite where no tree was right.
    return np.asarray((trees * mean + 1 / len(target.classes)) / (trees + 1))


@dataclass(frozen=True)
class Cascade:
    """`levels` holds each level's forests. A forest has the trees of all its folds."""

    encoder: Encoder
    target: Target
    levels: Sequence[Sequence[Forest]]
    threads: int = 1

    def __call__(self, rows: pa.Table) -> np.ndarray:
        pieces = [rows.slice(at, _PIECE_ROWS) for at in range(0, max(len(rows), 1), _PIECE_ROWS)]
        with ThreadPoolExecutor(self.threads) as pool:
            predicted = np.concatenate(list(pool.map(self._predict, pieces)))
        return self.encoder.add_offsets(predicted, rows)

    def _predict(self, rows: pa.Table) -> np.ndarray:
        x, vectors = self.encoder(rows), np.empty(0)
        for level in self.levels:
            inputs = augmented(x, vectors)
            vectors = np.zeros((len(level), len(x), outputs(self.target)))
            for index, forest in enumerate(level):
                forest.add_to(vectors[index], inputs)
                vectors[index] /= len(forest)
        return predictions(vectors, sum(map(len, self.levels[-1])), self.encoder, self.target)

    def files(self) -> Files:
        tensors = self.encoder.tensors() | {"forests": json_tensor(list(map(len, self.levels)))}
        for depth, level in enumerate(self.levels):
            for index, forest in enumerate(level):
                tensors |= forest.tensors(f"{depth}.{index}.")
        return {_FILE: safetensors.numpy.save(tensors)}

    @classmethod
    def load(cls, files: Files, target: Target, threads: int) -> Self:
        tensors = safetensors.numpy.load(files[_FILE])
        encoder, counts = Encoder.from_tensors(tensors), tensor_json(tensors["forests"])
        if min(counts, default=0) < 1:
            raise InputError("A saved cascade is damaged: it has a level with no forest.")
        levels, inputs, length = [], encoder.width, outputs(target)
        for depth, count in enumerate(counts):
            prefixes = (f"{depth}.{index}." for index in range(count))
            levels.append([Forest.from_tensors(tensors, at, inputs, length) for at in prefixes])
            inputs = encoder.width + count * length
        return cls(encoder, target, levels, threads)
