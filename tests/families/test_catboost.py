import itertools
import tempfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from danetune.families import contract
from danetune.families.catboost import FAMILY, library
from danetune.families.contract import CONTEXT_BYTES, Deadline
from danetune.tables.dataset import GROUP, TIME
from support.fits import even_steps, run_fit
from support.tables import make_fold, mixed_columns, mixed_fold


@pytest.mark.parametrize("boosting", ["Plain", "Ordered"])
def test_steps_and_checkpoints_give_the_trees_of_an_uninterrupted_fit(boosting, tmp_path):
    fold = mixed_fold(tmp_path, "regression")
    params = {"boosting_type": boosting, "max_ctr_complexity": 4, "one_hot_max_size": 2}
    whole = run_fit(FAMILY, fold, params, steps=((30, 1.0),))
    stepped = run_fit(FAMILY, fold, params, steps=even_steps(30, 3), keep=True)
    resumed = run_fit(
        FAMILY, fold, params, steps=stepped.taken, checkpoint=stepped.checkpoints[0], threads=2
    )
    assert whole.fitted.facts["best_work"] == 30
    for other in (stepped, resumed):
        np.testing.assert_allclose(other.fitted.valid, whole.fitted.valid, rtol=1e-12)


@pytest.mark.parametrize("role", [None, GROUP, TIME])
def test_its_own_statistics_are_not_used_with_a_group_or_time_split(role, tmp_path):
    roles = {role: np.arange(600) // 3} if role else {}
    fold = make_fold(tmp_path, *mixed_columns(), roles=roles)
    outcome = run_fit(FAMILY, fold, steps=even_steps(40))
    has_codes = any(block.role == "code" for block in outcome.predictor().encoder.blocks)
    assert has_codes == (role is None)
    assert outcome.score > 0.9


def test_many_classes_get_shallower_trees_and_our_statistics(tmp_path):
    columns, _ = mixed_columns()
    fold = make_fold(tmp_path, columns, np.arange(600) % 41, "multiclass")
    outcome = run_fit(FAMILY, fold, {"depth": 8}, steps=((2, 1.0),))
    assert outcome.fitted.facts["notes"] == ["Depth was cut to 5, for 41 classes."]
    assert not any(block.role == "code" for block in outcome.predictor().encoder.blocks)


def test_the_model_names_no_scratch_folder(tmp_path):
    files = run_fit(FAMILY, mixed_fold(tmp_path), steps=((2, 1.0),)).fitted.files
    assert f"{tempfile.gettempdir()}/".encode() not in files[library.MODEL_FILE]


@pytest.mark.parametrize("free", [15.5, 8, 4])
def test_a_gpu_fit_gets_its_share_whatever_its_neighbours_hold(free, tmp_path, monkeypatch):
    monkeypatch.setattr(library, "gpu_memory", {"cuda:1": (free * 2**30, 16 * 2**30)}.get)
    job = contract.FitJob({}, mixed_fold(tmp_path), None, device="cuda:1", gpu_share=0.25)
    options = library.gpu_options(job)
    assert (options["task_type"], options["devices"]) == ("GPU", "1")
    assert options["gpu_ram_part"] * free * 2**30 == pytest.approx(4 * 2**30 - CONTEXT_BYTES)
    assert library.gpu_options(replace(job, gpu_share=1.0))["gpu_ram_part"] == 0.95


def test_a_gpu_fit_is_one_step_sized_by_a_probe(tmp_path, monkeypatch):
    """The CPU stands in for the GPU, and the probe's 50 rounds take a second."""
    monkeypatch.setattr(library, "gpu_options", lambda _: {})
    clock = SimpleNamespace(monotonic=itertools.count().__next__)
    monkeypatch.setattr(library, "time", clock)
    monkeypatch.setattr(contract, "time", clock)
    fold = mixed_fold(tmp_path)
    hurried = run_fit(FAMILY, fold, device="cuda:0", deadline=Deadline(4))
    (step,) = hurried.steps
    assert (step.work, step.progress, step.shortened, step.checkpoint) == (100, 1, True, None)
    assert hurried.same_as(run_fit(FAMILY, fold, device="cuda:0", steps=hurried.taken))
