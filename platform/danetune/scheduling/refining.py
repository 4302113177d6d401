"""What would refine a table's models, as a function of its records: further folds, fits on all
the rows, a student and refits. The timetable says when.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from danetune.runs.records import Fit, FitSpec, TeacherSpec
from danetune.scheduling.arms import Problem
from danetune.scheduling.teachers import quick_enough
from danetune.selection.bags import Bag, find_bags, holdout_is_reliable, model_of
from danetune.selection.blending import Blend, Blender
from danetune.tables.dataset import WHOLE

# With no budget to bound them, so many configurations are bagged or refitted.
_UNTIMED_BAGS = 4
# The claim of a model that a small fold passed over, beside the weights of those that it chose.
_BENEFIT_OF_DOUBT = 0.25
# A refit is not worth its time for fewer new rows than this share, unless they are the latest.
_LEAST_NEW_ROWS = 0.1
# An untried first configuration's claim: its own, and this share of its family's weight. It is
# expected to take so many times as long as the one before it.
_UNTRIED_CLAIM, _UNTRIED_SHARE, _UNTRIED_COST = 0.01, 0.25, 1.5


@dataclass(frozen=True)
class Wish:
    """A fit, about how many seconds it needs, and the fit from which that is known."""

    draft: FitSpec
    seconds: float
    like: Fit


class Refinements:
    """Of one state of the records. `timed` says whether the run has a budget."""

    def __init__(
        self, problem: Problem, fits: Mapping[int, Fit], blender: Blender, *, timed: bool
    ) -> None:
        self._problem, self._table, self._blender = problem, problem.table, blender
        self._fits, self._timed = fits.values(), timed
        self._spaces = {space.family.name: space for space in problem.spaces}
        self._bags = find_bags(self._fits, problem.metric, problem.table)
        self._begun = _settled(self._fits, self._bags)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each family's weight in the blend of the search's own models."""
        shares = dict.fromkeys(self._spaces, 0.0)
        for bag, weight in self._searched:
            shares[bag.base.family] += weight
        return shares

    @cached_property
    def enlargements(self) -> list[Wish]:
        """The winners on a sample, each to be fitted on all the rows. The flagship's is first."""
        sampled = [bag.base for bag in self._bags if bag.base.rows]
        winners = [fit for fit in sampled if self._spaces[fit.family].family.primary][:1]
        winners += sorted(
            (bag.base for bag, _ in self._searched if bag.base.rows),
            key=lambda fit: -self.shares[fit.family],
        )
        wishes: dict[str, Wish] = {}
        for fit in winners:
            if fit.family not in wishes and self._is_due("full", fit.family):
                draft = _child(fit, "full").model_copy(update={"rows": None})
                growth = self._table.train_rows / (fit.rows or 1)
                wishes[fit.family] = Wish(draft, training_seconds(fit) * growth, fit)
        return list(wishes.values())

    @cached_property
    def folds(self) -> list[Wish]:
        """What buys most for its time comes first."""
        return _by_worth(self._worth_of_folds)

    @cached_property
    def folds_and_firsts(self) -> list[Wish]:
        """Those and each family's next first configuration, which may add more than a late fold."""
        return _by_worth([*self._worth_of_folds, *self._worth_of_firsts()])

    def _worth_of_firsts(self) -> Iterator[tuple[float, Wish]]:
        # Where fold 0 cannot tell, a configuration is of no use without its other folds.
        fits = 1 if holdout_is_reliable(self._table) else self._table.folds
        for name, space in self._spaces.items():
            trials = [fit for fit in self._fits if (fit.kind, fit.family) == ("search", name)]
            untried = [own for own in space.portfolio if all(own != fit.params for fit in trials)]
            timed = [fit for fit in trials if fit.ended and fit.curve and not fit.rows]
            if untried and timed:
                seed = (timed[-1].seed + len(trials)) % 2**31
                draft = FitSpec(family=name, params=dict(untried[0]), seed=seed)
                wish = Wish(draft, _UNTRIED_COST * _whole_seconds(timed[-1]), timed[-1])
                claim = _UNTRIED_CLAIM + _UNTRIED_SHARE * self.shares[name]
                yield claim / max(fits * wish.seconds, 0.1), wish

    @cached_property
    def _worth_of_folds(self) -> list[tuple[float, Wish]]:
        count, telling = self._table.folds, holdout_is_reliable(self._table)
        claims = {bag.base.number: weight for bag, weight in self._unsampled}
        if self._timed and not telling:
            leads = (bag.base for bag in self._bags if bag.base.is_trial and not bag.base.rows)
            claims = {fit.number: claims.get(fit.number, 0) + _BENEFIT_OF_DOUBT for fit in leads}
        ranked: list[tuple[float, Wish]] = []
        for lead in (bag.base for bag in self._bags if bag.base.number in claims):
            for place in range(1, count):
                # Bags start at different folds, so that unfinished ones still see all the rows.
                fold = 1 + (lead.number + place) % (count - 1)
                # A model added to a mean of n takes 1 / (n (n + 1)) of their variance away. But
                # where fold 0 cannot tell, only a whole bag can be weighed.
                gain = claims[lead.number] / (place * (place + 1) if telling else 1)
                ranked += [(gain / self._cost(lead), wish) for wish in self._fold(lead, fold)]
        return ranked

    @cached_property
    def repeats(self) -> list[Wish]:
        """The repeated folds of the bags that the ensemble has chosen."""
        table = self._table
        if not self._timed or table.repeats == 1:
            return []
        leads = (bag.base for bag, _ in self._ensemble if bag.covers(table))
        folds = range(table.folds, table.folds * table.repeats)
        return [wish for lead in leads for fold in folds for wish in self._fold(lead, fold)]

    @cached_property
    def student(self) -> Wish | None:
        """Its teachers are the members of fold 0, so that fold 0 can score it. Its seconds are
        those of the family's best direct fit.
        """
        for name, space in self._spaces.items():
            direct = [b.base for b in self._bags if b.base.family == name and not b.base.teachers]
            if space.student and direct and self._is_due("student", name):
                if any(fit.kind == "full" and not fit.ended for fit in self._fits):
                    return None
                teachers = self._teachers(direct[0], all_folds=False)
                # A model has nothing to teach its like.
                if any(bag.base.number != direct[0].number for bag, _ in self._ensemble):
                    draft = FitSpec(
                        kind="student",
                        family=name,
                        params=dict(space.student),
                        seed=direct[0].seed,
                        teachers=teachers,
                    )
                    return Wish(draft, _whole_seconds(direct[0]), direct[0])
        return None

    @cached_property
    def refits(self) -> list[Wish]:
        """The flagship's best and, where there are no folds to bag over, the ensemble's members."""
        if not self.refitting:
            return []
        flagships = (b.base for b in self._bags if self._spaces[b.base.family].family.primary)
        leads = [] if self._student_is_awaited() else list(flagships)[:1]
        if self._table.folds == 1:
            leads += [bag.base for bag, _ in self._unsampled if bag.base not in leads]
        return [wish for lead in leads for wish in self._refit(lead)]

    @property
    def refitting(self) -> bool:
        table, settings = self._table, self._problem.settings
        enough = settings.time or table.valid_rows >= _LEAST_NEW_ROWS * table.train_rows
        return settings.valid is None and bool(enough)

    @cached_property
    def _searched(self) -> Blend:
        return self._blender.on_first_fold([bag for bag in self._bags if bag.base.is_trial])

    @cached_property
    def _unsampled(self) -> Blend:
        """Fold 0's choice among the direct fits of all its rows, which no further fit changes."""
        bags = [bag for bag in self._bags if not (bag.base.rows or bag.base.teachers)]
        same = [bag.base for bag in bags] == [bag.base for bag in self._bags if bag.base.is_trial]
        blend = self._searched if same else self._blender.on_first_fold(bags)
        return blend if self._timed else blend[:_UNTIMED_BAGS]

    @cached_property
    def _ensemble(self) -> Blend:
        return self._blender.blend([bag for bag in self._bags if not bag.base.teachers])

    def _teachers(self, pupil: Fit, *, all_folds: bool) -> tuple[TeacherSpec, ...]:
        def numbers(bag: Bag) -> tuple[int, ...]:
            return tuple(fit.number for fit in (bag.delivered if all_folds else [bag.base]))

        blend = quick_enough(self._ensemble, pupil) if self._timed else self._ensemble
        return tuple(TeacherSpec(weight=weight, fits=numbers(bag)) for bag, weight in blend)

    def _cost(self, fit: Fit) -> float:
        return max(_whole_seconds(fit), 0.1) if self._timed else 1.0

    def _fold(self, lead: Fit, fold: int) -> Iterator[Wish]:
        if ("fold", lead.number, fold) not in self._begun:
            changes = {"fold": fold, "seed": (lead.seed + fold) % 2**31}
            yield Wish(_child(lead, "fold").model_copy(update=changes), _whole_seconds(lead), lead)

    def _refit(self, lead: Fit) -> Iterator[Wish]:
        able = self._spaces[lead.family].family.refits and not lead.rows
        if able and ("refit", lead.number, WHOLE) not in self._begun:
            growth = 1 + self._table.valid_rows / self._table.train_rows
            best = model_of(lead).facts["best_work"]
            teachers = self._teachers(lead, all_folds=True) if lead.teachers else ()
            changes = {"fold": WHOLE, "work": round(growth * best), "teachers": teachers}
            seconds = growth * lead.seconds * best / lead.curve[-1].work
            yield Wish(_child(lead, "refit").model_copy(update=changes), seconds, lead)

    def _student_is_awaited(self) -> bool:
        running = any(fit.kind == "student" and not fit.ended for fit in self._fits)
        return running or self.student is not None

    def _is_due(self, kind: str, family: str) -> bool:
        """Once, and again if the search has since gone on: under a budget, for as long again."""
        done = [fit.number for fit in self._fits if (fit.kind, fit.family) == (kind, family)]
        if not done:
            return True
        earlier = [fit for fit in self._fits if fit.number <= max(done)]
        later = [fit for fit in self._fits if fit.is_trial and fit.number > max(done)]
        return _seconds(later) > _seconds(earlier) if self._timed else bool(later)


