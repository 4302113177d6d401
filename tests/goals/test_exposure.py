"""`--exposure` is an offset, at fit and at predict."""

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Teacher
from danetune.families.outside import teacher_family
from support.fits import run_fit, valid_rows
from support.goals import claim_rate, claims, fold_of, prepared, through_onnx
from support.runs import command, make_run, saved


def expected(rows):
    return claim_rate(rows) * np.asarray(rows["years"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exposure")
    table = saved(claims(1000), folder / "claims.csv")
    families = "danet,lightgbm"
    return make_run(folder / "run", table, "y", families=families, exposure="years", refined=True)


@pytest.mark.parametrize(("flag", "value"), [("exposure", "years"), ("quantiles", 0.9)])
def test_small_counts_are_a_regression_beside_a_users_own_metric(flag, value):
    frame = claims(300).assign(y=lambda f: f.y.clip(0, 3))
    table = prepared(frame, metric="sklearn.metrics:mean_absolute_error", **{flag: value})
    assert table.dataset.info.target.reason == f"set by --{flag}"


def test_it_implies_a_regression_by_poisson_deviance_and_is_no_feature():
    table = prepared(claims(300).assign(y=lambda f: f.y.clip(0, 3)), exposure="years")
    info = table.dataset.info
    assert (info.target.task, info.target.reason) == ("regression", "set by --exposure")
    assert table.problem.metric.name == "poisson_deviance"
    assert info.features.names("number") == ["x", "other"]


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        *((name, "poisson_deviance") for name in ("danet", "lightgbm", "xgboost", "catboost")),
        ("lightgbm", "tweedie_deviance@1.5"),
        ("kernel", "rmse"),
    ],
)
def test_a_family_learns_the_rate(name, metric, tmp_path):
    fold = fold_of(tmp_path, claims(1500), exposure="years", metric=metric)
    outcome, rows = run_fit(find_family(name), fold, metric=metric), valid_rows(fold)
    np.testing.assert_allclose(
        outcome.predictor()(rows), outcome.fitted.valid, rtol=1e-3, atol=1e-3
    )
    assert np.abs(outcome.fitted.valid - expected(rows)).sum() < 0.3 * expected(rows).sum()


def test_an_outside_teacher_and_a_student_learn_the_rate(tmp_path):
    fold = fold_of(tmp_path, claims(), exposure="years")
    rows, metric = valid_rows(fold), "poisson_deviance"
    name = "sklearn.linear_model:LinearRegression"
    outside = run_fit(teacher_family(name), fold, {"estimator": name}, metric=metric)
    np.testing.assert_allclose(outside.predictor()(rows), outside.fitted.valid)
    assert np.corrcoef(outside.fitted.valid, expected(rows))[0, 1] > 0.9
    teacher = Teacher(expected, 1e6)
    student = run_fit(find_family("danet"), fold, metric=metric, teacher=teacher, work=80)
    assert np.median(np.abs(student.fitted.valid / expected(rows) - 1)) < 0.1


def test_predictions_are_proportional_to_it_in_python_and_in_onnx(run):
    new = claims(50, seed=1)
    for name in ("best", "danet"):
        model = danetune.load(run / "models" / name)
        tripled = model.predict(new.assign(years=3 * new.years))
        np.testing.assert_allclose(tripled, 3 * model.predict(new))
    assert not model.predict(new.assign(years=0.0)).any()
    served = through_onnx(run / "models/danet", new)["prediction"]
    np.testing.assert_allclose(served, model.predict(new), rtol=1e-4)
    assert np.isnan(through_onnx(run / "models/danet", new.assign(years=-1.0))["prediction"]).all()


def test_a_row_of_no_exposure_has_quantiles_of_zero(tmp_path):
    keys = {"exposure": "years", "quantiles": "0.1,0.5,0.9", "monotone": "x=+"}
    frame, new = claims(400).assign(y=lambda f: f.y + 9 * f.years), claims(9).assign(years=0.0)
    bundle = make_run(tmp_path / "run", frame, "y", families="danet", **keys) / "models/danet"
    assert not danetune.load(bundle).predict_quantiles(new).any()
    assert not any(output.any() for output in through_onnx(bundle, new).values())
    assert np.isnan(through_onnx(bundle, new.assign(years=np.nan))["quantiles"]).all()


