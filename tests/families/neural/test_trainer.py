"""The shared trainer, on a small DANet."""

import itertools
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from danetune.families import contract, find_family, step_schedule
from danetune.families.contract import Deadline, DivergedError
from danetune.families.neural import devices, trainer
from danetune.tables.dataset import FOLD, TRAIN
from support import fits
from support.fits import even_steps, run_fit
from support.tables import make_fold, mixed_columns, mixed_fold

DANET = find_family("danet")
SMALL = {"depth": 2, "width": 2}


@pytest.mark.parametrize(("rows", "batch_size"), [(257, 256), (300, 8192), (3, 256)])
def test_any_number_of_rows_trains_at_any_batch_size(rows, batch_size, tmp_path):
    split = np.where(np.arange(rows + 50) < rows, TRAIN, 0).astype(np.int8)
    fold = make_fold(tmp_path, *mixed_columns(rows + 50), roles={FOLD: split})
    outcome = run_fit(
        DANET, fold, SMALL | {"batch_size": batch_size, "min_batches": 1, "epochs": 3}
    )
    assert outcome.taken[-1] == (3, 1)
    assert outcome.loaded_score() == pytest.approx(outcome.score, abs=1e-4)


def test_a_refit_does_the_work_that_it_is_given_and_keeps_its_last_step(tmp_path):
    columns, label = mixed_columns()
    # The validation rows are flipped, so that they would choose the step that has learned least.
    fold = make_fold(tmp_path, columns, np.where(np.arange(600) % 5 == 3, 1 - label, label))
    chosen, kept = (run_fit(DANET, fold, SMALL, work=45, keeps_last=last) for last in (False, True))
    assert kept.taken[-1] == chosen.taken[-1] == (45, 1)
    assert chosen.fitted.facts["best_work"] < kept.fitted.facts["best_work"] == 45


def test_a_net_that_diverges_raises(tmp_path):
    with pytest.raises(DivergedError, match="diverged by batch 8"):
        run_fit(DANET, mixed_fold(tmp_path), SMALL | {"learning_rate": 1e30}, steps=((8, 1.0),))


@pytest.mark.parametrize("optimizer", ["adamw", "muon", "qhadam"])
def test_a_resumed_fit_equals_an_uninterrupted_one(optimizer, tmp_path):
    fold, params, steps = mixed_fold(tmp_path), SMALL | {"optimizer": optimizer}, even_steps(12)
    whole = run_fit(DANET, fold, params, steps=steps, keep=True)
    resumed = run_fit(DANET, fold, params, steps=steps, keep=True, checkpoint=whole.checkpoints[0])
    assert resumed.checkpoints == whole.checkpoints[1:]


def test_a_deadline_inside_the_first_epoch_still_anneals(tmp_path, monkeypatch):
    clock, factors = SimpleNamespace(monotonic=itertools.count(0, 0.02).__next__), []
    monkeypatch.setattr(step_schedule, "time", clock)
    monkeypatch.setattr(contract, "time", clock)
    rate_factor = trainer.rate_factor

    def noted(*arguments):
        factors.append(rate_factor(*arguments))
        return factors[-1]

    monkeypatch.setattr(trainer, "rate_factor", noted)
    run_fit(DANET, mixed_fold(tmp_path), SMALL | {"batch_size": 4}, deadline=Deadline(2.5))
    assert len(factors) < 360 / 4
    assert max(factors) > 0.95
    assert factors[-1] < 0.05


def test_a_table_larger_than_its_window_is_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_CPU_WINDOW_BYTES", 8000)
    assert run_fit(DANET, mixed_fold(tmp_path), SMALL, steps=((40, 1.0),)).score > 0.9


def test_a_fit_leaves_torch_as_it_found_it(tmp_path):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    run_fit(DANET, mixed_fold(tmp_path), SMALL, steps=((1, 1.0),), threads=threads + 1)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_the_default_recipe_does_not_pay_for_importing_torchs_compiler(tmp_path):
    script = f"""if True:
        import pathlib, sys
        from danetune.families import find_family
        from support.fits import run_fit
        from support.tables import mixed_fold
        fold = mixed_fold(pathlib.Path({str(tmp_path)!r}))
        run_fit(find_family("danet"), fold, steps=((2, 1.0),), keep=True)
        print(*sys.modules)"""
    command, tests = [sys.executable, "-c", script], Path(fits.__file__).parents[1]
    imported = subprocess.check_output(command, cwd=tests, text=True).split()
    assert "torch" in imported
    assert "torch._dynamo" not in imported
