"""The commands that watch a model on later rows."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from danetune.cli.arguments import MODEL_ARGUMENT, TABLE_ARGUMENT, notify, without_unset
from danetune.cli.flags import COSTS, DECISION, READING, with_flags

if TYPE_CHECKING:
    from danetune.report.sheets import Sheet

# 1 and 2 are errors.
_DRIFTED_STATUS = 3
_CSV = typer.Option("--csv", help="Print CSV, with the verdict on standard error.")
# Each model keeps its own threshold.
_POSITIVE = tuple(flag for flag in DECISION if flag.name == "positive")


@with_flags(Reading=READING)
def drift(
    model: Annotated[str, MODEL_ARGUMENT],
    table: Annotated[str, TABLE_ARGUMENT],
    as_csv: Annotated[bool, _CSV] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 3 on drift that is not minor.")
    ] = False,
    **flags: Any,
) -> None:
    """Say whether new rows differ from a model's training rows."""
    from danetune.api import monitoring
    from danetune.report.monitoring import drift_sheet

    found = monitoring.drift(model, table, **without_unset(flags))
    _print(drift_sheet(found, whole=as_csv), found.message, found.notices, as_csv)
    if check and found.verdict == "drifted":
        raise typer.Exit(_DRIFTED_STATUS)


@with_flags(Decision=_POSITIVE + COSTS, Reading=READING)
def compare(
    first: Annotated[str, typer.Argument(metavar="MODEL", help="The first: a bundle or a run.")],
    second: Annotated[str, typer.Argument(metavar="MODEL", help="The second: a bundle or a run.")],
    table: Annotated[str, TABLE_ARGUMENT],
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Decide by this, or by MODULE:FUNCTION.")
    ] = None,
    as_csv: Annotated[bool, _CSV] = False,
    **flags: Any,
) -> None:
    """Say which of two models is better, on labelled rows that are new to both."""
    from danetune.api import monitoring
    from danetune.report.monitoring import rows_sheet

    found = monitoring.compare(first, second, table, metric=metric, **without_unset(flags))
    _print(rows_sheet(found.differences), found.message, found.notices, as_csv)


def _print(sheet: "Sheet", message: str, notices: tuple[str, ...], as_csv: bool) -> None:
    if as_csv:
        typer.echo(sheet.csv(), nl=False)
        notify([message])
    else:
        from danetune.report.terminal import Terminal

        (terminal := Terminal()).show(sheet)
        terminal.say("", message)
    notify(list(notices))
