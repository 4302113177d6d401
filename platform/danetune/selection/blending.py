"""Weight bags by their predictions for rows that they did not train on."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from danetune.metrics import Labels, Metric
from danetune.runs.records import Fit, StoredModel
from danetune.selection.bags import Bag, holdout_is_reliable, model_of
from danetune.selection.greedy import Loss, greedy_weights
from danetune.selection.intervals import sample_rows, units
from danetune.tables.dataset import TableInfo
from danetune.tables.folds import validation_mask

# Bags with their weights, which add up to 1, the heaviest first.
Blend = list[tuple[Bag, float]]

_MAX_ROWS = 50_000
_MAX_BAGS, _MIN_WEIGHT = 10, 0.025
_ENOUGH_BAGS = 3
_MIN_PREDICTED_WEIGHT = 0.75
_MIN_PROBABILITY = 1e-7


class Sample(NamedTuple):
    """The rows that weights are chosen on. `predictions` is [candidates, rows, ...], reduced."""

    predictions: np.ndarray
    labels: Labels
    loss: Loss

    def mean_loss(self, weights: np.ndarray) -> float:
        blend = np.tensordot(weights[None].astype(np.float32), self.predictions, 1)
        return float(np.average(self.loss(blend)[0], weights=self.labels.weights))

    def is_worse(self, weights: np.ndarray, others: np.ndarray) -> bool:
        """Whether the first blend's loss is above the second's by over two standard errors."""
        blends = np.tensordot(np.array([weights, others], np.float32), self.predictions, 1)
        own, other = self.loss(blends)
        gaps = np.bincount(units(self.labels)[0], (own - other) * self.labels.weights)
        return bool(gaps.mean() > 2 * gaps.std() / np.sqrt(len(gaps)))


class Blender:
    """Weights minimise the log loss, or the loss that a regression's metric asks for.

    A smooth loss overfits less than a ranking or a count does, and needs little of each row: the
    probability of its class, or its errors. `predictions` reads a model's validation rows'.
    In a retrained run, `earlier` has the search's weights, by the numbers that its fits had there.
    """

    def __init__(
        self,
        table: TableInfo,
        held_out: pa.Table,
        metric: Metric,
        predictions: Callable[[StoredModel], np.ndarray],
        earlier: Mapping[int, float] | None = None,
    ) -> None:
        self._table, self._predictions, self._earlier = table, predictions, earlier or {}
        self._labels = Labels.of(held_out, table.target.positive)
        folds = range(table.folds * table.repeats)
        self._rows = [np.flatnonzero(validation_mask(held_out, table, fold)) for fold in folds]
        self._objective = metric.objective
        # Errors are in the target's deviations, so that float32 holds their squares.
        self._unit = float(self._labels.y[self._rows[0]].std()) or 1.0
        self._reduced: dict[str, np.ndarray] = {}

    def blend(self, bags: Sequence[Bag]) -> Blend:
        """Weights are noisy, so a retrained run averages its own with the search's, unless that is
        significantly worse on the new rows.
        """
        blend = self._selected(bags := _without_superseded(bags))
        repeated = (bag.base.repeats for bag in bags)
        earlier = np.array([0 if n is None else self._earlier.get(n, 0) for n in repeated])
        if not earlier.any():
            return blend
        chosen = {bag.base.number: weight for bag, weight in blend}
        own = np.array([chosen.get(bag.base.number, 0) for bag in bags])
        mean = (own + earlier / earlier.sum()) / 2
        return blend if self._on_first_fold(bags).is_worse(mean, own) else trimmed(bags, mean)

    def _selected(self, bags: Sequence[Bag]) -> Blend:
        """Fully bagged models are weighted on their out-of-fold predictions. That ensemble is then
        combined with the partly bagged models, using fold-0 predictions, unless fold 0 is
        unreliable and enough bags are complete.
        """
        covering = [bag for bag in bags if bag.covers(self._table)]
        others = [bag for bag in bags if not bag.covers(self._table)]
        if not covering:
            return self.on_first_fold(others)
        inner = greedy_weights(*self._on_all_folds(covering))
        if not others or self._ignores_partial_bags(covering):
            return trimmed(covering, inner)
        blended = np.tensordot(inner, [self._reduced_of(bag.base) for bag in covering], 1)
        partial = (self._reduced_of(bag.base) for bag in others)
        outer = greedy_weights(*self._sample([blended, *partial], self._rows[0]))
        # Fold 0 cannot show what a bag gains from its other folds, so a bag with few is discounted.
        outer[1:] *= [0.5 + 0.5 * (len(bag.folds) - 1) / (self._table.folds - 1) for bag in others]
        return trimmed([*covering, *others], np.concatenate([outer[0] * inner, outer[1:]]))

    def on_first_fold(self, bags: Sequence[Bag]) -> Blend:
        if len(bags) < 2:
            return [(bag, 1.0) for bag in bags]
        return trimmed(bags, greedy_weights(*self._on_first_fold(bags)))

    def comparable(self, bags: Sequence[Bag]) -> tuple[list[Bag], Sample]:
        """The bags that `blend` would consider, with their predictions for the same rows."""
        bags = _without_superseded(bags)
        if self._ignores_partial_bags(covering := [bag for bag in bags if bag.covers(self._table)]):
            return covering, self._on_all_folds(covering)
        return bags, self._on_first_fold(bags)

    def out_of_fold(self, blend: Blend) -> tuple[Labels, np.ndarray]:
        """A regression's blend on each row that most of its weight has predicted out of fold."""
        y, totals, shares = self._labels.y, [], np.zeros(len(self._labels.y))
        for bag, weight in blend:
            totals.append(weight * self._out_of_fold(bag))
            shares[np.concatenate([self._rows[fold] for fold in bag.folds])] += weight
        rows = np.flatnonzero(shares >= _MIN_PREDICTED_WEIGHT)
        errors = np.sum(totals, axis=0)[rows].T / shares[rows]
        return self._labels[rows], (y[rows] + self._unit * errors).T

    def _ignores_partial_bags(self, covering: Sequence[Bag]) -> bool:
        return len(covering) >= _ENOUGH_BAGS and not holdout_is_reliable(self._table)

    def _on_first_fold(self, bags: Sequence[Bag]) -> Sample:
        return self._sample([self._reduced_of(bag.base) for bag in bags], self._rows[0])

    def _on_all_folds(self, bags: Sequence[Bag]) -> Sample:
        rows = np.concatenate(self._rows[: self._table.folds])
        return self._sample([self._out_of_fold(bag)[rows] for bag in bags], rows)

    def _sample(self, candidates: list[np.ndarray], rows: np.ndarray) -> Sample:
        labels = self._labels[rows]
        used = sample_rows(labels, _MAX_ROWS)
        stacked = np.stack([candidate[used] for candidate in candidates], dtype=np.float32)
        return Sample(stacked, labels[used], self._loss(labels.y[used]))

    def _loss(self, y: np.ndarray) -> Loss:
        objective, unit = self._objective, self._unit
        if self._table.target.classes:
            return lambda blend: -np.log(blend + _MIN_PROBABILITY)
        if objective.loss in ("squared", "absolute", "pinball"):
            # These depend on the error alone.
            zeros = np.zeros(len(y), np.float32)
            return lambda blend: objective.row_losses(zeros, blend, 1.0)
        truth = y[:, None] if objective.quantiles else y
        return lambda blend: objective.row_losses(y, truth + unit * blend, unit)

    def _out_of_fold(self, bag: Bag) -> np.ndarray:
        """For every held-out row, the mean over the repeats that predicted it."""
        counts = np.zeros(len(self._labels.y))
        sums = np.zeros((len(counts), *self._reduced_of(bag.base).shape[1:]))
        for fold, fit in bag.folds.items():
            sums[self._rows[fold]] += self._reduced_of(fit)
            counts[self._rows[fold]] += 1
        return np.asarray((sums.T / np.maximum(counts, 1)).T)

    def _reduced_of(self, fit: Fit) -> np.ndarray:
        model, y = model_of(fit), self._labels.y
        if model.key not in self._reduced:
            predicted, own = self._predictions(model), y[self._rows[fit.fold]]
            if self._table.target.classes:
                reduced = predicted[np.arange(len(own)), own.astype(int)]
            else:
                reduced = (predicted.T - own).T / self._unit
            self._reduced[model.key] = reduced.astype(np.float32)
        return self._reduced[model.key]

    def load(self, bags: Sequence[Bag]) -> None:
        """Read these bags' predictions, and drop all others."""
        fits = (fit for bag in bags for fit in bag.folds.values())
        self._reduced = {model_of(fit).key: self._reduced_of(fit) for fit in fits}


def _without_superseded(bags: Sequence[Bag]) -> list[Bag]:
    superseded = {bag.base.parent for bag in bags if bag.base.kind == "full"}
    return [bag for bag in bags if bag.base.number not in superseded]


def trimmed(bags: Sequence[Bag], weights: np.ndarray) -> Blend:
    """A light member costs as much to serve as a heavy one, and changes little."""
    heaviest = np.argsort(-weights, kind="stable")[:_MAX_BAGS]
    chosen = heaviest[weights[heaviest] >= min(_MIN_WEIGHT * weights.sum(), weights.max())]
    return [(bags[place], float(weights[place] / weights[chosen].sum())) for place in chosen]
