"""Turn the settings into the values that each layer needs, and refuse what cannot run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from danetune.api.family_choice import able_to_train
from danetune.api.metric_choice import check_metric, choose_metric, metric_notices
from danetune.errors import InputError
from danetune.families import all_families
from danetune.families.contract import Family
from danetune.families.outside import TEACHER
from danetune.metrics import Metric, task_hint
from danetune.runs.folder import durable_path, earlier_cells
from danetune.runs.origin import Origin, Search
from danetune.runs.records import FORMAT_VERSION, Fit, FitSpec
from danetune.search.fixed import fixed_trials, sweep_cells
from danetune.search.plan import plan_for
from danetune.search.problem import Problem, SearchOptions
from danetune.search.spaces import Space, load_space
from danetune.search.warm_start import earlier_run, warm_started
from danetune.selection.shipping import Shipping
from danetune.settings import Settings, TableSettings
from danetune.storage import Folder
from danetune.tables.cautions import REUSED_ROWS, Caution
from danetune.tables.dataset import FOLD, TEST, TIME, Dataset, TableInfo
from danetune.tables.prepare import prepare
from danetune.worker.footprints import ready_to_measure


@dataclass(frozen=True)
class PreparedTable:
    settings: TableSettings
    dataset: Dataset
    problem: Problem
    notices: tuple[str, ...]


def prepare_table(
    table: TableSettings,
    settings: Settings,
    families: Sequence[Family],
    *,
    legacy: bool = False,
    earlier: TableInfo | None = None,
    origin: Origin | None = None,
) -> PreparedTable:
    """`legacy` is for a run of format 1, which keeps the schema and splits it began with.

    `earlier` is the table as a resumed run recorded it. `origin` is for `retrain`.
    """
    source, hint = check_metric(table), task_hint(table.asked_metric)
    like = origin.table if origin else None
    dataset = prepare(
        table, seed=settings.seed, task_hint=hint, legacy=legacy, earlier=earlier, like=like
    )
    if origin and table.test is None:
        dataset = _with_reuse_caution(dataset, origin.search)
    dataset, metric = choose_metric(table, dataset, source)
    if settings.max_size or settings.max_latency:
        dataset = ready_to_measure(dataset)
    info, task = dataset.info, dataset.info.target.task

    able = [family for family in families if task in family.tasks]
    teaches = any(family.name == TEACHER.name for family in able)
    if settings.teacher and not (teaches or origin) and len(settings.tables) == 1:
        needs = "a regressor" if task == "regression" else "a classifier with predict_proba"
        raise InputError(
            f"The teacher {settings.teacher} cannot learn {info.target.name!r}, which is {task}. "
            f"Name {needs}."
        )
    if len(able) == teaches:
        raise InputError(f"None of the chosen families can learn a {task} target.")
    notices = [f"{f.name} cannot do {task}, and is left out." for f in families if f not in able]
    able, left_out = able_to_train(able, info, settings)
    notices += [*left_out, *metric_notices(metric, info)]
    if teaches and not (settings.runs_follow_ups and any(family.primary for family in able)):
        notices.append("This run trains no student, so its teacher is only scored.")
    if settings.grid and settings.counts_trials:
        notices.append("A sweep's trials are its grid and its seeds, so it ignores a trial limit.")
    if origin:
        plan, spaces = plan_for(origin.search, info, able, settings.seed)
        given = table.valid is not None, bool(table.time)
        problem = Problem(info, dataset.held_out, metric, spaces, {}, *given, plan=plan)
    else:
        cells = earlier_cells(settings, info.name)
        problem = make_problem(table, settings, able, info, dataset.held_out, metric, cells)
    return PreparedTable(table, dataset, replace(problem, metric_source=source), tuple(notices))


def _with_reuse_caution(dataset: Dataset, search: Search) -> Dataset:
    """Unless the test rows are the search's own, or later than every row that it chose by."""
    info, tested = dataset.info, dataset.held_out.filter(pc.field(FOLD) == TEST)
    if not info.test_rows or info.fingerprint == search.fingerprint:
        return dataset
    if search.latest is not None and pc.min(tested[TIME]).as_py() > search.latest:
        return dataset
    message = (
        "No model of this run was trained on a test row, but the configurations were chosen by an "
        "earlier search. If this table includes that search's rows, some of them now test, and "
        "the scores may be a little too good. For scores that cannot be, give new rows as --test."
    )
    cautions = (*info.cautions, Caution(code=REUSED_ROWS, message=message))
    return replace(dataset, info=info.model_copy(update={"cautions": cautions}))


def make_problem(
    table: TableSettings,
    settings: Settings,
    families: Sequence[Family],
    info: TableInfo,
    held_out: pa.Table,
    metric: Metric,
    cells: Sequence[Fit] = (),
) -> Problem:
    """`cells` has the fits of a sweep that is resumed."""
    overrides = table.set | settings.set
    if settings.teacher:
        overrides[f"{TEACHER.name}.estimator"] = settings.teacher
    earlier = None
    if settings.warm_start and not settings.grid:
        earlier = earlier_run(Folder.at(durable_path(settings.warm_start)), info.name)

    def space_of(family: Family, *, gpu: bool = False) -> Space:
        files = settings.preset, settings.search_spaces
        space = load_space(family, info, *files, overrides, gpu=gpu)
        return warm_started(space, earlier) if earlier and family.name != TEACHER.name else space

    spaces = list(map(space_of, families))
    if not settings.families:
        named = {*settings.fixed, *(key.partition(".")[0] for key in overrides)}
        spaces = [s for s in spaces if s.suits or s.family.primary or s.family.name in named]
    fixed = {space.family.name: _fixed_trials(space, info, settings, cells) for space in spaces}
    # Placement sizes a family's fits by its portfolio.
    spaces = [
        replace(space, portfolio=tuple(spec.params for spec in specs) or space.portfolio)
        for space, specs in zip(spaces, fixed.values(), strict=True)
    ]
    searched = (
        s.family for s in spaces if s.family.gpu_cells is not None and not fixed[s.family.name]
    )
    gpu_spaces = {family.name: space_of(family, gpu=True) for family in searched}
    given = table.valid is not None, bool(table.time)
    return Problem(info, held_out, metric, spaces, fixed, *given, gpu_spaces)


def _fixed_trials(
    space: Space, info: TableInfo, settings: Settings, cells: Sequence[Fit]
) -> list[FitSpec]:
    if settings.grid:
        return sweep_cells(space, info, settings, cells)
    return fixed_trials(space, info, settings.fixed.get(space.family.name, {}), settings.seed)


def _trial_limits(settings: Settings) -> int | dict[str, int] | None:
    """A teacher has nothing to search, so it gets one trial."""
    each = settings.trials_per_family
    if not settings.teacher:
        return each
    limits = dict.fromkeys(all_families(), each) if isinstance(each, int) else each or {}
    return limits | {TEACHER.name: 1}


def search_options(settings: Settings, format_version: int = FORMAT_VERSION) -> SearchOptions:
    """`format_version` is that of the run folder, if the run is resumed."""
    return SearchOptions(
        seed=settings.seed,
        trials=settings.trials,
        trials_per_family=_trial_limits(settings),
        # A sweep's seeds are cells of its grid.
        seeds=1 if settings.grid else settings.seeds,
        max_concurrent=settings.max_concurrent,
        asha=settings.asha and not settings.retrained_from,
        follow_ups=settings.runs_follow_ups,
        families_named=bool(settings.families),
        gpus_per_trial=settings.gpus_per_trial,
        cpus_per_trial=settings.cpus_per_trial,
        shipping=Shipping.of(settings, format_version),
    )
