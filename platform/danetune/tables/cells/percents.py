"""Percentages that gain or lose their sign between training and prediction."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.tables.cells.numbers import LARGEST
from danetune.tables.cells.text import Floats, Mask, holds_any, is_text, matches
from danetune.tables.schema import Column

# New rows may lie about this many times beyond the training rows, and still fit.
_BELOW, _ABOVE = 2.5, 1.4
_ROUND = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
_TINY = 1e-30


def has_percent_sign(cells: pa.Array) -> Mask:
    if is_text(cells) and holds_any(cells, b"%"):
        return matches(cells, "%")
    return np.zeros(len(cells), bool)


def find_sizes(values: Floats) -> tuple[float, float, float] | None:
    """`Column.sizes`. They are round, so that they give no row's value away."""
    sizes = np.sort(np.abs(values[np.isfinite(values)]))
    if not len(sizes) or not _TINY < sizes[-1] < LARGEST:
        return None
    median = max(sizes[(sizes.searchsorted(0, "right") + len(sizes)) // 2], _TINY)
    # The smallest of values that come this near to 0 is a matter of chance.
    low = _round_up(sizes[0] / _BELOW) if 100 * sizes[0] > sizes[-1] else 0.0
    return low, _round_up(median), _round_up(sizes[-1] * _ABOVE)


def _round_up(size: float) -> float:
    digits, power = f"{size:e}".split("e")
    return float(f"{_ROUND[bisect_left(_ROUND, float(digits))]}e{power}")


def rescale(values: Floats, cells: pa.Array, column: Column) -> int:
    """Change the values that fit the column only with a percent sign added or removed.

    Returns their count. A cell that is written as the training cells were is never changed.
    In a constrained column such a value is refused, since changing only some breaks their order.
    """
    if column.sizes is None:
        return 0
    signed, (low, median, high) = has_percent_sign(cells), column.sizes
    if column.unit == "%":
        rows, other = ~signed, values / 100
    elif signed.any():
        rows, other = signed, np.round(values * 100, 12)
    else:
        return 0
    fits, other_fits = ((np.abs(x) >= low) & (np.abs(x) <= high) for x in (values, other))
    if column.unit != "%" and median > 1:
        # A column from 0 to 100 holds 0.135 too, but 13.5% there is 13.5.
        fits[:] = False
    rows &= other_fits & ~fits & (values != 0)
    if column.monotone and rows.any():
        change, form = ("added", "with") if column.unit == "%" else ("removed", "without")
        raise InputError(
            f"Column {column.name!r} has {cells[int(rows.argmax())].as_py()!r}, which fits the "
            f"training rows only with a percent sign {change}. A guess could break --monotone, so "
            f"write its cells {form} the sign."
        )
    values[rows] = other[rows]
    return int(rows.sum())
