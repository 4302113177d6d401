"""A metric of the user's own: it selects, and is imported only when it is named."""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import count

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import danetune
from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.metrics import Labels
from danetune.metrics.recorded import RecordedScores
from danetune.metrics.user_function import import_metric
from danetune.report.chapters.reproduce import commands
from danetune.runs.folder import resumed_settings
from danetune.selection import intervals
from danetune.settings import make_settings
from support import own_metrics, scheduled_runs
from support.records import journal_of, page_of
from support.runs import command, mixed_frame, saved
from support.scheduled_runs import scheduled_run

PROFIT = "support.own_metrics:profit"
SEARCH = {"families": "lightgbm,xgboost", "trials": 4, "weight": "w", "metric": PROFIT}
SEARCH["set"] = {f"{name}.rounds": 30 for name in ("lightgbm", "xgboost")}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = mixed_frame(900).assign(w=np.random.default_rng(0).integers(1, 4, 900))
    return saved(rows, tmp_path_factory.mktemp("custom") / "t.csv")


@pytest.fixture(scope="module")
def run(table):
    scheduled_run(table.parent / "run", table, **SEARCH)
    return table.parent / "run"


@pytest.fixture
def planted(run, tmp_path, monkeypatch):
    """A copy of the run, whose records name a module that must not be imported."""
    copy = shutil.copytree(run, tmp_path / "run")
    for path in [copy / "run.json", *copy.glob("models/*/manifest.json"), copy / "leaderboard.csv"]:
        path.write_text(path.read_text().replace(PROFIT, "planted:profit"))
    (tmp_path / "planted.py").write_text("open(__file__ + '.imported', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    yield copy
    assert not (tmp_path / "planted.py.imported").exists()


def prepared(metric, task="binary", **keys):
    """The metric as a run uses it, and some labels with fair predictions."""
    given = {"table": mixed_frame(200, task), "target": "label", "families": "lightgbm"}
    settings = make_settings(given | {"metric": metric} | keys)
    problem = prepare_table(settings.tables[0], settings, choose_families(settings)).problem
    rng, target = np.random.default_rng(0), problem.table.target
    y = rng.integers(len(target.classes) or 50, size=400)
    predicted = y + rng.random(400)
    if target.classes:
        odds = rng.random((400, len(target.classes))) + 0.4 * np.eye(len(target.classes))[y]
        predicted = odds / odds.sum(axis=1, keepdims=True)
    return problem.metric, Labels(1.0 * y, np.ones(400), positive=target.positive), predicted


def test_it_scores_and_ranks_the_models_with_the_users_labels_and_weights(run):
    opened, scored = danetune.Run(run), pd.read_parquet(run / "scored.parquet")
    board = opened.leaderboard.set_index("model")
    assert (set(board.metric), board.index[0]) == ({PROFIT}, "ensemble")
    for name, column in {"ensemble": "best", "lightgbm": "lightgbm", "xgboost": "xgboost"}.items():
        for split, rows in scored.groupby("split"):
            score = own_metrics.profit(rows.target, rows[f"{column}.prediction"], rows.weight)
            assert board[split][name] == pytest.approx(score)
        assert board.test_low[name] < board.test[name] < board.test_high[name] < 0
    flagged = scored["best.prediction"] == "churned"
    assert flagged[scored["best.p_churned"] > 0.35].all()
    assert board.valid[1:].is_monotonic_decreasing
    best = opened.trials.groupby("family").valid.max()
    trials = opened.trials.set_index("trial").valid
    assert all(trials[board.trial[family]] == score for family, score in best.items())


def test_without_the_function_a_run_loses_nothing(run, planted, table, capfd):
    before = {path: path.read_bytes() for path in planted.glob("models/*/manifest.json")}
    listed = pd.read_csv(planted / "leaderboard.csv")
    shutil.rmtree(planted / "models")
    assert np.array_equal(danetune.load(planted).predict(table), danetune.load(run).predict(table))
    assert command(capfd, "report", planted).status == 0
    pd.testing.assert_frame_equal(pd.read_csv(planted / "leaderboard.csv"), listed)
    assert {path: path.read_bytes() for path in before} == before
    assert "A constant prediction scores \N{MINUS SIGN}" in (planted / "report.html").read_text()


def test_without_the_function_a_trial_is_fitted_again_to_the_same_step(
    planted, table, tmp_path, capfd
):
    opened, journal = danetune.Run(planted), journal_of(planted)
    trials = [(fit, model) for fit, model in journal.kept().values() if fit.is_trial]
    assert any(1 < model.facts["best_work"] < model.work for _, model in trials)
    valid = pd.read_parquet(planted / "scored.parquet").query("split == 'valid'").row
    for fit, model in trials:
        again = opened.refit(fit.number).predict_proba(table)[valid]
        assert again == pytest.approx(journal.predictions(model)["valid"], abs=1e-5)
    worst = trials[-1][0].number
    assert command(capfd, "export", planted, "--trial", worst, "--out", tmp_path / "b").status == 0


def test_a_run_that_was_killed_before_it_scored_its_models_still_has_them(
    run, planted, table, capfd
):
    (planted / "records/scores.safetensors").unlink()
    said = command(capfd, "report", planted)
    assert (said.status, "has not scored the ensemble yet" in said.out) == (0, True)
    assert "constant prediction" not in said.out
    assert np.array_equal(danetune.load(planted).predict(table), danetune.load(run).predict(table))
    board = danetune.Run(planted).leaderboard.set_index("model")
    assert board.valid[["lightgbm", "xgboost"]].notna().all()


def test_evaluate_and_resume_take_it_again(run, planted, table, capfd):
    rows = pd.read_csv(table)
    without = command(capfd, "evaluate", planted, table, "--csv")
    assert list(without.frame())[2:5] == ["auc", "low", "high"]
    assert "selected by planted:profit, which is imported only when" in without.err
    given = command(
        capfd, "evaluate", planted, table, "--csv", "--metric", PROFIT, "--by", "colour"
    )
    score = own_metrics.profit(rows.label, danetune.load(run).predict(table), rows.w)
    assert (float(given.frame()[PROFIT][0]), "selected" in given.err) == (score, False)
    for flags in ([], ["--metric", PROFIT], ["--metric", "auc"]):
        said = command(capfd, "resume", planted, "--trials", 9, *flags)
        assert (said.status, "--metric planted:profit" in said.err) == (2, True)
    resumed = resumed_settings(str(run), {"metric": own_metrics.profit})
    assert resumed.tables[0].metric is own_metrics.profit


def test_a_resume_refuses_a_function_that_has_changed(run, capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "danetune.cluster.ray_init", None)
    original = own_metrics.profit
    monkeypatch.setattr(
        own_metrics, "profit", lambda a, b, sample_weight: original(a, b, sample_weight) / 2
    )
    said = command(capfd, "resume", run, "--budget", "1s", "--metric", PROFIT)
    assert (said.status, "no longer gives the scores that it gave" in said.err) == (2, True)


def test_a_regressions_metric_may_have_no_score_for_a_constant(tmp_path):
    keys = {"families": "lightgbm", "set": {"lightgbm.rounds": 20}, "trials": 1, "refine": False}
    rows, metric = mixed_frame(600, "regression"), own_metrics.rank_correlation
    scheduled_run(tmp_path / "run", rows, metric=metric, **keys)
    board = danetune.Run(tmp_path / "run").leaderboard
    assert (board.test[0] > 0.5, np.isnan(board.test[1])) == (True, True)
    assert page_of(journal_of(tmp_path / "run")).answer.cautions == []


def test_an_error_during_a_fit_is_that_fits_cause(table, tmp_path, monkeypatch):
    calls = count()

    def fragile(y_true, y_pred):
        return np.mean(y_true == y_pred) if next(calls) < 3 else 1 / 0

    def without_traces(task, fold, device, send):
        run_fit(task, fold, device, lambda update: send(replace(update, trace="")))

    run_fit = scheduled_runs.run_fit
    monkeypatch.setattr(scheduled_runs, "run_fit", without_traces)
    keys = {"families": "lightgbm", "set": {}, "trials": 1}
    (fit,) = scheduled_run(tmp_path / "run", table, metric=fragile, **keys).journal.fits.values()
    assert "<function>:fragile raised an error (ZeroDivisionError" in fit.cause


@pytest.mark.parametrize(
    ("given", "task", "higher", "same", "sign"),
    [
        ("sklearn.metrics:roc_auc_score", "binary", True, "auc", 1),
        ("sklearn.metrics:average_precision_score", "binary", True, "average_precision", 1),
        ("sklearn.metrics:brier_score_loss", "binary", False, "brier", 1),
        ("support.own_metrics:squared_error", "binary", False, "brier", 1),
        (metrics.accuracy_score, "multiclass", True, "accuracy", 1),
        (partial(metrics.f1_score, average="macro"), "multiclass", True, "f1", 1),
        (partial(metrics.brier_score_loss, pos_label="stayed"), "binary", False, "brier", 1),
        (metrics.mean_absolute_error, "regression", False, "mae", 1),
        (metrics.get_scorer("roc_auc"), "binary", True, "auc", 1),
        (metrics.get_scorer("balanced_accuracy"), "multiclass", True, "balanced_accuracy", 1),
        (metrics.get_scorer("neg_log_loss"), "multiclass", True, "log_loss", -1),
        (metrics.get_scorer("neg_mean_squared_error"), "regression", True, "mse", -1),
    ],
)
def test_functions_and_scorers_agree_with_the_built_in_metrics(given, task, higher, same, sign):
    keys = {"positive": "churned"} if task == "binary" else {}
    metric, labels, predicted = prepared(given, task, **keys)
    assert metric.higher_is_better == higher
    score = metric(labels, predicted)
    assert score == pytest.approx(sign * prepared(same, task, **keys)[0](labels, predicted))
    assert metric.error(score) > 0


@pytest.mark.parametrize("positive", ["churned", "stayed"])
@pytest.mark.parametrize(
    ("function", "threshold"),
    [
        (own_metrics.profit, 0.25),
        (metrics.balanced_accuracy_score, 0.1),
        (metrics.accuracy_score, None),
        (metrics.make_scorer(metrics.recall_score, pos_label="churned"), None),
    ],
)
def test_a_function_of_classes_gets_the_threshold_that_theory_gives(function, threshold, positive):
    rows = pd.DataFrame({"x": np.arange(5000) / 7, "label": (["churned"] + ["stayed"] * 9) * 500})
    found = prepared(function, table=rows, positive=positive)[0].fixed_threshold
    found = found and (found if positive == "churned" else 1 - found)
    assert found == (threshold and pytest.approx(threshold, abs=0.04))


def test_a_declared_direction_is_kept():
    flat = partial(own_metrics.flat)
    flat.greater_is_better = False
    assert not prepared(flat)[0].higher_is_better


@pytest.mark.parametrize(
    ("metric", "keys", "message"),
    [
        (
            "raising",
            {},
            r"raised an error \(ZeroDivisionError.*called as function\(y_true, y_pred\)",
        ),
        ("silent", {}, "returned None, and must return one number"),
        ("each_row", {}, "returned a value of type ndarray"),
        ("rare_precision", {}, "returned nan for constant predictions"),
        ("flat", {}, "Set its attribute greater_is_better"),
        ("flat", {"weight": "w"}, "sample_weight=weights"),
        ("squared_error", {}, "one class, 'churned' or 'stayed'. Name it with --positive"),
        ("NOT_A_FUNCTION", {}, "must be a function or a scikit-learn scorer"),
        ("proft", {}, "has no metric 'proft'. Did you mean 'profit'"),
    ],
)
def test_a_bad_function_gets_one_message_before_any_trial(metric, keys, message):
    rows = mixed_frame(200).assign(w=2, label=["churned", "stayed", "stayed", "stayed"] * 50)
    with pytest.raises(danetune.InputError, match=message):
        prepared(f"support.own_metrics:{metric}", table=rows, **keys)


def test_its_interval_is_about_the_built_in_one_and_a_slow_one_is_cut_short(monkeypatch):
    calls = []

    def accuracy(y_true, y_pred):
        calls.append(len(y_true))
        return np.mean(y_true == y_pred)

    metric, labels, predicted = prepared(accuracy)
    own = intervals.interval(metric, labels, predicted, None)
    built_in = intervals.interval(prepared("accuracy")[0], labels, predicted, None)
    assert np.ptp(own) == pytest.approx(np.ptp(built_in), rel=0.25)
    monkeypatch.setattr(intervals, "monotonic", lambda: len(calls))
    for seconds, has_interval in ((10, True), (2, False)):
        calls.clear()
        ends = intervals.interval(
            replace(metric, resampling_seconds=seconds), labels, predicted, None
        )
        assert (len(calls), np.isfinite(ends).all()) == (seconds + 2, has_interval)


def test_recorded_scores_survive_rounding_but_answer_for_no_other_model():
    metric, labels, predicted = prepared("rmse", "regression")
    (recorded := RecordedScores(function=metric))(labels, predicted)
    again = RecordedScores(recorded.rows)
    assert again(labels, predicted * (1 + 1e-10)) == metric(labels, predicted)
    assert np.isnan(again(labels, predicted * (1 + 1e-4)))


def test_a_worker_that_lacks_the_module_gets_a_copy(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "house_rates.py").write_text("MISS = 7")
    (home / "house_metric.py").write_text(
        "import house_rates\ndef f(a, b): return house_rates.MISS"
    )
    monkeypatch.syspath_prepend(home)
    scorer = metrics.make_scorer(import_metric("house_metric:f").load())
    sent = cloudpickle.dumps(import_metric(scorer))
    shutil.rmtree(home)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).load()._score_func(0, 0))"
    ran = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert ran.stdout.strip() == b"7", ran.stderr


def test_a_run_whose_metric_has_no_importable_name_is_reproduced_in_python():
    settings = make_settings({"table": "t.csv", "target": "y", "metric": lambda y, p: 0.0})
    (call,) = commands(settings)
    assert {"danetune.tune(", "    target='y',", "    metric=...,"} <= set(call.lines)
