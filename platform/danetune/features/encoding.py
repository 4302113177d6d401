"""Fit an encoder to training rows, in the way that a trial's parameters ask for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from danetune.errors import InputError
from danetune.features.encoder import Block, Encoder, Tensors, chain, column_values, stack_columns
from danetune.features.link import LinkChoice
from danetune.features.monotone import oriented, zero_block
from danetune.features.numbers import Scaling, number_blocks, to_normal
from danetune.features.pairs import choose_pairs
from danetune.features.primitives import Cap, Cross, Gather, OneHot, Primitive, Scale, SmoothClip
from danetune.features.statistics import Method, TargetStatistics, statistics_per_column
from danetune.features.target_scale import as_rates, fit_scale, for_statistics, with_column
from danetune.features.text.counting import with_levels
from danetune.features.text.fitting import FittedText, fit_text
from danetune.features.text.terms import Terms
from danetune.features.trend_fitting import fit_trend
from danetune.features.vocabulary import Vocabulary
from danetune.frozen import Frozen
from danetune.tables.dataset import LABEL, TIME, TableInfo


class Encoding(Frozen):
    """Encoding options. A category of up to `one_hot` levels is only one-hot encoded.

    Each other category gives its target `statistics`, its log `counts` and its integer `codes`, as
    chosen. Levels seen under `min_count` times share code 0 with those never seen. Up to `pairs`
    pairs of categories give statistics and counts too. A `link` of `auto` is the log link if the
    target is skewed and never negative. A deviance or a logarithmic loss has its own link. With no
    `link`, the target is scaled for a learner that knows only the squared error.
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
    link: LinkChoice | None = None

    def history_cells(self, info: TableInfo) -> int:
        """An upper bound on the floats that target statistics store for each training row."""
        if self.statistics == "none":
            return 0
        categories = len(info.features.names("category", "text"))
        columns = categories + min(self.pairs, math.comb(categories, 2))
        # Leave-one-out stores two sums: the level's and the row's own.
        histories = self.permutations if self.statistics == "ordered" else 2
        return columns * histories * (2 + statistics_per_column(len(info.target.classes)))


@dataclass(frozen=True)
class TrainingEncoder:
    """Encodes the training rows, whose counts and target statistics differ from a new row's.

    `encoder` is for new rows. `training_blocks` is its counterpart for training rows, without the
    last block if that is the target statistics, which `statistics` computes. Its first blocks are
    those of `text`, whose scores are replaced by cross-fitted ones.
    """

    encoder: Encoder
    training_blocks: Encoder
    statistics: TargetStatistics | None = None
    text: FittedText | None = None

    def __call__(self, rows: pa.Table) -> np.ndarray:
        """[rows, width], with the statistics of each further permutation appended."""
        bags = self.encoder.bags(rows)
        matrix = self.training_blocks(rows, bags)
        for span, scores in self.text.training_scores(rows, bags) if self.text else ():
            matrix[:, span] = scores
        if self.statistics is None:
            return matrix
        block = self.encoder.blocks[-1]
        cross, _, *scaling = block.steps
        assert isinstance(cross, Cross)
        codes = cross(stack_columns(block.columns, self.encoder.values(rows, bags)))
        permutations = [
            chain(scaling, self.statistics.training(rows, codes, permutation))
            for permutation in range(self.statistics.permutations)
        ]
        return np.hstack([matrix, *permutations], dtype=np.float32)


