"""`--teacher` in whole runs: it teaches, never ships, and is imported only when it is named."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import danetune
from danetune.families.outside import source
from danetune.features.fold import Fold
from danetune.report.summary import failures
from danetune.runs.folder import resumed_settings
from danetune.selection import blending
from danetune.settings import make_settings
from support import scheduled_runs
from support.chance import above_chance, shuffled_frame
from support.commands import rows_of, run
from support.runs import command, mixed_frame, saved
from support.scheduled_runs import SMALL, scheduled_run
from support.simulated_cluster import simulated_cluster

TREES = "sklearn.ensemble:ExtraTreesClassifier"
FOREST = "support.teachers:small_forest"
TINY = {key: value for key, value in SMALL.items() if key.startswith("danet.")} | {
    "danet.epochs": 1
}


def taught(out, table, teacher, **keys):
    return scheduled_run(out, table, teacher=teacher, **{"families": "danet", "set": TINY} | keys)


def teachers_of(board):
    fits = board.journal.fits
    students = (fit for fit in fits.values() if fit.kind == "student")
    return {fits[own.fits[0]].family for student in students for own in student.teachers}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return saved(mixed_frame(), tmp_path_factory.mktemp("taught") / "t.csv")


@pytest.fixture(scope="module")
def board(table):
    return taught(table.parent / "run", table, TREES, keep_training_data=True)


def test_it_is_listed_and_teaches_the_student(board, table):
    run_folder = table.parent / "run"
    trials = [row for row in rows_of(run_folder / "trials.csv") if row["family"] == "teacher"]
    assert [(row["status"], row["estimator"]) for row in trials] == [("complete", TREES)]
    (listed,) = (
        row for row in rows_of(run_folder / "leaderboard.csv") if row["model"] == "teacher"
    )
    assert (listed["ships"].lower(), float(listed["test"]) > 0.85) == ("false", True)
    assert "teacher" in teachers_of(board)
    assert (
        f"The teacher is {TREES}, and is never shipped"
        in (run_folder / "leaderboard.md").read_text()
    )


def test_it_never_ships_even_with_keep_training_data(board, table, tmp_path, capfd):
    run_folder, trial = table.parent / "run", board.teachers()[0].fit.number
    manifests = [json.loads(path.read_text()) for path in run_folder.glob("models/*/manifest.json")]
    assert {member["predictor"] for own in manifests for member in own["members"]} == {"danet"}
    said = command(capfd, "export", run_folder, "--trial", trial, "--out", tmp_path / "out")
    assert (said.status, "never saved" in said.err) == (2, True)
    with pytest.raises(danetune.InputError, match="never saved"):
        danetune.Run(run_folder, teacher=TREES).load("teacher").save(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_records_alone_import_nothing(board, table, tmp_path, monkeypatch, capfd):
    copy = shutil.copytree(table.parent / "run", tmp_path / "run")
    for path in [copy / "run.json", *copy.glob("records/*.json")]:
        path.write_text(path.read_text().replace(TREES, "planted:Model"))
    (tmp_path / "planted.py").write_text("open(__file__ + '.imported', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(source, "_NAMED", {})
    opened, trial = danetune.Run(copy), board.teachers()[0].fit.number
    assert "teacher" in list(opened.leaderboard.model)
    assert command(capfd, "report", copy).status == 0
    assert len(opened.load().predict(table)) == 600
    for load in (
        lambda: opened.load("teacher"),
        lambda: opened.load(trial),
        lambda: opened.refit(trial),
    ):
        with pytest.raises(danetune.InputError, match="imported only when you name it"):
            load()
    for flags in ([], ["--teacher", TREES]):
        said = command(capfd, "resume", copy, "--trials", 9, *flags)
        assert (said.status, "--teacher planted:Model" in said.err) == (2, True)
    assert not (tmp_path / "planted.py.imported").exists()
    assert resumed_settings(str(copy), {"teacher": "planted:Model"}).teacher == "planted:Model"


def test_python_may_give_the_class_itself():
    settings = make_settings({"table": "t", "target": "y", "teacher": ExtraTreesClassifier})
    assert settings.teacher == "sklearn.ensemble._forest:ExtraTreesClassifier"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--teacher ExtraTrees", "as MODULE:CLASS, such as sklearn.ensemble:"),
        ("--teacher sklern:Tree", "cannot be imported (ModuleNotFoundError"),
        ("--teacher sklearn.ensemble:ExtraTreeClassifier", "Did you mean 'ExtraTreesClassifier'?"),
        ("--teacher support.teachers:NOT_A_CLASS", "must be a class, or a function"),
        ("--teacher sklearn.ensemble:VotingClassifier", "It is called with no arguments."),
        ("--teacher sklearn.preprocessing:StandardScaler", "is not a scikit-learn style estimator"),
        ("--teacher sklearn.svm:LinearSVC", "has no predict_proba"),
        ("--teacher sklearn.linear_model:Ridge", "Name a classifier with predict_proba."),
        (f"--teacher {TREES} --target x", "Name a regressor."),
        (f"--teacher {TREES} --set teacher.rows=5", "Did you mean 'max_rows'?"),
        ("--families teacher", "is added by --teacher"),
    ],
)
def test_bad_input(table, tmp_path, monkeypatch, capfd, flags, message):
    monkeypatch.setitem(sys.modules, "danetune.cluster.ray_init", None)
    out = tmp_path / "run"
    said = command(
        capfd, "tune", table, "--target", "label", "--trials", 2, "--out", out, *flags.split()
    )
    assert (said.status, said.err.count("\n"), out.exists()) == (2, 1, False)
    assert message in said.err


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Failing", "could not fit 360 rows (ValueError: no licence)"),
        ("Exiting", "(SystemExit: 3)"),
        ("Hanging", "did not fit 360 rows within 0.05 s"),
        ("Blank", "gave NaN"),
        ("OneColumn", "gave an array of shape (180,), not (180, 2)"),
    ],
)
def test_one_that_fails_is_named_once_and_the_run_goes_on(
    table, tmp_path, monkeypatch, name, cause
):
    honest = scheduled_runs.run_fit

    def without_traces(task, fold, device, send):
        honest(task, fold, device, lambda update: send(replace(update, trace="")))

    monkeypatch.setattr(scheduled_runs, "run_fit", without_traces)
    limits = {"lightgbm.rounds": 5, "teacher.timeout": 0.05 if name == "Hanging" else 60}
    keys = {"families": "lightgbm", "trials": 6, "refine": False, "set": limits}
    board = taught(tmp_path, table, f"support.teachers:{name}", **keys)
    (message,) = failures(board.journal)
    assert message.startswith("1 teacher trial failed")
    assert f"support.teachers:{name}" in message
    assert cause in message
    assert (tmp_path / "models/best/manifest.json").exists()


def beyond_chance(out, **keys):
    """Whether each AUC lies too many standard errors from 0.5, with shuffled labels."""
    frame = shuffled_frame()
    board = taught(out, frame, FOREST, holdout=0.2, **keys)
    listed = {row["model"]: row for row in rows_of(out / "leaderboard.csv")}
    if "teacher" in teachers_of(board):
        students = (
            fit for fit in board.journal.fits.values() if fit.kind == "student" and fit.model
        )
        listed["student"] = board.leader(max(students, key=lambda fit: fit.valid)).scores
    return above_chance(board, listed)


def test_shuffled_labels_score_no_better_than_chance(tmp_path, monkeypatch):
    # With nothing to learn, the teacher would get a weight in the blend only by luck.
    monkeypatch.setattr(blending, "greedy_weights", lambda own, *_: np.full(len(own), 1 / len(own)))
    found = beyond_chance(tmp_path)
    assert {"danet", "teacher", "student"} <= {name for name, _ in found}
    assert not any(found.values())


def test_a_teacher_that_trained_on_its_validation_rows_would_show(tmp_path, monkeypatch):
    honest = Fold._trains
    monkeypatch.setattr(Fold, "_trains", lambda own, rows: honest(own, rows) | own._validates(rows))
    found = beyond_chance(tmp_path, refine=False)
    assert found["teacher", "valid"]
    assert not found["teacher", "test"]


SCRIPT = """
import sys, danetune, my_parts

