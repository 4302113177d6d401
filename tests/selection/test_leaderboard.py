"""Every listed score, computed again by scikit-learn from what a user can see."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn import metrics

import danetune
from danetune.runs.records import TeacherSpec, ranked
from danetune.selection.leaderboard import Leaderboard
from support.records import journal_of, modelled_fit
from support.runs import FAMILIES, make_run, mixed_frame, saved

CASES = {
    "auc": ("binary", {"families": "all"}),
    "average_precision": ("binary", {"weight": "w"}),
    "f1": ("binary", {"weight": "w", "group": "g"}),
    "balanced_accuracy": ("binary", {}),
    "log_loss": ("multiclass", {"families": "xgboost", "weight": "w"}),
    "accuracy": ("multiclass", {}),
    "rmse": ("regression", {"families": "danet", "weight": "w"}),
    "mae": ("regression", {"refined": True}),
    "r2": ("regression", {"weight": "w"}),
}
OF_PROBABILITIES = {
    "auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
}
OF_PREDICTIONS = {
    "f1": lambda *given, **keys: metrics.f1_score(*given, pos_label="churned", **keys),
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "accuracy": metrics.accuracy_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}


def recomputed(metric, rows, name):
    """From the columns of scored.parquet."""
    weights = {"sample_weight": rows.get("weight")}
    if metric in OF_PREDICTIONS:
        return OF_PREDICTIONS[metric](rows.target, rows[f"{name}.prediction"], **weights)
    if metric in OF_PROBABILITIES:
        chances = rows[f"{name}.p_churned"]
        return OF_PROBABILITIES[metric](rows.target == "churned", chances, **weights)
    score = {"log_loss": metrics.log_loss, "brier": metrics.brier_score_loss}[metric]
    chances = rows.filter(like=f"{name}.p_").to_numpy()
    return score(rows.target.factorize(sort=True)[0], chances, **weights)


def leaderboard(run):
    return pd.read_csv(run / "leaderboard.csv", index_col="model")


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    metric, folder = request.param, tmp_path_factory.mktemp("case")
    task, keys = CASES[metric]
    frame = mixed_frame(700, task)
    frame = frame.assign(w=np.where(frame.noise > 0, 5.0, 0.5), g=frame.index // 3)
    ignored = ["id", *({"w", "g"} - set(keys.values()))]
    table = saved(frame, folder / "table.csv")
    positive = "churned" if task == "binary" else None
    run = make_run(folder / "run", table, metric=metric, ignore=ignored, positive=positive, **keys)
    return metric, frame, run


def test_each_score_follows_from_scored_parquet(case):
    metric, frame, run = case
    board, scored = leaderboard(run), pd.read_parquet(run / "scored.parquet")
    assert scored.target.tolist() == frame.label[scored.row].tolist()
    assert set(scored.split) == {"valid", "test"}
    beside = ("log_loss", "brier") if "best.p_churned" in scored else ()
    for name, listed in board.drop("constant").rename({"ensemble": "best"}).iterrows():
        assert listed.test_low <= listed.test <= listed.test_high
        for split, rows in scored.groupby("split"):
            for column, score in {split: metric, **{f"{split}_{m}": m for m in beside}}.items():
                assert listed[column] == pytest.approx(recomputed(score, rows, name), rel=1e-6)


def test_each_score_is_that_of_the_saved_model(case):
    metric, frame, run = case
    board, scored = leaderboard(run), pd.read_parquet(run / "scored.parquet")
    listed = {name: name for name in board.index if name in FAMILIES} | {"best": board.index[0]}
    for folder, name in listed.items():
        model = danetune.load(run / "models" / folder)
        # A refit, or a bag of several folds, has trained on the validation rows.
        unseen = scored.query("split == 'test'") if board.refitted.any() else scored
        for split, rows in unseen.groupby("split"):
            new = frame.loc[rows.row]
            again = rows.filter(["target", "weight"]).assign(**{"m.prediction": model.predict(new)})
            for place, label in enumerate(model.classes_):
                again[f"m.p_{label}"] = model.predict_proba(new)[:, place]
            assert board[split][name] == pytest.approx(recomputed(metric, again, "m"), rel=1e-5)


def test_the_best_is_first_and_beats_the_constant_which_is_last(case):
    metric, _, run = case
    board = leaderboard(run)
    valid = board.valid * (1 if metric in ("log_loss", "rmse", "mae") else -1)
    assert valid.drop("ensemble", errors="ignore").is_monotonic_increasing
    assert board.index[-1] == "constant"
    if metric == "auc":
        assert set(board.index) == {"ensemble", *FAMILIES, "constant"}


def test_the_constant_row_is_the_best_that_one_prediction_can_do(case):
    metric, _, run = case
    rows = pd.read_parquet(run / "scored.parquet").query("split == 'valid'")
    weights = rows.get("weight", pd.Series(1.0, rows.index))
    shares = weights.groupby(rows.target).sum() / weights.sum()
    best = {
        "auc": lambda: 0.5,
        "average_precision": lambda: shares["churned"],
        "f1": lambda: 2 * shares["churned"] / (1 + shares["churned"]),
        "balanced_accuracy": lambda: 0.5,
        "log_loss": lambda: -shares @ np.log(shares),
        "accuracy": shares.max,
        "rmse": lambda: np.cov(rows.target, aweights=weights, ddof=0) ** 0.5,
        "mae": lambda: (rows.target - rows.target.median()).abs().mean(),
        "r2": lambda: 0,
    }[metric]()
    assert leaderboard(run).valid["constant"] == pytest.approx(best, abs=1e-4)


def test_ndcg_follows_from_the_groups_in_scored_parquet(tmp_path):
    frame = mixed_frame(400, "regression")
    frame = frame.assign(label=pd.qcut(frame.label, 4, labels=False), query=frame.index // 20)
    run = make_run(tmp_path / "run", frame, metric="ndcg@10", group="query")
    queries = pd.read_parquet(run / "scored.parquet").query("split == 'test'").groupby("group")
    each = [metrics.ndcg_score([2**q.target - 1], [q["best.prediction"]], k=10) for _, q in queries]
    assert leaderboard(run).test["lightgbm"] == pytest.approx(np.mean(each))


def test_the_threshold_is_saved_used_and_reported(tmp_path):
    frame = mixed_frame(1500)
    frame["label"] = np.where((frame.x > 1) & (frame.index % 3 == 0), "churned", "stayed")
    run = make_run(tmp_path / "run", frame, metric="f1")
    threshold = json.loads((run / "models/best/manifest.json").read_text())["output"]["threshold"]
    model = danetune.load(run)
    chances = model.predict_proba(frame)[:, 0]
    assert ((chances >= threshold) & (chances < 0.5)).any()
    assert np.array_equal(model.predict(frame) == "churned", chances >= threshold)
    assert (
        f"'churned' when its probability is at least {threshold:.3g}"
        in (run / "leaderboard.md").read_text()
    )


def test_test_labels_change_no_choice(tmp_path):
    frame, test = mixed_frame(), mixed_frame(200, seed=1)
    flipped = test.assign(label=test.label.map({"stayed": "churned", "churned": "stayed"}))
    keys = {"families": "lightgbm,xgboost", "refined": True, "folds": 2}
    one, other = (
        make_run(tmp_path / name, frame, test=rows, metric="f1", **keys)
        for name, rows in {"one": test, "other": flipped}.items()
    )
    for name in ("best", "lightgbm", "xgboost"):
        manifest = f"models/{name}/manifest.json"
        assert (one / manifest).read_text() == (other / manifest).read_text()
    assert leaderboard(one).valid.equals(leaderboard(other).valid)
    assert leaderboard(one).test.iloc[0] > leaderboard(other).test.iloc[0] + 0.3


def test_without_test_rows_no_test_score_is_listed(tmp_path):
    run = make_run(tmp_path / "run", mixed_frame(), holdout=0)
    assert leaderboard(run).filter(like="test").isna().all(axis=None)
    assert set(pd.read_parquet(run / "scored.parquet").split) == {"valid"}
    assert "With no test rows" in (run / "leaderboard.md").read_text()


@pytest.mark.parametrize(("metric", "delivered"), [("log_loss", "full"), ("accuracy", "student")])
def test_an_overconfident_full_fit_beats_a_student_once_calibrated(metric, delivered, tmp_path):
    frame = mixed_frame(3000, "multiclass")
    journal = journal_of(make_run(tmp_path / "run", frame, metric=metric, holdout=0))
    (trial,) = journal.fits.values()
    right, labels = journal.predictions(trial.model)["valid"], Leaderboard(journal).labels["valid"]
    journal.fits.clear()
    sharp = right**12 / (right**12).sum(axis=1, keepdims=True)
    blurred = 0.7 * right + 0.3 * np.roll(right, 1, axis=0)
    taught = {
        "teachers": (TeacherSpec(weight=1, fits=(0,)),),
        "discount": 0.5 * (metric == "accuracy"),
    }
    for number, (kind, predicted, fields) in enumerate(
        [("full", sharp, {}), ("student", blurred, taught)]
    ):
        fit = modelled_fit(
            number, journal.metric(labels, predicted), kind=kind, test=None, **fields
        )
        content = safetensors.numpy.save({"valid": predicted})
        journal.commit(fit, {f"{number}/predictions.safetensors": content})
    assert ranked(journal.fits.values(), journal.metric)[0][0].kind == "student"
    assert Leaderboard(journal).leaders()[0].fit.kind == delivered
