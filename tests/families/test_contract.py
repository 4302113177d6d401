"""What every family promises. Families are discovered, so a new one is tested as it lands."""

import functools
import itertools
import json
import pickletools
import subprocess
import sys
import tempfile
import zipfile
from io import BytesIO
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from danetune.families import all_families, contract, step_schedule
from danetune.families.contract import Deadline
from danetune.settings import Preset
from danetune.tables.dataset import FOLD, GROUP, TEST, TRAIN, WEIGHT
from support.fits import even_steps, run_fit, shipped_space, valid_rows
from support.tables import make_fold, mixed_columns, mixed_fold, typed

FAMILIES = all_families()
BRIEF, ENOUGH = even_steps(8), even_steps(60, 3)
# Changes to a family's first portfolio entry, for 60 units of work on a few hundred rows.
# With two decision steps and small batches, TabNet's score there varies too much by CPU and seed.
SMALL_TABLE_PARAMS = {"tabnet": {"width": 16, "steps": 1, "min_batches": 2}}
# A constant prediction scores 0.5, 1.1 and 0.
GOOD = {"binary": ("auc", 0.9), "multiclass": ("log_loss", 0.75), "regression": ("r2", 0.75)}


def fit_enough(family, fold, **job):
    return run_fit(family, fold, SMALL_TABLE_PARAMS.get(family.name), steps=ENOUGH, **job)


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.fixture(scope="module")
def fold(family, tmp_path_factory):
    return mixed_fold(tmp_path_factory.mktemp("fold"), family.tasks[0])


@pytest.fixture(
    scope="module",
    params=[(name, task) for name, family in FAMILIES.items() for task in family.tasks],
    ids="-".join,
)
def trained(request, tmp_path_factory):
    name, task = request.param
    fold = mixed_fold(tmp_path_factory.mktemp("trained"), task)
    return fit_enough(FAMILIES[name], fold, metric=GOOD[task][0], keep=True)


def test_it_learns_from_numbers_blanks_and_text(trained):
    loss = trained.job.metric.loss
    assert loss(trained.score) < loss(GOOD[trained.job.fold.info.target.task][1])


def test_steps_end_at_the_whole_plan_and_track_the_best(trained):
    loss, steps = trained.job.metric.loss, trained.steps
    assert trained.taken == ENOUGH
    assert not any(step.shortened for step in steps)
    assert all(loss(step.best_score) <= loss(step.score) for step in steps)
    # The final model replaces a preview, even one that scored better.
    ranked = steps[:-1] if trained.previewed else steps
    assert all(loss(b.best_score) <= loss(a.best_score) for a, b in itertools.pairwise(ranked))
    assert contract.PREVIEW not in trained.fitted.facts
    assert 0 < json.loads(json.dumps(trained.fitted.facts))["best_work"] <= steps[-1].work


def test_the_loaded_model_gives_the_listed_predictions_and_score(trained):
    rows, classes = valid_rows(trained.job.fold), trained.job.fold.info.target.classes
    predicted = trained.predictor()(rows)
    assert predicted.dtype == np.float64
    assert predicted.shape == ((len(rows), len(classes)) if classes else (len(rows),))
    np.testing.assert_allclose(predicted, trained.fitted.valid, rtol=1e-4, atol=1e-4)
    assert trained.loaded_score() == pytest.approx(trained.score, abs=1e-4)
    if classes:
        np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-6)


def test_a_row_scores_the_same_alone_as_in_a_batch_even_with_unseen_levels(trained):
    columns, _ = mixed_columns(8, seed=1)
    columns["shop"] = np.array(["new", "newer", "", *columns["shop"][3:]])
    columns["x"][2:4] = np.nan
    predictor = trained.predictor()
    together = predictor(typed(columns))
    alone = [predictor(typed({k: v[[row]] for k, v in columns.items()})) for row in range(8)]
    assert np.isfinite(together).all()
    np.testing.assert_allclose(np.concatenate(alone), together, rtol=1e-5, atol=1e-6)


def test_no_file_is_a_pickle(trained):
    for files in (trained.fitted.files, trained.checkpoints[0] or {}):
        for content in files.values():
            # torch.save writes a zip with a pickle inside.
            assert not zipfile.is_zipfile(BytesIO(content))
            assert not is_pickle(content)


def is_pickle(content):
    try:
        *_, (_, _, end) = pickletools.genops(content)
    except (ValueError, DeprecationWarning):
        return False
    return end == len(content) - 1