class Forest(my_parts.Base):
    pass

table, out, address = sys.argv[1:]
keys = {"families": "lightgbm", "trials": 2, "refine": False, "set": {"lightgbm.rounds": 5}}
keys["metric"] = lambda y_true, y_pred: my_parts.OFFSET + (y_true == y_pred).mean()
danetune.tune(table, "label", teacher=Forest, out=out, address=address, max_concurrent=1, **keys)
"""


@pytest.mark.ray
@pytest.mark.slow
def test_a_scripts_own_class_and_module_reach_a_clusters_workers(table, tmp_path):
    (tmp_path / "my_parts.py").write_text(
        "from sklearn.ensemble import ExtraTreesClassifier as T\nclass Base(T): ...\nOFFSET = -10"
    )
    (tmp_path / "script.py").write_text(SCRIPT)
    with simulated_cluster() as cluster:
        cluster.add(1)
        arguments = [tmp_path / "script.py", table, tmp_path / "run", cluster.address]
        run([sys.executable, *arguments], cluster.environment)
    trials = {row["family"]: row for row in rows_of(tmp_path / "run/trials.csv")}
    assert all(-9.5 < float(row["valid"]) <= -9 for row in trials.values())
    assert (trials["teacher"]["status"], trials["teacher"]["estimator"]) == (
        "complete",
        "__main__:Forest",
    )
