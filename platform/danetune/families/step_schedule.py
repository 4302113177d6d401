"""Decide when a fit is evaluated, and shrink its planned work to meet a deadline."""

import math
import time
from collections.abc import Iterable

from danetune.families.contract import RUNGS, FitJob

# How long the first segment runs, at most, to measure the seconds per unit of work.
_PROBE_SECONDS = 0.3
# Steps are spaced so that validation takes at most about this fraction of a fit's time.
_SCORING_SHARE = 0.15


class StepSchedule:
    """Call `advance` after each unit of work, and evaluate (take a step) when it returns True.

    Steps fall at `milestones`, which are fractions of the plan. A segment is the work between two
    steps. With a deadline, a short first segment measures the speed, and the work that fits in the
    time left is divided among the later segments in proportion. `progress` still runs from 0 to 1,
    so a learning-rate schedule that follows it is compressed, not truncated.

    The first unit and the first step count as setup, since a new process compiles kernels in them.
    """

    def __init__(
        self,
        job: FitJob,
        planned: int,
        milestones: Iterable[float],
        work: int = 0,
        progress: float = 0,
    ) -> None:
        """`work` and `progress` are those of the step that a checkpoint was taken at."""
        self.work, self.progress, self.shortened = work, progress, False
        self.cut_at: float | None = None
        self._deadline, self._replay, self._planned = job.deadline, job.steps, planned
        self._milestones = sorted({*milestones, *RUNGS, 1.0})
        self._unit_seconds: float | None = None
        self._scoring_seconds = self._setup_seconds = 0.0
        self._start = self._stop = (work, float(progress))
        self._began_at = self._first_at = self._stepped_at = 0.0
        self._is_first_step = True
        self._plan_segment()

    @property
    def done(self) -> bool:
        return self.progress >= 1

    def finish(self) -> None:
        """End early because the fit has converged. It then does not count as shortened."""
        self.progress, self.shortened = 1.0, False

    def resume(self) -> None:
        """Call when a step is over, before more work."""
        self._scoring_seconds = time.monotonic() - self._stepped_at
        if self._deadline is not None and self._is_first_step:
            self._deadline.end_setup(trained=self._stepped_at - self._first_at)
        self._is_first_step = False
        self._plan_segment()

    def advance(self) -> bool:
        self._stepped_at = time.monotonic()
        self.work += 1
        done = self.work - self._start[0]
        share = done / (self._stop[0] - self._start[0])
        self.progress = self._stop[1] if share >= 1 else self._interpolate(share)
        if self._deadline is None:
            return share >= 1
        if done == 1 and self._unit_seconds is None:
            self._deadline.end_setup()
        if not self.done and self._deadline.left() < self._scoring_seconds:
            self.cut_at, self.progress, self.shortened = self.progress, 1.0, True
        return self._measure(done, due=share >= 1 or self.done)

    def _measure(self, done: int, due: bool) -> bool:
        """Update the timings after `done` units of this segment, and return whether a step is due.

        A segment's first unit includes the learner's setup, so it is timed separately.
        """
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

    def _interpolate(self, share: float) -> float:
        return self._start[1] + share * (self._stop[1] - self._start[1])

    def _plan_segment(self) -> None:
        self._start = (self.work, self.progress)
        self._began_at = time.monotonic()
        if upcoming := [step for step in self._replay if step[0] > self.work]:
            self._stop = upcoming[0]
            return
        remaining = 1 - self.progress
        milestones = [
            milestone for milestone in self._milestones if milestone > self.progress + 1e-9
        ] or [1.0]
        planned_units = affordable_units = remaining * self._planned
        if self._deadline is not None and self._unit_seconds is not None:
            seconds_left = max(self._deadline.left(), 0.0)
            step_seconds = self._scoring_seconds + self._setup_seconds
            steps = max(1, int(_SCORING_SHARE * seconds_left / max(step_seconds, 1e-6)))
            stride = math.ceil(len(milestones) / steps)
            milestones = sorted({*milestones[stride - 1 :: stride], 1.0})
            affordable_units = (seconds_left - len(milestones) * step_seconds) / max(
                self._unit_seconds, 1e-9
            )
        if affordable_units < planned_units:
            self.shortened = True
            units = max(affordable_units, 0) * (milestones[0] - self.progress) / remaining
        else:
            units = round(milestones[0] * self._planned) - round(self.progress * self._planned)
        work = self.work + max(1, round(units))
        # One unit may be larger than the gap between milestones, and then passes several.
        reached = self.progress + (work - self.work) / self._planned
        self._stop = (work, 1.0 if reached > 1 - 1e-9 else max(milestones[0], reached))
