"""Which of many columns bear on the target, judged from one set of training rows.

Two searches are united. Iterative sure independence screening (Fan and Lv, 2008) finds the columns
that are significant, alone or given those found before. Cross-validation of a sum of one-column
models then finds how many more are worth keeping together, though none is significant.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from danetune.tables.design import Design

MAX_COLUMNS = 2000
# Over this share of the columns, the signal is dense, and as many are kept as are allowed.
_DENSE_SHARE = 0.1
# What is kept of a table over MAX_COLUMNS in which nothing stands out, and the least of any table.
_FALLBACK_COLUMNS, _FEWEST_COLUMNS, _ROWS_PER_COLUMN = 16, 4, 200
_REDUNDANT_COLUMNS = 100
_FALSE_DISCOVERY_RATE = 0.1
# Each round adds so many columns to the model whose residuals the next round tests.
_ROUNDS, _COLUMNS_PER_ROUND, _ROWS_PER_TERM = 5, 12, 5
# Every column is tested for an interaction with this many of the strongest.
_PARTNERS = 3
_INNER_FOLDS, _MIN_HELD_OUT_Z = 5, 3.0
# Classes beyond this many share an indicator, to bound the cost.
_MAX_CLASSES = 32


# OpenBLAS may raise the "invalid" flag in a small product of finite matrices.
@np.errstate(invalid="ignore")
def relevant_columns(
    design: Design, labels: np.ndarray, weights: np.ndarray, units: np.ndarray, *, classes: bool
) -> np.ndarray:
    """The indices of the columns to keep, ascending. Rows of one of `units` are not independent."""
    rows, columns = design.bins.shape
    targets, units = _targets(labels, weights, classes), np.unique(units, return_inverse=True)[1]
    tests = _Tests(design, grouped=units.max() + 1 < rows)
    significant = _significant(tests, targets, spread=not classes)
    found = significant.found.copy()
    found[_cross_validated(tests, targets, units)] = True
    count, residuals = int(found.sum()), significant.residuals
    if not count:
        count = columns if columns <= MAX_COLUMNS else _FALLBACK_COLUMNS
    elif (
        count > _REDUNDANT_COLUMNS
        and columns > rows
        and significant.converged
        and not len(_cross_validated(tests, residuals, units))
    ):
        # A few columns explain all that can be explained, and the others only correlate with them.
        count = _REDUNDANT_COLUMNS
    elif count > _DENSE_SHARE * columns:
        count = columns
    count = min(max(count, _FEWEST_COLUMNS, rows // _ROWS_PER_COLUMN), MAX_COLUMNS)
    modelled = np.isin(np.arange(columns), significant.modelled)
    return np.sort(np.lexsort((-significant.scores, ~found, ~modelled))[:count])


def _targets(labels: np.ndarray, weights: np.ndarray, classes: bool) -> np.ndarray:
    """[rows, outputs], centred and weighted: class indicators, or normal scores of the ranks."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if classes:
        targets = np.eye(_MAX_CLASSES)[codes % _MAX_CLASSES, : len(sizes)]
    else:
        targets = ndtri((sizes.cumsum() - sizes / 2) / len(labels))[codes, None]
    shares = weights / weights.sum()
    return _orthonormal((targets - shares @ targets) * (shares[:, None] * len(labels)))


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """A basis of the centred columns, which leaves out what is only rounding."""
    basis, lengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return np.asarray(basis[:, lengths > 1e-3], np.float32)


class _Tests:
    """Tests of every column against orthonormal targets. Each gives a z-score for each column."""

    def __init__(self, design: Design, *, grouped: bool) -> None:
        self.design, self._grouped, self.one_hot = design, grouped, design.one_hot()
        self.rows, numbers = len(design.bins), design.numbers
        self.sizes = self.one_hot @ np.ones(self.rows, np.float32)
        self.degrees = design.by_column(self.sizes > 0) - 1
        self.squares = np.einsum("ij,ij->j", numbers, numbers) - numbers.sum(0) ** 2 / self.rows

    def unexplained(self, model: np.ndarray) -> np.ndarray:
        """Each column's sum of squares, less what the terms of `model` explain."""
        left = self.squares - np.square(model.T @ self.design.numbers).sum(axis=0)
        return np.asarray(np.maximum(left, 1e-4 * self.rows))

    def slope(self, targets: np.ndarray, squares: np.ndarray, terms: int = 0) -> np.ndarray:
        explained = np.square(targets.T @ self.design.numbers).sum(axis=0) / squares
        return self._z((self.rows - terms - 1) * explained, targets.shape[1])

    def anova(self, targets: np.ndarray) -> np.ndarray:
        """Whether the targets' means differ between the bins, in any pattern."""
        explained = np.square(self.one_hot @ targets).sum(axis=1) / np.maximum(self.sizes, 1)
        return self._z(self.rows * self.design.by_column(explained), self.degrees * len(targets.T))

    def _z(self, chi_squared: np.ndarray, degrees: np.ndarray | int) -> np.ndarray:
        degrees = np.maximum(degrees, 1)
        variance, root = 2 / (9 * degrees), np.cbrt(chi_squared / degrees)
        if self._grouped and root.any():
            # Genomic control: rows that depend on each other inflate every column's statistic.
            root /= max(np.median((root / (1 - variance))[root > 0]), 1)
        # Wilson and Hilferty's approximation, which unlike a p-value does not underflow.
        return np.asarray((root - 1 + variance) / np.sqrt(variance))


