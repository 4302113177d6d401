"""Teachers teach the student, and the other follow-up fits go to the models that ship."""

import json
import shutil
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.api.clock import Clock
from danetune.api.prepare import search_options
from danetune.api.recorder import Recorder
from danetune.report.terminal import Terminal
from danetune.runs.folder import claim
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.scheduler import Scheduler
from danetune.settings import make_settings
from danetune.storage import Folder
from danetune.worker.fit import run_fit
from support import scheduled_runs
from support.records import page_of
from support.runs import mixed_frame
from support.scheduled_runs import scheduled_run
from support.scheduling import ONE_CPU, ended, made_info, made_problem
from support.simulations import node, of, simulated

# Alone, `kernel` takes nearly all the weight.
ERRORS = {"danet": 6.0, "lightgbm": 5.0, "kernel": 0.3}
LEFT_OUT = "default: {first: [{only: {min_rows: 1000000}}]}"


def bagged(fits):
    return Counter(fit.family for fit in of(fits, "fold"))


def teachers_of(fit, fits):
    return [fits[number] for teacher in fit.teachers for number in teacher.fits]


@pytest.mark.parametrize("limits", [{"budget": None, "trials": 3}, {"budget": 60}])
def test_the_models_that_ship_are_bagged_and_the_teacher_still_teaches(limits):
    (fits,) = simulated(errors=ERRORS, teacher_only={"kernel"}, **limits).fits
    assert min(bagged(fits)[family] for family in ("danet", "lightgbm")) >= 4
    assert "kernel" in {fit.family for fit in teachers_of(of(fits, "student")[0], fits)}


def test_if_all_ship_only_the_members_of_their_blend_are_bagged():
    (fits,) = simulated(None, errors=ERRORS, trials=3).fits
    assert bagged(fits) == {"kernel": 4}


@pytest.mark.parametrize(
    ("errors", "table"),
    [(ERRORS, {"train_rows": 20_000}), ({"lightgbm": 5.0, "kernel": 0.3}, {})],
    ids=["no refit", "no student"],
)
def test_a_teacher_gets_no_folds_that_would_teach_nothing(errors, table):
    (fits,) = simulated(None, errors=errors, table=table, teacher_only={"kernel"}, trials=3).fits
    assert (bagged(fits)["kernel"], bagged(fits)["lightgbm"] >= 4) == (0, True)


@pytest.mark.parametrize("table", [{}, {"valid_rows": 500, "repeats": 2}, {"folds": 1}])
def test_a_teacher_is_not_bagged_or_refitted_after_the_last_fit_that_it_teaches(table):
    keys = {"errors": ERRORS, "teacher_only": {"kernel"}, "table": table}
    (fits,) = simulated(40, [node(2)], **keys).fits
    last = of(fits, "refit", "danet")[-1]
    own = [*of(fits, "fold", "kernel"), *of(fits, "refit", "kernel")]
    assert own
    assert all(fit.number < last.number for fit in own)


@pytest.mark.parametrize(
    ("keys", "version", "keeping"),
    [({}, 2, {"kernel"}), ({"keep_training_data": True}, 2, set(ERRORS)), ({}, 1, set(ERRORS))],
)
def test_which_fits_keep_rare_levels(keys, version, keeping):
    settings = make_settings({"table": "t", "target": "y", "trials": 9, "refine": False} | keys)
    problem = made_problem(settings, made_info(train_rows=900))
    options, artifacts = search_options(settings, version), ArtifactCache(lambda *_: {})
    scheduler, found = Scheduler([problem], options, ONE_CPU, None, artifacts, PolicyConfig()), {}
    while task := scheduler.next_task():
        found[task.fit.family] = task.keep_rare_levels
        scheduler.update(0, ended(task))
    assert {family for family in ERRORS if found[family]} == keeping


@pytest.fixture(scope="module")
def spaces(tmp_path_factory):
    """They leave DANet, LightGBM and `kernel` as the default families."""
    folder = tmp_path_factory.mktemp("spaces")
    for family in ("catboost", "xgboost", "tabm"):
        (folder / f"{family}.yaml").write_text(LEFT_OUT)
    return folder


