"""Turn a fit's best model into files for the store, and know what that will cost."""

import time
import uuid
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from danetune.families.contract import Family, Files, FitJob, Step
from danetune.runs.journal import PREDICTIONS
from danetune.runs.records import Stored, StoredModel

_TIMED_ROWS = 2048


@dataclass(frozen=True)
class _Cost:
    work: int
    bytes: int
    seconds: float


def _in_store(files: Files) -> tuple[str, dict[str, bytes]]:
    key = uuid.uuid4().hex[:16]
    return key, {f"{key}/{name}": content for name, content in files.items()}


def hand_over_checkpoint(files: Files, work: int) -> tuple[Stored, dict[str, bytes]]:
    key, stored = _in_store(files)
    return Stored(key=key, files=tuple(files), work=work), stored


class Handover:
    """Test rows are scored here, by the saved files, so the driver needs no learner and no data."""

    def __init__(self, family: Family, job: FitJob) -> None:
        self._family, self._job = family, job
        self._costs: list[_Cost] = []

    def seconds(self, work: float) -> float:
        """What a whole handover should take after this much work. 0 until one has been timed."""
        if not self._costs:
            return 0.0
        first, last = self._costs[0], self._costs[-1]
        # Trees grow and nets do not. Sizes tell which, without the noise of timings.
        growth = max(last.bytes - first.bytes, 0) / max(last.work - first.work, 1)
        return last.seconds * (1 + growth * max(work - last.work, 0) / max(last.bytes, 1))

    def model(self, step: Step, test_seconds: float) -> tuple[StoredModel, dict[str, bytes]]:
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
        self._costs.append(_Cost(step.work, size, time.monotonic() - began + scoring))

        predictions, test = {"valid": fitted.valid}, None
        if fold.info.test_rows and scoring <= test_seconds:
            predictions["test"] = np.concatenate([predictor(piece) for piece in fold.test_rows()])
            test = self._test_score(predictions)
        saved = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in predictions.items()})
        key, files = _in_store({**fitted.files, PREDICTIONS: saved})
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

    def _test_score(self, predictions: dict[str, np.ndarray]) -> float:
        fold, metric = self._job.fold, self._job.metric
        valid, test = fold.truth(fold.valid_rows()), fold.truth(fold.test_rows())
        threshold = metric.threshold(valid, predictions["valid"])
        return metric.weighted(test, predictions["test"], threshold)(test.weights)
