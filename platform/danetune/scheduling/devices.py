"""Where a candidate of a family that can use a GPU may run, by the rates that the run measures.

It applies under a budget, and only where the user has left the family's GPU share to danetune.
"""

from collections import defaultdict
from collections.abc import Iterator

from danetune.families.contract import Params
from danetune.runs.records import Fit
from danetune.scheduling.candidates import Candidate, Candidates
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity, Request
from danetune.scheduling.state import FamilySearch, FitKey, RunState

# Their expected seconds are their source's. A student's are those that its round is given.
_TIMED_BY_SOURCE = ("search", "fold", "full", "refit")


def placements(table: Candidates, candidate: Candidate) -> Iterator[Candidate]:
    """On the faster kind of device, and then on the slower if it would end in time there."""
    search, kind, state = candidate.search, candidate.kind, table.state
    if not _is_flexible(table, search) or kind not in (*_TIMED_BY_SOURCE, "student"):
        yield candidate
        return
    faster, slower = sorted(search.requests, key=lambda request: _seconds(table, search, request))
    if faster.gpus and _is_delivered(table, candidate) and (gpus := _whole_gpus(table, faster)):
        if kind == "student" and len(state.rounds.get(0, ())) >= gpus:
            return
        if kind == "full" and len(state.running_full_fits(search.name)) >= gpus:
            return
        faster = faster._replace(gpus=1.0)
    yield _moved(table, candidate, faster)
    if kind == "fold":
        moved = _moved(table, candidate, slower)
        if moved.seconds <= table.config.follow_up_margin * table.left:
            yield moved
    elif kind == "search" and _ends_in_time(table, search, slower):
        yield _moved(table, candidate, slower)


def claims_gpu(candidate: Candidate) -> bool:
    """Whether it is to have a GPU alone, which `preempted` will free."""
    return candidate.kind != "retry" and candidate.request.gpus > candidate.search.request.gpus


def preempted(state: RunState, capacity: Capacity, config: PolicyConfig) -> list[FitKey]:
    """The fits to stop, so that each delivered fit that waits for a whole GPU gets one.

    They are those of the GPUs where the least is lost. A student that is nearly done may end.
    """
    if not (waiting := len(state.waiting_claims)):
        return []
    by_gpu = defaultdict(list)
    for key in sorted(state.reported):
        if (fit := state.fit(key)).gpus:
            by_gpu[fit.node, fit.device].append(key)

    def loss(keys: list[FitKey]) -> tuple[bool, float]:
        fits = list(map(state.fit, keys))
        return any(fit.teachers for fit in fits), sum(fit.seconds for fit in fits)

    shared = sorted((keys for keys in by_gpu.values() if state.fit(keys[0]).gpus < 1), key=loss)
    lacking = max(waiting + len(by_gpu) - capacity.slots(Request(1.0, 1)), 0)
    return [
        key for keys in shared[:lacking] for key in keys if not _is_ending(state.fit(key), config)
    ]


def _is_ending(fit: Fit, config: PolicyConfig) -> bool:
    return fit.kind == "student" and fit.seconds >= config.spared_share * (fit.allowed or 0)


def holds_gpus(state: RunState) -> bool:
    """Whether GPUs are held for a fit that waits in Ray for a large share.

    Ray serves whatever fits first, so smaller requests would take its room again and again.
    """
    for key in state.placed.keys() - state.reported:
        fit = state.fit(key)
        usual = state.tables[key[0]].searches[fit.family].request.gpus
        if key in state.claims or 0 < usual < fit.gpus:
            return True
    return False


def _whole_gpus(table: Candidates, request: Request) -> int:
    """How many the table's last fits may have alone. Fits that share a GPU take turns on it."""
    gpus = table.capacity.slots(request._replace(gpus=1.0)) // len(table.run.tables)
    return gpus if table.left >= table.config.min_whole_gpu_seconds else 0


def _is_flexible(table: Candidates, search: FamilySearch) -> bool:
    left_open = table.options.gpu_share(search.name) is None
    return table.timed and left_open and bool(search.request.gpus)


def _is_delivered(table: Candidates, candidate: Candidate) -> bool:
    """Whether it is a long fit that the run ends with."""
    if candidate.kind == "student":
        return candidate.round == 0
    followed = candidate.round or table.student_seconds or table.state.rounds
    last = candidate.kind == "refit" or (candidate.kind == "full" and not followed)
    return last and candidate.search.family.primary


def _seconds(
    table: Candidates, search: FamilySearch, request: Request, params: Params | None = None
) -> float:
    """On the rows that trials now get, and by default for the family's first configuration."""
    latest = table.state.fits.get(table.state.latest_trial)
    space, rows = search.space, latest.rows if latest else None
    return table.state.cost.training_seconds(space, params or space.portfolio[0], rows, request)


def _ends_in_time(table: Candidates, search: FamilySearch, request: Request) -> bool:
    """Whether a trial would. One that the clock cut short would only mislead the search."""
    limit = min(table.trial_timeout(search, sampled=table.state.sampled), table.left)
    return _seconds(table, search, request, next(iter(search.untried), None)) <= limit


def _moved(table: Candidates, candidate: Candidate, request: Request) -> Candidate:
    seconds, search = candidate.seconds, candidate.search
    if candidate.source and candidate.kind in _TIMED_BY_SOURCE:
        before = _seconds(table, search, Request.of(candidate.source))
        seconds *= _seconds(table, search, request) / before
    return candidate._replace(seconds=seconds, placed=request)
