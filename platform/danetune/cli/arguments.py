"""The arguments that several commands share, and what is done with them."""

from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from danetune.bundles.scorer import Scorer
    from danetune.settings import Decision, ReadOptions

TABLE_ARGUMENT = typer.Argument(
    metavar="TABLE", help="CSV, Parquet, Excel and more.", show_default=False
)
MODEL_ARGUMENT = typer.Argument(
    metavar="MODEL", help="A model bundle, or a run for its best model."
)
RUN_ARGUMENT = typer.Argument(metavar="RUN", help="A run folder.", show_default=False)


def without_unset(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, [])}


def notify(notices: list[str]) -> None:
    from danetune.report.sheets import printable

    for notice in notices:
        typer.echo(printable(notice), err=True)


def decision_and_reading(flags: dict[str, Any]) -> "tuple[Decision, ReadOptions]":
    """`flags` has no other kind."""
    from danetune.settings import Decision, ReadOptions, validated

    reading = without_unset(flags)
    decision = {key: reading.pop(key, None) for key in Decision.model_fields}
    return validated(Decision, decision), validated(ReadOptions, reading)


def open_model(model: str, flags: dict[str, Any]) -> "tuple[Scorer, ReadOptions]":
    """The model, with the decision that the flags ask for, and how to read its table."""
    from danetune.api.run import find_bundle
    from danetune.bundles.decision import deciding_scorer

    decision, options = decision_and_reading(flags)
    return deciding_scorer(find_bundle(model), decision), options
