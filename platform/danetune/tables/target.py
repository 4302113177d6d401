"""The target: its task, and its classes in the user's own values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveFloat

from danetune.errors import InputError
from danetune.frozen import Frozen
from danetune.objective import Objective
from danetune.settings import Task, Value
from danetune.tables.cells.booleans import read_booleans
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import LARGEST, decimal_evidence, read_numbers
from danetune.tables.cells.text import Floats, floats, readable, trimmed
from danetune.tables.schema import Column, Mark

# With a larger share, the rarer class may be the other one in next month's rows.
_MAX_RARE_SHARE = 0.4


class Costs(Frozen):
    """What a false negative and a false positive cost."""

    fn: PositiveFloat
    fp: PositiveFloat

    @property
    def threshold(self) -> float:
        """The probability of the positive class at which both predictions cost the same."""
        return self.fp / (self.fp + self.fn)


class Target(Frozen):
    """`classes` is sorted, and empty for regression. `positive` indexes it in a binary task.

    `counts` has each class's rows in the training file, and `decimal` is that file's decimal mark.
    `non_negative` marks a regression in which no training or validation label is below 0.
    `column` is how a regression's cells are read, with their unit.
    `skewed` marks a non-negative one with a long right tail, for which a logarithm may suit.
    `positive_given` says that the user named the positive class.
    """

    name: str
    task: Task
    reason: str = ""
    classes: tuple[Value, ...] = ()
    positive: int | None = None
    counts: tuple[int, ...] = ()
    decimal: Mark | None = None
    non_negative: bool = False
    column: Column | None = None
    objective: Objective = Objective()
    skewed: bool = False
    positive_given: bool = False
    costs: Costs | None = None

    def with_positive(self, label: Value, where: str) -> "Target":
        """`where` names the target, for a message."""
        if self.task != "binary":
            raise InputError(f"--positive is for a binary task, and this one is {self.task}.")
        if np.isnan(index := self.encode(pa.array([label]))[0]):
            choices = " or ".join(map(repr, self.labels))
            raise InputError(f"{where} has no class {label!r}. --positive can be {choices}.")
        return self.model_copy(update={"positive": int(index), "positive_given": True})

    @property
    def positive_is_arbitrary(self) -> bool:
        """Whether the user did not name the positive class, and neither class is rare."""
        rare = min(self.counts, default=0) <= _MAX_RARE_SHARE * sum(self.counts)
        return not (self.positive_given or rare)

    def require_positive(self, flag: str) -> int:
        """The positive class, for a flag whose meaning depends on it."""
        if self.positive is None:
            raise InputError(f"{flag} is for two classes, and {self.name!r} is {self.task}.")
        if self.positive_is_arbitrary:
            first, second = map(repr, self.labels)
            raise InputError(
                f"{flag} depends on which class is positive, and neither {first} nor {second} is "
                "rare. Name it with --positive."
            )
        return self.positive

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a row."""
        return len(self.classes) or 1 + len(self.objective.quantiles)

    def shape(self, rows: int) -> tuple[int, ...]:
        """That of the predictions for so many rows."""
        return (rows, self.outputs) if self.outputs > 1 else (rows,)

    @property
    def labels(self) -> tuple[str, ...]:
        """The text of each class, as in the column `p_<label>`."""
        return tuple(str(c).lower() if isinstance(c, bool) else str(c) for c in self.classes)

    def decode(self, indices: np.ndarray) -> pa.Array:
        """The classes at `indices`. In a regression, the values as they are."""
        if self.task == "regression":
            return pa.array(indices, pa.float64())
        return pa.array(self.classes).take(np.asarray(indices, np.int64))

    def encode(self, column: pa.Array | pa.ChunkedArray, decimal: Mark | None = None) -> Floats:
        """Each row's class index or value. NaN for a blank, and for an unknown label."""
        cells = readable(column, self.name)
        if self.classes and isinstance(self.classes[0], str):
            return self._encode_text(cells)
        if self.classes and isinstance(self.classes[0], bool):
            return read_booleans(cells)[0]
        values, _ = read_numbers(cells, lambda: decimal or self._decimal(cells))
        if self.task == "regression":
            values[np.abs(values) > LARGEST] = np.nan
            return values
        classes = np.array(self.classes, np.float64)
        nearest = np.searchsorted(classes[:-1], values)
        return np.where(classes[nearest] == values, nearest, np.nan)

    def _decimal(self, text: pa.Array) -> Mark:
        votes, _ = decimal_evidence(pc.unique(text))
        return votes.most_common(1)[0][0] if votes else self.decimal or "."

    def _encode_text(self, cells: pa.Array) -> Floats:
        classes = pa.array(self.classes)
        index = pc.index_in(trimmed(cells.cast(pa.string())), classes)
        if index.null_count:
            # Another export may write the class True as true, or 10 as 10.0.
            levels, known = (read_levels(array).cast(pa.string()) for array in (cells, classes))
            index = pc.coalesce(index, pc.index_in(levels, known))
            # Then match ignoring case (Yes for yes), unless two classes differ only in case.
            if len(pc.unique(lowered := pc.utf8_lower(known))) == len(known):
                index = pc.coalesce(index, pc.index_in(pc.utf8_lower(levels), lowered))
        return floats(index)
