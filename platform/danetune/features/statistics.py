"""Target encoding of categories that never leaks a training row's own label.

Ordered statistics follow CatBoost (Prokhorenkova et al., 2018): rows are put in a random order, or
in time order, and a row's value is the mean label of the earlier rows of its level, smoothed toward
a prior. Here the order is split into 256 blocks, and each block is encoded from earlier blocks
only. That keeps the running sums small, and lets a row of any shard find its block.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from danetune.metrics import Labels
from danetune.tables.dataset import GROUP, ROW, TIME

Method = Literal["ordered", "leave_one_out"]
_BLOCKS = 256
_MAX_CLASSES = 8


class History:
    """Cumulative sums by key, over the ordered blocks. amounts: [rows, k]."""

    def __init__(self, keys: np.ndarray, blocks: np.ndarray, amounts: np.ndarray) -> None:
        self._cells, cell = np.unique(keys * (_BLOCKS + 1) + blocks, return_inverse=True)
        sums = np.stack([np.bincount(cell, amount) for amount in amounts.T], axis=1)
        self._running = np.concatenate([np.zeros_like(sums[:1]), sums.cumsum(axis=0)])

    def before(self, keys: np.ndarray, blocks: np.ndarray | int) -> np.ndarray:
        """The sums over each key's rows in strictly earlier blocks."""
        first = keys * (_BLOCKS + 1)
        # Searching in ascending order is several times quicker, sort included.
        order, ends = np.argsort(first + blocks), np.empty((2, len(keys)), np.int64)
        for end, cells in zip(ends, (first, first + blocks), strict=True):
            end[order] = self._cells.searchsorted(cells[order])
        return np.asarray(self._running.take(ends[1], axis=0) - self._running.take(ends[0], axis=0))


@dataclass(frozen=True)
class _Ordering:
    """A random order of the units (`salt`), their order in time (`times`), or no order.

    With no order, every row sees all the others, which is leave-one-out encoding.
    """

    salt: int | None = None
    times: np.ndarray | None = None

    def block_of(self, rows: pa.Table) -> np.ndarray:
        if self.times is not None:
            return np.asarray(self.times.searchsorted(rows[TIME].to_numpy(), "right"))
        if self.salt is None:
            return np.zeros(len(rows), np.int64)
        return hash_to_block(units(rows), self.salt)

    def history_end(self, rows: pa.Table) -> np.ndarray | int:
        """The first block that each row must not see."""
        return _BLOCKS if self.salt is None and self.times is None else self.block_of(rows)

    def includes_own_unit(self, rows: pa.Table) -> bool:
        """Whether a row's history can include its own unit, which must then be subtracted."""
        return self.salt is None and (self.times is None or GROUP in rows.column_names)


def units(rows: pa.Table) -> np.ndarray:
    """Each row's unit, whose labels it must not see: its group, or else the row itself."""
    return np.asarray(rows[GROUP if GROUP in rows.column_names else ROW].to_numpy())


def hash_to_block(ids: np.ndarray, salt: int) -> np.ndarray:
    """A pseudo-random block for each unit, by the SplitMix64 hash, so that no table is needed."""
    x = (ids.astype(np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((x >> np.uint64(32)) % np.uint64(_BLOCKS), dtype=np.int64)


def _orderings(rows: pa.Table, method: Method, permutations: int) -> list[_Ordering]:
    if TIME in rows.column_names:
        shares = np.arange(1, _BLOCKS) / _BLOCKS
        return [_Ordering(times=np.quantile(rows[TIME].to_numpy(), shares, method="lower"))]
    if method == "leave_one_out":
        return [_Ordering()]
    return [_Ordering(salt=salt) for salt in range(permutations)]


def statistics_per_column(classes: int, most: int = _MAX_CLASSES) -> int:
    return 1 if classes <= 2 else min(classes, most)


def centred_targets(labels: Labels, classes: int, most: int = _MAX_CLASSES) -> np.ndarray:
    """The targets, standardised: the value, or an indicator for each of the commonest classes."""
    if classes:
        counts = np.bincount(labels.y.astype(int), minlength=classes)
        commonest = np.argsort(-counts, kind="stable")[: statistics_per_column(classes, most)]
        targets = (labels.y[:, None] == commonest).astype(np.float64)
    else:
        targets = labels.y[:, None]
    centred = targets - np.average(targets, axis=0, weights=labels.weights)
    varies = np.ptp(targets, axis=0) > 0
    return np.where(varies, centred / np.where(varies, centred.std(axis=0), 1), 0)


class TargetStatistics:
    """The statistics of several columns, from training rows. codes: [rows, columns].

    Code 0, for rare and unseen levels, has no history, so its statistic is the overall mean.
    """

    def __init__(
        self,
        rows: pa.Table,
        codes: np.ndarray,
        classes: int,
        method: Method,
        permutations: int,
        prior_weight: float,
    ) -> None:
        labels = Labels.of(rows, None)
        weights = (labels.weights / labels.weights.mean())[:, None]
        amounts = np.hstack([weights, weights * centred_targets(labels, classes)])
        self.width = codes.shape[1] * statistics_per_column(classes)
        self._prior_weight = prior_weight
        self._orderings = _orderings(rows, method, permutations)
        self._unit_count = int(units(rows).max()) + 2
        self._histories: list[list[tuple[History, History | None]]] = []
        for ordering in self._orderings:
            blocks = ordering.block_of(rows)
            includes_own_unit = ordering.includes_own_unit(rows)
            self._histories.append(
                [
                    (
                        History(column, blocks, known := amounts * (column > 0)[:, None]),
                        History(self._unit_keys(column, rows), blocks, known)
                        if includes_own_unit
                        else None,
                    )
                    for column in codes.T.astype(np.int64)
                ]
            )

    @property
    def permutations(self) -> int:
        return len(self._orderings)

    def _unit_keys(self, codes: np.ndarray, rows: pa.Table) -> np.ndarray:
        return np.asarray(codes * self._unit_count + np.minimum(units(rows), self._unit_count - 1))

    def _mean(self, sums: np.ndarray) -> np.ndarray:
        return np.asarray(sums[:, 1:] / (sums[:, :1] + self._prior_weight))

    def tables(self, sizes: list[int]) -> list[np.ndarray]:
        """For new rows: each column's statistic by code, over all the training rows."""
        return [
            self._mean(history.before(np.arange(size), _BLOCKS))
            for (history, _), size in zip(self._histories[0], sizes, strict=True)
        ]

    def training(self, rows: pa.Table, codes: np.ndarray, permutation: int) -> np.ndarray:
        """For training rows: [rows, columns * k], each from the row's own history."""
        blocks = self._orderings[permutation].history_end(rows)
        parts = []
        pairs = zip(codes.T.astype(np.int64), self._histories[permutation], strict=True)
        for column, (history, unit_history) in pairs:
            sums = history.before(column, blocks)
            if unit_history is not None:
                sums -= unit_history.before(self._unit_keys(column, rows), blocks)
            parts.append(self._mean(sums))
        return np.hstack(parts)
