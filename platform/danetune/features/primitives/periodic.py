"""The primitive that a learned periodic embedding compiles to."""

from dataclasses import dataclass

import numpy as np

from danetune.features.graph import Symbol, concatenate
from danetune.features.primitives.forms import Pruned, picking

# The cosines that are worked on at once, so that they stay in the processor's cache.
_TILE_CELLS = 65_536


@dataclass(frozen=True)
class Periodic:
    """Each of the first n numbers, followed by learned mixtures of its cosines. Then any others.

    frequencies, phases: [n, cosines]. mixtures: [n, cosines, k].
    """

    frequencies: np.ndarray
    phases: np.ndarray
    mixtures: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Rows go last here, which gives NumPy long runs to vectorise."""
        (n, cosines, k), rows = self.mixtures.shape, len(x)
        outputs = np.empty((x.shape[1] + n * k, rows), np.float32)
        embedded = outputs[: n * (1 + k)].reshape(n, 1 + k, rows)
        embedded[:, 0], outputs[n * (1 + k) :] = x.T[:n], x.T[n:]
        step = max(_TILE_CELLS // (cosines * max(rows, 1)), 1)
        for start in range(0, n, step):
            tile = slice(start, start + step)
            waves = embedded[tile, :1] * self.frequencies[tile, :, None]
            waves += self.phases[tile, :, None]
            np.cos(waves, out=waves)
            np.matmul(self.mixtures[tile].transpose(0, 2, 1), waves, out=embedded[tile, 1:])
        return outputs.T

    def onnx(self, x: Symbol) -> Symbol:
        x, n = x.astype(np.float32), len(self.mixtures)
        first = x.take(np.arange(n)).op("Transpose").unsqueeze(2)
        waves = (first * self.frequencies[:, None] + self.phases[:, None]).op("Cos")
        embedded = concatenate([first, waves @ self.mixtures], axis=2)
        others = x.between(n, axis=1)
        return concatenate([embedded.op("Transpose", perm=[1, 0, 2]).op("Flatten"), others])

    def pruned(self, outputs: np.ndarray) -> Pruned:
        """A number keeps its cosines only if one of its mixtures is wanted."""
        n, cosines, k = self.mixtures.shape
        embedded = outputs < n * (1 + k)
        columns = np.where(embedded, outputs // (1 + k), outputs - n * k)
        mixed = embedded & (outputs % (1 + k) > 0)
        if not mixed.any():
            return Pruned(columns, ())
        owners = columns[mixed]
        with_cosines, others = np.unique(owners), np.setdiff1d(columns, owners)
        # Each number's wanted mixtures move to the front, and zeros fill the rest.
        slots = np.arange(len(owners)) - owners.searchsorted(owners)
        max_mixtures = int(slots.max()) + 1
        mixtures = np.zeros((len(with_cosines), cosines, max_mixtures), np.float32)
        kept_mixtures = self.mixtures[owners, :, outputs[mixed] % (1 + k) - 1]
        mixtures[with_cosines.searchsorted(owners), :, slots] = kept_mixtures
        span = len(with_cosines) * (1 + max_mixtures)
        places = np.where(
            np.isin(columns, with_cosines),
            with_cosines.searchsorted(columns) * (1 + max_mixtures),
            span + others.searchsorted(columns),
        )
        places[mixed] += 1 + slots
        step = Periodic(self.frequencies[with_cosines], self.phases[with_cosines], mixtures)
        return Pruned(
            np.concatenate([with_cosines, others]), (step, *picking(places, span + len(others)))
        )
