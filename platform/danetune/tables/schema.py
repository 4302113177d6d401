"""What each column means, fixed at fit and saved with the model."""

from typing import Literal

from pydantic import Field

from danetune.frozen import Frozen

Kind = Literal["number", "category", "boolean", "date"]
ReadAs = Kind | Literal["text", "exposure"]
Mark = Literal[".", ","]
# POSIX's rule for a year of two digits.
LAST_YEAR = 2068
# The units of times of day and of durations, which are read as seconds. They differ in 12:30.
HOURS_MINUTES, MINUTES_SECONDS = CLOCKS = "h:mm", "m:ss"
# In place of a time zone, for training stamps that had none, offsets of no one zone, or no hours.
NO_ZONE, MIXED_ZONES, NO_HOURS = "none", "mixed", "dates only"
# About how many numbers a text column is encoded as.
TEXT_WIDTH = 28


class Column(Frozen):
    """A feature. `decimal` and `day_first` are the training file's notation, if it showed one.

    `kind` is the type of a cell, and of a graph's input. `text` marks strings read word by word.
    `codes` marks a category of numbers, in which a word such as NA is missing and not a level.
    `exposure` marks the number that multiplies a prediction. It is an input, but no feature.
    `monotone` is the only direction in which a prediction may move as the column rises.
    A year of two digits is read as one of the hundred years that end with `last_year`.

    `syntax` 1 is that of format 1, with no units, clock times, months, quarters or weeks.
    `unit` is as in kg, $ or %. It is blank for numbers that have only multipliers, such as k and M.
    `sizes` has rough bounds and the median of the absolute values, to tell 13.5 from 13.5%.
    A date's typed value is the time on the clocks of `timezone`.
    """

    name: str
    kind: Kind
    reason: str = ""
    decimal: Mark | None = None
    day_first: bool | None = None
    codes: bool = False
    text: bool = False
    exposure: bool = False
    monotone: Literal["+", "-"] | None = None
    last_year: int = Field(default=LAST_YEAR, ge=1100, le=8999)
    syntax: Literal[1, 2] = 1
    unit: str | None = None
    sizes: tuple[float, float, float] | None = None
    timezone: str = "UTC"

    @property
    def read_as(self) -> ReadAs:
        return "text" if self.text else "exposure" if self.exposure else self.kind


class LeftOut(Frozen):
    name: str
    reason: str


class Schema(Frozen):
    """The feature columns, in order, and the columns that were left out.

    In a typed table, numbers, booleans (0 or 1) and dates (epoch seconds) are float64 with NaN for
    missing, and categories are dictionary-encoded strings with "" for missing. Text is plain
    strings, with "" too. Nothing is null.
    `screened_out` counts the further columns of a very wide table that no fold's screening kept.
    `separator` is that of the training file: its decimal marks hold for files that share it.
    `weight` and `group` are the columns by which rows were scored.
    `background` is a few synthetic typed rows, as Parquet in base64.
    """

    columns: tuple[Column, ...]
    left_out: tuple[LeftOut, ...] = ()
    screened_out: int = 0
    separator: str | None = None
    weight: Column | None = None
    group: str | None = None
    background: str | None = Field(default=None, repr=False)

    @property
    def width(self) -> int:
        """The number of columns for estimates of time and memory. A text counts as many."""
        return len(self.columns) + (TEXT_WIDTH - 1) * len(self.names("text"))

    @property
    def exposure(self) -> Column | None:
        return next((column for column in self.columns if column.exposure), None)

    @property
    def constrained(self) -> list[str]:
        """The features that have a `monotone` direction."""
        return [column.name for column in self.columns if column.monotone]

    def names(self, *kinds: ReadAs) -> list[str]:
        """The features of the given kinds, or all of them."""
        return [column.name for column in self.columns if not kinds or column.read_as in kinds]
