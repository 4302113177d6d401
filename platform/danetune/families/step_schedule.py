"""Fit a learner's planned work to its deadline, and say when a step is due."""

import math
import time
from collections.abc import Iterable

from danetune.families.contract import RUNGS, FitJob

_PROBE_SECONDS = 0.3
# Steps are spaced so that scoring takes no more than about this share of a fit.
_SCORING_SHARE = 0.15


class StepSchedule:
    """Call `advance` after each unit of work, and take a step whenever it answers True.

    Steps fall at `marks`, which are shares of the plan. With a deadline, a short first stretch
    times the work, and each later stretch gets its share of what the time left can buy. `progress`
    still runs from 0 to 1, so a schedule that follows it is shortened, not cut off.
    """

    def __init__(
        self, job: FitJob, planned: int, marks: Iterable[float], work: int = 0, progress: float = 0
    ) -> None:
        """`work` and `progress` are those of the step that a checkpoint was taken at."""
        self.work, self.progress, self.shortened = work, progress, False
        self.cut_at: float | None = None
        self._deadline, self._replay, self._planned = job.deadline, job.steps, planned
        self._marks = sorted({*marks, *RUNGS, 1.0})
        self._unit_seconds: float | None = None
        self._scoring_seconds = self._setup_seconds = 0.0
        self._start = self._stop = (work, float(progress))
        self._began_at = self._first_at = self._stepped_at = 0.0
        if job.deadline is not None:
            job.deadline.begin_training()
        self._plan_stretch()

    @property
    def done(self) -> bool:
        return self.progress >= 1

    def finish(self) -> None:
        """End early because the fit has converged, so that it needed no more than it got."""
        self.progress, self.shortened = 1.0, False

    def resume(self) -> None:
        """Call when a step is over, before more work."""
        self._scoring_seconds = time.monotonic() - self._stepped_at
        self._plan_stretch()

    def advance(self) -> bool:
        self._stepped_at = time.monotonic()
        self.work += 1
        done = self.work - self._start[0]
        share = done / (self._stop[0] - self._start[0])
        self.progress = self._stop[1] if share >= 1 else self._between(share)
        if self._deadline is None:
            return share >= 1
        if not self.done and self._deadline.left() < self._scoring_seconds:
            self.cut_at, self.progress, self.shortened = self.progress, 1.0, True
        return self._timed(done, due=share >= 1 or self.done)

    def _timed(self, done: int, due: bool) -> bool:
        """A stretch's first unit also pays for what the learner sets up, so it is kept apart."""
        now, probing = self._stepped_at, self._unit_seconds is None
        if done == 1:
            self._first_at = now
            if self._unit_seconds is not None:
                self._setup_seconds = max(now - self._began_at - self._unit_seconds, 0.0)
            elif due:
                self._unit_seconds = now - self._began_at
        elif due := due or (probing and now - self._first_at > _PROBE_SECONDS):
            self._unit_seconds = (now - self._first_at) / (done - 1)
        return due

    def _between(self, share: float) -> float:
        return self._start[1] + share * (self._stop[1] - self._start[1])

    def _plan_stretch(self) -> None:
        self._start = (self.work, self.progress)
        self._began_at = time.monotonic()
        if later := [step for step in self._replay if step[0] > self.work]:
            self._stop = later[0]
            return
        rest = 1 - self.progress
        marks = [mark for mark in self._marks if mark > self.progress + 1e-9] or [1.0]
        wanted = affordable = rest * self._planned
        if self._deadline is not None and self._unit_seconds is not None:
            left = max(self._deadline.left(), 0.0)
            step_seconds = self._scoring_seconds + self._setup_seconds
            steps = max(1, int(_SCORING_SHARE * left / max(step_seconds, 1e-6)))
            stride = math.ceil(len(marks) / steps)
            marks = sorted({*marks[stride - 1 :: stride], 1.0})
            affordable = (left - len(marks) * step_seconds) / max(self._unit_seconds, 1e-9)
        if affordable < wanted:
            self.shortened = True
            units = max(affordable, 0) * (marks[0] - self.progress) / rest
        else:
            units = round(marks[0] * self._planned) - round(self.progress * self._planned)
        work = self.work + max(1, round(units))
        # A unit may be larger than the gap between marks, and then passes several.
        reached = self.progress + (work - self.work) / self._planned
        self._stop = (work, 1.0 if reached > 1 - 1e-9 else max(marks[0], reached))
