"""Distillation batches: real rows with their labels, mixed with teacher-labelled augmented rows."""

import time
from collections.abc import Iterator
from itertools import count

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from danetune.families.contract import FitJob, Teacher
from danetune.families.neural.augmentation import RowAugmenter
from danetune.families.neural.batches import Batch, Batches
from danetune.families.neural.params import NetParams
from danetune.features.fold import Encoded
from danetune.tables.dataset import WEIGHT

# Limits on the training sample that is augmented, and on each chunk that the teacher labels.
_SOURCE_CELLS, _CHUNK_CELLS, _CHUNK_ROWS = 12_000_000, 2_000_000, 16_384
# The share of a fit's time that labelling may take.
_LABELLING_SHARE = 0.25
# Each augmented row is used at least twice, which is nearly as good as labelling twice as many.
_MIN_USES = 2
# Augmented rows are unlimited, so a small table's epoch is lengthened to this.
_MIN_EPOCH_ROWS = 16_384
# A real row is sampled `_REAL_WEIGHT` times as often as an augmented one, up to `_MAX_REAL_SHARE`
# of a batch. With more, a long fit would memorise a small table's labels.
_REAL_WEIGHT, _MAX_REAL_SHARE = 3, 0.75


class DistillationBatches:
    """Batches depend only on the seed and the pool's size, so a fit can resume at any batch."""

    def __init__(
        self, job: FitJob, teacher: Teacher, encoded: Encoded, params: NetParams, window_bytes: int
    ) -> None:
        self._seed, self._device, self._width = job.seed, job.device, encoded.encoder.width
        self._classes = len(job.fold.info.target.classes)
        rows, size = len(encoded.train), params.batch_size
        self.epoch_batches = -(-max(rows, _MIN_EPOCH_ROWS) // size)
        planned = job.work or params.epochs * self.epoch_batches
        rows_in_memory = window_bytes // (4 * (self._width + self._classes + 2))
        max_rows = min(planned * size // _MIN_USES, rows_in_memory)
        self._pool = _labelled_pool(job, teacher, encoded, params, max_rows)
        share = min(_REAL_WEIGHT * rows / (_REAL_WEIGHT * rows + len(self._pool)), _MAX_REAL_SHARE)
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
            real_rows = torch.cat([real.x, labels, real.weights[:, None]], 1)
            rows = torch.cat([real_rows, augmented])[self._shuffle]
            x, labels, weights = rows[:, : self._width], rows[:, self._width : -1], rows[:, -1]
            if self._classes:
                # Dividing logits by T divides the gradient by T, so the weight is multiplied by T.
                yield Batch(x, labels, weights * self._temperatures, self._temperatures)
            else:
                yield Batch(x, labels[:, 0], weights)

    def _augmented_batches(self, batch: int) -> Iterator[Tensor]:
        size, batches = self._augmented_size, len(self._pool) // self._augmented_size
        first, skipped = divmod(batch, batches)
        for epoch in count(first):
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._pool))
            for index in range(skipped if epoch == first else 0, batches):
                chosen = order[index * size : (index + 1) * size]
                yield torch.from_numpy(self._pool[chosen]).to(self._device)


def _labelled_pool(
    job: FitJob, teacher: Teacher, encoded: Encoded, params: NetParams, max_rows: int
) -> np.ndarray:
    """Augmented rows, encoded as at prediction time: [rows, encoder's width + outputs + 1].

    Each holds its features, the teacher's soft target, and the weight of its base row.
    """
    encoder, rng = encoded.encoder, np.random.default_rng(job.seed)
    outputs = max(len(job.fold.info.target.classes), 1)
    seconds = np.inf if job.deadline is None else _LABELLING_SHARE * job.deadline.left()
    size = int(max(min(max_rows, seconds * teacher.rows_per_second), params.batch_size))
    stop_at = time.monotonic() + seconds

    source = _source_rows(job, rng)
    augment = RowAugmenter(source, job.fold.info.features, params.swap)
    weights = source[WEIGHT].to_numpy() if WEIGHT in source.column_names else np.ones(len(source))
    weights = weights / weights.mean()
    origins = np.resize(rng.permutation(len(source)), size)
    pool, filled = np.empty((size, encoder.width + outputs + 1), np.float32), 0
    chunk_rows = max(min(_CHUNK_ROWS, _CHUNK_CELLS // source.num_columns), params.batch_size)
    # The time is checked too, because the teacher's rate leaves out augmenting and encoding.
    while filled < size and (not filled or time.monotonic() < stop_at):
        base_rows = origins[filled : filled + chunk_rows]
        rows = augment(base_rows, rng)
        labels = teacher.predict(rows).reshape(len(base_rows), outputs)
        if outputs > 1:
            labels = labels ** (1 / params.temperature)
            labels /= labels.sum(axis=1, keepdims=True)
        else:
            labels = (labels - encoder.target_centre) / encoder.target_spread
        pool[filled : filled + len(base_rows)] = np.c_[encoder(rows), labels, weights[base_rows]]
        filled += len(base_rows)
    return pool[:filled]


def _source_rows(job: FitJob, rng: np.random.Generator) -> pa.Table:
    """The training rows, or a uniform sample of them if the table is large."""
    info = job.fold.info
    share = _SOURCE_CELLS / len(info.features.columns) / (job.fold.max_rows or info.train_rows)
    pieces = (rows.filter(rng.random(len(rows)) < share) for rows in job.fold.train_rows())
    return pa.concat_tables(pieces)
