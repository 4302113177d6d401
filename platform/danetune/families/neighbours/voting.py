"""Predict a row by the votes of its nearest training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from danetune.families.similarity.method import Model
from danetune.families.similarity.rows import Rows

# The search is approximate: a missed row is at least 1 / (1 + eps) as far as the last one found.
# With many rows that costs little accuracy, and an exact search can come close to a full scan.
_EPS, _EPS_MANY_ROWS, _MANY_ROWS = 1.0, 3.0, 20_000
_DISTANCE_OFFSET = 0.05
_TUNING_ROWS, _TUNING_CALLS = 2000, 80
# Initial values and bounds of `KNNModel.rule`.
_INITIAL_RULE = 0.0, 1.0, -4.0, 1.0
_RULE_BOUNDS = (-4, 3), (0, 12), (-12, 2), (0.3, 3)


@dataclass(frozen=True)
class KNNModel(Model):
    """Distance-weighted k-nearest neighbours.

    rule: (a, b, c, d). A neighbour at distance r votes with weight exp(-e^a r) / (r + 0.05)^b.
        Class probabilities are proportional to (vote shares + e^c prior)^d.
    prior: the class frequencies of the training rows. It is empty for regression.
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

    def nearest(self, points: np.ndarray, extra: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Distances and training rows, each of [rows, neighbours]."""
        count = min(self.count[0] + extra, len(self.labels))
        eps = _EPS_MANY_ROWS if len(self.labels) >= _MANY_ROWS else _EPS
        distances, indices = self.tree.query(points, list(range(1, count + 1)), eps=eps)
        return distances, indices

    def predict(self, points: np.ndarray) -> np.ndarray:
        distances, indices = self.nearest(points)
        return _weighted_vote(
            self.rule, distances, self.labels[indices], self.weights[indices], self.prior
        )


def _weighted_vote(
    rule: np.ndarray,
    distances: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
) -> np.ndarray:
    logits = -np.exp(rule[0]) * distances - rule[1] * np.log(distances + _DISTANCE_OFFSET)
    logits[weights == 0] = -np.inf
    votes = np.exp(logits - logits.max(axis=1, keepdims=True)) * weights
    votes /= votes.sum(axis=1, keepdims=True)
    if not (classes := len(prior)):
        return np.asarray((votes * labels).sum(axis=1))
    cells = np.arange(len(votes))[:, None] * classes + labels
    shares = np.bincount(cells.ravel(), votes.ravel(), len(votes) * classes).reshape(-1, classes)
    powers = (shares + np.exp(rule[2]) * prior) ** rule[3]
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def fit_knn(base: Model, rows: Rows, count: int) -> KNNModel:
    """Tune the voting rule on a sample of training rows, each predicted from other units' rows."""
    y, prior = rows.labels, np.empty(0)
    if rows.classes:
        y = y.astype(np.uint16)
        prior = np.bincount(y, rows.weights, rows.classes).astype(np.float64) + 0.5
        prior /= prior.sum()
    initial = np.array(_INITIAL_RULE)
    model = KNNModel(
        **vars(base),
        labels=y,
        weights=rows.weights,
        prior=prior,
        count=np.array([count]),
        rule=initial,
    )
    distances, indices = model.nearest(base.cells[:_TUNING_ROWS] * base.unit, extra=1)
    other_unit = rows.units[indices] != rows.units[: len(indices), None]
    if not len(usable := np.flatnonzero(other_unit.any(axis=1))):
        return model
    votes = distances[usable], y[indices[usable]], (rows.weights[indices] * other_unit)[usable]
    labels, weights = y[usable], rows.weights[usable]

    def log_of_loss(rule: np.ndarray) -> float:
        """The logarithm makes the optimiser's tolerances relative."""
        predicted = _weighted_vote(rule, *votes, prior)
        if rows.classes:
            losses = -np.log(predicted[np.arange(len(labels)), labels])
        else:
            losses = (predicted - labels) ** 2
        return float(np.log(np.average(losses, weights=weights) + 1e-9))

    options = {"maxfun": _TUNING_CALLS, "ftol": 1e-4}
    tuned = minimize(log_of_loss, initial, method="L-BFGS-B", bounds=_RULE_BOUNDS, options=options)
    # In place, to keep the cached KD-tree.
    model.rule[:] = tuned.x
    return model
