"""A run's fits, and what is derived from them. They change only through `TableState.record`."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from danetune.runs.records import KEPT_PER_FAMILY, Fit, StoredModel, selection_loss
from danetune.scheduling.cost import CostModel
from danetune.scheduling.placement import Request
from danetune.search.problem import Problem, SearchOptions
from danetune.search.spaces import Space
from danetune.selection.bags import Bag, find_bags
from danetune.selection.baseline import Baseline
from danetune.selection.blending import Blend, Blender
from danetune.selection.bounded import BoundedBlender
from danetune.selection.shipping import Shipping

# A table's index, and a fit's number there.
FitKey = tuple[int, int]


class FamilySearch:
    """Totals of one family's fits on one table. A refused fit counts only as a refusal."""

    def __init__(
        self, space: Space, problem: Problem, request: Request, cpu_request: Request
    ) -> None:
        self.space, self.family, self.name = space, space.family, space.family.name
        self.request, self.cpu_request, self._metric = request, cpu_request, problem.metric
        # A family that only an earlier command ran, or that has fixed trials, draws no trials.
        fixed = problem.fixed.get(self.name, ())
        self.draws_trials = self.name in problem.fixed and not fixed
        # The portfolio entries and the fixed trials that have yet to start.
        self.untried, self.unstarted = list(space.portfolio), list(fixed)
        self.started = self.running = self.running_trials = self.trials = 0
        self.failures = self.refusals = self.promotions = 0
        self.running_kinds = Counter[str]()
        self.seconds = self.running_seconds = self.quickest = 0.0
        self.best_loss = math.inf
        # The lowest few losses, by kind and round.
        self.best_losses = defaultdict[tuple[str, int], list[float]](list)
        # The latest searched trial that has ended on all the rows.
        self.timed_trial: Fit | None = None

    @property
    def requests(self) -> tuple[Request, Request]:
        return self.request, self.cpu_request

    def count(self, fit: Fit, sign: int) -> None:
        """Add a record to the totals, or take it out again."""
        if fit.refused_bytes:
            return
        self.started += sign
        self.trials += sign * (fit.kind == "search")
        self.promotions += sign * (fit.kind == "full")
        self.seconds += sign * fit.seconds
        if not fit.ended:
            self.running += sign
            self.running_kinds[fit.kind] += sign
            self.running_trials += sign * fit.is_trial
            self.running_seconds += sign * fit.seconds

    def note_start(self, fit: Fit) -> None:
        if fit.kind == "search":
            self.untried = [params for params in self.untried if params != fit.params]
            self.refusals = self.refusals if fit.refused_bytes else 0
        elif self.unstarted and fit.spec in self.unstarted:
            self.unstarted.remove(fit.spec)

    def note_end(self, fit: Fit, *, restored: bool) -> None:
        searched = fit.kind == "search"
        if searched and fit.curve and not fit.rows:
            self.timed_trial = max(fit, self.timed_trial or fit, key=lambda trial: trial.number)
        if fit.status == "failed":
            # An earlier command's failures do not count, because their cause may be mended.
            self.refusals += searched and not restored and bool(fit.refused_bytes)
            self.failures += searched and not restored and not fit.refused_bytes
            return
        if fit.cause != "asha" and fit.valid is not None:
            self.quickest = min(self.quickest or fit.seconds, fit.seconds)
        if fit.model and fit.competes:
            loss = selection_loss(fit, fit.model.valid, self._metric)
            self.best_loss = min(self.best_loss, loss)
            if fit.kind in ("search", "student"):
                losses = self.best_losses[fit.kind, fit.round]
                losses[:] = sorted([*losses, loss])[:KEPT_PER_FAMILY]


