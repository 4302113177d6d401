"""The policy's last step: a chosen candidate's rows, plan, teachers and time limit."""

import math
from collections.abc import Sequence

import numpy as np

from danetune.runs.records import Fit, FitSpec, TeacherSpec
from danetune.scheduling import cost
from danetune.scheduling.candidates import Candidate, Candidates
from danetune.scheduling.state import FamilySearch
from danetune.selection.bags import model_of


def new_fit(table: Candidates, candidate: Candidate) -> Fit:
    if candidate.source:
        spec, seconds = _SIZERS[candidate.kind](table, candidate, candidate.source)
    else:
        spec, seconds = candidate.spec or _trial(table, candidate.search), None
    allowed = min(seconds, table.left) if table.timed and seconds else None
    gpus, cpus = candidate.search.request
    return spec.numbered(table.state.next_number, allowed=allowed, gpus=gpus, cpus=cpus)


def time_limit(tables: Sequence[Candidates], table: Candidates, fit: Fit) -> float:
    """For this attempt."""
    config, search, limit = table.config, table.searches[fit.family], math.inf
    if table.timed and fit.allowed is not None:
        limit = fit.allowed - fit.seconds
    elif table.timed and not table.options.follow_ups:
        limit = _family_share(tables, table, search)
    elif table.timed and fit.is_trial:
        reduced = fit.rows and table.run.budget > config.brief_budget
        timeout = table.trial_timeout(search) / (config.sample_reduction if reduced else 1)
        limit = min(_family_share(tables, table, search), timeout)
    return min(max(limit, 2 * config.min_seconds), table.left)


def _family_share(tables: Sequence[Candidates], table: Candidates, search: FamilySearch) -> float:
    """The family's share of the slot-seconds, by time weight, less what it has used."""
    run, left, slots = table.run, table.left, round(table.slots[search] * len(tables))
    weights = {
        rival: weight
        for other in tables
        for rival, weight in other.weights.items()
        if slots == run.options.max_concurrent
        or bool(rival.request.gpus) == bool(search.request.gpus)
        if rival.running or rival in other.trials
    }
    weight, total = table.weights[search], slots * left + sum(rival.seconds for rival in weights)
    share = total * weight / sum(weights.values()) - search.seconds
    if unstarted := sum(w for rival, w in weights.items() if not rival.started and rival != search):
        # Fits overrun when the budget is short, and families yet to start must not pay for it.
        placed = ((run.tables[k[0]].searches, run.fit(k), limit) for k, limit in run.placed.items())
        rests = (limit - fit.seconds for own, fit, limit in placed if own[fit.family] in weights)
        free = slots * left - sum(min(max(rest, 0), left) for rest in rests)
        share = min(share, free * weight / (weight + unstarted))
    share = max(share, search.quickest)
    return left if not unstarted and share > table.config.last_trial_share * left else share


def _trial(table: Candidates, search: FamilySearch) -> FitSpec:
    entropy = [table.options.seed, table.state.index, table.state.next_number]
    seed = int(np.random.default_rng(entropy).integers(2**31))
    params = dict(search.untried[0]) if search.untried else {}
    rows = _sample_rows(table) if table.options.follow_ups else None
    return FitSpec(family=search.name, params=params, seed=seed, rows=rows)


def _sample_rows(table: Candidates) -> int | None:
    """The rows to search on, if a trial is too short for all. Later trials keep the first one's."""
    info, config, counts = table.info, table.config, table.info.target.counts
    if latest := table.state.fits.get(table.state.latest_trial):
        return latest.rows
    learnable = cost.learnable_rows(info, max(map(table.trial_timeout, table.weights)), config)
    rows = max(learnable / config.sample_reduction, config.min_sample_rows)
    if info.target.task == "binary" and counts:
        rows = max(rows, config.min_sample_class_rows * sum(counts) / min(counts))
    large = info.train_rows > max(config.min_row_ratio * learnable, config.sample_reduction * rows)
    return round(rows) if large else None


def _entry(table: Candidates, candidate: Candidate, _: Fit) -> tuple[FitSpec, float]:
    return _trial(table, candidate.search), table.trial_timeout(candidate.search)


