"""For regression: how large the errors are, and where."""

import numpy as np

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures
from danetune.report.pages.blocks import Chapter, Chart

_MOST_DOTS = 1500
_MOST_BINS, _ROWS_PER_BIN = 12, 25
_ERROR = "Predicted minus true"


def residuals(subject: Subject) -> Chapter | None:
    if subject.table.target.classes or not subject.leaders:
        return None
    best, name = subject.best, subject.table.target.name
    true, predicted = subject.board.labels[subject.split].y, best.predictions[subject.split]
    if not np.isfinite(predicted).all():
        return None
    errors, colour = predicted - true, subject.colour(best.name)
    sample = np.random.default_rng(0).permutation(len(true))[:_MOST_DOTS]
    p90 = np.quantile(np.abs(errors), 0.9)
    lead = [
        f"For {subject.name_in_sentence(best)}, on the {len(true):,} {subject.split_name} rows.",
        f"90% of its predictions of {formatting.quoted(name)} are within "
        f"{formatting.to_places(p90, p90)} of the true value.",
    ]
    if len(sample) < len(true):
        lead.append(f"The dots are a sample of {len(sample):,} rows.")
    blocks = [
        _against_actual(true[sample], predicted[sample], colour),
        _along_predictions(predicted, errors, sample, colour),
        _histogram(errors, colour),
    ]
    return Chapter("Errors", "Prediction errors", lead, blocks)


def _cloud(x: np.ndarray, y: np.ndarray, colour: str) -> figures.Spec:
    opacity = 0.6 if len(x) < 300 else 0.3
    return figures.dots(x, y, "", colour, size=5, opacity=opacity) | {"hoverinfo": "x+y"}


def _axes(x: str, y: str) -> figures.Spec:
    return {"xaxis": figures.axis(x), "yaxis": figures.axis(y), "showlegend": False}


def _against_actual(true: np.ndarray, predicted: np.ndarray, colour: str) -> Chart:
    ends = [true.min(), true.max()]
    traces = [_cloud(true, predicted, colour), figures.reference_line(ends, ends)]
    caption = "A perfect model would put every row on the dotted line."
    return Chart("Predicted against true", caption, traces, _axes("True", "Predicted"), "third")


def _along_predictions(
    predicted: np.ndarray, errors: np.ndarray, sample: np.ndarray, colour: str
) -> Chart:
    count = int(np.clip(len(errors) // _ROWS_PER_BIN, 1, _MOST_BINS))
    bins = np.array_split(np.argsort(predicted), count)
    medians = [[np.median(values[rows]) for rows in bins] for values in (predicted, errors)]
    traces = [
        _cloud(predicted[sample], errors[sample], colour),
        figures.reference_line([predicted[sample].min(), predicted[sample].max()], [0, 0]),
        figures.line(medians[0], medians[1], "median", figures.INK, width=2),
    ]
    caption = "The dark line is the median error. Away from zero, it shows a bias."
    return Chart("Residuals", caption, traces, _axes("Predicted", _ERROR), "third")


def _histogram(errors: np.ndarray, colour: str) -> Chart:
    reach = float(np.quantile(np.abs(errors), 0.99)) or 1.0
    bins = int(np.clip(np.sqrt(len(errors)), 5, 40)) | 1
    counts, edges = np.histogram(errors.clip(-reach, reach), bins, (-reach, reach))
    bars = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "hoverinfo": "x+y"}
    layout = _axes(_ERROR, "Rows") | {"bargap": 0.08, "shapes": [figures.vertical_line(0)]}
    caption = "The outer bars also hold the largest 1% of the errors."
    return Chart(
        "Distribution of errors", caption, [bars | {"marker": {"color": colour}}], layout, "third"
    )