def _settled(fits: Iterable[Fit], bags: Iterable[Bag]) -> set[tuple[str, int | None, int]]:
    """By kind, parent and fold. One that failed or was cut short gets a second try."""
    sound = {fit.number for bag in bags for fit in (*bag.folds.values(), bag.refit) if fit}
    tries = Counter[tuple[str, int | None, int]]()
    for fit in fits:
        tries[fit.kind, fit.parent, fit.fold] += 1 if fit.ended and fit.number not in sound else 2
    return {key for key, count in tries.items() if count >= 2}


def _by_worth(wishes: Iterable[tuple[float, Wish]]) -> list[Wish]:
    return [wish for _, wish in sorted(wishes, key=lambda pair: -pair[0])]


def _child(parent: Fit, kind: str) -> FitSpec:
    return parent.spec.model_copy(update={"kind": kind, "parent": parent.number})


def _seconds(fits: Iterable[Fit]) -> float:
    return sum(fit.seconds for fit in fits)


def _whole_seconds(fit: Fit) -> float:
    return fit.seconds / (fit.curve[-1].progress if fit.cause == "asha" else 1)


def training_seconds(fit: Fit) -> float:
    """Without what came before its first step, such as imports, which more rows do not lengthen."""
    first, last = fit.curve[0], fit.curve[-1]
    if last.work == first.work:
        return _whole_seconds(fit)
    rate = (last.seconds - first.seconds) / (last.work - first.work)
    return rate * last.work * _whole_seconds(fit) / fit.seconds
