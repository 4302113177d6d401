"""Whole retrained runs of small fits, in this process."""

import json
import shutil
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.api.retraining import retraining
from danetune.errors import InputError
from danetune.report.chapters.reproduce import commands
from danetune.runs.folder import resumed_settings
from danetune.runs.journal import Journal
from danetune.search.plan import origin_of
from danetune.storage import Folder
from support.goals import claims
from support.make_fixture import FIXTURES, every_kind, sales
from support.runs import command, make_run, mixed_frame, saved
from support.scheduled_runs import SMALL, scheduled_retrain, scheduled_run

BOOSTER = {"families": "lightgbm", "set": {"lightgbm.rounds": 10}}
BRIEF = SMALL | {"danet.epochs": 1}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def codes(board):
    return {caution.code for caution in board.journal.table.cautions}


def refusal(run, table="new.csv", **keys):
    with pytest.raises(InputError) as raised:
        retraining(str(run), table, keys)
    return str(raised.value)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("retrained")


@pytest.fixture(scope="module")
def old(folder):
    return scheduled_run(folder / "old", mixed_frame(), trials=3, set=BRIEF)


@pytest.fixture(scope="module")
def next_month(folder, old):
    """On other rows, among which a feature has gone blank and another has new levels."""
    frame = mixed_frame(500, seed=1).assign(noise=np.nan).replace({"s3": "s77"})
    table = saved(frame, folder / "next.csv")
    return scheduled_retrain(folder / "old", table, folder / "next", seed=3)


def test_the_same_rows_give_the_same_danet_and_leave_the_old_run_as_it_was(folder, old):
    before = contents(folder / "old")
    new = scheduled_retrain(folder / "old", mixed_frame(), folder / "same")
    assert contents(folder / "old") == before
    fits = new.journal.fits.values()
    assert {fit.kind for fit in fits} == {"fixed", "fold", "student", "refit"}
    assert all(fit.valid == old.journal.fits[fit.repeats].valid for fit in fits)
    assert new.models()["danet"].scores == old.models()["danet"].scores
    assert new.models()["best"].scores["test"] == pytest.approx(
        old.models()["best"].scores["test"], abs=0.005
    )
    assert "reused_rows" not in codes(new)
    weights = {bag.base.number: weight for bag, weight in old.ensemble().blend}
    assert new.journal.origin.search.weights == weights


def test_the_new_models_serve_the_old_callers(folder, next_month):
    rows = mixed_frame(200, seed=5).replace({"s3": "s77"})
    for name in ("best", "danet"):
        model = danetune.load(folder / "next/models" / name)
        assert list(model.classes_) == ["churned", "stayed"]
        assert (model.predict(rows) == rows.label).mean() > 0.7


def test_the_results_say_where_the_configurations_came_from(folder, next_month, capfd):
    assert command(capfd, "report", folder / "next").status == 0
    for name in ("report.html", "leaderboard.md"):
        text = (folder / "next" / name).read_text().replace("\\", "")
        assert f"Its configurations are those that {folder / 'old'} delivered" in text
        assert "the scores may be a little too good" in text
        assert "no part in model selection" not in text
        assert "no part in choosing it" not in text
    (block,) = commands(next_month.journal.info.settings)
    assert block.lines == [
        f"danetune retrain {folder / 'old'} {folder / 'next.csv'} --holdout 0.1 --seed 3"
    ]


def test_any_trial_of_it_can_be_fitted_again(folder, next_month):
    run, rows = danetune.Run(folder / "next"), mixed_frame(20).replace({"s3": "s77"})
    trial = next(fit.number for fit in next_month.journal.trials if fit.family == "lightgbm")
    assert (run.refit(trial).predict(rows) == run.load(trial).predict(rows)).mean() > 0.9


def test_it_resumes_and_is_retrained_with_the_old_run_gone(folder, next_month, tmp_path):
    shutil.copytree(folder / "old", tmp_path / "old")
    arguments = tmp_path / "old", folder / "next.csv", tmp_path / "new"
    assert len(scheduled_retrain(*arguments, seed=3, fits=3).journal.fits) == 3
    shutil.rmtree(tmp_path / "old")
    resumed = scheduled_retrain(*arguments, resume=True)
    assert resumed.models()["best"].scores == next_month.models()["best"].scores
    assert origin_of(resumed.journal).search == resumed.journal.origin.search
    assert resumed.journal.origin.search.plan == next_month.journal.origin.search.plan
    assert resumed_settings(str(tmp_path / "new"), {}).seconds is None
    with pytest.raises(InputError, match="has no search to extend"):
        resumed_settings(str(tmp_path / "new"), {"trials": 9})


