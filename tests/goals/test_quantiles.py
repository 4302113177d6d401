"""`--quantiles`: ranges that never cross, widen with the noise, and cover what they state."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

import danetune
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Teacher
from danetune.features.encoding import Encoding
from danetune.metrics import Labels
from danetune.objective import Objective
from danetune.selection.conformal import coverage, fit_ranges
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.folds import validation_mask
from danetune.tables.target import Target
from support.fits import run_fit, valid_rows
from support.goals import claims, fold_of, prepared, prices, through_onnx, true_quantiles, uneven
from support.records import journal_of
from support.runs import command, make_run, saved
from support.scheduling import made_info

LEVELS = (0.1, 0.5, 0.9)
NEW = uneven(4000, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantiles")
    table, families = saved(uneven(4000), folder / "t.csv"), "danet,lightgbm,xgboost"
    return make_run(folder / "run", table, "y", families=families, quantiles="0.9,0.1,0.5")


def width_ratio(rows, predicted):
    widths, wild = predicted[:, -1] - predicted[:, -3], np.asarray(rows["shop"]) == "wild"
    return widths[wild].mean() / widths[~wild].mean()


@pytest.mark.parametrize("metric", ["pinball", "rmse"])
@pytest.mark.parametrize("name", ["danet", "tabm", "lightgbm", "xgboost"])
def test_a_family_learns_quantiles_that_follow_the_noise(name, metric, tmp_path):
    fold = fold_of(tmp_path, uneven(), quantiles=LEVELS, metric=metric)
    family = find_family(name)
    params = {"weight_decay": 0.3} if family.net else {"learning_rate": 0.15}
    outcome, rows = run_fit(family, fold, params, metric=metric, work=150), valid_rows(fold)
    predicted = outcome.predictor()(rows)
    np.testing.assert_allclose(predicted, outcome.fitted.valid, atol=1e-3)
    assert np.abs(predicted[:, [0, 2]] - true_quantiles(rows, [0.5])).mean() < 0.5
    # The truth is 6, and equal widths give 1. The point's metric may stop a fit before they settle.
    assert width_ratio(rows, predicted) > (2.5 if metric == "pinball" else 1.5)


def test_a_relative_error_does_not_weight_the_quantiles(tmp_path):
    fold = fold_of(tmp_path, prices(200), quantiles=LEVELS, metric="mape")
    assert not np.ptp(fold.encoded(Encoding(link="identity")).train[:, -1])


def test_a_student_learns_its_teachers_quantiles(tmp_path):
    fold = fold_of(tmp_path, uneven(500), quantiles=LEVELS)
    teacher = Teacher(lambda rows: true_quantiles(rows, (0.5, *LEVELS)), 1e6)
    params = {"weight_decay": 0.05}
    student = run_fit(
        find_family("danet"), fold, params, metric="pinball", teacher=teacher, work=100
    )
    assert np.abs(student.fitted.valid - teacher.predict(valid_rows(fold))).mean() < 0.15


@pytest.mark.parametrize("rows", [19, 50, 400])
def test_calibration_covers_new_rows_whatever_the_model_gave(rows):
    objective = Objective(loss="pinball", quantiles=LEVELS)
    info = made_info(target=Target(name="y", task="regression", objective=objective))
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        scales = rng.uniform(1, 5, rows + 200)
        labels = Labels(scales * rng.normal(size=len(scales)), np.ones(len(scales)))
        too_narrow = scales[:, None] * [0.3, 0.2, 0.3, 0.4]
        seen, new = np.arange(rows), np.arange(rows, len(scales))
        ranges = fit_ranges(labels[seen], too_narrow[seen], info)
        covered.append(coverage(labels[new], ranges(too_narrow[new]))["coverage"])
    assert 0.785 < np.mean(covered) < 0.81 + 2 / rows


def test_narrow_ranges_that_miss_by_far_do_not_blow_up_the_others():
    """A fifth of the rows are of products that sold nothing in training."""
    objective = Objective(loss="pinball", quantiles=LEVELS)
    info = made_info(target=Target(name="y", task="regression", objective=objective))
    labels = Labels(np.random.default_rng(0).normal(20, 4, 1000), np.ones(1000))
    predicted = np.where(np.arange(1000)[:, None] < 200, 0.0, [20, 15, 20, 25])
    calibrated = fit_ranges(labels, predicted, info)(predicted)
    assert coverage(labels, calibrated)["coverage"] == pytest.approx(0.8, abs=0.01)
    assert calibrated.max() < 50


@pytest.mark.parametrize("name", ["best", "danet"])
def test_a_delivered_model_covers_new_rows_and_never_crosses(run, name):
    model = danetune.load(run / "models" / name)
    quantiles = model.predict_quantiles(NEW)
    assert model.quantiles_.tolist() == list(LEVELS)
    assert NEW.y.between(quantiles[:, 0], quantiles[:, 2]).mean() == pytest.approx(0.8, abs=0.04)
    assert width_ratio(NEW, quantiles) > 2
    assert np.array_equal(model.predict(NEW), quantiles[:, 1])
    far = NEW[:500].assign(x=NEW.x[:500] * 10.0 ** (np.arange(500) % 30))
    assert (np.diff(model.predict_quantiles(far), axis=1) >= 0).all()
    assert model.predict_quantiles(NEW[:0]).shape == (0, 3)


def test_a_bagged_ensemble_is_calibrated_on_all_its_folds(tmp_path):
    frame, keys = uneven(700), {"quantiles": LEVELS, "refined": True, "holdout": 0}
    board = Leaderboard(
        journal_of(make_run(tmp_path / "run", frame, "y", families="xgboost", **keys))
    )
    ensemble, journal = board.ensemble(), board.journal
    ((bag, _),), covered = ensemble.blend, []
    for fold, fit in bag.folds.items():
        rows = journal.held_out.filter(validation_mask(journal.held_out, journal.table, fold))
        predicted = ensemble.output(journal.predictions(fit.model)["valid"])
        covered.append(coverage(Labels.of(rows, None), predicted)["coverage"])
    assert len(covered) == 5
    assert np.mean(covered) == pytest.approx(0.8, abs=0.006)


def test_onnx_has_them_too(run):
    model, served = danetune.load(run / "models/danet"), through_onnx(run / "models/danet", NEW)
    np.testing.assert_allclose(served["quantiles"], model.predict_quantiles(NEW), atol=1e-3)
    np.testing.assert_array_equal(served["prediction"], served["quantiles"][:, 1])


def test_the_commands_and_the_report_show_them(run, tmp_path, capfd):
    table = saved(NEW[:300], tmp_path / "new.csv")
    rows = command(capfd, "predict", run, table, "--explain", 1).frame()
    assert list(rows)[:4] == ["prediction", "q_0.1", "q_0.5", "q_0.9"]
    rows = rows.drop(columns=["explained", "reason_1"]).astype(float)
    explained = rows.baseline + rows.effect_1 + rows.effect_rest
    np.testing.assert_allclose(explained, rows.prediction, atol=1e-6)
    scores = command(capfd, "evaluate", run, table, "--by", "shop", "--csv").frame()
    scores, y = scores.set_index("slice").astype(float), NEW.y[:300]
    losses = [mean_pinball_loss(y, rows[f"q_{level}"], alpha=level) for level in LEVELS]
    assert scores.pinball["all"] == pytest.approx(np.mean(losses))
    assert scores.coverage["all"] == pytest.approx(y.between(rows["q_0.1"], rows["q_0.9"]).mean())
    assert scores.width.filter(like="wild").item() > 2 * scores.width.filter(like="calm").item()
    board = pd.read_csv(run / "leaderboard.csv")
    assert board.valid_coverage.between(0.79, 0.81).all()
    assert "Highest fifth by prediction" in (run / "report.html").read_text("utf-8")


def test_an_exported_trial_has_calibrated_ones(run, tmp_path, capfd):
    assert command(capfd, "export", run, "--trial", 1, "--out", tmp_path / "one").status == 0
    for model in (danetune.load(tmp_path / "one"), danetune.Run(run).refit(1)):
        low, _, high = model.predict_quantiles(NEW).T
        assert NEW.y.between(low, high).mean() == pytest.approx(0.8, abs=0.04)


def test_one_quantile_of_counts_goes_with_a_deviance_an_exposure_and_time(tmp_path):
    frame = claims(1500).assign(day=np.arange(1500.0), years=lambda f: 1.0 + f.years)
    frame["y"] = np.random.default_rng(0).poisson(
        20 * frame.years * np.exp(0.3 * frame.x) * (1 + frame.day / 500)
    )
    keys = {"exposure": "years", "metric": "poisson_deviance", "time": "day", "quantiles": 0.9}
    run = make_run(tmp_path / "run", frame, "y", families="danet,lightgbm", **keys)
    model, served = danetune.load(run / "models/danet"), through_onnx(run / "models/danet", frame)
    np.testing.assert_allclose(served["quantiles"], model.predict_quantiles(frame), rtol=1e-3)
    board = pd.read_csv(run / "leaderboard.csv")
    assert board.test_coverage[0] == pytest.approx(0.9, abs=0.08)
    assert "Latest fifth by time" in (run / "report.html").read_text("utf-8")


def test_the_rows_that_calibrate_are_not_refitted_on():
    assert prepared(uneven(300), quantiles=LEVELS).problem.holds_out_valid
    assert not prepared(uneven(300)).problem.holds_out_valid


def test_a_family_without_them_is_left_out_even_if_it_is_named():
    table = prepared(uneven(300), quantiles=LEVELS, families="danet,kernel")
    assert [space.family.name for space in table.problem.spaces] == ["danet"]
    assert "kernel cannot predict quantiles, and will be left out." in table.notices


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"quantiles": "10,90"}, "between 0 and 1"),
        ({"quantiles": "0,0.5"}, "between 0 and 1"),
        ({"target": "shop"}, "regression"),
        ({"metric": "auc", "target": "shop"}, "is for a regression"),
        ({"metric": "ndcg@5", "group": "shop"}, "only their order"),
        ({"families": "kernel"}, "None of the chosen families can predict quantiles"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        prepared(uneven(300), **{"quantiles": LEVELS} | keys)


def test_a_model_without_them_says_how_to_get_them(tmp_path):
    model = danetune.load(make_run(tmp_path / "run", uneven(200), "y"))
    with pytest.raises(InputError, match="--quantiles"):
        model.predict_quantiles(NEW)
