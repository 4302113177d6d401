"""The rows that `danetune predict` writes."""

import math
from collections.abc import Iterator, Sequence

import pyarrow as pa

from danetune.bundles.explainer import Explainer
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.errors import InputError
from danetune.settings import ReadOptions

# Explaining a row takes about a thousand predictions, so batches are small to keep output flowing.
_EXPLAINED_ROWS = 1024


def prediction_tables(
    scorer: Scorer,
    table: object,
    options: ReadOptions,
    input_warnings: PredictionWarnings,
    carried: Sequence[str] = (),
    reasons: int | None = None,
    *,
    adverse: bool = False,
) -> Iterator[pa.Table]:
    """At least one table: the `carried` columns as written, the predictions, and any reasons."""
    if reasons is not None and reasons < 1:
        raise InputError(f"--explain is the number of reasons for a row: 1 or more, not {reasons}.")
    if adverse:
        scorer.manifest.target.require_positive("--adverse")
        if not reasons:
            raise InputError("--adverse chooses among a row's reasons. Give --explain N with it.")
    manifest, explainer = scorer.manifest, Explainer(scorer) if reasons else None
    size = math.ceil(_EXPLAINED_ROWS / len(manifest.members)) if reasons else None
    source = scorer.open(table, options, carried)
    for raw, rows in scorer.typed_batches(source, options, input_warnings, carried, size):
        predicted = scorer.predict(rows)
        columns = manifest.output.columns(predicted, manifest.target)
        if explainer and reasons:
            columns |= explainer.columns(rows, predicted, reasons, adverse=adverse)
        if taken := columns.keys() & carried:
            raise InputError(f"--id cannot be {taken.pop()!r}: the predictions have that name.")
        yield pa.table({name: raw[name] for name in carried} | columns)
