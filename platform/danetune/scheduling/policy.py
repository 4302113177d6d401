"""The scheduling policy: list the candidates, keep those that are ready, and rank them by expected
gain per second. It holds no state, reads no clock and does no I/O.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from danetune.runs.records import Fit
from danetune.scheduling import cost, devices, sizing, teaching
from danetune.scheduling.candidates import REQUIRED, Candidate, Candidates
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity, admits, has_free_cores
from danetune.scheduling.promotions import early_promotions, full_fits, longer_fits, rival_full_fits
from danetune.scheduling.state import RunState
from danetune.scheduling.students import StudentSearch

# With no budget, a stage waits for the end of the one before, so that what is fitted does not
# depend on which fit happens to end first.
_STAGES = {"full": 0, "fold": 0, "student": 1, "refit": 2}


class Decision(NamedTuple):
    """A fit to start. TPE draws the parameters of a trial or student that has no fixed ones."""

    table: int
    candidate: Candidate
    priority: float
    fit: Fit
    time_limit: float
    students: StudentSearch | None


def next_fits(
    state: RunState, capacity: Capacity, time_left: float, config: PolicyConfig
) -> Iterator[Decision]:
    """The fits that could start now, best first. Start the first, record it, and ask again."""
    searches = [search for table in state.tables for search in table.searches.values()]
    sizes = {search.request for search in searches}
    sizes |= {s.cpu_request for s in searches if s.space.students or state.budget < math.inf}
    has_room = cache(partial(admits, capacity, state.taken, config, len(sizes) > 1))
    if state.waiting_claims:
        # A fit that queued could take the core that is freed with the GPU.
        has_room = cache(partial(has_free_cores, capacity, state.taken))
    at_limit = len(state.placed) == state.options.max_concurrent
    if at_limit or not (state.waiting or any(map(has_room, sizes))):
        return
    tables = [Candidates(state, t.index, capacity, time_left, config) for t in state.tables]
    # Whether GPUs (True) or CPUs (False) are held for a better candidate that has no room yet.
    held = {True} if devices.holds_gpus(state) else set()
    for priority, table, candidate in ranked(tables):
        retried = candidate.source if candidate.kind == "retry" else None
        request = candidate.request
        forced = candidate.gain == REQUIRED and devices.claims_gpu(candidate)
        if forced or (bool(request.gpus) not in held and has_room(request)):
            fit = retried or sizing.new_fit(table, candidate)
            limit = sizing.time_limit(tables, table, fit)
            yield Decision(table.state.index, candidate, priority, fit, limit, table.students)
        elif candidate.source or not candidate.search.started:
            held.add(bool(request.gpus))


def ranked(tables: Sequence[Candidates]) -> list[tuple[float, Candidates, Candidate]]:
    """Every ready candidate with its priority, which is gain / seconds, or with no budget its gain.

    Ties go to retries, then to trials by their family's time weight, then to follow-up fits.
    """
    state, timed = tables[0].run, tables[0].timed
    if tables[0].left < tables[0].config.min_seconds:
        return []
    # Once a CPU-only fit runs, more of them could take the cores that GPU trials need.
    gpus_first = any(count and not request.gpus for request, count in state.taken.items())

    def trial_order(pair: tuple[Candidates, Candidate]) -> tuple[bool, float]:
        return gpus_first and not pair[1].request.gpus, -pair[1].search.family.time_weight

    def rank(entry: tuple[float, Candidates, Candidate]) -> tuple[bool, float, float]:
        priority, table, c = entry
        last = gpus_first and bool(c.search.started) and not (c.source or c.request.gpus)
        if not timed and c.kind in _STAGES:
            # With no time to share, tables get their follow-up fits in turn.
            return last, table.state.index, -priority
        return last, -1 if timed or priority == REQUIRED else len(tables), -priority

    ready = []
    for key in sorted(state.waiting):
        table, fit = tables[key[0]], state.fit(key)
        ready.append((table, Candidate(table.searches[fit.family], "retry", REQUIRED, 0.0, fit)))
    trials = ((t, p) for t in tables for c in _trials(t) for p in devices.placements(t, c))
    ready += sorted(trials, key=trial_order)
    ready += [
        (t, p) for t in tables for c in _ready_follow_ups(t) for p in devices.placements(t, c)
    ]
    ready = [(table, c) for table, c in ready if c.gain and _has_time(table, c)]
    entries = ((c.gain / max(c.seconds, 1e-9) if timed else c.gain, t, c) for t, c in ready)
    return sorted(entries, key=rank)


def _trials(table: Candidates) -> Iterator[Candidate]:
    """A family that can neither ship nor teach gets further trials last."""
    rations = table.timed and table.options.follow_ups
    for search, trial in table.trials.items():
        unused = rations and search.started and not table.is_of_use(search)
        yield trial._replace(gain=table.config.unused_trial_share * trial.gain) if unused else trial


def _follow_ups(table: Candidates) -> list[Candidate]:
    """All that follows from the results so far, whether or not it is time for it."""
    full = [*full_fits(table), *rival_full_fits(table), *longer_fits(table)]
    waits = teaching.awaits_teachers(table, full_fits_due=bool(full))
    students = () if waits else teaching.students_and_labels(table)
    return [*full, *students, *table.refits(), *table.folds(), *table.portfolio_trials()]


def _ready_follow_ups(table: Candidates) -> list[Candidate]:
    """They wait for the search to end, or until they need the rest of the budget."""
    config, running = table.config, any(search.running_trials for search in table.weights)
    if not table.options.follow_ups or (running and not table.trials):
        return []
    if not table.timed:
        fits = [] if table.trials else _follow_ups(table)
        unended = [fit.kind for fit in table.state.notable_fits if not fit.ended]
        stage = min((_STAGES.get(kind, 0) for kind in unended + [f.kind for f in fits]), default=0)
        return [fit for fit in fits if _STAGES[fit.kind] == stage]
    if not table.trials or table.left <= (1 - config.min_search_share) * table.run.budget:
        fits = _follow_ups(table)
        in_parallel = sum(fit.seconds / table.slots[fit.search] for fit in fits)
        # Students wait for the full fits.
        full = (config.full_fit_slack * f.seconds for f in fits if f.kind == "full")
        alone = [*(fit.seconds for fit in fits), *(s + table.student_seconds for s in full)]
        due = max([in_parallel, *alone]) >= config.follow_up_margin * table.left
        if due or table.state.rounds or not table.trials:
            return [*fits, *early_promotions(table)]
    # On a small holdout, models are bagged at once, before a lucky trial can displace them.
    folds = [] if table.reliable else [fit for fit in table.folds() if fit.fold < table.info.folds]
    return [*folds, *early_promotions(table)]


def _has_time(table: Candidates, candidate: Candidate) -> bool:
    """Whether enough time is left for the fit to give a useful model."""
    config, left, source = table.config, table.left, candidate.source
    if source is None or not table.timed:
        return left >= config.min_trial_time * candidate.search.quickest
    if candidate.kind == "student":
        return bool(table.state.rounds) or left > source.seconds
    if candidate.kind == "full":
        # It must have far more time to train than its parent had.
        longer = source.curve[0].seconds + config.min_row_ratio * cost.training_seconds(source)
        return left > (min(candidate.seconds, longer) if source.rows else longer)
    shares = {"fold": config.min_fold_time, "refit": config.min_refit_time}
    return left >= shares.get(candidate.kind, 1) * candidate.seconds