def fit_encoding(
    rows: pa.Table,
    info: TableInfo,
    encoding: Encoding,
    *,
    min_rows: int,
    ranks: bool,
    text: FittedText | None = None,
) -> TrainingEncoder:
    """Levels and pairs of levels with under `min_rows` rows are not stored, and get code 0.

    A category that has only such levels is not read. `number_blocks` describes `ranks`.
    Without it, as in run format 1, time is also treated as any other column.
    `text` is the fit of the text columns, if it was made already: it is the same for any encoding.
    """
    schema, classes = info.features, len(info.target.classes)
    categories, rows = schema.names("category"), as_rates(rows)
    levels = {name: kept for name in categories if len(kept := _levels(rows[name], min_rows))}
    values = column_values(rows, levels, {n: Vocabulary(v) for n, v in levels.items()})
    text = text or _fitted_text(rows, info)
    texts, text_codes = _text_levels(text.encoder.texts if text else {}, rows, min_rows)
    sizes = {name: len(kept) for name, kept in levels.items()}
    sizes |= {name: len(texts[name].levels) for name in text_codes}
    values |= text_codes
    times = rows[TIME].to_numpy() if ranks and TIME in rows.column_names else None
    trend = fit_trend(rows, info, values) if ranks else None
    if trend and times is not None:
        rows = with_column(rows, LABEL, trend.remove(rows[LABEL].to_numpy(), times))
    scale = fit_scale(rows[LABEL].to_numpy(), info.target, encoding.link)
    rows = for_statistics(rows, info.target)
    blocks = list(text.encoder.blocks) if text else []
    blocks += _ordered_blocks(rows, info, encoding.numbers, times, min_rows=min_rows, ranks=ranks)
    blocks += _level_blocks(values, sizes, encoding)
    training_blocks, statistics = list(blocks), None
    if sizes and (encoding.counts or encoding.statistics != "none"):
        crossed, codes = tuple(sizes), stack_columns(sizes, values)
        many = [index for index, size in enumerate(sizes.values()) if size > encoding.one_hot]
        pairs = choose_pairs(rows, codes, classes, encoding.pairs, min_rows)
        cross = Cross.of(codes, many, pairs, min_rows)
        codes = cross(codes)
        if codes.size and encoding.counts:
            for block_list, gather in zip(
                (training_blocks, blocks), _count_tables(codes), strict=True
            ):
                block_list.append(Block(crossed, (cross, gather), "plain", codes.shape[1]))
        if codes.size and (method := encoding.statistics) != "none":
            statistics = TargetStatistics(
                rows, codes, classes, method, encoding.permutations, encoding.prior_weight
            )
            steps = _statistics_steps(statistics, rows, codes, encoding.numbers)
            blocks.append(Block(crossed, (cross, *steps), "plain", statistics.width))
    if not blocks:
        message = f"No column of {info.name} varies in its training rows, as encoded."
        if categories:
            message += (
                f" Levels with under {min_rows} rows are used only with --keep-training-data."
            )
        raise InputError(message)
    if encoding.numbers != "raw" and all(block.role == "monotone" for block in blocks):
        blocks = training_blocks = [*blocks, zero_block(blocks[0].columns[0])]
    exposure = schema.exposure.name if schema.exposure else None
    encoder = Encoder(
        levels, tuple(blocks), trend=trend, texts=texts, exposure=exposure, **scale._asdict()
    )
    training = replace(encoder, blocks=tuple(training_blocks))
    return TrainingEncoder(encoder, training, statistics, text)


def _ordered_blocks(
    rows: pa.Table,
    info: TableInfo,
    scaling: Scaling,
    times: np.ndarray | None,
    *,
    min_rows: int,
    ranks: bool,
) -> list[Block]:
    """Those of the numbers, booleans and dates."""
    schema, constrained, blocks = info.features, info.features.constrained, []
    fit = partial(number_blocks, scaling=scaling, min_rows=min_rows, ranks=ranks, times=times)
    for names, dates in ((schema.names("number", "boolean"), False), (schema.names("date"), True)):
        if free := [name for name in names if name not in constrained]:
            blocks += fit(free, stack_columns(free, column_values(rows, free, {})), dates=dates)
    if constrained:
        # A constrained date is only its seconds, since its month or its weekday would wrap around.
        x = stack_columns(constrained, column_values(rows, constrained, {}))
        blocks += oriented(fit(constrained, x, dates=False), x, constrained, info)
    return blocks


