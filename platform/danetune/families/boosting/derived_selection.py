"""Choose derived columns: offer all of them to a small booster, and keep those that it uses."""

from itertools import combinations

import numpy as np

from danetune.families.boosting.derived import OPERATIONS, Derived, Formula
from danetune.families.boosting.rows import Rows, outputs
from danetune.features.encoder import Encoder
from danetune.tables.target import Target

_MOST_ROWS, _MOST_COLUMNS = 6000, 10
# A tree can itself combine a column of fewer values than this with another.
_LEAST_VALUES = 9
# The trees that rank the columns, and those that rank the formulas.
_RANKING_TREES, _CHOOSING_TREES = 12, 40


def choose_derived(rows: Rows, encoder: Encoder, target: Target, most: int, seed: int) -> Derived:
    if not most:
        return Derived()
    drawn = np.random.default_rng(seed).permutation(len(rows.train))[:_MOST_ROWS]
    x = rows.train[drawn]

    def ranked(matrix: np.ndarray, trees: int) -> list[int]:
        gains = _gains(matrix, rows.labels[drawn], rows.weights[drawn], target, trees, seed)
        return [int(column) for column in np.argsort(-gains, kind="stable") if gains[column] > 0]

    roles = [block.role for block in encoder.blocks for _ in range(block.width)]
    spreads = {
        column: float(present.std(dtype=np.float64))
        for column, role in enumerate(roles)
        if role == "number"
        and len(np.unique(present := x[np.isfinite(x[:, column]), column])) >= _LEAST_VALUES
    }
    if len(spreads) < 2:
        return Derived()
    if len(strongest := list(spreads)) > _MOST_COLUMNS:
        strongest = [column for column in ranked(x, _RANKING_TREES) if column in spreads]
    # A sum or a difference is of columns brought to one spread, so it turns the axes by 45°.
    offered = tuple(
        Formula(left, operation, spreads[left] / spreads[right] if operation in "+-" else 1, right)
        for left, right in combinations(strongest[:_MOST_COLUMNS], 2)
        for operation in OPERATIONS
    )
    used = [column - len(roles) for column in ranked(Derived(offered)(x), _CHOOSING_TREES)]
    return Derived(tuple(offered[place] for place in used if place >= 0)[:most])


def _gains(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray, target: Target, trees: int, seed: int
) -> np.ndarray:
    # Here, so that finding the families imports no learner.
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
