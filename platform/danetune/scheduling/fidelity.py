"""Rows as a fidelity: how many a trial gets, and how many more a promoted configuration does."""

import math
from collections.abc import Mapping
from statistics import median

from danetune.runs.records import Fit
from danetune.scheduling import cost
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity
from danetune.scheduling.state import FamilySearch, TableState


def sample_rows(
    state: TableState, timeouts: Mapping[FamilySearch, float], config: PolicyConfig, *, grows: bool
) -> int | None:
    """The rows to search on, or None for all. It changes only by growing several times over."""
    info, counts = state.problem.table, state.problem.table.target.counts
    latest = state.fits.get(state.latest_trial)
    if latest and not (latest.rows and grows):
        return latest.rows
    major = [search for search in timeouts if search.family.time_weight >= 1] or timeouts
    learnable = info.train_rows * median(
        timeouts[s] / state.cost.training_seconds(s.space, s.space.portfolio[0], None, s.request)
        for s in major
    )
    rows = max(learnable / config.sample_reduction, config.min_sample_rows)
    if info.target.task == "binary" and counts:
        rows = max(rows, config.min_sample_class_rows * sum(counts) / min(counts))
    if info.train_rows <= max(config.min_row_ratio * learnable, config.sample_reduction * rows):
        return None
    if latest and latest.rows and rows < config.min_row_ratio * latest.rows:
        return latest.rows
    return round(rows)


def promoted_seconds(state: TableState, parent: Fit, rows: int | None) -> float:
    """To do as many epochs or rounds as the parent did, on these rows."""
    total = state.problem.table.train_rows
    return cost.training_seconds(parent) * (rows or total) / (parent.rows or total)


def promoted_rows(
    state: TableState,
    parent: Fit,
    seconds: float,
    capacity: Capacity,
    config: PolicyConfig,
    *,
    shrink: float = 1.0,
) -> int | None:
    """The most rows that it can encode, hold in memory and learn in the time, or None for all.

    `shrink` is by how many times its plan may be shortened.
    """
    family, total = state.searches[parent.family].family, state.problem.table.train_rows
    gpu, rows = bool(parent.gpus), total

    def affordable(rows: int) -> bool:
        return (
            state.cost.setup_seconds(family, rows) <= config.encoding_share * seconds
            and promoted_seconds(state, parent, rows) <= shrink * seconds
            and state.cost.memory_bytes(family, parent.params, rows, gpu=gpu)
            <= capacity.max_bytes(gpu=gpu)
        )

    while rows > (parent.rows or total) and not affordable(rows):
        rows = math.floor(rows / math.sqrt(config.min_row_ratio))
    return None if rows == total else rows
