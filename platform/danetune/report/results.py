"""The run folder's tables, from its records."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from danetune.report import bounds
from danetune.report.sheets import Cell, Sheet
from danetune.report.sweeps import bundles
from danetune.runs.cells import AXES, axes_of
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.selection.bags import Bag, model_of
from danetune.selection.cells import SweepResult
from danetune.selection.entries import Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.selection.ranks import ranks
from danetune.tables.dataset import EXPOSURE, GROUP, LABEL, ROW, WEIGHT

_TRIAL = ("trial", "family", "status", "cause", "valid", "seconds", "node", "gpus", "device")
_LEADERBOARD = (
    *("model", "family", "metric", "valid", "test", "fit_seconds", "rows_per_second", "bytes"),
    *("test_low", "test_high", "valid_log_loss", "test_log_loss", "valid_brier", "test_brier"),
    *("flops", "trial", "kind", "refitted", "members", "ships"),
)
_RANGES = ("valid_coverage", "test_coverage", "valid_width", "test_width")
_COSTS = ("valid_cost", "test_cost")
_SWEEP = (
    *(*AXES, "seed", "status", "epochs", "best_epoch"),
    *("valid", "test", "seconds", "flops", "trial"),
)


def _ended(journal: Journal) -> list[Fit]:
    return [fit for _, fit in sorted(journal.fits.items()) if fit.ended and fit.is_trial]


def _trial_row(fit: Fit) -> dict[str, Cell]:
    row: dict[str, Cell] = {name: getattr(fit, name) for name in (*_TRIAL[1:], "seed", "name")}
    valid = None if fit.status == "failed" else fit.valid
    return {
        **fit.params,
        **row,
        "trial": fit.number,
        "valid": valid,
        "seconds": round(fit.seconds, 2),
    }


def trials_sheet(journal: Journal) -> Sheet:
    fits = _ended(journal)
    parameters = dict.fromkeys(name for fit in fits for name in fit.params)
    named = ["name"] if journal.info.settings.fixed else []
    return Sheet([*_TRIAL, *parameters, "seed", *named], [_trial_row(fit) for fit in fits])


def sweep_sheet(journal: Journal) -> Sheet:
    """A fit that was cut short and has run again is replaced by the later one."""
    rows = []
    for fit in {(axes_of(fit), fit.seed): fit for fit in _ended(journal)}.values():
        rows.append(row := _trial_row(fit))
        if fit.model and fit.status != "failed":
            row |= {name: fit.model.facts[name] for name in ("best_epoch", "flops")}
            row["test"] = fit.model.test
    return Sheet(_SWEEP, rows)


def cells_sheet(board: Leaderboard, result: SweepResult) -> Sheet:
    rows = [
        dict(zip(AXES, cell.axes, strict=True))
        | {name: getattr(cell, name) for name in ("seeds", "valid", "spread", "test", "flops")}
        | {"seconds": round(cell.seconds, 1), "trial": cell.fit.number}
        | {"bundle": bundles(board, cell)}
        for cell in result.cells
    ]
    means = ("valid", "spread", "test", "seconds", "flops")
    return Sheet([*AXES, "seeds", *means, "trial", "bundle"], rows)


def trial_of(fit: Fit, fits: Mapping[int, Fit]) -> int | None:
    """The trial that it descends from. A student has none."""
    while not fit.is_trial and fit.parent is not None:
        fit = fits[fit.parent]
    return fit.number if fit.is_trial else None


def leaderboard_sheet(board: Leaderboard) -> Sheet:
    rows = []
    for entry in filter(None, [*board.listed(), bounds.unbounded_entry(board), board.constant]):
        row: dict[str, Cell] = {"model": entry.name, "family": entry.name, **entry.scores}
        if isinstance(entry, Leader | Ensemble):
            row |= {
                "fit_seconds": round(entry.seconds, 1),
                "rows_per_second": round(entry.rows_per_second),
                "bytes": entry.bytes,
                "kind": entry.kind,
                "refitted": entry.refitted,
                **bounds.bound_cells(board, entry),
            }
        if isinstance(entry, Leader):
            row |= {
                "flops": entry.model.facts.get("flops"),
                "trial": trial_of(entry.fit, board.journal.fits),
            }
        if isinstance(entry, Ensemble):
            shares = (f"{w:.3f} {b.base.family} x{len(b.delivered)}" for b, w in entry.blend)
            row["members"] = " + ".join(shares)
        row |= {"metric": board.journal.metric.name, "ships": entry.ships}
        rows.append({"refitted": False} | row)
    target = board.journal.table.target
    ranges = _RANGES if target.objective.quantiles else ()
    bounded = bounds.COLUMNS if board.shipping.bounds else ()
    return Sheet([*_LEADERBOARD, *ranges, *(_COSTS if target.costs else ()), *bounded], rows)


def members_sheet(ensemble: Ensemble, fits: Mapping[int, Fit]) -> Sheet:
    """A row for each configuration. `models` is the number of its fold models that are averaged."""
    rows: list[dict[str, Cell]] = [
        {
            "family": bag.base.family,
            "weight": round(weight, 3),
            "trial": trial_of(bag.base, fits),
            "kind": " ".join(_marks(bag)),
            "models": len(bag.delivered),
            "valid": model_of(bag.base).valid,
        }
        for bag, weight in ensemble.blend
    ]
    return Sheet(list(rows[0]), rows)


def _marks(bag: Bag) -> list[str]:
    marks = {"student": bag.base.kind == "student", "sample": bag.base.rows, "refit": bag.refitted}
    return [mark for mark, applies in marks.items() if applies]


def ranking_sheet(boards: Sequence[Leaderboard]) -> Sheet:
    """Families by their mean rank on validation scores. One with no model on a table is last."""
    scores = [
        {e.name: board.journal.metric.loss(e.scores["valid"]) for e in board.family_bests()}
        for board in boards
    ]
    families = dict.fromkeys(family for table in scores for family in table)
    names = [f"rank_{board.journal.table.name}" for board in boards]
    rows: list[tuple[Cell, ...]] = []
    losses = np.array([[table.get(family, np.inf) for table in scores] for family in families])
    for family, family_ranks in zip(families, ranks(losses), strict=True):
        rows.append((float(family_ranks.mean()), family, *family_ranks.tolist()))
    columns = ["mean_rank", "family", *names]
    ordered = [dict(zip(columns, row, strict=True)) for row in sorted(rows)]
    return Sheet(["family", "mean_rank", *names], ordered)


def scored_table(board: Leaderboard) -> pa.Table:
    """The validation and test rows, with all that is needed to compute each score again."""
    target = board.journal.table.target
    named = board.models() | {entry.name: entry for entry in board.teachers()}
    parts = []
    for split, rows in board.rows.items():
        columns = {
            "split": pa.repeat(split, len(rows)),
            "row": rows[ROW],
            "target": target.decode(rows[LABEL].to_numpy()),
        }
        columns |= {
            name.strip(): rows[name]
            for name in (WEIGHT, GROUP, EXPOSURE)
            if name in rows.schema.names
        }
        for name, entry in named.items():
            if split in entry.predictions:
                outputs = entry.output.columns(entry.predictions[split], target)
                columns |= {f"{name}.{column}": values for column, values in outputs.items()}
        parts.append(pa.table(columns))
    return pa.concat_tables(parts, promote_options="default")
