"""An ensemble in `models/best`: as it predicts, and as it is published again and again."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.api.publisher import Publisher
from danetune.bundles.manifest import read_bundle
from danetune.bundles.scorer import Scorer
from danetune.storage import Folder, StorageError
from danetune.worker.fit import FitUpdate
from support.records import journal_of
from support.runs import command, make_run, mixed_frame, saved

TASKS = {"binary": "danet,lightgbm", "multiclass": "lightgbm,xgboost", "regression": "lightgbm"}
ROWS = mixed_frame(12, seed=1)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    made = tmp_path_factory.mktemp("made")
    return {
        task: make_run(made / task, mixed_frame(500, task), families=names, refined=True, folds=3)
        for task, names in TASKS.items()
    }


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs["multiclass"], tmp_path / "run")


def member_folders(bundle):
    return {own["folder"] for own in json.loads((bundle / "manifest.json").read_text())["members"]}


@pytest.mark.parametrize("task", TASKS)
def test_a_moved_bundle_gives_the_leaderboards_test_rows_and_score(runs, tmp_path, capfd, task):
    bundle = shutil.copytree(runs[task] / "models/best", tmp_path / "moved")
    listed = pd.read_csv(runs[task] / "leaderboard.csv").iloc[0]
    assert (listed.model, len(member_folders(bundle)) % 3) == ("ensemble", 0)
    scored = pd.read_parquet(runs[task] / "scored.parquet").query("split == 'test'")
    rows = saved(mixed_frame(500, task).loc[scored.row], tmp_path / "rows.csv")
    figures = "prediction" if task == "regression" else "p_"
    predicted = command(capfd, "predict", bundle, rows).frame().filter(like=figures).astype(float)
    np.testing.assert_allclose(predicted, scored.filter(like=f"best.{figures}"), atol=1e-5)
    evaluated = command(capfd, "evaluate", bundle, rows, "--csv").frame()
    assert float(evaluated[listed.metric][0]) == pytest.approx(listed.test, rel=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_its_reasons_add_up_to_its_prediction(runs, tmp_path, capfd, task):
    rows = saved(ROWS, tmp_path / "rows.csv")
    frame = command(capfd, "predict", runs[task], rows, "--explain", 2).frame()
    total = frame.filter(regex="^(baseline|effect_)").astype(float).sum(axis=1)
    outputs = [float(frame[name][n]) for n, name in enumerate(frame.explained)]
    np.testing.assert_allclose(total, outputs)
    effects, _ = danetune.load(runs[task]).explain(ROWS)
    assert effects.abs().idxmax(axis=1).tolist() == frame.reason_1.tolist()


def test_a_level_that_only_some_folds_saw_is_not_reported_as_unseen(tmp_path, capfd):
    frame = mixed_frame(300)
    # With 4 rows, a level is stored by one of the three folds at least, and seldom by all.
    frame.loc[::5, "colour"] = [f"rare {n % 15}" for n in range(60)]
    run = make_run(tmp_path / "run", frame, refined=True, folds=3, holdout=0)
    encoders = Scorer(*read_bundle(Folder.at(run / "models/best"))).encoders
    assert len({frozenset(own.levels["colour"].to_pylist()) for own in encoders}) == 3
    assert command(capfd, "predict", run, saved(frame, tmp_path / "rows.csv")).err == ""


def test_it_predicts_without_ray_torch_or_onnx(runs, tmp_path):
    best, rows = runs["binary"] / "models/best", saved(ROWS, tmp_path / "rows.csv")
    assert {folder.split("-")[0] for folder in member_folders(best)} == {"danet", "lightgbm"}
    arguments = [sys.executable, "-X", "importtime", "-m", "danetune", "predict", best, rows]
    lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in lines.splitlines()}
    assert imported & {"numpy", "onnx", "ray", "torch", "xgboost"} == {"numpy"}


def replayed(run):
    """A publisher, after each of the run's fits in turn has been added to its records."""
    journal = journal_of(run)
    fits, journal.fits = journal.fits, {}
    shutil.rmtree(run / "models")
    publisher = Publisher(journal.folder, [journal])
    for number, fit in sorted(fits.items()):
        journal.fits[number] = fit
        publisher.notify(FitUpdate(0, fit))
        yield publisher


def test_each_member_is_written_once_and_none_is_left_behind(run, monkeypatch):
    best, written, write = run / "models/best", [], Folder.write

    def recording_write(folder, name, content, **keys):
        written.append(f"{folder.path}/{name}")
        write(folder, name, content, **keys)

    monkeypatch.setattr(Folder, "write", recording_write)
    for publisher in replayed(run):
        before = {str(path) for path in best.glob("*/*")}
        written.clear()
        publisher.publish()
        assert not before.intersection(written)
        manifest, _ = read_bundle(Folder.at(best))
        named = {own.path(name) for own in manifest.members for name in own.files}
        found = {str(path.relative_to(best)) for path in best.rglob("*") if path.is_file()}
        assert found == {*named, "manifest.json", "background.parquet", "summaries.json.gz"}
    journal = publisher.boards[0].journal
    for gone in ({"xgboost"}, {"xgboost", "fold"}):
        journal.fits = {n: f for n, f in journal.fits.items() if not {f.family, f.kind} & gone}
        publisher.notify(FitUpdate(0, journal.fits[0]))
        publisher.publish()
        assert {path.name for path in best.glob("*/")} == member_folders(best) - {None}
    assert member_folders(best) == {None}


def test_a_failed_write_leaves_a_valid_ensemble_and_a_retry_completes_it(run, monkeypatch):
    best, write, failed = run / "models/best", Folder.write, set()
    expected = danetune.load(best).predict_proba(ROWS)

    def fail_once(folder, name, content, **keys):
        if folder.path == str(best) and (name, content) not in failed:
            failed.add((name, content))
            raise StorageError("The disk is full.")
        write(folder, name, content, **keys)

    steps = replayed(run)
    next(steps).publish()
    monkeypatch.setattr(Folder, "write", fail_once)
    for publisher in steps:
        while True:
            try:
                publisher.publish()
                break
            except StorageError:
                read_bundle(Folder.at(best))
    assert len(failed) > 6
    np.testing.assert_array_equal(danetune.load(best).predict_proba(ROWS), expected)


def test_a_missing_member_is_named(run, tmp_path, capfd):
    folder = min(member_folders(run / "models/best"))
    shutil.rmtree(run / "models/best" / folder)
    result = command(capfd, "predict", run / "models/best", saved(ROWS, tmp_path / "rows.csv"))
    assert (result.status, result.out) == (2, "")
    assert f"is damaged: {folder}/" in result.err
