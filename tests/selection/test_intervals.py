import numpy as np
import pytest
from scipy.special import expit, ndtr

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


def test_groups_widen_the_interval():
    labels, predicted = grouped_sample(np.random.default_rng(0))
    by_row = np.ptp(interval(MAE, Labels(labels.y, labels.weights), predicted, None))
    assert np.ptp(interval(MAE, labels, predicted, None)) > 4 * by_row


def test_a_subsampled_bootstrap_has_the_width_of_the_full_one():
    labels = np.random.default_rng(0).normal(10, 1, 160_000)
    low, high = interval(MAE, Labels(labels, np.ones_like(labels)), 0 * labels, None)
    assert low < labels.mean() < high
    assert high - low == pytest.approx(2 * 1.96 / 400, rel=0.15)


def test_one_group_or_one_class_gives_no_interval():
    ones = np.ones(9)
    assert np.isnan(interval(MAE, Labels(ones, ones, ones), ones, None)).all()
    one_class = Labels(ones, ones, None, 1)
    assert np.isnan(interval(find_metric("auc"), one_class, np.full((9, 2), 0.5), None)).all()
