"""Shift, and left-out columns that may have been useful."""

import numpy as np
import pyarrow as pa
import pytest


def table(rows=2000, share=0.07, seed=0, **columns):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) < share * rows
    return pa.table({"x": rng.normal(size=rows), "z": rng.normal(size=rows), "y": y} | columns)


def codes(info):
    return [caution.code for caution in info.cautions]


@pytest.mark.parametrize("side", ["test", "valid"])
def test_a_file_with_another_class_balance(prepared, side):
    info, _ = prepared(table(), **{side: table(500, 0.38, seed=1)})
    assert codes(info) == ["shift"]
    assert "'true' is 7% of the training rows and 38% of these" in info.cautions[0].message


@pytest.mark.parametrize(("rows", "share"), [(500, 0.07), (20, 0.2), (20_000, 0.09)])
def test_a_small_or_uncertain_difference_is_no_shift(prepared, rows, share):
    assert codes(prepared(table(), test=table(rows, share, seed=1))[0]) == []


def test_weights_that_restore_the_balance_are_no_shift(prepared):
    train, test = table(share=0.5), table(500, 0.1, seed=1, w=np.ones(500))
    weights = np.where(train["y"], 1.0, 9.0)
    assert codes(prepared(train.append_column("w", [weights]), test=test, weight="w")[0]) == []


def test_a_trend_shifts_the_latest_rows_but_not_random_ones(prepared):
    rising = table(t=np.arange(2000) / 2, y=np.arange(2000) / 3)
    assert codes(prepared(rising)[0]) == []
    assert codes(prepared(rising, time="t")[0]) == ["shift", "shift"]
    assert codes(prepared(rising, holdout_last=200)[0]) == ["shift"]


def test_a_feature_in_other_units(prepared):
    info, _ = prepared(table(), test=table(300, seed=1, z=np.linspace(50, 90, 300)))
    assert codes(info) == ["shift"]
    assert "values of 'z' are" in info.cautions[0].message


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ([f"{n} 17 {n + 5} 8 9" for n in range(200)], True),
        ([f"{n}.25 {'kg' if n % 2 else 'lb'}" for n in range(200)], True),
        ([[n, 1.0] for n in range(200)], True),
        ([f"u{n}" for n in range(200)], False),
        (list(range(200)), False),
        (["a@example.com"] * 200, False),
    ],
)
def test_only_a_column_that_may_be_useful_is_a_caution(prepared, cells, doubt):
    info, _ = prepared(table(200, c=cells))
    assert info.features.names() == ["x", "z"]
    assert codes(info) == ["column_left_out"] * doubt
    assert codes(prepared(table(200, c=cells), ignore="c")[0]) == []
