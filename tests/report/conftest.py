"""Runs for the report's tests, each made once. Their names and labels are full of markup."""

import shutil

import pytest

from support.runs import MARKUP, make_run, marked_frame


def _marked(factory, task, **keys):
    out = factory.mktemp(task) / "run"
    return make_run(out, marked_frame(task), MARKUP["target"], name=MARKUP["table"], **keys)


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
