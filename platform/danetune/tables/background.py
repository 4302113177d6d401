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
from pyarrow import parquet

from danetune.errors import InputError
from danetune.tables.cells.text import plain
from danetune.tables.dataset import FOLD, LABEL, TRAIN, WEIGHT
from danetune.tables.rows import SAMPLE_ROWS
from danetune.tables.schema import Column, Schema

# An explanation's cost grows with the background rows and with the square of the columns.
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 16, 64, 8192
# A value, or a whole row, that fewer training rows hold is rare, and is never written.
_COMMON_ROWS = 3
# Stands for all the rare levels of a category. Models score it as a level that they never saw.
RARE_LEVEL = "(rare level)"
# Blanks sort last and equal each other, which NaN does not. No typed number is infinite.
_BLANK = np.inf
_SWAP_ROUNDS = 20


@dataclass(frozen=True)
class _Marginal:
    """A column as sortable numbers: its training rows' `keys`, and the background's `quantiles`.

    For a category they are indices of `levels`.
    """

    keys: np.ndarray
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
    training, weights = sample.take(rows), weights[rows] / weights[rows].sum()
    count = min(len(rows), int(np.clip(_MAX_CELLS // len(schema.columns), _MIN_ROWS, _MAX_ROWS)))
    label_ranks = _ranks(training[LABEL].to_numpy(), weights)
    marginals = [
        _marginal(column, plain(training[column.name]), weights, label_ranks, count)
        for column in schema.columns
    ]
    real = np.column_stack([marginal.keys for marginal in marginals])
    quantiles = np.column_stack([marginal.quantiles for marginal in marginals])
    made = np.take_along_axis(quantiles, _copula_ranks(real, weights, count, rng), axis=0)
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
    if column.kind == "category":
        keys, levels = _level_keys(cells, weights, label_ranks)
        return _Marginal(keys, _quantiles(keys, weights, count), levels)
    values = cells.to_numpy()
    # Adding 0 turns -0.0 into 0.0, so that equal keys have equal bytes.
    keys = np.where(np.isnan(values), _BLANK, values + 0.0)
    quantiles = _without_rare_numbers(_quantiles(keys, weights, count), keys[keys != _BLANK])
    if column.kind == "boolean":
        quantiles[~np.isin(quantiles, (0, 1))] = _BLANK
    return _Marginal(keys, np.sort(quantiles))


def _level_keys(
    cells: pa.Array, weights: np.ndarray, label_ranks: np.ndarray
) -> tuple[np.ndarray, pa.Array]:
    """Number the levels in order of their mean label, which lets a category have correlations."""
    encoded = cells.dictionary_encode()
    codes, levels = encoded.indices.to_numpy(), encoded.dictionary
    rare = (np.bincount(codes) < _COMMON_ROWS) & (levels.to_numpy(zero_copy_only=False) != "")
    used, codes = np.unique(np.where(rare[codes], len(levels), codes), return_inverse=True)
    means = np.bincount(codes, weights * label_ranks) / np.bincount(codes, weights)
    order = means.argsort(kind="stable")
    levels = pa.concat_arrays([levels, pa.array([RARE_LEVEL])]).take(used[order])
    return order.argsort()[codes].astype(np.float64), levels


def _quantiles(keys: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The weighted quantiles at (i + 0.5) / count. Each is one of the keys."""
    order = keys.argsort(kind="stable")
    return keys[order[weights[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)]]


def _without_rare_numbers(quantiles: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Move each rare quantile to a random point in the middle half of the gap beside it."""
    if len(values) < _COMMON_ROWS:
        return np.full_like(quantiles, _BLANK)
    distinct, counts = np.unique(values, return_counts=True)
    rare = distinct[counts < _COMMON_ROWS]
    at = distinct.searchsorted(quantiles[moved := np.isin(quantiles, rare)])
    neighbours = distinct[np.where(at < len(distinct) // 2, at + 1, at - 1)]
    # Seeded by the data: with known fractions, the points could be solved for whole numbers.
    fractions = np.random.default_rng(zlib.crc32(distinct.tobytes())).uniform(0.25, 0.75, len(at))
    numbers = quantiles.copy()
    numbers[moved] += fractions * (neighbours - distinct[at])
    # Two adjacent floats have nothing between them.
    return np.where(np.isin(numbers, rare), _BLANK, numbers)


def _ranks(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted ranks with mean 0 and variance 1, or 0 for a constant. Ties share a rank."""
    distinct, inverse = np.unique(keys, return_inverse=True)
    if len(distinct) == 1:
        return np.zeros(len(keys))
    shares = np.bincount(inverse, weights)
    ranks = shares.cumsum() - shares / 2 - 0.5
    return np.asarray(ranks[inverse] / max(np.sqrt(shares @ ranks**2), np.finfo(float).tiny))


def _copula_ranks(
    real: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, columns]: ranks from 0 within each column, correlated as those of `real` are.

    With Z the standardised ranks and G standard normal, G @ Z has the covariance Z.T @ Z, which is
    never formed. Noise shrinks the correlations where there are too few rows to estimate them.
    """
    rows, columns = real.shape
    ranks = np.column_stack([_ranks(keys, weights) for keys in real.T])
    scores = (rng.normal(size=(count, rows)) * np.sqrt(weights)) @ ranks
    scores += rng.normal(size=scores.shape) * np.sqrt(columns / rows)
    return np.asarray(scores.argsort(axis=0).argsort(axis=0))


def _without_rare_rows(made: np.ndarray, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swap cells between rows until none equals a rare training row, as one may by chance.

    Rows that still do are dropped, unless all do: then the table holds nearly every combination of
    its values, and a row tells nothing about it.
    """
    rare = {row for row, n in Counter(map(np.ndarray.tobytes, real)).items() if n < _COMMON_ROWS}

    def matches() -> np.ndarray:
        return np.array([row.tobytes() in rare for row in made])

    for _ in range(_SWAP_ROUNDS):
        for row in np.flatnonzero(matches()):
            other, column = rng.integers(made.shape)
            made[[row, other], column] = made[[other, row], column]
    return made if matches().all() else made[~matches()]


def read_background(schema: Schema, names: Sequence[str]) -> pa.Table | None:
    """The named background columns, with categories as plain text. None if the schema has none."""
    if schema.background is None:
        return None
    categories = set(schema.names("category"))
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
