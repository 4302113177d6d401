"""Permutation importance of the table's raw columns, within a budget of predicted rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.families.contract import Predictor
from danetune.features.fold import Fold
from danetune.features.perturbation import predict_perturbed
from danetune.metrics import Labels, Metric
from danetune.runs.findings import Importance

_MOST_ROWS, _FEWEST_ROWS = 2000, 250
_MOST_SHUFFLES = 5
_SHORTLIST = 30
# When there are too many columns to measure, a screening pass picks a shortlist. It perturbs each
# column in this many rows.
_SCREENED_ROWS = 24


@dataclass(frozen=True)
class _Sample:
    """Sampled validation rows.

    `donors` indexes the rows that supply shuffled values, in the table's class proportions.
    """

    rows: pa.Table
    labels: Labels
    donors: np.ndarray
    predictor: Predictor

    def predict(
        self, recipients: np.ndarray, donors: np.ndarray, changed: np.ndarray
    ) -> np.ndarray:
        return predict_perturbed(self.predictor, self.rows, recipients, donors, changed)


def measure_importance(
    predictor: Predictor, fold: Fold, metric: Metric, predictions: int
) -> Importance | None:
    """Predicts about `predictions` rows. None if the sample has no score, as with one class."""
    used_columns, rng = predictor.encoder.columns, np.random.default_rng(0)
    names = [name for name in fold.info.features.names() if name in used_columns]
    labels = fold.labels(fold.valid_rows())
    fewest = min(_FEWEST_ROWS, len(labels.y))
    screened = predictions < fewest * (len(names) + 1)
    measure_budget = predictions // 2 if screened else predictions
    count = min(max(measure_budget // fewest - 1, 1), _SHORTLIST) if screened else len(names)
    size = min(max(measure_budget // (count + 1), fewest), _MOST_ROWS, len(labels.y))
    indices, sampling_weights = _choose_rows(labels, size, metric, rng)
    sample = _Sample(
        _take_rows(fold.valid_rows(), indices, names),
        Labels(**vars(labels[indices]) | {"weights": labels.weights[indices] * sampling_weights}),
        sampling_weights.cumsum().searchsorted((np.arange(size) + 0.5) * sampling_weights.mean()),
        predictor,
    )
    baseline = predictor(sample.rows)
    chosen = np.arange(len(names))
    if screened:
        chosen = np.argsort(-_sensitivity(sample, baseline, predictions - measure_budget, rng))[
            :count
        ]
    shuffles = min(max((measure_budget - size) // (size * count), 1), _MOST_SHUFFLES)
    losses = _loss_increases(sample, baseline, metric, chosen.repeat(shuffles), rng)
    if not np.isfinite(losses).all():
        return None
    means = losses.reshape(-1, shuffles).mean(axis=1)
    ranked = {names[chosen[n]]: float(means[n]) for n in np.argsort(-means, kind="stable")}
    return Importance(losses=ranked, columns=len(names), rows=size, shuffles=shuffles)


def _choose_rows(
    labels: Labels, size: int, metric: Metric, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices of a sample of the validation rows, and each one's sampling weight."""
    order = rng.permutation(len(labels.y))
    if metric.needs_groups and labels.groups is not None:
        _, group = np.unique(labels.groups, return_inverse=True)
        return np.sort(np.argsort(order[group], kind="stable")[:size]), np.ones(size)
    if labels.positive is None:
        return np.sort(order[:size]), np.ones(size)
    # Oversample the rare class: a uniform sample may hold so few of it that the score is noise.
    rare, common = sorted((order[labels.y[order] == label] for label in (0, 1)), key=len)
    taken = min(len(rare), max(size // 2, size - len(common)))
    indices = np.sort(np.concatenate([rare[:taken], common[: size - taken]]))
    weights = len(rare) / max(taken, 1), len(common) / max(size - taken, 1)
    return indices, np.where(np.isin(indices, rare), *weights)


def _take_rows(pieces: Iterable[pa.Table], indices: np.ndarray, names: list[str]) -> pa.Table:
    parts, start = [], 0
    for piece in pieces:
        in_piece = indices[(start <= indices) & (indices < start + len(piece))] - start
        parts.append(piece.select(names).take(in_piece))
        start += len(piece)
    return pa.concat_tables(parts).combine_chunks()


def _sensitivity(
    sample: _Sample, baseline: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """For each column, the mean absolute change in prediction over the rows that perturb it.

    This needs no labels, so a few rows are enough, and one row can perturb several columns.
    """
    width = sample.rows.num_columns
    columns_per_row = -(-_SCREENED_ROWS * width // count)
    rounds = [rng.permutation(width) for _ in range(-(-count * columns_per_row // width))]
    changed = np.concatenate(rounds)[: count * columns_per_row].reshape(count, columns_per_row)
    recipients = rng.integers(len(baseline), size=count)
    changes = (
        sample.predict(recipients, rng.choice(sample.donors, count), changed) - baseline[recipients]
    )
    distances = np.abs(changes).reshape(count, -1).sum(axis=1).repeat(columns_per_row)
    return np.asarray(np.bincount(changed.ravel(), distances) / np.bincount(changed.ravel()))


def _loss_increases(
    sample: _Sample,
    baseline: np.ndarray,
    metric: Metric,
    columns: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """What one shuffle of each of `columns` adds to the loss."""
    labels, size = sample.labels, len(baseline)
    threshold = metric.threshold(labels, baseline)

    def loss(predicted: np.ndarray) -> float:
        return metric.loss(metric.weighted(labels, predicted, threshold)(labels.weights))

    donors = np.concatenate([rng.permutation(sample.donors) for _ in columns])
    recipients = np.tile(np.arange(size), len(columns))
    shuffled = sample.predict(recipients, donors, columns.repeat(size)[:, None])
    before = loss(baseline)
    return np.array([loss(part) - before for part in np.split(shuffled, len(columns))])
