"""With `--costs`: what each threshold would cost, and what the chosen one does."""

import numpy as np

from danetune.metrics import Labels, predict_classes
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures
from danetune.report.pages.blocks import Block, Chapter, Chart, Item, Table
from danetune.selection.diagnostics import cost_curve
from danetune.selection.entries import Entry, Saved
from danetune.tables.target import Costs

_POINTS = 100
# For a threshold this near to 0 the axis is logarithmic, and this near to 1 it shows only that end.
_LOW_THRESHOLD = 0.03


def decisions(subject: Subject) -> Chapter | None:
    target = subject.table.target
    if not (target.costs and subject.entries):
        return None
    costs, labels = target.costs, subject.board.labels[subject.split]
    shown: list[Saved] = [e for e in subject.featured if subject.split in e.predictions]
    label = formatting.quoted(target.labels[target.positive or 0])
    lead = [
        f"Missing a {label} row costs {costs.fn:g}, and predicting {label} wrongly costs "
        f"{costs.fp:g}. The two are equal at a probability of {costs.threshold:.3g}.",
        f"The figures are for the {len(labels.y):,} {subject.split_name} rows. A curve's lowest "
        "point is partly luck, and would not be as low on new rows.",
    ]
    blocks: list[Block] = [_chart(subject, shown, labels, costs), _table(subject, shown, labels)]
    return Chapter("Costs", "The cost of decisions", lead, blocks)


def _chart(subject: Subject, shown: list[Saved], labels: Labels, costs: Costs) -> Chart:
    even, axis = costs.threshold, figures.axis("Threshold")
    thresholds = np.linspace(0, 1, _POINTS + 1)
    if even < _LOW_THRESHOLD:
        thresholds, axis = np.geomspace(even / 30, 1, _POINTS), axis | {"type": "log"}
    elif even > 1 - _LOW_THRESHOLD:
        thresholds = np.linspace(1 - 10 * (1 - even), 1, _POINTS + 1)
    traces, highest = [], 0.0
    for entry in shown:
        name, colour = subject.title(entry.name), subject.colour(entry.name)
        x = np.union1d(thresholds, chosen := entry.output.threshold or even)
        y = cost_curve(labels, entry.predictions[subject.split], costs, x)
        texts = [f"{name}: {b:.4g} a row at {a:.3g}" for a, b in zip(x, y, strict=True)]
        traces.append(figures.line(x, y, name, colour) | figures.hover_text(texts))
        at = int(x.searchsorted(chosen))
        dot = figures.dots([x[at]], [y[at]], name, colour, size=9) | figures.hover_text(texts[at])
        traces.append(dot | {"showlegend": False})
        # One end may be many times the other, which would flatten the part that matters.
        highest = max(highest, min(y.max(), 2 * max(min(y[0], y[-1]), y[at])))
    up = figures.axis("Cost per row", range=[0, 1.05 * highest or 1])
    layout = {"xaxis": axis, "yaxis": up, "showlegend": True}
    caption = "A dot marks the saved threshold. predict --threshold overrides it."
    return Chart("Cost against threshold", caption, traces, layout, "half", 310)


def _table(subject: Subject, shown: list[Saved], labels: Labels) -> Table:
    def row(name: Item, entry: Entry) -> list[Item]:
        predicted = entry.predictions[subject.split]
        flagged = predict_classes(predicted, labels.positive, entry.output.threshold)
        share = np.average(flagged == labels.positive, weights=labels.weights)
        cost = entry.scores[f"{subject.split}_cost"]
        return [name, formatting.share(float(share)), Item(formatting.to_places(cost, cost), cost)]

    rows = [row(subject.model_item(entry.name), entry) for entry in shown]
    rows.append(row(Item("No model"), subject.board.constant))
    caption = "With no model, every row gets the class that costs less."
    columns = ["Model", "Predicted positive", "Cost per row"]
    return Table("At the saved threshold", caption, columns, rows, "half")
