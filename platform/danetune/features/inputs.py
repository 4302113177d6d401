"""A graph's inputs, one for each feature column, read as `tables.typed` reads a table's cells."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.features.graph import Graph, Symbol, concatenate
from danetune.features.primitives import Interpolate
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.zones import is_named_zone, offset_steps
from danetune.tables.schema import Column, Schema
from danetune.tables.typed import limits

# Common spellings of booleans and blanks. A graph cannot parse text, so it looks these up.
_SPELLINGS = ("True", "TRUE", "False", "FALSE", "NA", "<NA>", "nan", "NaN", "None", "null", "NULL")


class Inputs:
    """Declares every column, whether or not anything reads it."""

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._columns = {column.name: column for column in schema.columns}
        self._symbols = {
            column.name: graph.input(column.name, object if column.kind == "category" else float)
            for column in schema.columns
        }
        self._typed: dict[str, Symbol] = {}

    def numbers(self, names: Sequence[str]) -> Symbol:
        """[rows, len(names)], with NaN for a value that its kind of column cannot hold."""
        for name in names:
            if name not in self._typed:
                self._typed[name] = _as_typed(self._symbols[name], self._columns[name])
        x = concatenate([self._typed[name] for name in names])
        kinds = [self._columns[name].kind for name in names]
        low, high = np.array([limits(kind) for kind in kinds]).T
        x = (x.below(low) | x.above(high)).where(np.nan, x)
        if "boolean" in kinds:
            x = (x.equals(0) | x.equals(1) | (np.array(kinds) != "boolean")).where(x, np.nan)
        return x

    def text(self, name: str) -> Symbol:
        """[rows + 1]: the cells as they were given, and a blank, so that there is always one."""
        cells = self._symbols[name].op("Reshape", np.array([-1]))
        return cells.op("Concat", np.array([""], object), axis=0)

    def codes(self, name: str, levels: pa.Array) -> Symbol:
        """[rows, 1]: 1 for the first level, 2 for the next, and 0 for any other."""
        integers = levels.filter(pc.match_substring_regex(levels, r"^-?\d+$")).to_pylist()
        others = pa.array([*_SPELLINGS, *(f"{level}.0" for level in integers)])
        spellings = pc.unique(pa.concat_arrays([levels, others]))
        canonical = read_levels(spellings, codes=self._columns[name].codes).cast(pa.string())
        indices = pc.index_in(canonical, value_set=levels)
        return _trimmed(self._symbols[name]).op(
            "LabelEncoder",
            dtype=np.int64,
            keys_strings=spellings.filter(indices.is_valid()).to_pylist(),
            values_int64s=(indices.drop_null().to_numpy() + 1).tolist(),
            default_int64=0,
        )


def _as_typed(x: Symbol, column: Column) -> Symbol:
    """As `typed.read_values`, for a number or a time in UTC."""
    if column.kind == "date" and is_named_zone(column.timezone):
        knots, offsets = offset_steps(column.timezone)
        x = x + Interpolate(knots[None], offsets[None]).onnx(x)
    return x.clip(*limits(column.kind)) if column.monotone else x


def _trimmed(text: Symbol) -> Symbol:
    """[rows, 1] without the spaces around each cell, which a split into one word removes."""
    # If every cell were blank, the split would have no column. A padding row ensures one.
    padded = text.op("Concat", np.array([["word"]], object), axis=0)
    words, _ = text.graph.add("StringSplit", [padded], [object, np.int64], maxsplit=0)
    return words.op("Flatten").between(0, -1, axis=0)
