import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_auc_score

from danetune.metrics import Labels
from danetune.selection.diagnostics import confusion, reliability, share_found, tradeoff


@pytest.fixture
def calibrated():
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(-1, 2, 20_000))
    labels = Labels((rng.random(20_000) < chances) * 1.0, rng.random(20_000), positive=1)
    return labels, np.stack([1 - chances, chances], axis=1)


def test_a_few_points_keep_the_curves_of_scikit_learn(calibrated):
    labels, probabilities = calibrated
    given = {"y_true": labels.y, "y_score": probabilities[:, 1], "sample_weight": labels.weights}
    curve = tradeoff(labels, probabilities, 1)
    assert len(curve.recall) <= 150
    area = np.trapezoid(curve.recall, curve.false_alarms)
    assert area == pytest.approx(roc_auc_score(**given), abs=1e-3)
    precision, recall, _ = precision_recall_curve(**given)
    early = curve.recall < 0.9
    expected = np.interp(curve.recall[early], recall[::-1], precision[::-1])
    assert curve.precision[early] == pytest.approx(expected, abs=5e-3)


def test_a_class_that_is_absent_has_no_curve():
    assert tradeoff(Labels(np.zeros(4), np.ones(4)), np.full((4, 3), 1 / 3), 2) is None


def test_reliability_tells_true_probabilities_from_overconfident_ones(calibrated):
    labels, probabilities = calibrated
    given, came = reliability(labels, probabilities)
    assert came == pytest.approx(given, abs=0.03)
    sure = probabilities**3 / (probabilities**3).sum(axis=1, keepdims=True)
    given, came = reliability(Labels(labels.y, labels.weights), sure)
    assert (given - came).mean() > 0.08


def test_tied_rows_are_found_in_proportion():
    labels = Labels((np.arange(100) < 5) * 1.0, np.ones(100))
    assert share_found(labels, np.full((100, 2), 0.5), 1, 0.1) == pytest.approx(0.1)
    assert share_found(labels, np.eye(2)[labels.y.astype(int)], 1, 0.1) == 1


def test_confusion_is_weighted_and_has_a_row_for_every_class():
    labels, called, weights = np.array([0, 0, 2.0]), np.array([0, 1, 0]), np.array([1, 2, 0.5])
    expected = confusion_matrix(labels, called, labels=range(4), sample_weight=weights)
    np.testing.assert_array_equal(confusion(Labels(labels, weights), called, 4), expected)
