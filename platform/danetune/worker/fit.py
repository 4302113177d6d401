"""Carry out one fit, wherever it was placed, and report it as records and files."""

import math
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module

import pyarrow as pa
from threadpoolctl import threadpool_limits

from danetune.families.contract import (
    PREVIEW,
    Deadline,
    DivergedError,
    Family,
    Files,
    FitJob,
    Step,
    rungs_passed,
)
from danetune.features.fold import Fold
from danetune.metrics import find_metric
from danetune.runs.records import Fit, Point
from danetune.worker.model_exporter import Allowance, ModelExporter, export_checkpoint
from danetune.worker.teacher import TeacherMember, teacher_of

OUT_OF_MEMORY = "out of memory"
_NEWS_SECONDS = 1.0
# Handing over a model or a checkpoint before the end may take about this share of a fit.
_SAFETY_SHARE = 0.05
_RESERVE_MARGIN = 1.3
_FLAGSHIP_SECONDS = 2.0
# An analysis of a leading model may take this share of its fit, or these seconds.
_ANALYSIS_SHARE, _ANALYSIS_SECONDS = 0.05, 0.3


@dataclass(frozen=True, repr=False)
class FitTask:
    """A fit to carry out.

    keep_threshold: the loss that a model must beat to be worth sending.
    best_loss: the loss that it must beat to lead its family, and so to be worth an analysis.
    seconds, ends_at: the fit's own allowance, and the wall-clock time by which all fits must end.
    save_seconds: how often to send what a crash would otherwise lose.
    inherited: a refit's score, which is its parent's, because it trains on the validation rows.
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
    inherited: float | None = None


@dataclass(frozen=True)
class FitUpdate:
    """A fit's record as it now stands, and the files that it newly refers to, by path."""

    table: int
    fit: Fit
    files: Mapping[str, bytes] = field(default_factory=dict)
    trace: str = ""


def run_fit(order: FitTask, fold: Fold, device: str, send: Callable[[FitUpdate], None]) -> None:
    """The last report ends the fit. `send` may raise SystemExit to end it sooner."""
    _import_library(order.family)
    watcher, trace = _Watcher(order, fold, device, send), ""
    try:
        watcher.report()
        pa.set_cpu_count(order.fit.cpus)
        with threadpool_limits(order.fit.cpus):
            order.family.fit(watcher.job, watcher.on_step)
        watcher.end()
    except Exception as error:
        watcher.fit = watcher.fit.ended_as("failed", describe(error))
        trace = traceback.format_exc()
    # Outside the handler, which would keep the failed fit's tensors alive.
    watcher.report(trace)


def _import_library(family: Family) -> None:
    """Before the fit's clock starts: a worker's first fit must not pay for the others.

    If it fails, the fit will too, and say why.
    """
    if family.package:
        with suppress(Exception):
            import_module(family.package)


def describe(error: BaseException) -> str:
    text = " ".join(str(error).split())[:500]
    if isinstance(error, MemoryError) or any(
        words in text.lower() for words in (OUT_OF_MEMORY, "can't allocate", "bad_alloc")
    ):
        return f"{OUT_OF_MEMORY}: {text}"
    return f"{type(error).__name__}: {text}"


def _deadline(order: FitTask, now: float) -> Deadline | None:
    if order.seconds is None or order.ends_at is None:
        return None
    latest = now + order.ends_at - time.time()
    # Every run delivers the flagship, so a fit of it must not be all setting up.
    least = max(order.seconds / 2, _FLAGSHIP_SECONDS) if order.family.primary else 0.0
    return Deadline(min(now + order.seconds, latest), least=least, latest=latest)


