"""Seeded Python values, plain and odd, of the kinds that a caller may put in a row."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

BLANKS = [None, float("nan"), np.float64("nan"), "", " ", "NA", "n/a", "?", "-"]
ODD = [
    *(pd.NA, pd.NaT, np.float32("nan"), float("inf"), -1e300, 2**53 + 1, 2**63, -(2**70), 10**400),
    *(True, False, np.True_, 0, -0.0, 1.0, 1e16, 1e-5, np.uint64(2**63 + 5), np.float32(0.1)),
    *("inf", "1e999", "$-", "1_000", "\uff11\uff12", "1\uff0c5", ".5", "5.", "+5", "007", "0x1f"),
    *("word", "yes", "1,234", "1.234", "1.234e2", "1.234.567", "2024-02-30", "0001-01-01"),
    *("2024-03-01T24:00", "2024-03 10:00", "13/13/2024", "a\0b", np.str_("7"), Decimal("1.50")),
    *(b"7", date(2024, 1, 2), datetime(9999, 1, 1), np.datetime64("2024-01-02"), time(1, 2)),
]
AMOUNTS = [
    *("{}", " {} ", "-{}", "({})", "{}-", "${}", "$({})", "{} €", "Rs. {}", "{}%", "{} %", "{} kg"),
    *("{}kg", "{} lb", "{}k", "${}M", "{} bn", "{} lakh", "{} min", "{} s", "{}e2", "{} m2"),
]
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%m/%d/%y", "%Y-%m"]
CLOCKS = ["", "", " %H:%M", "T%H:%M:%S", " %H:%M:%S.%f", "T%H:%M:%S.%f123", " %I:%M %p"]
OFFSETS = ["", "", "", "Z", "+02:00", "-0330", "-00:30", " UTC"]
ZONES = [None, None, UTC, timezone(timedelta(hours=-5)), ZoneInfo("Europe/Paris")]
LEVELS = [
    *(
        "red",
        " red ",
        "Red",
        "two  words",
        "TRUE",
        "10.0",
        "10,00",
        "cafe\u0301",
        "a\u00a0b",
        "日本",
    ),
    *(
        10,
        10.0,
        2.5,
        np.int16(10),
        "None",
        "x" * 300,
        "Sold at a HIGH price, lot 7!? 新しい zebras",
    ),
]


def number(rng):
    value = round(rng.gauss(0, 1) * 10 ** rng.randint(-1, 6), rng.randint(0, 4))
    kind = rng.choice([float, int, np.float64, np.int64, np.float32, str, Decimal])
    return Decimal(str(value)) if kind is Decimal else kind(value)


def amount(rng):
    digits = format(10 ** rng.uniform(-1, 7), f"{rng.choice(['', ','])}.{rng.randint(0, 4)}f")
    if rng.random() < 0.3:
        digits = digits.translate(str.maketrans(".,", ",."))
    return rng.choice(AMOUNTS).format(digits)


def duration(rng):
    hours, minutes, seconds = rng.randrange(24), rng.randrange(60), rng.randrange(60)
    as_text = [f"{hours}:{minutes:02}", f"{hours:02}:{minutes:02}:{seconds:02}"]
    return rng.choice([*as_text, time(hours, minutes), timedelta(hours, seconds, minutes)])


def stamp(rng):
    moment = datetime(2024, 3, 31, 2) + timedelta(days=rng.gauss(0, 1) * 10 ** rng.uniform(-1, 4.5))
    if rng.random() < 0.3:
        zoned = moment.replace(tzinfo=rng.choice(ZONES))
        return rng.choice([zoned, zoned, pd.Timestamp(moment), moment.date()])
    clock = rng.choice(CLOCKS)
    return moment.strftime(rng.choice(DAYS) + clock) + (clock and rng.choice(OFFSETS))


def cell(rng, column, odd=0.1):
    """Mostly one that suits the column, and else with the chance `odd` any other."""
    if (chance := rng.random()) < odd:
        return rng.choice(ODD)
    if chance < odd + 0.1:
        return rng.choice(BLANKS)
    if column.kind == "number":
        is_clock = column.unit in ("h:mm", "m:ss")
        return rng.choice([number, duration if is_clock else number, amount])(rng)
    if column.kind == "boolean":
        return rng.choice([True, False, np.True_, 0, 1, 1.0, "true", " No", "T"])
    return stamp(rng) if column.kind == "date" else rng.choice(LEVELS)
