"""A fit that has not ended, through its attempts."""

from collections import Counter
from dataclasses import dataclass, field

from danetune.families.contract import rungs_passed
from danetune.runs.records import Fit
from danetune.scheduling.arms import Arm
from danetune.scheduling.placement import Request

_MOST_LOSSES = 4


@dataclass
class OpenFit:
    """It waits for a place while `placed_at` is None."""

    arm: Arm
    fit: Fit
    placed_at: float | None = None
    heard_at: float | None = None
    allowance: float | None = None
    losses: Counter[int] = field(default_factory=Counter)

    @property
    def request(self) -> Request:
        return Request(self.fit.gpus, self.fit.cpus)

    def silenced(self, now: float) -> Fit:
        """The fit, charged for the time since it last spoke, or a stuck family would look cheap."""
        silence = now - self.heard_at if self.heard_at else 0.0
        return self.fit.replace(seconds=self.fit.seconds + silence)

    def survives_a_loss(self) -> bool:
        """Count a lost worker. A fit that keeps dying at the same place is the cause itself."""
        place = self.fit.checkpoint.work if self.fit.checkpoint else 0
        self.losses[place] += 1
        return self.losses[place] < _MOST_LOSSES

    def retry(self, fit: Fit, request: Request) -> Fit:
        """Wait for another attempt, which starts at the checkpoint or at the beginning."""
        work = fit.checkpoint.work if fit.checkpoint else 0
        curve = tuple(point for point in fit.curve if point.work <= work)
        self.placed_at = self.heard_at = None
        self.fit = fit.replace(
            status="running",
            cause="",
            cpus=request.cpus,
            gpus=request.gpus,
            curve=curve,
            rungs=fit.rungs[: rungs_passed(curve[-1].progress) if curve else 0],
        )
        return self.fit
