"""What a fit reports, and when."""

import itertools
import math
import time
from types import SimpleNamespace

import pytest

from danetune.families import step_schedule
from danetune.families.contract import Deadline
from danetune.metrics import find_metric
from danetune.runs.findings import Findings
from danetune.runs.journal import FINDINGS
from danetune.runs.records import Fit
from danetune.worker.fit import FitTask, run_fit
from danetune.worker.replay import refit
from support.tables import make_fold, mixed_columns


@pytest.fixture
def fold(tmp_path):
    columns, _ = mixed_columns()
    return make_fold(tmp_path, columns, columns["x"], "regression")


@pytest.fixture
def reports(fold, toys):
    def run(family="toy", kind="search", params=None, **order):
        fit = Fit(number=0, family=family, kind=kind, params=params or {}, seed=0)
        sent = []
        run_fit(FitTask(0, fit, toys[family], "rmse", **order), fold, "cpu", sent.append)
        return sent

    return run


def test_a_model_is_handed_over_with_each_rung_and_at_the_end(reports):
    first, *rungs, last = reports()
    assert (first.fit.status, first.files) == ("running", {})
    assert [len(report.fit.rungs) for report in rungs] == [1, 2]
    for report in [*rungs, last]:
        model = report.fit.model
        assert model.valid == report.fit.valid
        assert {f"{model.key}/{name}" for name in model.files} < report.files.keys()
    assert (last.fit.status, len(last.fit.curve)) == ("complete", 9)
    assert math.isfinite(last.fit.model.test)


def test_a_model_that_would_not_be_kept_is_not_sent(reports):
    sent = reports(keep_threshold=0.0)
    assert not any(report.files for report in sent)
    assert sent[-1].fit.valid > 0


def findings(report):
    return Findings.model_validate_json(report.files[f"{report.fit.model.key}/{FINDINGS}"])


def test_only_a_model_that_leads_its_family_is_analysed_and_only_at_its_end(reports):
    *_, rung, last = reports()
    assert findings(rung).analysis is None
    losses = findings(last).analysis.importance.losses
    assert [name for name, loss in losses.items() if loss] == ["x"]
    assert findings(reports(best_loss=0.0)[-1]).analysis is None


def test_a_long_fit_is_analysed_once_on_its_way(reports):
    works = [findings(report).analysis.work for report in reports(save_seconds=0) if report.files]
    assert set(works[:-1]) == {1}
    assert works[-1] == 9


def test_no_analysis_is_begun_after_the_budget(reports):
    last = reports(seconds=100, ends_at=time.time() - 1)[-1]
    assert findings(last).analysis is None


def test_a_fit_that_ends_in_one_step_has_a_score_for_every_rung(reports):
    fit = reports(params={"units": 1})[-1].fit
    assert fit.rungs == (fit.valid, fit.valid)


def test_checkpoints_come_as_often_as_asked_and_go_at_the_end(reports):
    assert not any(report.fit.checkpoint for report in reports())
    *running, last = reports(save_seconds=0)
    saved = next(report for report in running if report.fit.checkpoint)
    assert f"{saved.fit.checkpoint.key}/place" in saved.files
    assert last.fit.checkpoint is None


def test_a_fit_past_its_deadline_still_gives_a_model(reports):
    fit = reports(params={"units": 10**6}, seconds=100, ends_at=time.time())[-1].fit
    assert (fit.status, fit.cause, fit.model.work) == ("stopped", "budget", 1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "ValueError: the toy broke"), ("nan", "DivergedError"), ("memory", "out of memory")],
)
def test_a_failure_is_reported_with_its_cause(reports, fault, cause):
    fit = reports(params={"fault": fault})[-1].fit
    assert fit.status == "failed"
    assert fit.cause.startswith(cause)


@pytest.mark.parametrize("stall", [math.inf, 20])
@pytest.mark.parametrize(
    ("family", "params"),
    [("danet", {"depth": 2, "epochs": 50, "learning_rate": 0.002}), ("xgboost", {"rounds": 400})],
)
def test_a_fit_that_a_deadline_shaped_is_refitted_to_its_score(
    reports, fold, monkeypatch, family, params, stall
):
    # Each look at the clock takes a tenth of a second, and the machine may stall at one of them.
    looks = (look / 10 + 100 * (look >= stall) for look in itertools.count())
    clock = SimpleNamespace(monotonic=lambda: next(looks))
    monkeypatch.setattr(step_schedule, "time", clock)
    monkeypatch.setattr(Deadline, "left", lambda _: 8 - clock.monotonic())
    sent, metric = reports(family, params=params, seconds=8, ends_at=math.inf), find_metric("rmse")
    assert (sent[-1].fit.status, sent[-1].fit.cause) == ("stopped", "budget")
    assert sent[-1].fit.valid == sent[-1].fit.curve[-1].score, (
        "the last step must be the one tested"
    )
    labels = fold.labels(fold.valid_rows())
    # As it ended, and as it would have stood had ASHA stopped it.
    for fit in {report.fit.valid: report.fit for report in sent if report.fit.valid}.values():
        assert metric(labels, refit(fit, fold, metric).valid) == pytest.approx(fit.valid, rel=1e-6)
