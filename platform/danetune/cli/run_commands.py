"""The commands that prepare, make or read a run."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from danetune.cli.arguments import RUN_ARGUMENT, TABLE_ARGUMENT, without_unset
from danetune.cli.flags import (
    BOUNDS,
    CLUSTER,
    GRID,
    MOVED,
    READING,
    RESUME,
    RETRAIN,
    SEARCH,
    TABLE,
    WIDEN,
    with_flags,
)
from danetune.errors import Stopped


@with_flags(Table=TABLE, Search=SEARCH, Cluster=CLUSTER, Reading=READING)
def tune(
    context: typer.Context, table: Annotated[str | None, TABLE_ARGUMENT] = None, **flags: Any
) -> None:
    """Search for the best models of a table's target."""
    from danetune.api import start

    with suppress(Stopped):
        start(context.obj, without_unset({"table": table, **flags}), sweep=False)


@with_flags(Grid=GRID, Table=TABLE, Search=SEARCH, Cluster=CLUSTER, Reading=READING)
def sweep(
    context: typer.Context, table: Annotated[str | None, TABLE_ARGUMENT] = None, **flags: Any
) -> None:
    """Fit a DANet for every depth, width and shortcut listed."""
    from danetune.api import start

    with suppress(Stopped):
        start(context.obj, without_unset({"table": table, **flags}), sweep=True)


@with_flags(Options=RESUME, Sweep=WIDEN)
def resume(context: typer.Context, run: Annotated[str, RUN_ARGUMENT], **flags: Any) -> None:
    """Continue a run that was stopped, or extend one that has finished."""
    from danetune.api import resume_run

    with suppress(Stopped):
        resume_run(context.obj, run, without_unset(flags))


@with_flags(Options=RETRAIN, Cluster=CLUSTER, Reading=READING)
def retrain(
    context: typer.Context,
    run: Annotated[str, RUN_ARGUMENT],
    table: Annotated[str, TABLE_ARGUMENT],
    **flags: Any,
) -> None:
    """Fit a run's delivered configurations on new rows, with no search, as a new run."""
    from danetune.api import retrain_run

    with suppress(Stopped):
        retrain_run(context.obj, run, table, without_unset(flags))


@with_flags(Options=(*MOVED, *BOUNDS))
def export(
    run: Annotated[str, RUN_ARGUMENT],
    trial: Annotated[int, typer.Option(metavar="N", help="A number in trials.csv or sweep.csv.")],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="New, empty, or a bundle's.")],
    **flags: Any,
) -> None:
    """Write the model of any trial or sweep cell as a bundle."""
    from danetune.api.export import export

    export(run, trial, out, without_unset(flags))


@with_flags(Table=TABLE, Reading=READING)
def inspect(table: Annotated[str, TABLE_ARGUMENT], **flags: Any) -> None:
    """Show how a table would be read, and warn of leaks and other problems."""
    from danetune.metrics import task_hint
    from danetune.report.inspection import show_inspection
    from danetune.report.terminal import Terminal
    from danetune.settings import make_settings
    from danetune.tables.inspection import inspect_table

    settings = make_settings({"table": table, "target": "", **without_unset(flags)})
    (table_settings,) = settings.tables
    hint = task_hint(table_settings.asked_metric)
    show_inspection(inspect_table(table_settings, seed=settings.seed, task_hint=hint), Terminal())


def report(run: Annotated[str, RUN_ARGUMENT]) -> None:
    """Rebuild a run's tables, report and models from its records."""
    from danetune.api.rebuild import report

    report(run)
