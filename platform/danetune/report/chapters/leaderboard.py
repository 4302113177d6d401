"""The leaderboard, which of its differences are noise, and what a score costs in speed and size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from danetune.report.bounds import cost_of_bounds, unbounded_entry
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.omissions import omissions
from danetune.report.pages import figures, scales
from danetune.report.pages.blocks import Block, Chapter, Chart, Item, Notes, Table, Width
from danetune.report.provenance import student_or_direct, validation_notes
from danetune.report.summary import caveats
from danetune.selection.entries import Ensemble, Entry, Leader, Saved
from danetune.selection.leaderboard import Leaderboard

_FEW = 6


@dataclass(frozen=True)
class _Cost:
    name: str
    unit: str
    better_side: str
    write: Callable[[float], str]
    measure: Callable[[Leaderboard, Saved], float]


_COSTS = (
    _Cost(
        "speed",
        "Rows per second",
        "right",
        formatting.rounded,
        lambda _, entry: entry.rows_per_second,
    ),
    _Cost("size", "Size", "left", formatting.size, Leaderboard.size),
)


def leaderboard(subject: Subject) -> Chapter | None:
    if not subject.leaders:
        return None
    blocks: list[Block] = [_table(subject)]
    others = [entry for entry in subject.leaders if entry not in subject.featured]
    notes = [
        note
        for entry in subject.leaders
        if (
            note := student_or_direct(
                subject.board, entry, subject.title(entry.name), subject.score
            )
        )
    ]
    notes += validation_notes([subject.ensemble]) if subject.ensemble else []
    notes += caveats(subject.board, others)
    notes += omissions(subject.board, subject.title)
    if notes:
        blocks.append(Notes("About these models", "", notes))
    scored = [entry for entry in subject.entries if subject.gap(entry)]
    if len(scored) > 1:
        blocks += [
            _gap_chart(subject, scored),
            *(_cost_chart(subject, scored, cost) for cost in _COSTS),
        ]
    lead = [
        f"{'The ensemble, and then each' if subject.ensemble else 'Each'} family's best model, "
        "ordered by validation score."
        + " Those that only teach come last."
        * (not subject.leaders[-1].ships),
        *cost_of_bounds(subject.board),
        f"The score is {subject.metric_title}: {formatting.metric_meaning(subject.metric)}.",
        f"{formatting.capitalised(subject.direction)}.",
        "Prediction speed was timed on one batch during the search.",
    ]
    return Chapter("Models", "How the models compare", lead, blocks)


def _table(subject: Subject) -> Table:
    entries = [*subject.entries, unbounded_entry(subject.board), subject.board.constant]
    rows = [_row(subject, entry) for entry in entries if entry]
    columns = [name for name in rows[0] if any(row.get(name, Item()).text for row in rows)]
    cells = [[row.get(name, Item()) for name in columns] for row in rows]
    caption = formatting.REFITTED * any(entry.refitted for entry in subject.entries)
    return Table("", caption, columns, cells, fold=len(cells))


def _row(subject: Subject, entry: Entry) -> dict[str, Item]:
    chosen, interval = entry is subject.best, subject.interval(entry)
    refitted = isinstance(entry, Saved) and entry.refitted
    model = replace(subject.model_item(entry.name, "chosen" * chosen), tone="good")
    bounded = entry if isinstance(entry, Saved) and subject.board.is_bounded(entry) else None
    if bounded and not bounded.ships:
        model = subject.model_item(entry.name, "over a bound")
    elif isinstance(entry, Leader) and entry not in subject.shipped:
        model = subject.model_item(entry.name, "not shipped")
    row = {
        "Model": model,
        "Kind": Item(_kind(subject, entry)),
        "Validation": subject.validation_item(entry.scores["valid"], refitted=refitted),
        "Test": subject.score_item(entry.scores.get("test")),
        "95% interval": Item(interval, entry.scores["test_low"]) if interval else Item(),
        "Difference from chosen": Item(),
    }
    if not chosen and (gap := subject.gap(entry)):
        row["Difference from chosen"] = formatting.gap_item(
            subject.score(gap.difference, signed=True), gap
        )
    if isinstance(entry, Saved):
        row["Rows per second"] = Item(
            formatting.rounded(entry.rows_per_second), entry.rows_per_second
        )
        size = subject.board.size(entry)
        row["Size"] = Item(formatting.size(size), size)
        if bounded and (seconds := subject.board.footprints.of(bounded.members).seconds):
            row["One row"] = Item(f"{formatting.rounded(1000 * seconds)} ms", seconds)
        row["Time to fit"] = Item(formatting.duration(entry.seconds), entry.seconds)
    return row


def _kind(subject: Subject, entry: Entry) -> str:
    """Empty if every model is a single direct fit, which drops the column."""
    if isinstance(entry, Ensemble):
        return f"{len(entry.members)} models"
    if isinstance(entry, Leader) and not (entry.ships or subject.board.is_bounded(entry)):
        return "teacher"
    varied = subject.ensemble or any(leader.kind == "student" for leader in subject.leaders)
    return entry.kind if varied and isinstance(entry, Leader) else ""


def _gap_chart(subject: Subject, entries: Sequence[Saved]) -> Chart:
    traces, titles = [], [subject.title(entry.name) for entry in entries]
    for place, entry in enumerate(entries):
        gap, colour = subject.gap(entry), subject.colour(entry.name)
        assert gap
        middle, low, high = (
            subject.score(value, signed=True) for value in (gap.difference, gap.low, gap.high)
        )
        interval = f", 95% interval {low} to {high}" if low and entry is not subject.best else ""
        traces.append(
            figures.dots([gap.difference], [place], "", colour, size=10)
            | {"error_x": figures.error_bars(gap.difference, gap.low, gap.high, colour)}
            | figures.hover_text(f"{titles[place]}: difference {middle}{interval}")
        )
    layout = {
        "xaxis": figures.axis(f"Difference in {subject.split_name} {subject.metric_title}"),
        "yaxis": figures.top_down_axis(titles),
        "shapes": [figures.vertical_line(0)],
        "showlegend": False,
    }
    caption = "Paired 95% intervals. A difference whose interval crosses zero is within noise."
    width: Width = "third" if len(entries) <= _FEW else "full"
    return Chart("Difference from the chosen model", caption, traces, layout, width, 270)


def _cost_chart(subject: Subject, entries: Sequence[Saved], cost: _Cost) -> Chart:
    traces, ends, points, few = [], [], {}, len(entries) <= _FEW
    for entry in entries:
        title, colour = subject.title(entry.name), subject.colour(entry.name)
        points[title] = x, y = cost.measure(subject.board, entry), entry.scores[subject.split]
        trace = figures.dots([x], [y], "", colour, size=10)
        trace |= figures.hover_text(
            f"{title}: {subject.metric_title} {subject.score(y)}, "
            f"{cost.unit.lower()} {cost.write(x)}"
        )
        # Intervals keep noise from looking like a large gap. With many models they hide the labels.
        low, high = subject.board.resampled(entry, subject.split).interval() if few else (y, y)
        thin = figures.error_bars(y, low, high, colour) | {"thickness": 0.7, "width": 0}
        traces.append(trace | {"error_y": thin})
        ends += [y, low, high]
    letter = (0.034, 0.075) if few else (0.021, 0.05)
    layout = scales.labelled_points(points, scales.padded(ends), cost.write, letter)
    layout["xaxis"] |= figures.axis(cost.unit)
    layout["yaxis"] |= figures.axis(
        f"{formatting.capitalised(subject.split_name)} {subject.metric_title}"
    )
    corner = f"{'top' if subject.metric.higher_is_better else 'bottom'} {cost.better_side}"
    caption = f"The {corner} is best.{' Lines are 95% intervals.' * few}"
    width: Width = "third" if few else "half"
    return Chart(f"Score against {cost.name}", caption, traces, layout, width, 270 if few else 380)