class Models:
    """The bags of a table's ended fits, best first, and their blends.

    An `untrained` fit is in no blend. It stays in `bases`, to size a full fit or a student.
    """

    def __init__(
        self, bags: Sequence[Bag], untrained: Collection[int], blender: Blender, shipping: Shipping
    ) -> None:
        self.bags, self.bases, self._blender = bags, [bag.base for bag in bags], blender
        self.untrained, self._shipping, self._ships = untrained, shipping, shipping.ships
        self.usable = {f.number for bag in bags for f in (*bag.folds.values(), bag.refit) if f}
        self._trained = trained = [bag for bag in bags if bag.base.number not in untrained]
        self._trials = [bag for bag in trained if bag.base.is_trial]
        self._direct = [bag for bag in trained if not bag.base.teachers]
        self._room: dict[int, dict[int, tuple[float, int]]] = {}
        blender.load(trained if shipping.bounds else self._direct)

    @cached_property
    def of_trials(self) -> Blend:
        """The blend of the trials alone, on fold 0."""
        return self._on_first_fold(self._trials)

    @cached_property
    def to_bag(self) -> Blend:
        """The blend of the direct fits of all the rows, on fold 0. More folds do not change it."""
        bags = [bag for bag in self._direct if not bag.base.rows]
        return self.of_trials if bags == self._trials else self._on_first_fold(bags)

    @cached_property
    def ensemble(self) -> Blend:
        """What teaches a student: the blend of all direct fits, whether or not they ship."""
        return self._blender.blend(self._direct)

    @cached_property
    def shipped(self) -> Blend:
        """The ensemble as it would be delivered, but without students.

        Under bounds, it has only the members that have room for all of their models.
        """
        bags = [bag for bag in self._direct if self._ships(bag.base.family)]
        if self._shipping.bounds:
            return [(bag, weight) for bag, weight in self._bounded(bags).blend() if bag in bags]
        return self.ensemble if len(bags) == len(self._direct) else self._blender.blend(bags)

    def room(self, folds: int) -> dict[int, tuple[float, int]]:
        """Under bounds, each member's weight and how many models it would ship, by fit number.

        Folds that have yet to be fitted are taken to be like fold 0. A student has no other.
        """
        if folds not in self._room:
            bases = (bag.base for bag in self._trained if self._ships(bag.base.family))
            counts = ((fit, 1 if fit.teachers or fit.rows else folds) for fit in bases)
            bags = [Bag(fit, dict.fromkeys(range(count), fit)) for fit, count in counts]
            blend = self._bounded(bags).within()
            self._room[folds] = {bag.base.number: (w, len(bag.folds)) for bag, w in blend}
        return self._room[folds]

    @cached_property
    def shares(self) -> defaultdict[str, float]:
        """Each family's weight in the blend of the trials."""
        shares = defaultdict[str, float](float)
        for bag, weight in self.of_trials:
            shares[bag.base.family] += weight
        return shares

    def _bounded(self, bags: Sequence[Bag]) -> BoundedBlender:
        return BoundedBlender(self._blender, bags, self._shipping.bounds, self._shipping.delivers)

    def _on_first_fold(self, bags: Sequence[Bag]) -> Blend:
        """The blend of those that ship, then those that only teach, as weighted among all."""
        whole = self._blender.on_first_fold(bags)
        shipped = [bag for bag in bags if self._ships(bag.base.family)]
        if len(shipped) == len(bags):
            return whole
        teachers = [(bag, weight) for bag, weight in whole if not self._ships(bag.base.family)]
        return [*self._blender.on_first_fold(shipped), *teachers]


@dataclass
class Milestone:
    """A family's latest final full fit. The seconds of all fits to it, and of trials since."""

    number: int
    seconds_before: float
    seconds_since: float = 0.0


@dataclass
class Pool:
    """The bytes of labelled rows that one fold's students share, and the time given to add more."""

    bytes: int = 0
    seconds: float = 0.0


