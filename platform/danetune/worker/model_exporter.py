"""Turn a fit's best model into files for the store, and know what that will cost."""

import math
import time
import uuid
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from danetune.families.contract import Family, Files, FitJob, Fitted, Predictor, Step
from danetune.runs.findings import Analysis, Findings
from danetune.runs.journal import FINDINGS, PREDICTIONS
from danetune.runs.records import Stored, StoredModel
from danetune.tables.dataset import WHOLE
from danetune.worker.importance import measure_importance

_TIMED_ROWS = 2048
# An analysis predicts between these numbers of rows, and holds at most so many probabilities.
_ANALYSED_ROWS = 4096, 80_000
_ANALYSED_CELLS = 8_000_000
# Mixing rows takes time too, and an analysis gets through about this share of the timed rate.
_ANALYSIS_PACE = 0.6
# Well within the time that a late fit is given before it is killed, and its model lost.
_LATE_SECONDS = 0.1


@dataclass(frozen=True)
class _Cost:
    work: int
    bytes: int
    seconds: float
    rows_per_second: float


@dataclass(frozen=True)
class Allowance:
    """The seconds that an analysis should take, and the time of day that it must not pass."""

    seconds: float
    ends_at: float | None


def _in_store(files: Files) -> tuple[str, dict[str, bytes]]:
    key = uuid.uuid4().hex[:16]
    return key, {f"{key}/{name}": content for name, content in files.items()}


def export_checkpoint(files: Files, work: int) -> tuple[Stored, dict[str, bytes]]:
    key, stored = _in_store(files)
    return Stored(key=key, files=tuple(files), work=work), stored


class ModelExporter:
    """Test rows are scored here, by the saved files, so the driver needs no learner and no data."""

    def __init__(self, family: Family, job: FitJob) -> None:
        self._family, self._job = family, job
        self._costs: list[_Cost] = []
        self.analysis: Analysis | None = None

    def seconds(self, work: float) -> float:
        """What a whole handover should take after this much work. 0 until one has been timed."""
        if not self._costs:
            return 0.0
        first, last = self._costs[0], self._costs[-1]
        # Trees grow and nets do not. Sizes tell which, without the noise of timings.
        growth = max(last.bytes - first.bytes, 0) / max(last.work - first.work, 1)
        return last.seconds * (1 + growth * max(work - last.work, 0) / max(last.bytes, 1))

    def analysis_seconds(self, allowed: float) -> float:
        """What an analysis should take. 0 until a handover has been timed."""
        if not self._costs:
            return 0.0
        pace, (least, most) = _ANALYSIS_PACE * self._costs[-1].rows_per_second, _ANALYSED_ROWS
        most = min(most, _ANALYSED_CELLS // max(len(self._job.fold.info.target.classes), 1))
        return max(min(allowed, most / pace), least / pace)

    def model(
        self, step: Step, test_seconds: float, analysis: Allowance | None = None
    ) -> tuple[StoredModel, dict[str, bytes]]:
        """The test rows are scored only if that should take under `test_seconds`."""
        fold, began = self._job.fold, time.monotonic()
        fitted = step.best()
        predictor = self._family.load(fitted.files, fold.info.target, self._job.threads)
        rows = next(fold.valid_rows())
        rows = rows.take(np.arange(_TIMED_ROWS) % len(rows))
        loaded = time.monotonic()
        predictor(rows)
        rate = _TIMED_ROWS / max(time.monotonic() - loaded, 1e-9)
        size = sum(map(len, fitted.files.values()))
        scoring = fold.info.test_rows / rate
        self._costs.append(_Cost(step.work, size, time.monotonic() - began + scoring, rate))

        predictions, test = {"valid": fitted.valid}, None
        if fold.info.test_rows and scoring <= test_seconds:
            predictions["test"] = np.concatenate([predictor(piece) for piece in fold.test_rows()])
            test = self._test_score(predictions)
        if fold.number == WHOLE:
            del predictions["valid"]
        saved = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in predictions.items()})
        if analysis is not None:
            self._analyse(fitted, predictor, step.work, analysis)
        read = predictor.encoder.columns
        unread = tuple(name for name in fold.info.features.names() if name not in read)
        findings = Findings(unread=unread, analysis=self.analysis).model_dump_json().encode()
        key, files = _in_store({**fitted.files, PREDICTIONS: saved, FINDINGS: findings})
        model = StoredModel(
            key=key,
            files=tuple(fitted.files),
            work=step.work,
            valid=step.best_score,
            test=test,
            bytes=size,
            rows_per_second=rate,
            facts=dict(fitted.facts),
        )
        return model, files

    def _analyse(
        self, fitted: Fitted, predictor: Predictor, work: int, allowance: Allowance
    ) -> None:
        left = math.inf if allowance.ends_at is None else allowance.ends_at - time.time()
        seconds = self.analysis_seconds(min(allowance.seconds, left))
        if seconds > left + _LATE_SECONDS:
            return
        rows = round(seconds * _ANALYSIS_PACE * self._costs[-1].rows_per_second)
        importance = measure_importance(predictor, self._job.fold, self._job.metric, rows)
        self.analysis = Analysis(work=work, importance=importance, masks=tuple(fitted.masks()))

    def _test_score(self, predictions: dict[str, np.ndarray]) -> float:
        fold, metric = self._job.fold, self._job.metric
        valid, test = fold.labels(fold.valid_rows()), fold.labels(fold.test_rows())
        threshold = metric.threshold(valid, predictions["valid"])
        return metric.weighted(test, predictions["test"], threshold)(test.weights)
