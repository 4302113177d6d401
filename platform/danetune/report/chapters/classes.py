"""For classification: ROC, precision-recall and calibration curves, and the confusion matrix."""

from dataclasses import dataclass

import numpy as np

from danetune.metrics import predict_classes
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures
from danetune.report.pages.blocks import Block, Chapter, Chart, Item, Table, Width
from danetune.selection.diagnostics import ThresholdCurve, confusion, reliability, threshold_curve
from danetune.selection.intervals import sample_rows

_CURVE_ROWS = 20_000
_MOST_CURVES = 6
_MOST_CONFUSED, _MOST_WRITTEN = 40, 12
_MOST_LISTED = 1000
_SHARE = {"range": [-0.02, 1.02], "tickformat": ".0%", "dtick": 0.25}


@dataclass(frozen=True)
class _Curve:
    name: str
    colour: str
    points: ThresholdCurve


def classes(subject: Subject) -> Chapter | None:
    target, best = subject.table.target, subject.entries[:1]
    if not (target.classes and best):
        return None
    labels = subject.board.labels[subject.split]
    predicted = predict_classes(
        best[0].predictions[subject.split], labels.positive, best[0].output.threshold
    )
    matrix, curves = confusion(labels, predicted, len(target.classes)), _curves(subject)
    width: Width = "half" if len(matrix) <= 6 else "full"
    blocks: list[Block] = [
        *([_roc(curves), _precision(curves)] if curves else []),
        _calibration(subject),
        _confusion(subject, matrix, width),
        _by_class(subject, matrix, width),
    ]
    name = subject.name_in_sentence(best[0])
    lead = [f"For {name}, on the {len(predicted):,} {subject.split_name} rows."]
    if target.positive is not None:
        lead.append(f"The positive class is {formatting.quoted(target.labels[target.positive])}.")
    else:
        many = len(matrix) > _MOST_CURVES
        which = f"each of the {_MOST_CURVES} most common classes" if many else "each class"
        lead.append(f"The curves are one-vs-rest, for {which}.")
    if np.ptp(labels.weights):
        lead.append("All figures use the row weights.")
    return Chapter("Errors", "Classification errors", lead, blocks)


def _curves(subject: Subject) -> list[_Curve]:
    """One for each featured model or, with more than two classes, for each common class."""
    labels, split, y = (
        subject.board.labels[subject.split],
        subject.split,
        subject.table.target.labels,
    )
    if labels.positive is not None:
        specs = [
            (subject.title(entry.name), subject.colour(entry.name), entry, labels.positive)
            for entry in subject.featured
        ]
    else:
        by_count = np.argsort(-np.bincount(labels.y.astype(int)), kind="stable")
        plotted = np.sort(by_count[:_MOST_CURVES])
        names = figures.shortened([y[n] for n in plotted])
        specs = [(names[k], figures.COLOURS[k], subject.best, n) for k, n in enumerate(plotted)]
    rows = sample_rows(labels, _CURVE_ROWS)
    return [
        _Curve(name, colour, points)
        for name, colour, entry, label in specs
        if split in entry.predictions
        and (points := threshold_curve(labels[rows], entry.predictions[split][rows], label))
    ]


def _percent_axes(x: str, y: str) -> figures.Spec:
    axes = {"xaxis": figures.axis(x, **_SHARE), "yaxis": figures.axis(y, **_SHARE)}
    return axes | {"showlegend": True}


