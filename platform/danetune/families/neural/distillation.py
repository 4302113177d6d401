"""Distillation batches: real rows with their labels, mixed with teacher-labelled augmented rows."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import compress, count, cycle

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from danetune.families.contract import Augmentation, FitJob, LabelledRows, PoolShard, Teacher
from danetune.families.neural.batches import Batch, Batches, shuffled
from danetune.families.neural.labelling import MIN_EPOCH_ROWS, labelled_rows, labelling_seconds
from danetune.families.neural.params import NetParams
from danetune.features.fold import Encoded

# A GPU trains on rows many times as fast as its one core encodes them, in this share of the time.
_ENCODING_SHARE = 0.15
# Each augmented row is used at least twice, which is nearly as good as labelling twice as many.
_MIN_USES = 2
# A student that repeats another may label the rows of this many windows, as a pool would have held.
_MAX_WINDOWS = 4
# A real row is sampled as often as an augmented one, up to this share of a batch. With three times
# as often, a long fit memorises the real rows' labels.
_MAX_REAL_SHARE = 0.75
_ENCODED_ROWS = 16_384


class DistillationBatches:
    """Batches depend only on the seed and the pool, so a fit can resume at any batch.

    A pool that is larger than the memory window is encoded one window at a time.
    """

    def __init__(
        self, job: FitJob, teacher: Teacher, encoded: Encoded, params: NetParams, window_bytes: int
    ) -> None:
        self._seed, self._device, self._width = job.seed, job.device, encoded.encoder.width
        self._target = target = job.fold.info.target
        self._classes, self._has_quantiles = len(target.classes), bool(target.objective.quantiles)
        # Quantiles are followed by a flag of the real rows, as `row_losses` describes.
        self._label_width = target.outputs + self._has_quantiles
        rows, size = len(encoded.train), params.batch_size
        self.epoch_batches = -(-max(rows, MIN_EPOCH_ROWS) // size)
        planned = job.work or params.epochs * self.epoch_batches
        rows_in_memory = window_bytes // (4 * (self._width + self._label_width + 2))
        wanted = planned * size // _MIN_USES
        if job.device != "cpu" and job.deadline:
            seconds = _ENCODING_SHARE * job.deadline.left()
            wanted = min(wanted, int(seconds * _encoding_rate(job, encoded)))
        shards = _shards(job, teacher, params, wanted, rows_in_memory)
        self._windows = _windows(shards, rows_in_memory)
        self._encoder, self._temperature = encoded.encoder, params.temperature
        self._window: tuple[int, Tensor] | None = None
        # Now, so that the first step's time is that of training.
        self._encoded(0)
        pool_rows = sum(shard.rows for shard in shards)
        share = min(rows / (rows + pool_rows), _MAX_REAL_SHARE)
        real = min(max(int(share * size), 1), rows)
        self._real = Batches(
            encoded, [*range(real, rows + 1, real)], job.seed, job.device, window_bytes
        )
        self._augmented_size = size - real
        # Shuffled within the batch, so that every ghost batch has real and augmented rows.
        self._shuffle = torch.from_numpy(np.random.default_rng(0).permutation(size)).to(job.device)
        self._temperatures = torch.where(self._shuffle < real, 1.0, params.temperature)

    def starting_at(self, batch: int) -> Iterator[Batch]:
        for real, augmented in zip(
            self._real.starting_at(batch), self._augmented_batches(batch), strict=True
        ):
            labels = real.labels[:, None]
            if self._classes:
                labels = functional.one_hot(real.labels.long(), self._classes)
            elif self._has_quantiles:
                labels = functional.pad(labels.expand(-1, self._target.outputs), (0, 1), value=1)
            real_rows = torch.cat([real.x, labels, real.weights[:, None]], 1)
            rows = torch.cat([real_rows, augmented])[self._shuffle]
            x, labels, weights = rows[:, : self._width], rows[:, self._width : -1], rows[:, -1]
            if self._classes:
                # Dividing logits by T divides the gradient by T, so the weight is multiplied by T.
                yield Batch(x, labels, weights * self._temperatures, self._temperatures)
            else:
                yield Batch(x, labels if self._has_quantiles else labels[:, 0], weights)

    def _augmented_batches(self, skipped: int) -> Iterator[Tensor]:
        size, windows = self._augmented_size, np.arange(len(self._windows)).repeat(_MIN_USES)
        for epoch, window in zip(count(), cycle(windows.tolist()), strict=False):
            rows = sum(shard.rows for shard in self._windows[window])
            batches = max(rows // size, 1)
            if skipped < batches:
                order = shuffled(max(rows, size), [self._seed, epoch], self._device) % rows
                for start in range(skipped * size, batches * size, size):
                    yield self._encoded(window).index_select(0, order[start : start + size])
            skipped = max(skipped - batches, 0)

    def _encoded(self, window: int) -> Tensor:
        """On the device: rows encoded as at prediction time, their soft targets, their weights."""
        if self._window is None or self._window[0] != window:
            self._window, encoder, filled = None, self._encoder, 0
            rows = sum(shard.rows for shard in self._windows[window])
            shape = rows, self._width + self._label_width + 1
            matrix = torch.empty(shape, dtype=torch.float32, device=self._device)
            for labelled in (shard.load() for shard in self._windows[window]):
                part = matrix[filled : (filled := filled + len(labelled.rows))]
                for start in range(0, len(part), _ENCODED_ROWS):
                    piece = labelled.rows.slice(start, _ENCODED_ROWS)
                    part[start : start + len(piece), : self._width] = torch.tensor(encoder(piece))
                part[:, self._width : -1] = torch.tensor(self._soft_targets(labelled))
                part[:, -1] = torch.tensor(self._weights(labelled))
            self._window = window, matrix
        return self._window[1]

    def _weights(self, labelled: LabelledRows) -> np.ndarray:
        factors = self._encoder.error_factors(labelled.rows) ** self._target.objective.degree
        return np.asarray(labelled.weights * factors / factors.mean())

    def _soft_targets(self, labelled: LabelledRows) -> np.ndarray:
        predictions = labelled.predictions
        if not self._classes:
            if self._encoder.log_target and self._target.non_negative:
                predictions = np.maximum(predictions, 0)
            values = self._encoder.standardise_target(predictions, labelled.rows)
            return np.pad(values, [(0, 0), (0, int(self._has_quantiles))])
        softened = predictions ** (1 / self._temperature)
        return np.asarray(softened / softened.sum(axis=1, keepdims=True))


def _encoding_rate(job: FitJob, encoded: Encoded) -> float:
    """Rows a second."""
    rows, began = next(iter(job.fold.train_rows())).slice(0, _ENCODED_ROWS), time.perf_counter()
    encoded.encoder(rows)
    return len(rows) / (time.perf_counter() - began)


def _shards(
    job: FitJob, teacher: Teacher, params: NetParams, wanted: int, rows_in_memory: int
) -> list[PoolShard]:
    """The pool's newest rows of its own augmentation. It labels more if it alone would have."""
    shards, rows, augmentation = [], 0, Augmentation(params.swap, params.jitter)
    for shard in teacher.pool:
        if rows < wanted and shard.augmentation == augmentation:
            shards.append(shard)
            rows += shard.rows
    left = math.inf if job.deadline is None else job.deadline.left()
    seconds = labelling_seconds(left, gpu=job.device != "cpu")
    most = min(teacher.rows, _MAX_WINDOWS * rows_in_memory) if teacher.rows else rows_in_memory
    alone = max(min(wanted, most, seconds * teacher.rows_per_second), params.batch_size)
    if rows >= alone:
        return shards
    own = list(labelled_rows(job, teacher, augmentation, int(alone) - rows, seconds))
    for labelled in own:
        teacher.share(labelled)
    return [*map(PoolShard.of, own), *shards]


def _windows(shards: Sequence[PoolShard], most_rows: int) -> list[list[PoolShard]]:
    """Of about even size: a small one would be a short stretch of training on few rows."""
    ends = np.cumsum([shard.rows for shard in shards])
    places = (ends - 1) * math.ceil(ends[-1] / max(most_rows, 1)) // ends[-1]
    return [list(compress(shards, places == place)) for place in np.unique(places)]
