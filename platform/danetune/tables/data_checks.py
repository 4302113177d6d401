"""Checks, on a sample of the typed rows, for what would inflate scores: leaks and bad splits."""

import numpy as np
import pyarrow as pa

from danetune.settings import TableSettings
from danetune.tables.dataset import LABEL
from danetune.tables.names import is_code_name, is_key_name
from danetune.tables.schema import Schema
from danetune.tables.target import Target
from danetune.tables.text_columns import as_levels
from danetune.tables.wording import listed

# A column leaks the target if it leaves less than this share of the target's variation.
_MAX_UNEXPLAINED = 0.02
# A leak is reported only if this many neighbouring pairs would differ in label by chance.
_MIN_PAIRS = 15
_MIN_GROUPS = 20


def run_data_checks(
    sample: pa.Table, schema: Schema, target: Target | None, settings: TableSettings
) -> list[str]:
    """Warn of target leaks, and of likely group and time columns.

    If there is a target, `sample` has the columns of a shard.
    """
    if not len(sample):
        return []
    # Shuffle, so that ties in a column do not keep the order of a file sorted by its target.
    sample = sample.take(np.random.default_rng(0).permutation(len(sample)))
    features = {c.name: _values(sample[c.name]) for c in schema.columns if not c.exposure}
    categories = set(schema.names("category", "text"))
    leaking = (
        _leaking_columns(features, categories, _values(sample[LABEL]), target) if target else []
    )
    groups = [
        name
        for name, values in features.items()
        if (is_key_name(name) or (name in leaking and name in categories))
        and _MIN_GROUPS <= len(np.unique(values)) < 0.99 * len(values)
    ]
    warnings = [
        f"Column {name!r} alone gives the target away. "
        "If it is not known at the time of predicting, leave it out with --ignore."
        for name in [name for name in leaking if name not in groups][:5]
    ]
    if groups and not settings.group:
        warnings.append(
            f"Rows seem to be grouped by {listed(map(repr, groups))}, whose values repeat. "
            "If new rows will have new values there, split with --group."
        )
    elif leaky_groups := [name for name in groups if name in leaking]:
        warnings.append(f"The target is almost determined by {listed(map(repr, leaky_groups))}.")
    if (dates := schema.names("date")) and not settings.time:
        warnings.append(
            f"There are dates in {listed(map(repr, dates))}. "
            "If the model will predict later rows, split with --time."
        )
    return warnings


def suggest_codes(sample: pa.Table, schema: Schema) -> list[str]:
    """Integer columns that seem to be category codes, whose order means nothing."""
    return [
        name for name in schema.names("number") if _looks_like_codes(name, _values(sample[name]))
    ]


def _values(column: pa.ChunkedArray) -> np.ndarray:
    """The column as floats, which are equal exactly where the cells are equal."""
    values = as_levels(column).combine_chunks()
    if pa.types.is_dictionary(values.type):
        return np.asarray(values.indices.to_numpy(), np.float64)
    return np.asarray(np.nan_to_num(values.to_numpy(), nan=np.inf))


def _looks_like_codes(name: str, values: np.ndarray) -> bool:
    levels, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(levels) < 3 or (levels % 1).any() or levels[0] < 0:
        return False
    # Codes are large numbers that repeat often, lie far apart and, unlike prices, are not round.
    scattered = levels[0] >= 1000 and np.ptp(levels) > 20 * len(levels)
    arbitrary = scattered and sizes.mean() >= 10 and (levels % 5 > 0).mean() > 0.5
    return bool(arbitrary or is_code_name(name))


def _leaking_columns(
    features: dict[str, np.ndarray], categories: set[str], labels: np.ndarray, target: Target
) -> list[str]:
    """The columns that predict the label: sorted by one, adjacent rows have near-equal labels."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2)[codes]
    # The expected difference of two random rows: P(different class), or the squared rank distance.
    mismatch = 1 - ((sizes / len(labels)) ** 2).sum()
    by_chance = mismatch if target.classes else 2 * ranks.var()

    def leaks(name: str) -> bool:
        order = np.argsort(features[name])
        steps = np.diff(ranks[order])
        # Once sorted, even a copy of the target changes label at each boundary between classes.
        unavoidable = max(len(target.classes) - 1, 0)
        if name in categories:  # levels have no order, so only rows of one level are neighbours
            steps, unavoidable = steps[np.diff(features[name][order]) == 0], 0
        change = np.count_nonzero(steps) if target.classes else (steps**2).sum()
        enough = len(steps) * mismatch - unavoidable >= _MIN_PAIRS
        return bool(enough and change <= unavoidable + _MAX_UNEXPLAINED * by_chance * len(steps))

    return list(filter(leaks, features))
