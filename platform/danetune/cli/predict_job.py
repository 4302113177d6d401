"""The command line of `jobs/predict.py`."""

from typing import Annotated, Any

import typer

from danetune.cli.arguments import MODEL_ARGUMENT, decision_and_reading, notify
from danetune.cli.exits import exiting_on_errors
from danetune.cli.flags import ADDRESS, DECISION, READING, with_flags

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
@with_flags(Decision=DECISION, Reading=READING, Cluster=(ADDRESS,))
def predict(
    model: Annotated[str, MODEL_ARGUMENT],
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Parquet: a file or a folder.")],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="New or empty, local or s3://.")],
    id_column: Annotated[str, typer.Option("--id", metavar="COL", help="Copy it too.")] = "",
    explain: Annotated[int | None, typer.Option(metavar="N", help="Add N reasons a row.")] = None,
    adverse: Annotated[
        bool, typer.Option("--adverse", help="Only reasons towards the positive class.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The limit on CPUs that score.")
    ] = None,
    part_rows: Annotated[
        int | None, typer.Option(metavar="N", help="The limit on the rows in one file.")
    ] = None,
    **flags: Any,
) -> None:
    """Predict for each row of a Parquet table, across a cluster."""
    from danetune.api.batch_prediction import predict_table
    from danetune.bundles.block_scorer import PredictOptions

    address = flags.pop("address")
    with exiting_on_errors():
        decision, reading = decision_and_reading(flags)
        options = PredictOptions(
            decision=decision,
            reading=reading,
            carried=(id_column.strip(),) if id_column else (),
            reasons=explain,
            adverse=adverse,
        )
        notices = predict_table(
            model,
            table,
            out,
            options,
            part_rows=part_rows,
            workers=workers,
            address=address,
            say=lambda line: notify([line]),
        )
    notify(notices)
