"""One of Tune's ASHA schedulers for each group of comparable fits, fed from the fits' records."""

from collections import defaultdict
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from danetune.families.contract import RUNGS
from danetune.metrics import Metric
from danetune.runs.records import Fit

_REDUCTION = round(RUNGS[1] / RUNGS[0])


def _asha() -> Any:
    # ASHA needs its rungs in whole units, and the first rung is one unit.
    return ASHAScheduler(
        time_attr="units",
        metric="loss",
        mode="min",
        grace_period=1,
        max_t=_REDUCTION ** len(RUNGS),
        reduction_factor=_REDUCTION,
        stop_last_trials=False,
    )


class AshaPruner:
    def __init__(self) -> None:
        self._schedulers: dict[object, Any] = defaultdict(_asha)
        self._rungs_seen: dict[tuple[int, int], int] = {}

    def passes(self, table: int, fit: Fit, metric: Metric) -> bool:
        """Enter the fit's new rung scores. False if the last of them is not among the best."""
        if not fit.rivals:
            return True
        asha, key = self._schedulers[table, fit.rivals], (table, fit.number)
        trial, verdict = SimpleNamespace(trial_id=fit.number), TrialScheduler.CONTINUE
        if key not in self._rungs_seen:
            asha.on_trial_add(None, trial)
        for rung in range(self._rungs_seen.setdefault(key, 0), len(fit.rungs)):
            result = {"units": _REDUCTION**rung, "loss": metric.loss(fit.rungs[rung])}
            verdict = asha.on_trial_result(None, trial, result)
            self._rungs_seen[key] = rung + 1
        return bool(verdict == TrialScheduler.CONTINUE)
