"""Backfitting: update one term at a time by a Newton step, and select new terms greedily."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import expit, softmax

from danetune.families.crosses.terms import Columns, Term, cell_keys

_GAIN_ROWS = 250_000


class Backfitter:
    """codes: [columns, rows], with the rows shuffled. targets: [outputs, rows], one-hot.

    A combination with under `min_count` rows gets no weight.
    """

    def __init__(
        self,
        codes: np.ndarray,
        sizes: Sequence[int],
        targets: np.ndarray,
        weights: np.ndarray,
        min_count: int,
    ) -> None:
        self._min_count = min_count
        self._codes, self._sizes, self._targets, self._weights = codes, sizes, targets, weights
        self._logits = np.zeros(targets.shape, np.float32)
        self._cell_indices: dict[Columns, np.ndarray] = {}
        self.terms: dict[Columns, Term] = {}

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient and negative Hessian of the log likelihood, by each logit."""
        multiclass = len(self._targets) > 1
        probabilities = softmax(self._logits, axis=0) if multiclass else expit(self._logits)
        # The diagonal Hessian is doubled, since updating all classes at once can overshoot by 2x.
        hessians = (1 + multiclass) * self._weights * probabilities * (1 - probabilities)
        return self._weights * (self._targets - probabilities), hessians

    def _cells(self, columns: Columns, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys with `min_count` rows, and each row's index in them: len(keys) for the rest."""
        keys = cell_keys(columns, codes, self._sizes)
        if keys.max() < 4 * len(keys):
            counts = np.bincount(keys)
            distinct, cell_indices = np.arange(len(counts)), keys
        else:
            distinct, cell_indices, counts = np.unique(
                keys, return_inverse=True, return_counts=True
            )
        kept = counts >= self._min_count
        return distinct[kept], np.where(kept, kept.cumsum() - 1, kept.sum())[cell_indices]

    def update(self, columns: Columns, penalty: float) -> None:
        if columns not in self.terms:
            keys, self._cell_indices[columns] = self._cells(columns, self._codes)
            weights = np.zeros((len(self._targets), len(keys) + 1), np.float32)
            self.terms[columns] = Term(columns, keys, weights)
        cell_indices, weights = self._cell_indices[columns], self.terms[columns].weights
        gradients, hessians = (
            _sum_by_cell(array, cell_indices, weights.shape[1]) for array in self._derivatives()
        )
        steps = np.clip((gradients - penalty * weights) / (hessians + penalty), -1, 1)
        steps[:, -1] = 0
        weights += steps
        self._logits += steps.astype(np.float32).take(cell_indices, axis=1)

    def best_first(self, candidates: Iterable[Columns], penalty: float) -> Iterator[Columns]:
        """Lazy greedy selection. Update each cross before taking the next, so redundant ones drop.

        Gains mostly fall as terms are added, so only the top candidate's is recomputed.
        """
        derivatives = self._derivatives()
        heap = sorted(
            (-self._gain(columns, derivatives, penalty), columns) for columns in candidates
        )
        while heap:
            yield heapq.heappop(heap)[1]
            derivatives, measured = self._derivatives(), set()
            while heap and (top := heap[0][1]) not in measured:
                measured.add(top)
                heapq.heapreplace(heap, (-self._gain(top, derivatives, penalty), top))

    def _gain(self, columns: Columns, derivatives: Iterable[np.ndarray], penalty: float) -> float:
        """The sum over cells of (sum(g)^2 - sum(g^2)) / (sum(h) + penalty).

        This is the Newton gain without each row's own square, which would favour the cross with the
        most cells.
        """
        gradients, hessians = (array[:, :_GAIN_ROWS] for array in derivatives)
        keys, cell_indices = self._cells(columns, self._codes[:, :_GAIN_ROWS])
        sums, squares, hessian_sums = (
            _sum_by_cell(array, cell_indices, len(keys) + 1)[:, :-1]
            for array in (gradients, gradients**2, hessians)
        )
        return float(((sums**2 - squares) / (hessian_sums + penalty)).sum())

    def logit_variance(self, columns: Columns) -> float:
        """The variance of a term's contribution to the logits, over the training rows."""
        return float(self.terms[columns].weights[:, self._cell_indices[columns]].var(axis=1).sum())


def _sum_by_cell(values: np.ndarray, cell_indices: np.ndarray, cells: int) -> np.ndarray:
    return np.stack([np.bincount(cell_indices, array, cells) for array in values])
