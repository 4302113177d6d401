"""A campaign is one table's arms together, with the fits that refine what they find."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from danetune.runs.records import Fit
from danetune.scheduling.arms import Arm, Problem
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.refining import Refinements, Wish
from danetune.scheduling.timetable import Timetable
from danetune.selection.bags import holdout_is_reliable, model_of
from danetune.selection.blending import Blender
from danetune.worker.teacher import TeacherMember

# An arm's weight is this share of its prior, and this multiple of its weight in the ensemble.
_OF_PRIOR, _OF_SHARE = 0.25, 3.0
_MINOR_PRIOR = 0.6


class Campaign:
    """`seconds` is the time for fits, if there is a budget. `slots` is by an arm."""

    def __init__(
        self,
        problem: Problem,
        arms: Sequence[Arm],
        shelf: ArtifactCache,
        seconds: float | None,
        slots: Callable[[Arm], float],
    ) -> None:
        self._problem, self._shelf, self._index = problem, shelf, arms[0].index
        self.arms = {arm.family.name: arm for arm in arms}
        self._fits: dict[int, Fit] = {}
        predictions = partial(shelf.predictions, self._index)
        self._blender = Blender(problem.table, problem.held_out, problem.metric, predictions)
        self._refinements: Refinements | None = None
        self._timetable = None
        if seconds is not None:
            families = {name: arm.family for name, arm in self.arms.items()}
            self._timetable = Timetable(
                problem.table, families, seconds, lambda name: slots(self.arms[name])
            )
        self._sample_rows = self._timetable.sample_rows() if self._timetable else None

    @property
    def spent(self) -> float:
        """Without a budget nothing may depend on it."""
        return sum(arm.spent for arm in self.arms.values()) if self._timetable else 0.0

    def note(self, fit: Fit) -> None:
        """Of a fit's start, or its end."""
        self._fits[fit.number] = fit
        if fit.kind == "search":
            # A resumed search keeps its sample, so that its trials still compare.
            self._sample_rows = fit.rows
        listed = fit.params in self.arms[fit.family].space.portfolio
        if not fit.is_trial or listed or (fit.ended and fit.model):
            self._refinements = None

    def sampled(self, trial: Fit) -> Fit:
        return trial.replace(rows=self._sample_rows)

    def trial_seconds(self, trial: Fit) -> float:
        assert self._timetable
        return self._timetable.trial_seconds(trial.family, sampled=trial.rows is not None)

    def weigh_arms(self) -> None:
        """Time goes to the families that the ensemble uses. A dear one gets fewer trials of it."""
        if self._timetable and all(arm.ended for arm in self.arms.values() if arm.started):
            for name, arm in self.arms.items():
                arm.weight = (
                    _OF_PRIOR * arm.family.time_weight + _OF_SHARE * self._wishes().shares[name]
                )

    def can_wait(self, arm: Arm) -> bool:
        """Whether its first trial yields to refining. A small table has the time for both."""
        return arm.family.time_weight < _MINOR_PRIOR and holdout_is_reliable(self._problem.table)

    def due(self, left: float) -> list[Wish]:
        """The fits that should start ahead of any trial, the most pressing first."""
        searching = any(arm.wanting for arm in self.arms.values())
        running = any(fit.is_trial and not fit.ended for fit in self._fits.values())
        if self._timetable and (searching or not running):
            timely = self._timetable.due(self._wishes(), left, searching=searching)
            return [w for w in timely if not w.draft.is_trial or self.arms[w.draft.family].wanting]
        if searching or running:
            return []
        wishes = self._wishes()
        due = [*wishes.enlargements, *wishes.folds]
        # In stages, so that what is fitted does not depend on which fit ends first.
        if not due and all(fit.ended for fit in self._fits.values()):
            due = [wishes.student] if wishes.student else []
        if not due and not any(f.kind != "refit" and not f.ended for f in self._fits.values()):
            due = wishes.refits
        return [replace(wish, seconds=left) for wish in due]

    def tutors(self, fit: Fit) -> tuple[TeacherMember, ...]:
        tutors = []
        for taught in fit.teachers:
            fits = [self._fits[number] for number in taught.fits]
            models = [self._shelf.files(self._index, model_of(own)) for own in fits]
            family, rate = self.arms[fits[0].family].family, model_of(fits[0]).rows_per_second
            tutors.append(TeacherMember(taught.weight, family, models, rate))
        return tuple(tutors)

    def inherited(self, fit: Fit) -> float | None:
        """A refit's score, which is its parent's."""
        if fit.kind != "refit" or fit.parent is None:
            return None
        return model_of(self._fits[fit.parent]).valid

    def _wishes(self) -> Refinements:
        if self._refinements is None:
            timed = self._timetable is not None
            self._refinements = Refinements(self._problem, self._fits, self._blender, timed=timed)
        return self._refinements
