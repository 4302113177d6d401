"""The training loss follows the metric."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sklearn

import danetune
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Teacher
from danetune.families.neural.losses import point_losses
from danetune.features.link import LogLink
from danetune.metrics import Labels, find_metric
from danetune.objective import Objective
from danetune.selection.intervals import interval
from support.fits import run_fit, shipped_space, valid_rows
from support.goals import SIGMA, fold_of, median_price, prepared, prices, through_onnx
from support.runs import command, make_run, saved

RNG = np.random.default_rng(0)
Y, PREDICTED, WEIGHTS = 0.1 + RNG.gamma(2, 3, (3, 200))
REFERENCES = {
    "rmsle": sklearn.root_mean_squared_log_error,
    "mape": sklearn.mean_absolute_percentage_error,
    "poisson_deviance": sklearn.mean_poisson_deviance,
    "gamma_deviance": sklearn.mean_gamma_deviance,
    "tweedie_deviance@1.3": lambda *a, **k: sklearn.mean_tweedie_deviance(*a, **k, power=1.3),
    "wape": lambda y, p, sample_weight: np.abs(y - p) @ sample_weight / (y @ sample_weight),
}
# The best prediction under each metric, as a multiple of the median.
BEST = {
    "mae": 1,
    "rmsle": 1,
    "mape": np.exp(-(SIGMA**2)),
    **dict.fromkeys(
        ("poisson_deviance", "gamma_deviance", "tweedie_deviance@1.5"), np.exp(SIGMA**2 / 2)
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_a_metric_is_scikit_learns_and_its_interval_is_tight(name):
    metric, labels = find_metric(name), Labels(Y, WEIGHTS)
    score = metric(labels, PREDICTED)
    assert score == pytest.approx(REFERENCES[name](Y, PREDICTED, sample_weight=WEIGHTS))
    low, high = interval(metric, labels, PREDICTED, None)
    assert 0.5 * score < low < score < high < 2 * score


@pytest.mark.parametrize("name", sorted(BEST.keys() - {"rmsle"}))
def test_a_nets_loss_has_the_metrics_gradient(name):
    objective, logs = Objective.of_metric(name), torch.tensor(np.log(PREDICTED), requires_grad=True)
    point_losses(logs, torch.tensor(Y), LogLink(9.0), objective).sum().backward()
    above, below = (objective.point_losses(Y, PREDICTED * np.exp(step)) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(logs.grad, (above - below) / 2e-6, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("metric", BEST)
@pytest.mark.parametrize("name", ["danet", "tabm", "lightgbm", "xgboost", "catboost"])
def test_a_family_learns_what_its_metric_asks_for(name, metric, tmp_path):
    """It keeps its last step, so the metric cannot get there by choosing among steps."""
    fold = fold_of(tmp_path, prices(), metric=metric)
    params = {"learning_rate": 0.1} if name == "xgboost" else {}
    params |= {"link": "identity"} if (name, metric) == ("catboost", "mape") else {}
    outcome = run_fit(find_family(name), fold, params, metric=metric, work=100, keeps_last=True)
    rows = valid_rows(fold)
    predicted = outcome.predictor()(rows)
    np.testing.assert_allclose(predicted, outcome.fitted.valid, rtol=1e-3)
    assert np.median(predicted / median_price(rows)) == pytest.approx(BEST[metric], rel=0.15)


def test_a_student_learns_its_teachers_value_under_a_relative_loss(tmp_path):
    fold = fold_of(tmp_path, prices(), metric="mape")
    teacher = Teacher(lambda rows: BEST["mape"] * median_price(rows), 1e6)
    student = run_fit(find_family("danet"), fold, metric="mape", teacher=teacher, work=80)
    errors = student.fitted.valid / teacher.predict(valid_rows(fold)) - 1
    assert np.median(np.abs(errors)) < 0.05


def test_lightgbm_trains_on_rows_too_few_to_split(tmp_path):
    fold = fold_of(tmp_path, prices(12), metric="mae")
    assert np.isfinite(run_fit(find_family("lightgbm"), fold, metric="mae", work=20).loaded_score())


@pytest.mark.parametrize("name", ["danet", "lightgbm", "catboost"])
def test_a_relative_error_is_learned_far_from_zero(name, tmp_path):
    frame = prices(400).assign(y=lambda f: 1000 + 4 * f.x)
    fold = fold_of(tmp_path, frame, metric="mape")
    # A constant scores 0.003.
    assert run_fit(find_family(name), fold, metric="mape", work=100).score < 0.001


def test_a_relative_error_is_learned_on_both_sides_of_zero(tmp_path):
    frame = prices().assign(y=lambda f: f.y * np.sign(f.other))
    fold = fold_of(tmp_path, frame, metric="mape")
    outcome = run_fit(find_family("lightgbm"), fold, metric="mape")
    assert np.mean(np.sign(outcome.fitted.valid) == np.sign(valid_rows(fold)["other"])) > 0.95
    # Predicting 0 scores 1, and the true median 0.79.
    assert outcome.score < 0.78


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_only_a_skewed_target_has_its_link_searched(name, tmp_path):
    family, even = find_family(name), prices().assign(y=lambda f: np.log(f.y))
    skewed = fold_of(tmp_path, prices())
    assert "link" in shipped_space(family, skewed).searched
    assert "link" not in shipped_space(family, fold_of(tmp_path, even)).searched
    assert not run_fit(family, skewed, work=3).predictor().encoder.link
    outcome = run_fit(
        family, skewed, {"link": "log", "learning_rate": 0.1}, work=60, keeps_last=True
    )
    ratios = outcome.fitted.valid / median_price(valid_rows(skewed))
    assert outcome.predictor().encoder.link
    assert np.median(ratios) == pytest.approx(BEST["poisson_deviance"], rel=0.15)


@pytest.mark.parametrize("metric", ["rmsle", "gamma_deviance"])
def test_a_run_scores_serves_and_reports_by_its_metric(metric, tmp_path, capfd):
    table, new = saved(prices(800), tmp_path / "t.csv"), prices(300, seed=1)
    run = make_run(
        tmp_path / "run", table, "y", families="danet,lightgbm", metric=metric, refined=True
    )
    board = pd.read_csv(run / "leaderboard.csv").set_index("model")
    assert board.valid.iloc[0] < 0.85 * board.valid["constant"]
    predicted = danetune.load(run / "models/danet").predict(new)
    served = through_onnx(run / "models/danet", new)["prediction"]
    np.testing.assert_allclose(served, predicted, rtol=1e-4)
    arguments = "evaluate", run / "models/danet", saved(new, tmp_path / "new.csv"), "--csv"
    scores = command(capfd, *arguments).frame()
    assert float(scores[metric][0]) == pytest.approx(REFERENCES[metric](new.y, predicted))
    saved(new.assign(y=-new.y), tmp_path / "new.csv")
    assert f"no {metric} for 'all': a label is negative" in command(capfd, *arguments).err


@pytest.mark.parametrize(
    ("metric", "label", "message"),
    [
        ("mape", 0, "is 0, as 'y' is in 1 row .* row 8 .*wape"),
        ("gamma_deviance", 0, "is 0, .*tweedie"),
        ("rmsle", -1, "negative"),
        ("poisson_deviance", -1, "negative"),
        ("tweedie_deviance@3", 1, "power from 1 to 2"),
        ("pinball", 1, "--quantiles"),
    ],
)
def test_a_metric_that_cannot_score_the_labels_is_refused(metric, label, message):
    frame = prices(200)
    frame.loc[7, "y"] = label
    with pytest.raises(InputError, match=message):
        prepared(frame, metric=metric)


def test_wape_is_refused_if_no_validation_row_sold_anything():
    frame = prices(200).assign(day=np.arange(200.0), y=lambda f: f.y.where(f.day < 100, 0))
    with pytest.raises(InputError, match="0 in every validation row"):
        prepared(frame, metric="wape", time="day")


def test_a_family_without_the_loss_is_left_out_unless_it_is_named():
    table = prepared(prices(1500), metric="poisson_deviance")
    assert not {"kernel", "neighbours"} & {space.family.name for space in table.problem.spaces}
    assert "cannot train on the Poisson deviance, and will be left out" in " ".join(table.notices)
    named = prepared(prices(200), metric="mae", families="gcforest")
    assert [space.family.name for space in named.problem.spaces] == ["gcforest"]
    assert "only be scored by it" in " ".join(named.notices)


def test_an_outside_teacher_is_said_to_keep_its_own_loss_under_rmsle():
    table = prepared(prices(200), metric="rmsle", teacher="sklearn.linear_model:LinearRegression")
    assert "teacher cannot train on the squared logarithmic error" in " ".join(table.notices)


@pytest.mark.parametrize("name", ["kernel", "neighbours"])
def test_a_named_family_without_a_deviance_still_predicts_the_mean(name, tmp_path):
    fold = fold_of(tmp_path, prices(400), metric="poisson_deviance")
    predicted = run_fit(find_family(name), fold, metric="poisson_deviance").fitted.valid
    assert predicted.mean() == pytest.approx(fold.labels(fold.train_rows()).y.mean(), rel=0.3)


@pytest.mark.parametrize("metric", ["mape", "rmsle", "poisson_deviance"])
def test_a_trend_goes_on_and_keeps_predictions_positive(metric, tmp_path):
    frame = prices(3000).assign(day=np.arange(3000.0))
    frame["y"] = (median_price(frame) ** 0.5 * (1 + frame.day / 1000)).round(2)
    fold = fold_of(tmp_path, frame, metric=metric, time="day")
    outcome = run_fit(find_family("lightgbm"), fold, metric=metric)
    assert outcome.predictor().encoder.trend.growth > 0
    truth = fold.labels(fold.valid_rows()).y
    assert np.median(outcome.fitted.valid / truth) == pytest.approx(1, rel=0.04)
