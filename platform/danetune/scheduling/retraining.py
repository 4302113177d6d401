"""The candidates of a run that has a plan in place of a search.

A planned fit is ready once its parent and its teachers have ended. The one with the longest chain
of fits still to follow it goes first. Under a budget, the time left is shared in proportion to the
seconds that the fits took in the search. If it is too short for them all, folds only fill free
slots, and no fit waits for them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from danetune.runs.origin import PlannedFit
from danetune.runs.records import Fit, FitSpec, TeacherSpec
from danetune.scheduling import cost
from danetune.scheduling.candidates import Candidate, Candidates


def planned_fits(table: Candidates) -> Iterator[Candidate]:
    progress, config = _Progress(table), table.config
    needed = progress.unsettled
    if table.timed and progress.seconds_for(needed) > config.follow_up_margin * table.left:
        needed = {number for number in needed if progress.plan[number].spec.kind != "fold"}
    chains, parallel = progress.chains(needed), progress.in_parallel(needed)
    for number in sorted(progress.unsettled - progress.running):
        planned = progress.plan[number]
        if planned.inputs & needed:
            continue
        spec, seconds = progress.spec(planned), progress.seconds(number)
        if number in needed:
            priority, scale = chains[number], table.left / max(chains[number], parallel)
            limit = scale * seconds
            if spec.kind == "student" and not table.state.problem.time_ordered:
                # Start-up would take most of a shorter one, so it may use its refit's time.
                limit = max(limit, min(config.min_ranked_time, scale * chains[number]))
        else:
            assert spec.parent is not None
            seconds = table.state.fits[spec.parent].seconds
            if table.left < config.min_fold_time * seconds:
                continue
            # Below every other planned fit, and each model's early folds before its late ones.
            nth = 1 + sum(fit.parent == spec.parent for fit in table.state.fits.values())
            priority, limit = config.trial_gain / nth, config.cut_fold_slack * seconds
        gain, search = priority * (seconds if table.timed else 1), table.searches[spec.family]
        limit += config.min_seconds
        yield Candidate(search, "planned", gain, seconds, spec=spec, limit=limit)


class _Progress:
    """How far the plan has come. Its fits go by their numbers in the search.

    `unsettled` has those that are running or have yet to run, and `usable` the others' results.
    """

    def __init__(self, table: Candidates) -> None:
        self._table, self.plan = table, _possible(table)
        self._tries = defaultdict[int | None, list[Fit]](list)
        for fit in table.state.fits.values():
            self._tries[fit.repeats].append(fit)
        self.unsettled, self.running = set[int](), set[int]()
        self.usable: dict[int, Fit] = {}
        for number, planned in self.plan.items():
            tries, parent = self._tries[number], planned.spec.parent
            if tries and not tries[-1].ended:
                self.unsettled.add(number)
                self.running.add(number)
            elif tries and _is_usable(tries[-1]):
                self.usable[number] = tries[-1]
            elif _is_open(tries) and (parent is None or parent in {*self.usable, *self.unsettled}):
                self.unsettled.add(number)

    def seconds(self, number: int) -> float:
        """What it has yet to take, on the search's machine."""
        curve = self._tries[number][-1].curve if number in self.running else ()
        rest = self.plan[number].seconds * (1 - (curve[-1].progress if curve else 0))
        return max(rest, self._table.config.start_seconds)

    def chains(self, numbers: Collection[int]) -> dict[int, float]:
        """The seconds of each of these fits, and of the longest chain of them that waits for it."""
        chains, after = {}, defaultdict[int, float](float)
        for number in sorted(numbers, reverse=True):
            chains[number] = self.seconds(number) + after[number]
            for earlier in self.plan[number].inputs:
                after[earlier] = max(after[earlier], chains[number])
        return chains

    def in_parallel(self, numbers: Collection[int]) -> float:
        slots = {search.name: count for search, count in self._table.slots.items()}
        return sum(self.seconds(n) / slots[self.plan[n].spec.family] for n in numbers)

    def seconds_for(self, numbers: Collection[int]) -> float:
        return max([self.in_parallel(numbers), *self.chains(numbers).values()])

    def spec(self, planned: PlannedFit) -> FitSpec:
        """With this run's fits as its parent and its teachers."""
        spec, table, teachers = planned.spec, self._table, self._teachers(planned)
        if spec.parent is None:
            # A student whose teachers have all failed learns from the labels alone.
            kind = "student" if teachers else "fixed"
            return spec.model_copy(update={"kind": kind, "teachers": teachers})
        parent, own = self.usable[spec.parent], {"fold": spec.fold, "repeats": spec.repeats}
        if spec.kind == "fold":
            # In the search, it may have had more time than a parent that was cut short.
            longest = parent.work and max(parent.work, spec.work or 0)
            return parent.child("fold", seed=(parent.seed + spec.fold) % 2**31, work=longest, **own)
        # A refit is longer than its parent's best step only if that parent is still cut short.
        work = round(cost.refit_work(parent, table.info) * (planned.share if parent.work else 1))
        config, ordered = table.config, table.state.problem.time_ordered
        return parent.child(
            "refit",
            work=(spec.work if teachers else None) or work,
            teachers=teachers,
            augmented=spec.augmented,
            discount=config.latest_rows_discount if ordered else config.refit_discount,
            **own,
        )

    def _teachers(self, planned: PlannedFit) -> tuple[TeacherSpec, ...]:
        """Those that have a model, with the weights that they had."""
        untrained, found = self._table.models.untrained, []
        for teacher in planned.spec.teachers:
            fits = [self.usable[number] for number in teacher.fits if number in self.usable]
            # If a teacher's refit was discarded, its parent teaches.
            first = self.plan.get(teacher.fits[0])
            if not fits and first and first.spec.parent in self.usable:
                fits = [self.usable[first.spec.parent]]
            if numbers := tuple(fit.number for fit in fits if fit.number not in untrained):
                found.append((teacher.weight, numbers))
        total = sum(weight for weight, _ in found)
        return tuple(TeacherSpec(weight=weight / total, fits=fits) for weight, fits in found)


def _is_usable(fit: Fit) -> bool:
    return bool(fit.status != "failed" and fit.model and fit.curve)


def _is_open(tries: Sequence[Fit]) -> bool:
    """One that failed, or was stopped before it had a model, gets a second try."""
    return len(tries) < 2 and all(fit.status != "complete" for fit in tries)


def _possible(table: Candidates) -> dict[int, PlannedFit]:
    """Where there can be no refit, a student gets the length of its own."""
    plan = {planned.number: planned for planned in table.state.problem.plan}
    refits = [planned for planned in plan.values() if planned.spec.kind == "refit"]
    for refit in () if table.state.can_refit else refits:
        spec = plan.pop(refit.number).spec
        if spec.teachers and spec.work and spec.parent in plan:
            longer = plan[spec.parent].changed(work=spec.work, augmented=spec.augmented)
            plan[spec.parent] = longer.model_copy(update={"seconds": refit.seconds})
    return plan