def test_a_percentage_that_has_lost_its_sign_is_not_a_hundred_times_the_exposure(tmp_path):
    frame = claims(300).assign(years=np.arange(300) % 80 + 20)
    signed = frame.assign(years=frame.years.astype(str) + "%")
    table = saved(signed, tmp_path / "t.csv")
    model = danetune.load(make_run(tmp_path / "run", table, "y", exposure="years"))
    with pytest.warns(UserWarning, match="'years'"):
        np.testing.assert_allclose(model.predict(frame), model.predict(signed))


def test_the_constant_is_a_constant_rate(run):
    board = pd.read_csv(run / "leaderboard.csv").set_index("model")
    rows = pd.read_parquet(run / "scored.parquet").query("split == 'valid'")
    means, y = rows.exposure * rows.target.sum() / rows.exposure.sum(), rows.target
    deviance = 2 * (y * np.log(np.maximum(y, 1e-9) / means) - y + means).mean()
    assert board.valid["constant"] == pytest.approx(deviance)
    assert board.valid.iloc[0] < deviance


@pytest.mark.parametrize("cell", ["", "-1", "n/a"])
def test_a_row_without_one_is_refused_at_fit_and_at_predict(cell, run, tmp_path, capfd):
    frame = claims(200).astype({"years": str})
    frame.loc[4, "years"] = cell
    table = saved(frame, tmp_path / "t.csv")
    for arguments in (("predict", run), ("evaluate", run)):
        said = command(capfd, *arguments, table)
        assert said.status == 2
        assert "'years'" in said.err
        assert "row 5 " in said.err
    with pytest.raises(InputError, match=r"'years'.*row 5 "):
        prepared(table, exposure="years")


def test_an_empty_row_of_a_spreadsheet_gets_a_blank_prediction(run, tmp_path, capfd):
    table = saved(claims(5).reindex([0, 1, 9, 2, 3]), tmp_path / "t.csv")
    rows = command(capfd, "predict", run, table, "--explain", 1).frame()
    assert list(pd.to_numeric(rows.prediction, "coerce").isna()) == [n == 2 for n in range(5)]


def test_rows_of_no_exposure_are_left_out_and_may_have_no_count():
    frame = claims(200)
    frame.loc[:2, ["years", "y"]] = 0
    info = prepared(frame, exposure="years").dataset.info
    assert info.train_rows + info.valid_rows == 197
    assert any("3 rows" in notice and "exposure 0" in notice for notice in info.notices)
    frame.loc[1, "y"] = 2
    with pytest.raises(InputError, match=r"no exposure.*row 2 "):
        prepared(frame, exposure="years")


def test_a_very_wide_table_is_screened_by_its_rates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 1200))).add_prefix("c")
    frame["years"] = rng.lognormal(size=200)
    frame["y"] = rng.poisson(1e5 * frame.years * np.exp(0.02 * frame.c700))
    info = prepared(frame, exposure="years").dataset.info
    assert info.features.screened_out
    assert all("c700" in info.of_fold(fold).features.names() for fold in range(info.folds))


def test_a_large_count_of_a_large_exposure_is_no_outlier():
    frame = claims(1000).assign(y=lambda f: f.y + 20 * f.years)
    frame.loc[:2, ["years", "y"]] *= 1e5
    assert any(c.code == "outliers" for c in prepared(frame).dataset.info.cautions)
    assert not prepared(frame, exposure="years").dataset.info.cautions


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "rmsle"}, "not proportional"),
        ({"task": "multiclass"}, "is for a regression"),
        ({"weight": "years"}, "no other flag"),
        ({"ignore": "years"}, "no other flag"),
        ({"exposure": "y"}, "both the target"),
        ({"exposure": "yeers"}, "Did you mean 'years'"),
        ({"exposure": "shop"}, "needs numbers"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(keys, message):
    frame = claims(200).assign(shop=["a", "b"] * 100)
    with pytest.raises(InputError, match=message):
        prepared(frame, **{"exposure": "years"} | keys)
