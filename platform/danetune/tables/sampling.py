"""Four ways to draw some of the rows that are left: by class, by group, by time, or by both."""

import numpy as np
from numpy.random import Generator

from danetune.tables.cells.text import Mask


def tally(codes: np.ndarray, rows: Mask, length: int) -> np.ndarray:
    """np.bincount of some rows, a run at a time: it would copy them all, at eight bytes a row."""
    runs = (slice(start, start + 2**20) for start in range(0, len(codes), 2**20))
    counts = (np.bincount(codes[run][rows[run]], minlength=length) for run in runs)
    return sum(counts, np.zeros(length, np.int64))


def by_class(pool: Mask, strata: np.ndarray, wanted: int, rng: Generator, *, each: bool) -> Mask:
    """The same share of each stratum, but never its last row. With `each`, at least one of each."""
    drawn = np.zeros(len(pool), bool)
    sizes = tally(strata, pool, strata.max() + 1)
    quotas = np.diff(np.round(sizes.cumsum() * (wanted / sizes.sum())), prepend=0).astype(int)
    quotas = np.minimum(np.maximum(quotas, each), sizes - 1)
    for stratum in np.flatnonzero(quotas > 0):
        members = np.flatnonzero(pool & (strata == stratum))
        # Shuffling in place holds the rows once; choosing among them would hold them twice.
        rng.shuffle(members)
        drawn[members[: quotas[stratum]]] = True
    return drawn


def by_group(
    pool: Mask, strata: np.ndarray, groups: np.ndarray, wanted: int, rng: Generator, *, each: bool
) -> Mask:
    """Whole groups, stratified by the rarest class that each holds."""
    sizes = tally(groups, pool, groups.max() + 1)
    by_size = np.argsort(tally(strata, pool, strata.max() + 1), kind="stable")
    rarity = np.argsort(by_size).astype(np.int16)
    rarest = np.full(len(sizes), len(rarity), np.int16)
    np.minimum.at(rarest, groups[pool], rarity[strata[pool]])
    chosen = np.zeros(len(sizes), bool)
    share, owed = wanted / sizes.sum(), 0.0
    for stratum in np.unique(rarest[sizes > 0]):
        members = rng.permutation(np.flatnonzero(rarest == stratum))
        owed += share * sizes[members].sum()
        # One very large group would overfill the draw, so such groups come last.
        members = members[np.argsort(sizes[members] > max(2 * owed, 1), kind="stable")]
        totals = np.concatenate([[0], sizes[members].cumsum()])
        least = int(each or not chosen.any())
        count = min(max(int(np.abs(totals - owed).argmin()), least), len(members) - 1)
        chosen[members[:count]] = True
        owed -= totals[count]
    return np.asarray(pool & chosen[groups])


def by_time(pool: Mask, times: np.ndarray, wanted: int) -> Mask:
    """The latest rows, cut between two different times as near to `wanted` as can be."""
    moments = times[pool]
    position = len(moments) - min(wanted, len(moments))
    moments.partition(position)
    later, since = pool & (times > moments[position]), pool & (times >= moments[position])
    few, many = int(later.sum()), int(since.sum())
    return np.asarray(later if many == len(moments) or 0 < few > 2 * wanted - many else since)


def by_time_and_group(
    pool: Mask, times: np.ndarray, groups: np.ndarray, wanted: int, rng: Generator
) -> tuple[Mask, Mask]:
    """The latest rows of some groups, and the rows that fit on neither side.

    A group with rows on both sides of the cut keeps one side's: that on which it has more, except
    where the draw would then be under a third of its size.
    """
    late = by_time(pool, times, wanted)
    sizes = tally(groups, pool, groups.max() + 1)
    late_sizes = tally(groups, late, len(sizes))
    shares = late_sizes / np.maximum(sizes, 1)
    order = np.lexsort((rng.random(len(sizes)), -shares))
    chosen = shares > 0.5
    chosen[order[: np.searchsorted(late_sizes[order].cumsum(), late.sum() / 3) + 1]] = late.any()
    return late & chosen[groups], pool & (late != chosen[groups])
