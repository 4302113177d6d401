import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_auc_score

from danetune.metrics import Labels
from danetune.selection.diagnostics import confusion, recall_at_top, reliability, threshold_curve


@pytest.fixture
def calibrated():
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(-1, 2, 20_000))
    labels = Labels((rng.random(20_000) < chances) * 1.0, rng.random(20_000), positive=1)
    return labels, np.stack([1 - chances, chances], axis=1)


def test_the_thinned_curves_match_scikit_learn(calibrated):
    labels, probabilities = calibrated
    arguments = {
        "y_true": labels.y,
        "y_score": probabilities[:, 1],
        "sample_weight": labels.weights,
    }
    curve = threshold_curve(labels, probabilities, 1)
    assert len(curve.recall) <= 150
    area = np.trapezoid(curve.recall, curve.false_positive_rate)
    assert area == pytest.approx(roc_auc_score(**arguments), abs=1e-3)
    precision, recall, _ = precision_recall_curve(**arguments)
    early = curve.recall < 0.9
    expected = np.interp(curve.recall[early], recall[::-1], precision[::-1])
    assert curve.precision[early] == pytest.approx(expected, abs=5e-3)


def test_a_class_that_is_absent_has_no_curve():
    assert threshold_curve(Labels(np.zeros(4), np.ones(4)), np.full((4, 3), 1 / 3), 2) is None


def test_reliability_tells_true_probabilities_from_overconfident_ones(calibrated):
    labels, probabilities = calibrated
    confidence, observed = reliability(labels, probabilities)
    assert observed == pytest.approx(confidence, abs=0.03)
    sure = probabilities**3 / (probabilities**3).sum(axis=1, keepdims=True)
    confidence, observed = reliability(Labels(labels.y, labels.weights), sure)
    assert (confidence - observed).mean() > 0.08


def test_recall_at_top_prorates_tied_rows():
    labels = Labels((np.arange(100) < 5) * 1.0, np.ones(100))
    assert recall_at_top(labels, np.full((100, 2), 0.5), 1, 0.1) == pytest.approx(0.1)
    assert recall_at_top(labels, np.eye(2)[labels.y.astype(int)], 1, 0.1) == 1


def test_confusion_is_weighted_and_has_a_row_for_every_class():
    labels, predicted, weights = np.array([0, 0, 2.0]), np.array([0, 1, 0]), np.array([1, 2, 0.5])
    expected = confusion_matrix(labels, predicted, labels=range(4), sample_weight=weights)
    np.testing.assert_array_equal(confusion(Labels(labels, weights), predicted, 4), expected)
