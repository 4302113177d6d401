"""What `danetune evaluate` prints: one sheet as CSV, or scores and rates apart on a terminal."""

import math

from danetune.report.sheets import Cell, Sheet
from danetune.selection.evaluation import Evaluation
from danetune.selection.rates import RATES
from danetune.tables.target import Target


def whole_sheet(evaluation: Evaluation) -> Sheet:
    rates = evaluation.rates or [{}] * len(evaluation.scores)
    rows = [scores | own for scores, own in zip(evaluation.scores, rates, strict=True)]
    return Sheet(list(rows[0]), rows)


def scores_sheet(evaluation: Evaluation) -> Sheet:
    return Sheet(list(evaluation.scores[0]), evaluation.scores)


def rates_sheet(evaluation: Evaluation) -> Sheet:
    rows = []
    for scores, rates in zip(evaluation.scores, evaluation.rates, strict=True):
        row: dict[str, Cell] = {"slice": scores["slice"]}
        for name in RATES:
            share, low, high, ratio = (rates[name + end] for end in ("", "_low", "_high", "_ratio"))
            row[name] = "" if math.isnan(share) else f"{share:.1%} ({low:.1%} to {high:.1%})"
            row[f"{name}_ratio"] = round(ratio, 2)
        rows.append(row)
    return Sheet(list(rows[0]), rows)


def rates_caption(evaluation: Evaluation, target: Target) -> str:
    return (
        f"How often {target.labels[target.positive or 0]!r} is predicted: of all rows, of those "
        f"that are (tpr) and of those that are not (fpr). Ratios are to {evaluation.reference!r}, "
        "the largest slice."
    )
