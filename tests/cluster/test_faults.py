import os
import signal

import pytest

import danetune
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.commands import WITH_TOYS, run, status_of
from support.faults import fault_run
from support.runs import mixed_frame, saved
from support.scheduled_runs import SMALL, scheduled_run


@pytest.mark.ray
@pytest.mark.slow
def test_no_kill_loses_or_repeats_an_ended_trial(tmp_path, toys):
    """`make test-faults` asks for many more kills."""
    kills, trials, from_checkpoints = fault_run(tmp_path, int(os.environ.get("KILLS", 4)), seed=0)
    print(f"{dict(kills)}: {trials} trials, {from_checkpoints} attempts went on from a checkpoint")
    assert set(kills) == {"driver", "worker", "node", "write"}
    assert from_checkpoints > 0


@pytest.mark.ray
@pytest.mark.slow
def test_a_run_that_is_killed_while_it_refines_ends_as_an_unbroken_one(tmp_path, environment):
    table, out = saved(mixed_frame(), tmp_path / "table.csv"), tmp_path / "killed"
    whole = scheduled_run(tmp_path / "whole", table).journal.fits
    command = [*WITH_TOYS, "tune", table, "--target", "label", "--families", "danet,lightgbm"]
    command += ["--trials", 2, "--folds", 3, "--max-concurrent", 1, "--out", out, "--resume"]
    command += [f"--set={key}={value}" for key, value in SMALL.items()]
    last = {fit.kind: number for number, fit in whole.items()}
    for kind in ("fold", "student"):
        dying = {"DIE_WRITING": rf"{last[kind]:06}\.end\.json"}
        run(command, environment | dying, status=-signal.SIGKILL)
        assert not Journal(Folder.at(out)).fits[last[kind]].ended
        assert len(danetune.load(out / "models/best").predict(table)) == 600
    run(command, environment)
    assert status_of(out) == "finished"
    fits = Journal(Folder.at(out)).fits.values()
    assert [(fit.kind, fit.parent, fit.fold, fit.status) for fit in fits] == [
        (fit.kind, fit.parent, fit.fold, "complete") for fit in whole.values()
    ]
    assert [fit.valid for fit in fits] == pytest.approx([f.valid for f in whole.values()], abs=2e-3)
