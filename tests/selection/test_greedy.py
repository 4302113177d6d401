import numpy as np
import pytest

from danetune.metrics import Labels
from danetune.selection.greedy import greedy_weights


def weights_of(errors, row_weights=None):
    rows = errors.shape[1]
    labels = Labels(np.zeros(rows), np.ones(rows) if row_weights is None else row_weights)
    return greedy_weights(errors.astype(np.float32), labels, np.square)


def noise(*sizes, rows=8000, seed=0):
    return np.random.default_rng(seed).normal(size=(len(sizes), rows)) * np.c_[list(sizes)]


def test_independent_errors_are_weighed_by_their_precision():
    precisions = 1 / np.array([1, 1, 2, 50]) ** 2
    assert weights_of(noise(1, 1, 2, 50)) == pytest.approx(precisions / precisions.sum(), abs=0.03)


def test_a_weak_model_with_other_mistakes_beats_a_stronger_copy():
    best, other = noise(1, 1.5)
    weights = weights_of(np.stack([best, 1.1 * best, other]))
    assert weights == pytest.approx([0.69, 0, 0.31], abs=0.03)


def test_a_model_that_no_blend_improves_gets_all_the_weight():
    (best,) = noise(1)
    assert weights_of(np.stack([2 * best, best, 3 * best])).tolist() == [0, 1, 0]


def test_rows_count_by_their_weights():
    early = np.arange(8000) < 4000
    errors = np.stack([~early, early]) * noise(1, 1)
    assert weights_of(errors, np.where(early, 9.0, 1.0)) == pytest.approx([0.9, 0.1], abs=0.03)


def test_on_few_rows_resampling_spreads_the_weight_among_equals(monkeypatch):
    """The error of a blend of equal, independent models grows with its weights' squares."""
    tables = [noise(*[1] * 20, rows=30, seed=seed) for seed in range(10)]
    guarded = np.mean([np.sum(weights_of(errors) ** 2) for errors in tables])
    monkeypatch.setattr("danetune.selection.greedy._STABLE_ROWS", 0)
    assert guarded < 0.9 * np.mean([np.sum(weights_of(errors) ** 2) for errors in tables])
