"""The policy's last step: a chosen candidate's rows, plan, teachers and time limit."""

import math
from collections.abc import Sequence

import numpy as np

from danetune.families.contract import Params
from danetune.runs.records import Fit, FitSpec, TeacherSpec
from danetune.scheduling import cost, fidelity
from danetune.scheduling.candidates import Candidate, Candidates
from danetune.scheduling.state import FamilySearch
from danetune.selection.bags import effective_valid_rows, model_of


def new_fit(table: Candidates, candidate: Candidate) -> Fit:
    seconds: float | None
    if candidate.source:
        spec, seconds = _SIZERS[candidate.kind](table, candidate, candidate.source)
    else:
        spec, seconds = candidate.spec or _trial(table, candidate.search), candidate.limit
    allowed = min(seconds, table.left) if table.timed and seconds else None
    gpus, cpus = candidate.request
    return spec.numbered(table.state.next_number, allowed=allowed, gpus=gpus, cpus=cpus)


def time_limit(tables: Sequence[Candidates], table: Candidates, fit: Fit) -> float:
    """For this attempt."""
    config, search, limit = table.config, table.searches[fit.family], math.inf
    if table.timed and fit.allowed is not None:
        limit = fit.allowed - fit.seconds
    elif table.timed and not table.options.follow_ups:
        limit = _family_share(tables, table, search)
    elif table.timed and fit.is_trial:
        timeout = table.trial_timeout(search, sampled=bool(fit.rows))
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


def _seed(table: Candidates) -> int:
    entropy = [table.options.seed, table.state.index, table.state.next_number]
    return int(np.random.default_rng(entropy).integers(2**31))


def _trial(table: Candidates, search: FamilySearch) -> FitSpec:
    params = dict(search.untried[0]) if search.untried else {}
    rows = _sample_rows(table) if table.options.follow_ups else None
    return FitSpec(family=search.name, params=params, seed=_seed(table), rows=rows)


def _sample_rows(table: Candidates) -> int | None:
    timeouts = {search: table.trial_timeout(search) for search in table.weights}
    # Once the winners have moved on, a larger sample would only repeat them.
    grows = not (table.state.milestones or table.state.rounds)
    return fidelity.sample_rows(table.state, timeouts, table.config, grows=grows)


def _entry(table: Candidates, candidate: Candidate, _: Fit) -> tuple[FitSpec, float]:
    return _trial(table, candidate.search), table.trial_timeout(candidate.search)


def _fold(table: Candidates, candidate: Candidate, parent: Fit) -> tuple[FitSpec, float]:
    slack = table.config.cut_fold_slack if parent.cause == "budget" else table.config.fold_slack
    spec = parent.child("fold", fold=candidate.fold, seed=(parent.seed + candidate.fold) % 2**31)
    return spec, slack * candidate.seconds + table.config.min_seconds


def _full_fit(table: Candidates, candidate: Candidate, parent: Fit) -> tuple[FitSpec, float]:
    config, space, family = table.config, candidate.search.space, candidate.search.family
    seconds = config.full_fit_slack * candidate.seconds + config.min_seconds
    if candidate.round:
        seconds = min(seconds, config.promotion_share * table.run.budget)
    elif table.student_seconds and not (family.primary and table.state.rounds):
        seconds = min(seconds, max(table.left - table.student_seconds, candidate.seconds))
    elif family.primary and table.trials:
        # No student waits for it, so it may be the model that is delivered.
        refitted = table.state.can_refit and table.gains_by_refit(candidate.rows)
        seconds = table.left / (1 + config.refit_share * refitted)
    seconds = min(seconds, table.left)
    params: Params = parent.params
    scale = seconds / max(candidate.seconds, 1e-9)
    if table.timed and family.net:
        if seconds > config.min_scale_to_widen * _usual_seconds(table, candidate, params):
            params = space.overridden(family.scale_size(params, config.promoted_size))
            if family.primary and table.students:
                params = table.students.within_size(params)
        params = family.scale_budget(params, scale)
    elif table.timed:
        # More rows need more trees, so a booster plans for half of its time.
        params = family.scale_budget(params, min(scale / 2, config.max_tree_scale))
    changes = {"rows": candidate.rows, "round": candidate.round, "params": dict(params)}
    siblings = table.state.children.get(("full", parent.number, 0), ())
    return parent.child("full", seed=(parent.seed + len(siblings)) % 2**31, **changes), seconds


