"""Numbers that float32 would merge stay distinct, for every family."""

from dataclasses import replace

import numpy as np
import pytest

from danetune.bundles.onnx_file import run, serialise
from danetune.families import all_families, find_family
from danetune.features.encoding import Encoding
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs
from danetune.tables.schema import Column, Schema
from support.fits import even_steps, run_fit
from support.tables import make_fold, typed

STEP = np.random.default_rng(0).integers(28, size=900)
COLUMNS = {
    "days": 20240101.0 + STEP,
    "milliseconds": 1.7e12 + STEP,
    "negative": -1.7e12 - STEP,
    "blanks": np.where(STEP == 5, np.nan, 1.7e12 + STEP),
    "mostly never": np.where(STEP < 17, 0, 1.7e12 + STEP),
    "two clusters": np.where(STEP % 2, 1.6e12, 1.7e12) + STEP,
    "many and never": np.where(STEP < 9, 0, 1.7e12 + np.arange(900)),
    "fractions": 2460310 + STEP / 1000,
}
TRAINS = np.arange(900) % 5 < 3


@pytest.mark.parametrize("numbers", ["raw", "robust", "standard", "quantile"])
def test_distinct_values_stay_distinct_and_in_order_in_numpy_and_onnx(numbers, tmp_path):
    fold = make_fold(tmp_path, COLUMNS, STEP % 2)
    encoder = fold.encoded(Encoding(numbers=numbers)).encoder
    rows = {name: values[TRAINS] for name, values in COLUMNS.items()}
    matrix, graph = encoder(typed(rows)), Graph()
    y = encoder.onnx(Inputs(graph, fold.info.features))
    inputs = {name: values[:, None] for name, values in rows.items()}
    (served,) = run(serialise(graph, {"y": (y, matrix.shape[1:])}), inputs)
    np.testing.assert_allclose(served, matrix, rtol=1e-6, atol=1e-6)
    names = [name for block in encoder.blocks if block.role == "number" for name in block.columns]
    assert sorted(names) == sorted(COLUMNS)
    for name, encoded in zip(names, matrix.T, strict=False):
        present = ~np.isnan(rows[name])
        _, first = np.unique(rows[name][present], return_index=True)
        assert (np.diff(encoded[present][first]) > 0).all(), name


def test_a_dates_seconds_stay_distinct(tmp_path):
    fold = make_fold(tmp_path, {"when": 1.7e9 + STEP}, STEP % 2)
    features = Schema(columns=[Column(name="when", kind="date")])
    fold = replace(fold, info=fold.info.model_copy(update={"features": features}))
    assert len(np.unique(fold.encoded(Encoding()).train[:, 6])) == 28


def test_numbers_that_need_no_ranks_get_none(tmp_path):
    rng = np.random.default_rng(0)
    ordinary = {"x": rng.normal(size=900), "year": 2000.0 + STEP}
    scalable = {"revenue": np.exp(rng.normal(18, 2, 900)).round(), "days": COLUMNS["days"]}
    for numbers, columns in (("raw", ordinary), ("robust", ordinary | scalable)):
        fold, encoding = make_fold(tmp_path, columns, STEP % 2), Encoding(numbers=numbers)
        before = replace(fold, rank_large_numbers=False).encoded(encoding)
        np.testing.assert_array_equal(fold.encoded(encoding).train, before.train)


@pytest.mark.parametrize("name", all_families())
def test_each_family_learns_from_milliseconds_beside_zeros(name, tmp_path):
    fold = make_fold(tmp_path, {"x": COLUMNS["mostly never"]}, (STEP > 22) * 1)
    outcome = run_fit(find_family(name), fold, steps=even_steps(60, 3))
    assert outcome.loaded_score() > 0.99


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_derived_difference_keeps_the_milliseconds_of_a_years_timestamps(name, tmp_path):
    rng = np.random.default_rng(0)
    start, duration = 1.7e12 + rng.integers(3e10, size=900), rng.integers(100, size=900)
    columns = {"start": start, "noise": rng.normal(size=900), "end": start + duration}
    fold = make_fold(tmp_path, columns, duration, "regression")
    params = {"derived": 1, "learning_rate": 0.3}
    outcome = run_fit(find_family(name), fold, params, metric="r2", steps=even_steps(30))
    assert outcome.loaded_score() == pytest.approx(outcome.score)
    assert outcome.score > 0.98
