"""A few typed rows as Python lists. For so few, Arrow's calls would take longer than the model."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from danetune.tables.schema import ReadAs


class FewRows:
    """`cells` has each column's floats, levels or texts, as `Schema` describes them.

    It has those methods of a typed table that a predictor may use.
    """

    def __init__(
        self, cells: Mapping[str, list[Any]], kinds: Mapping[str, ReadAs], rows: int
    ) -> None:
        self.cells, self._kinds, self._rows = cells, kinds, rows

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        cells = pa.array(self.cells[name])
        is_category = self._kinds[name] == "category"
        return pa.chunked_array([cells.dictionary_encode() if is_category else cells])

    def has_blank_column(self) -> bool:
        columns = self.cells.values()
        return any(all(cell == "" or cell != cell for cell in cells) for cells in columns)

    def slice(self, start: int, size: int) -> "FewRows":
        if not start and size >= self._rows:
            return self
        cells = {name: column[start : start + size] for name, column in self.cells.items()}
        return FewRows(cells, self._kinds, len(range(self._rows)[start : start + size]))


TypedRows: TypeAlias = "pa.Table | FewRows"


def numbers(rows: TypedRows, name: str) -> np.ndarray:
    """A column of floats."""
    return np.asarray(rows.cells[name] if isinstance(rows, FewRows) else rows[name].to_numpy())
