"""Predict a row by the votes of its nearest training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from danetune.families.similarity.method import Model
from danetune.families.similarity.rows import Rows

# A row that the search misses is at least 1 / (1 + slack) as far as the last that it finds. Among
# many rows that costs little, and without it the search can come close to reading them all.
_SLACK, _SLACK_OF_MANY, _MANY_ROWS = 1.0, 3.0, 20_000
_NEAREST = 0.05
_TUNING_ROWS, _TUNING_CALLS = 2000, 80
# The terms of `Voters.rule`.
_FIRST_RULE = 0.0, 1.0, -4.0, 1.0
_RULE_BOUNDS = (-4, 3), (0, 12), (-12, 2), (0.3, 3)


@dataclass(frozen=True)
class Voters(Model):
    """rule: (a, b, c, d). A neighbour at the distance r has a vote of exp(-e^a r) / r^b. The
    classes' shares are then joined by e^c of the `prior`, and raised to the power d.

    prior: the classes' shares of all rows. It is empty for regression.
    count: how many neighbours vote, as an array of one.
    """

    labels: np.ndarray
    weights: np.ndarray
    prior: np.ndarray
    count: np.ndarray
    rule: np.ndarray

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)

    def nearest(self, points: np.ndarray, more: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Distances and training rows, each of [rows, neighbours]."""
        count = min(self.count[0] + more, len(self.labels))
        slack = _SLACK_OF_MANY if len(self.labels) >= _MANY_ROWS else _SLACK
        distances, found = self.tree.query(points, list(range(1, count + 1)), eps=slack)
        return distances, found

    def predict(self, points: np.ndarray) -> np.ndarray:
        distances, found = self.nearest(points)
        return _tally(self.rule, distances, self.labels[found], self.weights[found], self.prior)


def _tally(
    rule: np.ndarray,
    distances: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
) -> np.ndarray:
    logits = -np.exp(rule[0]) * distances - rule[1] * np.log(distances + _NEAREST)
    logits[weights == 0] = -np.inf
    votes = np.exp(logits - logits.max(axis=1, keepdims=True)) * weights
    votes /= votes.sum(axis=1, keepdims=True)
    if not (classes := len(prior)):
        return np.asarray((votes * labels).sum(axis=1))
    cells = np.arange(len(votes))[:, None] * classes + labels
    shares = np.bincount(cells.ravel(), votes.ravel(), len(votes) * classes).reshape(-1, classes)
    powers = (shares + np.exp(rule[2]) * prior) ** rule[3]
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def fit_voters(placed: Model, rows: Rows, count: int) -> Voters:
    """The rule is the one that best predicts some training rows from those of other units."""
    y, prior = rows.labels, np.empty(0)
    if rows.classes:
        y = y.astype(np.uint16)
        prior = np.bincount(y, rows.weights, rows.classes).astype(np.float64) + 0.5
        prior /= prior.sum()
    first = np.array(_FIRST_RULE)
    voters = Voters(
        **vars(placed),
        labels=y,
        weights=rows.weights,
        prior=prior,
        count=np.array([count]),
        rule=first,
    )
    distances, found = voters.nearest(placed.cells[:_TUNING_ROWS] * placed.unit, more=1)
    apart = rows.units[found] != rows.units[: len(found), None]
    if not len(asked := np.flatnonzero(apart.any(axis=1))):
        return voters
    votes = distances[asked], y[found[asked]], (rows.weights[found] * apart)[asked]
    labels, weights = y[asked], rows.weights[asked]

    def log_of_loss(rule: np.ndarray) -> float:
        """The logarithm makes the optimiser's tolerances relative."""
        predicted = _tally(rule, *votes, prior)
        if rows.classes:
            losses = -np.log(predicted[np.arange(len(labels)), labels])
        else:
            losses = (predicted - labels) ** 2
        return float(np.log(np.average(losses, weights=weights) + 1e-9))

    options = {"maxfun": _TUNING_CALLS, "ftol": 1e-4}
    tuned = minimize(log_of_loss, first, method="L-BFGS-B", bounds=_RULE_BOUNDS, options=options)
    # In place, because the tree that was built stays good.
    voters.rule[:] = tuned.x
    return voters
