"""Export a fit's best model as files for the store, and estimate how long that takes."""

import math
import time
import uuid
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from danetune.families.contract import Family, Files, FitJob, Fitted, Predictor, Step
from danetune.metrics import importance_metric
from danetune.metrics.user_function import MetricError
from danetune.runs.bounds import Bounds
from danetune.runs.findings import Analysis, Findings
from danetune.runs.journal import FINDINGS, PREDICTIONS
from danetune.runs.records import Stored, StoredModel
from danetune.tables.dataset import ALL_ROWS
from danetune.worker.footprints import measure_model
from danetune.worker.importance import measure_importance

# A checkpoint has this file if its fit ranks large numbers, which those of run format 1 did not.
RANKS_MARKER = "ranks"
_TIMED_ROWS = 2048
# The fewest and most rows that an analysis predicts, and the most probabilities (rows * classes).
_ANALYSED_ROWS = 4096, 80_000
_ANALYSED_CELLS = 8_000_000
# Shuffling columns takes time too, so an analysis runs at about this share of the prediction rate.
_ANALYSIS_EFFICIENCY = 0.6
# An analysis may pass the deadline by this much. That is well within the grace period after which
# a late fit is killed and its model lost.
_MAX_OVERRUN_SECONDS = 0.1


@dataclass(frozen=True)
class _ExportCost:
    work: int
    bytes: int
    seconds: float
    rows_per_second: float


@dataclass(frozen=True)
class AnalysisBudget:
    """The seconds that an analysis should take, and the wall-clock time by which it must end."""

    seconds: float
    ends_at: float | None


def _under_new_key(files: Files) -> tuple[str, dict[str, bytes]]:
    key = uuid.uuid4().hex[:16]
    return key, {f"{key}/{name}": content for name, content in files.items()}


def export_checkpoint(files: Files, work: int, job: FitJob) -> tuple[Stored, dict[str, bytes]]:
    if job.fold.rank_large_numbers:
        files = {**files, RANKS_MARKER: b"true"}
    key, stored = _under_new_key(files)
    return Stored(key=key, files=tuple(files), work=work), stored


class ModelExporter:
    """Test rows are scored here, by the saved files, so the driver needs no learner and no data."""

    def __init__(self, family: Family, job: FitJob, bounds: Bounds | None = None) -> None:
        self._family, self._job, self._bounds = family, job, bounds
        self._costs: list[_ExportCost] = []
        self._made: tuple[Step, Fitted] | None = None
        self._making_seconds = 0.0
        self.analysis: Analysis | None = None

    def best(self, step: Step) -> Fitted:
        """`step.best()`, which is made once and kept for the step's `export`."""
        if self._made is None or self._made[0] is not step:
            began = time.monotonic()
            self._made = step, step.best()
            self._making_seconds = time.monotonic() - began
        return self._made[1]

    def export_seconds(self, work: float) -> float:
        """The estimated time of a full export after this much work. 0 until one has been timed."""
        if not self._costs:
            return 0.0
        first, last = self._costs[0], self._costs[-1]
        # Tree models grow with work and nets do not. Extrapolate by size: timings are too noisy.
        growth = max(last.bytes - first.bytes, 0) / max(last.work - first.work, 1)
        return last.seconds * (1 + growth * max(work - last.work, 0) / max(last.bytes, 1))

    def analysis_seconds(self, allowed: float) -> float:
        """The estimated time of an analysis. 0 until an export has been timed."""
        if not self._costs:
            return 0.0
        rate, (least, most) = _ANALYSIS_EFFICIENCY * self._costs[-1].rows_per_second, _ANALYSED_ROWS
        most = min(most, _ANALYSED_CELLS // self._job.fold.info.target.outputs)
        return max(min(allowed, most / rate), least / rate)

    def export(
        self, step: Step, test_seconds: float, analysis_budget: AnalysisBudget | None = None
    ) -> tuple[StoredModel, dict[str, bytes]]:
        """The test rows are scored only if that should take under `test_seconds`."""
        fold, fitted = self._job.fold, self.best(step)
        self._made, began = None, time.monotonic() - self._making_seconds
        predictor = self._family.load(fitted.files, fold.info.target, self._job.threads)
        rows = next(fold.valid_rows())
        rows = rows.take(np.arange(_TIMED_ROWS) % len(rows))
        # A first call may compile.
        predictor(rows.slice(0, 1))
        loaded = time.monotonic()
        predictor(rows)
        rate = _TIMED_ROWS / max(time.monotonic() - loaded, 1e-9)
        size, serving = sum(map(len, fitted.files.values())), None
        if self._bounds:
            member = self._family, fitted.files, self._job.params, fitted.facts
            serving = measure_model(fold.info, *member, self._bounds)
        scoring_seconds = fold.info.test_rows / rate
        self._costs.append(
            _ExportCost(step.work, size, time.monotonic() - began + scoring_seconds, rate)
        )

        predictions, test = {"valid": fitted.valid}, None
        if fold.info.test_rows and scoring_seconds <= test_seconds:
            predictions["test"] = np.concatenate([predictor(piece) for piece in fold.test_rows()])
            test = self._test_score(predictions)
        if fold.number == ALL_ROWS:
            del predictions["valid"]
        saved = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in predictions.items()})
        if analysis_budget is not None:
            self._analyse(fitted, predictor, step.work, analysis_budget)
        used_columns = predictor.encoder.columns
        unread = tuple(name for name in fold.info.features.names() if name not in used_columns)
        findings = Findings(unread=unread, analysis=self.analysis).model_dump_json().encode()
        key, files = _under_new_key({**fitted.files, PREDICTIONS: saved, FINDINGS: findings})
        model = StoredModel(
            key=key,
            files=tuple(fitted.files),
            work=step.work,
            valid=step.best_score,
            test=test,
            bytes=size,
            rows_per_second=rate,
            facts=dict(fitted.facts),
            serving=serving,
        )
        return model, files

    def _analyse(
        self, fitted: Fitted, predictor: Predictor, work: int, budget: AnalysisBudget
    ) -> None:
        left = math.inf if budget.ends_at is None else budget.ends_at - time.time()
        seconds = self.analysis_seconds(min(budget.seconds, left))
        if seconds > left + _MAX_OVERRUN_SECONDS:
            return
        rows = round(seconds * _ANALYSIS_EFFICIENCY * self._costs[-1].rows_per_second)
        metric = importance_metric(self._job.metric)
        importance = measure_importance(predictor, self._job.fold, metric, rows)
        self.analysis = Analysis(work=work, importance=importance, masks=tuple(fitted.masks()))

    def _test_score(self, predictions: dict[str, np.ndarray]) -> float:
        fold, metric = self._job.fold, self._job.metric
        valid, test = fold.labels(fold.valid_rows()), fold.labels(fold.test_rows())
        threshold = metric.threshold(valid, predictions["valid"])
        try:
            return metric.weighted(test, predictions["test"], threshold)(test.weights)
        except MetricError:
            # To fail the fit would let the test rows choose among models.
            return math.nan
