"""The candidates that fit a configuration on more rows, or for longer, than the search did."""

import math
from collections.abc import Iterator

from danetune.runs.records import Fit
from danetune.scheduling import cost, fidelity
from danetune.scheduling.candidates import REQUIRED, Candidate, Candidates
from danetune.scheduling.state import FamilySearch
from danetune.selection.bags import model_of


def full_fits(table: Candidates) -> Iterator[Candidate]:
    """After the search: the best of the primary family, and of each family in the blend."""
    config, models = table.config, table.models
    members = {bag.base.family for bag, _ in models.of_trials}
    for name, fit in _best_direct_fits(table).items() if table.state.sampled else ():
        family = (search := table.searches[name]).family
        if family.primary:
            # Even if it has had all the rows, it trains for longer if that delays no student.
            spare = table.left - table.student_seconds
            has_time = not table.student_seconds or spare > config.min_length_ratio * fit.seconds
            wanted = bool(fit.rows) or (has_time and not table.state.rounds)
        else:
            wanted = bool(fit.rows) and name in members and table.is_of_use(search)
        if wanted and _is_due(table, search):
            gain = REQUIRED if family.primary else config.full_fit_gain * models.shares[name]
            trees = family.refits and not family.net
            shrink = config.max_tree_shrink if trees else config.max_plan_shrink
            yield from _promotion(table, fit, gain, table.left, shrink)


def rival_full_fits(table: Candidates) -> Iterator[Candidate]:
    """Free slots fit the primary family's next best configurations too, or a few as teachers.

    A short trial cannot tell which is best in a long fit, and the ensemble gains from every one.
    """
    state, config = table.state, table.config
    if not (table.timed and state.milestones) or state.rounds:
        return
    for search in (search for search in table.searches.values() if search.family.primary):
        most = min(
            table.slots[search], config.teaching_full_fits if table.student_seconds else math.inf
        )
        if not 0 < len(running := state.running_full_fits(search.name)) < most:
            continue
        first, nth = running[0], len(running) + 1
        if first.seconds > config.rival_start_share * (first.allowed or 0):
            continue
        # One that failed, or was refused for its memory, would be proposed again at once.
        if state.fits[state.milestones[search.name].number].status == "failed":
            continue
        own = (fit for fit in table.models.bases if fit.family == search.name and not fit.teachers)
        # The best fit of each configuration, whatever its rows and epochs.
        shapes: dict[str, Fit] = {}
        for fit in own:
            shapes.setdefault(str(search.family.scale_budget(fit.params, 0)), fit)
        if parents := [fit for fit in shapes.values() if fit.number not in table.models.untrained]:
            parent = parents[len(running) % len(parents)]
            gain = config.full_fit_gain * table.models.shares[search.name] / nth**2
            # It may be slower than the first, but must have its rows to be compared with it.
            seconds = fidelity.promoted_seconds(state, parent, first.rows)
            yield Candidate(search, "full", gain, seconds, parent, rows=first.rows)


def longer_fits(table: Candidates) -> Iterator[Candidate]:
    """Beside the students, the primary family trains for all the time left, if longer has paid.

    Where the real rows hold more than a net has had time to learn, it can beat any student.
    """
    state, config, metric = table.state, table.config, table.state.problem.metric
    for name, last in state.milestones.items() if table.timed and state.rounds else ():
        search, best = table.searches[name], _best_direct_fits(table).get(name)
        started = last.number > min(numbers[0] for numbers in state.rounds.values())
        if started or not (search.family.primary and best and best.kind == "full"):
            continue
        assert best.parent is not None
        parent = state.fits[best.parent]
        gained = 1 - metric.error(model_of(best).valid) / (metric.error(parent.valid or 0) or 1)
        if parent.rows == best.rows and gained > config.min_length_gain:
            gain = config.full_fit_gain * table.models.shares[name]
            yield Candidate(search, "full", gain, cost.training_seconds(best), best, rows=best.rows)


def early_promotions(table: Candidates) -> Iterator[Candidate]:
    """During it: each family's best fit on a sample that has not moved to more rows yet.

    As in successive halving, a family gets one promotion for every few trials.
    """
    state, config, total = table.state, table.config, table.info.train_rows
    waiting = (fit for fit in reversed(table.models.bases) if fit.rows and table.timed)
    parents = {f.family: f for f in waiting if not state.children.get(("full", f.number, 0))}
    seconds = min(config.promotion_share * table.run.budget, table.left)
    for name, fit in parents.items():
        search = table.searches[name]
        earned = config.promoted_share * (search.trials - search.running_trials) - search.promotions
        if earned >= 1 and table.is_of_use(search):
            gain = config.promotion_gain * table.weights[search]
            for promotion in _promotion(table, fit, gain, seconds):
                # On fewer rows than its family's best has had, it could not be compared with that.
                if (promotion.rows or total) >= (_best_direct_fits(table)[name].rows or total):
                    yield promotion._replace(round=1)


def _best_direct_fits(table: Candidates) -> dict[str, Fit]:
    return {fit.family: fit for fit in reversed(table.models.bases) if not fit.teachers}


def _is_due(table: Candidates, search: FamilySearch) -> bool:
    """Once, and again after more trials: under a budget, as many seconds as came before it."""
    if (last := table.state.milestones.get(search.name)) is None:
        return True
    if table.timed:
        return table.state.fits[last.number].ended and last.seconds_since > last.seconds_before
    return table.state.latest_trial > last.number


def _promotion(
    table: Candidates, fit: Fit, gain: float, seconds: float, shrink: float = 1.0
) -> Iterator[Candidate]:
    """Unless the time allows few more rows than it has had."""
    arguments = table.state, fit, seconds, table.capacity, table.config
    rows = fidelity.promoted_rows(*arguments, shrink=shrink) if table.timed else None
    if rows is None or rows >= table.config.min_row_ratio * (fit.rows or 0):
        expected = fidelity.promoted_seconds(table.state, fit, rows)
        yield Candidate(table.searches[fit.family], "full", gain, expected, fit, rows=rows)
