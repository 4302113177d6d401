"""Have a teacher label augmented rows. It needs no torch, so that any worker can do it."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from danetune.families.contract import Augmentation, FitJob, LabelledRows, Teacher
from danetune.families.neural.augmentation import RowAugmenter
from danetune.families.neural.jitter import RankJitter
from danetune.tables.dataset import WEIGHT

# Limits on the training sample that is augmented, and on each chunk that the teacher labels.
_SOURCE_CELLS, _CHUNK_CELLS, _CHUNK_ROWS = 12_000_000, 2_000_000, 16_384
# Chunks are joined into shards of this size, since each costs the driver a call to Ray.
_SHARD_BYTES = 2**24
# A chunk takes at most this share of the time, so that a slow teacher does not overrun it.
_CHUNK_SHARE, _MIN_CHUNK_ROWS = 0.2, 128
# The share of a fit's time that labelling may take on a CPU, and on a GPU, which is idle meanwhile.
_LABELLING_SHARE, _GPU_LABELLING_SHARE = 0.25, 0.1
# With augmenting and loading, rows are labelled at about this share of the teacher's rate.
_EFFICIENCY = 0.7
# Augmented rows are unlimited, so a small table's epoch is lengthened to this.
MIN_EPOCH_ROWS = 16_384


def labelling_seconds(seconds: float, *, gpu: bool) -> float:
    """Of a student that has so many seconds in all."""
    return (_GPU_LABELLING_SHARE if gpu else _LABELLING_SHARE) * seconds


def expected_rows(seconds: float, rows_per_second: float, *, gpu: bool) -> int:
    """About how many rows such a student has time to label."""
    return round(_EFFICIENCY * rows_per_second * labelling_seconds(seconds, gpu=gpu))


def labelled_rows(
    job: FitJob, teacher: Teacher, augmentation: Augmentation, rows: float, seconds: float
) -> Iterator[LabelledRows]:
    """So many rows, or as many as the seconds allow, but always one chunk."""
    stop_at, rng = time.monotonic() + seconds, np.random.default_rng(job.seed)
    source = _source_rows(job, rng)
    swap = RowAugmenter(source, job.fold.info.features, augmentation.swap)
    jitter = RankJitter(source, job.fold.info.features, augmentation.jitter)
    weights = source[WEIGHT].to_numpy() if WEIGHT in source.column_names else np.ones(len(source))
    weights = (weights / weights.mean()).astype(np.float32)
    timed_rows = _CHUNK_SHARE * seconds * teacher.rows_per_second
    size = int(
        max(min(_CHUNK_ROWS, _CHUNK_CELLS / source.num_columns, timed_rows), _MIN_CHUNK_ROWS)
    )
    order, done = rng.permutation(len(source)), 0
    chunks: list[LabelledRows] = []
    # The time is checked too, because the teacher's rate leaves out augmenting and loading.
    while done < rows and (not done or time.monotonic() < stop_at):
        base_rows = order[np.arange(done, int(min(done + size, rows))) % len(order)]
        augmented = jitter(swap(base_rows, rng), rng)
        predictions = teacher.predict(augmented).reshape(len(base_rows), -1)
        chunks.append(LabelledRows(augmented, predictions, weights[base_rows], augmentation))
        done += len(base_rows)
        if sum(chunk.nbytes for chunk in chunks) >= _SHARD_BYTES:
            yield _joined(chunks)
            chunks = []
    if chunks:
        yield _joined(chunks)


def _joined(chunks: list[LabelledRows]) -> LabelledRows:
    return LabelledRows(
        pa.concat_tables(chunk.rows for chunk in chunks),
        np.concatenate([chunk.predictions for chunk in chunks]),
        np.concatenate([chunk.weights for chunk in chunks]),
        chunks[0].augmentation,
    )


def _source_rows(job: FitJob, rng: np.random.Generator) -> pa.Table:
    """The training rows, or a uniform sample of them if the table is large."""
    info = job.fold.info
    share = _SOURCE_CELLS / info.features.width / (job.fold.max_rows or info.train_rows)
    pieces = (rows.filter(rng.random(len(rows)) < share) for rows in job.fold.train_rows())
    return pa.concat_tables(pieces)
