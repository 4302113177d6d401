"""Permutation importance by the user's own columns, within a given number of predictions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.families.contract import Predictor
from danetune.features.fold import Fold
from danetune.features.perturbation import predict_mixed
from danetune.metrics import Labels, Metric
from danetune.runs.findings import Importance

_MOST_ROWS, _FEWEST_ROWS = 2000, 250
_MOST_SHUFFLES = 5
_SHORTLIST = 30
# How many rows each column is changed in, to find the shortlist.
_SCREENED_ROWS = 24


@dataclass(frozen=True)
class _Sample:
    """`donors` lists its rows in the table's own proportions, to be shuffled in."""

    rows: pa.Table
    labels: Labels
    donors: np.ndarray
    predictor: Predictor

    def predict(self, own: np.ndarray, donors: np.ndarray, changed: np.ndarray) -> np.ndarray:
        return predict_mixed(self.predictor, self.rows, own, donors, changed)


def measure_importance(
    predictor: Predictor, fold: Fold, metric: Metric, predictions: int
) -> Importance | None:
    """Predicts about `predictions` rows. None if the sample has no score, as with one class."""
    read, rng = predictor.encoder.columns, np.random.default_rng(0)
    names = [name for name in fold.info.features.names() if name in read]
    labels = fold.labels(fold.valid_rows())
    fewest = min(_FEWEST_ROWS, len(labels.y))
    screened = predictions < fewest * (len(names) + 1)
    measuring = predictions // 2 if screened else predictions
    count = min(max(measuring // fewest - 1, 1), _SHORTLIST) if screened else len(names)
    size = min(max(measuring // (count + 1), fewest), _MOST_ROWS, len(labels.y))
    places, stands_for = _choose_rows(labels, size, metric, rng)
    sample = _Sample(
        _gather(fold.valid_rows(), places, names),
        Labels(**vars(labels[places]) | {"weights": labels.weights[places] * stands_for}),
        stands_for.cumsum().searchsorted((np.arange(size) + 0.5) * stands_for.mean()),
        predictor,
    )
    plain = predictor(sample.rows)
    chosen = np.arange(len(names))
    if screened:
        chosen = np.argsort(-_sway(sample, plain, predictions - measuring, rng))[:count]
    shuffles = min(max((measuring - size) // (size * count), 1), _MOST_SHUFFLES)
    losses = _losses(sample, plain, metric, chosen.repeat(shuffles), rng)
    if not np.isfinite(losses).all():
        return None
    means = losses.reshape(-1, shuffles).mean(axis=1)
    ranked = {names[chosen[n]]: float(means[n]) for n in np.argsort(-means, kind="stable")}
    return Importance(losses=ranked, columns=len(names), rows=size, shuffles=shuffles)


def _choose_rows(
    labels: Labels, size: int, metric: Metric, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Ascending places among the validation rows, and how many rows each stands for."""
    order = rng.permutation(len(labels.y))
    if metric.needs_groups and labels.groups is not None:
        _, group = np.unique(labels.groups, return_inverse=True)
        return np.sort(np.argsort(order[group], kind="stable")[:size]), np.ones(size)
    if labels.positive is None:
        return np.sort(order[:size]), np.ones(size)
    # A plain sample may hold only a handful of a rare class, and its score would be noise.
    rare, common = sorted((order[labels.y[order] == label] for label in (0, 1)), key=len)
    taken = min(len(rare), max(size // 2, size - len(common)))
    places = np.sort(np.concatenate([rare[:taken], common[: size - taken]]))
    shares = len(rare) / max(taken, 1), len(common) / max(size - taken, 1)
    return places, np.where(np.isin(places, rare), *shares)


def _gather(pieces: Iterable[pa.Table], places: np.ndarray, names: list[str]) -> pa.Table:
    parts, start = [], 0
    for piece in pieces:
        own = places[(start <= places) & (places < start + len(piece))] - start
        parts.append(piece.select(names).take(own))
        start += len(piece)
    return pa.concat_tables(parts).combine_chunks()


def _sway(sample: _Sample, plain: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """How far predictions move, on average, in the rows where each column was among those changed.

    It needs no label, so a few rows say something, and one prediction can test several columns.
    """
    width = sample.rows.num_columns
    together = -(-_SCREENED_ROWS * width // count)
    rounds = [rng.permutation(width) for _ in range(-(-count * together // width))]
    changed = np.concatenate(rounds)[: count * together].reshape(count, together)
    own = rng.integers(len(plain), size=count)
    moved = sample.predict(own, rng.choice(sample.donors, count), changed) - plain[own]
    distances = np.abs(moved).reshape(count, -1).sum(axis=1).repeat(together)
    return np.asarray(np.bincount(changed.ravel(), distances) / np.bincount(changed.ravel()))


def _losses(
    sample: _Sample,
    plain: np.ndarray,
    metric: Metric,
    columns: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """What one shuffle of each of `columns` adds to the loss."""
    labels, size = sample.labels, len(plain)
    threshold = metric.threshold(labels, plain)

    def loss(predicted: np.ndarray) -> float:
        return metric.loss(metric.weighted(labels, predicted, threshold)(labels.weights))

    donors = np.concatenate([rng.permutation(sample.donors) for _ in columns])
    own = np.tile(np.arange(size), len(columns))
    shuffled = sample.predict(own, donors, columns.repeat(size)[:, None])
    before = loss(plain)
    return np.array([loss(part) - before for part in np.split(shuffled, len(columns))])
