"""Share rows among threads. The kernels release Python's lock while they run."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

_Result = TypeVar("_Result")

# The rows that are evaluated at once, so that a layer's inputs stay in cache.
TILE_ROWS = 256


def in_shares(work: Callable[[range], _Result], items: range, threads: int) -> Sequence[_Result]:
    """Each thread gets a fixed share, so sums come out the same every time."""
    first, *others = (items[start::threads] for start in range(max(min(threads, len(items)), 1)))
    if not others:
        return [work(first)]
    # New threads, because they take over this one's treatment of denormal numbers.
    with ThreadPoolExecutor(len(others)) as pool:
        results = pool.map(work, others)
        return [work(first), *results]


def in_tiles(
    work: Callable[[np.ndarray], np.ndarray], x: np.ndarray, outputs: int, threads: int
) -> np.ndarray:
    """`work` maps [rows, inputs] to [rows, outputs], and each row by itself."""
    if len(x) == 1:
        return work(x)
    results = np.empty((len(x), outputs), np.float32)

    def run(starts: range) -> None:
        for start in starts:
            results[start : start + TILE_ROWS] = work(x[start : start + TILE_ROWS])

    in_shares(run, range(0, len(x), TILE_ROWS), threads)
    return results