def _fitted_text(rows: pa.Table, info: TableInfo) -> FittedText | None:
    has_text = info.features.names("text")
    return fit_text(for_statistics(rows, info.target), info) if has_text else None


def _text_levels(
    texts: Mapping[str, Terms], rows: pa.Table, min_rows: int
) -> tuple[dict[str, Terms], Tensors]:
    """The terms, with levels for the texts that are categories too, and the codes of those."""
    texts, codes = dict(texts), {}
    for name, terms in texts.items():
        if len(terms.hashes):
            bag = terms(rows[name])
            texts[name] = with_levels(terms, terms.keys(bag), min_rows)
            if len(texts[name].levels):
                codes[name] = texts[name].codes(bag)
    return texts, codes


def _level_blocks(values: Tensors, levels: dict[str, int], encoding: Encoding) -> list[Block]:
    """One-hot flags and codes, which are the same for a training row as for a new one.

    `levels` has each category's number of levels.
    """
    blocks = []
    if few := tuple(name for name in levels if levels[name] <= encoding.one_hot):
        sizes = np.array([levels[name] for name in few])
        blocks.append(Block(few, (OneHot.of(sizes),), "plain", int(sizes.sum())))
    if encoding.codes and (many := tuple(name for name in levels if name not in few)):
        counts = (np.bincount(values[name])[1:] for name in many)
        sizes = np.array([1 + (column >= encoding.min_count).sum() for column in counts])
        blocks.append(Block(many, (Cap(sizes),), "code", len(many), tuple(sizes.tolist())))
    return blocks


def _levels(column: pa.ChunkedArray, min_rows: int) -> pa.Array:
    """Commonest first, then by name, so that the order of the rows does not matter."""
    counted = pa.Table.from_struct_array(pc.value_counts(column.cast(pa.string())))
    counted = counted.filter(counted["counts"].to_numpy() >= min_rows)
    counted = counted.sort_by([("counts", "descending"), ("values", "ascending")])
    return counted["values"].combine_chunks()


def _count_tables(codes: np.ndarray) -> tuple[Gather, Gather]:
    """Standardised log counts by code: a table for training rows, and one for new rows.

    A level's count includes the training row itself, so a new row gets count + 1. Otherwise a count
    of one would mean "no other row" in training, and "one other row" at prediction. A count that is
    constant in training is 0 for new rows too, since a net has not learned its weights. Code 0
    stands for rare and unseen levels, and has a count of one in both tables.
    """
    training, new = [], []
    for column in codes.T:
        counts = np.bincount(column)[:, None]
        counts[0] = 0
        logs = np.log(np.maximum(counts, 1))
        centre, spread = logs[column].mean(), max(logs[column].std(), 1.0)
        varies = np.ptp(counts[column]) > 0
        training.append(varies * (logs - centre) / spread)
        new.append(varies * (np.log1p(counts) - centre) / spread)
    return Gather.of(training), Gather.of(new)


def _statistics_steps(
    statistics: TargetStatistics, rows: pa.Table, codes: np.ndarray, scaling: Scaling
) -> list[Primitive]:
    gather = Gather.of(statistics.tables((codes.max(axis=0) + 1).tolist()))
    if scaling == "quantile":
        # Fit the quantiles to the values for new rows, of which each level has one. Under
        # leave-one-out a level has two training values, one per label, and quantiles fitted to
        # those would pull them apart and leak the label.
        ordered = np.sort(gather(codes), axis=0)
        return [gather, *to_normal(ordered, np.full(statistics.width, len(codes)))]
    # The floor stops a column that is nearly constant in training from being magnified on new rows.
    spread = np.maximum(statistics.training(rows, codes, 0).std(axis=0), 0.1)
    return [gather, Scale(np.zeros(statistics.width), spread), SmoothClip()]
