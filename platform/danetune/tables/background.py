"""The background data for explanations: synthetic rows that are saved with every model.

Each column's cells are evenly spaced quantiles of its training distribution, as in a Latin
hypercube. A Gaussian copula then pairs the cells into rows, so that columns keep about their rank
correlations.
"""

import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from danetune.errors import InputError
from danetune.tables.cells.text import plain
from danetune.tables.dataset import FOLD, LABEL, TRAIN, WEIGHT
from danetune.tables.rows import SAMPLE_ROWS
from danetune.tables.schema import Column, Schema

# An explanation's cost grows with the background rows and with the square of the columns.
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 16, 64, 8192
# A value, or a whole row, that fewer training rows hold is rare, and is never written.
COMMON_ROWS = 3
# Stands for all the rare levels of a category. Models score it as a level that they never saw.
RARE_LEVEL = "(rare level)"
# Stands for every text that is not blank. It is the object replacement character, and no word.
SOME_TEXT = "\ufffc"
# Blanks sort last and equal each other, which NaN does not. No typed number is infinite.
_BLANK = np.inf
_SWAP_ROUNDS = 20


@dataclass(frozen=True)
class _Marginal:
    """A column as sortable numbers: its training rows' `keys`, and the background's `quantiles`.

    For a category they are indices of `levels`. `ranks` has each training row's standardised rank.
    """

    keys: np.ndarray
    ranks: np.ndarray
    quantiles: np.ndarray
    levels: pa.Array | None = None

    def cells(self, keys: np.ndarray) -> pa.Array:
        if self.levels is None:
            return pa.array(np.where(keys == _BLANK, np.nan, keys))
        return self.levels.take(keys.astype(np.int64))


