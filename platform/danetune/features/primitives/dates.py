"""The primitive that takes a date apart."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np

from danetune.features.graph import Symbol, concatenate
from danetune.features.primitives.forms import Pruned, flat, picking
from danetune.tables.cells.dates import EARLIEST, LATEST

_DAY = 86_400
_PARTS = 7
# About 30,000 years: beyond any real date, and safe to cast to integers.
_MAX_SECONDS = 1e12
# The calendar repeats every 400 years. One such era began on 1 March of the year 0.
_ERA_DAYS = 146_097
_DAYS_BEFORE_1970 = 719_468
_EPOCH = date(1970, 1, 1).toordinal()
# For up to so many dates, Python's calendar is quicker than NumPy's.
_FEW_DATES = 8


@dataclass(frozen=True)
class DateParts:
    """Epoch seconds to: themselves, year, month, day, weekday (Monday is 0), hour, day of year."""

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        if 0 < seconds.size <= _FEW_DATES:
            few = seconds.ravel().tolist()
            if not any(each < EARLIEST or each > LATEST for each in few):
                return np.array([*map(_parts, few)]).reshape(len(seconds), -1)
        missing = np.isnan(seconds)
        seconds = np.where(missing, 0, seconds).clip(-_MAX_SECONDS, _MAX_SECONDS)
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
        return flat(np.where(missing[:, :, None], np.nan, np.stack(parts, axis=2)))

    def onnx(self, seconds: Symbol) -> Symbol:
        """In floats throughout, which hold these whole numbers exactly and carry NaN along."""
        seconds = seconds.clip(-_MAX_SECONDS, _MAX_SECONDS)
        days = seconds // _DAY
        year, month, day = _civil(days)
        past = year - 1
        # The days before this year's first, less the 719,162 that came before 1970's.
        new_year = past * 365 + past // 4 - past // 100 + past // 400 - 719_162
        hour = seconds % _DAY / 3600
        parts = [seconds, year, month, day, (days + 3) % 7, hour, days - new_year + 1]
        return concatenate([part.unsqueeze(2) for part in parts], axis=2).op("Flatten")

    def pruned(self, outputs: np.ndarray) -> Pruned:
        inputs, places = np.unique(outputs // _PARTS, return_inverse=True)
        picks = picking(places * _PARTS + outputs % _PARTS, len(inputs) * _PARTS)
        return Pruned(inputs, (self, *picks))


def _parts(seconds: float) -> list[float]:
    if math.isnan(seconds):
        return [math.nan] * _PARTS
    days, rest = divmod(seconds, _DAY)
    day = date.fromordinal(int(days) + _EPOCH)
    of_year = (day - date(day.year, 1, 1)).days + 1
    return [seconds, day.year, day.month, day.day, day.weekday(), rest / 3600, of_year]


def _civil(days: Symbol) -> tuple[Symbol, Symbol, Symbol]:
    """Days since 1970 to year, month and day, by Howard Hinnant's `civil_from_days`.

    Its years start in March, so that a leap day is the last of one.
    """
    days = days + _DAYS_BEFORE_1970
    of_era = days % _ERA_DAYS
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (year * 365 + year // 4 - year // 100)
    month = (of_year * 5 + 2) // 153
    day = of_year - (month * 153 + 2) // 5 + 1
    return days // _ERA_DAYS * 400 + year + (month + 2) // 12, (month + 2) % 12 + 1, day
