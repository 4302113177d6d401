"""One level of a cascade as it grows, a round of trees at a time."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from danetune.families.forests.forest import Forest
from danetune.families.gcforest.cascade import augmented
from danetune.families.gcforest.params import GCForestParams, outputs
from danetune.families.gcforest.rows import Rows
from danetune.tables.target import Target


def _bootstrap(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bootstrap counts, sampled in proportion to the weights, since a pure leaf ignores weights."""
    return rng.multinomial(len(weights), weights / weights.sum())


def _rejection_sample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For a tree with no bootstrap: keep each row with probability min(weight / mean, 1)."""
    relative = weights / weights.mean()
    return np.where(rng.random(len(weights)) < relative, np.maximum(relative, 1), 0)


class Level:
    """Even forests are random forests, and odd ones completely random.

    A round gives each forest one tree for each fold, grown without that fold's rows. A training
    row's class vector comes from the trees that never saw it, and a new row's from all.
    """

    def __init__(
        self, params: GCForestParams, target: Target, rows: Rows, valid: np.ndarray
    ) -> None:
        self._params, self._target, self.rows, self._valid = params, target, rows, valid
        self.trees: list[list[Forest]] = [[] for _ in range(params.forests)]
        self._train_sums = np.zeros((params.forests, len(rows.x), outputs(target)))
        self._valid_sums = np.zeros((params.forests, len(valid), outputs(target)))

    @property
    def size(self) -> int:
        """The trees of each forest."""
        return len(self.trees[0])

    @property
    def valid_vectors(self) -> np.ndarray:
        return self._valid_sums / self.size

    def next_level(self, width: int) -> "Level":
        """The next level, which sees the first `width` columns and this level's class vectors."""
        out_of_fold = self._train_sums / (self.size // len(self.rows.folds))
        rows = replace(self.rows, x=augmented(self.rows.x[:, :width], out_of_fold))
        valid = augmented(self._valid[:, :width], self.valid_vectors)
        return Level(self._params, self._target, rows, valid)

    def grow(self, rng: np.random.Generator, pool: Executor) -> list[list[Forest]]:
        """A round of trees for each forest, to be given to `add`."""
        folds = len(self.rows.folds)
        forests, held_out = zip(*product(range(len(self.trees)), self.rows.folds), strict=True)
        trees = list(pool.map(self._tree, forests, held_out, rng.spawn(len(forests))))
        return [trees[first : first + folds] for first in range(0, len(trees), folds)]

    def add(self, rounds: Sequence[Sequence[Forest]], pool: Executor) -> None:
        """Take whole rounds of trees for each forest, new or from a checkpoint."""
        list(pool.map(self._add, range(len(self.trees)), rounds))

    def _add(self, forest: int, trees: Sequence[Forest]) -> None:
        for index, tree in enumerate(trees):
            fold = self.rows.folds[index % len(self.rows.folds)]
            tree.add_to(self._train_sums[forest, fold], self.rows.x[fold])
            tree.add_to(self._valid_sums[forest], self._valid)
        self.trees[forest] += trees

    def _tree(self, forest: int, held_out: slice, rng: np.random.Generator) -> Forest:
        rows, completely_random = self.rows, forest % 2
        # scikit-learn skips rows of zero weight, so no fold or bootstrap needs a copy.
        weights, seen = np.zeros(len(rows.x)), np.delete(np.arange(len(rows.x)), held_out)
        sample = _rejection_sample if completely_random else _bootstrap
        weights[seen] = sample(rows.weights[seen], rng)
        candidates = int(rows.x.shape[1] ** self._params.feature_power)
        tree = (DecisionTreeClassifier if self._target.classes else DecisionTreeRegressor)(
            splitter="random" if completely_random else "best",
            max_features=1 if completely_random else candidates,
            min_samples_split=self._params.min_split,
            random_state=np.random.RandomState(rng.bit_generator),
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            tree.fit(rows.x, rows.labels, weights, check_input=False)
        return Forest.from_sklearn(tree, rows.min_rows)
