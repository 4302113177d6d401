"""For regression: how large the errors are, and where.

Rows are counted in bins with round edges, so that the page holds no row's own value.
"""

import math
from itertools import pairwise

import numpy as np

from danetune.objective import points
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures
from danetune.report.pages.blocks import Chapter, Chart
from danetune.tables.wording import counted

_FEWEST_BINS, _MOST_BINS = 5, 40
_MOST_MEDIANS, _ROWS_PER_MEDIAN = 12, 25
# This share of the rows at each end may be counted in the outer bin, so as not to squeeze the rest.
_TAIL = 0.005
_ERROR = "Predicted minus true"


class _Bins:
    """Bins over the range of some values, whose width is 1, 2 or 5 times a power of ten."""

    def __init__(self, title: str, values: np.ndarray) -> None:
        self.title = title
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="inverted_cdf")
        most = np.clip(1.5 * math.sqrt(len(values)), _FEWEST_BINS, _MOST_BINS)
        # Values that are equal but for rounding get one wide bin.
        size = max(abs(low), abs(high))
        least = (high - low) / most if high - low > 1e-9 * size else size / most or 1.0
        power = 10.0 ** math.floor(math.log10(least))
        self._step = next(n * power for n in (1, 2, 5, 10, 20) if n * power >= least)
        steps = np.arange(math.floor(low / self._step), math.floor(high / self._step) + 2)
        self.edges = self._step * steps
        self.middles = self.edges[:-1] + self._step / 2
        self._open = bool(values.min() < self.edges[0]), bool(values.max() > self.edges[-1])

    def places(self, values: np.ndarray) -> np.ndarray:
        return self.edges[1:-1].searchsorted(values, "right")

    def names(self) -> list[str]:
        ends = [formatting.to_places(edge, 1000 * self._step) for edge in self.edges]
        names = [f"{low} to {high}" for low, high in pairwise(ends)]
        if self._open[0]:
            names[0] = f"under {ends[1]}"
        if self._open[1]:
            names[-1] = f"{ends[-2]} or more" if len(names) > 1 or not self._open[0] else "any"
        return [f"{self.title.lower()} {name}" for name in names]

    def axis(self) -> figures.Spec:
        return figures.axis(self.title, range=self.edges[[0, -1]])


def residuals(subject: Subject) -> Chapter | None:
    if subject.table.target.classes or not subject.leaders:
        return None
    best, name = subject.best, subject.table.target.name
    labels, predicted = subject.board.labels[subject.split], best.predictions[subject.split]
    true, predicted = labels.y[labels.weights > 0], points(predicted)[labels.weights > 0]
    if not (len(true) and np.isfinite(predicted).all()):
        return None
    errors = predicted - true
    p90 = np.quantile(np.abs(errors), 0.9)
    lead = [
        f"For {subject.name_in_sentence(best)}, on the {len(true):,} {subject.split_name} rows.",
        f"90% of its predictions of {formatting.quoted(name)} are within "
        f"{formatting.to_places(p90, p90)} of the true value.",
        "A stronger colour means more rows. The outer bins also hold the most extreme rows.",
    ]
    blocks = [
        _against_true(true, predicted),
        _along_predictions(predicted, errors),
        _histogram(errors, subject.colour(best.name)),
    ]
    return Chapter("Errors", "Prediction errors", lead, blocks)


def _density(across: _Bins, x: np.ndarray, up: _Bins, y: np.ndarray) -> figures.Spec:
    counts = np.zeros((len(up.middles), len(across.middles)), int)
    np.add.at(counts, (up.places(y), across.places(x)), 1)
    columns = across.names()
    texts = [
        [
            f"{counted(count, 'row')}: {column}, {row}" if count else ""
            for column, count in zip(columns, counts[n].tolist(), strict=True)
        ]
        for n, row in enumerate(up.names())
    ]
    # The scale starts below zero, so that a bin of one row stands out from an empty one.
    strength = np.where(counts, np.sqrt(counts / counts.max()), np.nan)
    grid = {"x": across.edges, "y": up.edges, "xgap": 0, "ygap": 0}
    return figures.heatmap(strength, -0.2, 1) | grid | figures.hover_text(texts)


def _axes(across: _Bins, up: _Bins) -> figures.Spec:
    return {"xaxis": across.axis(), "yaxis": up.axis(), "showlegend": False}


def _against_true(true: np.ndarray, predicted: np.ndarray) -> Chart:
    across, up = _Bins("True", true), _Bins("Predicted", predicted)
    ends = across.edges[[0, -1]].tolist()
    traces = [_density(across, true, up, predicted), figures.reference_line(ends, ends)]
    caption = "A perfect model would put every row on the dotted line."
    return Chart("Predicted against true", caption, traces, _axes(across, up), "third")


def _along_predictions(predicted: np.ndarray, errors: np.ndarray) -> Chart:
    across, up = _Bins("Predicted", predicted), _Bins(_ERROR, errors)
    count = int(np.clip(len(errors) // _ROWS_PER_MEDIAN, 1, _MOST_MEDIANS))
    groups = np.array_split(np.argsort(predicted), count)
    # Each median is drawn at the middle of a bin, since its own prediction is some row's.
    x = across.middles[across.places(np.array([np.median(predicted[rows]) for rows in groups]))]
    y = [float(f"{np.median(errors[rows]):.3g}") for rows in groups]
    traces = [
        _density(across, predicted, up, errors),
        figures.reference_line(across.edges[[0, -1]].tolist(), [0, 0]),
        figures.line(x, y, "", figures.INK, width=2)
        | {"mode": "lines+markers", "hoverinfo": "skip"},
    ]
    caption = "The solid line is the median error. Away from zero, it shows a bias."
    return Chart("Residuals", caption, traces, _axes(across, up), "third")


def _histogram(errors: np.ndarray, colour: str) -> Chart:
    bins = _Bins(_ERROR, errors)
    counts = np.bincount(bins.places(errors), minlength=len(bins.middles)).tolist()
    texts = [f"{counted(n, 'row')}: {name}" for n, name in zip(counts, bins.names(), strict=True)]
    bars = {"type": "bar", "x": bins.middles, "y": counts, "marker": {"color": colour}}
    layout = {"xaxis": bins.axis(), "yaxis": figures.axis("Rows"), "showlegend": False}
    layout |= {"bargap": 0.08, "shapes": [figures.vertical_line(0)]}
    caption = "Right of the dotted line, the prediction is too high."
    traces = [bars | figures.hover_text(texts)]
    return Chart("Distribution of errors", caption, traces, layout, "third")
