"""Thin commands over the API. Each imports what it needs, so that `--help` is quick."""

import io
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from danetune import __version__
from danetune.cli.examples import examples
from danetune.cli.flags import (
    CLUSTER,
    COSTS,
    DECISION,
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

if TYPE_CHECKING:
    from danetune.bundles.scorer import Scorer
    from danetune.settings import ReadOptions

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


def _open_model(model: str, flags: dict[str, Any]) -> "tuple[Scorer, ReadOptions]":
    """The model, with the decision that the flags ask for, and how to read its table."""
    from danetune.api.run import find_bundle
    from danetune.bundles.decision import with_decision
    from danetune.bundles.scorer import Scorer
    from danetune.settings import Decision, ReadOptions, validated

    flags = _without_unset(flags)
    decision = validated(Decision, {key: flags.pop(key, None) for key in Decision.model_fields})
    options, scorer = validated(ReadOptions, flags), Scorer(*find_bundle(model))
    # Its members are loaded first, as they were saved.
    scorer.manifest = with_decision(scorer.manifest, decision)
    return scorer, options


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
        resume_run(context.obj, run, _without_unset(flags))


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
@with_flags(Decision=DECISION, Reading=READING)
def predict(
    model: Annotated[str, _MODEL],
    table: Annotated[str, _TABLE],
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="A column to copy to the output.")
    ] = None,
    explain: Annotated[
        int | None, typer.Option(metavar="N", help="Add each row's N strongest reasons.")
    ] = None,
    adverse: Annotated[
        bool, typer.Option("--adverse", help="Only reasons that push towards the positive class.")
    ] = False,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="CSV or Parquet. Default: standard output.")
    ] = None,
    **flags: Any,
) -> None:
    """Predict for each row of a table."""
    from danetune.bundles.prediction_writer import write_predictions
    from danetune.bundles.predictions import prediction_tables
    from danetune.bundles.scorer import PredictionWarnings

    (scorer, options), input_warnings = _open_model(model, flags), PredictionWarnings()
    columns = [id_column.strip()] if id_column else []
    tables = prediction_tables(
        scorer, table, options, input_warnings, columns, explain, adverse=adverse
    )
    write_predictions(tables, out, source=table)
    _notify(input_warnings.notices())


@app.command(epilog=examples("evaluate"))
@with_flags(Decision=DECISION + COSTS, Reading=READING)
def evaluate(
    model: Annotated[str, _MODEL],
    table: Annotated[str, _TABLE],
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Also score each value of this column.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score by this too, or by MODULE:FUNCTION.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with every digit.")] = False,
    **flags: Any,
) -> None:
    """Score a model on labelled rows."""
    from danetune.bundles.labelled import read_labelled
    from danetune.report.evaluation import rates_caption, rates_sheet, scores_sheet, whole_sheet
    from danetune.selection.evaluation import Evaluator

    scorer, options = _open_model(model, flags)
    evaluator, column = Evaluator(scorer.manifest, metric), by.strip() if by else None
    labelled = read_labelled(scorer, table, options, column, evaluator.needing_groups)
    evaluation = evaluator(labelled)
    if as_csv:
        typer.echo(whole_sheet(evaluation).csv(), nl=False)
    else:
        from danetune.report.terminal import Terminal

        (terminal := Terminal()).show(scores_sheet(evaluation))
        if evaluation.rates:
            terminal.say("", rates_caption(evaluation, scorer.manifest.target))
            terminal.show(rates_sheet(evaluation))
    _notify([*labelled.notices, *evaluation.notices])


@app.command(epilog=examples("inspect"))
@with_flags(Table=TABLE, Reading=READING)
def inspect(table: Annotated[str, _TABLE], **flags: Any) -> None:
    """Show how a table would be read, and warn of leaks and other problems."""
    from danetune.metrics import task_hint
    from danetune.report.inspection import show_inspection
    from danetune.report.terminal import Terminal
    from danetune.settings import make_settings
    from danetune.tables.inspection import inspect_table

    settings = make_settings({"table": table, "target": "", **_without_unset(flags)})
    (table_settings,) = settings.tables
    hint = task_hint(table_settings.asked_metric)
    show_inspection(inspect_table(table_settings, seed=settings.seed, task_hint=hint), Terminal())


@app.command(epilog=examples("report"))
def report(run: Annotated[str, _RUN]) -> None:
    """Rebuild a run's tables, report and models from its records."""
    from danetune.api.rebuild import report

    report(run)
