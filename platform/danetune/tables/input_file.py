"""One of a table's files, opened."""

from dataclasses import dataclass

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
