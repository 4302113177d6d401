"""Claiming a run folder, writing its records, and going on with it."""

import json
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import danetune
from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.errors import InputError
from danetune.runs.folder import choose_folder, claim, resumed_settings
from danetune.runs.heartbeat import HEARTBEAT
from danetune.runs.journal import Journal
from danetune.runs.records import Fit, Stored, StoredModel
from danetune.settings import make_settings
from danetune.storage import Folder
from support.commands import write_line
from support.runs import make_run
from support.with_toys import TOYS


@pytest.fixture
def job_keys(tmp_path, line, toys):
    keys = {"table": line, "target": "y", "families": "toy", "search_spaces": TOYS}
    return keys | {"out": tmp_path / "run"}


def prepared(settings):
    return [prepare_table(table, settings, choose_families(settings)) for table in settings.tables]


def begin(keys, seconds=0, status="stopped"):
    settings = make_settings(keys)
    tables = [(table.dataset, table.problem.metric.name) for table in prepared(settings)]
    with claim(choose_folder(settings), resume=settings.resume) as job:
        job.verify(settings, tables)
        job.open(settings, tables)
        job.note(seconds, status)
    return job


def commit(journal, number, valid, family="toy", status="complete"):
    key = f"key{number}"
    model = StoredModel(key=key, files=("m",), work=1, valid=valid, bytes=1, rows_per_second=1)
    fit = Fit(number=number, family=family, params={"quality": valid}, seed=0, model=model)
    journal.commit(fit.replace(status=status, valid=valid), {f"{key}/m": b"model"})


def test_a_run_is_never_overwritten(job_keys, tmp_path):
    begin(job_keys)
    with pytest.raises(InputError, match="already holds a run"):
        begin(job_keys)
    with pytest.raises(InputError, match="is not empty"):
        begin(job_keys | {"out": tmp_path})
    with pytest.raises(InputError, match="is a file"):
        begin(job_keys | {"out": job_keys["table"]})


def test_a_run_that_is_being_written_is_refused(job_keys):
    folder = begin(job_keys).folder
    with claim(folder, resume=True), pytest.raises(InputError, match="Another process"):
        begin(job_keys | {"resume": True})


