"""Shuffled batches of a fold's encoded rows, in bounded memory and from any starting point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, pairwise

import numpy as np
import torch
from torch import Tensor

from danetune.features.fold import Encoded

# A table too large for the memory window is read in runs of consecutive rows, taken in random
# order, so that a sorted table still gives mixed batches.
_RUN_BYTES = 2**18
_MIN_GHOST_BATCH = 32


@dataclass(frozen=True)
class Batch:
    """x: [rows, encoder's width]. labels: [rows], or [rows, classes] if soft. weights: [rows].

    temperatures: [rows], which divide each row's logits in the loss.
    """

    x: Tensor
    labels: Tensor
    weights: Tensor
    temperatures: Tensor | None = None

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in vars(self).values() if tensor is not None]


def shuffled(count: int, seed: Sequence[int], device: str) -> Tensor:
    """A random permutation. It is drawn on the device, which would otherwise wait for it."""
    rng = np.random.default_rng(seed)
    if device == "cpu":
        return torch.from_numpy(rng.permutation(count))
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    return torch.randperm(count, generator=generator, device=device)


def batch_ends(rows: int, size: int, ghost_batch: int) -> list[int]:
    """The row offset at which each of an epoch's batches ends.

    A remainder of one row joins the previous batch. A remainder of a few rows would be a tiny ghost
    batch and distort the running statistics, so it is dropped. Each shuffle drops different rows.
    """
    if size > ghost_batch and 1 < size % ghost_batch < _MIN_GHOST_BATCH:
        # Otherwise every batch would end in a tiny ghost batch.
        size -= size % ghost_batch
    remainder = (rows % size or size) % ghost_batch
    if 1 < remainder < min(_MIN_GHOST_BATCH, size):
        rows -= remainder
    return [*range(size, rows - 1, size), rows]


class Batches:
    """Every epoch's order depends only on the seed, so a fit can resume at any batch."""

    def __init__(
        self, encoded: Encoded, ends: list[int], seed: int, device: str, window_bytes: int
    ) -> None:
        self._encoded, self._ends, self._seed, self._device = encoded, ends, seed, device
        self._row_bytes = encoded.train[0].nbytes
        # Windows are of even size: a small last one would hold few runs, and so be badly mixed.
        windows = -(-len(ends) // max(1, window_bytes // (self._row_bytes * ends[0])))
        self._windows = list(pairwise(len(ends) * cut // windows for cut in range(windows + 1)))
        self._resident: Tensor | None = None
        if device != "cpu" and windows == 1:
            self._resident = torch.tensor(encoded.train, device=device)

    def starting_at(self, batch: int) -> Iterator[Batch]:
        first, skipped = divmod(batch, len(self._ends))
        for epoch in count(first):
            yield from self._epoch(epoch, skipped if epoch == first else 0)

    def _epoch(self, epoch: int, skipped: int) -> Iterator[Batch]:
        columns = self._encoded.columns(epoch)
        # Only the last block of columns, the statistics, differs between epochs.
        width, moved = len(columns), columns[columns != np.arange(len(columns))].tolist()
        rows, single_window = len(self._encoded.train), len(self._windows) == 1
        run = rows if single_window else max(1, _RUN_BYTES // self._row_bytes)
        runs = np.random.default_rng([self._seed, epoch]).permutation(-(-rows // run))
        # The short run goes last, so that a position in the epoch maps to a row by arithmetic.
        runs = np.append(runs[runs != runs.max()], runs.max())
        bounds = [0, *self._ends]
        for first, last in self._windows:
            if last <= skipped:
                continue
            edges = bounds[first : last + 1]
            end = rows if edges[-1] == bounds[-1] else edges[-1]
            order = shuffled(end - edges[0], [self._seed, epoch, first], self._device)
            window = self._resident
            if not single_window:
                positions = np.arange(edges[0], end)
                row_indices = runs[positions // run] * run + positions % run
                window = torch.from_numpy(self._encoded.read(row_indices)).to(self._device)
            for start, stop in islice(pairwise(edges), max(skipped - first, 0), None):
                chosen = order[start - edges[0] : stop - edges[0]]
                if window is None:
                    # Indexing copies. The memory map is read-only, and shared by the node's fits.
                    matrix = torch.from_numpy(np.asarray(self._encoded.train)[chosen.numpy()])
                else:
                    matrix = window.index_select(0, chosen)
                if moved:
                    matrix[:, width - len(moved) : width] = matrix[:, moved[0] : moved[-1] + 1]
                yield Batch(matrix[:, :width], matrix[:, -2], matrix[:, -1])
            del window