def test_a_default_run_ships_no_teacher_but_lists_and_loads_it(tmp_path, spaces):
    frame = mixed_frame(400, "regression")
    board = scheduled_run(tmp_path, frame, families=(), trials=3, search_spaces=spaces)
    fits = board.journal.fits
    (student,) = of(fits.values(), "student")
    assert "kernel" in {fit.family for fit in teachers_of(student, fits)}
    manifests = {path.parent.name: path for path in tmp_path.glob("models/*/manifest.json")}
    assert set(manifests) == {"best", "danet", "lightgbm"}
    members = json.loads(manifests["best"].read_text())["members"]
    assert "kernel" not in {member["predictor"] for member in members}

    run = danetune.Run(tmp_path)
    listed = run.leaderboard.set_index("model")
    assert list(listed.index[~listed.ships]) == ["kernel", "constant"]
    rows = pd.read_parquet(tmp_path / "scored.parquet").query("split == 'test'")
    predicted = run.load("kernel").predict(frame.iloc[rows.row])
    np.testing.assert_allclose(predicted, rows["kernel.prediction"], rtol=1e-4, atol=1e-5)
    assert np.sqrt(np.mean((predicted - rows.target) ** 2)) == pytest.approx(
        listed.test["kernel"], rel=1e-4
    )
    assert "A kernel model holds training rows" in (tmp_path / "leaderboard.md").read_text()
    assert "models/kernel" not in repr(page_of(board.journal))

    for fit in list(fits.values()):
        if fit.family != "kernel":
            board.journal.commit(fit.ended_as("failed", "broke"), {})
    with claim(Folder.at(tmp_path), resume=True) as job:
        job.journals.append(board.journal)
        recorder = Recorder(job, [[]], Clock(time.monotonic(), None), Terminal())
        recorder.export()
        with pytest.raises(danetune.RunError, match=r"no model to ship\. A kernel model holds"):
            recorder.report(stopped=False)
    with pytest.raises(danetune.InputError, match="no model to ship: only kernel gave a model"):
        run.load()
    assert "There is no model to ship." in (tmp_path / "leaderboard.md").read_text()
    assert "There is no model to ship." in repr(page_of(board.journal))

    changed = board.journal.info.settings.model_copy(update={"keep_training_data": True})
    with (
        claim(Folder.at(tmp_path), resume=True) as job,
        pytest.raises(danetune.InputError, match="keep_training_data = False, which cannot change"),
    ):
        job.verify(changed, [])


def test_a_resume_goes_on_when_the_spaces_no_longer_give_a_recorded_family(tmp_path, spaces):
    narrower = shutil.copytree(spaces, tmp_path / "narrower")
    (narrower / "kernel.yaml").write_text(LEFT_OUT)
    frame, out, keys = mixed_frame(400, "regression"), tmp_path / "run", {"families": ()}
    journal = scheduled_run(out, frame, fits=3, trials=3, search_spaces=spaces, **keys).journal
    (ended_fit,) = of(journal.fits.values(), "search", "kernel")
    journal.commit(ended_fit.spec.numbered(3), {})

    board = scheduled_run(out, frame, trials=7, search_spaces=narrower, **keys)
    fits = board.journal.fits.values()
    assert {fit.status for fit in fits} == {"complete"}
    assert [fit.number for fit in of(fits, "search", "kernel")] == [ended_fit.number, 3]
    assert len(of(fits, "search")) == 7
    assert [entry.name for entry in board.teachers()] == ["kernel"]


def test_an_untrained_fit_is_not_bagged_or_refitted_but_its_family_gets_a_student(
    tmp_path, monkeypatch
):
    def cutting_off(task, fold, device, send):
        def cut(update):
            if (fit := update.fit).number == 0 and fit.ended:
                model = fit.model.model_copy(update={"valid": 0.28})
                fit = fit.replace(model=model, valid=0.28).ended_as("stopped", "budget")
            send(replace(update, fit=fit))

        run_fit(task, fold, device, cut)

    monkeypatch.setattr(scheduled_runs, "run_fit", cutting_off)
    assert scheduled_run(tmp_path, mixed_frame(), fits=2).short_of_time() == ["danet"]
    assert not (tmp_path / "models/danet").exists()
    with pytest.raises(danetune.InputError, match="no model 'danet': it had too little time"):
        danetune.Run(tmp_path).load("danet")
    board = scheduled_run(tmp_path, mixed_frame())
    fits = board.journal.fits
    assert not any(fit.parent == 0 for fit in fits.values())
    assert board.models()["danet"].kind == "student"
    assert {fit.family for fit in teachers_of(board.models()["danet"].fit, fits)} == {"lightgbm"}
