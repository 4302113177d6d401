"""Booleans, as 0 and 1."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.text import Floats, Parsed, floats, matches, read_distinct


def read_booleans(cells: pa.Array) -> Parsed:
    """Only true and false make a column boolean, but a later export may spell them otherwise."""
    if pa.types.is_boolean(cells.type):
        return floats(cells), 0
    return read_distinct(pc.cast(read_levels(cells), pa.string()), _parse)


def _parse(text: pa.Array) -> Floats:
    true, false = matches(text, "(?i)^(true|t|yes|y|1)$"), matches(text, "(?i)^(false|f|no|n|0)$")
    return np.where(true | false, true, np.nan)
