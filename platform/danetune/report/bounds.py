"""What `--max-size` and `--max-latency` left out, and what that cost, in sentences."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from danetune.report.chapters.formatting import error_sentence
from danetune.report.sheets import Cell
from danetune.runs.bounds import Bounds, Footprint
from danetune.runs.journal import Journal
from danetune.selection.entries import UNBOUNDED, Ensemble, Leader, Saved
from danetune.selection.gaps import gap
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import IN_MEMORY

COLUMNS = ("bundle_bytes", "latency_ms", "over")


def bound_cells(board: Leaderboard, entry: Saved) -> dict[str, Cell]:
    """Empty with no bounds, and for a family that never ships."""
    if not board.is_bounded(entry):
        return {}
    footprint, over = board.footprints.of(entry.members), board.footprints.excess(entry.members)
    milliseconds = footprint.seconds and round(1000 * footprint.seconds, 3)
    return dict(zip(COLUMNS, (footprint.bytes, milliseconds, over), strict=True))


def unbounded_entry(board: Leaderboard) -> Leader | Ensemble | None:
    """A further row for the leaderboard: the model that the bounds kept from being the best."""
    entry = board.unbounded()
    if entry is None or entry.key in (listed.key for listed in board.listed()):
        return None
    return replace(entry, name=UNBOUNDED, ships=False)


def cost_of_bounds(board: Leaderboard) -> Iterator[str]:
    """How `models/best` keeps them, and how it compares with the best that is not held to them."""
    if not ((bounds := board.shipping.bounds) and (entries := board.entries())):
        return
    best, footprints = entries[0], board.footprints
    yield f"Every model that ships keeps {bounds}. models/best takes {footprints.of(best.members)}."
    if (unbounded := board.unbounded()) is None:
        yield "The run's best model needed no more, so nothing was given up."
        return
    split = "test" if "test" in best.scores and "test" in unbounded.scores else "valid"
    taken = footprints.of(unbounded.members)
    sentences = [f"Unbounded, the best model of the same fits would take about {taken}."]
    metric, difference = board.journal.metric, gap(board, best, unbounded, split)
    sentences.append(error_sentence(metric, best, unbounded, split, ("models/best", "that model")))
    if difference and difference.verdict == "within noise":
        sentences.append("The difference is within noise.")
    yield " ".join(filter(None, sentences))


def over_bounds(board: Leaderboard, title: Callable[[str], str] = str) -> Iterator[str]:
    """The families that have no model within the bounds, or else the nearest that the run came."""
    footprints, bounds, journal = board.footprints, board.shipping.bounds, board.journal
    if nearest := board.nearest():
        footprint = footprints.of(nearest.members)
        yield (
            f"No model keeps {bounds}. The nearest, a {title(nearest.name)} model, takes "
            f"{footprint}. {_way_out(journal, footprint)}"
        )
        return
    for entry in board.teachers():
        if board.is_bounded(entry):
            yield (
                f"No {title(entry.name)} model is within the bounds, so none is shipped. The best "
                f"takes {footprints.excess(entry.members)}."
            )


def _way_out(journal: Journal, footprint: Footprint) -> str:
    """`danetune resume` cannot read a table that was given in Python."""
    settings = journal.info.settings
    bounds = Bounds.of(settings)
    if any(IN_MEMORY in (table.table, table.valid, table.test) for table in settings.tables):
        keys = ", ".join(f"{name}={figure!r}" for name, figure in bounds.over(footprint).items())
        return (
            f"Call again with {keys}, or any looser bound. If the run's folder was kept, give that "
            "as `out` with resume=True, and no fit is lost."
        )
    run = journal.folder.parent if journal.info.in_job else journal.folder
    return (
        f"Nothing is lost: `danetune resume {shlex.quote(run.location)} "
        f"{bounds.admitting(footprint)}` delivers it, and any other bound may be given."
    )
