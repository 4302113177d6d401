"""A Gaussian process's posterior mean (Rasmussen and Williams, 2006, cited here by equation)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from danetune.families.contract import DivergedError
from danetune.families.similarity.method import Model
from danetune.families.similarity.rows import Rows

# Shrinks the link toward the class frequencies where there is little data.
_LINK_PENALTY = 0.01
_MIN_SLOPE = 0.05


def distances(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between two sets of points, whose `products` are left @ right.T."""
    squares = (left * left).sum(axis=1)[:, None] - 2 * products
    squares += (right * right).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def matern(r: np.ndarray, *, smooth: bool) -> np.ndarray:
    """Of order 3/2 (Eq. 4.17), or else 1/2."""
    values = np.exp(-r)
    if smooth:
        values *= 1 + r
    return np.asarray(values)


def inverse_factor(covariance: np.ndarray) -> np.ndarray:
    """The lower triangular F whose F.T @ F is the inverse. `covariance` is overwritten."""
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (covariance,))
    lower, failed = factorise(covariance.T, lower=True, overwrite_a=True)
    if failed:
        raise DivergedError("The kernel's matrix is not positive definite.")
    return np.asarray(invert(lower, lower=True, overwrite_c=True)[0])


def targets(rows: Rows) -> np.ndarray:
    """[rows, outputs], centred and of about unit variance. Classes become one-hot targets."""
    if not rows.classes:
        return rows.labels[:, None].astype(np.float64)
    one_hot = rows.labels[:, None] == np.arange(rows.classes)
    centred = one_hot - np.average(one_hot, axis=0, weights=rows.weights)
    return np.asarray(centred / (centred.std() or 1.0))


@dataclass(frozen=True)
class GaussianProcess(Model):
    """The outputs are matern(distances) @ duals + point @ slopes + offsets: logits, or a value."""

    duals: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    smooth: np.ndarray

    @cached_property
    def _train_points(self) -> np.ndarray:
        return self.points

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self._train_points.min(axis=0), self._train_points.max(axis=0)

    def predict(self, points: np.ndarray) -> np.ndarray:
        # Without clipping, the linear kernel would extrapolate an outlier without bound.
        points = np.clip(points, *self._bounds)
        r = distances(points @ self._train_points.T, points, self._train_points)
        outputs = matern(r, smooth=self.smooth[0]) @ self.duals
        outputs += points @ self.slopes + self.offsets
        return np.asarray(softmax(outputs, axis=1) if outputs.shape[1] > 1 else outputs[:, 0])


def fit_process(base: Model, rows: Rows, variances: np.ndarray, *, smooth: bool) -> GaussianProcess:
    """variances: of the Matérn kernel, the linear one and the noise."""
    matern_variance, linear_variance, noise = variances
    points, y = base.points, targets(rows)
    covariance = points @ points.T
    r = distances(covariance, points, points)
    covariance *= linear_variance
    covariance += matern_variance * matern(r, smooth=smooth)
    del r
    covariance.flat[:: len(rows) + 1] += noise / rows.weights
    factor = inverse_factor(covariance)
    duals, offsets = factor.T @ (factor @ y), np.zeros(1)
    if rows.classes:
        # Leave-one-out predictions (Eq. 5.12).
        left_out = y - duals / np.einsum("ij,ij->j", factor, factor)[:, None]
        slope, offsets = _link(left_out, rows)
        duals *= slope
    return GaussianProcess(
        **vars(base),
        duals=matern_variance * duals,
        slopes=linear_variance * points.T @ duals,
        offsets=offsets,
        smooth=np.array([smooth]),
    )


def _link(outputs: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
    """Fit logits = slope * outputs + offsets, by penalised log loss."""
    one_hot, weights = rows.labels[:, None] == np.arange(rows.classes), rows.weights[:, None]
    initial = np.concatenate([[1.0], np.log((one_hot * weights).sum(axis=0) + 0.5)])

    def loss(link: np.ndarray) -> tuple[float, np.ndarray]:
        logs, change = log_softmax(link[0] * outputs + link[1:], axis=1), link - initial
        errors = (np.exp(logs) - one_hot) * weights
        gradient = np.concatenate([[(errors * outputs).sum()], errors.sum(axis=0)])
        value = _LINK_PENALTY * change @ change / 2 - (logs * one_hot * weights).sum()
        return value, gradient + _LINK_PENALTY * change

    bounds = [(_MIN_SLOPE, None), *[(None, None)] * rows.classes]
    link = minimize(loss, initial, jac=True, method="L-BFGS-B", bounds=bounds).x
    return link[0], link[1:]
