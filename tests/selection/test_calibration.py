import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, log_loss, roc_auc_score

from danetune.bundles.output import Output
from danetune.metrics import Labels, find_metric
from danetune.selection.calibration import fit_class_output, fit_output
from danetune.tables.target import Target
from support.scheduling import made_info

AUC = find_metric("auc")


def both(logits):
    return expit(np.stack([-logits, logits], axis=1))


def sample_labels(rows, seed=0, centre=0.0):
    """True logits, and labels sampled from them."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(centre, 2, rows)
    return logits, Labels((rng.random(rows) < expit(logits)) * 1.0, np.ones(rows), None, 1)


@pytest.mark.parametrize(("scale", "shift"), [(3, 0), (0.3, 0), (1, 1.5), (0.02, -3)])
def test_calibration_undoes_a_distortion_and_keeps_the_auc(scale, shift):
    logits, labels = sample_labels(4000)
    output = fit_class_output(labels, both(scale * logits + shift), AUC)
    logits, new = sample_labels(4000, seed=1)
    raw = both(scale * logits + shift)
    assert log_loss(new.y, output(raw)) < log_loss(new.y, both(logits)) + 0.003
    assert roc_auc_score(new.y, output(raw)[:, 1]) == roc_auc_score(new.y, raw[:, 1])


def test_the_most_confident_rows_keep_their_order():
    calibrated = Output(scale=0.2, shift=1.0)(both(np.array([-90.0, -60, -40, 0])))
    assert (np.diff(calibrated[:, 1]) > 0).all()


def test_good_probabilities_are_left_alone():
    samples = (sample_labels(500, seed) for seed in range(20))
    assert sum(fit_class_output(t, both(logits), AUC).calibrates for logits, t in samples) <= 2


def test_copies_of_a_row_in_one_group_are_no_evidence():
    by_row = by_group = 0
    for seed in range(10):
        logits, labels = sample_labels(40, seed)
        groups = np.repeat(np.arange(40), 30)
        copies, raw = labels[groups], both(logits[groups])
        by_row += fit_class_output(copies, raw, AUC).calibrates
        by_group += fit_class_output(
            Labels(copies.y, copies.weights, groups, 1), raw, AUC
        ).calibrates
    assert by_group <= 2
    assert by_row >= 7


def test_weights_count():
    logits, labels = sample_labels(6000)
    weighted = Labels(labels.y, 1 + 4 * labels.y, None, 1)
    assert fit_class_output(weighted, both(logits), AUC).shift == pytest.approx(np.log(5), abs=0.15)


def test_many_classes_get_a_temperature_even_if_one_is_absent():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3000, 4)) - [0, 0, 0, 50]
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labels = Labels(y * 1.0, np.ones(3000))
    output = fit_class_output(labels, softmax(4 * logits, axis=1), find_metric("f1"))
    assert (output.scale, output.shift) == (pytest.approx(0.25, abs=0.03), 0)
    assert output.threshold is None


def test_perfectly_separated_classes_do_not_get_probabilities_of_1():
    labels = np.arange(100) % 2 * 1.0
    raw = both(labels - 0.5)
    calibrated = fit_class_output(Labels(labels, np.ones(100), None, 1), raw, AUC)(raw)
    assert calibrated.max() == pytest.approx(51 / 52, abs=1e-3)


def test_a_few_rows_are_left_alone():
    logits, labels = sample_labels(20)
    assert fit_class_output(labels, both(9 * logits), AUC) == Output()


def test_the_target_decides_on_a_floor_and_not_the_validation_rows():
    labels, raw, rmse = Labels(np.ones(2), np.ones(2)), np.array([-1.0, 2.0]), find_metric("rmse")
    signed, floored = (
        made_info(target=Target(name="y", task="regression", non_negative=floor))
        for floor in (False, True)
    )
    assert fit_output(labels, raw, rmse, signed) == Output()
    assert fit_output(labels, raw, rmse, floored)(raw).tolist() == [0, 2]


def test_the_threshold_is_the_best_for_the_calibrated_probabilities():
    logits, labels = sample_labels(300, centre=-3)
    output = fit_class_output(labels, both(3 * logits), find_metric("f1"))
    chances = output(both(3 * logits))[:, 1]
    best = max(f1_score(labels.y, chances >= cut) for cut in chances[labels.y == 1])
    assert output.calibrates
    assert f1_score(labels.y, chances >= output.threshold) == best


def test_rows_that_differ_by_rounding_alone_stay_tied():
    """Or the AUC would rank them by noise, which each CPU makes in its own way."""
    least = 2e-16 * (1 + np.arange(200) * np.finfo(float).eps)
    raw = np.stack([1 - least, least], axis=1)
    assert len(np.unique(least)) > 100
    assert len(np.unique(Output(scale=0.03, shift=-0.001)(raw), axis=0)) == 1


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy"])
def test_on_8_rows_a_threshold_from_the_probabilities_beats_a_tuned_one(name):
    metric, (new_logits, new) = find_metric(name), sample_labels(2000, seed=100, centre=-1)

    def score(seed, tiny):
        logits, labels = sample_labels(8, seed, centre=-1)
        threshold = fit_class_output(labels, both(logits), metric, tiny=tiny).threshold
        return metric.weighted(new, both(new_logits), threshold)(new.weights)

    tuned, expected = ([score(seed, tiny) for seed in range(40)] for tiny in (False, True))
    assert np.mean(expected) > np.mean(tuned) + 0.02
    assert np.mean(expected) > metric(new, both(new_logits)) - 0.03
