"""What would make a score look better than it is, found in a sample of the typed rows."""

import numpy as np
import pyarrow as pa

from danetune.settings import TableSettings
from danetune.tables.dataset import FOLD, LABEL, TRAIN
from danetune.tables.names import names_a_code, names_a_key
from danetune.tables.schema import Schema
from danetune.tables.target import Target
from danetune.tables.wording import listed

# A column gives the target away if it leaves less than this share of the target's variation.
_UNEXPLAINED = 0.02
_TELLING_PAIRS = 15
_MANY_LEVELS = 20


def find_hazards(
    sample: pa.Table, schema: Schema, target: Target | None, settings: TableSettings
) -> list[str]:
    """With a target, `sample` has the columns of a shard."""
    if not len(sample):
        return []
    # Rows that tie in a column must not keep the order of a file that is sorted by its target.
    sample = sample.take(np.random.default_rng(0).permutation(len(sample)))
    features = {name: _values(sample[name]) for name in schema.names()}
    categories = set(schema.names("category"))
    telling = _telling(features, categories, _values(sample[LABEL]), target) if target else []
    groups = [
        name
        for name, values in features.items()
        if (names_a_key(name) or (name in telling and name in categories))
        and _MANY_LEVELS <= len(np.unique(values)) < 0.99 * len(values)
    ]
    warnings = [
        f"Column {name!r} alone gives the target away. "
        "If it is not known at the time of predicting, leave it out with --ignore."
        for name in [name for name in telling if name not in groups][:5]
    ]
    if groups and not settings.group:
        warnings.append(
            f"Rows repeat the values of {listed(map(repr, groups))}, as groups do. "
            "If new rows will have new values there, split with --group."
        )
    elif fixed := [name for name in groups if name in telling]:
        warnings.append(f"The target is all but fixed by {listed(map(repr, fixed))}.")
    if (dates := schema.names("date")) and not settings.time:
        warnings.append(
            f"There are dates in {listed(map(repr, dates))}. "
            "If the model will predict later rows, split with --time."
        )
    return warnings + (_duplicates(sample, list(features.values())) if target else [])


def suggest_codes(sample: pa.Table, schema: Schema) -> list[str]:
    """Columns of whole numbers whose order seems to mean nothing."""
    return [name for name in schema.names("number") if _like_codes(name, _values(sample[name]))]


def _values(column: pa.ChunkedArray) -> np.ndarray:
    """Floats that are equal where the cells are."""
    values = column.combine_chunks()
    if pa.types.is_dictionary(values.type):
        return np.asarray(values.indices.to_numpy(), np.float64)
    return np.asarray(np.nan_to_num(values.to_numpy(), nan=np.inf))


def _like_codes(name: str, values: np.ndarray) -> bool:
    levels, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(levels) < 3 or (levels % 1).any() or levels[0] < 0:
        return False
    # Long numbers that repeat much, lie far apart, and are not round as prices are.
    scattered = levels[0] >= 1000 and np.ptp(levels) > 20 * len(levels)
    arbitrary = scattered and sizes.mean() >= 10 and (levels % 5 > 0).mean() > 0.5
    return bool(arbitrary or names_a_code(name))


def _telling(
    features: dict[str, np.ndarray], categories: set[str], labels: np.ndarray, target: Target
) -> list[str]:
    """The columns in whose order neighbouring rows nearly always have the same label."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2)[codes]
    # How much two rows picked at random differ: in class, or in squared rank.
    mismatch = 1 - ((sizes / len(labels)) ** 2).sum()
    by_chance = mismatch if target.classes else 2 * ranks.var()

    def tells(name: str) -> bool:
        order = np.argsort(features[name])
        steps = np.diff(ranks[order])
        # In its own order, even a copy of the target changes once between each two classes.
        unavoidable = max(len(target.classes) - 1, 0)
        if name in categories:  # levels have no order, so only rows of one level are neighbours
            steps, unavoidable = steps[np.diff(features[name][order]) == 0], 0
        change = np.count_nonzero(steps) if target.classes else (steps**2).sum()
        enough = len(steps) * mismatch - unavoidable >= _TELLING_PAIRS
        return bool(enough and change <= unavoidable + _UNEXPLAINED * by_chance * len(steps))

    return list(filter(tells, features))


def _duplicates(sample: pa.Table, features: list[np.ndarray]) -> list[str]:
    trained = _values(sample[FOLD]) == TRAIN
    columns = [*features, _values(sample[LABEL])]

    def repeated(step: int) -> int:
        keys = np.zeros(len(sample), np.uint64)
        for n, values in enumerate(columns):
            keys = (keys ^ np.roll(values.view(np.uint64), n * step)) * np.uint64(
                0x9E3779B97F4A7C15
            )
            keys ^= keys >> np.uint64(32)
        return int(np.isin(keys[~trained], keys[trained]).sum())

    found, held = repeated(0), int((~trained).sum())
    # Rows of a few coarse columns repeat by chance, as they do with the columns out of step.
    if found <= 0.01 * held or found <= 3 * repeated(1):
        return []
    return [
        f"Of {held:,} validation and test rows checked, {found:,} duplicate a training row, "
        "which flatters the scores. Remove duplicates, or keep them together with --group."
    ]
