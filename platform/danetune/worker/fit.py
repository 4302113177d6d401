"""Run one fit on a worker, and send its progress to the driver as records and files."""

import math
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from danetune.families.contract import (
    Augmentation,
    Deadline,
    Family,
    Files,
    FitJob,
    LabelledRows,
    Params,
    PoolShard,
    Step,
)
from danetune.families.neural.labelling import labelled_rows
from danetune.features.fold import Fold
from danetune.metrics import Labels
from danetune.metrics.recorded import RecordedScores, table_metric
from danetune.metrics.user_function import UserFunction
from danetune.runs.bounds import Bounds
from danetune.runs.records import Fit
from danetune.tables.target import Target
from danetune.user_code import Source
from danetune.worker.callback import FitCallback
from danetune.worker.memory import PeakMemory
from danetune.worker.model_exporter import RANKS_MARKER
from danetune.worker.narrowing import OverBoundsError, widest_within
from danetune.worker.teacher import TeacherMember, make_teacher

OUT_OF_MEMORY = "out of memory"
_PRIMARY_MIN_TRAINING_SECONDS = 2.0
# One fit labels no more than this, so that many at once do not overfill the pool by far.
_MAX_LABELLED_BYTES = 2**27


@dataclass(frozen=True, repr=False)
class FitTask:
    """What the driver sends to a worker to start a fit.

    keep_threshold: a model is exported only if its loss is below this.
    best_loss: the family's best loss so far. A model is analysed only if its loss is below this.
    seconds: the fit's time limit.
    ends_at: the wall-clock time by which all fits must end.
    save_seconds: how often to send the model and a checkpoint, so that a crash loses little.
    parent_score: for a refit, its parent's validation score. A refit trains on the validation rows,
        so it records this score in place of its own.
    pool: the rows that other fits have labelled for its fold.
    shares_rows: whether it sends the rows that it labels, for that pool.
    keep_rare_levels: whether the model may store levels that few training rows have.
    metric_source: the function of a user's own metric.
    bounds: the run's, if the model may ship. Its footprint is then measured.
    narrower: if the fit must keep the bounds, ever narrower configurations to fall back on.
    """

    table: int
    fit: Fit
    family: Family
    metric: str
    keep_threshold: float = math.inf
    seconds: float | None = None
    ends_at: float | None = None
    checkpoint: Files | None = None
    save_seconds: float = math.inf
    best_loss: float = math.inf
    teachers: tuple[TeacherMember, ...] = ()
    pool: tuple[PoolShard, ...] = ()
    shares_rows: bool = False
    parent_score: float | None = None
    keep_rare_levels: bool = False
    metric_source: Source | None = None
    bounds: Bounds | None = None
    narrower: tuple[Params, ...] | None = None


@dataclass(frozen=True)
class FitUpdate:
    """A fit's current record, the files that are new in it (by path), and any traceback.

    `labelled` has new rows for its fold's pool, which are not written.
    """

    table: int
    fit: Fit
    files: Mapping[str, bytes] = field(default_factory=dict)
    trace: str = ""
    labelled: tuple[LabelledRows, ...] = ()


class _Sender:
    """Adds to a fit's records what is measured outside its callback."""

    def __init__(self, task: FitTask, send: Callable[[FitUpdate], None]) -> None:
        self._task, self._send, self._fit = task, send, task.fit
        self.memory, self.pool_bytes = PeakMemory(), task.fit.pool_bytes
        self._read: dict[int, int] = {}
        self.scores = RecordedScores(task.fit.scores)

    def __call__(self, fit: Fit, files: Files, trace: str, *labelled: LabelledRows) -> None:
        pooled = {"pool_bytes": self.pool_bytes, "pool_rows": sum(self._read.values())}
        scores = self.scores.rows if fit.is_trial else ()
        self._fit = fit.replace(peak_bytes=self.memory.bytes, scores=scores, **pooled)
        self._send(FitUpdate(self._task.table, self._fit, files, trace, labelled))

    def pool(self) -> list[PoolShard]:
        def load(index: int, shard: PoolShard) -> LabelledRows:
            self._read[index] = shard.rows
            return shard.load()

        return [replace(s, load=partial(load, i, s)) for i, s in enumerate(self._task.pool)]

    def share(self, labelled: LabelledRows) -> None:
        if self._task.shares_rows:
            self.pool_bytes += labelled.nbytes
            self(self._fit, {}, "", labelled)


