"""A handful of validation rows must not choose an untrained model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import danetune
from danetune.families import find_family
from danetune.metrics import Labels, find_metric
from danetune.runs.records import Fit, ranked
from danetune.selection.bags import find_bags
from danetune.settings import make_settings
from danetune.tables.dataset import FOLD, TRAIN
from danetune.tables.prepare import prepare
from danetune.worker.fit import FitTask
from danetune.worker.fit import run_fit as run_task
from support.fits import run_fit
from support.scheduled_runs import scheduled_run
from support.tables import make_fold


def linear_frame(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    return frame.assign(label=(2 * frame.a + frame.b + 0.7 * rng.logistic(size=rows) > 0) * 1)


def tiny_fold(folder, *, misleading=False, tiny=True):
    """30 rows train and 8 validate. Misleading ones have the wrong labels."""
    frame = linear_frame(38)
    valid = frame.groupby("label").cumcount().to_numpy() < 4
    label = frame.pop("label").to_numpy() ^ (valid & misleading)
    fold = make_fold(folder, dict(frame), label, roles={FOLD: np.where(valid, 0, TRAIN)})
    return replace(fold, info=fold.info.model_copy(update={"tiny_holdout": tiny}))


@pytest.mark.parametrize(
    ("rows", "rare_every", "legacy", "tiny"),
    [(40, 2, False, True), (40, 2, True, False), (700, 2, False, False), (700, 10, False, True)],
)
def test_a_holdout_is_tiny_with_few_rows_or_few_of_a_class(rows, rare_every, legacy, tiny):
    frame = linear_frame(rows).assign(label=np.arange(rows) % rare_every == 0)
    table = make_settings({"table": frame, "target": "label"}).tables[0]
    assert prepare(table, seed=0, task_hint=None, legacy=legacy).info.tiny_holdout == tiny


@pytest.mark.parametrize(("name", "least"), [("danet", 20), ("lightgbm", 1 / 0.08)])
def test_misleading_rows_cannot_end_a_fit_before_it_has_learned(tmp_path, name, least):
    fold = tiny_fold(tmp_path, misleading=True)
    assert run_fit(find_family(name), fold).fitted.facts["best_work"] >= least


def test_the_step_does_not_depend_on_the_metric_but_the_score_does(tmp_path):
    fold, names = tiny_fold(tmp_path), ("auc", "accuracy", "log_loss")
    *others, smooth = (run_fit(find_family("lightgbm"), fold, metric=name) for name in names)
    for outcome in others:
        assert outcome.same_as(smooth)
        assert outcome.score == pytest.approx(outcome.loaded_score())


def updates(fold, kind="search", **fields):
    fit, sent = Fit(number=0, kind=kind, family="lightgbm", seed=0, params={}), []
    fit = fit.replace(params={"rounds": 45, "min_data_in_leaf": 3})
    run_task(FitTask(0, fit, find_family("lightgbm"), "auc", **fields), fold, "cpu", sent.append)
    return [update.fit for update in sent]


def test_asha_compares_log_losses_and_a_trial_that_it_stops_has_no_model(tmp_path):
    *earlier, last = updates(tiny_fold(tmp_path))
    assert any(fit.rungs for fit in earlier)
    assert not any(fit.model for fit in earlier)
    assert -np.log(2) < last.rungs[0] < last.rungs[1] < 0
    assert 0 < last.smooth_loss <= -last.rungs[1]
    assert last.valid == last.model.valid > 0.8


def test_a_model_that_was_saved_early_is_replaced_although_it_scored_better(tmp_path):
    _, early, *_, last = updates(tiny_fold(tmp_path, misleading=True), save_seconds=0)
    assert early.smooth_loss < last.smooth_loss
    assert early.model.facts["best_work"] < 10 <= last.model.facts["best_work"]


def test_a_refit_is_withheld_only_if_it_is_worse_by_more_than_noise(tmp_path):
    def kept(lead, **keys):
        fold = tiny_fold(tmp_path, **keys)
        own = updates(fold, "refit")[-1].valid
        return updates(fold, "refit", parent_score=own + lead)[-1].model is not None

    assert kept(1 / 16)
    assert not kept(1 / 16, tiny=False)
    assert not kept(0.8, misleading=True)


def test_on_40_rows_a_run_delivers_trained_models_chosen_by_log_loss(tmp_path):
    small = {"danet.depth": 2, "danet.width": 2, "danet.features": 32}
    board = scheduled_run(tmp_path / "run", linear_frame(40), seed=2, families="danet", set=small)
    journal, fresh = board.journal, linear_frame(2000, seed=1)
    chances = danetune.Run(tmp_path / "run").load("danet").predict_proba(fresh)[:, 1]
    assert roc_auc_score(fresh.label, chances) > 0.8
    bags = find_bags(journal.fits.values(), journal.metric, journal.table)
    assert [bag.covers(journal.table) for bag in bags if bag.base.is_trial] == [True, True]
    (leader,) = board.leaders()
    assert (leader.fit, leader.refitted) == (bags[0].base, True)
    assert leader.scores["test_low"] < 0.6


def test_a_search_keeps_and_analyses_its_trials_of_lowest_log_loss(tmp_path):
    keys = {"families": "lightgbm", "trials": 8, "refine": False, "set": {}}
    journal = scheduled_run(tmp_path / "run", linear_frame(60), **keys).journal
    lowest = sorted(journal.fits.values(), key=lambda fit: fit.smooth_loss)[:3]
    assert max(fit.number for fit in lowest) > 2
    assert list(journal.kept()) == [fit.number for fit in lowest]
    _, best = ranked(lowest, journal.metric)[0]
    assert journal.findings(best).analysis
    rows = journal.held_out.filter(journal.held_out[FOLD].to_numpy() == 0)
    log_loss = find_metric("log_loss")(Labels.of(rows, 1), journal.predictions(best)["valid"])
    assert lowest[0].smooth_loss == pytest.approx(log_loss)
