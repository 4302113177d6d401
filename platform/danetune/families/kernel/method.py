"""Learn the kernel's variances and the columns' scales from the marginal likelihood of batches."""

import numpy as np

from danetune.families.kernel import KernelParams
from danetune.families.kernel.process import (
    GaussianProcess,
    distances,
    fit_process,
    inverse_factor,
    matern,
    targets,
)
from danetune.families.similarity.adam import Adam
from danetune.families.similarity.method import quantised_points
from danetune.families.similarity.rows import Rows

MAX_ROWS, MAX_COLUMNS, MODEL = 3000, 256, GaussianProcess
_BATCH_ROWS = 320
_INITIAL_VARIANCES = 0.5, 0.2, 0.3
# These keep the covariance far from singular.
_VARIANCE_BOUNDS = 1e-3, 100.0


class MarginalLikelihoodLearner:
    """A row maps to the point x * exp(shared + per_column)."""

    def __init__(self, params: KernelParams, rows: Rows) -> None:
        self._params, self._rows, self._smooth = params, rows, params.smoothness == "smooth"
        self._targets = targets(rows).astype(np.float32)
        self._shared = np.array([-np.log(rows.x.var(axis=0).sum() or 1.0) / 2])
        self._per_column, self._variances = np.zeros(rows.x.shape[1]), np.log(_INITIAL_VARIANCES)
        arrays = self._shared, self._per_column, self._variances
        self._adam = Adam(arrays, [params.learning_rate] * len(arrays))

    @property
    def _scales(self) -> np.ndarray:
        return np.asarray(np.exp(self._shared + self._per_column), np.float32)

    def learn(self, rng: np.random.Generator, rate_factor: float) -> None:
        rows, sample = self._rows, rng.permutation(len(self._rows))[:_BATCH_ROWS]
        scales, variances = evidence_gradients(
            rows.x[sample] * self._scales,
            self._targets[sample],
            rows.weights[sample],
            np.exp(self._variances, dtype=np.float32),
            smooth=self._smooth,
        )
        # A batch has a fraction of the likelihood, so it gets that fraction of the prior.
        prior_gradient = self._params.shrinkage * len(sample) / len(rows) * self._per_column
        self._adam.ascend(
            [scales.sum(keepdims=True), scales - prior_gradient, variances], rate_factor
        )
        np.clip(self._variances, *np.log(_VARIANCE_BOUNDS), out=self._variances)

    def model(self, rows: Rows) -> GaussianProcess:
        points = quantised_points(rows, np.diag(self._scales))
        return fit_process(points, rows, np.exp(self._variances), smooth=self._smooth)


def evidence_gradients(
    points: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    variances: np.ndarray,
    *,
    smooth: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Gradients of the log marginal likelihood, averaged over the outputs.

    They are by the logs of the columns' scales and of the variances (Eq. 5.9 of Rasmussen and
    Williams).
    """
    matern_variance, linear_variance, noise = variances
    products = points @ points.T
    r = distances(products, points, points)
    kernel = matern(r, smooth=smooth)
    factor = inverse_factor(
        matern_variance * kernel + linear_variance * products + np.diag(noise / weights)
    )
    inverse = factor.T @ factor
    duals = inverse @ y
    by_covariance = (duals @ duals.T / y.shape[1] - inverse) / 2
    by_variances = [
        np.vdot(by_covariance, kernel),
        np.vdot(by_covariance, products),
        by_covariance.diagonal() @ (1 / weights),
    ]
    # -k'(r) / r, times the gradient by the covariance.
    pair_weights = (
        matern_variance * by_covariance * kernel / (1 + r if smooth else np.maximum(r, 1e-3))
    )
    totals = pair_weights.sum(axis=1)[:, None]
    by_points = (pair_weights + linear_variance * by_covariance) @ points - totals * points
    return 2 * (by_points * points).sum(axis=0), variances * by_variances


learner = MarginalLikelihoodLearner