class _Significant(NamedTuple):
    """Each column's highest z-score, and whether it was `found` significant in some round.

    `residuals` are those of the last round, and `converged` says that it found nothing new.
    """

    scores: np.ndarray
    found: np.ndarray
    modelled: list[int]
    residuals: np.ndarray
    converged: bool


def _significant(tests: _Tests, targets: np.ndarray, *, spread: bool) -> _Significant:
    """With `spread`, the residuals' sizes are tested too, which finds the factors of a product."""
    design, squares = tests.design, tests.unexplained(targets[:, :0])
    scores, found = np.full(len(squares), -np.inf), np.zeros(len(squares), bool)
    model, modelled = targets[:, :0], list[int]()
    for _ in range(_ROUNDS):
        residuals = _orthonormal(targets - model @ (model.T @ targets))
        slope = tests.slope(residuals, tests.unexplained(model), model.shape[1])
        anova = tests.anova(residuals)
        others = [
            tests.slope(_orthonormal(product), squares)
            for product in _products(design, residuals, modelled)
        ]
        if spread:
            sizes = _orthonormal(np.abs(residuals))
            others += [tests.slope(sizes, squares), tests.anova(sizes)]
        z = np.max([slope, anova, *others], axis=0)
        scores, passed = np.maximum(scores, z), _discoveries(z, 2 + len(others))
        found |= passed
        passed[modelled] = False
        added = np.flatnonzero(passed)[np.argsort(-z[passed], kind="stable")][:_COLUMNS_PER_ROUND]
        room = tests.rows // _ROWS_PER_TERM - model.shape[1]
        if not len(added) or room <= 0:
            break
        terms = [_terms(design, column, anova[column] > slope[column], room) for column in added]
        model = _orthonormal(np.hstack([model, np.hstack(terms)[:, :room]]))
        modelled += added.tolist()
    return _Significant(scores, found, modelled, residuals, converged=not len(added))


def _products(design: Design, residuals: np.ndarray, modelled: list[int]) -> Iterator[np.ndarray]:
    """A column that correlates with residual * x interacts with x."""
    for column in modelled[:_PARTNERS]:
        x = _terms(design, column, design.is_category[column], 1)
        yield residuals * (x - x.mean())


def _terms(design: Design, column: int, binned: bool, limit: int) -> np.ndarray:
    """[rows, terms]: the column's numbers and, if `binned`, indicators of its fullest bins."""
    numbers = design.numbers[:, [] if design.is_category[column] else [column]]
    bins, sizes = np.unique(design.bins[:, column], return_counts=True)
    fullest = bins[np.argsort(-sizes, kind="stable")[: limit if binned else 0]]
    return np.hstack([numbers, design.bins[:, [column]] == fullest])


def _discoveries(z: np.ndarray, tests: int) -> np.ndarray:
    """The Benjamini-Hochberg procedure, for z-scores that are each the highest of `tests`."""
    ordered = np.sort(z)[::-1]
    passes = tests * ndtr(-ordered) <= _FALSE_DISCOVERY_RATE * np.arange(1, len(z) + 1) / len(z)
    return np.asarray(z >= ordered[passes].min(initial=np.inf))


def _cross_validated(tests: _Tests, targets: np.ndarray, units: np.ndarray) -> np.ndarray:
    """As many of the strongest columns as predict held-out rows best. Empty if no number does.

    The model adds each number's own regression line, and each category's mean by level.
    """
    design, rows, outputs = tests.design, *targets.shape
    most = min(len(design.is_category), MAX_COLUMNS)
    counts = np.unique(np.geomspace(1, most, 24).round().astype(int))
    fold = np.random.default_rng(0).permutation(units.max() + 1)[units] % _INNER_FOLDS
    predicted = np.zeros((len(counts), rows, outputs), np.float32)
    for held_out in map(np.flatnonzero, fold == np.unique(fold)[:, None]):
        trained = np.delete(np.arange(rows), held_out)
        known = np.zeros_like(targets)
        known[trained] = targets[trained] - targets[trained].sum(axis=0) / max(len(trained), 1)
        order, slopes, means = _one_column_models(tests, known)
        for step, block in enumerate(np.split(order[:most], counts[:-1])):
            predicted[step, held_out] = design.numbers[np.ix_(held_out, block)] @ slopes[block]
            levels = design.bins[np.ix_(held_out, block[design.is_category[block]])]
            predicted[step, held_out] += means[levels].sum(axis=1)
    predicted = predicted.cumsum(axis=0)
    predicted -= predicted.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.square(predicted).sum(axis=(1, 2)) / rows)
    z = (predicted * targets).sum(axis=(1, 2)) / np.maximum(lengths, 1e-12)
    best = int(counts[z.argmax()]) if z.max() >= _MIN_HELD_OUT_Z else 0
    return _one_column_models(tests, targets)[0][:best]


def _one_column_models(
    tests: _Tests, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, strongest first, their slopes [columns, outputs] and means [bins, outputs]."""
    design = tests.design
    slopes = (targets.T @ design.numbers).T / tests.rows
    strength = tests.rows * np.square(slopes).sum(axis=1)
    means = np.zeros((0, targets.shape[1]), np.float32)
    if design.is_category.any():
        means = tests.one_hot @ targets / np.maximum(tests.sizes, 1)[:, None]
        explained = design.by_column(tests.sizes * np.square(means).sum(axis=1))
        # Each level after the second explains some of the targets by chance.
        chance = (tests.degrees - 1).clip(0) * np.square(targets).sum() / tests.rows
        strength = np.where(design.is_category, explained - chance, strength)
    return np.argsort(-strength, kind="stable"), slopes, means
