"""Target statistics against reference loops, and against the leak that they are there to stop."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from danetune.features.statistics import TargetStatistics, hash_to_block
from danetune.tables.dataset import GROUP, LABEL, ROW, TIME, WEIGHT

ROWS, PRIOR = 150, 2.0


def make_columns(roles=(), classes=0):
    rng = np.random.default_rng(0)
    optional = {GROUP: rng.integers(15, size=ROWS), TIME: rng.integers(20, size=ROWS) * 1.0}
    labels = rng.choice(3, ROWS, p=[0.6, 0.3, 0.1]) * 1.0 if classes else rng.normal(size=ROWS)
    columns = {ROW: np.arange(ROWS), LABEL: labels, WEIGHT: 0.5 + rng.random(ROWS)}
    return columns | {role: optional[role] for role in roles}, rng.integers(1, 7, (ROWS, 2))


def reference_mean(columns, classes, seen):
    """The smoothed mean of the standardised targets of the rows that are `seen`."""
    labels, weights = columns[LABEL][:, None], columns[WEIGHT] / columns[WEIGHT].mean()
    targets = (labels == np.arange(classes)) * 1.0 if classes else labels
    prior = np.average(targets, axis=0, weights=weights)
    mean = (weights[seen] @ targets[seen] + PRIOR * prior) / (weights[seen].sum() + PRIOR)
    return (mean - prior) / targets.std(axis=0)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("method", ["ordered", "leave_one_out"])
@pytest.mark.parametrize("roles", [(), (GROUP,), (TIME,), (GROUP, TIME)], ids=str)
def test_a_row_sees_only_its_history(roles, method, classes):
    columns, codes = make_columns(roles, classes)
    rows, units = pa.table(columns), columns.get(GROUP, columns[ROW])
    statistics = TargetStatistics(rows, codes, classes, method, 2, PRIOR)
    for permutation in range(statistics.permutations):
        visible = units[:, None] != units
        if TIME in roles or method == "ordered":
            blocks = columns[TIME] if TIME in roles else hash_to_block(units, permutation)
            visible &= blocks[:, None] > blocks
        expected = [
            np.hstack([reference_mean(columns, classes, seen & (c == c[row])) for c in codes.T])
            for row, seen in enumerate(visible)
        ]
        actual = statistics.training(rows, codes, permutation)
        np.testing.assert_allclose(actual, expected, atol=1e-9)
    for table, column in zip(statistics.tables([7, 7]), codes.T, strict=True):
        expected = [reference_mean(columns, classes, column == code) for code in range(7)]
        np.testing.assert_allclose(table, expected, atol=1e-9)


def test_permutations_differ():
    columns, codes = make_columns()
    statistics = TargetStatistics(rows := pa.table(columns), codes, 0, "ordered", 3, PRIOR)
    assert len({statistics.training(rows, codes, order).tobytes() for order in range(3)}) == 3


def test_a_row_outside_the_sample_has_nothing_of_its_own_to_leave_out():
    columns, codes = make_columns()
    rows = pa.table(columns)
    statistics = TargetStatistics(rows[:100], codes[:100], 0, "leave_one_out", 1, PRIOR)
    expected = statistics.tables([7, 7])[0][codes[100:, 0], 0]
    np.testing.assert_allclose(statistics.training(rows[100:], codes[100:], 0)[:, 0], expected)


def test_a_target_that_does_not_vary_gives_zeros():
    columns, codes = make_columns()
    rows = pa.table(columns | {LABEL: np.full(ROWS, 0.1)})
    assert not TargetStatistics(rows, codes, 0, "ordered", 1, PRIOR).training(rows, codes, 0).any()


def test_the_plain_mean_fails_on_a_noise_code_and_ordered_statistics_do_not():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 4000))
    labels, codes = signal + 0.7 * noise > 0, rng.integers(1, 4000, (4000, 1))
    train, new = slice(2000), slice(2000, None)
    rows = pa.table({ROW: np.arange(2000), LABEL: labels[train] * 1.0})
    statistics = TargetStatistics(rows, codes[train], 2, "ordered", 1, 1.0)
    means = statistics.tables([4000])[0][codes[:, 0]]

    def auc(in_training):
        model = LogisticRegression().fit(np.c_[signal[train], in_training], labels[train])
        return roc_auc_score(labels[new], model.decision_function(np.c_[signal, means][new]))

    alone = roc_auc_score(labels[new], signal[new])
    assert auc(means[train]) < alone - 0.1
    assert auc(statistics.training(rows, codes[train], 0)) > alone - 0.005
