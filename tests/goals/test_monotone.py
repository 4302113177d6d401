"""No delivered model breaks a constraint, for any row and any value, in Python or in ONNX."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import danetune
from danetune.errors import InputError
from danetune.families import all_families, find_family
from danetune.features.encoding import Encoding
from danetune.features.trend import Trend
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table
from danetune.tables.typed import convert
from support.fits import by_noise, even_steps, run_fit, shipped_space
from support.goals import fold_of
from support.gpus import DEVICE, ON_EITHER, simulate_graphs, traced_step
from support.monotone import DIRECTIONS, ROUNDING, in_onnx, in_python, wavy, worst_break
from support.runs import command, make_run

FAMILIES = [name for name, family in all_families().items() if family.monotone_on]
AMOUNTS = wavy()
# The positive class sorts first, so the models' own last class must move the other way.
CLASSES = AMOUNTS.assign(y=np.where(AMOUNTS.y > 0, "bad", "good"))
SKEWED = AMOUNTS.assign(y=np.exp(AMOUNTS.y / 3))
DANET = find_family("danet")


def made(out, frame, families=("danet",), monotone=DIRECTIONS, **keys):
    return make_run(out, frame, "y", families=",".join(families), monotone=monotone, **keys)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("classes") / "run"
    return made(out, CLASSES, FAMILIES, positive="bad", folds=2, refined=True)


@pytest.mark.parametrize("name", ["best", *FAMILIES])
def test_the_positive_class_follows_the_directions_and_is_still_learned(run, name):
    predict, new = in_python(danetune.load(run / "models" / name), "bad"), wavy(seed=1)
    assert worst_break(predict, CLASSES) < ROUNDING
    assert np.corrcoef(predict(new), new.y)[0, 1] > 0.6


def test_so_does_the_graph(run):
    assert worst_break(in_onnx(run / "models/danet", 0), CLASSES) < ROUNDING


def test_the_same_search_finds_breaks_without_the_flag(tmp_path):
    free = made(tmp_path / "run", CLASSES, ("danet", "lightgbm"), {}, positive="bad")
    predictors = [in_python(danetune.Run(free).load(name), "bad") for name in ("danet", "lightgbm")]
    for predict in (*predictors, in_onnx(free / "models/danet", 0)):
        assert worst_break(predict, CLASSES) > 0.05


@pytest.mark.filterwarnings("ignore:No row has a value for")
def test_any_two_values_in_any_row(run):
    predictors = in_python(danetune.load(run), "bad"), in_onnx(run / "models/danet", 0)
    numbers = st.floats(-4, 4) | st.floats(allow_nan=False)
    others = st.floats(-4, 4) | st.floats(width=32, allow_infinity=False) | st.just(np.nan)

    @settings(max_examples=30, derandomize=True, database=None, deadline=None)
    @given(st.integers(0, 999), st.lists(numbers, min_size=2, max_size=20), others, others)
    def check(row, values, down, free):
        rows = CLASSES.iloc[[row] * len(values)].assign(up=sorted(values), down=down, free=free)
        for predict in predictors:
            assert np.diff(predict(rows)).min() > -ROUNDING

    check()


def test_an_exported_trial_and_a_refitted_one_keep_them(run, tmp_path, capfd):
    trial = int(danetune.Run(run).trials.query("family == 'danet'").trial.iloc[0])
    assert command(capfd, "export", run, "--trial", trial, "--out", tmp_path / "one").status == 0
    assert worst_break(in_onnx(tmp_path / "one", 0), CLASSES) < ROUNDING
    again = danetune.Run(run).refit(trial, CLASSES)
    assert worst_break(in_python(again, "bad"), CLASSES) < ROUNDING


def test_the_bundle_and_the_reports_state_them(run):
    columns = json.loads((run / "models/best/manifest.json").read_text())["features"]["columns"]
    assert {c["name"]: c["monotone"] for c in columns if c["monotone"]} == DIRECTIONS
    for page in ("report.html", "leaderboard.md"):
        assert "never falls with a rise in" in (run / page).read_text()


def test_every_quantile_follows_them(tmp_path):
    names = ("danet", "lightgbm", "xgboost")
    run = made(tmp_path / "run", SKEWED, names, quantiles="0.1,0.5,0.9")
    predictors = [in_python(danetune.Run(run).load(name)) for name in ("best", *names)]
    for predict in (*predictors, in_onnx(run / "models/danet")):
        assert worst_break(predict, SKEWED) < ROUNDING


def predictor_of(outcome):
    predictor, schema = outcome.predictor(), outcome.job.fold.info.features

    def predict(frame):
        source = open_table(frame, ReadOptions(), expected=schema.names())
        return predictor(convert(source.read(), schema, source, ReadOptions())[0])

    return predict


@pytest.mark.parametrize(
    ("name", "metric", "params"),
    [
        ("lightgbm", "rmse", {"categories": "native", "min_data_per_group": 5, "derived": 12}),
        ("lightgbm", "mae", {"categories": "one_hot", "extra_trees": True, "num_leaves": 63}),
        ("lightgbm", "gamma_deviance", {"categories": "statistics", "bagging_fraction": 0.7}),
        ("xgboost", "rmse", {"categories": "native", "reg_alpha": 1.0, "derived": 12}),
        ("xgboost", "mape", {"categories": "one_hot", "max_depth": 8}),
        ("catboost", "rmse", {"boosting_type": "Ordered", "leaf_estimation_iterations": 4}),
        ("catboost", "mae", {"derived": 12}),
        ("catboost", "poisson_deviance", {"max_ctr_complexity": 4, "one_hot_max_size": 2}),
        ("danet", "rmsle", {"scaling": "quantile", "curves": 0, "periodic": 2}),
        ("danet", "mae", {"scaling": "standard", "embedding": 2, "optimizer": "adamw"}),
    ],
)
def test_no_option_or_loss_breaks_them_after_a_resume(name, metric, params, tmp_path):
    fold = fold_of(tmp_path, SKEWED, monotone=DIRECTIONS, metric=metric)
    fold, family = replace(fold, keep_rare_levels=True), find_family(name)
    params = params | {"learning_rate": 0.03 if family.net else 0.3}
    job = {"metric": metric, "work": 40, "steps": even_steps(40), "keeps_last": True}
    begun = run_fit(family, fold, params, until=0.5, keep=True, **job)
    outcome = run_fit(family, fold, params, checkpoint=begun.checkpoints[-1], **job)
    assert worst_break(predictor_of(outcome), SKEWED) < ROUNDING
    assert outcome.loaded_score() == pytest.approx(outcome.score, rel=1e-3)
    assert np.corrcoef(outcome.fitted.valid, np.log(fold.labels(fold.valid_rows()).y))[0, 1] > 0.5


def test_a_danet_learns_how_constrained_columns_interact_when_no_column_is_free(tmp_path):
    a, b = np.random.default_rng(0).random((2, 2000))
    frame, directions = pd.DataFrame({"a": a, "b": -b, "y": np.minimum(a, b)}), {"a": "+", "b": "-"}
    outcome = run_fit(DANET, fold_of(tmp_path, frame, monotone=directions), {"epochs": 30})
    # The best sum of a function of each leaves 0.45 of the deviation.
    assert outcome.loaded_score() < 0.2 * frame.y.std()
    assert worst_break(predictor_of(outcome), frame, directions) < ROUNDING


def test_a_student_keeps_them_against_its_teacher(tmp_path):
    frame = AMOUNTS.rename(columns={"down": "noise"})
    fold = fold_of(tmp_path, frame, monotone={"noise": "-"})
    job = {"teacher": by_noise("regression"), "work": 20, "keeps_last": True}
    outcome = run_fit(DANET, fold, **job)
    assert worst_break(predictor_of(outcome), frame, {"noise": "-"}) < ROUNDING


def growing(rows=900):
    """Sales grow in time, in proportion to their size."""
    rng, t = np.random.default_rng(0), np.arange(rows) / 10
    x = rng.normal(size=rows)
    return pd.DataFrame({"t": t, "x": x, "y": (10 + t) * (1 + 0.3 * x) + rng.normal(size=rows)})


def test_a_trend_goes_on_only_in_the_direction_of_its_time_column(tmp_path):
    frame = growing()
    falling = fold_of(tmp_path, frame, monotone={"t": "-"}, time="t")
    assert falling.encoded(Encoding()).encoder.trend is None
    directions = {"t": "+", "x": "+"}
    run = made(tmp_path / "run", frame, monotone=directions, time="t")
    python = in_python(danetune.load(run))
    for predict in (python, in_onnx(run / "models/danet")):
        assert worst_break(predict, frame, directions) < ROUNDING
    assert python(pd.DataFrame({"t": [120.0], "x": [0.0]})) > 115


def test_a_multiplicative_trend_does_not_turn_a_negative_prediction_down():
    trend = Trend("t", origin=0, low=-5, high=5, level=10, slope=1, growth=0.1, one_way=True)
    y0, t = np.meshgrid(np.linspace(-30, 30, 13), np.linspace(-8, 8, 17))
    assert np.diff(replace(trend, one_way=False).add(y0, t), axis=0).min() < 0
    assert min(np.diff(trend.add(y0, t), axis=axis).min() for axis in (0, 1)) >= 0


def test_a_percent_sign_is_not_guessed(tmp_path):
    rates = np.random.default_rng(0).uniform(5, 30, 300).round(1)
    frame = pd.DataFrame({"rate": [f"{rate}%" for rate in rates], "y": rates})
    model = danetune.load(made(tmp_path / "run", frame, ["lightgbm"], {"rate": "+"}))
    low, high, huge = model.predict(pd.DataFrame({"rate": ["6%", "0.25", "1350%"]}))
    assert low < high <= huge
    with pytest.raises(InputError, match=r"'rate' has 13\.5, .* write its cells with the sign"):
        model.predict(pd.DataFrame({"rate": [0.25, 13.5]}))


@pytest.mark.gpu
def test_no_gpu_step_reads_a_value_on_the_host_or_sends_one(tmp_path, monkeypatch):
    pytest.importorskip("triton")
    fold = fold_of(tmp_path, CLASSES, monotone=DIRECTIONS, positive="bad")
    counts = traced_step("danet", shipped_space(DANET, fold).portfolio[0], fold, monkeypatch)
    assert counts["cumsum"]
    assert not counts.keys() & {"_local_scalar_dense", "nonzero", "copy from the host"}


@pytest.mark.gpu
@pytest.mark.filterwarnings(*ON_EITHER[1].args)
def test_the_fast_step_of_a_gpu_agrees_with_the_plain_one(tmp_path, monkeypatch):
    pytest.importorskip("triton")
    simulate_graphs(monkeypatch)
    fold = fold_of(tmp_path, AMOUNTS[["up", "free", "y"]].head(200), monotone={"up": "+"})
    tiny = {"width": 1, "hidden": 4, "features": 4, "head_first": 8, "head_second": 0, "curves": 0}
    outcome = run_fit(DANET, fold, tiny, device=DEVICE, work=2, steps=even_steps(2))
    assert outcome.steps[-1].path == ("CUDA graph", "")
