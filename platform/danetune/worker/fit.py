"""Run one fit on a worker, and send its progress to the driver as records and files."""

import math
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module

import pyarrow as pa
from threadpoolctl import threadpool_limits

from danetune.families.contract import Deadline, Family, Files, FitJob
from danetune.features.fold import Fold
from danetune.metrics import find_metric
from danetune.runs.records import Fit
from danetune.worker.callback import FitCallback
from danetune.worker.model_exporter import RANKS_MARKER
from danetune.worker.teacher import TeacherMember, make_teacher

OUT_OF_MEMORY = "out of memory"
_PRIMARY_MIN_TRAINING_SECONDS = 2.0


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
    keep_rare_levels: whether the model may store levels that few training rows have.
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
    parent_score: float | None = None
    keep_rare_levels: bool = False


@dataclass(frozen=True)
class FitUpdate:
    """A fit's current record, the files that are new in it (by path), and any traceback."""

    table: int
    fit: Fit
    files: Mapping[str, bytes] = field(default_factory=dict)
    trace: str = ""


def run_fit(task: FitTask, fold: Fold, device: str, send: Callable[[FitUpdate], None]) -> None:
    """The last update has the fit's final status. `send` may raise SystemExit to stop it early."""
    _import_library(task.family)
    job, trace = _make_job(task, fold, device), ""
    callback = FitCallback(
        task.fit,
        task.family,
        job,
        send=lambda fit, files, trace: send(FitUpdate(task.table, fit, files, trace)),
        keep_threshold=task.keep_threshold,
        best_loss=task.best_loss,
        save_seconds=task.save_seconds,
        ends_at=task.ends_at,
        parent_score=task.parent_score,
    )
    try:
        callback.send_update()
        pa.set_cpu_count(task.fit.cpus)
        with threadpool_limits(task.fit.cpus):
            task.family.fit(job, callback.on_step)
        callback.on_end()
    except Exception as error:
        callback.on_failure(describe_error(error))
        trace = traceback.format_exc()
    # Outside the handler, which would keep the failed fit's tensors alive.
    callback.send_update(trace)


def describe_error(error: BaseException) -> str:
    """An error as one line. Every kind of allocation failure starts with OUT_OF_MEMORY."""
    text = " ".join(str(error).split())[:500]
    if isinstance(error, MemoryError) or any(
        words in text.lower() for words in (OUT_OF_MEMORY, "can't allocate", "bad_alloc")
    ):
        return f"{OUT_OF_MEMORY}: {text}"
    return f"{type(error).__name__}: {text}"


def _import_library(family: Family) -> None:
    """Import before the clock starts, so that the time is not counted in a worker's first fit.

    An import error is ignored here: the fit raises it again, and records it as its cause.
    """
    if family.package:
        with suppress(Exception):
            import_module(family.package)


def _make_job(task: FitTask, fold: Fold, device: str) -> FitJob:
    fit = task.fit
    fold = replace(
        fold,
        number=fit.fold,
        max_rows=fit.rows,
        keep_rare_levels=task.keep_rare_levels,
        rank_large_numbers=task.checkpoint is None or RANKS_MARKER in task.checkpoint,
    )
    return FitJob(
        fit.params,
        fold,
        find_metric(task.metric).for_target(fold.info.target),
        seed=fit.seed,
        device=device,
        threads=fit.cpus,
        gpu_share=min(fit.gpus, 1.0) or 1.0,
        deadline=_deadline(task),
        checkpoint=task.checkpoint,
        teacher=make_teacher(task.teachers, fold.info.target, fit.cpus) if task.teachers else None,
        keeps_last=fit.kind == "refit",
        work=fit.work,
    )


def _deadline(task: FitTask) -> Deadline | None:
    if task.seconds is None or task.ends_at is None:
        return None
    now = time.monotonic()
    latest = now + task.ends_at - time.time()
    # Every run ships the primary family, so its fits get time to train even after a slow setup.
    least = max(task.seconds / 2, _PRIMARY_MIN_TRAINING_SECONDS) if task.family.primary else 0.0
    return Deadline(min(now + task.seconds, latest), min_seconds=least, latest=latest)
