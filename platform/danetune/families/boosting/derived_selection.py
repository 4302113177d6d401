"""Select derived columns by their split gain in a small LightGBM model of all the candidates."""

from itertools import combinations

import numpy as np

from danetune.families.boosting.derived import OPERATIONS, Derived, Formula
from danetune.families.boosting.rows import Rows, outputs
from danetune.features.encoder import Encoder
from danetune.tables.target import Target

_MAX_ROWS, _MAX_COLUMNS = 6000, 10
# A tree can itself combine a column of fewer values than this with another.
_MIN_DISTINCT_VALUES = 9
# The trees that rank the columns, and those that rank the formulas.
_RANKING_TREES, _CHOOSING_TREES = 12, 40


def choose_derived(
    rows: Rows, encoder: Encoder, target: Target, max_count: int, seed: int
) -> Derived:
    if not max_count:
        return Derived()
    sample = np.random.default_rng(seed).permutation(len(rows.train))[:_MAX_ROWS]
    x = rows.train[sample]

    def ranked(matrix: np.ndarray, trees: int) -> list[int]:
        gains = _gains(matrix, rows.labels[sample], rows.weights[sample], target, trees, seed)
        return [int(column) for column in np.argsort(-gains, kind="stable") if gains[column] > 0]

    roles = [block.role for block in encoder.blocks for _ in range(block.width)]
    deviations = {
        column: float(present.std(dtype=np.float64))
        for column, role in enumerate(roles)
        if role == "number"
        and len(np.unique(present := x[np.isfinite(x[:, column]), column])) >= _MIN_DISTINCT_VALUES
    }
    if len(deviations) < 2:
        return Derived()
    if len(strongest := list(deviations)) > _MAX_COLUMNS:
        strongest = [column for column in ranked(x, _RANKING_TREES) if column in deviations]
    # Sums and differences rescale the columns to equal deviation, so they rotate the axes by 45°.
    candidates = tuple(
        Formula(
            left, operation, deviations[left] / deviations[right] if operation in "+-" else 1, right
        )
        for left, right in combinations(strongest[:_MAX_COLUMNS], 2)
        for operation in OPERATIONS
    )
    used = [column - len(roles) for column in ranked(Derived(candidates)(x), _CHOOSING_TREES)]
    return Derived(tuple(candidates[index] for index in used if index >= 0)[:max_count])


def _gains(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray, target: Target, trees: int, seed: int
) -> np.ndarray:
    # Imported here, so that listing the families imports no learner.
    import lightgbm

    options = {
        "objective": target.task,
        "num_class": outputs(target),
        "learning_rate": 0.2,
        "feature_fraction": 0.3,
        "lambda_l2": 1.0,
        "max_bin": 63,
        "num_threads": 1,
        "verbosity": -1,
        "seed": seed,
        "force_col_wise": True,
    }
    rounds = max(trees // outputs(target), 2)
    booster = lightgbm.train(options, lightgbm.Dataset(x, labels, weight=weights), rounds)
    return np.asarray(booster.feature_importance("gain"))