def test_it_reports_early_and_stops_when_told(family, fold):
    (step,) = run_fit(family, fold, until=0).steps
    assert 0 < step.progress <= 2 * contract.RUNGS[0]


def test_an_error_from_the_callback_ends_the_fit(family, fold):
    def interrupt(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        family.fit(run_fit(family, fold, steps=BRIEF).job, interrupt)


def test_an_expired_deadline_still_gives_a_model(family, fold):
    outcome = run_fit(family, fold, deadline=Deadline(0))
    assert outcome.taken == ((1, 1.0),)
    assert outcome.steps[0].shortened
    assert outcome.loaded_score() == pytest.approx(outcome.score, abs=1e-4)


def test_it_meets_a_deadline_and_its_steps_replay_the_fit(family, fold, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(0, 0.02).__next__)
    monkeypatch.setattr(step_schedule, "time", clock)
    monkeypatch.setattr(contract, "time", clock)
    shortened = run_fit(family, fold, deadline=Deadline(1.5, reserve=0.3))
    assert clock.monotonic() < 1.5
    assert shortened.steps[-1].shortened
    assert shortened.steps[-1].progress == 1
    again = run_fit(family, fold, steps=shortened.taken)
    assert (again.taken, again.score) == (shortened.taken, shortened.score)
    assert again.same_as(shortened)


def test_a_seed_reproduces_a_fit_with_or_without_intermediate_exports(family, fold):
    first = run_fit(family, fold, steps=even_steps(12, 3), seed=1)
    assert first.same_as(run_fit(family, fold, steps=first.taken, seed=1, keep=True))
    assert not first.same_as(run_fit(family, fold, steps=first.taken, seed=2))


def test_it_resumes_from_a_checkpoint(trained):
    family, job = trained.family, trained.job
    if (checkpoint := trained.checkpoints[1]) is None:
        pytest.skip("This family gives no checkpoints.")
    same = {"metric": job.metric.name, "checkpoint": checkpoint}
    resumed = fit_enough(family, job.fold, **same)
    assert resumed.taken == ENOUGH[2:]
    assert resumed.score == pytest.approx(trained.score, abs=0.03)
    assert resumed.loaded_score() == pytest.approx(resumed.score, abs=1e-4)
    # One more unit of work could not reach this score from nothing.
    shortened = run_fit(family, job.fold, job.params, deadline=Deadline(0), **same)
    assert job.metric.loss(shortened.score) <= job.metric.loss(trained.steps[1].best_score) + 1e-6


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.refits])
def test_a_refit_does_the_work_given_and_keeps_its_last_step(name, tmp_path):
    """The validation labels are reversed, so a fit that used them would keep its first step."""
    columns, label = mixed_columns()
    held = np.arange(len(label)) % 4 == 0
    roles = {FOLD: np.where(held, 0, TRAIN).astype(np.int8)}
    fold = make_fold(tmp_path, columns, np.where(held, 1 - label, label), roles=roles)
    outcome = run_fit(FAMILIES[name], fold, metric="log_loss", keeps_last=True, work=150)
    assert outcome.taken[-1] == (150, 1)
    assert outcome.fitted.facts["best_work"] == 150
    assert all(step.best_score == step.score for step in outcome.steps)
    assert outcome.loaded_score() == pytest.approx(outcome.score, abs=1e-4)
    assert outcome.score > 1


def test_weights_decide_between_rows_that_disagree(family, tmp_path):
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=600), rng.random(600) < 0.3
    roles = {WEIGHT: np.where(heavy, 50.0, 1.0)}
    fold = make_fold(tmp_path, {"x": x}, (x > 0) == heavy, roles=roles)
    predictor = fit_enough(family, fold, metric="log_loss").predictor()
    low, high = predictor(typed({"x": [-1, 1]}))[:, 1]
    assert low < 0.5 < high


@pytest.mark.parametrize(("task", "absent"), [("multiclass", 0), ("multiclass", 2), ("binary", 1)])
def test_a_class_absent_from_training_keeps_its_column(family, task, absent, tmp_path, capfd):
    columns, label = mixed_columns(1500, task)
    split = np.where((label == absent) | (np.arange(len(label)) % 4 == 0), 0, TRAIN)
    split[np.flatnonzero(label == absent)[1:]] = TEST
    fold = make_fold(tmp_path, columns, label, task, roles={FOLD: split.astype(np.int8)})
    rows = valid_rows(fold)
    predicted = fit_enough(family, fold, metric="brier").predictor()(rows)
    assert predicted.shape[1] == len(fold.info.target.classes)
    np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-6)
    # Columns out of place would get about half of the rows right, or fewer.
    assert (predicted.argmax(axis=1) == label[split == 0]).mean() > 0.7
    assert capfd.readouterr() == ("", "")


