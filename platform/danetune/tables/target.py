"""The target: its task, and its classes in the user's own values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.frozen import Frozen
from danetune.settings import Task, Value
from danetune.tables.cells.booleans import read_booleans
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import LARGEST, decimal_evidence, read_numbers
from danetune.tables.cells.text import Floats, floats, readable, trimmed
from danetune.tables.schema import Column, Mark


class Target(Frozen):
    """`classes` is sorted, and empty for regression. `positive` indexes it in a binary task.

    `counts` has each class's rows in the training file, and `decimal` is that file's decimal mark.
    `non_negative` marks a regression in which no training or validation label is below 0.
    `column` is how a regression's cells are read, with their unit.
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
