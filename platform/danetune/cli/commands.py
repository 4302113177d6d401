"""Thin commands over the API. Each imports what it needs, so that `--help` is quick."""

import io
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from danetune import __version__
from danetune.cli.examples import examples
from danetune.cli.flags import (
    CLUSTER,
    GRID,
    MOVED,
    READING,
    RESUME,
    SEARCH,
    TABLE,
    WIDEN,
    with_flags,
)
from danetune.errors import Stopped

app = typer.Typer(
    help="AutoML for tables: search DANet and its rivals, and keep one small model.",
    epilog=examples(""),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_TABLE = typer.Argument(metavar="TABLE", help="CSV, Parquet, Excel and more.", show_default=False)
_MODEL = typer.Argument(metavar="MODEL", help="A model bundle, or a run for its best model.")
_RUN = typer.Argument(metavar="RUN", help="A run folder.", show_default=False)


def _without_unset(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, [])}


def _notify(notices: list[str]) -> None:
    from danetune.report.sheets import printable

    for notice in notices:
        typer.echo(printable(notice), err=True)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"danetune {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


@app.callback()
def _begin(version: Annotated[bool, _VERSION] = False) -> None:
    # A column's name may hold letters that the locale lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command(epilog=examples("tune"))
@with_flags(Table=TABLE, Search=SEARCH, Cluster=CLUSTER, Reading=READING)
def tune(context: typer.Context, table: Annotated[str | None, _TABLE] = None, **flags: Any) -> None:
    """Search for the best models of a table's target."""
    from danetune.api import start

    with suppress(Stopped):
        start(context.obj, _without_unset({"table": table, **flags}), sweep=False)


@app.command(epilog=examples("sweep"))
@with_flags(Grid=GRID, Table=TABLE, Search=SEARCH, Cluster=CLUSTER, Reading=READING)
def sweep(
    context: typer.Context, table: Annotated[str | None, _TABLE] = None, **flags: Any
) -> None:
    """Fit a DANet for every depth, width and shortcut listed."""
    from danetune.api import start

    with suppress(Stopped):
        start(context.obj, _without_unset({"table": table, **flags}), sweep=True)


@app.command(epilog=examples("resume"))
@with_flags(Options=RESUME, Sweep=WIDEN)
def resume(context: typer.Context, run: Annotated[str, _RUN], **flags: Any) -> None:
    """Continue a run that was stopped, or extend one that has finished."""
    from danetune.api import resume_run

    with suppress(Stopped):
        resume_run(context.obj, run, flags)


@app.command(epilog=examples("export"))
@with_flags(Options=MOVED)
def export(
    run: Annotated[str, _RUN],
    trial: Annotated[int, typer.Option(metavar="N", help="A number in trials.csv or sweep.csv.")],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="New, empty, or a bundle's.")],
    **flags: Any,
) -> None:
    """Write the model of any trial or sweep cell as a bundle."""
    from danetune.api.export import export

    export(run, trial, out, _without_unset(flags))


@app.command(epilog=examples("predict"))
@with_flags(Reading=READING)
def predict(
    model: Annotated[str, _MODEL],
    table: Annotated[str, _TABLE],
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="A column to copy to the output.")
    ] = None,
    explain: Annotated[
        int | None, typer.Option(metavar="N", help="Add each row's N strongest reasons.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="CSV or Parquet. Default: standard output.")
    ] = None,
    **flags: Any,
) -> None:
    """Predict for each row of a table."""
    from danetune.api.run import find_bundle
    from danetune.bundles.prediction_writer import write_predictions
    from danetune.bundles.predictions import prediction_tables
    from danetune.bundles.scorer import PredictionWarnings, Scorer
    from danetune.settings import ReadOptions, validated

    options, input_warnings = validated(ReadOptions, _without_unset(flags)), PredictionWarnings()
    scorer, columns = Scorer(*find_bundle(model)), [id_column.strip()] if id_column else []
    tables = prediction_tables(scorer, table, options, input_warnings, columns, explain)
    write_predictions(tables, out, source=table)
    _notify(input_warnings.notices())


@app.command(epilog=examples("evaluate"))
@with_flags(Reading=READING)
def evaluate(
    model: Annotated[str, _MODEL],
    table: Annotated[str, _TABLE],
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Also score each value of this column.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with every digit.")] = False,
    **flags: Any,
) -> None:
    """Score a model on labelled rows."""
    from danetune.api.run import find_bundle
    from danetune.bundles.labelled import read_labelled
    from danetune.bundles.scorer import Scorer
    from danetune.report.sheets import Sheet
    from danetune.selection.evaluation import score_slices
    from danetune.settings import ReadOptions, validated

    options, scorer = validated(ReadOptions, _without_unset(flags)), Scorer(*find_bundle(model))
    labelled = read_labelled(scorer, table, options, by.strip() if by else None)
    rows, notices = score_slices(scorer.manifest, labelled)
    sheet = Sheet(list(rows[0]), rows)
    if as_csv:
        typer.echo(sheet.csv(), nl=False)
    else:
        from danetune.report.terminal import Terminal

        Terminal().show(sheet)
    _notify([*labelled.notices, *notices])


@app.command(epilog=examples("inspect"))
@with_flags(Table=TABLE, Reading=READING)
def inspect(table: Annotated[str, _TABLE], **flags: Any) -> None:
    """Show how a table would be read, and warn of leaks and other problems."""
    from danetune.metrics import find_metric
    from danetune.report.inspection import show_inspection
    from danetune.report.terminal import Terminal
    from danetune.settings import make_settings
    from danetune.tables.inspection import inspect_table

    settings = make_settings({"table": table, "target": "", **_without_unset(flags)})
    (table_settings,) = settings.tables
    hint = find_metric(asked).needs if (asked := table_settings.asked_metric) else None
    show_inspection(inspect_table(table_settings, seed=settings.seed, task_hint=hint), Terminal())


@app.command(epilog=examples("report"))
def report(run: Annotated[str, _RUN]) -> None:
    """Rebuild a run's tables, report and models from its records."""
    from danetune.api.rebuild import report

    report(run)