@dataclass(eq=False)
class TableState:
    """`fits` has each fit's latest record. The other attributes only index or sum those."""

    index: int
    problem: Problem
    searches: dict[str, FamilySearch]
    read_predictions: Callable[[StoredModel], np.ndarray]
    shipping: Shipping
    cost: CostModel
    # False with no budget, so that no measurement changes a decision.
    learns_costs: bool
    can_refit: bool

    def __post_init__(self) -> None:
        self.fits: dict[int, Fit] = {}
        self.next_number, self.latest_trial = 0, -1
        # The numbers of the fits that are not trials, by kind, parent and fold.
        self.children: dict[tuple[str, int | None, int], list[int]] = defaultdict(list)
        self.milestones: dict[str, Milestone] = {}
        # Whether any trial has had only a sample of the rows.
        self.sampled = False
        # The numbers of all students, and of this command's by round. Its pools last no longer.
        self.students: list[int] = []
        self.rounds: dict[int, list[int]] = {}
        self.pools = defaultdict[int, Pool](Pool)
        self._notable: set[int] = set()
        table, held_out = self.problem.table, self.problem.held_out
        self._blender = Blender(table, held_out, self.problem.metric, self.read_predictions)
        self._baseline, self._stale = Baseline(table, held_out, self.problem.metric), False
        self.models = Models([], set(), self._blender, self.shipping)

    @property
    def notable_fits(self) -> list[Fit]:
        """All but what a search has tried and discarded, which is nearly all of a long one."""
        return [self.fits[number] for number in sorted(self._notable)]

    def best_to_deliver(self, family: str) -> Fit | None:
        own = (fit for fit in self.models.bases if fit.family == family)
        return next(filter(self.shipping.delivers, own), None)

    def running_full_fits(self, family: str) -> list[Fit]:
        """Those that follow the search, the earliest first."""
        final = (fit for fit in self.notable_fits if fit.kind == "full" and not fit.round)
        return [fit for fit in final if fit.family == family and not fit.ended]

    def record(self, fit: Fit, *, restored: bool = False) -> None:
        """Take a fit's newest record. `restored` says that an earlier command wrote it."""
        search, before = self.searches[fit.family], self.fits.get(fit.number)
        if before is None:
            self._note_start(fit, restored=restored)
        else:
            search.count(before, -1)
        self.fits[fit.number] = fit
        search.count(fit, +1)
        seconds = fit.seconds - (before.seconds if before else 0.0)
        for milestone in self.milestones.values():
            if fit.number <= milestone.number:
                milestone.seconds_before += seconds
            elif fit.is_trial:
                milestone.seconds_since += seconds
        if not restored:
            self.pools[fit.fold].bytes += fit.pool_bytes - (before.pool_bytes if before else 0)
        if fit.model or not (fit.is_trial or (fit.teachers and fit.ended)):
            self._notable.add(fit.number)
            self._stale |= fit.ended
        else:
            self._notable.discard(fit.number)
            # The store may now drop a model that it kept only to teach this fit.
            self._stale |= bool(fit.teachers)
        if fit.ended:
            search.note_end(fit, restored=restored)
            if fit.competes and not fit.teachers and self.learns_costs:
                self.cost.learn(search.space, fit)

    def _note_start(self, fit: Fit, *, restored: bool) -> None:
        self.searches[fit.family].note_start(fit)
        self.next_number = fit.number + 1
        if fit.is_trial:
            self.latest_trial, self.sampled = fit.number, self.sampled or bool(fit.rows)
        else:
            self.children[fit.kind, fit.parent, fit.fold].append(fit.number)
        if fit.kind == "full" and not fit.round:
            seconds = sum(search.seconds for search in self.searches.values())
            self.milestones[fit.family] = Milestone(fit.number, seconds)
        if fit.kind == "student":
            self.students.append(fit.number)
        if fit.kind == "student" and not restored:
            self.rounds.setdefault(fit.round, []).append(fit.number)
        if fit.kind == "labels" and not restored:
            self.pools[fit.fold].seconds += fit.allowed or 0

    def refresh_models(self) -> None:
        """Reads new models' validation predictions, so that the policy has no I/O to do."""
        if self._stale:
            bags = find_bags(self.notable_fits, self.problem.metric, self.problem.table)
            if bags != self.models.bags:
                untrained = self._baseline.untrained((bag.base for bag in bags), self.shipping)
                self.models = Models(bags, untrained, self._blender, self.shipping)
            self._stale = False


@dataclass
class RunState:
    """`budget` is this command's seconds for fits, or infinite.

    `placed` has the time limit of each fit that Ray has, and `taken` counts their requests.
    `waiting` has the other unended fits, which lost their worker or their driver.
    `reported` has the placed fits whose present attempt has begun.
    `claims` has the fits that may stop others to have a GPU alone, and until when.
    """

    tables: Sequence[TableState]
    options: SearchOptions
    budget: float
    placed: dict[FitKey, float] = field(default_factory=dict)
    taken: Counter[Request] = field(default_factory=Counter)
    waiting: set[FitKey] = field(default_factory=set)
    reported: set[FitKey] = field(default_factory=set)
    claims: dict[FitKey, float] = field(default_factory=dict)

    @property
    def waiting_claims(self) -> set[FitKey]:
        return (self.claims.keys() & self.placed.keys()) - self.reported

    def fit(self, key: FitKey) -> Fit:
        return self.tables[key[0]].fits[key[1]]

    def place(self, key: FitKey, time_limit: float) -> None:
        self.waiting.discard(key)
        self.placed[key] = time_limit
        self.taken[Request.of(self.fit(key))] += 1

    def release(self, key: FitKey) -> None:
        self.waiting.discard(key)
        self.reported.discard(key)
        if self.placed.pop(key, None) is not None:
            self.taken[Request.of(self.fit(key))] -= 1
