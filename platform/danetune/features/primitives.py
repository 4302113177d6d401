"""The few operations that every encoder compiles to. Each maps [rows, n] to [rows, m].

A primitive's fields are all arrays, so an encoder is saved as plain tensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_DAY = 86_400
# About 30,000 years, which is past any date and within reach of whole numbers.
_FARTHEST_SECONDS = 1e12
# More than any column has levels, so that a pair and its two codes pack into one int64.
_RADIX = 2**24


@dataclass(frozen=True)
class DateParts:
    """Epoch seconds to: themselves, year, month, day, weekday (Monday is 0), hour, day of year."""

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        missing = np.isnan(seconds)
        seconds = np.where(missing, 0, seconds).clip(-_FARTHEST_SECONDS, _FARTHEST_SECONDS)
        whole_days, rest = np.divmod(seconds, _DAY)
        days = whole_days.astype("datetime64[D]")
        months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
        parts = [
            seconds,
            years.astype(int) + 1970,
            (months - years).astype(int) + 1,
            (days - months).astype(int) + 1,
            (whole_days + 3) % 7,
            rest / 3600,
            (days - years).astype(int) + 1,
        ]
        return _flat(np.where(missing[:, :, None], np.nan, np.stack(parts, axis=2)))


@dataclass(frozen=True)
class Pick:
    places: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x[:, self.places])


@dataclass(frozen=True)
class IsMissing:
    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.isnan(x), dtype=np.float32)


@dataclass(frozen=True)
class FillMissing:
    """NaN to 0, which after scaling is the column's centre."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), 0, x)


@dataclass(frozen=True)
class Scale:
    centre: np.ndarray
    spread: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray((x - self.centre) / self.spread)


@dataclass(frozen=True)
class Clip:
    bound: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(x, -self.bound, self.bound))


@dataclass(frozen=True)
class SmoothClip:
    """x / sqrt(1 + (x/3)^2): about x near 0, and never beyond 3."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x / np.sqrt(1 + np.square(x / 3)))


@dataclass(frozen=True)
class Interpolate:
    """A piecewise-linear map for each column, flat past its ends. Both fields: [n, knots]."""

    knots: np.ndarray
    values: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        columns = zip(x.T, self.knots, self.values, strict=True)
        return np.stack([np.interp(*column) for column in columns], axis=1)


@dataclass(frozen=True)
class Periodic:
    """Each number, followed by learned mixtures of its cosines.

    frequencies, phases: [n, cosines]. mixtures: [n, cosines, k]. Gives [rows, n * (1 + k)].
    """

    frequencies: np.ndarray
    phases: np.ndarray
    mixtures: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float32)
        waves = np.cos(x.T[:, :, None] * self.frequencies[:, None] + self.phases[:, None])
        mixed = (waves @ self.mixtures).transpose(1, 0, 2)
        return _flat(np.concatenate([x[:, :, None], mixed], axis=2))


@dataclass(frozen=True)
class OneHot:
    """Codes to flags, one for each code from 1 up to the column's size."""

    sizes: np.ndarray

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        columns = np.repeat(np.arange(len(self.sizes)), self.sizes)
        wanted = np.concatenate([np.arange(1, size + 1) for size in self.sizes])
        return np.asarray(codes[:, columns] == wanted, dtype=np.float32)


@dataclass(frozen=True)
class Gather:
    """Codes to rows of one table, in which each column has its own stretch.

    table: [all codes, k]. starts: [n]. Gives [rows, n * k].
    """

    table: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, tables: list[np.ndarray]) -> "Gather":
        starts = np.cumsum([0, *map(len, tables[:-1])])
        return cls(np.concatenate(tables).astype(np.float32), starts)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return _flat(self.table[codes + self.starts])


@dataclass(frozen=True)
class Cap:
    """Codes from the column's size upward, which are its rarest levels, to 0."""

    sizes: np.ndarray

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.where(codes < self.sizes, codes, 0)


@dataclass(frozen=True)
class Cross:
    """The `kept` columns of codes, then a code for each of `pairs`: 0 where training never saw it.

    pairs: [p, 2]. keys: every pair's known combinations, packed and sorted.
    """

    kept: np.ndarray
    pairs: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, kept: Sequence[int], pairs: np.ndarray) -> "Cross":
        return cls(np.array(kept, np.int64), pairs, np.unique(_packed(codes, pairs)))

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        keys = _packed(codes, self.pairs)
        places = self.keys.searchsorted(keys)
        starts = self.keys.searchsorted(np.arange(len(self.pairs)) * _RADIX**2)[:, None]
        crossed = np.where(self.keys.take(places, mode="clip") == keys, places - starts + 1, 0)
        return np.hstack([codes[:, self.kept], crossed.T])


def _packed(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """[pairs, rows]."""
    first, second = codes.T[pairs.T]
    return np.asarray((np.arange(len(pairs))[:, None] * _RADIX + first) * _RADIX + second)


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), x.shape[1] * x.shape[2])


Primitive = (
    Cap
    | Clip
    | Cross
    | DateParts
    | FillMissing
    | Gather
    | Interpolate
    | IsMissing
    | OneHot
    | Periodic
    | Pick
    | Scale
    | SmoothClip
)
