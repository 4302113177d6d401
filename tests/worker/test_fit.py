"""The updates that a fit sends, and when."""

import itertools
import math
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from danetune.families import find_family, step_schedule
from danetune.families.contract import Deadline, FitJob
from danetune.metrics import find_metric
from danetune.runs.findings import Findings
from danetune.runs.journal import FINDINGS
from danetune.runs.records import Fit, Point
from danetune.worker.fit import FitTask, run_fit
from danetune.worker.model_exporter import RANKS_MARKER
from danetune.worker.replay import refit
from support.tables import make_fold, mixed_columns


@pytest.fixture
def fold(tmp_path):
    columns, _ = mixed_columns()
    return make_fold(tmp_path, columns, columns["x"], "regression")


@pytest.fixture
def updates(fold, toys):
    def run(family="toy", kind="search", params=None, **task_fields):
        fit = Fit(number=0, family=family, kind=kind, params=params or {}, seed=0)
        sent = []
        run_fit(FitTask(0, fit, toys[family], "rmse", **task_fields), fold, "cpu", sent.append)
        return sent

    return run


def test_a_model_is_exported_at_each_rung_and_at_the_end(updates):
    first, *rungs, last = updates()
    assert (first.fit.status, first.files) == ("running", {})
    assert [len(update.fit.rungs) for update in rungs] == [1, 2]
    for update in [*rungs, last]:
        model = update.fit.model
        assert model.valid == update.fit.valid
        assert {f"{model.key}/{name}" for name in model.files} < update.files.keys()
    assert (last.fit.status, len(last.fit.curve)) == ("complete", 9)
    assert math.isfinite(last.fit.model.test)


def test_a_model_that_would_not_be_kept_is_not_sent(updates):
    sent = updates(keep_threshold=0.0)
    assert not any(update.files for update in sent)
    assert sent[-1].fit.valid > 0


def test_a_tiny_holdout_makes_each_steps_model_once(fold, toys):
    toy, made = toys["toy"], []

    def fit(job, on_step):
        def counted(step):
            return on_step(replace(step, best=lambda: made.append(step.work) or step.best()))

        toy.fit(job, counted)

    tiny = replace(fold, info=fold.info.model_copy(update={"tiny_holdout": True}))
    record = Fit(number=0, family="toy", kind="search", params={}, seed=0)
    task = FitTask(0, record, replace(toy, fit=fit), "rmse", save_seconds=0)
    run_fit(task, tiny, "cpu", lambda _: None)
    assert made == sorted({1, 3, 9, *made})


def findings(update):
    return Findings.model_validate_json(update.files[f"{update.fit.model.key}/{FINDINGS}"])


def test_only_a_familys_best_model_is_analysed_and_only_at_the_last_step(updates):
    *_, rung, last = updates()
    assert findings(rung).analysis is None
    losses = findings(last).analysis.importance.losses
    assert [name for name, loss in losses.items() if loss] == ["x"]
    assert findings(updates(best_loss=0.0)[-1]).analysis is None


def test_a_long_fit_is_analysed_once_before_its_end(updates):
    works = [findings(update).analysis.work for update in updates(save_seconds=0) if update.files]
    assert set(works[:-1]) == {1}
    assert works[-1] == 9


def test_no_analysis_is_begun_after_the_budget(updates):
    last = updates(seconds=100, ends_at=time.time() - 1)[-1]
    assert findings(last).analysis is None


def test_a_fit_that_ends_in_one_step_has_a_score_for_every_rung(updates):
    fit = updates(params={"units": 1})[-1].fit
    assert fit.rungs == (fit.valid, fit.valid)


def test_checkpoints_are_sent_as_often_as_asked_and_dropped_at_the_end(updates):
    assert not any(update.fit.checkpoint for update in updates())
    *running, last = updates(save_seconds=0)
    saved = next(update for update in running if update.fit.checkpoint)
    assert f"{saved.fit.checkpoint.key}/place" in saved.files
    assert last.fit.checkpoint is None


def test_a_fit_past_its_deadline_still_gives_a_model(updates):
    fit = updates(params={"units": 10**6}, seconds=100, ends_at=time.time())[-1].fit
    assert (fit.status, fit.cause, fit.model.work) == ("stopped", "budget", 1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "ValueError: the toy broke"), ("nan", "DivergedError"), ("memory", "out of memory")],
)
def test_a_failure_is_reported_with_its_cause(updates, fault, cause):
    fit = updates(params={"fault": fault})[-1].fit
    assert fit.status == "failed"
    assert fit.cause.startswith(cause)


