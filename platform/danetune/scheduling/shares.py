"""Share the time that is left among the arms, by their weights."""

from collections.abc import Sequence
from dataclasses import dataclass

from danetune.scheduling.arms import Arm

# A fit with less time than this gives no model that is worth its start.
SHORTEST_SECONDS = 1.0


@dataclass(frozen=True)
class Running:
    arm: Arm
    elapsed: float
    allowance: float


def seconds_used(arm: Arm, running: Sequence[Running]) -> float:
    """With what its running fits are likely to use yet."""
    usual = arm.spent / arm.ended if arm.ended else float("inf")
    own = (fit for fit in running if fit.arm is arm)
    return arm.spent + sum(max(fit.elapsed, min(usual, fit.allowance)) for fit in own)


def allowance(
    arm: Arm, rivals: Sequence[Arm], running: Sequence[Running], slots: int, left: float
) -> float:
    """What is left of the arm's share of the time of some slots. `rivals` includes it."""
    running = [fit for fit in running if fit.arm in rivals]
    whole = slots * left + sum(r.spent for r in rivals) + sum(fit.elapsed for fit in running)
    used = arm.spent + sum(fit.elapsed for fit in running if fit.arm is arm)
    share = whole * arm.weight / sum(rival.weight for rival in rivals) - used
    if untried := sum(rival.weight for rival in rivals if not rival.started):
        # Fits overrun when the budget is short, and those still to start must not pay for it.
        promised = sum(min(max(fit.allowance - fit.elapsed, 0), left) for fit in running)
        share = min(share, (slots * left - promised) * arm.weight / (arm.weight + untried))
    wanted = max(share, arm.quickest or 0.0, 2 * SHORTEST_SECONDS)
    # A remainder that no other fit could use is better spent on this one.
    return left if not untried and wanted > 0.8 * left else min(wanted, left)
