"""A sweep: the score by depth and width, and the cheapest network that is as good as the best."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures, scales
from danetune.report.pages.blocks import Block, Chapter, Chart, Item, Table, Tone, Width
from danetune.report.sweeps import bundles, cell_name, roles
from danetune.runs.cells import AXES
from danetune.selection.cells import Cell, SweepResult
from danetune.settings import Value


def sweep(subject: Subject, result: SweepResult) -> Chapter:
    shortcuts = _values(result.cells, 2)
    width: Width = "third" if len(shortcuts) == 3 else "half"
    blocks: list[Block] = [
        *(_heat_map(subject, result, shortcut, width) for shortcut in shortcuts),
        *(_depth_curves(subject, result, shortcut, width) for shortcut in shortcuts),
        _against_operations(subject, result),
        _cells(subject, result),
    ]
    lead = [
        "Depth is the number of layers in a DANet, and width the number of masks in each layer.",
        f"Each cell of the grid shows the mean validation {subject.metric_title} over seeds.",
        f"Cells that differ by less than {subject.score(result.noise)} are within noise.",
        "The cell marked cheapest needs the fewest operations of those within noise of the best.",
    ]
    return Chapter("Sweep", "How deep and how wide", lead, blocks)


def _hover(subject: Subject, cell: Cell) -> str:
    return (
        f"{formatting.capitalised(cell_name(cell.axes))}: {subject.metric_title} "
        f"{subject.score(cell.valid)}, {cell.flops:,} operations"
    )


def _values(cells: Sequence[Cell], axis: int) -> list[Value]:
    return sorted({cell.axes[axis] for cell in cells})


def _role(result: SweepResult, cell: Cell) -> str:
    return ", ".join(roles(result, cell))


def _heat_map(subject: Subject, result: SweepResult, shortcut: Value, width: Width) -> Chart:
    depths, widths = _values(result.cells, 0), _values(result.cells, 1)
    scores = np.full((len(widths), len(depths)), np.nan)
    texts = [[figures.Lines() for _ in depths] for _ in widths]
    hovers = [["" for _ in depths] for _ in widths]
    for cell in result.cells:
        if cell.axes[2] == shortcut:
            row, column = widths.index(cell.axes[1]), depths.index(cell.axes[0])
            lines = filter(None, [subject.score(cell.valid), _role(result, cell)])
            scores[row, column], texts[row][column] = cell.valid, figures.Lines(lines)
            hovers[row][column] = _hover(subject, cell)
    trace = figures.heatmap(scores, result.cells[-1].valid, result.cells[0].valid, texts)
    layout = {
        "xaxis": figures.named_axis(list(map(str, depths)), "Depth"),
        "yaxis": figures.named_axis(list(map(str, widths)), "Width"),
    }
    title, height = f"Depth by width, shortcut {shortcut}", max(70 + 48 * len(widths), 230)
    traces = [trace | figures.hover_text(hovers)]
    return Chart(title, "A stronger colour is better.", traces, layout, width, height)


def _depth_curves(subject: Subject, result: SweepResult, shortcut: Value, width: Width) -> Chart:
    depths, traces = _values(result.cells, 0), []
    for masks, colour in zip(_values(result.cells, 1), cycle(figures.COLOURS)):
        cells = [cell for cell in result.cells if cell.axes[1:] == (masks, shortcut)]
        cells.sort(key=lambda cell: cell.axes[0])
        places = [depths.index(cell.axes[0]) for cell in cells]
        spreads = {"array": [cell.spread for cell in cells], "thickness": 1, "width": 3}
        traces.append(
            figures.line(places, [cell.valid for cell in cells], f"width {masks}", colour)
            | {"mode": "lines+markers", "error_y": spreads | {"color": colour}}
            | figures.hover_text([_hover(subject, cell) for cell in cells])
        )
    ends = [cell.valid + sign * (cell.spread or 0) for cell in result.cells for sign in (-1, 1)]
    layout = {
        "xaxis": figures.named_axis(list(map(str, depths)), "Depth"),
        "yaxis": figures.axis(f"Validation {subject.metric_title}", range=scales.padded(ends)),
        "showlegend": True,
    }
    seeded = any(cell.spread is not None for cell in result.cells)
    caption = "Error bars are the standard deviation over seeds." if seeded else "One seed each."
    return Chart(f"Score by depth, shortcut {shortcut}", caption, traces, layout, width, 260)


def _against_operations(subject: Subject, result: SweepResult) -> Chart:
    traces, best = [], result.best
    for shortcut, colour in zip(_values(result.cells, 2), figures.COLOURS, strict=False):
        cells = [cell for cell in result.cells if cell.axes[2] == shortcut]
        x, y = [cell.flops for cell in cells], [cell.valid for cell in cells]
        traces.append(
            figures.dots(x, y, f"shortcut {shortcut}", colour, size=9)
            | {"mode": "markers+text", "text": [_role(result, cell) for cell in cells]}
            | {"textposition": ["top center" if c is best else "middle left" for c in cells]}
            | {"cliponaxis": False}
            | figures.hover_text([_hover(subject, cell) for cell in cells])
        )
    band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    band |= {"y0": best.valid, "y1": best.valid + subject.metric.loss(result.noise)}
    work = scales.log_axis([cell.flops for cell in result.cells], formatting.rounded)
    layout = {
        "xaxis": work | figures.axis("Operations to predict one row"),
        "yaxis": figures.axis(f"Validation {subject.metric_title}"),
        "shapes": [band | {"fillcolor": "var(--shade-low)", "line": {"width": 0}}],
        "showlegend": True,
    }
    caption = "Cells in the shaded band are within noise of the best."
    return Chart("Score against operations", caption, traces, layout)


def _cells(subject: Subject, result: SweepResult) -> Table:
    rows = []
    for cell in result.cells:
        depth, width, shortcut = cell.axes
        close = result.is_close(cell)
        role = _role(result, cell)
        badge = role or ("within noise" if close else "worse")
        tone: Tone = "good" if role else "" if close else "bad"
        rows.append(
            [
                *(formatting.count(float(value)) for value in (depth, width)),
                Item(str(shortcut)),
                formatting.count(cell.seeds),
                *map(subject.score_item, (cell.valid, cell.spread, cell.test)),
                formatting.count(cell.flops),
                Item(formatting.duration(cell.seconds), cell.seconds),
                formatting.count(cell.fit.number),
                Item(badge=badge, tone=tone) if cell.ships else Item(badge="over a bound"),
                Item(bundles(subject.board, cell)),
            ]
        )
    scores = ["Validation", "Std. dev.", "Test", "Operations", "Time to fit"]
    columns = [*map(formatting.capitalised, AXES), "Seeds", *scores, "Trial", "Verdict", "Bundle"]
    caption = "Trial is the cell's best seed, which danetune export makes a bundle of."
    return Table("Every cell", caption, columns, rows, fold=30)
