"""Linear scores of a text for the target: ridge regressions on its bag of terms.

A term's prior variance is in proportion to the size of its own mean target. That is the idea of
NBSVM (Wang and Manning, 2012), in a form that serves a regression too.
"""

import numpy as np
from scipy import sparse

_PENALTY, _ITERATIONS = 2.0, 16
# A term's mean target is shrunk as if it had this many more rows.
_PRIOR_ROWS = 5.0
# The prior variance of a level or a bin of another column.
_OTHER_VARIANCE = 0.5


def fit_scores(
    bags: sparse.csr_array,
    targets: np.ndarray,
    weights: np.ndarray,
    others: sparse.csr_array | None = None,
) -> np.ndarray:
    """The weights of the terms, as [terms, models, outputs].

    bags: [rows, terms]. targets: [rows, outputs]. weights: [rows, models], 0 for a row left out.
    others: [rows, any], fitted together with the terms, so that the text explains what they do not.
    """
    (count, terms), shape = bags.shape, (weights.shape[1], targets.shape[1])
    weighted = (weights[:, :, None] * targets[:, None]).reshape(count, -1).astype(np.float32)
    weights = weights.repeat(shape[1], axis=1).astype(np.float32)
    present = bags.sign().T
    variances = np.abs(present @ weighted) / (present @ weights + _PRIOR_ROWS)
    # Scaled so that the prior variance of a cell's score is 1 on average.
    total = (variances * (bags.power(2).T @ weights)).sum(axis=0)
    variances *= weights.sum(axis=0) / np.maximum(total, 1e-12)
    if others is not None:
        bags = sparse.hstack([bags, others], "csr")
        variances = np.pad(
            variances, [(0, others.shape[1]), (0, 0)], constant_values=_OTHER_VARIANCE
        )
    return _ridge(bags, weighted, weights, np.sqrt(variances))[:terms].reshape(terms, *shape)


def _ridge(
    x: sparse.csr_array, weighted: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Many regressions on one matrix, by conjugate gradients with a diagonal preconditioner.

    Each has a column of `weights`, of `weighted` targets and of prior deviations, `scales`. They
    share every pass over the matrix, which a library's solver for one system would not.
    """

    def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray(a / np.maximum(b, 1e-20))

    diagonal = np.square(scales) * (x.power(2).T @ weights) + _PENALTY
    residual = scales * (x.T @ weighted)
    solution, direction = np.zeros_like(residual), residual / diagonal
    size = (residual * direction).sum(axis=0)
    for _ in range(_ITERATIONS):
        image = scales * (x.T @ (weights * (x @ (scales * direction)))) + _PENALTY * direction
        step = ratio(size, (direction * image).sum(axis=0))
        solution += step * direction
        residual -= step * image
        preconditioned, previous = residual / diagonal, size
        size = (residual * preconditioned).sum(axis=0)
        direction = preconditioned + ratio(size, previous) * direction
    return np.asarray(scales * solution)
