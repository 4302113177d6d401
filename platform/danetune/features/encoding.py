"""Fit an encoder to training rows, in the way that a trial's parameters ask for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from danetune.errors import InputError
from danetune.features.encoder import Block, Encoder, chain, column_values, side_by_side
from danetune.features.numbers import Scaling, number_blocks, to_normal
from danetune.features.primitives import Cap, Gather, OneHot, Scale, SmoothClip
from danetune.features.statistics import Method, TargetStatistics
from danetune.frozen import Frozen
from danetune.metrics import Truth
from danetune.tables.dataset import TableInfo


class Encoding(Frozen):
    """How to encode. A category of up to `one_hot` levels becomes flags, and nothing else.

    Each other category gives its target `statistics`, its log `counts` and its `codes`, as chosen.
    Levels seen under `min_count` times share code 0 with those never seen.
    """

    numbers: Scaling = "raw"
    one_hot: NonNegativeInt = 0
    statistics: Method | Literal["none"] = "none"
    permutations: PositiveInt = 1
    prior_weight: PositiveFloat = 1.0
    counts: bool = False
    codes: bool = False
    min_count: PositiveInt = 1


@dataclass(frozen=True)
class TrainingEncoder:
    """An encoder, and what training rows get in place of its last block, the statistics."""

    encoder: Encoder
    statistics: TargetStatistics | None

    def __call__(self, rows: pa.Table) -> np.ndarray:
        """[rows, width], with the statistics of each further permutation appended."""
        matrix = self.encoder(rows)
        if self.statistics is None:
            return matrix
        block = self.encoder.blocks[-1]
        codes = side_by_side(block.columns, column_values(rows, block.columns, self.encoder.levels))
        permutations = [
            chain(block.steps[1:], self.statistics.training(rows, codes, permutation))
            for permutation in range(self.statistics.permutations)
        ]
        return np.hstack([matrix[:, : -block.width], *permutations], dtype=np.float32)


def fit_encoding(rows: pa.Table, info: TableInfo, encoding: Encoding) -> TrainingEncoder:
    schema = info.features
    counted = {name: _count_levels(rows[name]) for name in schema.names("category")}
    levels = {name: levels for name, (levels, _) in counted.items()}
    counts = {name: counts for name, (_, counts) in counted.items()}
    values = column_values(rows, schema.names(), levels)

    blocks = []
    for names, dates in ((schema.names("number", "boolean"), False), (schema.names("date"), True)):
        if names:
            x = side_by_side(names, values)
            blocks += number_blocks(names, x, encoding.numbers, dates=dates)
    if few := tuple(name for name in levels if len(levels[name]) <= encoding.one_hot):
        sizes = np.array([len(levels[name]) for name in few])
        blocks.append(Block(few, (OneHot(sizes),), "plain", int(sizes.sum())))

    statistics = None
    if many := {name: counts[name] for name in levels if name not in few}:
        codes = side_by_side(many, values)
        if encoding.codes:
            blocks.append(_codes_block(many, encoding.min_count))
        if encoding.counts:
            blocks.append(_counts_block(many))
        if encoding.statistics != "none":
            statistics = TargetStatistics(
                rows,
                codes,
                len(info.target.classes),
                encoding.statistics,
                encoding.permutations,
                encoding.prior_weight,
            )
            blocks.append(_statistics_block(many, statistics, rows, codes, encoding.numbers))
    if not blocks:
        raise InputError(f"No column of {info.name} varies in its training rows, as encoded.")
    return TrainingEncoder(Encoder(levels, tuple(blocks), *_target_scale(rows, info)), statistics)


def _count_levels(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Commonest first, then by name, so that the order of the rows does not matter."""
    counted = pa.Table.from_struct_array(pc.value_counts(column.cast(pa.string())))
    counted = counted.sort_by([("counts", "descending"), ("values", "ascending")])
    return counted["values"].combine_chunks(), counted["counts"].to_numpy()


def _codes_block(counts: dict[str, np.ndarray], min_count: int) -> Block:
    sizes = np.array([1 + (column >= min_count).sum() for column in counts.values()])
    return Block(tuple(counts), (Cap(sizes),), "code", len(counts), tuple(sizes.tolist()))


def _counts_block(counts: dict[str, np.ndarray]) -> Block:
    tables = []
    for column in counts.values():
        # A training row counts itself and a new row does not, so an unseen level counts as one.
        logs = np.log(np.concatenate([[1], column]))
        centre = np.average(logs[1:], weights=column)
        spread = np.sqrt(np.average((logs[1:] - centre) ** 2, weights=column))
        tables.append(((logs - centre) / max(spread, 1.0))[:, None])
    return Block(tuple(counts), (Gather.of(tables),), "plain", len(counts))


def _statistics_block(
    counts: dict[str, np.ndarray],
    statistics: TargetStatistics,
    rows: pa.Table,
    codes: np.ndarray,
    scaling: Scaling,
) -> Block:
    gather = Gather.of(statistics.tables([len(column) + 1 for column in counts.values()]))
    width = len(counts) * gather.table.shape[1]
    if scaling == "quantile":
        # Knots from the training values would pull apart the two that a level takes under
        # leave-one-out, and so show each row its label. Those of new rows have one a level.
        steps = to_normal(np.sort(gather(codes), axis=0), np.full(width, len(codes)))
    else:
        # The floor keeps a column that says nothing in training from being magnified on new rows.
        spread = np.maximum(statistics.training(rows, codes, 0).std(axis=0), 0.1)
        steps = [Scale(np.zeros(width), spread), SmoothClip()]
    return Block(tuple(counts), (gather, *steps), "plain", width)


def _target_scale(rows: pa.Table, info: TableInfo) -> tuple[float, float]:
    if info.target.task != "regression":
        return 0.0, 1.0
    labels = Truth.of(rows, None).labels
    return float(labels.mean()), float(labels.std()) or 1.0
