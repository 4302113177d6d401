"""The family of `--teacher`, fit by fit."""

import shutil
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest

from danetune.families import contract
from danetune.families.contract import Deadline, FitJob
from danetune.families.outside import model, teacher_family, train
from danetune.families.outside.estimator import Estimator, TeacherTimeoutError
from danetune.metrics import DEFAULTS, find_metric
from danetune.tables.dataset import ALL_ROWS, LABEL
from support.commands import run, wait_until
from support.fits import valid_rows
from support.tables import mixed_fold

FOREST = "support.teachers:small_forest"


def job_of(name, fold, params=None, **fields):
    metric = find_metric(DEFAULTS[fold.info.target.task]).for_target(fold.info.target)
    return FitJob({"estimator": name, **(params or {})}, fold, metric, **fields)


@pytest.mark.parametrize(
    ("name", "task", "worst"),
    [
        (FOREST, "multiclass", ("accuracy", 0.6)),
        # These two reject NaN, which the table has.
        ("sklearn.linear_model:LogisticRegression", "binary", ("auc", 0.8)),
        ("sklearn.ensemble:GradientBoostingRegressor", "regression", ("r2", 0.7)),
        ("support.teachers:Mean", "regression", ("r2", -0.1)),
    ],
)
def test_it_learns_and_is_fitted_again_from_its_files(tmp_path, name, task, worst):
    family, fold = teacher_family(name), mixed_fold(tmp_path, task)
    fitted = family.fit_to_end(job_of(name, fold))
    assert find_metric(worst[0])(fold.labels(fold.valid_rows()), fitted.valid) > worst[1]
    cached = family.load(fitted.files, fold.info.target, 1)
    assert family.load(fitted.files, fold.info.target, 1).estimator is cached.estimator
    model._CACHE.clear()
    again = family.load(fitted.files, fold.info.target, 1)
    assert again.estimator is not cached.estimator
    np.testing.assert_allclose(again(valid_rows(fold)), fitted.valid, rtol=1e-6)


@pytest.mark.parametrize("refit", [False, True])
def test_timid_probabilities_are_sharpened_and_never_by_rows_that_it_trained_on(tmp_path, refit):
    fold, family = mixed_fold(tmp_path, "multiclass", rows=2000), teacher_family(FOREST)
    job = job_of(FOREST, replace(fold, number=ALL_ROWS if refit else 0), keeps_last=refit)
    predictor = family.load(family.fit_to_end(job).files, fold.info.target, 1)
    rows, labels = pa.concat_tables(fold.test_rows()), fold.labels(fold.test_rows())
    assert 0.3 < predictor.temperature < 1
    raw = replace(predictor, temperature=1.0)
    assert job.metric(labels, predictor(rows)) < job.metric(labels, raw(rows))


def test_a_sample_has_every_class(tmp_path):
    fold = mixed_fold(tmp_path, "multiclass")
    fitted = teacher_family(FOREST).fit_to_end(job_of(FOREST, fold, {"max_rows": 3}))
    assert (fitted.valid.max(axis=0) > 0.3).all()
    assert fitted.facts["notes"][0].startswith("Fitted on a sample of 3 of")


def test_weights_reach_an_estimator_that_takes_them_and_a_class_may_be_absent():
    x, y, weights = np.eye(3), np.array([0, 2, 2]), np.array([6.0, 1, 1])
    teacher_family("support.teachers:Mean"), teacher_family(FOREST)
    (mean := Estimator("support.teachers:Mean", 0, 0, 1)).fit(x, y, weights, 60)
    assert (mean.predict(x, 60)[0], mean.ignores_weights) == (0.5, False)
    (forest := Estimator(FOREST, 3, 0, 1)).fit(x, y, weights, 60)
    assert (list(forest.predict(x, 60).argmax(axis=1)), forest.ignores_weights) == ([0, 2, 2], True)


@pytest.mark.parametrize(("seconds", "whole"), [(6, False), (1000, True)])
def test_a_deadline_decides_the_rows(tmp_path, monkeypatch, seconds, whole):
    """The clock is simulated: a hundred rows take a second."""
    name, now, honest = "support.teachers:Mean", [0.0], Estimator.fit

    def slow(own, x, *rest):
        now[0] += len(x) / 100
        honest(own, x, *rest)

    monkeypatch.setattr(Estimator, "fit", slow)
    monkeypatch.setattr(train, "_FIRST_ROWS", 20)
    for module in (train, contract):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))
    fold, steps = mixed_fold(tmp_path, "regression", rows=2000), []
    family, job = teacher_family(name), job_of(name, fold, deadline=Deadline(seconds))
    family.fit(job, steps.append)
    (step,), total = steps, sum(len(rows[LABEL]) for rows in fold.train_rows())
    assert (step.work == total, step.shortened) == (whole, not whole)
    assert step.work > 200
    assert now[0] <= seconds
    replayed = family.fit_to_end(replace(job, deadline=None, steps=((step.work, 1.0),)))
    np.testing.assert_array_equal(replayed.valid, step.best().valid)


def test_one_that_hangs_is_ended(tmp_path):
    name, fold = "support.teachers:Hanging", mixed_fold(tmp_path, "binary")
    with pytest.raises(TeacherTimeoutError, match=r"within 0\.05 s\. Raise --set teacher"):
        teacher_family(name).fit_to_end(job_of(name, fold, {"timeout": 0.05}))
    wait_until(lambda: "danetune-teacher" not in [own.name for own in threading.enumerate()])


def test_the_users_modules_reach_a_worker_that_lacks_their_folder(
    tmp_path, monkeypatch, environment
):
    (folder := tmp_path / "project/my_parts").mkdir(parents=True)
    (folder / "__init__.py").write_text("from support.teachers import Mean")
    (folder.parent / "my_model.py").write_text("import my_parts\nclass Big(my_parts.Mean): ...")
    (folder.parent / "unrelated.py").write_text("SECRET = 1")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(folder.parent)
    family, fold = teacher_family("my_model:Big"), mixed_fold(tmp_path, "regression")
    fitted = family.fit_to_end(job_of("my_model:Big", fold))
    sent = cloudpickle.dumps((family, fitted.files, fold.info.target))
    assert b"SECRET" not in sent
    (tmp_path / "task").write_bytes(sent)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(folder.parent)
    worker = (
        "import pickle; family, files, target = pickle.load(open('task', 'rb')); "
        "print(family.load(files, target, 1).estimator._fitted.mean)"
    )
    paths = {"PYTHONPATH": ":".join(sys.path[:-1])}
    assert float(run([sys.executable, "-c", worker], environment | paths).stdout) == fitted.valid[0]
