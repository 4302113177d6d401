"""The search for the student: successive halving over the length of training.

Rounds count down. Round 2 tries many short students, round 1 trains the best of them for longer,
and round 0, the longest, is the model that is delivered: a refit if the table allows one, and
otherwise more students. A round that would be too short to be of use is left out.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from danetune.families.contract import Augmentation, Params
from danetune.runs.records import Fit, selection_loss
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.state import FamilySearch, TableState
from danetune.search.spaces import Space
from danetune.tables.dataset import ALL_ROWS
from danetune.worker.narrowing import TOO_LARGE

SEARCH_ROUND = 2


class Student(NamedTuple):
    """The next student's round and time limit, and how many of that round have started."""

    round: int
    seconds: float
    started: int


@dataclass
class StudentSearch:
    """One table's students, with `left` seconds to go. It only reads `state`.

    slots: this table's part of those that the family can use.
    fills_budget: false with no budget, or once a count of trials has ended the search. There is
        then one student, with the epochs that its configuration gives.
    """

    state: TableState
    search: FamilySearch
    space: Space
    budget: float
    left: float
    slots: float
    fills_budget: bool
    config: PolicyConfig

    @cached_property
    def window(self) -> float:
        """The seconds for all the rounds. They take one slot, or half of the table's if less."""
        return self.config.student_share * min(self.slots / 2, 1) * self.budget

    @cached_property
    def direct(self) -> Fit | None:
        """The family's best direct fit, provided that some other model can teach."""
        models = self.state.models
        fits = (fit for fit in models.bases if fit.family == self.search.name and not fit.teachers)
        best = next(fits, None)
        taught = best and any(bag.base.number != best.number for bag, _ in models.ensemble)
        return best if taught else None

    @cached_property
    def is_due(self) -> bool:
        """Whether a round has yet to start."""
        state, config = self.state, self.config
        if state.rounds:
            return min(state.rounds) > self._last_round
        if not self.fills_budget:
            # One that an earlier command's bounds refused has taught nothing.
            trained = [n for n in state.students if TOO_LARGE not in state.fits[n].cause]
            return not trained or state.latest_trial > trained[-1]
        earlier = filter(state.shipping.delivers, state.notable_fits)
        longest = max((fit.seconds for fit in earlier if fit.teachers), default=0)
        # A resumed run starts again only if it can train for longer than it has.
        return self._is_affordable and config.round_shares[0] * self.window > longest

    @cached_property
    def _is_affordable(self) -> bool:
        """With time for only a few passes over a large table, the real rows teach more."""
        needed = self.config.min_full_fits_for_students * self._direct_seconds
        return not self.state.sampled or self.window > needed

    @property
    def _direct_seconds(self) -> float:
        """For the family's first configuration, on all the rows."""
        space, request = self.search.space, self.search.request
        return self.state.cost.training_seconds(space, space.portfolio[0], None, request)

    @cached_property
    def next(self) -> Student | None:
        """A round takes more students while they can end before the later rounds must start."""
        if self.direct is None:
            return None
        if not (rounds := self.state.rounds):
            return self._first_of(self._first_round()) if self.is_due else None
        current = min(rounds)
        own = [self.state.fits[number] for number in rounds[current]]
        if self.fills_budget and self._has_more(current, own) and (length := own[0].allowed):
            seconds = min(length, self.left - self.reserve)
            if seconds >= self.config.min_student_time * length:
                return Student(current, seconds, len(own))
        # One that ends early must not start the next round, which may stop the others for a GPU.
        ended = sum(fit.ended for fit in own)
        has_result = 2 * ended >= len(own) or (ended and self.left <= self.reserve)
        return self._first_of(current - 1) if self.is_due and has_result else None

    @cached_property
    def reserve(self) -> float:
        """The seconds that are kept for the rounds after the current one."""
        if not (rounds := self.state.rounds):
            return self.window
        length = self.state.fits[rounds[current := min(rounds)][0]].allowed or 0
        return length * sum(self.config.round_shares[:current]) / self._length_share(current)

    @property
    def pool_uses(self) -> dict[int, tuple[float, float]]:
        """By fold: the seconds of the longest fit that has yet to start from that pool, and the
        seconds until it starts.
        """
        if not self.state.rounds:
            # Where many students will start at once, their rows are labelled beforehand.
            lead = self.left - self.window
            due = (
                self.is_due
                and self._has_many_slots
                and lead < self.config.labels_lead * self.window
            )
            return {0: (self._length(self._first_round()), self.left)} if due else {}
        current, shares, uses = min(self.state.rounds), self.config.round_shares, {}
        unit = self.reserve / sum(shares[:current]) if current else 0.0
        for round_ in range(current):
            fold = ALL_ROWS if round_ < self._last_round else 0
            until = self.left - unit * sum(shares[: round_ + 1])
            # The refit's teachers are still being bagged during the search.
            if fold not in uses and (fold == 0 or current == 1):
                uses[fold] = unit * shares[round_], until
        return uses

    @property
    def _recipe(self) -> Params:
        return self.space.portfolio[0]

    @property
    def _last_round(self) -> int:
        """Of those that train students."""
        return int(self.state.can_refit)

    def _length_share(self, round_: int) -> float:
        waves = self.config.search_round_waves if round_ == SEARCH_ROUND else 1
        return self.config.round_shares[round_] / waves

    def _length(self, round_: int) -> float:
        """With less than one slot for each table, the tables' students take turns."""
        seconds = min(self.config.student_slack * self.window, self.left * min(self.slots, 1))
        return seconds * self._length_share(round_) / sum(self.config.round_shares[: round_ + 1])

    def _first_round(self) -> int:
        config = self.config
        shortest = config.min_student_cost_factor * self._direct_seconds
        if self.fills_budget and self._length(SEARCH_ROUND) > max(shortest, config.min_ranked_time):
            return SEARCH_ROUND
        # The latest rows matter more than a long student does, and only a refit sees them.
        if self.state.can_refit:
            return int(self._length(1) > shortest or self.state.problem.time_ordered)
        # With few slots, a short round would have nothing to choose between.
        return int(self.fills_budget and self._has_many_slots and self._length(1) > shortest)

    @property
    def _has_many_slots(self) -> bool:
        """A GPU counts as many: it should not wait while one core labels a student's rows."""
        return self.slots > self.config.students_before_pool or bool(self.search.request.gpus)

    def _first_of(self, round_: int) -> Student:
        return Student(round_, self._length(round_), 0)

    def _has_more(self, round_: int, own: Sequence[Fit]) -> bool:
        broken = sum(fit.status == "failed" for fit in own) >= self.config.max_failures
        return not broken and bool(self.space.searched or self.fixed_params(round_) is not None)

    def fixed_params(self, round_: int) -> Params | None:
        """The round's next configuration, or None once it is for TPE to draw."""
        scale = self.search.family.scale_budget
        fits = (self.state.fits[number] for number in self.state.rounds.get(round_, ()))
        tried = {frozenset(scale(fit.narrowed_from or fit.params, 0).items()) for fit in fits}
        starts = map(self.within_size, self._starting_points(round_))
        return next((own for own in starts if frozenset(scale(own, 0).items()) not in tried), None)

    def _starting_points(self, round_: int) -> Iterator[Params]:
        """The best shorter students, then the recipes, then the best direct fits."""
        state, config, family = self.state, self.config, self.search.family
        metric, own = state.problem.metric, set(state.rounds.get(round_, ()))
        earlier = [state.fits[number] for number in state.students if number not in own]
        scored = [fit for fit in earlier if fit.status != "failed" and fit.cause != "asha"]
        scored = [fit for fit in scored if fit.ended and fit.valid is not None]
        scored.sort(key=lambda fit: (fit.round, selection_loss(fit, fit.valid or 0, metric)))
        for fit in scored[: math.ceil(len(earlier) * config.promoted_share)] * self.fills_budget:
            yield fit.params
            # Longer training may pay for a larger net.
            yield self.space.overridden(family.scale_size(fit.params, config.promoted_size))
        yield from self.space.portfolio
        # With the recipe's augmentation, they can use its rows.
        teaching = {name: self._recipe[name] for name in Augmentation._fields}
        for fit in state.models.bases:
            if fit.family == family.name and not fit.teachers:
                yield self.space.inside({**fit.params, **teaching})

    def within_size(self, params: Params) -> Params:
        """Narrowed until its bundle should be under the limit, as far as --set allows."""
        weight_bytes, encoder = partial(self.state.cost.weight_bytes, self.search.family), 0.0
        if (direct := self.direct) and direct.model:
            encoder = max(direct.model.bytes - weight_bytes(direct.params), 0)
        # A bundle holds the model twice, once as ONNX. No net is narrowed below its recipe.
        most = max(self.config.max_bytes / 2 - encoder, weight_bytes(self._recipe))
        for smaller in _narrower(self.space, params):
            if weight_bytes(params) <= most:
                break
            params = smaller
        return params


def smaller_nets(space: Space, params: Params) -> Iterator[Params]:
    """Ever narrower. Each time the weights halve, so does the encoder, which may be the larger."""
    for step, smaller in enumerate(_narrower(space, params), 1):
        yield space.overridden(space.family.scale_encoder(smaller, 0.5 ** (step // 3)))


def _narrower(space: Space, params: Params) -> Iterator[Params]:
    """Each has about 0.8 times the weights of the last, for as long as --set allows.

    Layers of few units are rounded back to their size, and so take larger steps.
    """
    for factor in (0.8, 0.5):
        while (smaller := space.overridden(space.family.scale_size(params, factor))) != params:
            yield (params := smaller)
