"""Learn a linear map by neighbourhood components analysis (Goldberger et al., 2004)."""

import numpy as np

from danetune.families.neighbours import NeighboursParams
from danetune.families.neighbours.voting import KNNModel, fit_knn
from danetune.families.similarity.adam import Adam
from danetune.families.similarity.method import quantised_points
from danetune.families.similarity.rows import Rows, principal_axes

MAX_ROWS, MAX_COLUMNS, MODEL = 500_000, 96, KNNModel
_QUERIES = 256
_INITIAL_SPREAD = 3.0
# The mixing has a weight for each pair of columns, so it moves more slowly than their scales.
_MIXING_RATE = 1 / 8
# Below this a weight would be a subnormal float, which is many times slower to multiply.
_MIN_LOGIT = -30.0


class NCALearner:
    """A row maps to (x * exp(scales)) @ mixing, and is predicted by a softmax over the others."""

    def __init__(self, params: NeighboursParams, rows: Rows) -> None:
        self._params, self._rows = params, rows
        width, spread = rows.x.shape[1], np.sqrt(rows.x[:10_000].var(axis=0).sum()) or 1.0
        self._scales = np.full(width, np.log(_INITIAL_SPREAD / spread), np.float32)
        self._mixing = np.eye(width, dtype=np.float32)
        rates = params.learning_rate, _MIXING_RATE * params.learning_rate
        self._adam = Adam([self._scales, self._mixing], rates)

    def learn(self, rng: np.random.Generator, rate_factor: float) -> None:
        batch = self._rows.sample(self._params.candidates, rng)
        scaled = batch.x * np.exp(self._scales)
        by_points = likelihood_gradient(scaled @ self._mixing, batch)
        gradients = ((by_points @ self._mixing.T) * scaled).sum(axis=0), scaled.T @ by_points
        self._adam.ascend(gradients, rate_factor)

    def model(self, rows: Rows) -> KNNModel:
        linear_map = np.exp(self._scales)[:, None] * self._mixing
        axes = principal_axes(rows.x[:10_000] @ linear_map, self._params.dimensions)
        return fit_knn(quantised_points(rows, linear_map @ axes), rows, self._params.neighbours)


def likelihood_gradient(points: np.ndarray, batch: Rows) -> np.ndarray:
    """Half the gradient, by the points, of the first rows' log likelihood or -error² / 2."""
    queries, query_rows = points[:_QUERIES], batch[:_QUERIES]
    # [queries, rows]. A query's own square is the same along its row, so the softmax drops it.
    votes = queries @ (2 * points.T)
    votes += np.log(batch.weights) - (points * points).sum(axis=1)
    votes[query_rows.units[:, None] == batch.units] = -1e9
    votes -= votes.max(axis=1, keepdims=True)
    np.exp(np.maximum(votes, _MIN_LOGIT, out=votes), out=votes)
    votes /= votes.sum(axis=1, keepdims=True)
    if batch.classes:
        correct = votes * (query_rows.labels[:, None] == batch.labels)
        p_correct = correct.sum(axis=1, keepdims=True)
        # The 0.01 keeps a row that no neighbour agrees with from dominating the gradient.
        by_logits = correct - votes * p_correct
        row_factors = query_rows.weights / (p_correct[:, 0] + 0.01)
    else:
        predicted = votes @ batch.labels
        by_logits = votes * (batch.labels - predicted[:, None])
        row_factors = query_rows.weights * (query_rows.labels - predicted)
    by_logits *= row_factors[:, None]
    gradient = by_logits.T @ queries - by_logits.sum(axis=0)[:, None] * points
    gradient[:_QUERIES] += by_logits @ points
    return np.asarray(gradient)


learner = NCALearner
