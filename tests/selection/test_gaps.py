from types import SimpleNamespace

import numpy as np
import pytest

from danetune.metrics import Labels, find_metric
from danetune.selection.gaps import gap
from danetune.selection.intervals import bootstrap

MAE = find_metric("mae")


def verdict(errors, reference_errors, groups=None):
    """The verdict on two models with these per-row errors."""
    labels = Labels(np.zeros(len(errors)), np.ones(len(errors)), groups)
    board = SimpleNamespace(
        journal=SimpleNamespace(metric=MAE),
        resampled=lambda entry, _: bootstrap(MAE, labels, entry.errors, None),
    )
    pair = (
        SimpleNamespace(errors=e, scores={"test": e.mean()}) for e in (errors, reference_errors)
    )
    return gap(board, *pair, "test").verdict


def test_a_small_gap_on_every_row_is_real_although_the_intervals_overlap():
    errors = np.random.default_rng(0).exponential(size=200)
    assert verdict(errors + 0.01, errors) == "worse"
    assert verdict(errors, errors + 0.01) == "better"
    assert verdict(errors, errors) == "within noise"


def test_equal_models_are_told_apart_about_once_in_twenty():
    samples = np.random.default_rng(0).exponential(size=(100, 2, 100))
    assert sum(verdict(*pair) != "within noise" for pair in samples) == pytest.approx(5, abs=4)


def test_a_single_group_gives_no_verdict():
    assert verdict(np.ones(9), np.zeros(9), groups=np.zeros(9)) == "unknown"


def test_three_rows_that_agree_prove_nothing_but_thirty_do():
    assert verdict(np.full(3, 1.0), np.full(3, 1.2)) == "within noise"
    assert verdict(np.full(30, 1.0), np.full(30, 1.2)) == "better"