class _Watcher:
    """Decides, at each step, what to send and what to reserve."""

    def __init__(self, order: FitTask, fold: Fold, device: str, send: Callable[[FitUpdate], None]):
        fit, self._order, self._send = order.fit, order, send
        self._began = self._told = self._saved = time.monotonic()
        self._earlier_seconds, self._save_cost = fit.seconds, 0.0
        self._files: dict[str, bytes] = {}
        self._shortened = self._withheld = False
        self.fit = fit.replace(started=fit.started or time.time())
        self.job = FitJob(
            fit.params,
            replace(fold, number=fit.fold, most_rows=fit.rows),
            find_metric(order.metric),
            seed=fit.seed,
            device=device,
            threads=fit.cpus,
            gpu_share=min(fit.gpus, 1.0) or 1.0,
            deadline=_deadline(order, self._began),
            checkpoint=order.checkpoint,
            teacher=teacher_of(order.teachers, fold.info.target, fit.cpus)
            if order.teachers
            else None,
            keeps_last=fit.kind == "refit",
            work=fit.work,
        )
        self._exporter = ModelExporter(order.family, self.job)

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def report(self, trace: str = "") -> None:
        self.fit = self.fit.replace(seconds=self._earlier_seconds + self._elapsed())
        files, self._files, self._told = self._files, {}, time.monotonic()
        self._send(FitUpdate(self._order.table, self.fit, files, trace))

    def end(self) -> None:
        if self.fit.valid is None:
            raise RuntimeError("The fit ended without a step.")
        self.fit = self.fit.ended_as(*(("stopped", "budget") if self._shortened else ("complete",)))

    def on_step(self, step: Step) -> bool:
        if not math.isfinite(step.best_score):
            raise DivergedError(f"The fit's {self.job.metric.name} is {step.best_score}.")
        fit, last = self.fit, step.progress >= 1
        self._shortened = step.shortened
        if (inherited := self._order.inherited) is not None:
            if last and self.job.metric.loss(step.score) > self.job.metric.loss(inherited):
                # Worse than its parent even on rows that it has seen, so the parent stays.
                self._withheld = True
            step = replace(step, score=inherited, best_score=inherited)
        # A fit that has converged keeps its score for the rungs that it passes over.
        passed = rungs_passed(step.progress) - len(fit.rungs)
        seconds = self._earlier_seconds + self._elapsed()
        point = Point(
            work=step.work,
            progress=step.progress,
            score=step.score,
            seconds=seconds,
            cut_at=step.cut_at,
        )
        self.fit = fit.replace(
            valid=step.best_score,
            curve=(*fit.curve, point),
            rungs=fit.rungs + (step.best_score,) * passed,
        )
        if last:
            self._hand_over(step, math.inf, analysed=True)
            return False
        self._safeguard(step, at_rung=passed > 0)
        if self._files or passed > 0 or time.monotonic() - self._told > _NEWS_SECONDS:
            self.report()
        return True

    def _safeguard(self, step: Step, at_rung: bool) -> None:
        """Send what could be lost before the next step: to ASHA, to the budget or to a crash."""
        now, order, planned = time.monotonic(), self._order, step.work / max(step.progress, 1e-9)
        cost = self._exporter.seconds(step.work) + self._save_cost
        due = now - self._saved > max(order.save_seconds, cost / _SAFETY_SHARE)
        pressed = False
        if order.ends_at is not None and (at_rung or not self._exporter.seconds(step.work)):
            pressed = order.ends_at - time.time() < 2 * self._elapsed() * planned / step.work + 5
        if due or pressed or (at_rung and order.fit.kind == "search"):
            affordable = math.inf if due and cost else 0.3 + _SAFETY_SHARE * self._elapsed()
            # One analysis in mid-fit is enough for the report of a run that is stopped.
            first = due and self._exporter.analysis is None
            self._hand_over(step, affordable, timed=pressed, analysed=first)
        if due:
            began = time.monotonic()
            if step.checkpoint is not None:
                checkpoint, files = export_checkpoint(step.checkpoint(), step.work)
                self.fit, self._files = self.fit.replace(checkpoint=checkpoint), self._files | files
            self._saved = time.monotonic()
            self._save_cost = self._saved - began
        if self.job.deadline is not None:
            analysis = self._exporter.analysis_seconds(self._allowance().seconds)
            self.job.deadline.reserve = _RESERVE_MARGIN * self._exporter.seconds(planned) + analysis

    def _allowance(self) -> Allowance:
        seconds = max(_ANALYSIS_SHARE * self._elapsed(), _ANALYSIS_SECONDS)
        return Allowance(seconds, self._order.ends_at)

    def _hand_over(
        self, step: Step, test_seconds: float, *, timed: bool = False, analysed: bool = False
    ) -> None:
        """`timed` goes through the motions even for a model that is not wanted, to time them."""
        if step.progress >= 1 and self.fit.model and PREVIEW in self.fit.model.facts:
            self.fit = self.fit.replace(model=None)
        loss, sent = self.job.metric.loss, self.fit.model
        analysed &= loss(step.best_score) < self._order.best_loss and (
            sent is None or loss(step.best_score) <= loss(sent.valid)
        )
        # Nothing vouches for a refit but that it did its parent's work, so only its end counts.
        sound = self.fit.kind != "refit" or (step.progress >= 1 and not self._withheld)
        wanted = (
            sound
            and loss(step.best_score) < self._order.keep_threshold
            and (
                sent is None
                or analysed
                or loss(step.best_score) < loss(sent.valid)
                or (sent.test is None and self.job.fold.info.test_rows > 0 and step.progress >= 1)
            )
        )
        if wanted or timed:
            allowance = self._allowance() if wanted and analysed else None
            model, files = self._exporter.model(step, test_seconds if wanted else 0.0, allowance)
            if wanted:
                self.fit, self._files = self.fit.replace(model=model), files
        if self.fit.model and loss(self.fit.model.valid) < loss(step.best_score):
            # A lost attempt got further than this one has.
            self.fit = self.fit.replace(valid=self.fit.model.valid)
