"""Slices for `evaluate --by`: rows grouped by the values of one column."""

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.numbers import read_numbers
from danetune.tables.kinds import find_kind
from danetune.tables.rows import Rows

MAX_SLICES = 1000


def find_slices(rows: Rows, name: str, used: np.ndarray) -> dict[str, np.ndarray]:
    """Map each slice's title to its indices among `used`. Numbers ascend; blanks come last."""
    column = find_kind(name, rows.informative_cells(name), declared=False)
    # Among words, None or NA may be a level. Anywhere else it is a blank.
    codes = column.codes or column.kind != "category"
    parts = [read_levels(cells, codes=codes).cast(pa.string()) for cells in rows.cells(name)]
    encoded = pa.concat_arrays(parts).take(used).dictionary_encode()
    if (count := len(encoded.dictionary)) > MAX_SLICES:
        raise InputError(
            f"--by {name!r} would make {count:,} slices, and the limit is {MAX_SLICES:,}. "
            "Name a column with fewer distinct values."
        )
    levels, level_codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    members = np.split(level_codes.argsort(kind="stable"), np.bincount(level_codes).cumsum()[:-1])
    numbers = read_numbers(encoded.dictionary, lambda: ".")[0]
    text = np.array(levels, object)
    order = np.lexsort((text, numbers, text == ""))
    return {f"{name} = {levels[n]}" if levels[n] else f"{name} is blank": members[n] for n in order}
