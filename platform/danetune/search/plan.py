"""The plan of `retrain`: the fits behind the delivered models, at their lengths for new rows."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Family
from danetune.families.neural.labelling import MIN_EPOCH_ROWS, expected_rows
from danetune.runs.journal import Journal
from danetune.runs.origin import Origin, PlannedFit, Search, lasting_location
from danetune.runs.records import Fit
from danetune.search.spaces import Space
from danetune.selection.bags import model_of
from danetune.selection.entries import BEST, Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.dataset import ALL_ROWS, FOLD, TEST, TIME, TableInfo

# A student whose pool was filled by other fits now labels it alone, in at most this many times the
# time that it would have taken for labelling.
_MAX_LABELLING_GROWTH = 2


def origin_of(journal: Journal) -> Origin:
    """A run that was itself retrained gives its search's plan, and not what it made of that.

    So neither a short budget nor a member that one month's blend left out has a lasting effect.
    """
    features = journal.table.features.model_copy(update={"background": None})
    blank = {"features": features, "notices": (), "hazards": (), "cautions": ()}
    search = journal.origin.search if journal.origin else _search_of(journal)
    return Origin(search=search, table=journal.table.model_copy(update=blank))


def _search_of(journal: Journal) -> Search:
    validated = journal.held_out.filter(pc.field(FOLD) != TEST)
    return Search(
        run=lasting_location(journal.folder),
        seed=journal.info.settings.seed,
        fingerprint=journal.table.fingerprint,
        train_rows=journal.table.train_rows,
        latest=pc.max(validated[TIME]).as_py() if TIME in validated.column_names else None,
        plan=_plan_of(journal),
    )


def _plan_of(journal: Journal) -> tuple[PlannedFit, ...]:
    if not (models := Leaderboard(journal).models()):
        raise InputError(f"{journal.folder.location} has no model, so there is nothing to retrain.")
    primaries = {fit.family for fit in journal.fits.values() if find_family(fit.family).primary}
    entries = (entry for name, entry in models.items() if name in (BEST, *primaries))
    delivered = {fit.number for entry in entries for fit, _ in entry.members}
    plan: dict[int, PlannedFit] = {}
    waiting = list(delivered)
    while waiting:
        if (number := waiting.pop()) not in plan:
            plan[number] = _planned(journal.fits[number], journal)
            waiting += plan[number].inputs
    for entry in (entry for name, entry in models.items() if name in primaries):
        assert isinstance(entry, Leader)
        plan[entry.fit.number] = plan[entry.fit.number].model_copy(update={"primary": True})
    for bag, weight in best.blend if isinstance(best := models[BEST], Ensemble) else ():
        plan[bag.base.number] = plan[bag.base.number].model_copy(update={"weight": weight})
    settings = journal.info.settings
    if settings.runs_follow_ups and settings.tables[0].valid is not None:
        refits = _refits([plan[number] for number in sorted(delivered)], max(journal.fits) + 1)
        plan |= {refit.number: refit for refit in refits}
    return tuple(plan[number] for number in sorted(plan))


def _planned(fit: Fit, journal: Journal) -> PlannedFit:
    """A trial or a full fit becomes a fixed trial."""
    last = fit.curve[-1] if fit.curve else model_of(fit)
    changes: dict[str, object] = {"repeats": fit.number, "name": None, "work": None}
    share = 1.0
    if fit.kind == "refit":
        assert fit.parent is not None
        table, best = journal.table, model_of(journal.fits[fit.parent]).facts["best_work"]
        share = max(last.work / (best * (1 + table.valid_rows / table.train_rows)), 1)
        # A student's best step is luck, so its refit keeps its own length.
        changes["work"] = last.work if fit.teachers else None
    else:
        base = journal.fits[fit.parent] if fit.kind == "fold" and fit.parent is not None else fit
        if fit.kind != "fold":
            changes |= {"kind": "student" if fit.teachers else "fixed", "parent": None}
        if base.status != "complete":
            # The first step came before the clock had cut the plan.
            whole = fit.curve[0].work / fit.curve[0].progress if fit.curve else last.work
            share, changes["work"] = min(last.work / whole, 1), last.work
    if fit.teachers and fit.allowed:
        rates = (model_of(journal.fits[own.fits[0]]).rows_per_second for own in fit.teachers)
        alone = expected_rows(fit.allowed, 1 / sum(1 / rate for rate in rates), gpu=bool(fit.gpus))
        changes["augmented"] = min(max(fit.pool_rows, alone), _MAX_LABELLING_GROWTH * alone)
    return PlannedFit(spec=fit.spec.model_copy(update=changes), seconds=fit.seconds, share=share)


def _refits(delivered: Sequence[PlannedFit], first: int) -> Iterator[PlannedFit]:
    """Those that --valid ruled out. With no such file, the new table gives up rows to validate."""
    able = (planned for planned in delivered if find_family(planned.spec.family).refits)
    for number, planned in enumerate(able, first):
        work = planned.spec.work if planned.spec.teachers else None
        refit = planned.changed(
            kind="refit", fold=ALL_ROWS, parent=planned.number, repeats=number, work=work
        )
        yield refit.model_copy(update={"share": 1.0, "primary": False, "weight": 0.0})


def plan_for(
    search: Search, table: TableInfo, families: Sequence[Family], seed: int
) -> tuple[list[PlannedFit], list[Space]]:
    """The fits that this table and these families allow, and a space of each family's."""
    blanks = {family.name: Space(family, {}, (), {}) for family in families}
    plan = [
        _resized(planned, blanks, search.train_rows, table.train_rows).changed(
            seed=(planned.spec.seed + seed - search.seed) % 2**31
        )
        for planned in search.plan
        if planned.spec.family in blanks and planned.spec.fold < table.folds * table.repeats
    ]
    # Placement sizes a family's fits by its portfolio.
    own = {name: [p.spec.params for p in plan if p.spec.family == name] for name in blanks}
    return plan, [Space(f, {}, tuple(own[f.name]), {}) for f in families if own[f.name]]


def _resized(planned: PlannedFit, spaces: Mapping[str, Space], old: int, new: int) -> PlannedFit:
    """With more rows, a fit that was cut short gets as many epochs or trees as it had. With fewer,
    it gets as many batches, up to the epochs of its parameters. A sample is treated alike.
    """
    spec, space = planned.spec, spaces[planned.spec.family]
    params, work, rows = space.complete(spec.params), spec.work, spec.rows
    if rows:
        grown = round(rows * max(new / old, 1))
        old, new, rows = rows, min(grown, new), grown if grown < new else None
    if spec.teachers:
        old, new = max(old, MIN_EPOCH_ROWS), max(new, MIN_EPOCH_ROWS)
    growth = new / old
    if work and space.family.net:
        share = planned.share / min(growth, 1)
        if spec.teachers or share < 1:
            growth = max(growth, 1)
            work = round(work * growth)
            # Its epochs still say how often it is validated.
            params = params if spec.teachers else space.family.scale_budget(params, share)
        else:
            work, growth = None, growth / planned.share
    augmented = spec.augmented and round(spec.augmented * max(growth, 1))
    resized = planned.changed(params=dict(params), work=work, rows=rows, augmented=augmented)
    return resized.model_copy(update={"seconds": planned.seconds * growth})
