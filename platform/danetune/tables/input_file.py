"""One of a table's files, opened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from danetune.tables.notation import Notation
from danetune.tables.roles import Roles
from danetune.tables.rows import Rows
from danetune.tables.typed import InvalidCellCounts


@dataclass(frozen=True)
class InputFile:
    """The training, validation or test file."""

    rows: Rows
    notation: Notation
    roles: Roles
    sample: pa.Table  # the features of rows.sample, typed
    sample_counts: InvalidCellCounts

    def narrowed(self, names: Sequence[str]) -> "InputFile":
        """With only these features."""
        return replace(
            self, sample=self.sample.select(names), sample_counts=self.sample_counts.only(names)
        )
