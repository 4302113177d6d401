"""Runs for the report's tests, each made once. Their names and labels are full of markup."""

import shutil

import pytest

from support.records import add_trials, journal_of, made_fit, rewrite
from support.runs import MARKUP, make_run, marked_frame, mixed_frame

LONG = "a_very_long_name_" * 5


def _marked(factory, task, **keys):
    out = factory.mktemp(task) / "run"
    run = make_run(out, marked_frame(task), MARKUP["target"], name=MARKUP["table"], **keys)
    # The fits take a second each, in turn, so that the timeline does not depend on the machine.
    journal = journal_of(run)
    for fit in list(journal.fits.values()):
        curve = tuple(point.model_copy(update={"seconds": point.progress}) for point in fit.curve)
        journal.commit(fit.replace(started=1.0 + fit.number, seconds=1.0, curve=curve), {})
    rewrite(journal)
    return run


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    return _marked(tmp_path_factory, "binary", families="danet,lightgbm,xgboost")


@pytest.fixture(scope="session")
def multiclass(tmp_path_factory):
    return _marked(tmp_path_factory, "multiclass", families="danet,lightgbm")


@pytest.fixture(scope="session")
def regression(tmp_path_factory):
    return _marked(tmp_path_factory, "regression", families="danet,lightgbm", holdout=0)


@pytest.fixture(scope="session")
def refined(tmp_path_factory):
    """Fits 0 to 3 are a DANet, its two other folds and its refit. Fits 4 to 7 are LightGBM's."""
    return _marked(tmp_path_factory, "regression", families="danet,lightgbm", refined=True, folds=3)


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    grid = {"depth": "2,4", "width": "1,2", "seeds": 2, "set": {"danet.epochs": 2}}
    return _marked(tmp_path_factory, "binary", families="danet", sweep=True, **grid)


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    tables = [{"name": task, "table": marked_frame(task)} for task in ("binary", "regression")]
    out, families = tmp_path_factory.mktemp("job") / "run", "lightgbm,xgboost"
    return make_run(out, None, MARKUP["target"], tables=tables, families=families)


@pytest.fixture
def copied(binary, tmp_path):
    return shutil.copytree(binary, tmp_path / "run")


@pytest.fixture(scope="session")
def lettered(tmp_path_factory):
    """26 classes, and very long names with no space to break at."""
    frame = mixed_frame(1300, "regression")
    letters = (frame.label.rank(method="first") - 1) // 50
    frame["label"] = [f"{LONG}_{chr(65 + int(n))}_of_the_alphabet" for n in letters]
    frame = frame.rename(columns=lambda name: f"{LONG}_{name}")
    out, keys = tmp_path_factory.mktemp("lettered") / "run", {"set": {"lightgbm.rounds": 3}}
    return make_run(out, frame, f"{LONG}_label", name=LONG, families="danet,lightgbm", **keys)


@pytest.fixture
def running(copied):
    journal = journal_of(copied)
    journal.note(status="running")
    rewrite(add_trials(journal, 60))
    return copied


@pytest.fixture
def failed(copied):
    journal = journal_of(copied)
    journal.note(status="failed")
    journal.fits = {n: made_fit(n, None, steps=0, status="failed", cause=LONG) for n in range(3)}
    rewrite(journal)
    return copied