@pytest.mark.parametrize("stall", [math.inf, 20])
@pytest.mark.parametrize(
    ("family", "params"),
    [("danet", {"depth": 2, "epochs": 50, "learning_rate": 0.002}), ("xgboost", {"rounds": 400})],
)
def test_a_fit_shortened_by_a_deadline_replays_to_the_same_score(
    updates, fold, monkeypatch, family, params, stall
):
    # Each look at the clock takes a tenth of a second, and the machine may stall at one of them.
    looks = (look / 10 + 100 * (look >= stall) for look in itertools.count())
    clock = SimpleNamespace(monotonic=lambda: next(looks))
    monkeypatch.setattr(step_schedule, "time", clock)
    monkeypatch.setattr(Deadline, "left", lambda _: 8 - clock.monotonic())
    sent, metric = updates(family, params=params, seconds=8, ends_at=math.inf), find_metric("rmse")
    assert (sent[-1].fit.status, sent[-1].fit.cause) == ("stopped", "budget")
    assert sent[-1].fit.valid == sent[-1].fit.curve[-1].score, (
        "the last step must be the one tested"
    )
    labels = fold.labels(fold.valid_rows())
    # The final record, and each earlier one, at which ASHA could have stopped the fit.
    for fit in {update.fit.valid: update.fit for update in sent if update.fit.valid}.values():
        assert metric(labels, refit(fit, fold, metric).valid) == pytest.approx(fit.valid, rel=1e-6)


@pytest.fixture
def dated_fold(tmp_path):
    """With rare levels and large numbers, whose encoding has changed since run format 1."""
    rng = np.random.default_rng(0)
    day, shop = rng.integers(28, size=600), rng.integers(200, size=600)
    columns = {"day": 20240101 + day, "shop": shop.astype(str)}
    return make_fold(tmp_path, columns, day + 9 * (shop % 2), "regression")


PARAMS = {"rounds": 20, "categories": "statistics"}


@pytest.mark.parametrize(("keep", "ranks"), [(False, True), (True, True), (True, False)])
def test_a_replay_encodes_the_rows_as_the_fit_did(dated_fold, keep, ranks):
    metric, fold = (
        find_metric("rmse"),
        replace(dated_fold, keep_rare_levels=keep, rank_large_numbers=ranks),
    )
    fitted = find_family("xgboost").fit_to_end(FitJob(PARAMS, fold, metric))
    score = metric(fold.labels(fold.valid_rows()), fitted.valid)
    curve = (Point(work=20, progress=1, score=score, seconds=1),)
    fit = Fit(
        number=0, family="xgboost", kind="search", params=PARAMS, seed=0, curve=curve, valid=score
    )
    again = refit(fit, dated_fold, metric, keep_rare_levels=keep)
    np.testing.assert_array_equal(again.valid, fitted.valid)


@pytest.mark.parametrize("ranks", [False, True], ids=["format 1", "format 2"])
def test_a_checkpoint_resumes_with_the_encoding_that_it_was_made_with(dated_fold, ranks):
    family, steps = find_family("xgboost"), []
    fold = replace(dated_fold, keep_rare_levels=True, rank_large_numbers=ranks)

    def on_step(step):
        steps.append((step.checkpoint(), step.best_score))
        return True

    family.fit(FitJob(PARAMS, fold, find_metric("rmse")), on_step)
    checkpoint = steps[0][0] | ({RANKS_MARKER: b"true"} if ranks else {})
    fit, sent = Fit(number=0, family="xgboost", kind="search", params=PARAMS, seed=0), []
    resumed = {"checkpoint": checkpoint, "keep_rare_levels": True, "save_seconds": 0}
    run_fit(FitTask(0, fit, family, "rmse", **resumed), dated_fold, "cpu", sent.append)
    assert sent[-1].fit.valid == pytest.approx(steps[-1][1], rel=1e-6)
    later = next(update.fit.checkpoint for update in sent if update.fit.checkpoint)
    assert (RANKS_MARKER in later.files) == ranks