def test_a_column_that_is_constant_but_for_two_blanks(family, tmp_path):
    columns, label = mixed_columns()
    columns["seven"] = np.where(np.arange(len(label)) < 2, np.nan, 7)
    assert fit_enough(family, make_fold(tmp_path, columns, label)).score > 0.9


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
def test_a_noise_code_does_not_hide_the_signal(family, grouped, tmp_path):
    """With groups, the code identifies a customer, who has one label and is in only one split."""
    rng = np.random.default_rng(0)
    unit = np.arange(1500) // (5 if grouped else 1)
    x, noise = rng.normal(size=(2, 1500))[:, unit]
    code = unit if grouped else rng.integers(700, size=1500)
    columns = {"x": x + rng.normal(0, 0.3, 1500), "code": code.astype(str)}
    roles = {FOLD: np.where(unit % 3, TRAIN, 0).astype(np.int8)} | (
        {GROUP: unit} if grouped else {}
    )
    label = x + 0.5 * noise > 0
    outcome = fit_enough(family, make_fold(tmp_path, columns, label, roles=roles))
    # The last step's score too, because the best could be from before the code was learned.
    assert outcome.score > 0.85
    assert outcome.steps[-1].score > 0.8


def test_a_gpu_that_cannot_be_used_fails_the_fit(family, fold):
    with pytest.raises(Exception, match=r"(?i)cuda|gpu|nvidia"):
        run_fit(family, fold, steps=BRIEF, device="cuda:99")


def test_it_prints_nothing_and_leaves_no_file(family, fold, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run_fit(family, fold, steps=BRIEF, keep=True).loaded_score()
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_importing_the_families_imports_no_learner():
    script = "import sys, danetune.families as f; f.all_families(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"ray", "torch", "sklearn", *FAMILIES}.intersection(imported)


def test_memory_is_estimated_and_does_not_fall_with_the_rows(family, fold):
    params = shipped_space(family, fold).portfolio[0]
    larger = fold.info.model_copy(update={"train_rows": 1_000_000})
    assert 0 < family.memory(params, fold.info) <= family.memory(params, larger)


@pytest.fixture(scope="module")
def varied_fold(tmp_path_factory):
    """Categories of few, some and many levels, rare ones too, and a pair that acts together."""
    columns, value = mixed_columns(1000, "regression")
    rng = np.random.default_rng(1)
    town, size = np.minimum(rng.geometric(0.05, 1000), 60), rng.integers(8, size=1000)
    value += 400 * (town % 2) + 300 * ((size % 2 == 0) == (columns["colour"] == "red"))
    columns |= {"town": town.astype(str), "size": size.astype(str)}
    return make_fold(tmp_path_factory.mktemp("varied"), columns, value > np.median(value))


@pytest.mark.parametrize("preset", get_args(Preset))
def test_each_searched_dimension_changes_predictions(family, preset, varied_fold):
    space = shipped_space(family, varied_fold, preset)
    # Cheapest first. A dimension that sets the amount of work has an effect only if no steps are
    # given, and a penalty on a hard mask only once it has moved a weight across the threshold.
    jobs = [{"steps": ((1, 1.0),)}, {"steps": ((6, 1.0),)}, {"until": 0}, {"steps": ((40, 1.0),)}]

    @functools.cache
    def fit(params, **job):
        return run_fit(family, varied_fold, dict(params), metric="log_loss", **job)

    def changes(name, dimension, **job):
        base = dict(space.portfolio[0]) | dimension.when
        values = dimension.ends
        if base.get(name) in values:
            values = sorted(values, key=lambda value: value != base[name])
        fits = (fit(frozenset((base | {name: value}).items()), **job) for value in values)
        first = next(fits)
        return any(not first.same_as(other) for other in fits)

    ignored = [
        name
        for name, dimension in space.dimensions.items()
        if len(dimension.ends) > 1
        and not (family.params.model_fields[name].json_schema_extra or {}).get("speed_only")
        and not any(changes(name, dimension, **job) for job in jobs)
    ]
    assert not ignored
