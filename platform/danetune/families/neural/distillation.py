"""A student's batches: some real rows with their labels, among made rows with the teacher's."""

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

# Bounds on the training rows that others are made from, and on those made at once.
_SOURCE_CELLS, _PIECE_CELLS, _PIECE_ROWS = 12_000_000, 2_000_000, 16_384
# The share of a fit's time that labelling may take.
_LABELLING_SHARE = 0.25
# A row that is seen twice teaches nearly as much as two rows do.
_LEAST_USES = 2
# However small the table, there is no end to the rows that can be made from it.
_LEAST_EPOCH_ROWS = 16_384
# A real row is drawn so many times as often as a made one, up to this share of a batch. Any more,
# and a long fit would learn a small table's labels by heart.
_REAL_WEIGHT, _MOST_REAL = 3, 0.75


class DistillationBatches:
    """Every batch follows from the seed and the pool's size, so a fit can go on from any."""

    def __init__(
        self, job: FitJob, teacher: Teacher, encoded: Encoded, params: NetParams, window: int
    ) -> None:
        self._seed, self._device, self._width = job.seed, job.device, encoded.encoder.width
        self._classes = len(job.fold.info.target.classes)
        rows, size = len(encoded.train), params.batch_size
        self.epoch_batches = -(-max(rows, _LEAST_EPOCH_ROWS) // size)
        planned = job.work or params.epochs * self.epoch_batches
        affordable = window // (4 * (self._width + self._classes + 2))
        wanted = min(planned * size // _LEAST_USES, affordable)
        self._pool = _labelled_pool(job, teacher, encoded, params, wanted)
        share = min(_REAL_WEIGHT * rows / (_REAL_WEIGHT * rows + len(self._pool)), _MOST_REAL)
        real = min(max(int(share * size), 1), rows)
        self._real = Batches(encoded, [*range(real, rows + 1, real)], job.seed, job.device, window)
        self._made = size - real
        # So that every ghost batch has both kinds.
        self._mixed = torch.from_numpy(np.random.default_rng(0).permutation(size)).to(job.device)
        self._temperatures = torch.where(self._mixed < real, 1.0, params.temperature)

    def starting_at(self, batch: int) -> Iterator[Batch]:
        for real, made in zip(self._real.starting_at(batch), self._made_from(batch), strict=True):
            labels = real.labels[:, None]
            if self._classes:
                labels = functional.one_hot(real.labels.long(), self._classes)
            own = torch.cat([real.x, labels, real.weights[:, None]], 1)
            rows = torch.cat([own, made])[self._mixed]
            x, labels, weights = rows[:, : self._width], rows[:, self._width : -1], rows[:, -1]
            if self._classes:
                # Dividing a row's logits also divides its gradient, which its weight makes good.
                yield Batch(x, labels, weights * self._temperatures, self._temperatures)
            else:
                yield Batch(x, labels[:, 0], weights)

    def _made_from(self, batch: int) -> Iterator[Tensor]:
        size, batches = self._made, len(self._pool) // self._made
        first, skipped = divmod(batch, batches)
        for turn in count(first):
            order = np.random.default_rng([self._seed, turn]).permutation(len(self._pool))
            for place in range(skipped if turn == first else 0, batches):
                chosen = order[place * size : (place + 1) * size]
                yield torch.from_numpy(self._pool[chosen]).to(self._device)


def _labelled_pool(
    job: FitJob, teacher: Teacher, encoded: Encoded, params: NetParams, wanted: int
) -> np.ndarray:
    """Made rows, encoded as new rows are: [rows, encoder's width + outputs + 1 for the weight]."""
    encoder, rng = encoded.encoder, np.random.default_rng(job.seed)
    outputs = max(len(job.fold.info.target.classes), 1)
    seconds = np.inf if job.deadline is None else _LABELLING_SHARE * job.deadline.left()
    size = int(max(min(wanted, seconds * teacher.rows_per_second), params.batch_size))
    stop_at = time.monotonic() + seconds

    source = _source(job, rng)
    make = RowAugmenter(source, job.fold.info.features, params.swap)
    weights = source[WEIGHT].to_numpy() if WEIGHT in source.column_names else np.ones(len(source))
    weights = weights / weights.mean()
    origins = np.resize(rng.permutation(len(source)), size)
    pool, filled = np.empty((size, encoder.width + outputs + 1), np.float32), 0
    piece = max(min(_PIECE_ROWS, _PIECE_CELLS // source.num_columns), params.batch_size)
    # The clock has the last word, since the teacher's rate leaves out making and encoding.
    while filled < size and (not filled or time.monotonic() < stop_at):
        own = origins[filled : filled + piece]
        rows = make(own, rng)
        labels = teacher.predict(rows).reshape(len(own), outputs)
        if outputs > 1:
            labels = labels ** (1 / params.temperature)
            labels /= labels.sum(axis=1, keepdims=True)
        else:
            labels = (labels - encoder.target_centre) / encoder.target_spread
        pool[filled : filled + len(own)] = np.c_[encoder(rows), labels, weights[own]]
        filled += len(own)
    return pool[:filled]


def _source(job: FitJob, rng: np.random.Generator) -> pa.Table:
    """The training rows, or a draw from all over a large table."""
    info = job.fold.info
    share = _SOURCE_CELLS / len(info.features.columns) / (job.fold.most_rows or info.train_rows)
    pieces = (rows.filter(rng.random(len(rows)) < share) for rows in job.fold.train_rows())
    return pa.concat_tables(pieces)
