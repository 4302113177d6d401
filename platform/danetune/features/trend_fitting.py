"""Find a steady trend of a numeric target in time, and the inputs that only tell the time."""

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Tensors
from danetune.features.trend import Trend
from danetune.metrics import Labels
from danetune.tables.dataset import TIME, TableInfo

_MAX_ROWS, _MAX_COLUMNS = 50_000, 32
# Each period is compared with the same month a year before, or else with the period `_LAG` before.
_PERIODS, _LAG = 12, 3
# A trend is steady if there are this many comparisons, and this share of them have one sign.
_MIN_SLOPES, _MIN_AGREEMENT = 3, 0.85
# Over the training rows, it must move the target by this many deviations, and standard errors.
_MIN_RISE, _MIN_STANDARD_ERRORS = 0.1, 10
# A column with less of its variance within periods than this tells the time.
_MIN_WITHIN_SHARE = 0.1
# A multiplicative trend stops where the target has shrunk to this share of its mean.
_MIN_SPREAD = 0.1
_CLOCK_CORRELATION = 0.9


def clocks(x: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Which columns of [rows, columns] rise or fall with time, and so will leave their range."""
    t = _standardised(times)
    return np.array([abs(_standardised(c) @ t) > _CLOCK_CORRELATION * len(t) for c in x.T], bool)


def fit_trend(rows: pa.Table, info: TableInfo, codes: Tensors) -> Trend | None:
    """None unless the target moves steadily, also among rows that are alike in other columns.

    codes: each category's. A change that other columns explain is left for the model to learn.
    A trend is not used against the direction of a constrained time column.
    """
    if info.target.classes or TIME not in rows.column_names:
        return None
    times, schema = rows[TIME].to_numpy(), info.features
    names = schema.names("date", "number")
    column = next((name for name in names if np.array_equal(rows[name].to_numpy(), times)), None)
    if column is None:
        return None
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS])
    rows, t = rows.take(sample), times[sample]
    labels = Labels.of(rows, None)
    periods = _Periods(t, labels.weights, dates=column in schema.names("date"))
    others = [rows[name].to_numpy() for name in schema.names("number", "boolean")]
    others += [_level_means(levels[sample], labels.y) for levels in codes.values()]
    slope = periods.slope(labels.y)
    slope = slope and _smaller(slope, periods.slope(_adjusted(labels.y, others, periods)))
    least = max(_MIN_RISE, _MIN_STANDARD_ERRORS / np.sqrt(len(t))) * labels.y.std()
    span = float(np.ptp(periods.means(t)))
    direction = next(own.monotone for own in schema.columns if own.name == column)
    if abs(slope) * span <= least or direction == ("-" if slope > 0 else "+"):
        return None
    origin, level = float(t.mean()), float(labels.y.mean())
    # The trend goes on for as long again as it was seen.
    low, high = float(times.min() - origin - span), float(times.max() - origin + span)
    growth = 0.0
    loss, target = info.target.objective.loss, info.target
    if loss in ("logarithmic", "relative", "tweedie") or (loss != "squared" and target.skewed):
        # Only a multiplicative trend keeps the labels' signs, and their relative errors.
        if level <= 0:
            return None
        growth = slope / level
    elif level > 0:
        deviations = np.abs(labels.y - level - slope * (t - origin))
        growth = _smaller(slope / level, periods.slope(deviations) / (deviations.mean() or 1))
    if growth:
        floor = (_MIN_SPREAD - 1) / growth
        low, high = (max(low, floor), high) if growth > 0 else (low, min(high, floor))
    return Trend(column, origin, low, high, level, slope, growth, one_way=bool(direction))


class _Periods:
    """Calendar months if enough of them recur, so that seasons cancel. Otherwise equal shares."""

    def __init__(self, times: np.ndarray, weights: np.ndarray, *, dates: bool) -> None:
        self._times, self._weights = times, weights
        if dates:
            months = times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
            self._divide(months, 12)
        if not dates or len(self._later) < _MIN_SLOPES:
            edges = np.unique(np.quantile(times, np.arange(_PERIODS) / _PERIODS, method="lower"))
            self._divide(edges.searchsorted(times, "right"), max(len(edges) * _LAG // _PERIODS, 1))

    def _divide(self, numbers: np.ndarray, lag: int) -> None:
        present, self.of_row = np.unique(numbers, return_inverse=True)
        self._later = np.flatnonzero(np.isin(present - lag, present))
        self._earlier = present.searchsorted(present[self._later] - lag)

    def means(self, values: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.of_row, self._weights)
        return np.bincount(self.of_row, self._weights * values) / np.where(totals > 0, totals, 1)

    def slope(self, values: np.ndarray) -> float:
        """The median slope, or that of the latest third if it is smaller. 0 if it is not steady."""
        if len(self._later) < _MIN_SLOPES:
            return 0.0
        y, t = self.means(values), self.means(self._times)
        slopes = (y[self._later] - y[self._earlier]) / (t[self._later] - t[self._earlier])
        median, latest = np.median(slopes), np.median(slopes[2 * len(slopes) // 3 :])
        steady = np.mean(np.sign(slopes) == np.sign(median)) >= _MIN_AGREEMENT
        return _smaller(float(median), float(latest)) if steady else 0.0


def _smaller(first: float, second: float) -> float:
    """The one nearer to 0, or 0 if their signs differ."""
    return float(np.median([0, first, second]))


def _standardised(column: np.ndarray) -> np.ndarray:
    """With 0 for a missing value."""
    present = ~np.isnan(column)
    centred = np.where(present, column - column.sum(where=present) / max(present.sum(), 1), 0)
    return np.asarray(centred / (centred.std() or 1))


def _level_means(codes: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(np.bincount(codes, y)[codes] / np.bincount(codes)[codes])


def _adjusted(y: np.ndarray, columns: list[np.ndarray], periods: _Periods) -> np.ndarray:
    """y less the linear effects that the strongest columns have within periods."""

    def within(values: np.ndarray) -> np.ndarray:
        return np.asarray(values - periods.means(values)[periods.of_row])

    columns = [c for c in map(_standardised, columns) if within(c).var() > _MIN_WITHIN_SHARE]
    if not columns:
        return y
    columns = sorted(columns, key=lambda column: -abs(column @ y))[:_MAX_COLUMNS]
    effects = np.linalg.lstsq(np.array([within(c) for c in columns]).T, within(y))[0]
    return np.asarray(y - effects @ np.array(columns))