def _usual_seconds(table: Candidates, candidate: Candidate, params: Params) -> float:
    """For a net of this size to train as long as its family's first configuration does.

    Its parent is no guide, since the clock may have cut that to a fraction of an epoch.
    """
    space, family = candidate.search.space, candidate.search.family
    own, first = (family.weight_bytes(p, table.info) or 1 for p in (params, space.portfolio[0]))
    arguments = space, space.portfolio[0], candidate.rows, candidate.request
    return table.state.cost.training_seconds(*arguments) * own / first


def _student(table: Candidates, candidate: Candidate, direct: Fit) -> tuple[FitSpec, float]:
    """Its teachers are fits of fold 0, so that fold 0 can score it."""
    students, search, state = table.students, candidate.search, table.state
    assert students
    assert students.next
    seconds = students.next.seconds
    params = students.fixed_params(candidate.round) or students.space.portfolio[0]
    if students.fills_budget:
        planned = state.cost.training_seconds(search.space, params, None, candidate.request)
        params = search.family.scale_budget(params, table.config.student_scale * seconds / planned)
    telling_rows = max(effective_valid_rows(table.info), table.config.min_discount_rows)
    spec = FitSpec(
        kind="student",
        family=search.name,
        params=dict(params),
        seed=_seed(table) if state.students else direct.seed,
        teachers=_teachers(table, direct, all_folds=False),
        round=candidate.round,
        discount=table.config.student_discounts[candidate.round] / math.sqrt(telling_rows),
    )
    return spec, seconds


def _labels(table: Candidates, candidate: Candidate, direct: Fit) -> tuple[FitSpec, float]:
    """It augments rows as the best student so far does."""
    assert table.students
    students = (fit for fit in table.models.bases if fit.kind == "student")
    params = next((fit.params for fit in students), table.students.space.portfolio[0])
    spec = FitSpec(
        kind="labels",
        family=direct.family,
        params=dict(params),
        seed=_seed(table),
        fold=candidate.fold,
        teachers=_teachers(table, direct, all_folds=candidate.fold != 0),
    )
    return spec, candidate.seconds


def _refit(table: Candidates, candidate: Candidate, parent: Fit) -> tuple[FitSpec, float]:
    config, work = table.config, round(cost.refit_work(parent, table.info))
    improving = model_of(parent).facts["best_work"] > config.still_improving * parent.curve[-1].work
    cut = table.timed and candidate.search.family.primary and parent.cause == "budget"
    # A student's new rows keep it from overfitting, so an early best step is only luck.
    if cut and (improving or parent.teachers):
        # Twice what the time should allow, because the deadline shortens a plan that is too long.
        most = math.inf if parent.teachers else config.max_refit_scale
        work = round(work * min(max(2 * table.left / candidate.seconds, 1), most))
    teachers: tuple[TeacherSpec, ...] = ()
    seconds = table.left
    if parent.teachers:
        teachers = _teachers(table, parent, all_folds=True)
        if table.students and table.students.slots < 1:
            # Other tables' students are waiting for the slot.
            seconds = max(table.students.reserve, candidate.seconds)
    ordered = table.state.problem.time_ordered
    discount = config.latest_rows_discount if ordered else config.refit_discount
    changes = {"fold": candidate.fold, "work": work, "teachers": teachers, "discount": discount}
    return parent.child("refit", **changes), seconds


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


_SIZERS = {
    "search": _entry,
    "fold": _fold,
    "full": _full_fit,
    "labels": _labels,
    "student": _student,
    "refit": _refit,
}
