"""Tell rows that were copied from rows that repeat by chance, as they do in few columns."""

import numpy as np
import pyarrow as pa

from danetune.tables.cells.text import Floats
from danetune.tables.equal_rows import add_keys, cell_keys

# Rows were copied if they repeat this many times as much as chance explains.
_EXCESS = 1.5
# If chance explains fewer repeats for each row than this, treating them as copies does no harm.
_NEGLIGIBLE = 0.02
# A probability at which no table is long enough to repeat a row.
_NEVER = 1e-13
_PROBE_ROWS = 1000


def repeat_by_chance(repeats: np.ndarray, expected: Floats) -> bool:
    """Compare how many other rows equal each row with how many chance would give.

    The means are of log(1 + count), so that a few very common rows do not decide.
    """
    chance = np.log1p(expected).mean()
    return bool(chance >= _NEGLIGIBLE and np.log1p(repeats).mean() <= _EXCESS * chance)


def match_probabilities(features: pa.Table, labels: Floats) -> Floats:
    """For each row of a sample, the probability that a row drawn independently equals it.

    Columns are taken in blocks, the most varied first, and the blocks' frequencies are multiplied.
    That allows for columns that depend on each other, such as one-hot or derived ones.
    """
    columns = [cell_keys(column) for column in features.columns]
    columns.sort(key=lambda keys: -len(np.unique(keys[:_PROBE_ROWS])))
    whole = add_keys(np.zeros(len(labels), np.uint64), columns)
    distinct = np.unique(whole, return_index=True)[1]
    probabilities = np.ones(len(labels))
    while columns and probabilities.max() > _NEVER:
        joint, columns = _take_block(columns, distinct)
        probabilities *= count_others(joint) / max(len(labels) - 1, 1)
    # The share of pairs with equal features whose labels are equal too.
    pairs = count_others(whole).sum()
    agreement = (count_others(add_keys(whole, [cell_keys(labels)])).sum() + 1) / (pairs + 1)
    return np.asarray(probabilities * agreement)


def _take_block(
    columns: list[np.ndarray], distinct: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The joint keys of the first columns, and the other columns that these do not determine.

    The block grows while most of the `distinct` rows share their key with another.
    """
    joint, width = np.zeros(len(columns[0]), np.uint64), 0
    for keys in columns:
        longer = add_keys(joint.copy(), [keys])
        if (count_others(longer[distinct]) > 0).mean() < 0.5:
            break
        joint, width = longer, width + 1
    if not width:
        return columns[0], columns[1:]
    _, firsts, codes = np.unique(joint, return_index=True, return_inverse=True)
    first = firsts[codes]
    return joint, [keys for keys in columns[width:] if (keys != keys[first]).any()]


def count_others(keys: np.ndarray) -> np.ndarray:
    """For each row, how many other rows have its key."""
    _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(sizes[codes] - 1)
