"""How often the true value lies between a model's quantiles, and how far apart they are."""

import math
from collections.abc import Sequence

import numpy as np

from danetune.metrics import Labels
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages.blocks import Chapter, Item, Table
from danetune.selection.conformal import coverage, stated_coverage
from danetune.selection.entries import Saved
from danetune.selection.intervals import units
from danetune.tables.dataset import TIME

_PARTS = ("lowest", "second", "middle", "fourth", "highest")
_PERIODS = ("earliest", "second", "middle", "fourth", "latest")
_MIN_SLICE_ROWS = 10


def ranges(subject: Subject) -> Chapter | None:
    if not (levels := subject.table.target.objective.quantiles) or not subject.leaders:
        return None
    shown = [entry for entry in subject.featured if subject.split in entry.predictions]
    stated, labels = stated_coverage(levels), subject.board.labels[subject.split]
    span = f"between the {levels[0]:g} and {levels[-1]:g} quantiles"
    span = span if len(levels) > 1 else f"at or below the {levels[0]:g} quantile"
    noise = 2 * math.sqrt(stated * (1 - stated) / units(labels)[1])
    lead = [
        f"{stated:.0%} of rows should lie {span}. On the {len(labels.y):,} {subject.split_name} "
        f"rows, chance alone moves that by up to {100 * noise:.1f} points.",
        "The quantiles were calibrated on the validation rows. That holds their coverage over all "
        "rows, but not within each slice. It is higher where many values are equal.",
    ]
    blocks = [_by_slice(subject, entry, labels) for entry in shown]
    return Chapter(
        "Ranges", "Prediction ranges", lead, [*blocks, _by_level(subject, shown, labels)]
    )


def _slices(subject: Subject, predicted: np.ndarray) -> dict[str, np.ndarray]:
    rows, slices = subject.board.rows[subject.split], {"All rows": np.arange(len(predicted))}
    keys = {"fifth by prediction": (_PARTS, predicted[:, 0])}
    if TIME in rows.column_names:
        keys["fifth by time"] = _PERIODS, rows[TIME].to_numpy()
    for what, (names, key) in keys.items() if len(rows) >= len(_PARTS) * _MIN_SLICE_ROWS else ():
        parts = np.array_split(np.argsort(key, kind="stable"), len(names))
        slices |= {f"{n.title()} {what}": part for n, part in zip(names, parts, strict=True)}
    return slices


def _by_slice(subject: Subject, entry: Saved, labels: Labels) -> Table:
    predicted, rows = entry.predictions[subject.split], []
    overall = coverage(labels, predicted)
    for title, chosen in _slices(subject, predicted).items():
        own = coverage(labels[chosen], predicted[chosen])
        cells: list[Item | str] = [title, formatting.count(len(chosen))]
        cells.append(formatting.share(own["coverage"]))
        if "width" in own:
            cells.append(Item(formatting.to_places(own["width"], overall["width"]), own["width"]))
        rows.append(cells)
    columns = ["Slice", "Rows", "Coverage", "Mean width"][: len(rows[0])]
    return Table(f"Coverage of {subject.name_in_sentence(entry)}", "", columns, rows, "half")


def _by_level(subject: Subject, shown: Sequence[Saved], labels: Labels) -> Table:
    shares = [
        np.average(labels.y[:, None] <= e.predictions[subject.split][:, 1:], 0, labels.weights)
        for e in shown
    ]
    rows = [
        [Item(f"{level:g}", level), *(formatting.share(own[place]) for own in shares)]
        for place, level in enumerate(subject.table.target.objective.quantiles)
    ]
    columns = ["Quantile", *(subject.title(entry.name) for entry in shown)]
    return Table("Each quantile", "The share of rows at or below it.", columns, rows, "half")
