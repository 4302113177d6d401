"""Measure how much a column varies between groups of rows, and between periods of time.

Rows of one group, or of one month, are alike. A sample of a few of them then differs from the
whole table by more than its number of rows would suggest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, chdtri

from danetune.tables.cells.dates import EARLIEST, LATEST
from danetune.tables.cells.text import Floats
from danetune.tables.summaries import Dependence
from danetune.tables.two_samples import SIGNIFICANCE

# From this intraclass correlation up, a column is a function of the time, as the weekday is.
CALENDAR = 0.8
_PERIODS, _MIN_PERIOD_ROWS = 24, 10
# Few groups say little of how groups vary, so this upper confidence bound is used.
_CONFIDENCE = 0.99


@dataclass(frozen=True)
class Clusters:
    """Each row's cluster, numbered from 0, and each cluster's rows."""

    codes: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> Self:
        _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(codes, sizes)

    @property
    def mean_size(self) -> float:
        return mean_size(self.sizes)

    @property
    def freedom(self) -> float:
        """Kish's effective number of clusters, less one."""
        return len(self.codes) / self.mean_size - 1

    def correlation(self, design_effect: float) -> float:
        """The intraclass correlation that has this design effect."""
        return float(np.clip((design_effect - 1) / max(self.mean_size - 1, 1e-9), 0, 1))

    def is_real(self, design_effect: float, tests: int = 1) -> bool:
        return bool(chdtrc(self.freedom, self.freedom * design_effect) < SIGNIFICANCE / tests)


def mean_size(sizes: np.ndarray) -> float:
    """The size of an average row's cluster."""
    return float(np.square(sizes, dtype=float).sum() / sizes.sum())


@dataclass(frozen=True)
class Timeline:
    """Rows in time. `ranks` are from 0 to 1. A column may follow `periods` in part, as the
    weather does. It counts as following one of the short `cycles` only if that determines it.
    """

    ranks: Floats
    periods: list[Clusters]
    cycles: list[Clusters]

    @classmethod
    def of(cls, times: Floats) -> Self:
        """The times may be epoch seconds, or any other numbers."""
        times = np.nan_to_num(times, nan=np.nanmin(times))
        ordered = np.sort(times)
        ranks = (ordered.searchsorted(times) + ordered.searchsorted(times, "right")) / 2
        ranks /= len(times)
        blocks = (ranks * min(_PERIODS, len(times) // _MIN_PERIOD_ROWS)).astype(int)
        stamps = times.clip(EARLIEST, LATEST).astype("datetime64[s]")
        months, days, hours = (stamps.astype(f"datetime64[{unit}]") for unit in "MDh")
        cycles = (days - months).astype(int), days.astype(int) % 7, hours.astype(int) % 24
        periods = blocks, months.astype(int) % 12
        return cls(ranks, list(map(Clusters.of, periods)), list(map(Clusters.of, cycles)))


@dataclass(frozen=True)
class Structure:
    """What ties some rows together. `parts` is set if they come from only some of a table's."""

    groups: Clusters | None = None
    parts: Clusters | None = None
    timeline: Timeline | None = None


@dataclass(frozen=True)
class Binned:
    """Each row's bin, with 0 for a blank. The other bins may be `ordered`."""

    bins: np.ndarray
    ordered: bool

    def variances(self, clusters: Clusters, *, blanks: bool = True) -> tuple[Floats, Floats]:
        """How the count of each bin varies between the clusters, and how it would by chance.

        Ordered bins are cumulated. Bins of all or none of the rows are left out.
        """
        width, rows = int(self.bins.max()) + 1, len(self.bins)
        cells = clusters.codes * width + self.bins
        counts = np.bincount(cells, minlength=len(clusters.sizes) * width).reshape(-1, width)
        if self.ordered:
            counts[:, 1:] = counts[:, 1:].cumsum(axis=1)
        counts = counts[:, 0 if blanks else 1 :]
        shares = counts.sum(axis=0) / rows
        observed = np.square(counts - clusters.sizes[:, None] * shares).sum(axis=0)
        expected = shares * (1 - shares) * (rows - clusters.mean_size)
        return observed[expected > 0], expected[expected > 0]


def measure_dependence(views: list[Binned], structure: Structure) -> Dependence:
    """The strongest in any of these ways to bin one column."""
    on_groups, on_time, design_effect, advances = 0.0, 0.0, 1.0, False
    for binned in views:
        if groups := structure.groups:
            on_groups = max(on_groups, groups.correlation(_upper_effect(binned, groups)))
            design_effect = max(design_effect, 1 + on_groups * (groups.mean_size - 1))
        if (parts := structure.parts) and _differs_by_part(binned, parts):
            design_effect = max(design_effect, _upper_effect(binned, parts))
        if timeline := structure.timeline:
            cyclic = max(_correlation(binned, cycle) for cycle in timeline.cycles)
            seasonal = max(_correlation(binned, period) for period in timeline.periods)
            on_time = max(on_time, seasonal, cyclic * (cyclic >= CALENDAR))
            advances |= seasonal > 0 and _advances(binned, timeline.ranks)
    return Dependence(
        design_effect=round(design_effect, 2),
        on_groups=float(f"{on_groups:.3g}"),
        on_time=1.0 if advances else round(on_time, 4),
        advances=advances,
    )


def _upper_effect(binned: Binned, clusters: Clusters) -> float:
    """A bound on the design effect of any bin. If none can be measured, clusters are as rows."""
    observed, expected = binned.variances(clusters)
    if not len(expected) or clusters.freedom < 1:
        return clusters.mean_size
    bound = clusters.freedom / chdtri(clusters.freedom, _CONFIDENCE)
    return min(float((observed / expected).max() * bound), clusters.mean_size)


def _differs_by_part(binned: Binned, parts: Clusters) -> bool:
    observed, expected = binned.variances(parts)
    return bool(len(expected)) and parts.is_real((observed / expected).max(), len(expected))


def _correlation(binned: Binned, clusters: Clusters) -> float:
    """The intraclass correlation, pooled over the bins, or 0 if it may be chance."""
    observed, expected = binned.variances(clusters, blanks=False)
    if not len(expected) or not clusters.is_real(effect := observed.sum() / expected.sum()):
        return 0.0
    return clusters.correlation(effect)


def _advances(binned: Binned, ranks: Floats) -> bool:
    """Whether the bins explain the time about as well as if each had a period to itself."""
    filled = binned.bins > 0
    _, bins, counts = np.unique(binned.bins[filled], return_inverse=True, return_counts=True)
    means = np.bincount(bins, ranks[filled]) / counts
    most = (1 - ((counts / counts.sum()) ** 3).sum()) * ranks[filled].var()
    return bool(most > 0 and means[bins].var() >= CALENDAR * most)
