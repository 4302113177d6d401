"""`--costs`: the threshold, the ranking, and all that carries them."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

import danetune
from danetune.metrics import Labels, find_metric
from danetune.selection.diagnostics import cost_curve
from danetune.tables.target import Costs
from support.records import block, journal_of, page_of
from support.runs import command, make_run, mixed_frame, saved
from support.scheduled_runs import scheduled_run

COSTS = {"costs": "fn=4,fp=1", "positive": "churned"}


def cost_of(labels, predictions, weights=None):
    each = np.where(labels == "churned", 4, 1) * (labels != predictions)
    return np.average(each, weights=weights)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    weights = np.random.default_rng(0).integers(1, 4, 900)
    rows = mixed_frame(900)[["x", "noise", "colour", "label"]].assign(w=weights)
    return saved(rows, tmp_path_factory.mktemp("costs") / "t.csv")


@pytest.fixture(scope="module")
def run(table):
    """With folds, an ensemble, a student and refits."""
    scheduled_run(table.parent / "run", table, weight="w", **COSTS)
    return table.parent / "run"


def test_every_model_decides_and_is_ranked_by_cost(run):
    board, scored = danetune.Run(run).leaderboard, pd.read_parquet(run / "scored.parquet")
    assert set(board.metric) == {"cost"}
    singles = board[board.kind.isin(["direct", "student"])]
    assert singles.valid.is_monotonic_increasing
    for name, listed in zip(
        ["best", *singles.model], board.iloc[[0, *singles.index]].itertuples(), strict=True
    ):
        flagged = scored[f"{name}.prediction"] == "churned"
        assert flagged.equals(scored[f"{name}.p_churned"] >= 0.2)
        for split, rows in scored.groupby("split"):
            cost = cost_of(rows.target, rows[f"{name}.prediction"], rows.weight)
            assert getattr(listed, split) == pytest.approx(cost)
    tested = scored.query("split == 'test'")
    always = [cost_of(tested.target, label, tested.weight) for label in ("churned", "stayed")]
    assert board.test[0] < 0.7 * min(always)
    assert board.test.iloc[-1] == pytest.approx(min(always))


def test_steps_and_trials_are_chosen_by_the_brier_score(run):
    journal = journal_of(run)
    assert not journal.table.tiny_holdout
    valid = pd.read_parquet(run / "scored.parquet").query("split == 'valid'")
    labels = Labels((valid.target == "stayed").to_numpy(float), valid.weight.to_numpy(), None, 0)
    kept = journal.kept().values()
    assert {fit.kind for fit, _ in kept} == {"search", "student"}
    for fit, model in kept:
        predicted = journal.predictions(model)["valid"]
        assert fit.smooth_loss == pytest.approx(find_metric("brier")(labels, predicted))
        assert model.valid == pytest.approx(journal.metric(labels, predicted))


def test_the_graph_and_an_exported_trial_have_the_threshold(run, table, tmp_path, capfd):
    rows = pd.read_csv(table, keep_default_na=False, na_values={"x": [""], "noise": [""]})
    inputs = {name: rows[[name]].to_numpy() for name in ("x", "noise", "colour")}
    session = onnxruntime.InferenceSession(run / "models/danet/model.onnx")
    classes, probabilities = session.run(None, inputs)
    assert ((probabilities[:, 0] > 0.2) & (probabilities[:, 0] < 0.5)).any()
    assert np.array_equal(classes == "churned", probabilities[:, 0] >= 0.2)
    trial = next(n for n, (fit, _) in journal_of(run).kept().items() if fit.family == "lightgbm")
    assert command(capfd, "export", run, "--trial", trial, "--out", tmp_path / "b").status == 0
    assert json.loads((tmp_path / "b/manifest.json").read_text())["output"]["threshold"] == 0.2


def test_the_reports_curve_passes_through_the_listed_cost(run):
    line, dot, *_ = block(page_of(journal_of(run)), "Cost against threshold").traces
    assert (dot["x"][0], dot["y"][0]) == pytest.approx((0.2, danetune.Run(run).leaderboard.test[0]))
    assert min(line["y"][0], line["y"][-1]) > dot["y"][0]


def test_the_report_spells_them_as_a_flag(run):
    assert " --costs fn=4,fp=1 " in block(page_of(journal_of(run)), "The command").lines[0]


def test_the_curve_counts_a_probability_at_the_threshold_as_positive():
    labels = Labels(np.array([1.0, 0, 1, 0]), np.array([1.0, 2, 3, 4]), positive=1)
    chances = np.array([0.9, 0.5, 0.5, 0.1])
    curve = cost_curve(
        labels, np.c_[1 - chances, chances], Costs(fn=5, fp=1), np.r_[0, 0.5, 0.6, 1]
    )
    assert curve == pytest.approx([0.6, 0.2, 1.5, 2.0])


@pytest.mark.parametrize("metric", ["auc", "f1"])
def test_beside_another_metric_they_still_set_the_threshold(table, tmp_path, capfd, metric):
    run = make_run(tmp_path / "run", table, metric=metric, ignore="w", **COSTS)
    model, rows = danetune.load(run), pd.read_csv(table)
    predicted = model.predict(table)
    assert np.array_equal(predicted == "churned", model.predict_proba(table)[:, 0] >= 0.2)
    scores = command(capfd, "evaluate", run, table, "--csv").frame()
    assert (scores.columns[2], float(scores.cost[0])) == (
        metric,
        pytest.approx(cost_of(rows.label, predicted)),
    )
    tested = pd.read_parquet(run / "scored.parquet").query("split == 'test'")
    assert danetune.Run(run).leaderboard.test_cost[0] == pytest.approx(
        cost_of(tested.target, tested["best.prediction"])
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target even --costs fn=5,fp=1", "--costs depends on which class is positive"),
        ("--target x --costs fn=5,fp=1 --metric rmse", "--costs is for two classes, and 'x' is"),
        ("--target three --costs fn=5,fp=1 --metric log_loss", "--costs is for two classes"),
        ("--target label --metric cost", "as in --costs fn=5,fp=1"),
    ],
)
def test_what_makes_no_sense_is_refused(tmp_path, capfd, flags, message):
    rows = mixed_frame(120).assign(even=["a", "b"] * 60, three=["a", "b", "c"] * 40)
    said = command(capfd, "inspect", saved(rows, tmp_path / "t.csv"), *flags.split())
    assert (said.status, said.err.count("\n")) == (2, 1)
    assert message in said.err


@pytest.mark.parametrize("classes", [2, 4])
def test_mcc_is_scikit_learns_at_the_best_threshold(classes):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(classes, size=150), rng.random(150)
    odds = rng.integers(1, 5, (150, classes)) + 2 * np.eye(classes)[y]
    predicted = odds / odds.sum(axis=1, keepdims=True)
    choices = [predicted.argmax(axis=1)]
    if classes == 2:
        choices = [1 * (predicted[:, 1] >= cut) for cut in np.unique(predicted[:, 1])]
    best = max(matthews_corrcoef(y, own, sample_weight=weights) for own in choices)
    labels = Labels(1.0 * y, weights, positive=1 if classes == 2 else None)
    assert find_metric("mcc")(labels, predicted) == pytest.approx(best)
    assert find_metric("mcc")(labels, np.tile(predicted[0], (150, 1))) == 0


@pytest.mark.parametrize(
    ("name", "meant"),
    [("roc_auc", "auc"), ("MCC", "mcc"), ("rsme", "rmse"), ("acuracy", "accuracy")]
    + [(name, None) for name in ("smape", "mase", "msle", "precision", "f2", "my.function")],
)
def test_a_suggestion_is_only_what_the_user_may_have_meant(name, meant):
    with pytest.raises(danetune.InputError, match=f"mean '{meant}'" if meant else "Choose from"):
        find_metric(name)
