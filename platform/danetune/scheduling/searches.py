"""One family's search on one table: its first configurations, then TPE's, until it must end."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from danetune.metrics import Metric
from danetune.runs.records import KEPT_PER_FAMILY, Fit, FitSpec
from danetune.search.spaces import Space
from danetune.search.tpe import Study

_HOPELESS_FAILURES = 5
# A refusal costs only a draw, so a family is given up only when nothing in its space seems to fit.
_REFUSALS_IN_A_ROW = 50


@dataclass
class Quota:
    """The trials that may still start. A table's searches share one."""

    left: float


class Search:
    """`entropy` tells this table's draws from another's, and each trial adds its number."""

    def __init__(
        self, space: Space, metric: Metric, quotas: list[Quota], entropy: list[int]
    ) -> None:
        self._family, self._metric = space.family.name, metric
        self._quotas, self._entropy = quotas, entropy
        self._study, self._first = Study(space, metric), deque(space.portfolio)
        self._losses: list[float] = []
        self._failed = self._refused = 0

    @property
    def goes_on(self) -> bool:
        hopeless = self._failed >= _HOPELESS_FAILURES and not self._losses
        spent = any(quota.left <= 0 for quota in self._quotas)
        return not (hopeless or spent or self._refused >= _REFUSALS_IN_A_ROW)

    @property
    def bar(self) -> float:
        """The loss that a trial's model must beat to be kept."""
        return self._losses[-1] if len(self._losses) == KEPT_PER_FAMILY else math.inf

    def draw(self, number: int) -> FitSpec:
        seed = int(np.random.default_rng([*self._entropy, number]).integers(2**31))
        params = self._first[0] if self._first else self._study.ask(number, seed)
        return FitSpec(family=self._family, params=dict(params), seed=seed)

    def note_start(self, fit: Fit) -> None:
        if fit.params in self._first:
            self._first.remove(fit.params)
        if not fit.refused_bytes:
            self._refused = 0
            for quota in self._quotas:
                quota.left -= 1

    def note_end(self, fit: Fit, *, recalled: bool) -> None:
        """An earlier command's failures are not held against it: the cause may be mended."""
        if fit.refused_bytes:
            self._refused += not recalled
        elif fit.status == "failed":
            self._failed += not recalled
        elif fit.model is not None:
            losses = sorted([*self._losses, self._metric.loss(fit.model.valid)])
            self._losses = losses[:KEPT_PER_FAMILY]
        self._study.tell(fit)
