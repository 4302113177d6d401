"""Metrics against scikit-learn, with weights and ties."""

import math

import numpy as np
import pytest
from sklearn import metrics as reference

from danetune.errors import InputError
from danetune.metrics import Labels, find_metric, predict_classes

ROWS = 200


def classified(classes, seed=0, positive=1):
    """Probabilities with many ties."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=ROWS)
    odds = rng.integers(1, 6, (ROWS, classes)) + 2 * np.eye(classes)[y]
    labels = Labels(y * 1.0, rng.random(ROWS), positive=positive if classes == 2 else None)
    return labels, odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("auc", reference.roc_auc_score),
        ("average_precision", reference.average_precision_score),
        ("log_loss", reference.log_loss),
        ("brier", reference.brier_score_loss),
    ],
)
def test_binary_scores(name, score, positive):
    labels, predicted = classified(2, positive=positive)
    expected = score(labels.y == positive, predicted[:, positive], sample_weight=labels.weights)
    assert find_metric(name)(labels, predicted) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "score", "options"),
    [
        ("log_loss", reference.log_loss, {}),
        ("brier", reference.brier_score_loss, {}),
        ("accuracy", reference.accuracy_score, {}),
        ("balanced_accuracy", reference.balanced_accuracy_score, {}),
        ("f1", reference.f1_score, {"average": "macro"}),
    ],
)
def test_multiclass_scores(name, score, options):
    (labels, predicted), metric = classified(4), find_metric(name)
    given = predicted.argmax(axis=1) if metric.uses_hard_labels else predicted
    expected = score(labels.y, given, sample_weight=labels.weights, **options)
    assert metric(labels, predicted) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("rmse", reference.root_mean_squared_error),
        ("mse", reference.mean_squared_error),
        ("mae", reference.mean_absolute_error),
        ("r2", reference.r2_score),
    ],
)
def test_regression_scores(name, score):
    labels, noise, weights = np.random.default_rng(0).random((3, ROWS))
    expected = score(labels, labels + noise, sample_weight=weights)
    assert find_metric(name)(Labels(labels, weights), labels + noise) == pytest.approx(expected)


@pytest.mark.parametrize("depth", [1, 3, 50])
def test_ndcg_is_a_weighted_mean_over_the_groups_that_have_a_gain(depth):
    rng = np.random.default_rng(0)
    groups, values = rng.integers(12, size=ROWS), rng.integers(4, size=ROWS) * 1.0
    labels = rng.integers(3, size=ROWS) * (groups > 0) * 1.0
    scores = [
        reference.ndcg_score([2 ** labels[groups == g] - 1], [values[groups == g]], k=depth)
        for g in range(1, 12)
    ]
    score = find_metric(f"ndcg@{depth}")(Labels(labels, groups + 1.0, groups), values)
    assert score == pytest.approx(np.average(scores, weights=np.arange(2, 13)))


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    ("name", "score"),
    [("f1", reference.f1_score), ("balanced_accuracy", reference.balanced_accuracy_score)],
)
def test_the_best_threshold_on_validation_rows_is_kept_for_others(name, score, positive):
    def at(cut, labels, predicted):
        called = predicted[:, positive] >= cut
        return score(labels.y == positive, called, sample_weight=labels.weights)

    metric, valid, test = find_metric(name), *(classified(2, seed, positive) for seed in (0, 1))
    best = max(at(cut, *valid) for cut in np.unique(valid[1]))
    threshold = metric.threshold(*valid)
    assert metric(*valid) == pytest.approx(best)
    assert at(threshold, *valid) == pytest.approx(best)
    for cut in (threshold, 0.7):
        assert metric.weighted(*test, cut)(test[0].weights) == pytest.approx(at(cut, *test))


def test_a_threshold_separates_neighbouring_floats():
    scores = np.array([0.5, np.nextafter(0.5, 1)])
    predicted, labels = np.c_[1 - scores, scores], Labels(np.arange(2.0), np.ones(2), positive=1)
    assert predict_classes(
        predicted, 1, find_metric("f1").threshold(labels, predicted)
    ).tolist() == [0, 1]


def test_what_cannot_be_scored_is_nan():
    labels, predicted = classified(2)
    ones = np.flatnonzero(labels.y)
    assert math.isnan(find_metric("auc")(labels[ones], predicted[ones]))
    predicted[0] = np.nan
    assert math.isnan(find_metric("accuracy")(labels, predicted))


@pytest.mark.parametrize("name", ["balanced_accuracy", "f1"])
def test_rows_of_no_weight_have_no_score(name):
    assert math.isnan(find_metric(name)(Labels(np.arange(3.0), np.zeros(3)), np.eye(3)))


def test_equal_labels_have_no_r2():
    assert math.isnan(find_metric("r2")(Labels(np.full(3, 0.1), np.ones(3)), np.zeros(3)))


def test_certainty_in_the_wrong_class_has_a_finite_log_loss():
    labels = Labels(np.ones(1), np.ones(1), positive=1)
    assert find_metric("log_loss")(labels, np.array([[1.0, 0.0]])) == pytest.approx(34.54, abs=0.01)


@pytest.mark.parametrize(("name", "hint"), [("logloss", "log_loss"), ("ndcg@0", "ndcg@10")])
def test_an_unknown_metric_gets_the_nearest_name(name, hint):
    with pytest.raises(InputError, match=f"Did you mean '{hint}'"):
        find_metric(name)
