"""Where a candidate of a family that can use a GPU may run, by the rates that the run measures.

It applies under a budget, and only where the user has left the family's GPU share to danetune.
"""

from collections import defaultdict
from collections.abc import Iterator

from danetune.runs.records import Fit
from danetune.scheduling.candidates import REQUIRED, Candidate, Candidates
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity, Request
from danetune.scheduling.state import FamilySearch, FitKey, RunState

# Their expected seconds are their source's. A student's are those that its round is given.
_TIMED_BY_SOURCE = ("search", "fold", "full", "refit")


def placements(table: Candidates, candidate: Candidate) -> Iterator[Candidate]:
    """On the faster kind of device, and then on the slower if it would end in time there."""
    search, kind = candidate.search, candidate.kind
    if not _is_flexible(table, search) or kind not in (*_TIMED_BY_SOURCE, "student"):
        yield candidate
        return
    faster, slower = sorted(search.requests, key=lambda request: _seconds(table, search, request))
    if faster.gpus and _is_delivered(table, candidate) and _whole_gpu_pays(table, faster):
        faster = faster._replace(gpus=1.0)
    yield _moved(table, candidate, faster)
    if kind == "fold":
        moved = _moved(table, candidate, slower)
        if moved.seconds <= table.config.follow_up_margin * table.left:
            yield moved
    elif kind == "search" and _ends_in_time(table, search, slower):
        yield _moved(table, candidate, slower)


def claims_gpu(candidate: Candidate) -> bool:
    """Whether it does not wait for room, since `preempted` will make some."""
    larger = candidate.request.gpus > candidate.search.request.gpus
    return larger and candidate.kind != "retry" and candidate.gain == REQUIRED


def preempted(state: RunState, capacity: Capacity, config: PolicyConfig) -> list[FitKey]:
    """The fits to stop, so that each delivered fit that waits for a whole GPU gets one.

    They are those of the GPUs where the least is lost. A student that is nearly done may end.
    """
    whole, waiting, by_gpu = Request(1.0, 1), 0, defaultdict(list)
    for key in state.placed if any(n and size.gpus == 1 for size, n in state.taken.items()) else ():
        if (fit := state.fit(key)).gpus and fit.started:
            by_gpu[fit.node, fit.device].append(key)
        elif fit.gpus == 1 and fit.kind in ("full", "student", "refit"):
            waiting += state.tables[key[0]].searches[fit.family].request.gpus < 1

    def loss(keys: list[FitKey]) -> tuple[bool, float]:
        fits = list(map(state.fit, keys))
        return any(fit.teachers for fit in fits), sum(fit.seconds for fit in fits)

    shared = sorted((keys for keys in by_gpu.values() if state.fit(keys[0]).gpus < 1), key=loss)
    lacking = max(waiting + len(by_gpu) - capacity.slots(whole), 0)
    return [
        key for keys in shared[:lacking] for key in keys if not _is_ending(state.fit(key), config)
    ]


def _is_ending(fit: Fit, config: PolicyConfig) -> bool:
    return fit.kind == "student" and fit.seconds >= config.spared_share * (fit.allowed or 0)


def awaits_larger_share(state: RunState) -> bool:
    """Smaller fits would otherwise refill each GPU, and none would ever have the room."""
    shares = {size.gpus for size, count in state.taken.items() if count and size.gpus}
    fits = map(state.fit, state.placed if len(shares) > 1 else ())
    return any(fit.gpus > min(shares) and not fit.started for fit in fits)


def _whole_gpu_pays(table: Candidates, request: Request) -> bool:
    """Fits that share a GPU take turns on it, so one that has it alone trains that much faster."""
    gpus = table.capacity.slots(request._replace(gpus=1.0))
    return gpus >= len(table.run.tables) and table.left >= table.config.min_whole_gpu_seconds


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


def _seconds(table: Candidates, search: FamilySearch, request: Request) -> float:
    """For the family's first configuration, on the rows that trials now get."""
    latest = table.state.fits.get(table.state.latest_trial)
    space, rows = search.space, latest.rows if latest else None
    return table.state.cost.training_seconds(space, space.portfolio[0], rows, request)


def _ends_in_time(table: Candidates, search: FamilySearch, request: Request) -> bool:
    """Whether a trial would. One that the clock cut short would only mislead the search."""
    reduction = table.config.sample_reduction if table.state.sampled else 1
    limit = min(table.trial_timeout(search) / reduction, table.left)
    return _seconds(table, search, request) <= limit


def _moved(table: Candidates, candidate: Candidate, request: Request) -> Candidate:
    seconds, search = candidate.seconds, candidate.search
    if candidate.source and candidate.kind in _TIMED_BY_SOURCE:
        before = _seconds(table, search, Request.of(candidate.source))
        seconds *= _seconds(table, search, request) / before
    return candidate._replace(seconds=seconds, placed=request)
