"""How long a fit is expected to take, from the records of fits like it."""

import math

from danetune.runs.records import Fit
from danetune.scheduling.config import PolicyConfig
from danetune.selection.bags import model_of
from danetune.tables.dataset import TableInfo


def whole_seconds(fit: Fit) -> float:
    """What the fit took, or would have taken if ASHA had not stopped it."""
    return fit.seconds / (fit.curve[-1].progress if fit.cause == "asha" else 1)


def training_seconds(fit: Fit) -> float:
    """The same without what came before its first step, such as imports."""
    first, last = fit.curve[0], fit.curve[-1]
    if last.work == first.work:
        return whole_seconds(fit)
    rate = (last.seconds - first.seconds) / (last.work - first.work)
    return rate * last.work * whole_seconds(fit) / fit.seconds


def full_fit_seconds(sampled: Fit, table: TableInfo) -> float:
    return training_seconds(sampled) * table.train_rows / (sampled.rows or table.train_rows)


def refit_work(parent: Fit, table: TableInfo) -> float:
    """The parent's best number of batches or trees, grown by the validation rows' share."""
    return (1 + table.valid_rows / table.train_rows) * float(model_of(parent).facts["best_work"])


def refit_seconds(parent: Fit, table: TableInfo) -> float:
    return parent.seconds * refit_work(parent, table) / parent.curve[-1].work


def row_seconds(fit: Fit) -> float:
    """To predict one row."""
    return 1 / model_of(fit).rows_per_second


def learnable_rows(table: TableInfo, seconds: float, config: PolicyConfig) -> float:
    outputs = math.sqrt(max(len(table.target.counts) - 1, 1))
    cells = config.row_overhead_cells + len(table.features.columns) * outputs
    return config.learned_cells_per_second * seconds / cells


def encodable_rows(table: TableInfo, seconds: float, config: PolicyConfig) -> float:
    cells = config.row_overhead_cells + len(table.features.columns)
    return config.encoded_cells_per_second * seconds / cells
