"""The row of totals that spreadsheets put under a table. As data, it would be a huge outlier."""

import re

import pyarrow as pa

from danetune.tables.readers.header import is_number_like

_LABEL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def ends_in_total(table: pa.Table) -> bool:
    """Whether the last row is "Total" and then numbers. A word that also occurs above is data."""
    if table.num_rows < 2:
        return False
    last = ((column, column[-1].as_py()) for column in table.columns)
    filled = [(column, cell) for column, cell in last if cell is not None and str(cell).strip()]
    if len(filled) < 2:
        return False
    (column, label), *rest = filled
    return (
        _LABEL.fullmatch(str(label)) is not None
        and all(is_number_like(str(cell).strip()) for _, cell in rest)
        and column.to_pylist().count(label) == 1
    )


def total_notice(name: str) -> str:
    return f"Skipped the row of totals at the end of {name}."
