"""With --time, a steady trend goes on past the training rows, and nothing else is taken for one."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from danetune.bundles.onnx_file import run, serialise
from danetune.families import all_families, find_family
from danetune.families.contract import Teacher
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs
from danetune.tables.dataset import FOLD, LABEL, TEST, TIME, TRAIN
from danetune.tables.schema import Column, Schema
from support.fits import even_steps, run_fit
from support.tables import make_fold, typed

ROWS, YEAR = 1500, 365.25 * 86_400
# The share of the period that has passed. Rows train until 0.7, and validate until 0.8.
T = np.arange(ROWS) / ROWS
SPLIT = np.select([T < 0.7, T < 0.8], [TRAIN, 0], TEST).astype(np.int8)
SIZE = np.random.default_rng(0).integers(1, 5, ROWS)
NOISE = np.random.default_rng(1).normal(size=ROWS)
SALES = 10 * SIZE * (1 + 3 * T) + NOISE
# For the families whose first configuration learns too little in 60 units of work.
QUICK = {"tabnet": {"width": 16, "steps": 1, "min_batches": 2}, "xgboost": {"learning_rate": 0.3}}


def timed_fold(folder, label, *, years=4, kind="date", task="regression", **columns):
    times = 1.6e9 + years * YEAR * T
    columns = {"when": times, "store": np.char.add("s", SIZE.astype(str)), **columns}
    fold = make_fold(folder, columns, label, task, roles={TIME: times, FOLD: SPLIT})
    features = Schema(columns=[Column(name="when", kind=kind), *fold.info.features.columns[1:]])
    return replace(fold, info=fold.info.model_copy(update={"features": features}))


def trend_of(fold):
    return fold.encoded(Encoding(codes=True)).encoder.trend


def future_error(outcome):
    rows = pa.concat_tables(outcome.job.fold.test_rows())
    return np.sqrt(np.mean((outcome.predictor()(rows) - rows[LABEL].to_numpy()) ** 2))


@pytest.mark.parametrize("kind", ["date", "number"])
@pytest.mark.parametrize(
    ("label", "rise", "growth"),
    [
        (SALES, 75, 3 / 2.05),
        (10 * SIZE + 40 * T + NOISE, 40, 0),
        (10 * SIZE - 100 - 40 * T + NOISE, -40, 0),
    ],
    ids=["multiplicative", "additive", "negative"],
)
def test_the_slope_and_its_form_are_found(label, rise, growth, kind, tmp_path):
    trend = trend_of(timed_fold(tmp_path, label, kind=kind))
    assert trend.slope * 4 * YEAR == pytest.approx(rise, rel=0.2)
    assert trend.growth * 4 * YEAR == pytest.approx(growth, abs=0.4)


def test_seasons_do_not_bend_the_slope(tmp_path):
    label = 20 * T + 30 * np.sin(4 * np.pi * T) + NOISE
    trend = trend_of(timed_fold(tmp_path, label, years=2))
    assert trend.slope * 2 * YEAR == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize(
    ("label", "years"),
    [
        (NOISE, 4),
        (-9 * np.cos(4 * np.pi * T) + NOISE, 2),
        (-9 * np.cos(2 * np.pi * T) + NOISE, 1),
        (9 * (T > 0.35) + NOISE, 4),
        (30 * np.minimum(T, 0.25) + NOISE, 4),
    ],
    ids=["noise", "seasons", "part of a year", "one step", "growth that has ended"],
)
def test_no_trend_is_found_in(label, years, tmp_path):
    assert trend_of(timed_fold(tmp_path, label, years=years)) is None


def test_a_rise_that_another_column_explains_is_no_trend(tmp_path):
    area = 5 * T + np.random.default_rng(2).normal(size=ROWS)
    assert trend_of(timed_fold(tmp_path, 10 * area + NOISE))
    assert trend_of(timed_fold(tmp_path, 10 * area + NOISE, area=area)) is None


def test_a_fit_of_format_1_keeps_its_encoding(tmp_path):
    fold = replace(timed_fold(tmp_path, SALES), rank_large_numbers=False)
    encoder = fold.encoded(Encoding(numbers="robust")).encoder
    assert encoder.trend is None
    assert [block.role for block in encoder.blocks] == ["number"]


def test_columns_that_tell_the_time_get_no_embedding(tmp_path):
    fold = timed_fold(tmp_path, NOISE > 0, task="binary", week=T * 208 // 1, noise=NOISE)
    blocks = fold.encoded(Encoding(numbers="robust")).encoder.blocks
    assert [(block.columns, block.role, block.width) for block in blocks] == [
        (("noise",), "number", 1),
        (("week",), "plain", 1),
        (("when",), "number", 5),
        (("when",), "plain", 2),
    ]


def test_a_shrinking_target_keeps_a_positive_spread(tmp_path):
    trend = trend_of(timed_fold(tmp_path, 10 * SIZE * (1 - 0.99 * T) + 0.1 * NOISE))
    assert trend.growth < 0
    assert trend.spread(np.array([1e12])) == pytest.approx(0.1)


def test_an_encoder_that_is_pruned_and_saved_keeps_its_trend(tmp_path):
    encoder = timed_fold(tmp_path, SALES).encoded(Encoding(codes=True)).encoder
    pruned = Encoder.from_bytes(encoder.pruned(np.array([encoder.width - 1])).to_bytes())
    assert (pruned.trend, pruned.columns) == (encoder.trend, {"store", "when"})


@pytest.mark.parametrize("name", [n for n, f in all_families().items() if "regression" in f.tasks])
def test_each_family_follows_the_trend(name, tmp_path):
    fold = timed_fold(tmp_path, SALES, kind="number")
    outcome = run_fit(find_family(name), fold, QUICK.get(name), steps=even_steps(60, 3))
    assert outcome.loaded_score() == pytest.approx(outcome.score, rel=1e-3)
    # The exact sales of the last training day would have an error of 17.
    assert future_error(outcome) < 10


def test_a_student_of_trees_follows_the_trend_in_python_and_in_onnx(tmp_path):
    fold, danet = timed_fold(tmp_path, SALES), find_family("danet")
    trees = run_fit(find_family("lightgbm"), fold, steps=even_steps(100)).predictor()
    params = {"curves": 4, "pieces": 256, "weight_decay": 0.05, "batch_size": 128}
    student = run_fit(danet, fold, params, teacher=Teacher(trees, 1e6), steps=even_steps(100))
    assert future_error(student) < 5

    rows = {"when": np.array([1.6e9, 1.73e9, 2e11, -1e10, np.nan]), "store": np.full(5, "s2")}
    graph = Graph()
    y = danet.graph(student.fitted.files, Inputs(graph, fold.info.features))
    inputs = {"when": rows["when"][:, None], "store": rows["store"].astype(object)[:, None]}
    (served,) = run(serialise(graph, {"y": (y, ())}), inputs)
    np.testing.assert_allclose(served, student.predictor()(typed(rows)), rtol=1e-4)
    assert np.abs(served).max() < 2 * SALES.max()
