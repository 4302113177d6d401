"""The fits that could run next on a table, each with its expected gain and seconds.

Trials, folds and refits are here. `promotions.py` and `teaching.py` list the other kinds.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from danetune.runs.records import Fit, FitSpec
from danetune.scheduling import cost
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity, Request
from danetune.scheduling.state import FamilySearch, RunState
from danetune.scheduling.students import StudentSearch
from danetune.selection.bags import holdout_is_reliable
from danetune.selection.methods import chosen_trials
from danetune.tables.dataset import ALL_ROWS
from danetune.worker.narrowing import TOO_LARGE

# The gain of a fit that the run cannot do without.
REQUIRED = math.inf


class Candidate(NamedTuple):
    """`kind` is a record's kind, `retry` or `planned`. `source` is the fit that it repeats or is
    timed by.

    `placed` is set where `devices.py` has chosen its request. `limit` is a planned fit's seconds.
    """

    search: FamilySearch
    kind: str
    gain: float
    seconds: float
    source: Fit | None = None
    fold: int = 0
    spec: FitSpec | None = None
    rows: int | None = None
    round: int = 0
    placed: Request | None = None
    limit: float | None = None

    @property
    def request(self) -> Request:
        if self.placed:
            return self.placed
        if self.source and self.kind == "retry":
            return Request.of(self.source)
        return self.search.cpu_request if self.kind == "labels" else self.search.request


class Candidates:
    """One table's candidates, with `left` seconds to go. It only reads `run` and `state`."""

    def __init__(
        self, run: RunState, index: int, capacity: Capacity, left: float, config: PolicyConfig
    ) -> None:
        self.run, self.state, self.left = run, (state := run.tables[index]), left
        self.config, self.timed, self.options = config, run.budget < math.inf, run.options
        self.info, self.models, self.searches = state.problem.table, state.models, state.searches
        self.reliable, self.capacity = holdout_is_reliable(self.info), capacity
        # This table's part of the number of each family's fits that can run at once.
        most, tables = self.options.max_concurrent or math.inf, len(run.tables)
        slots = ((search, capacity.slots(search.request)) for search in self.searches.values())
        self.slots = {search: max(min(count, most), 1) / tables for search, count in slots}
        self.weights = self._time_weights()
        # A family that is named gets a trial, however few the table has.
        named = sum(s.draws_trials for s in self.weights) if self.options.families_named else 0
        started = sum(search.trials for search in self.weights)
        self._trials_left = max(self.options.trials or math.inf, named) - started
        self.trials = {search: trial for search in self.weights if (trial := self._trial(search))}

    def trial_timeout(self, search: FamilySearch, *, sampled: bool = False) -> float:
        config, budget = self.config, self.run.budget
        by_slots = config.trial_timeout_factor * math.sqrt(self.slots[search] * budget)
        timeout = min(config.trial_timeout_share * budget, by_slots)
        if sampled and budget > config.brief_budget:
            timeout /= config.sample_reduction
        return timeout * min(search.family.time_weight, 1)

    def _time_weights(self) -> dict[FamilySearch, float]:
        """Under a budget they follow the blend, once every family that has started has a result."""
        weights = {search: search.family.time_weight for search in self.searches.values()}
        pending = any(search.started and search.running == search.started for search in weights)
        if pending or not (self.timed and self.options.follow_ups):
            return weights
        prior, share = self.config.time_weight_prior, self.config.time_weight_share
        return {s: prior * w + share * self.models.shares[s.name] for s, w in weights.items()}

    def _trial(self, search: FamilySearch) -> Candidate | None:
        """The family's next trial or seed. Its gain per second is in proportion to weight / seconds
        used, which shares time by weight. With no budget, each fit counts as one second.
        """
        config, spec = self.config, None
        if not (self._can_search(search) or (spec := next(self._fixed_fits(search), None))):
            return None
        seconds, used = 1.0, float(search.started)
        if self.timed:
            ended, spent = search.started - search.running, search.seconds - search.running_seconds
            # A fit that failed before its first update took no time that is known.
            seconds = spent / ended if ended and spent > 1e-6 else self.trial_timeout(search)
            used = spent + max(search.running_seconds, search.running * seconds)
            # While the driver starts one fit it refills no other slot, so brief fits cost more.
            used = max(used, search.started * config.start_seconds * len(self.run.placed))
        gain = config.trial_gain * seconds / (max(used, 0.01) / self.weights[search])
        if not search.started:
            # A small table has time for every family's first trial, and a named family gets one.
            minor = search.family.time_weight < config.minor_time_weight and self.reliable
            may_wait = minor and self.options.follow_ups and not self.options.families_named
            gain = config.minor_trial_gain * self.weights[search] if may_wait else REQUIRED
        return Candidate(search, spec.kind if spec else "search", gain, seconds, spec=spec)

    def _can_search(self, search: FamilySearch) -> bool:
        config, each = self.config, self.options.trials_per_family
        limit = (each.get(search.name) if isinstance(each, dict) else each) or math.inf
        broken = search.failures >= config.max_failures and not search.best_losses["search", 0]
        stopped = broken or search.refusals >= config.max_refusals or search.trials >= limit
        return self._trials_left > 0 and search.draws_trials and not stopped

    def _fixed_fits(self, search: FamilySearch) -> Iterator[FitSpec]:
        """The fixed trials, and after all trials the further seeds of each method's best."""
        yield from search.unstarted
        if self.options.seeds > 1 and not search.running_trials:
            fits = [fit for fit in self.state.notable_fits if fit.family == search.name]
            begun = {(fit.parent, fit.seed) for fit in fits if fit.kind == "seed"}
            for best in chosen_trials(fits, self.state.problem.metric).values():
                for seed in ((best.seed + step) % 2**31 for step in range(1, self.options.seeds)):
                    if (best.number, seed) not in begun:
                        yield best.child("seed", seed=seed)

    @cached_property
    def students(self) -> StudentSearch | None:
        """That of the first family whose space has students."""
        for search in self.searches.values():
            if (space := search.space.students) and not self._is_too_large(search):
                # Once they are being searched, the end of the trials does not shorten them.
                fills = self.timed and (bool(self.trials) or len(self.state.students) > 1)
                times = self.run.budget, self.left, self.slots[search]
                return StudentSearch(self.state, search, space, *times, fills, self.config)
        return None

    def _is_too_large(self, search: FamilySearch) -> bool:
        """Whether neither a student of any width nor another of its models has kept the bounds."""
        started = (self.state.fits[n] for numbers in self.state.rounds.values() for n in numbers)
        refused = self.state.shipping.bounds and any(TOO_LARGE in fit.cause for fit in started)
        return bool(refused) and not self.state.best_to_deliver(search.name)

    @property
    def student_seconds(self) -> float:
        """The time that students which have yet to start will need at the end."""
        students = self.students
        return students.window if students and students.is_due and students.fills_budget else 0.0

    def _awaits_student(self) -> bool:
        """A student may replace the primary family's best, so that model's refit waits for it."""
        if not (students := self.students):
            return False
        if students.search.running_kinds["student"]:
            # One that had to queue may still be running when the refit's time has come.
            return not self.timed or self.left > self.config.min_refit_time * students.reserve
        return bool(students.is_due and students.direct and self.left > students.direct.seconds)

    def refits(self) -> Iterator[Candidate]:
        """The primary family's best, and the members that have no folds or no room for them."""
        gains = self._members() if self.info.folds == 1 else {}
        for number, (weight, models) in (self._room or {}).items():
            fit = self.state.fits[number]
            replaced = self.searches[fit.family].family.primary and self._student_is_due
            if models == 1 and not (fit.teachers or replaced):
                gains[number] = weight
        if (best := self._best_to_refit()) and not self._awaits_student():
            gains[best.number] = REQUIRED
        for number, gain in gains.items() if self.state.can_refit else ():
            search = self.searches[(fit := self.state.fits[number]).family]
            of_use = self.gains_by_refit(fit.rows) and not (fit.rows and fit.is_trial)
            if search.family.refits and of_use and self._is_open("refit", fit, ALL_ROWS):
                seconds = cost.refit_seconds(fit, self.info)
                yield Candidate(search, "refit", gain, seconds, fit, ALL_ROWS)

    def gains_by_refit(self, rows: int | None) -> bool:
        """A sample gains nothing from the validation rows, unless they are the latest."""
        return not rows or self.state.problem.time_ordered

    def _best_to_refit(self) -> Fit | None:
        """Only a refit sees the latest rows, so a student stands in if the best has no time."""
        trained = (fit for fit in self.models.bases if fit.number not in self.models.untrained)
        fits = [fit for fit in trained if self.searches[fit.family].family.primary]
        fits = list(filter(self.state.shipping.delivers, fits))
        if fits and self.state.problem.time_ordered and self._is_open("refit", fits[0], ALL_ROWS):
            needed = self.config.min_refit_time * cost.refit_seconds(fits[0], self.info)
            if needed > self.left:
                return next((fit for fit in fits if fit.teachers), None)
        return next(iter(fits), None)

    def folds(self) -> Iterator[Candidate]:
        """A model added to a mean of n removes 1 / (n (n + 1)) of one model's variance."""
        count, weights, gains = self.info.folds, self._members(), []
        if self.info.tiny_holdout or (self.timed and not self.reliable):
            trials = (fit for fit in self.models.bases if fit.is_trial and not fit.rows)
            uses = {fit.number: use for fit in trials if (use := self._usefulness(fit))}
            bonus = self.config.unreliable_holdout_gain
            weights = {number: weights.get(number, 0) + use * bonus for number, use in uses.items()}
        room = self._room or {}
        for fit in (f for f in self.models.bases if f.number in weights or f.number in room):
            weight, models = room.get(fit.number, (0, 0))
            # Bags start at different folds, so that unfinished ones still cover all the rows. If
            # one fold cannot rank models, only a whole bag is of use, and its folds gain alike.
            for n in range(1, count):
                gain = weight if n < models else weights.get(fit.number, 0)
                gain /= n * (n + 1) if self.reliable else 1
                gains.append((fit, 1 + (fit.number + n) % (count - 1), gain))
        if self.timed and (repeated := range(count, count * self.info.repeats)):
            whole = ((bag.base, w) for bag, w in self.models.shipped if bag.covers(self.info))
            gains += [(fit, n, weight / (n * (n + 1))) for fit, weight in whole for n in repeated]
        for fit, fold, gain in gains:
            if gain and self._is_open("fold", fit, fold):
                seconds = cost.whole_seconds(fit)
                yield Candidate(self.searches[fit.family], "fold", gain, seconds, fit, fold)

    @cached_property
    def _room(self) -> dict[int, tuple[float, int]] | None:
        """None with no bounds, and where folds are needed to rank models, whatever ships."""
        if not (self.state.shipping.bounds and self.reliable):
            return None
        return dict(islice(self.models.room(self.info.folds).items(), self._most_bags))

    @property
    def _most_bags(self) -> int | None:
        return None if self.timed else self.config.bags_without_budget

    def _members(self) -> dict[int, float]:
        """The weights of the fits that are worth bagging, by number."""
        most = self._most_bags
        blend, ships = [(bag.base, w) for bag, w in self.models.to_bag], self.state.shipping.ships
        members = [(fit, weight) for fit, weight in blend if ships(fit.family)][:most]
        members += [(fit, weight) for fit, weight in blend if not ships(fit.family)][:most]
        return {fit.number: use * w for fit, w in members if (use := self._usefulness(fit))}

    def _usefulness(self, fit: Fit) -> float:
        """How much of the gain of its folds or its refit would reach a model that ships.

        Where `_room` says which of them would ship, this is for the rest, which can only teach.
        """
        if fit.number in self.models.untrained:
            return 0
        if self._room is None and self.state.shipping.delivers(fit):
            return 1
        # On a small holdout, a teacher also needs its folds to stay in the student's blend.
        teaches = self._student_is_due and (self.state.can_refit or not self.reliable)
        return self.config.teacher_gain_share * (teaches or self._student_awaits_refit)

    def is_of_use(self, search: FamilySearch) -> bool:
        """Whether a new model of this family could ship, or teach."""
        return self.state.shipping.ships(search.name) or self._student_is_due

    @property
    def _student_is_due(self) -> bool:
        return bool(self.students and self.students.is_due)

    @cached_property
    def _student_awaits_refit(self) -> bool:
        """A student that is running, or is its family's best, and whose refit has yet to start."""
        if not (self.students and self.state.can_refit):
            return False
        search = self.students.search
        best = self.state.best_to_deliver(search.name)
        waiting = best and best.teachers and self._is_open("refit", best, ALL_ROWS)
        return bool(waiting or search.running_kinds["student"])

    def _is_open(self, kind: str, parent: Fit, fold: int) -> bool:
        """Whether it has yet to run. One that failed or was cut short gets a second try."""
        if not (tries := self.state.children.get((kind, parent.number, fold))):
            return True
        wasted = self.state.fits[tries[0]].ended and tries[0] not in self.models.usable
        return wasted and len(tries) == 1

    def portfolio_trials(self) -> Iterator[Candidate]:
        """A family's next entry may add more to the ensemble than a late fold does."""
        config = self.config
        for search in self.trials if self.timed else ():
            if self.is_of_use(search) and search.untried and (last := search.timed_trial):
                share = self.models.shares[search.name]
                gain = config.portfolio_gain + config.portfolio_share * share
                # If one fold cannot rank models, the trial is of use only with all its folds.
                gain /= 1 if self.reliable else self.info.folds
                seconds = config.portfolio_cost_growth * cost.whole_seconds(last)
                yield Candidate(search, "search", gain, seconds, last)