def _height(curves: list[_Curve]) -> int:
    """Long names take a line each in the legend."""
    per_line = max(36 // (8 + max(len(curve.name) for curve in curves)), 1)
    return 291 + 19 * -(-len(curves) // per_line)


def _percent_line(
    x: np.ndarray, y: np.ndarray, name: str, colour: str, titles: tuple[str, str]
) -> figures.Spec:
    across, up = map(str.lower, titles)
    texts = [f"{name}: {up} {b:.1%}, {across} {a:.1%}" for a, b in zip(x, y, strict=True)]
    return figures.line(x, y, name, colour) | figures.hover_text(texts)


def _roc(curves: list[_Curve]) -> Chart:
    titles = "False positive rate", "True positive rate"
    traces = [figures.reference_line([0, 1], [0, 1])]
    for curve in curves:
        x, y = np.r_[0, curve.points.false_positive_rate], np.r_[0, curve.points.recall]
        traces.append(_percent_line(x, y, curve.name, curve.colour, titles))
    caption = "The trade-off as the threshold varies. The dotted line is random guessing."
    return Chart("ROC curve", caption, traces, _percent_axes(*titles), "third", _height(curves))


def _precision(curves: list[_Curve]) -> Chart:
    titles, traces = ("Recall", "Precision"), []
    for curve in curves:
        found = curve.points.recall > 0
        x, y = curve.points.recall[found], curve.points.precision[found]
        traces.append(_percent_line(x, y, curve.name, curve.colour, titles))
    caption = "Precision is the share of predicted positives that are correct."
    layout = _percent_axes(*titles)
    return Chart("Precision and recall", caption, traces, layout, "third", _height(curves))


def _calibration(subject: Subject) -> Chart:
    labels, traces = subject.board.labels[subject.split], [figures.reference_line([0, 1], [0, 1])]
    x_title = "Predicted probability" if labels.positive is not None else "Top class's probability"
    titles = x_title, "Observed frequency"
    for entry in subject.featured:
        if subject.split in entry.predictions:
            x, y = reliability(labels, entry.predictions[subject.split])
            line = _percent_line(
                x, y, subject.title(entry.name), subject.colour(entry.name), titles
            )
            traces.append(line | {"mode": "lines+markers"})
    caption = "On the dotted line, a probability of 70% comes true 70% of the time."
    return Chart("Calibration", caption, traces, _percent_axes(*titles), "third", 310)


def _confusion(subject: Subject, matrix: np.ndarray, width: Width) -> Chart:
    totals, errors = matrix.sum(axis=1), matrix - np.diag(np.diag(matrix))
    worst = np.argsort(-errors.sum(axis=0) - errors.sum(axis=1), kind="stable")[:_MOST_CONFUSED]
    kept, labels = np.sort(worst), subject.table.target.labels
    names, counts = [labels[n] for n in kept], matrix[np.ix_(kept, kept)]
    shares = counts / np.maximum(totals[kept, None], np.finfo(float).tiny)
    texts = [[formatting.amount(cell) if cell else "" for cell in row] for row in counts.tolist()]
    # The square root keeps a few errors visible beside the diagonal.
    trace = figures.heatmap(np.sqrt(shares), 0, 1, texts)
    quoted = list(map(formatting.quoted, figures.hover_names(names)))
    trace |= figures.hover_text(
        [
            [
                f"{true} predicted as {other}: {formatting.amount(count)} ({share:.1%} of its rows)"
                for other, count, share in zip(quoted, counts[n], shares[n], strict=True)
            ]
            for n, true in enumerate(quoted)
        ]
    )
    if len(kept) > _MOST_WRITTEN:
        trace["textfont"] = {"size": 9}
    layout = {
        "xaxis": figures.named_axis(names, "Predicted"),
        "yaxis": figures.top_down_axis(names, "True class"),
    }
    caption = "What the model predicts for the rows of each class."
    if (positive := subject.table.target.positive) is not None:
        threshold = subject.best.output.threshold or 0.5
        label = formatting.quoted(labels[positive])
        caption += f" It predicts {label} when the probability is at least {threshold:.0%}."
    if len(kept) < len(matrix):
        caption += f" These are the {len(kept)} of {len(matrix):,} classes with the most errors."
    # Long names stand on end under the matrix.
    longest = max(map(len, layout["xaxis"]["ticktext"]))
    height = int(np.clip(120 + 20 * len(kept), 200, 800)) + 6 * max(longest - 10, 0)
    return Chart("Confusion matrix", caption, [trace], layout, width, height)


def _by_class(subject: Subject, matrix: np.ndarray, width: Width) -> Table:
    labels, rows = subject.table.target.labels, []
    present, predicted, correct = matrix.sum(axis=1), matrix.sum(axis=0), np.diag(matrix)
    with np.errstate(invalid="ignore"):
        recall, precision = correct / present, correct / predicted
    errors = matrix - np.diag(correct)
    for n in np.argsort(recall, kind="stable")[:_MOST_LISTED]:
        confused_with = labels[errors[n].argmax()] if errors[n].any() else ""
        size = Item(formatting.amount(present[n]), present[n])
        row = [Item(labels[n]), size, formatting.share(recall[n]), formatting.share(precision[n])]
        rows.append(row + [Item(confused_with)] * (width == "full"))
    columns = ["Class", "Rows", "Recall", "Precision", "Most often confused with"]
    caption = "Lowest recall first."
    return Table("Class by class", caption, columns[: len(rows[0])], rows, width, fold=8)
