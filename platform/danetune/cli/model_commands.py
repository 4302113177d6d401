"""The commands that use a model on a table."""

from typing import Annotated, Any

import typer

from danetune.cli.arguments import MODEL_ARGUMENT, TABLE_ARGUMENT, notify, open_model
from danetune.cli.flags import COSTS, DECISION, READING, with_flags


@with_flags(Decision=DECISION, Reading=READING)
def predict(
    model: Annotated[str, MODEL_ARGUMENT],
    table: Annotated[str, TABLE_ARGUMENT],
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

    (scorer, options), input_warnings = open_model(model, flags), PredictionWarnings()
    columns = [id_column.strip()] if id_column else []
    tables = prediction_tables(
        scorer, table, options, input_warnings, columns, explain, adverse=adverse
    )
    write_predictions(tables, out, source=table)
    notify(input_warnings.notices())


@with_flags(Decision=DECISION + COSTS, Reading=READING)
def evaluate(
    model: Annotated[str, MODEL_ARGUMENT],
    table: Annotated[str, TABLE_ARGUMENT],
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

    scorer, options = open_model(model, flags)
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
    notify([*labelled.notices, *evaluation.notices])
