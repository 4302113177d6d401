"""Which lines of a CSV file or a sheet are rows of its table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RowRules:
    """`keep_blank` is for predictions, which must line up with the file's rows.

    `legacy` is for a run of format 1, which read subtotals, a row of units and stray cells as data.
    """

    keep_blank: bool = False
    legacy: bool = False