def with_background(schema: Schema, sample: pa.Table) -> Schema:
    """Add a background, made from the training rows of `sample`, which has a shard's columns."""
    weights = sample[WEIGHT].to_numpy() if WEIGHT in sample.column_names else np.ones(len(sample))
    rows = np.flatnonzero((sample[FOLD].to_numpy() == TRAIN) & (weights > 0))
    if not len(rows):
        return schema
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)[:SAMPLE_ROWS]
    weights, indices = weights[rows] / weights[rows].sum(), pa.array(rows)
    count = min(len(rows), int(np.clip(_MAX_CELLS // len(schema.columns), _MIN_ROWS, _MAX_ROWS)))
    label_ranks = _ranks(np.unique(sample[LABEL].to_numpy()[rows], return_inverse=True)[1], weights)
    marginals = [
        _marginal(column, plain(sample[column.name].take(indices)), weights, label_ranks, count)
        for column in schema.columns
    ]
    real = np.column_stack([marginal.keys for marginal in marginals])
    ranks = np.column_stack([marginal.ranks for marginal in marginals])
    quantiles = np.column_stack([marginal.quantiles for marginal in marginals])
    made = np.take_along_axis(quantiles, _copula_ranks(ranks, weights, count, rng), axis=0)
    made = _without_rare_rows(made, real, rng)
    cells = [marginal.cells(keys) for marginal, keys in zip(marginals, made.T, strict=True)]
    sink = pa.BufferOutputStream()
    parquet.write_table(
        pa.table(cells, schema.names()),
        sink,
        use_dictionary=False,
        write_statistics=False,
        store_schema=False,
    )
    return schema.model_copy(update={"background": b64encode(sink.getvalue()).decode()})


def _marginal(
    column: Column, cells: pa.Array, weights: np.ndarray, label_ranks: np.ndarray, count: int
) -> _Marginal:
    if column.text:
        cells = pc.if_else(pc.equal(cells, ""), "", SOME_TEXT)
    if column.kind == "category":
        keys, levels = _level_keys(cells, weights, label_ranks)
    else:
        values = cells.to_numpy()
        # Adding 0 turns -0.0 into 0.0, so that equal keys have equal bytes.
        keys, levels = np.where(np.isnan(values), _BLANK, values + 0.0), None
    distinct, codes = np.unique(keys, return_inverse=True)
    chosen = np.bincount(codes, weights).cumsum().searchsorted((np.arange(count) + 0.5) / count)
    quantiles = distinct[chosen]
    if levels is None:
        rare = ((np.bincount(codes) < COMMON_ROWS) & (distinct != _BLANK))[chosen]
        numbers = distinct[distinct != _BLANK]
        # A boolean, or a column of one number, has no value to put in a rare one's place.
        has_gaps = column.kind != "boolean" and len(numbers) > 1
        quantiles[rare] = _beside(numbers, chosen[rare]) if has_gaps else _BLANK
    return _Marginal(keys, _ranks(codes, weights), np.sort(quantiles), levels)


def _level_keys(
    cells: pa.Array, weights: np.ndarray, label_ranks: np.ndarray
) -> tuple[np.ndarray, pa.Array]:
    """Number the levels in order of their mean label, which lets a category have correlations."""
    encoded = cells.dictionary_encode()
    codes, levels = encoded.indices.to_numpy(), encoded.dictionary
    rare = (np.bincount(codes) < COMMON_ROWS) & (levels.to_numpy(zero_copy_only=False) != "")
    used, codes = np.unique(np.where(rare[codes], len(levels), codes), return_inverse=True)
    means = np.bincount(codes, weights * label_ranks) / np.bincount(codes, weights)
    order = means.argsort(kind="stable")
    levels = pa.concat_arrays([levels, pa.array([RARE_LEVEL])]).take(used[order])
    return order.argsort()[codes].astype(np.float64), levels


def _beside(numbers: np.ndarray, at: np.ndarray) -> np.ndarray:
    """For some of these sorted numbers, a random point in the middle half of the gap beside it."""
    own, neighbours = numbers[at], numbers[np.where(at < len(numbers) // 2, at + 1, at - 1)]
    # Seeded by the data: with known fractions, the points could be solved for whole numbers.
    fractions = np.random.default_rng(zlib.crc32(numbers.tobytes())).uniform(0.25, 0.75, len(at))
    points = own + fractions * (neighbours - own)
    # Two adjacent floats have nothing between them.
    return np.where((points == own) | (points == neighbours), _BLANK, points)


def _ranks(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted ranks with mean 0 and variance 1, or 0 for a constant. Ties share a rank."""
    shares = np.bincount(codes, weights)
    ranks = shares.cumsum() - shares / 2 - shares.sum() / 2
    return np.asarray(ranks[codes] / (np.sqrt(shares @ ranks**2) or 1.0))


def _copula_ranks(
    ranks: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, columns]: ranks from 0 within each column, correlated as the training `ranks` are.

    With Z the standardised ranks and G standard normal, G @ Z has the covariance Z.T @ Z, which is
    never formed. Noise shrinks the correlations where there are too few rows to estimate them.
    """
    rows, columns = ranks.shape
    scores = (rng.normal(size=(count, rows)) * np.sqrt(weights)) @ ranks
    scores += rng.normal(size=scores.shape) * np.sqrt(columns / rows)
    return np.asarray(scores.argsort(axis=0).argsort(axis=0))


def _without_rare_rows(made: np.ndarray, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swap cells between rows until none equals a rare training row, as one may by chance.

    Rows that still do are dropped, unless all do: then the table holds nearly every combination of
    its values, and a row tells nothing about it.
    """
    rare = {row for row, n in Counter(map(np.ndarray.tobytes, real)).items() if n < COMMON_ROWS}

    def matches() -> np.ndarray:
        return np.array([row.tobytes() in rare for row in made])

    for _ in range(_SWAP_ROUNDS):
        if not (found := matches()).any():
            return made
        for row in np.flatnonzero(found):
            other, column = rng.integers(made.shape)
            made[[row, other], column] = made[[other, row], column]
    return made if matches().all() else made[~matches()]


def read_background(schema: Schema, names: Sequence[str]) -> pa.Table | None:
    """The named background columns, with categories as plain text. None if the schema has none."""
    if schema.background is None:
        return None
    categories = set(schema.names("category", "text"))
    arrow_schema = pa.schema(
        (name, pa.string() if name in categories else pa.float64()) for name in names
    )
    try:
        saved = parquet.ParquetFile(pa.BufferReader(b64decode(schema.background))).read()
        rows = saved.select(names).cast(arrow_schema)
        if not len(rows) or any(cells.null_count for cells in rows.columns):
            raise ValueError("A background has rows, and no nulls.")
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError("The model is damaged: its background does not fit it.") from error
    return rows
