"""When a table's search gives way to refining its models, and how long each fit may take."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from danetune.families.contract import Family
from danetune.scheduling.refining import Refinements, Wish, training_seconds
from danetune.selection.bags import holdout_is_reliable, model_of
from danetune.tables.dataset import TableInfo

# Shares of the time: the least that the search gets, and the most for a trial and for the student
# with its refit.
_SEARCH, _TRIAL, _STUDENT = 0.25, 0.3, 0.55
# Refining starts when it is expected to fill this share of what is left.
_MARGIN = 0.8
# A student may take so many times as long as a direct fit, and so many times its own plan.
_STUDENT_SECONDS, _STUDENT_WORK = 40, 20
# The share of a student's time that is left to it if its refit is to follow, which it does only
# where that is still so many times a direct fit's.
_BEFORE_REFIT, _AMPLE = 0.35, 1.8
# A fit whose best step came after this share of its work was still gaining.
_LATE, _LONGEST_REFIT = 0.85, 4
# A fit is not started with less than this share of the time that it needs.
_LEAST_TIME = {"search": 1.0, "fold": 0.7, "refit": 0.8, "full": 0.0, "student": 1.0}
# About how many cells a booster learns well in a second, and what a row costs beside its columns.
_CELLS_A_SECOND, _ROW_CELLS = 250_000, 15
# About how many cells are encoded in a second, and the share of a fit's time that may go to that.
_ENCODED_A_SECOND, _ENCODING = 8_000_000, 0.3
_LEAST_SAMPLE, _LEAST_OF_A_CLASS = 20_000, 200
# In less time, fits on more rows seldom follow, so the sample's own models are what is delivered.
_BRIEF_SECONDS = 25


@dataclass(frozen=True)
class Timetable:
    """For one table. `seconds` is the time that this command has for fits, and `slots` gives how
    many of a family's fits the table can count on at once.
    """

    table: TableInfo
    families: dict[str, Family]
    seconds: float
    slots: Callable[[str], float]

    def trial_seconds(self, family: str, *, sampled: bool = False) -> float:
        """A longer run should have both more trials and longer ones, and the time to bag them."""
        longest = min(_TRIAL * self.seconds, 1.2 * math.sqrt(self.slots(family) * self.seconds))
        probing = sampled and self.seconds > _BRIEF_SECONDS
        return longest * min(self.families[family].time_weight, 1) / (3 if probing else 1)

    def sample_rows(self) -> int | None:
        """The size of the sample to search on, if a trial could not do justice to all the rows."""
        table, seconds = self.table, max(map(self.trial_seconds, self.families))
        counts = table.target.counts
        cells = _ROW_CELLS + len(table.features.columns) * math.sqrt(max(len(counts) - 1, 1))
        affordable = _CELLS_A_SECOND * seconds / cells
        rows = max(affordable / 3, _LEAST_SAMPLE)
        if table.target.task == "binary" and counts:
            rows = max(rows, _LEAST_OF_A_CLASS * sum(counts) / min(counts))
        return round(rows) if table.train_rows > max(2 * affordable, 3 * rows) else None

    def due(self, wishes: Refinements, left: float, *, searching: bool) -> list[Wish]:
        """What should start now, ahead of any trial, each with the seconds that it may take."""
        student = wishes.student and self._lengthened(wishes.student, searching)
        bagging = [*(wishes.folds_and_firsts if searching else wishes.folds), *wishes.repeats]
        taught = [student] if student and not wishes.enlargements else []
        work = [*wishes.enlargements, *wishes.refits, *bagging]
        if searching and not self._closing([*work, *taught], left):
            # Where one fold cannot tell, the first configurations are bagged before luck can
            # displace them.
            work, taught = [] if holdout_is_reliable(self.table) else wishes.folds, []
        work = self._affordable(work, left)
        lessons = [
            self._lesson(wish, left, refitting=wishes.refitting)
            for wish in taught
            if left > wish.like.seconds
        ]
        # The later a student starts, the better its teachers.
        pressed = taught and work and left - work[0].seconds / 2 < taught[0].seconds
        work = [self._allowed(wish, left) for wish in work]
        return lessons + work if pressed else work + lessons

    def _closing(self, work: Sequence[Wish], left: float) -> bool:
        if not work or left > (1 - _SEARCH) * self.seconds:
            return False
        shared = sum(wish.seconds / self.slots(wish.draft.family) for wish in work)
        longest = max(wish.seconds * (4 if wish.draft.kind == "full" else 1) for wish in work)
        return max(shared, longest) >= _MARGIN * left

    def _affordable(self, work: Sequence[Wish], left: float) -> list[Wish]:
        return [
            wish
            for wish in work
            if left >= _LEAST_TIME[wish.draft.kind] * wish.seconds
            and (wish.draft.kind != "full" or self._outgrows(wish, left))
        ]

    def _outgrows(self, wish: Wish, left: float) -> bool:
        """Whether a sample's winner can have far more rows, and far more time to train on them."""
        sampled, rows = wish.like, self._encodable_rows(left)
        if rows is not None and rows < 2 * (sampled.rows or 0):
            return False
        return left > min(wish.seconds, sampled.seconds + 2 * training_seconds(sampled))

    def _encodable_rows(self, seconds: float) -> int | None:
        """How many rows a fit of these seconds can take, if that is far from all of them."""
        cells = _ROW_CELLS + len(self.table.features.columns)
        rows = round(_ENCODED_A_SECOND * _ENCODING * seconds / cells)
        return rows if self.table.train_rows > 1.5 * rows else None

    def _allowed(self, wish: Wish, left: float) -> Wish:
        if wish.draft.kind == "search":
            return replace(wish, seconds=min(self.trial_seconds(wish.draft.family), left))
        if wish.draft.kind == "refit":
            return self._refit(wish, left)
        if wish.draft.kind == "fold":
            slack = 1.1 if wish.like.cause == "budget" else 2.0
            return replace(wish, seconds=min(slack * wish.seconds + 1, left))
        return self._enlargement(wish, left)

    def _enlargement(self, wish: Wish, left: float) -> Wish:
        # Where that leaves time for folds and a student, a fit on all the rows takes only its part.
        seconds = left if 4 * wish.seconds > left else 4 * wish.seconds + 1
        rows = self._encodable_rows(left)
        needed = wish.seconds * (rows / self.table.train_rows if rows else 1)
        factor = seconds / max(needed, 0.01)
        # A net's schedule shortens to fit. Trees are only cut off, and more rows want more of them.
        if not self.families[wish.draft.family].net:
            factor = min(factor / 2, 2)
        draft = wish.draft.model_copy(update={"rows": rows})
        return self._paced(replace(wish, draft=draft, seconds=seconds), min(factor, 8))

    def _refit(self, wish: Wish, left: float) -> Wish:
        """A flagship that the clock stopped while it was gaining gets the time that is left."""
        parent, work = wish.like, wish.draft.work or 0
        gaining = model_of(parent).facts["best_work"] > _LATE * parent.curve[-1].work
        if self.families[parent.family].primary and parent.cause == "budget" and gaining:
            # The deadline shortens a plan that is too long.
            work = round(work * min(max(2 * left / wish.seconds, 1), _LONGEST_REFIT))
        return replace(wish, draft=wish.draft.model_copy(update={"work": work}), seconds=left)

    def _lengthened(self, student: Wish, searching: bool) -> Wish:
        """With all of the time that it and its refit should have. A search that has ended by its
        count of trials has not asked for the whole budget to be used.
        """
        share = _STUDENT * self.seconds * min(self.slots(student.draft.family) / 2, 1)
        student = replace(student, seconds=min(share, _STUDENT_SECONDS * student.seconds))
        return self._paced(student, _STUDENT_WORK) if searching else student

    @staticmethod
    def _lesson(student: Wish, left: float, *, refitting: bool) -> Wish:
        seconds = min(1.2 * student.seconds, left)
        # One that is short of time gains more from all of it than from the validation rows.
        if refitting and _BEFORE_REFIT * seconds > _AMPLE * student.like.seconds:
            seconds *= _BEFORE_REFIT
        return replace(student, seconds=seconds)

    def _paced(self, wish: Wish, factor: float) -> Wish:
        if (scale_budget := self.families[wish.draft.family].scale_budget) is None:
            return wish
        params = dict(scale_budget(wish.draft.params, factor))
        return replace(wish, draft=wish.draft.model_copy(update={"params": params}))
