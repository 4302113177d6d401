"""A family's learning curves, and where ASHA stopped them."""

from collections.abc import Sequence

import numpy as np

from danetune.families.contract import RUNGS
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.timeline import describe
from danetune.report.pages import figures, scales
from danetune.report.pages.blocks import Block, Chart, Heading, Width
from danetune.runs.records import Fit

_MOST_CURVES, _MOST_POINTS = 50, 30


def learning_curves(subject: Subject) -> list[Block]:
    scored = {
        family: fits
        for family, trials in subject.trials.items()
        if (fits := [fit for fit in trials if fit.curve and fit.status != "failed"])
    }
    width: Width = "full" if len(scored) == 1 else "half" if len(scored) in (2, 4) else "third"
    charts = [_chart(subject, family, fits, width) for family, fits in scored.items()]
    caption = "One line per trial. The bold line is the best trial, saved at its best step."
    if any(fit.cause == "asha" for fit in subject.journal.trials):
        caption += " A cross marks a trial that ASHA stopped, at one of the dotted lines."
    return [Heading("Learning curves", caption), *charts] if charts else []


def _chart(subject: Subject, family: str, fits: Sequence[Fit], width: Width) -> Chart:
    ordered = sorted(fits, key=lambda fit: subject.metric.loss(fit.valid or 0.0))
    best, *others = plotted = [ordered[place] for place in _evenly(len(ordered), _MOST_CURVES)]
    stopped = [fit for fit in others if fit.cause == "asha"]
    rest, colour = [fit for fit in others if fit.cause != "asha"], subject.colour(family)
    traces = [
        _lines(stopped, figures.PALE, 1),
        _lines(rest, colour, 1) | {"opacity": 0.4},
        _ends(subject, rest, colour, size=4, opacity=0.6),
        _ends(subject, stopped, figures.INK, size=6, symbol="x-thin-open"),
        _lines([best], colour, 2.8),
        _ends(subject, [best], colour, size=8),
    ]
    scores = np.array([fit.curve[-1].score for fit in plotted])
    kept = [best.valid or scores[0], *(point.score for point in best.curve[len(best.curve) // 4 :])]
    span = scales.near_best(scores, kept, subject.metric.higher_is_better)
    start = np.clip(min(_progress(fit)[0] for fit in plotted), 0.004, 0.08)
    # A log axis, because boosters often converge within a few percent of their planned rounds.
    plan = {"type": "log", "range": [np.log10(start), 0.04], "tickformat": ".0%"}
    layout = {
        "xaxis": figures.axis("Share of planned training", tickvals=[0.01, *RUNGS, 1], **plan),
        "yaxis": figures.axis(f"Validation {subject.metric_title}", range=span),
        "shapes": [figures.vertical_line(rung) for rung in RUNGS if stopped],
        "showlegend": False,
    }
    sample = f"{len(plotted)} of its {len(fits):,} trials, from best to worst."
    caption = sample if len(plotted) < len(fits) else ""
    return Chart(subject.title(family), caption, traces, layout, width, 240)


def _evenly(count: int, most: int) -> list[int]:
    return list(np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int)))


def _progress(fit: Fit) -> list[float]:
    """A fit that converges early records a progress of 1. Its line ends at the work it did."""
    shares = [point.progress for point in fit.curve]
    if len(shares) > 1 and fit.status == "complete":
        shares[-1] = min(shares[-2] * fit.curve[-1].work / max(fit.curve[-2].work, 1), 1.0)
    return shares


def _lines(fits: Sequence[Fit], colour: str, width: float) -> figures.Spec:
    """One trace for them all, which a browser draws many times faster than one each."""
    x: list[float | None] = []
    y: list[float | None] = []
    for fit in fits:
        places, shares = _evenly(len(fit.curve), _MOST_POINTS), _progress(fit)
        x += [*(round(shares[place], 4) for place in places), None]
        y += [*(fit.curve[place].score for place in places), None]
    return figures.line(x, y, "", colour, width=width) | {"hoverinfo": "skip"}


def _ends(subject: Subject, fits: Sequence[Fit], colour: str, **style: object) -> figures.Spec:
    x, y = [_progress(fit)[-1] for fit in fits], [fit.curve[-1].score for fit in fits]
    texts = [describe(subject, fit) for fit in fits]
    return figures.dots(x, y, "", colour, **style) | figures.hover_text(texts)
