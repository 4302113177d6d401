"""Copies of a row: which of them to keep on one side of the splits, and which still cross."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from danetune.tables.cautions import Caution
from danetune.tables.cells.text import Floats, Mask
from danetune.tables.chance import count_others, match_probabilities, repeat_by_chance
from danetune.tables.dataset import FOLD, LABEL, TEST, TRAIN
from danetune.tables.equal_rows import find_equal_rows, first_equal, row_hashes
from danetune.tables.input_file import InputFile
from danetune.tables.rows import SAMPLE_ROWS
from danetune.tables.schema import Schema
from danetune.tables.splits import MIN_ROWS, VALID
from danetune.tables.target import Target

# A row is common if it makes up over this share of the table, and over this many rows. New rows
# will hold it too, as they will a record of blanks, so every side needs its part.
_COMMON_SHARE, _COMMON_ROWS = 0.01, 10
# With this many common rows that chance does not explain, the table was resampled.
_MANY_COMMON = 10
# The share of held-out rows that may have a copy in training before the scores are in doubt.
_MAX_CROSSING = 0.01


@dataclass(frozen=True)
class Repeats:
    """A table's equal rows, with a sample by which to judge whether they are copies.

    `first` has, for each row, the first row that equals it. `sample` has the typed features of
    the rows `sampled`. A row with no label is not used.
    """

    first: np.ndarray
    labels: Floats
    sample: pa.Table
    sampled: np.ndarray

    @cached_property
    def copied(self) -> tuple[Mask, Mask]:
        """The rows that have a copy, and which are common. Repeats by chance are neither."""
        sizes = np.bincount(self.first).astype(self.first.dtype)[self.first]
        usable = ~np.isnan(self.labels)
        total = int(usable.sum())
        common = sizes > max(_COMMON_SHARE * total, _COMMON_ROWS)
        if len(rows := self.sampled[labelled := usable[self.sampled]]):
            expected = total * match_probabilities(self.sample.filter(labelled), self.labels[rows])
            judged = ~common[rows] if common[rows].mean() < 0.5 else np.ones(len(rows), bool)
            if repeat_by_chance(sizes[rows][judged] - 1, expected[judged]):
                return np.zeros_like(common), np.zeros_like(common)
        return sizes > 1, common

    def units(self, target: Target) -> np.ndarray | None:
        """For each row, the row whose side of a split it must take. None if each is its own."""
        copied, common = self.copied
        follows = copied & ~common
        if not follows.any():
            return None
        own = np.arange(len(self.first), dtype=self.first.dtype)
        leaders = ~np.isnan(self.labels) & (~follows | (self.first == own))
        if leaders.sum() < MIN_ROWS:
            return None
        if target.task == "binary":
            # Training and validation both need each class, even if it has one distinct row.
            for scarce in (0, 1):
                if np.count_nonzero(leaders & (self.labels == scarce)) < 2:
                    follows &= self.labels != scarce
        return np.where(follows, self.first, own) if follows.any() else None


def copy_units(features: pa.Table, labels: Floats, target: Target) -> np.ndarray | None:
    """`Repeats.units` for typed rows in memory."""
    first, repeated = first_equal(row_hashes(features, labels), np.ones(len(labels), bool))
    if not repeated.any():
        return None
    sampled = np.random.default_rng(0).permutation(len(labels))[:SAMPLE_ROWS]
    return Repeats(first, labels, features.take(sampled), sampled).units(target)


def find_repeats(files: Sequence[InputFile], schema: Schema) -> tuple[Repeats, Repeats] | None:
    """The repeats within the first file, and those among all the files. None if there are none."""
    main = files[0]
    if len(files) == 1 and _sample_repeats_by_chance(main):
        return None
    if (first := find_equal_rows(files, schema)) is None:
        return None
    within = Repeats(first[: main.rows.count], main.roles[LABEL], main.sample, main.rows.sampled)
    if len(files) == 1:
        return within, within
    offsets = np.cumsum([0, *(file.rows.count for file in files[:-1])])
    return within, Repeats(
        first,
        np.concatenate([file.roles[LABEL] for file in files]),
        pa.concat_tables(file.sample for file in files),
        np.concatenate([file.rows.sampled + n for file, n in zip(files, offsets, strict=True)]),
    )


def _sample_repeats_by_chance(file: InputFile) -> bool:
    """Whether chance repeats most rows even of the sample, so a long table need not be read."""
    labels = file.roles[LABEL][file.rows.sampled]
    if not file.rows.lazy or not (labelled := ~np.isnan(labels)).any():
        return False
    sample, labels = file.sample.filter(labelled), labels[labelled]
    repeats = count_others(row_hashes(sample, labels))
    return bool(np.median(repeats)) and repeat_by_chance(
        repeats, len(labels) * match_probabilities(sample, labels)
    )


def describe_copies(
    repeats: Repeats, files: Sequence[InputFile]
) -> tuple[list[str], list[Caution]]:
    """Count the copies of a table that has been split, and those on two sides of the split."""
    copied, common = repeats.copied
    if len(np.unique(repeats.first[common])) < _MANY_COMMON:
        copied = copied & ~common
    if not copied.any():
        return [], []
    fold = np.concatenate([file.roles[FOLD] for file in files])
    crossing, doubtful = [], False
    for side, word, seen, role in (
        (VALID, "validation", fold == TRAIN, "a training row"),
        (TEST, "test", fold >= TRAIN, "a training or validation row"),
    ):
        is_seen, held_out = np.zeros(len(fold), bool), fold == side
        is_seen[repeats.first[seen & copied]] = True
        if count := int(is_seen[repeats.first[held_out]].sum()):
            total = int(held_out.sum())
            crossing.append(f"{count:,} of the {total:,} {word} rows duplicate {role}")
            doubtful |= count > _MAX_CROSSING * total
    extra = int(np.count_nonzero(repeats.first[copied] != np.flatnonzero(copied)))
    usable = int(np.count_nonzero(~np.isnan(repeats.labels)))
    found = (
        f"Of {usable:,} rows, {extra:,} {'is a copy' if extra == 1 else 'are copies'} of another"
    )
    if not crossing:
        return [f"{found}. Copies are on the same side of the split."], []
    message = f"{found}, and {', and '.join(crossing)}."
    if not doubtful:
        return [message], []
    advice = "That inflates the scores, unless new rows will repeat these too. Remove the copies."
    return [], [Caution(code="duplicates", message=f"{message} {advice}")]