def _fold(table: Candidates, candidate: Candidate, parent: Fit) -> tuple[FitSpec, float]:
    slack = table.config.cut_fold_slack if parent.cause == "budget" else table.config.fold_slack
    spec = parent.child("fold", fold=candidate.fold, seed=(parent.seed + candidate.fold) % 2**31)
    return spec, slack * candidate.seconds + table.config.min_seconds


def full_fit_rows(table: Candidates) -> int | None:
    """As many rows as there is time to encode, or None for all."""
    rows = cost.encodable_rows(table.info, table.config.encoding_share * table.left, table.config)
    return round(rows) if table.info.train_rows > table.config.encoding_slack * rows else None


def _full_fit(table: Candidates, candidate: Candidate, parent: Fit) -> tuple[FitSpec, float]:
    config, family, rows = table.config, candidate.search.family, full_fit_rows(table)
    seconds = min(config.full_fit_slack * candidate.seconds + config.min_seconds, table.left)
    scale = seconds / max(candidate.seconds * (rows / table.info.train_rows if rows else 1), 1e-9)
    # More rows need more trees, so a booster plans for half of its time.
    most = config.max_net_scale if family.net else config.max_tree_scale
    scale = min(scale if family.net else scale / 2, most)
    params = family.scale_budget(parent.params, scale) if table.timed else parent.params
    return parent.child("full", rows=rows, params=dict(params)), seconds


def _student(table: Candidates, candidate: Candidate, direct: Fit) -> tuple[FitSpec, float]:
    """Its teachers are fits of fold 0, so that fold 0 can score it."""
    config, search, params = table.config, candidate.search, candidate.search.space.student or {}
    # A search that has ended by its count of trials has not asked for the whole budget.
    params = search.family.scale_budget(params, config.student_scale) if table.trials else params
    # With less than one slot for each table, the tables' students take turns.
    turn = table.left * min(table.slots[search], 1)
    seconds = min(config.student_slack * candidate.seconds, turn)
    before_refit = config.student_share_before_refit * seconds
    if table.can_refit and before_refit > config.min_student_cost_factor * direct.seconds:
        seconds = before_refit
    spec = FitSpec(kind="student", family=search.name, params=dict(params), seed=direct.seed)
    return spec.model_copy(update={"teachers": _teachers(table, direct, all_folds=False)}), seconds


def _refit(table: Candidates, candidate: Candidate, parent: Fit) -> tuple[FitSpec, float]:
    config, work = table.config, round(cost.refit_work(parent, table.info))
    improving = model_of(parent).facts["best_work"] > config.still_improving * parent.curve[-1].work
    if table.timed and candidate.search.family.primary and parent.cause == "budget" and improving:
        # Twice what the time should allow, because the deadline shortens a plan that is too long.
        work = round(work * min(max(2 * table.left / candidate.seconds, 1), config.max_refit_scale))
    teachers = _teachers(table, parent, all_folds=True) if parent.teachers else ()
    return parent.child("refit", fold=candidate.fold, work=work, teachers=teachers), table.left


def _teachers(table: Candidates, like_student: Fit, *, all_folds: bool) -> tuple[TeacherSpec, ...]:
    """The ensemble's members. Under a budget, the slowest for their weight are dropped."""
    config, blend = table.config, table.models.ensemble
    if table.timed:
        blend = sorted(blend, key=lambda member: cost.row_seconds(member[0].base) / member[1])
        slowest = config.max_teacher_slowdown * cost.row_seconds(like_student)
        while (
            len(blend) > config.min_teachers
            and sum(cost.row_seconds(bag.base) for bag, _ in blend) > slowest
            and sum(weight for _, weight in blend[:-1]) >= config.min_teacher_weight
        ):
            blend.pop()
        blend = [(bag, weight / sum(w for _, w in blend)) for bag, weight in blend]
    members = ((bag.delivered if all_folds else [bag.base], weight) for bag, weight in blend)
    return tuple(TeacherSpec(weight=w, fits=tuple(f.number for f in fits)) for fits, w in members)


_SIZERS = {"search": _entry, "fold": _fold, "full": _full_fit, "student": _student, "refit": _refit}
