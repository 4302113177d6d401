"""When each fit ran and where, and the best score over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, groupby

import numpy as np

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures, scales
from danetune.report.pages.blocks import Chart
from danetune.report.summary import outcome
from danetune.runs.records import Fit

# A longer time with no fit running is a pause, as between a stop and a resume.
_PAUSE_SECONDS = 60.0
# One fit's last update and the next one's start are timed by different clocks.
_OVERLAP_SECONDS = 0.05
_MOST_BARS, _MOST_OUTLINED = 3000, 300


@dataclass(frozen=True)
class Timeline:
    """`starts` is by fit, in seconds from the first, with the pauses left out."""

    fits: Sequence[Fit]
    starts: dict[int, float]
    seconds: float
    paused: bool

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "Timeline":
        begun = sorted((fit.started, fit.number, fit) for fit in fits if fit.started)
        starts, origin, reached = {}, begun[0][0] if begun else 0.0, 0.0
        first = origin
        for started, number, fit in begun:
            if (idle := started - origin - reached) > _PAUSE_SECONDS:
                origin += idle
            starts[number] = started - origin
            reached = max(reached, starts[number] + fit.seconds)
        return cls([fit for *_, fit in begun], starts, reached, origin > first)

    @property
    def unit(self) -> tuple[float, str]:
        units = (3600.0, "Hours"), (60.0, "Minutes")
        return next((unit for unit in units if self.seconds > 4 * unit[0]), (1.0, "Seconds"))

    def axis(self) -> figures.Spec:
        title = f"{self.unit[1]} since the first fit began{', excluding pauses' * self.paused}"
        return figures.axis(title, range=[0, 1.01 * self.seconds / self.unit[0]])


def progress_chart(subject: Subject, timeline: Timeline) -> Chart | None:
    traces, unit = [], timeline.unit[0]
    for family, fits in subject.fits.items():
        if improvements := _improvements(subject, [fit for fit in fits if fit.competes], timeline):
            x, y = np.array([*improvements, (timeline.seconds, improvements[-1][1])]).T
            title, colour = subject.title(family), subject.colour(family)
            texts = [
                f"{title}: {subject.metric_title} {subject.score(score)} after "
                f"{formatting.duration(seconds)}"
                for seconds, score in zip(x, y, strict=True)
            ]
            line = figures.line(x / unit, y, title, colour, shape="hv")
            traces.append(line | figures.hover_text(texts))
    if not traces:
        return None
    # A fit's first steps score so badly that they would flatten all that follows.
    times = np.linspace(0, timeline.seconds / unit, 50)[1:]
    sampled = [t["y"][t["x"].searchsorted(times[times >= t["x"][0]], "right") - 1] for t in traces]
    span = scales.near_best(
        np.concatenate(sampled), [t["y"][-1] for t in traces], subject.metric.higher_is_better
    )
    score = figures.axis(f"Validation {subject.metric_title}", range=span)
    layout = {"xaxis": timeline.axis(), "yaxis": score, "showlegend": True}
    caption = "Each family's best so far. If the lines have gone flat, more time would add little."
    raw = ((entry.fit.valid, entry.scores["valid"]) for entry in subject.leaders)
    if any(subject.score(before) != subject.score(after) for before, after in raw):
        caption += " These scores are from before calibration."
    return Chart("The best score over time", caption, traces, layout)


def _improvements(
    subject: Subject, fits: Sequence[Fit], timeline: Timeline
) -> list[tuple[float, float]]:
    """The times at which a family's best score improved, and the new score."""
    loss, steps = subject.metric.loss, []
    best_loss, best_ended_at = np.inf, 0.0
    for fit in fits:
        if fit.status == "failed" or fit.valid is None or fit.number not in timeline.starts:
            continue
        start = timeline.starts[fit.number]
        # Most trials are no better than one that had already ended, and need not be read.
        if loss(fit.valid) < best_loss or start < best_ended_at:
            steps += [(start + point.seconds, point.score) for point in fit.curve]
        if loss(fit.valid) < best_loss:
            best_loss, best_ended_at = loss(fit.valid), start + fit.seconds
    improvements: list[tuple[float, float]] = []
    for at, score in sorted(steps):
        if np.isfinite(score) and (not improvements or loss(score) < loss(improvements[-1][1])):
            improvements.append((min(at, timeline.seconds), score))
    return improvements


def placement_chart(subject: Subject, timeline: Timeline) -> Chart | None:
    if not timeline.fits:
        return None
    lanes, places = _lanes(timeline)
    longest = sorted(timeline.fits, key=lambda fit: -fit.seconds)[:_MOST_BARS]
    traces, unit = [], timeline.unit[0]
    for family, group in groupby(sorted(longest, key=lambda f: f.family), lambda f: f.family):
        fits = list(group)
        marker = {
            "color": subject.colour(family),
            "opacity": [1 if fit.status in ("complete", "running") else 0.4 for fit in fits],
            "line": {"color": "var(--paper)", "width": int(len(longest) <= _MOST_OUTLINED)},
        }
        traces.append(
            {"type": "bar", "orientation": "h", "marker": marker, "width": 0.8}
            | {"name": subject.title(family)}
            | {"base": [round(timeline.starts[fit.number] / unit, 4) for fit in fits]}
            | {"x": [fit.seconds / unit for fit in fits], "y": [lanes[f.number] for f in fits]}
            | figures.hover_text([describe(subject, fit) for fit in fits])
        )
    depth = max(lanes.values()) + 1
    ticks, span = list(places.values()), [depth - 0.4, -0.6]
    layout = {
        "xaxis": timeline.axis(),
        "yaxis": figures.named_axis(list(places), tickvals=ticks, range=span),
        "barmode": "overlay",
        "showlegend": True,
    }
    caption = "A bar for each fit, by node and device. Pale ones were stopped early or failed."
    if len(longest) < len(timeline.fits):
        caption += f" These are the longest {len(longest):,} of {len(timeline.fits):,}."
    height = int(min(130 + 20 * depth, 760))
    return Chart("Where the fits ran", caption, traces, layout, height=height)


def describe(subject: Subject, fit: Fit) -> str:
    name, score = (
        formatting.fit_name(fit),
        subject.score(None if fit.kind == "refit" else fit.valid),
    )
    if fit.parent is not None:
        name += f" of {formatting.fit_name(subject.journal.fits[fit.parent])}"
    parts = [
        outcome(fit),
        subject.title(fit.family),
        score and f"{subject.metric_title} {score}",
        formatting.duration(fit.seconds),
    ]
    return f"{formatting.capitalised(name)}: {', '.join(filter(None, parts))}"


def _lanes(timeline: Timeline) -> tuple[dict[int, float], dict[str, float]]:
    """Each fit's lane, and the middle of each device's lanes. Fits in one lane do not overlap."""
    devices: dict[tuple[str, str], list[Fit]] = {}
    for fit in timeline.fits:
        devices.setdefault((fit.node, fit.device), []).append(fit)
    lanes, places, top = {}, {}, 0.0
    for where, fits in sorted(devices.items()):
        free_at: dict[int, float] = {}
        for fit in fits:
            start = timeline.starts[fit.number]
            lane = next(n for n in count() if free_at.get(n, 0) <= start + _OVERLAP_SECONDS)
            free_at[lane], lanes[fit.number] = start + fit.seconds, top + lane
        places[" ".join(where)] = top + (len(free_at) - 1) / 2
        top += len(free_at) + 0.5
    return lanes, places
