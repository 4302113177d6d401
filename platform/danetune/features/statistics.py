"""Target statistics of categories that never show a training row its own label.

Ordered statistics follow CatBoost (Prokhorenkova et al., 2018): rows are put on a timeline, and a
row's value is the mean label of the earlier rows of its level, pulled toward a prior. The timeline
here has a fixed number of moments, so a history stays small and any row of any shard can be placed
on it. Rows of one moment do not see each other.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from danetune.metrics import Labels
from danetune.tables.dataset import GROUP, ROW, TIME

Method = Literal["ordered", "leave_one_out"]
_MOMENTS = 256
_MOST_CLASSES = 8


class History:
    """Running sums by key and moment. amounts: [rows, k]."""

    def __init__(self, keys: np.ndarray, moments: np.ndarray, amounts: np.ndarray) -> None:
        self._cells, cell = np.unique(keys * (_MOMENTS + 1) + moments, return_inverse=True)
        sums = np.stack([np.bincount(cell, amount) for amount in amounts.T], axis=1)
        self._running = np.concatenate([np.zeros_like(sums[:1]), sums.cumsum(axis=0)])

    def before(self, keys: np.ndarray, moments: np.ndarray | int) -> np.ndarray:
        """The sums over each key's rows at strictly earlier moments."""
        first = keys * (_MOMENTS + 1)
        # Searching in ascending order is several times quicker, sort included.
        order, ends = np.argsort(first + moments), np.empty((2, len(keys)), np.int64)
        for end, cells in zip(ends, (first, first + moments), strict=True):
            end[order] = self._cells.searchsorted(cells[order])
        return np.asarray(self._running.take(ends[1], axis=0) - self._running.take(ends[0], axis=0))


@dataclass(frozen=True)
class _Timeline:
    """A random order of the groups (or rows), their order in time, or none at all."""

    salt: int | None = None
    times: np.ndarray | None = None

    def written(self, rows: pa.Table) -> np.ndarray:
        if self.times is not None:
            return np.asarray(self.times.searchsorted(rows[TIME].to_numpy(), "right"))
        if self.salt is None:
            return np.zeros(len(rows), np.int64)
        return _scatter(_units(rows), self.salt)

    def read(self, rows: pa.Table) -> np.ndarray | int:
        return _MOMENTS if self.salt is None and self.times is None else self.written(rows)

    def meets_itself(self, rows: pa.Table) -> bool:
        """Whether a row's history can hold its own unit, which must then be taken out of it."""
        return self.salt is None and (self.times is None or GROUP in rows.column_names)


def _units(rows: pa.Table) -> np.ndarray:
    """What a row must not learn from: its group, or itself."""
    return np.asarray(rows[GROUP if GROUP in rows.column_names else ROW].to_numpy())


def _scatter(units: np.ndarray, salt: int) -> np.ndarray:
    """A moment for each unit, by SplitMix64's mixing, so that it needs no table of the units."""
    x = (units.astype(np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((x >> np.uint64(32)) % np.uint64(_MOMENTS), dtype=np.int64)


def _timelines(rows: pa.Table, method: Method, permutations: int) -> list[_Timeline]:
    if TIME in rows.column_names:
        shares = np.arange(1, _MOMENTS) / _MOMENTS
        return [_Timeline(times=np.quantile(rows[TIME].to_numpy(), shares, method="lower"))]
    if method == "leave_one_out":
        return [_Timeline()]
    return [_Timeline(salt=salt) for salt in range(permutations)]


def statistics_per_column(classes: int) -> int:
    return 1 if classes <= 2 else min(classes, _MOST_CLASSES)


def centred_targets(labels: Labels, classes: int) -> np.ndarray:
    """What is averaged, less its prior: the value, or a flag for each of the commonest classes."""
    if classes:
        counts = np.bincount(labels.y.astype(int), minlength=classes)
        shown = np.argsort(-counts, kind="stable")[: statistics_per_column(classes)]
        targets = (labels.y[:, None] == shown).astype(np.float64)
    else:
        targets = labels.y[:, None]
    centred = targets - np.average(targets, axis=0, weights=labels.weights)
    varies = np.ptp(targets, axis=0) > 0
    return np.where(varies, centred / np.where(varies, centred.std(axis=0), 1), 0)


class TargetStatistics:
    """The statistics of several columns, from training rows. codes: [rows, columns]."""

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
        self._timelines = _timelines(rows, method, permutations)
        self._unit_count = int(_units(rows).max()) + 2
        self._histories: list[list[tuple[History, History | None]]] = []
        for timeline in self._timelines:
            moments = timeline.written(rows)
            meets_itself = timeline.meets_itself(rows)
            self._histories.append(
                [
                    (
                        History(column, moments, amounts),
                        History(self._own(column, rows), moments, amounts)
                        if meets_itself
                        else None,
                    )
                    for column in codes.T.astype(np.int64)
                ]
            )

    @property
    def permutations(self) -> int:
        return len(self._timelines)

    def _own(self, codes: np.ndarray, rows: pa.Table) -> np.ndarray:
        return np.asarray(codes * self._unit_count + np.minimum(_units(rows), self._unit_count - 1))

    def _mean(self, sums: np.ndarray) -> np.ndarray:
        return np.asarray(sums[:, 1:] / (sums[:, :1] + self._prior_weight))

    def tables(self, sizes: list[int]) -> list[np.ndarray]:
        """For new rows: each column's statistic by code, over all the training rows."""
        return [
            self._mean(history.before(np.arange(size), _MOMENTS))
            for (history, _), size in zip(self._histories[0], sizes, strict=True)
        ]

    def training(self, rows: pa.Table, codes: np.ndarray, permutation: int) -> np.ndarray:
        """For training rows: [rows, columns * k], each from the row's own history."""
        moments = self._timelines[permutation].read(rows)
        parts = []
        pairs = zip(codes.T.astype(np.int64), self._histories[permutation], strict=True)
        for column, (history, own) in pairs:
            sums = history.before(column, moments)
            if own is not None:
                sums -= own.before(self._own(column, rows), moments)
            parts.append(self._mean(sums))
        return np.hstack(parts)
