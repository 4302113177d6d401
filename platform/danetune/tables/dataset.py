"""A table made ready to fit: typed Arrow shards, with each row's split as a column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from danetune.frozen import Frozen
from danetune.tables.cautions import Caution
from danetune.tables.schema import Schema
from danetune.tables.summaries import Summaries
from danetune.tables.target import Target

# Users' column names are trimmed, so a name that starts with a space cannot collide with one.
ROW = " row"  # int64: the row's number in its own file, from 0, as `predict` counts rows
LABEL = " label"  # float64: the index of the class, or the value to regress on
FOLD = " fold"  # int8: TEST, TRAIN, or the fold that the row validates
REFOLD = " refold"  # int8: the same for the repeated folds, only on a table that has them
WEIGHT = " weight"  # float64, only with --weight
GROUP = " group"  # int64 codes, with --group, or if many rows are copies
TIME = " time"  # float64, only with --time
EXPOSURE = " exposure"  # float64, above 0, only with --exposure

TEST = -2
TRAIN = -1
# The fold number of a full fit, which trains on every row but the test rows.
ALL_ROWS = -4

Shard = Callable[[], pa.Table]


class MetricCheck(Frozen):
    """What the check of a user's own metric found, so that a run can be read without it.

    `good` and `poor` are its scores for made-up predictions of the validation rows.
    """

    higher_is_better: bool = True
    takes_classes: bool = False
    threshold: float | None = None
    good: float = 0.0
    poor: float = 0.0

    def agrees_with(self, other: "MetricCheck") -> bool:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return all(math.isclose(own or 0, theirs or 0, rel_tol=1e-6) for own, theirs in pairs)


class TableInfo(Frozen):
    """A table's metadata, without its rows. It is stored in the run folder.

    `hazards` holds the warnings of the data checks, which are also in `notices`. `cautions` has
    what casts doubt on any model of this table.
    The row counts are those of fold 0. With repeated cross-validation (`repeats` > 1), the folds
    numbered from `folds` up are read from the REFOLD column.
    With `tiny_holdout`, steps and models are selected by a smooth loss, and not by the metric.
    `fold_columns` is empty unless the table was screened. It then has, for each fold and last for
    ALL_ROWS, the indices of the features that a model may read.
    Under bounds, `text_lengths` has each text column's median length, and `summary_bytes` the size
    of the summaries that every bundle holds.
    """

    name: str
    features: Schema
    target: Target
    train_rows: int
    valid_rows: int
    test_rows: int
    split: str
    fingerprint: str
    notices: tuple[str, ...] = ()
    hazards: tuple[str, ...] = ()
    cautions: tuple[Caution, ...] = ()
    folds: int = 1
    repeats: int = 1
    tiny_holdout: bool = False
    fold_columns: tuple[tuple[int, ...], ...] = ()
    metric_check: MetricCheck | None = None
    text_lengths: dict[str, int] = {}
    summary_bytes: int = 0

    def of_fold(self, fold: int) -> "TableInfo":
        """With only the features that a model of this fold may read."""
        if not self.fold_columns:
            return self
        own = self.fold_columns[-1 if fold == ALL_ROWS else fold]
        columns = tuple(self.features.columns[index] for index in own)
        features = self.features.model_copy(update={"columns": columns})
        return self.model_copy(update={"features": features, "fold_columns": ()})


@dataclass(frozen=True)
class Dataset:
    """A prepared table. Each shard loads the features and the role columns above for some rows.

    `held_out` has only the role columns, for every fold's validation rows and the test rows, in the
    shards' order.
    `lazy` shards are small to pickle and read their own part of a Parquet input when called; the
    others hold their rows. `local` is true if lazy shards read this machine's disk.
    `summaries` describes the features of the training and validation rows.
    """

    info: TableInfo
    shards: Sequence[Shard]
    held_out: pa.Table
    lazy: bool = False
    local: bool = False
    summaries: Summaries | None = None
