"""Select rows from a pool: stratified by class, with their copies, by group or by time."""

import numpy as np
from numpy.random import Generator

from danetune.tables.cells.text import Mask


def masked_bincount(codes: np.ndarray, rows: Mask, length: int) -> np.ndarray:
    """np.bincount(codes[rows]), in chunks: in one call it would copy 8 bytes for every row."""
    chunks = (slice(start, start + 2**20) for start in range(0, len(codes), 2**20))
    counts = (np.bincount(codes[chunk][rows[chunk]], minlength=length) for chunk in chunks)
    return sum(counts, np.zeros(length, np.int64))


def by_class(
    pool: Mask, strata: np.ndarray, size: int, rng: Generator, *, at_least_one: bool
) -> Mask:
    """A stratified sample of about `size` rows, which leaves every stratum a row in the pool.

    With `at_least_one`, a stratum whose share rounds to zero still gives one row.
    """
    selected = np.zeros(len(pool), bool)
    sizes = masked_bincount(strata, pool, strata.max() + 1)
    quotas = np.diff(np.round(sizes.cumsum() * (size / sizes.sum())), prepend=0).astype(int)
    quotas = np.minimum(np.maximum(quotas, at_least_one), sizes - 1)
    for stratum in np.flatnonzero(quotas > 0):
        members = np.flatnonzero(pool & (strata == stratum))
        # Shuffle in place: rng.choice would hold a second copy of the indices.
        rng.shuffle(members)
        selected[members[: quotas[stratum]]] = True
    return selected


def originals(pool: Mask, copy_of: np.ndarray) -> Mask:
    """The rows of the pool that are not a copy of another row in it."""
    is_own = copy_of == np.arange(len(pool), dtype=copy_of.dtype)
    return np.asarray(pool & (is_own | ~pool[copy_of]))


def with_copies(
    pool: Mask,
    strata: np.ndarray,
    copy_of: np.ndarray,
    size: int,
    rng: Generator,
    *,
    at_least_one: bool,
) -> Mask:
    """As `by_class`, but only originals are drawn, and each brings its copies."""
    drawn = originals(pool, copy_of)
    count = max(round(size * int(drawn.sum()) / max(int(pool.sum()), 1)), 1)
    chosen = by_class(drawn, strata, count, rng, at_least_one=at_least_one)
    return np.asarray(chosen | (pool & chosen[copy_of]))


def by_group(
    pool: Mask,
    strata: np.ndarray,
    groups: np.ndarray,
    size: int,
    rng: Generator,
    *,
    at_least_one: bool,
) -> Mask:
    """A sample of whole groups, stratified by the rarest class in each group."""
    sizes = masked_bincount(groups, pool, groups.max() + 1)
    by_size = np.argsort(masked_bincount(strata, pool, strata.max() + 1), kind="stable")
    rarity = np.argsort(by_size).astype(np.int16)
    rarest = np.full(len(sizes), len(rarity), np.int16)
    np.minimum.at(rarest, groups[pool], rarity[strata[pool]])
    chosen = np.zeros(len(sizes), bool)
    share, shortfall = size / sizes.sum(), 0.0
    for stratum in np.unique(rarest[sizes > 0]):
        members = rng.permutation(np.flatnonzero(rarest == stratum))
        shortfall += share * sizes[members].sum()
        # One very large group would overshoot the sample size, so such groups come last.
        members = members[np.argsort(sizes[members] > max(2 * shortfall, 1), kind="stable")]
        totals = np.concatenate([[0], sizes[members].cumsum()])
        least = int(at_least_one or not chosen.any())
        count = min(max(int(np.abs(totals - shortfall).argmin()), least), len(members) - 1)
        chosen[members[:count]] = True
        shortfall -= totals[count]
    return np.asarray(pool & chosen[groups])


def by_time(pool: Mask, times: np.ndarray, size: int) -> Mask:
    """The latest rows, as near to `size` as is possible without splitting equal times."""
    pool_times = times[pool]
    position = len(pool_times) - min(size, len(pool_times))
    pool_times.partition(position)
    later, since = pool & (times > pool_times[position]), pool & (times >= pool_times[position])
    without_ties, with_ties = int(later.sum()), int(since.sum())
    return np.asarray(
        later if with_ties == len(pool_times) or 0 < without_ties > 2 * size - with_ties else since
    )


def by_time_and_group(
    pool: Mask, times: np.ndarray, groups: np.ndarray, size: int, rng: Generator
) -> tuple[Mask, Mask]:
    """Split by time with no group on both sides. Returns the selected and the dropped rows.

    A group with rows on both sides of the time cut keeps the side on which it has more rows, and
    its other rows are dropped. If the selection would then have under a third of the late rows,
    further groups keep their late side.
    """
    late = by_time(pool, times, size)
    sizes = masked_bincount(groups, pool, groups.max() + 1)
    late_sizes = masked_bincount(groups, late, len(sizes))
    shares = late_sizes / np.maximum(sizes, 1)
    order = np.lexsort((rng.random(len(sizes)), -shares))
    chosen = shares > 0.5
    chosen[order[: np.searchsorted(late_sizes[order].cumsum(), late.sum() / 3) + 1]] = late.any()
    return late & chosen[groups], pool & (late != chosen[groups])
