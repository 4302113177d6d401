"""Whether a fit may be handed to Ray: now, and at all."""

from danetune.runs.records import Fit
from danetune.scheduling.placement import Capacity, Request

_AUTOSCALER_BACKLOG = 4


def admits(room: Capacity, request: Request, taken: list[Request], *, sizes_differ: bool) -> bool:
    """Whether there is a place for it beside those `taken`, or a reason to let it wait for one."""
    before, after = room.overflow(taken), room.overflow([*taken, request])
    if after.total() == before.total():
        return True
    if any(node.holds(request) for node in room.promised):
        backlog = _AUTOSCALER_BACKLOG
    else:
        # Where sizes differ, Tune keeps a freed actor only if a fit of its size is waiting.
        # And if every node is lost, one fit waits for the next that joins.
        backlog = int(sizes_differ or not taken)
    return after[request] <= backlog and after.total() - after[request] <= (
        before.total() - before[request]
    )


def vetted(fit: Fit, need: int, room: Capacity) -> Fit:
    """The fit as it is or, if no device could hold its `need` of bytes, ended with that cause."""
    if need <= (most := room.most_bytes(gpu=bool(fit.gpus))):
        return fit
    cause = (
        f"refused: it needs about {need / 1e9:,.1f} GB of memory, and the largest "
        f"{'GPU' if fit.gpus else 'node'} offers {most / 1e9:,.1f} GB"
    )
    return fit.replace(refused_bytes=need).ended_as("failed", cause)
