"""The callback that a family calls after each training step."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from danetune.families.contract import (
    PREVIEW,
    DivergedError,
    Family,
    Files,
    FitJob,
    Params,
    Step,
    rungs_passed,
)
from danetune.metrics import noise_margin
from danetune.runs.bounds import Bounds
from danetune.runs.records import Fit, Point
from danetune.worker.model_exporter import AnalysisBudget, ModelExporter, export_checkpoint

_UPDATE_SECONDS = 1.0
# With fewer effective rows, an RMSE has a standard error of over 5%: 1 / (2 sqrt(rows)) of itself.
_MIN_TELLING_ROWS = 100
# Exporting models and checkpoints before the last step may take about this share of a fit's time.
_EXPORT_SHARE = 0.05
# The deadline reserves this multiple of the estimated time of the final export.
_RESERVE_MARGIN = 1.3
# An analysis (importances and masks) may take this share of the fit's time, or these seconds if
# that is more.
_ANALYSIS_SHARE, _ANALYSIS_SECONDS = 0.05, 0.3


class FitCallback:
    """Records each step, exports models and checkpoints, and reserves time for the final export.

    `send` takes the fit's record, its new files and a traceback. The other keyword arguments are
    the fields of a `FitTask`, where `parent_score` is `inherited`.
    """

    def __init__(
        self,
        fit: Fit,
        family: Family,
        job: FitJob,
        *,
        send: Callable[[Fit, Files, str], None],
        keep_threshold: float,
        best_loss: float,
        save_seconds: float,
        ends_at: float | None,
        parent_score: float | None,
        bounds: Bounds | None = None,
    ) -> None:
        self._job, self._send = job, send
        self._keep_threshold, self._best_loss = keep_threshold, best_loss
        self._save_seconds, self._ends_at, self._parent_score = save_seconds, ends_at, parent_score
        self._started_at = self._sent_at = self._saved_at = time.monotonic()
        self._earlier_seconds, self._checkpoint_seconds = fit.seconds, 0.0
        self._unsent_files: dict[str, bytes] = {}
        self._shortened = self._refit_rejected = False
        self._fit = fit.replace(started=fit.started or time.time())
        self._exporter, self._tiny = ModelExporter(family, job, bounds), job.fold.info.tiny_holdout
        self._by_loss = self._tiny or job.metric.surrogate is not None

    def send_update(self, trace: str = "") -> None:
        self._fit = self._fit.replace(seconds=self._earlier_seconds + self._elapsed())
        files, self._unsent_files, self._sent_at = self._unsent_files, {}, time.monotonic()
        self._send(self._fit, files, trace)

    def on_narrowed(self, params: Params) -> None:
        if params != self._fit.params:
            self._fit = self._fit.replace(params=dict(params), narrowed_from=self._fit.params)

    def on_step(self, step: Step) -> bool:
        """Returns whether to go on training."""
        if not math.isfinite(step.best_score):
            raise DivergedError(f"The fit's {self._job.metric.name} is {step.best_score}.")
        fit, is_last = self._fit, step.progress >= 1
        self._shortened = step.shortened
        if (parent_score := self._parent_score) is not None:
            # If the refit is worse than its parent even on rows it trained on, keep the parent.
            self._refit_rejected = is_last and self._is_worse(step, parent_score)
            step = replace(step, score=parent_score, best_score=parent_score)
        # A fit that converges early passes several ASHA rungs at once, with one score for all.
        new_rungs = rungs_passed(step.progress) - len(fit.rungs)
        seconds = self._earlier_seconds + self._elapsed()
        point = Point(
            work=step.work,
            progress=step.progress,
            score=step.score,
            seconds=seconds,
            cut_at=step.cut_at,
        )
        self._fit = fit.replace(
            training_path=step.path.name,
            fallback=step.path.fallback,
            peak_gpu_bytes=step.gpu_bytes,
            valid=step.best_score,
            curve=(*fit.curve, point),
            rungs=fit.rungs + ((self._rung_score(step),) * new_rungs if new_rungs > 0 else ()),
        )
        if is_last:
            self._export_model(step, math.inf, analyse=True)
            return False
        self._save_progress(step, at_rung=new_rungs > 0)
        update_due = time.monotonic() - self._sent_at > _UPDATE_SECONDS
        if self._unsent_files or new_rungs > 0 or update_due:
            self.send_update()
        return True

    def on_end(self) -> None:
        if self._fit.valid is None:
            raise RuntimeError("The fit ended without a step.")
        status, cause = ("stopped", "budget") if self._shortened else ("complete", "")
        self._fit = self._fit.ended_as(status, cause)

    def on_failure(self, cause: str) -> None:
        self._fit = self._fit.ended_as("failed", cause)

    def _elapsed(self) -> float:
        return time.monotonic() - self._started_at

    def _is_worse(self, step: Step, parent_score: float) -> bool:
        """Where a few rows decide the score, it must be worse by more than noise.

        That is so where models are selected by a smooth loss, and it must then also be worse by
        more than two rows. It is also so where a regression's errors have a heavy tail.
        """
        metric, fold, margin = self._job.metric, self._job.fold, 0.0
        excess = metric.loss(step.score) - metric.loss(parent_score)
        if self._by_loss:
            rows = fold.info.valid_rows
            margin = noise_margin(metric.error(parent_score), rows)
            margin += 2 * metric.higher_is_better / rows
        elif excess > 0 and not fold.info.target.classes:
            y, predicted = fold.labels(fold.valid_rows()).y, self._exporter.best(step).valid
            losses = metric.objective.row_losses(y, predicted, 1.0)
            # Kish's effective number of rows, which is a third of them for squared normal errors.
            rows = losses.sum() ** 2 / (losses**2).sum()
            if rows < _MIN_TELLING_ROWS:
                margin = noise_margin(metric.error(parent_score), 4 * rows)
        return excess > margin

    def _smooth_loss(self, step: Step) -> float:
        fold, fitted = self._job.fold, self._exporter.best(step)
        return self._job.metric.smooth_loss(fold.labels(fold.valid_rows()), fitted.valid)

    def _rung_score(self, step: Step) -> float:
        """What ASHA compares. A smooth loss is given the sign of the metric's scores."""
        smooth = self._by_loss and self._fit.kind != "refit"
        return self._job.metric.loss(self._smooth_loss(step)) if smooth else step.best_score

    def _save_progress(self, step: Step, at_rung: bool) -> None:
        """Export what would be lost if ASHA, the budget or a crash ended the fit at this step."""
        now, planned_work = time.monotonic(), step.work / max(step.progress, 1e-9)
        cost = self._exporter.export_seconds(step.work) + self._checkpoint_seconds
        save_due = now - self._saved_at > max(self._save_seconds, cost / _EXPORT_SHARE)
        near_deadline = False
        if self._ends_at is not None and (at_rung or not self._exporter.export_seconds(step.work)):
            planned_seconds = self._elapsed() * planned_work / step.work
            near_deadline = self._ends_at - time.time() < 2 * planned_seconds + 5
        # On a tiny holdout, a trial that ASHA stops leaves no model: it could win only by luck.
        may_be_stopped = at_rung and self._fit.kind == "search" and not self._tiny
        if save_due or near_deadline or may_be_stopped:
            test_seconds = math.inf if save_due and cost else 0.3 + _EXPORT_SHARE * self._elapsed()
            # One analysis during the fit is enough for the report of a run that is stopped.
            analyse = save_due and self._exporter.analysis is None
            self._export_model(step, test_seconds, measure_time=near_deadline, analyse=analyse)
        if save_due:
            self._export_checkpoint(step)
        if self._job.deadline is not None:
            analysis_seconds = self._exporter.analysis_seconds(self._analysis_budget().seconds)
            export_seconds = self._exporter.export_seconds(planned_work)
            self._job.deadline.reserve = _RESERVE_MARGIN * export_seconds + analysis_seconds

    def _export_checkpoint(self, step: Step) -> None:
        began = time.monotonic()
        if step.checkpoint is not None:
            checkpoint, files = export_checkpoint(step.checkpoint(), step.work, self._job)
            self._fit = self._fit.replace(checkpoint=checkpoint)
            self._unsent_files = self._unsent_files | files
        self._saved_at = time.monotonic()
        self._checkpoint_seconds = self._saved_at - began

    def _analysis_budget(self) -> AnalysisBudget:
        seconds = max(_ANALYSIS_SHARE * self._elapsed(), _ANALYSIS_SECONDS)
        return AnalysisBudget(seconds, self._ends_at)

    def _export_model(
        self, step: Step, test_seconds: float, *, measure_time: bool = False, analyse: bool = False
    ) -> None:
        """Export the best model so far, if it will be kept and adds to what was last exported.

        With `measure_time`, any other model is exported too and discarded, to time an export.
        """
        is_last = step.progress >= 1
        if is_last and self._fit.model and PREVIEW in self._fit.model.facts:
            self._fit = self._fit.replace(model=None)
        loss, previous = self._job.metric.loss, self._fit.model
        own_loss, keep_threshold = loss(step.best_score), self._keep_threshold
        if self._by_loss:
            own_loss = self._smooth_loss(step)
            if self._fit.kind != "refit":
                self._fit = self._fit.replace(smooth_loss=own_loss)
            if previous:
                # An earlier step may have the better score and yet be untrained, so it is replaced.
                previous, keep_threshold = None, math.inf
        analyse &= own_loss < self._best_loss and (
            previous is None or loss(step.best_score) <= loss(previous.valid)
        )
        # A refit cannot be validated, so it is trusted only once it has done its parent's work.
        usable = self._fit.kind != "refit" or (is_last and not self._refit_rejected)
        keep = (
            usable
            and own_loss < keep_threshold
            and (
                previous is None
                or analyse
                or loss(step.best_score) < loss(previous.valid)
                or (previous.test is None and self._job.fold.info.test_rows > 0 and is_last)
            )
        )
        if keep or measure_time:
            budget = self._analysis_budget() if keep and analyse else None
            model, files = self._exporter.export(step, test_seconds if keep else 0.0, budget)
            if keep:
                self._fit, self._unsent_files = self._fit.replace(model=model), files
        if self._fit.model and loss(self._fit.model.valid) < loss(step.best_score):
            # An earlier attempt at this fit exported a better model before it crashed.
            self._fit = self._fit.replace(valid=self._fit.model.valid)
