"""Select derived columns by their split gain in a small LightGBM model of all the candidates."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from danetune.families.boosting.derived import OPERATIONS, Derived, Formula, Unranked
from danetune.families.boosting.rows import Rows, outputs
from danetune.features.encoder import Encoder
from danetune.tables.target import Target

_MAX_ROWS, _MAX_COLUMNS = 6000, 10
# A tree can itself combine a column of fewer values than this with another.
_MIN_DISTINCT_VALUES = 9
# The trees that rank the columns, and those that rank the formulas.
_RANKING_TREES, _CHOOSING_TREES = 12, 40


def choose_derived(
    rows: Rows, unranked: Unranked, encoder: Encoder, target: Target, max_count: int, seed: int
) -> Derived:
    sample = np.random.default_rng(seed).permutation(len(rows.train))[:_MAX_ROWS]
    x = rows.train[sample]
    unranked = {column: values[sample] for column, values in unranked.items()}

    def ranked(matrix: np.ndarray, trees: int) -> list[int]:
        gains = _gains(matrix, rows.labels[sample], rows.weights[sample], target, trees, seed)
        return [int(column) for column in np.argsort(-gains, kind="stable") if gains[column] > 0]

    roles = [block.role for block in encoder.blocks for _ in range(block.width)]
    numbers = {c: unranked.get(c, x[:, c]) for c, role in enumerate(roles) if role == "number"}
    deviations = {
        column: float(present.std(dtype=np.float64))
        for column, values in numbers.items()
        if len(np.unique(present := values[np.isfinite(values)])) >= _MIN_DISTINCT_VALUES
    }
    if len(deviations) < 2:
        return Derived()
    if len(strongest := list(deviations)) > _MAX_COLUMNS:
        strongest = [column for column in ranked(x, _RANKING_TREES) if column in deviations]

    def formula(left: int, operation: str, right: int) -> Formula:
        # Sums and differences rescale the columns to equal deviation: they rotate the axes by 45°.
        factor = deviations[left] / deviations[right] if operation in "+-" else 1
        if left not in unranked and right not in unranked:
            return Formula(left, operation, factor, right)
        # Large numbers on one scale, such as a start and an end, differ by a tiny share of their
        # deviation. Any factor but 1 would drown that.
        uncentred = Formula(left, operation, 1 if 0.5 < factor < 2 else factor, right)
        return replace(uncentred, centre=_interquartile_mean(uncentred.uncentred(x, unranked)))

    candidates = tuple(
        formula(left, operation, right)
        for left, right in combinations(strongest[:_MAX_COLUMNS], 2)
        for operation in OPERATIONS
    )
    extended = Derived(candidates)(x, unranked)
    used = [column - len(roles) for column in ranked(extended, _CHOOSING_TREES)]
    return Derived(tuple(candidates[index] for index in used if index >= 0)[:max_count])


def _interquartile_mean(values: np.ndarray) -> float:
    ordered = np.sort(values[np.isfinite(values)])
    quarter = len(ordered) // 4
    return float(ordered[quarter : len(ordered) - quarter].mean()) if len(ordered) else 0.0


def _gains(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray, target: Target, trees: int, seed: int
) -> np.ndarray:
    # Imported here, so that listing the families imports no learner.
    import lightgbm

    margins = outputs(target) if target.classes else 1
    options = {
        "objective": target.task,
        "num_class": margins,
        "learning_rate": 0.2,
        "feature_fraction": 0.3,
        "lambda_l2": 1.0,
        "max_bin": 63,
        "num_threads": 1,
        "verbosity": -1,
        "seed": seed,
        "force_col_wise": True,
    }
    rounds = max(trees // margins, 2)
    booster = lightgbm.train(options, lightgbm.Dataset(x, labels, weight=weights), rounds)
    return np.asarray(booster.feature_importance("gain"))
