"""What `danetune drift` and `danetune compare` print."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING

from danetune.report.sheets import Sheet

if TYPE_CHECKING:
    from danetune.monitoring.comparison import Difference
    from danetune.monitoring.drift import ColumnDrift, Drift

# A terminal lists every column that drifted, and others up to this many in all.
_SHOWN_COLUMNS = 40


def rows_sheet(rows: "Sequence[ColumnDrift] | Sequence[Difference]") -> Sheet:
    return Sheet([field.name for field in fields(rows[0])], [asdict(row) for row in rows])


def drift_sheet(drift: "Drift", *, whole: bool) -> Sheet:
    columns = drift.columns if whole else drift.columns[: max(_SHOWN_COLUMNS, len(drift.drifted))]
    sheet = rows_sheet([*columns, *filter(None, [drift.predictions])])
    if whole:
        return sheet
    if hidden := len(drift.columns) - len(columns):
        more = {"column": f"({hidden:,} more)", "status": "ok"}
        sheet = Sheet(
            sheet.columns, [*sheet.rows[: len(columns)], more, *sheet.rows[len(columns) :]]
        )
    return sheet.only(*sheet.columns)
