"""Fit an encoder to training rows, in the way that a trial's parameters ask for."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from danetune.errors import InputError
from danetune.features.encoder import Block, Encoder, Tensors, chain, column_values, side_by_side
from danetune.features.numbers import Scaling, number_blocks, to_normal
from danetune.features.pairs import choose_pairs
from danetune.features.primitives import Cap, Cross, Gather, OneHot, Primitive, Scale, SmoothClip
from danetune.features.statistics import Method, TargetStatistics, statistics_per_column
from danetune.features.vocabulary import Vocabulary
from danetune.frozen import Frozen
from danetune.metrics import Labels
from danetune.tables.dataset import TableInfo
from danetune.tables.schema import Schema


class Encoding(Frozen):
    """How to encode. A category of up to `one_hot` levels becomes flags, and nothing else.

    Each other category gives its target `statistics`, its log `counts` and its `codes`, as chosen.
    Levels seen under `min_count` times share code 0 with those never seen. Up to `pairs` pairs of
    categories give statistics and counts too.
    """

    numbers: Scaling = "raw"
    one_hot: NonNegativeInt = 0
    statistics: Method | Literal["none"] = "none"
    permutations: PositiveInt = 1
    prior_weight: PositiveFloat = 1.0
    counts: bool = False
    codes: bool = False
    min_count: PositiveInt = 1
    pairs: NonNegativeInt = 0

    def history_cells(self, info: TableInfo) -> int:
        """At most how many numbers the statistics keep for each row that they are fitted from."""
        if self.statistics == "none":
            return 0
        categories = len(info.features.names("category"))
        columns = categories + min(self.pairs, math.comb(categories, 2))
        # Leave-one-out keeps each row's own sums beside its level's.
        histories = self.permutations if self.statistics == "ordered" else 2
        return columns * histories * (2 + statistics_per_column(len(info.target.classes)))


@dataclass(frozen=True)
class TrainingEncoder:
    """An encoder for new rows, and what training rows get, which it was counted from.

    `own` gives their outputs up to the encoder's last block, if that is the `statistics`.
    """

    encoder: Encoder
    own: Encoder
    statistics: TargetStatistics | None = None

    def __call__(self, rows: pa.Table) -> np.ndarray:
        """[rows, width], with the statistics of each further permutation appended."""
        matrix = self.own(rows)
        if self.statistics is None:
            return matrix
        block = self.encoder.blocks[-1]
        cross, _, *scaling = block.steps
        values = column_values(rows, block.columns, self.encoder.vocabularies)
        codes = cross(side_by_side(block.columns, values))
        permutations = [
            chain(scaling, self.statistics.training(rows, codes, permutation))
            for permutation in range(self.statistics.permutations)
        ]
        return np.hstack([matrix, *permutations], dtype=np.float32)


def fit_encoding(rows: pa.Table, info: TableInfo, encoding: Encoding) -> TrainingEncoder:
    schema, classes = info.features, len(info.target.classes)
    levels = {name: _levels(rows[name]) for name in schema.names("category")}
    values = column_values(rows, schema.names(), {n: Vocabulary(own) for n, own in levels.items()})
    blocks = _plain_blocks(schema, values, levels, encoding)
    own, statistics = list(blocks), None
    if levels and (encoding.counts or encoding.statistics != "none"):
        names, codes = tuple(levels), side_by_side(levels, values)
        many = [place for place, name in enumerate(names) if len(levels[name]) > encoding.one_hot]
        cross = Cross.of(codes, many, choose_pairs(rows, codes, classes, encoding.pairs))
        codes = cross(codes)
        if codes.size and encoding.counts:
            for listed, gather in zip((own, blocks), _count_tables(codes), strict=True):
                listed.append(Block(names, (cross, gather), "plain", codes.shape[1]))
        if codes.size and (method := encoding.statistics) != "none":
            statistics = TargetStatistics(
                rows, codes, classes, method, encoding.permutations, encoding.prior_weight
            )
            steps = _statistics_steps(statistics, rows, codes, encoding.numbers)
            blocks.append(Block(names, (cross, *steps), "plain", statistics.width))
    if not blocks:
        raise InputError(f"No column of {info.name} varies in its training rows, as encoded.")
    encoder = Encoder(levels, tuple(blocks), *_target_scale(rows, info))
    return TrainingEncoder(encoder, replace(encoder, blocks=tuple(own)), statistics)


def _plain_blocks(
    schema: Schema, values: Tensors, levels: dict[str, pa.Array], encoding: Encoding
) -> list[Block]:
    """The blocks that are the same for a training row as for a new one."""
    blocks = []
    for names, dates in ((schema.names("number", "boolean"), False), (schema.names("date"), True)):
        if names:
            x = side_by_side(names, values)
            blocks += number_blocks(names, x, encoding.numbers, dates=dates)
    if few := tuple(name for name in levels if len(levels[name]) <= encoding.one_hot):
        sizes = np.array([len(levels[name]) for name in few])
        blocks.append(Block(few, (OneHot.of(sizes),), "plain", int(sizes.sum())))
    if encoding.codes and (many := tuple(name for name in levels if name not in few)):
        counts = (np.bincount(values[name]) for name in many)
        sizes = np.array([1 + (column >= encoding.min_count).sum() for column in counts])
        blocks.append(Block(many, (Cap(sizes),), "code", len(many), tuple(sizes.tolist())))
    return blocks


def _levels(column: pa.ChunkedArray) -> pa.Array:
    """Commonest first, then by name, so that the order of the rows does not matter."""
    counted = pa.Table.from_struct_array(pc.value_counts(column.cast(pa.string())))
    counted = counted.sort_by([("counts", "descending"), ("values", "ascending")])
    return counted["values"].combine_chunks()


def _count_tables(codes: np.ndarray) -> tuple[Gather, Gather]:
    """Log counts by code: for training rows, and for new rows.

    A training row is in its level's count, so a new row is added to it. Otherwise a count of one
    would mean "no other row" in training, and "one other row" afterwards. A count that is the
    same in every training row stays 0 in new ones, since a net has not learned its weights.
    """
    own, new = [], []
    for column in codes.T:
        counts = np.bincount(column)[:, None]
        logs = np.log(np.maximum(counts, 1))
        centre, spread = logs[column].mean(), max(logs[column].std(), 1.0)
        varies = np.ptp(counts[column]) > 0
        own.append(varies * (logs - centre) / spread)
        new.append(varies * (np.log1p(counts) - centre) / spread)
    return Gather.of(own), Gather.of(new)


def _statistics_steps(
    statistics: TargetStatistics, rows: pa.Table, codes: np.ndarray, scaling: Scaling
) -> list[Primitive]:
    gather = Gather.of(statistics.tables((codes.max(axis=0) + 1).tolist()))
    if scaling == "quantile":
        # Knots from the training values would pull apart the two that a level takes under
        # leave-one-out, and so show each row its label. Those of new rows have one a level.
        ordered = np.sort(gather(codes), axis=0)
        return [gather, *to_normal(ordered, np.full(statistics.width, len(codes)))]
    # The floor keeps a column that says nothing in training from being magnified on new rows.
    spread = np.maximum(statistics.training(rows, codes, 0).std(axis=0), 0.1)
    return [gather, Scale(np.zeros(statistics.width), spread), SmoothClip()]


def _target_scale(rows: pa.Table, info: TableInfo) -> tuple[float, float]:
    if info.target.task != "regression":
        return 0.0, 1.0
    labels = Labels.of(rows, None).y
    return float(labels.mean()), float(labels.std()) or 1.0