def test_lengths_that_the_clock_set_become_work(folder, old, tmp_path):
    journal = Journal(Folder.at(shutil.copytree(folder / "old", tmp_path / "old")))
    for fit in list(journal.fits.values()):
        journal.commit(fit.replace(status="stopped", cause="budget", allowed=0.02), {})
    for planned in origin_of(journal).search.plan:
        fit, spec = journal.fits[planned.number], planned.spec
        if fit.kind != "refit" or fit.teachers:
            assert spec.work == fit.curve[-1].work
        assert bool(spec.augmented) == bool(fit.teachers)


def test_settings_are_kept_but_not_files_or_ways_of_reading(tmp_path):
    frame = claims(300).assign(weight=2.0, other=np.arange(300) % 9, firm=np.arange(300) // 3)
    frame.to_csv(table := tmp_path / "old.csv", index=False, sep=";", decimal=",")
    goals = {"quantiles": "0.1,0.9", "exposure": "years", "monotone": "x=+", "weight": "weight"}
    goals |= {"ignore": "other", "group": "firm", "keep_training_data": True, "seed": 5}
    files = {"valid": table, "test": table, "holdout": 0, "separator": ";", "decimal": ","}
    run = make_run(tmp_path / "old", table, "y", budget=60, **goals | files | BOOSTER)
    new = scheduled_retrain(run, saved(frame, tmp_path / "new.csv"), tmp_path / "new")
    before, after = Journal(Folder.at(run)).info.settings, new.journal.info.settings
    changed = {key for key, value in before.tables[0] if getattr(after.tables[0], key) != value}
    assert changed == {"table", *files}
    assert (after.seed, after.keep_training_data, after.seconds) == (5, True, None)
    assert new.journal.table.test_rows == 30
    assert danetune.load(tmp_path / "new").predict_quantiles(frame).shape == (300, 2)


def test_members_are_refitted_once_there_is_no_valid_file(tmp_path):
    run = make_run(tmp_path / "old", mixed_frame(), valid=mixed_frame(seed=1), **BOOSTER)
    assert scheduled_retrain(run, mixed_frame(), tmp_path / "new").models()["best"].refitted


def test_test_rows_that_are_later_than_the_search_or_given_have_no_caution(tmp_path):
    run = make_run(tmp_path / "old", sales(300, 0), time="day", **BOOSTER)
    later = pd.concat([sales(300, 0), sales(100, 1)])
    assert "reused_rows" not in codes(scheduled_retrain(run, later, tmp_path / "a", fits=0))
    earlier = sales(300, 0)[:250]
    assert "reused_rows" in codes(scheduled_retrain(run, earlier, tmp_path / "b", fits=0))
    given = scheduled_retrain(run, earlier, tmp_path / "c", fits=0, test=sales(50, 1))
    assert "reused_rows" not in codes(given)


def test_a_run_of_format_1_gives_one_that_holds_no_rows(tmp_path):
    with tarfile.open(FIXTURES / "run1-bundle1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    info = json.loads((tmp_path / "run/run.json").read_text())
    # As if it had the default families, and had not asked for those that hold rows.
    info["settings"]["families"] = []
    (tmp_path / "run/run.json").write_text(json.dumps(info))
    new = scheduled_retrain(tmp_path / "run", every_kind(400, 0), tmp_path / "new")
    written = b"".join(contents(tmp_path / "new").values())
    assert info["table"]["features"]["background"].encode() not in written
    assert new.journal.info.format_version == 2
    assert {"best", "danet"} <= new.models().keys()
    assert "kernel" in {entry.name for entry in new.teachers()} - new.models().keys()
    rows = tmp_path / "rows.csv"
    before, after = (danetune.load(tmp_path / run).predict_proba(rows) for run in ("run", "new"))
    assert np.abs(before - after).mean() < 0.15


def test_a_sweep_gives_its_best_cell(tmp_path):
    small = {"depth": "2,4", "width": 2, "set": {"danet.epochs": 1}}
    run = make_run(tmp_path / "old", mixed_frame(200), families="danet", sweep=True, **small)
    new = scheduled_retrain(run, mixed_frame(200), tmp_path / "new")
    (fit,) = new.journal.fits.values()
    best = json.loads((run / "models/danet/manifest.json").read_text())["members"][0]
    assert fit.params == best["params"]
    assert sorted(new.models()) == ["best", "danet"]


def test_the_danet_is_narrowed_when_more_levels_would_break_the_bound(tmp_path):
    def size(run):
        return sum(map(len, contents(run / "models/danet").values()))

    keys = {"families": "danet", "trials": 1, "refine": False, "set": {"danet.epochs": 1}}
    scheduled_run(tmp_path / "old", mixed_frame(300), **keys)
    bound = size(tmp_path / "old") + 1000
    more = mixed_frame(1500).assign(shop=[f"shop number {n % 150}" for n in range(1500)])
    scheduled_retrain(tmp_path / "old", more, tmp_path / "free")
    new = scheduled_retrain(tmp_path / "old", more, tmp_path / "new", max_size=f"{bound}B")
    assert size(tmp_path / "new") <= bound < size(tmp_path / "free")
    assert new.models()["danet"].fit.narrowed_from
    assert retraining(str(tmp_path / "new"), more, {})[0].max_size == bound
    assert retraining(str(tmp_path / "new"), more, {"max_size": "none"})[0].max_size is None


def test_one_table_of_a_job_is_retrained_and_the_job_is_not(tmp_path):
    tables = [{"table": mixed_frame(200), "name": name} for name in "ab"]
    job = make_run(tmp_path / "job", tables=tables, **BOOSTER)
    assert "has several tables. Name one" in refusal(job)
    assert scheduled_retrain(job / "b", mixed_frame(200), tmp_path / "new").entries()


def test_a_bundle_or_a_changed_setting_is_refused(folder, old, tmp_path):
    run = folder / "old"
    assert f"Give its run, {run}." in refusal(run / "models/danet")
    bare = shutil.copytree(run / "models/danet", tmp_path / "model")
    assert "is a model, and has no record of how it was trained" in refusal(bare)
    assert "takes no 'target'" in refusal(run, target="x")
    assert "Did you mean 'budget'" in refusal(run, budgte=5)
    assert "was scored by auc, not f1" in refusal(run, metric="f1")
    for out in (run, run / "inside"):
        assert "Give an --out outside it" in refusal(run, out=out, resume=True)


def test_a_search_and_a_retrained_run_do_not_continue_each_other(folder, next_month):
    with pytest.raises(InputError, match="was run by `danetune retrain`"):
        danetune.tune(mixed_frame(), "label", out=folder / "next", resume=True)
    with pytest.raises(InputError, match="was run by `danetune tune`"):
        danetune.retrain(folder / "next", mixed_frame(), out=folder / "old", resume=True)


def test_a_users_code_is_imported_only_when_it_is_named_again(tmp_path, monkeypatch):
    own = {"metric": "support.own_metrics:squared_error"}
    own["teacher"] = "support.teachers:small_forest"
    small = {key: value for key, value in BRIEF.items() if key.startswith("danet")}
    keys = {"families": "danet", "set": small, "folds": 2, "positive": "churned"}
    scheduled_run(tmp_path / "old", mixed_frame(300), **keys | own)
    for module in ("support.own_metrics", "support.teachers"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    assert "give it again: --teacher" in refusal(tmp_path / "old", metric=own["metric"])
    assert "give it again, as --metric" in refusal(tmp_path / "old", teacher=own["teacher"])
    retraining(str(tmp_path / "old"), "new.csv", own)
    assert not {"support.own_metrics", "support.teachers"} & sys.modules.keys()
    new = scheduled_retrain(tmp_path / "old", mixed_frame(300, seed=1), tmp_path / "new", **own)
    assert [entry.name for entry in new.teachers()] == ["teacher"]
    assert new.models()["best"].scores["test"] < 0.25
