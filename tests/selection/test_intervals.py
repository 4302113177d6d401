import numpy as np
import pytest
from scipy.special import expit, ndtr, softmax

from danetune.metrics import Labels, find_metric
from danetune.selection.intervals import interval

MAE = find_metric("mae")


def auc_sample(rng):
    labels = (rng.random(200) < 0.3) * 1.0
    scores = rng.normal(labels)
    return Labels(labels, np.ones(200), None, 1), expit(np.stack([-scores, scores], axis=1))


def grouped_sample(rng):
    groups = np.repeat(np.arange(12), 20)
    return Labels(rng.normal(10, 1, 12)[groups], np.ones(240), groups), np.zeros(240)


@pytest.mark.parametrize(
    ("metric", "sample", "true"), [("auc", auc_sample, ndtr(0.5**0.5)), ("mae", grouped_sample, 10)]
)
def test_the_interval_has_about_95_percent_coverage(metric, sample, true):
    rng = np.random.default_rng(0)
    ends = [interval(find_metric(metric), *sample(rng), None) for _ in range(100)]
    assert 90 <= sum(low <= true <= high for low, high in ends) <= 99


def two_classes(rng, rows, shares=(0.5, 0.5)):
    y = rng.choice(len(shares), rows, p=shares)
    logits = 2 * (rng.normal(size=(rows, len(shares))) + 2 * np.eye(len(shares))[y])
    labels = Labels(y * 1.0, np.ones(rows), None, 1 if len(shares) == 2 else None)
    return labels, softmax(logits + np.log(shares), axis=1)


def rare_class(rng, rows):
    return two_classes(rng, 5 * rows, (0.92, 0.08))


def three_classes(rng, rows):
    return two_classes(rng, rows, (0.5, 0.3, 0.2))


def amounts(rng, rows):
    predicted = rng.normal(size=rows)
    return Labels(predicted + rng.normal(0, 0.5, rows), np.ones(rows)), predicted


def queries(rng, rows):
    y = rng.integers(3, size=4 * rows) * 1.0
    return Labels(y, np.ones(4 * rows), np.arange(4 * rows) // 4), rng.normal(y, 0.3)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        *((name, two_classes) for name in ("auc", "log_loss", "brier", "accuracy")),
        *((name, rare_class) for name in ("average_precision", "f1")),
        ("balanced_accuracy", three_classes),
        *((name, amounts) for name in ("rmse", "mse", "mae", "r2")),
        ("ndcg@3", queries),
    ],
)
def test_the_interval_covers_the_true_score_on_a_few_rows(name, sample):
    metric, rng = find_metric(name), np.random.default_rng(0)
    labels, predicted = sample(rng, 10_000)
    true = metric.weighted(labels, predicted, None)(labels.weights)
    ends = np.array([interval(metric, *sample(rng, rows), None) for rows in [5, 10, 20] * 12])
    low, high = ends[np.isfinite(ends).all(axis=1)].T
    assert len(low) > 30
    assert (low < high).all()
    assert np.mean((low <= true) & (true <= high)) >= 0.88


@pytest.mark.parametrize("rows", [4, 40, 4000])
def test_a_perfect_accuracy_has_about_wilsons_interval(rows):
    y = np.arange(rows) % 2
    labels = Labels(y * 1.0, np.ones(rows), None, 1)
    low, high = interval(find_metric("accuracy"), labels, np.eye(2)[y], None)
    assert high == 1
    assert 1 - low == pytest.approx(3.84 / (rows + 3.84), rel=0.4)


def test_groups_widen_the_interval():
    labels, predicted = grouped_sample(np.random.default_rng(0))
    by_row = np.ptp(interval(MAE, Labels(labels.y, labels.weights), predicted, None))
    assert np.ptp(interval(MAE, labels, predicted, None)) > 4 * by_row


def test_a_subsampled_bootstrap_has_the_width_of_the_full_one():
    labels = np.random.default_rng(0).normal(10, 1, 160_000)
    low, high = interval(MAE, Labels(labels, np.ones_like(labels)), 0 * labels, None)
    assert low < labels.mean() < high
    assert high - low == pytest.approx(2 * 1.96 / 400, rel=0.15)


def test_one_group_one_value_or_one_class_gives_no_interval():
    ones = np.ones(9)
    assert np.isnan(interval(MAE, Labels(ones, ones, ones), ones, None)).all()
    assert np.isnan(interval(MAE, Labels(ones, ones), ones, None)).all()
    one_class = Labels(ones, ones, None, 1)
    assert np.isnan(interval(find_metric("auc"), one_class, np.full((9, 2), 0.5), None)).all()