def run_fit(task: FitTask, fold: Fold, device: str, send: Callable[[FitUpdate], None]) -> None:
    """The last update has the fit's final status. `send` may raise SystemExit to stop it early."""
    _import_libraries(task)
    sender, trace = _Sender(task, send), ""
    job = _make_job(task, fold, device, sender)
    if task.fit.kind == "labels":
        return _label(task.fit, job, sender)
    callback = FitCallback(
        task.fit,
        task.family,
        job,
        send=sender,
        keep_threshold=task.keep_threshold,
        best_loss=task.best_loss,
        save_seconds=task.save_seconds,
        ends_at=task.ends_at,
        parent_score=task.parent_score,
        bounds=task.bounds,
    )

    def on_step(step: Step) -> bool:
        sender.memory.sample()
        return callback.on_step(step)

    try:
        callback.send_update()
        with _threads(task.fit.cpus):
            if task.bounds and task.narrower is not None:
                params = widest_within(task.bounds, task.family, job, task.narrower)
                job = replace(job, params=params)
                callback.on_narrowed(params)
            task.family.fit(job, on_step)
        callback.on_end()
    except Exception as error:
        callback.on_failure(describe_error(error))
        trace = traceback.format_exc()
    # Outside the handler, which would keep the failed fit's tensors alive.
    return callback.send_update(trace)


def _label(fit: Fit, job: FitJob, send: _Sender) -> None:
    """Label rows for the pool until the time is up. A run that now has no budget has no pool."""
    began, trace = time.monotonic(), ""
    send(fit := fit.replace(started=fit.started or time.time()), {}, "")
    try:
        with _threads(fit.cpus):
            if job.teacher and job.deadline:
                how, seconds = Augmentation.of(fit.params), job.deadline.left()
                for labelled in labelled_rows(job, job.teacher, how, math.inf, seconds):
                    send.share(labelled)
                    if send.pool_bytes > _MAX_LABELLED_BYTES:
                        break
        fit = fit.ended_as("complete")
    except Exception as error:
        fit, trace = fit.ended_as("failed", describe_error(error)), traceback.format_exc()
    send(fit.replace(seconds=fit.seconds + time.monotonic() - began), {}, trace)


def _threads(count: int) -> AbstractContextManager[object]:
    pa.set_cpu_count(count)
    limits: AbstractContextManager[object] = threadpool_limits(count)
    return limits


def describe_error(error: BaseException) -> str:
    """An error as one line. Every kind of allocation failure starts with OUT_OF_MEMORY."""
    text = " ".join(str(error).split())[:500]
    if isinstance(error, OverBoundsError):
        return text
    if isinstance(error, MemoryError) or any(
        words in text.lower() for words in (OUT_OF_MEMORY, "can't allocate", "bad_alloc")
    ):
        return f"{OUT_OF_MEMORY}: {text}"
    return f"{type(error).__name__}: {text}"


def _import_libraries(task: FitTask) -> None:
    """Import before the clock starts, so that the time is not counted in a worker's first fit.

    An import error is ignored here: the fit raises it again, and records it as its cause.
    """
    if task.metric_source:
        with suppress(Exception):
            task.metric_source.load()
    if task.family.package:
        with suppress(Exception):
            import_module(task.family.package)
    if task.bounds and task.family.graph:
        with suppress(Exception):
            import_module("danetune.bundles.graph")


def _make_job(task: FitTask, fold: Fold, device: str, sender: _Sender) -> FitJob:
    fit, teacher = task.fit, None
    if task.teachers:
        teacher = make_teacher(task.teachers, fold.info.target, fit.cpus)
        teacher = replace(teacher, pool=sender.pool(), share=sender.share, rows=fit.augmented)
    fold = replace(
        fold,
        number=fit.fold,
        max_rows=fit.rows,
        keep_rare_levels=task.keep_rare_levels,
        rank_large_numbers=task.checkpoint is None or RANKS_MARKER in task.checkpoint,
    )
    if task.metric_source:
        sender.scores.function = partial(_call_metric, task.metric_source, fold.info.target)
    return FitJob(
        fit.params,
        fold,
        table_metric(task.metric, fold.info, sender.scores),
        seed=fit.seed,
        device=device,
        threads=fit.cpus,
        gpu_share=min(fit.gpus, 1.0) or 1.0,
        deadline=_deadline(task),
        checkpoint=task.checkpoint,
        teacher=teacher,
        keeps_last=fit.kind == "refit",
        work=fit.work,
    )


def _call_metric(source: Source, target: Target, labels: Labels, predicted: np.ndarray) -> float:
    """If it could not be loaded before the fit, the fit fails here, with the cause."""
    return UserFunction(source, target)(labels, predicted)


def _deadline(task: FitTask) -> Deadline | None:
    if task.seconds is None or task.ends_at is None:
        return None
    now = time.monotonic()
    latest = now + task.ends_at - time.time()
    # Every run ships the primary family, so its fits get time to train even after a slow setup.
    least = max(task.seconds / 2, _PRIMARY_MIN_TRAINING_SECONDS) if task.family.primary else 0.0
    return Deadline(min(now + task.seconds, latest), min_seconds=least, latest=latest)