def test_folders_are_new_dated_and_outside_rays_copy(job_keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    first, second = (begin(job_keys | {"out": None}).folder for _ in range(2))
    assert first.location.startswith("runs/")
    assert first.path != second.path
    dated = make_settings(job_keys | {"out": "night/{date}"})
    assert re.fullmatch(r"night/\d{4}-\d\d-\d\d", choose_folder(dated).location)
    (copy := tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1").mkdir(parents=True)
    monkeypatch.chdir(copy)
    assert choose_folder(dated).path.startswith(f"{tmp_path}/home/danetune/night/")


def test_a_resume_refuses_other_data_and_another_search(job_keys):
    begin(job_keys)
    again = job_keys | {"resume": True}
    assert begin(again | {"cpus_per_trial": 2, "budget": 9}).earlier is not None
    for change, words in [({"seed": 1}, "seed = 0"), ({"metric": "mae"}, "scored by rmse")]:
        with pytest.raises(InputError, match=words):
            begin(again | change)
    with pytest.raises(InputError, match="run with fixed"):
        begin(again | {"fixed": {"toy": {"plain": {}}}})
    with pytest.raises(InputError, match="run with keep_training_data = False"):
        begin(again | {"keep_training_data": True})
    own_set = [{"table": job_keys["table"], "set": {"toy.units": 3}}]
    with pytest.raises(InputError, match="run with set"):
        begin(again | {"table": None, "tables": own_set})
    write_line(job_keys["table"], seed=1)
    with pytest.raises(InputError, match="has changed since"):
        begin(again)


@pytest.mark.parametrize(
    ("status", "changes", "limits"),
    [
        ("stopped", {}, (100, 10)),
        ("stopped", {"budget": "1m"}, (100.5, 10)),
        ("stopped", {"trials": 20}, (100, 20)),
        ("finished", {"budget": "1m"}, (100.5, None)),
        ("finished", {"trials": 20}, (None, 20)),
    ],
)
def test_a_resume_goes_on_to_the_limits_given(job_keys, status, changes, limits):
    run = begin(job_keys | {"budget": 100, "trials": 10}, seconds=40.5, status=status).folder
    settings = resumed_settings(run.location, changes)
    assert (settings.seconds, settings.trials) == limits


def test_a_newer_run_is_refused_by_its_version(job_keys):
    path = job_keys["out"] / "run.json"
    folder = begin(job_keys).folder
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        Journal(folder)


def test_five_hundred_trials_keep_each_familys_best_few(job_keys, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    (journal,) = begin(job_keys).journals
    store, scores = journal.folder / "store", np.random.default_rng(0).random(500)
    commit(journal, 500, 9.0, family="cputoy")
    commit(journal, 501, -1.0, status="failed")
    checkpoint = Stored(key="saved", files=("c",), work=1)
    running = Fit(number=502, family="toy", params={}, seed=0, checkpoint=checkpoint)
    journal.commit(running, {"saved/c": b"state"})
    for number, score in enumerate(scores):
        commit(journal, number, score)
        journal.tidy()
        assert len(store.names()) <= 5
    assert set(store.names()) == {"saved", "key500", *(f"key{n}" for n in scores.argsort()[:3])}
    assert Journal(Folder.at(job_keys["out"])).fits == journal.fits


def test_a_warm_start_tries_the_earlier_best_first_on_new_rows(job_keys, tmp_path):
    (journal,) = begin(job_keys).journals
    for number, score in enumerate([0.4, 0.1, 0.3, 0.2]):
        commit(journal, number, score)
    tomorrow = {"table": write_line(tmp_path / "new.csv", seed=1), "set": ["toy.units=5"]}
    (table,) = prepared(make_settings(job_keys | tomorrow | {"warm_start": job_keys["out"]}))
    first = table.problem.spaces[0].portfolio
    assert [params["quality"] for params in first] == [0.1, 0.2, 0.3, 0.6]
    assert {params["units"] for params in first} == {5}


def test_a_job_of_several_tables_is_resumed_as_a_whole(job_keys, tmp_path):
    tables = []
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
        tables.append({"table": write_line(tmp_path / name / "train.csv")})
    job = begin(job_keys | {"table": None, "tables": tables})
    assert job.folder.names() == [".lock", "north", "run.json", "south"]
    assert len(resumed_settings(job.folder.location, {}).tables) == 2
    with pytest.raises(InputError, match="one table of a job"):
        begin(job_keys | {"out": job_keys["out"] / "north", "resume": True})


def test_resuming_a_finished_run_says_how_to_extend_it(tmp_path, line, capsys):
    run = make_run(tmp_path / "run", line, "y", families="xgboost")
    danetune.resume(run)
    assert "resume it with --budget or --trials" in capsys.readouterr().out


KILLED = """
import os, sys
from danetune.runs.folder import claim
from danetune.runs.heartbeat import HEARTBEAT
from danetune.storage import Folder
with claim(Folder.at(sys.argv[1]), resume=True) as run, run.counting_seconds(lambda: 7.0):
    while not run.folder.has(HEARTBEAT):
        pass
    os._exit(9)
"""


def test_a_killed_command_still_uses_its_seconds(job_keys):
    run = begin(job_keys | {"budget": 60}, seconds=10).folder
    assert subprocess.run([sys.executable, "-c", KILLED, run.path]).returncode == 9
    # The last heartbeat also counts the second after it.
    assert resumed_settings(run.location, {"budget": 5}).budget == 10 + 7 + 1 + 5
    with claim(run, resume=True) as refused, refused.counting_seconds(lambda: 30.0):
        time.sleep(1.2)
    with claim(run, resume=True) as job, job.counting_seconds(lambda: 2.0):
        assert job.spent == 18
        job.journals.append(Journal(run))
        job.note(2.0, "finished")
    assert (Journal(run).info.seconds, run.has(HEARTBEAT)) == (20, False)
