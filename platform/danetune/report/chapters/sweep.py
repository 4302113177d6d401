"""A sweep: the score by depth and width, and the cheapest network that is as good as the best."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures, scales
from danetune.report.pages.blocks import Block, Chapter, Chart, Item, Table, Width
from danetune.selection.cells import AXES, Cell, SweepResult
from danetune.settings import Value
from danetune.tables.wording import listed


def sweep(subject: Subject, result: SweepResult) -> Chapter:
    shortcuts = _values(result.cells, 2)
    width: Width = "third" if len(shortcuts) == 3 else "half"
    blocks: list[Block] = [
        *(_heat_map(subject, result, shortcut, width) for shortcut in shortcuts),
        *(_depth_curves(subject, result, shortcut, width) for shortcut in shortcuts),
        _against_work(subject, result),
        _cells(subject, result),
    ]
    lead = [
        "Depth counts a DANet's layers, and width the masks in each.",
        f"Each cell is its mean validation {subject.metric_title} over seeds.",
        f"Cells that differ by less than {subject.score(result.noise)} cannot be told apart.",
        "The one marked cheapest does the least work of those that are as good as the best.",
    ]
    return Chapter("Sweep", "How deep and how wide", lead, blocks)


def verdict(subject: Subject, result: SweepResult) -> str:
    best, cheapest = result.cells[0], result.cheapest
    shipped = tuple(subject.leaders[0].fit.params[axis] for axis in AXES)
    opening = f"It has {_called(shipped)}, the best cell of the sweep."
    if shipped != best.axes:
        opening = (
            f"It is the sweep's best single fit, of {_called(shipped)}. On average over seeds the "
            f"best cell is {_called(best.axes)}."
        )
    if cheapest is best:
        return f"{opening} No cheaper cell is within noise of that."
    return (
        f"{opening} The cheapest within noise of that is {_called(cheapest.axes)}, with "
        f"{cheapest.flops / best.flops:.0%} of its operations."
    )


def _called(values: Sequence[Value]) -> str:
    return listed(f"{axis} {value}" for axis, value in zip(AXES, values, strict=True))


def _values(cells: Sequence[Cell], axis: int) -> list[Value]:
    return sorted({cell.axes[axis] for cell in cells})


def _role(result: SweepResult, cell: Cell) -> str:
    return "best" if cell is result.cells[0] else "cheapest" if cell is result.cheapest else ""


def _heat_map(subject: Subject, result: SweepResult, shortcut: Value, width: Width) -> Chart:
    depths, widths = _values(result.cells, 0), _values(result.cells, 1)
    scores = np.full((len(widths), len(depths)), np.nan)
    texts = [[figures.Lines() for _ in depths] for _ in widths]
    for cell in result.cells:
        if cell.axes[2] == shortcut:
            row, column = widths.index(cell.axes[1]), depths.index(cell.axes[0])
            lines = filter(None, [subject.score(cell.valid), _role(result, cell)])
            scores[row, column], texts[row][column] = cell.valid, figures.Lines(lines)
    trace = figures.heat(scores, result.cells[-1].valid, result.cells[0].valid, texts)
    layout = {
        "xaxis": figures.named_axis(list(map(str, depths)), "Depth"),
        "yaxis": figures.named_axis(list(map(str, widths)), "Width"),
    }
    title, height = f"Depth by width, shortcut {shortcut}", max(70 + 48 * len(widths), 230)
    return Chart(title, "Darker is better.", [trace | {"hoverinfo": "skip"}], layout, width, height)


def _depth_curves(subject: Subject, result: SweepResult, shortcut: Value, width: Width) -> Chart:
    depths, traces = _values(result.cells, 0), []
    for masks, colour in zip(_values(result.cells, 1), cycle(figures.COLOURS)):
        own = [cell for cell in result.cells if cell.axes[1:] == (masks, shortcut)]
        own.sort(key=lambda cell: cell.axes[0])
        places = [depths.index(cell.axes[0]) for cell in own]
        spreads = {"array": [cell.spread for cell in own], "thickness": 1, "width": 3}
        traces.append(
            figures.line(places, [cell.valid for cell in own], f"width {masks}", colour)
            | {"mode": "lines+markers", "error_y": spreads | {"color": colour}}
        )
    ends = [cell.valid + sign * (cell.spread or 0) for cell in result.cells for sign in (-1, 1)]
    layout = {
        "xaxis": figures.named_axis(list(map(str, depths)), "Depth"),
        "yaxis": figures.axis(f"Validation {subject.metric_title}", range=scales.padded(ends)),
        "showlegend": True,
    }
    seeded = any(cell.spread is not None for cell in result.cells)
    caption = "Whiskers are the deviation over seeds." if seeded else "From one seed each."
    return Chart(f"Score by depth, shortcut {shortcut}", caption, traces, layout, width, 260)


def _against_work(subject: Subject, result: SweepResult) -> Chart:
    traces, best = [], result.cells[0]
    for shortcut, colour in zip(_values(result.cells, 2), figures.COLOURS, strict=False):
        own = [cell for cell in result.cells if cell.axes[2] == shortcut]
        x, y = [cell.flops for cell in own], [cell.valid for cell in own]
        traces.append(
            figures.dots(x, y, f"shortcut {shortcut}", colour, size=9)
            | {"mode": "markers+text", "text": [_role(result, cell) for cell in own]}
            | {"textposition": ["top center" if c is best else "middle left" for c in own]}
            | {"cliponaxis": False}
            | figures.hovering([_called(cell.axes) for cell in own])
        )
    band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    band |= {"y0": best.valid, "y1": best.valid + subject.metric.loss(result.noise)}
    work = scales.log_axis([cell.flops for cell in result.cells], formatting.rounded)
    layout = {
        "xaxis": work | figures.axis("Operations to predict one row"),
        "yaxis": figures.axis(f"Validation {subject.metric_title}"),
        "shapes": [band | {"fillcolor": "rgba(79,70,229,0.08)", "line": {"width": 0}}],
        "showlegend": True,
    }
    caption = "Cells in the shaded band are within noise of the best."
    return Chart("Score against work", caption, traces, layout)


def _cells(subject: Subject, result: SweepResult) -> Table:
    rows = []
    for cell in result.cells:
        depth, width, shortcut = cell.axes
        close = result.is_close(cell)
        role = _role(result, cell)
        standing = role or ("within noise" if close else "worse")
        rows.append(
            [
                *(formatting.count(float(value)) for value in (depth, width)),
                Item(str(shortcut)),
                formatting.count(cell.seeds),
                *map(subject.scored, (cell.valid, cell.spread, cell.test)),
                formatting.count(cell.flops),
                Item(formatting.duration(cell.seconds), cell.seconds),
                Item(badge=standing, tone="good" if role else "" if close else "bad"),
            ]
        )
    scores = ["Validation", "Deviation", "Test", "Operations", "Time to fit", "Standing"]
    return Table(
        "Every cell", "", [*map(formatting.capital, AXES), "Seeds", *scores], rows, fold=30
    )
