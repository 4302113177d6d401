"""An arm is one family on one table: what it has tried, and what it will try next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from danetune.metrics import Metric
from danetune.runs.records import Fit, FitSpec
from danetune.scheduling.follow_ups import follow_ups
from danetune.scheduling.placement import Capacity, choose_request
from danetune.scheduling.searches import Quota, Search
from danetune.search.fixed import listed_trials
from danetune.search.spaces import Space
from danetune.settings import Settings, TableSettings
from danetune.tables.dataset import Dataset, TableInfo


@dataclass(frozen=True)
class Problem:
    """A table as the planner sees it. A family that has `listed` trials is not searched."""

    settings: TableSettings
    table: TableInfo
    held_out: pa.Table
    metric: Metric
    spaces: Sequence[Space]
    listed: Mapping[str, Sequence[FitSpec]]

    @classmethod
    def of(
        cls,
        own: TableSettings,
        dataset: Dataset,
        metric: Metric,
        spaces: Sequence[Space],
        settings: Settings,
    ) -> Self:
        table = dataset.info
        listed = {space.family.name: listed_trials(space, table, settings) for space in spaces}
        # Placement sizes a family's fits by its first configurations.
        firsts = (
            tuple(draft.params for draft in listed[s.family.name]) or s.portfolio for s in spaces
        )
        spaces = [replace(s, portfolio=first) for s, first in zip(spaces, firsts, strict=True)]
        return cls(own, table, dataset.held_out, metric, spaces, listed)


class Arm:
    """Its trials come first, listed or searched, and then the fits that follow from them.

    `index` is its table's. `quickest` is the seconds of its shortest whole fit. A refused fit took
    no place and no time, and counts in none of these figures.
    """

    def __init__(
        self,
        index: int,
        problem: Problem,
        space: Space,
        settings: Settings,
        room: Capacity,
        quota: Quota,
    ) -> None:
        self.index, self.metric, self.family = index, problem.metric, space.family
        self.space, self.table = space, problem.table
        self.request = choose_request(space, problem.table, settings, room)
        self.weight = space.family.time_weight
        self.started = self.ended = 0
        self.spent = 0.0
        self.quickest: float | None = None
        self._settings, self._listed = settings, problem.listed[space.family.name]
        own = settings.trials_per_family
        limit = own.get(space.family.name) if isinstance(own, dict) else own
        quotas = [quota, Quota(0 if self._listed else limit or math.inf)]
        self._search = Search(space, problem.metric, quotas, [settings.seed, index])
        self._fits: dict[int, Fit] = {}
        self._due: list[FitSpec] | None = None
        self._least_loss = math.inf

    @property
    def wanting(self) -> bool:
        """Whether it has a fit to propose now."""
        return self._search.goes_on or bool(self._drafts())

    @property
    def done(self) -> bool:
        return not self.wanting and self.started == self.ended

    def bar(self, fit: Fit) -> float:
        """The loss that a model must beat to be sent. Only a search has models to spare."""
        return self._search.bar if fit.kind == "search" else math.inf

    def lead(self, fit: Fit) -> float:
        """The loss that a model must beat to be its family's best. A repeat's never is."""
        return self._least_loss if fit.competes else -math.inf

    def propose(self, number: int, draft: FitSpec | None = None) -> Fit:
        """Its own next fit, unless it is given one."""
        draft = draft or (self._search.draw(number) if self._search.goes_on else self._drafts()[0])
        return draft.numbered(number).replace(cpus=self.request.cpus, gpus=self.request.gpus)

    def note_start(self, fit: Fit) -> None:
        self._fits[fit.number], self._due = fit, None
        self.started += not fit.refused_bytes
        if fit.kind == "search":
            self._search.note_start(fit)

    def note_end(self, fit: Fit, *, recalled: bool = False) -> None:
        self._fits[fit.number], self._due = fit, None
        self.ended += not fit.refused_bytes
        self.spent += fit.seconds
        if fit.status != "failed" and fit.cause != "asha" and fit.valid is not None:
            self.quickest = min(self.quickest or fit.seconds, fit.seconds)
        if fit.competes and fit.status != "failed" and fit.model:
            self._least_loss = min(self._least_loss, self.metric.loss(fit.model.valid))
        if fit.kind == "search":
            self._search.note_end(fit, recalled=recalled)

    def _drafts(self) -> list[FitSpec]:
        """What is due beside the search, and has not begun."""
        if self._due is None:
            fits, due = self._fits.values(), list(self._listed)
            if all(fit.ended for fit in fits if fit.is_trial):
                due += follow_ups([fit for fit in fits if fit.ended], self.metric, self._settings)
            begun = [fit.spec for fit in fits if fit.kind != "search"]
            self._due = [draft for draft in due if draft not in begun]
        return self._due


def make_arms(index: int, problem: Problem, settings: Settings, room: Capacity) -> list[Arm]:
    """A family that is named always gets a trial."""
    searched = sum(not drafts for drafts in problem.listed.values())
    quota = Quota(max(settings.trials or math.inf, searched if settings.families else 0))
    return [Arm(index, problem, space, settings, room, quota) for space in problem.spaces]
