"""Ctrl-C and SIGTERM at each stage of a run on an embedded Ray."""

import json
import signal
import sys

import pytest

import danetune
from danetune.api import interrupts as module
from danetune.api.interrupts import handling_interrupts
from support.commands import run, status_of

# Signals all the processes of its session as each named step begins, as a terminal or systemd does.
SCRIPT = """
import json, os, signal, sys
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch
import psutil, ray
import danetune
from danetune.api import flow, interrupts
from danetune.api.recorder import Recorder
from ray._private import services, worker

interrupts._PATIENCE_SECONDS = 1000

def others():
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == os.getpid() != process.pid and process.cmdline():
                found.append(process)
    return found

def signalled(owner, name):
    step = getattr(owner, name)
    def call(*args, **keys):
        for process in [*others(), psutil.Process()]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGTERM)
                process.send_signal(signal.SIGINT)
        result = step(*args, **keys)
        completed.append(name)
        return result
    return patch.object(owner, name, call)

STAGES = {
    "reading": [(flow, "prepare_table")],
    "starting": [(services, "start_raylet"), (worker, "connect")],
    "connecting": [(worker, "connect")],
    "ending": [(Recorder, "select"), (Recorder, "report"), (ray, "shutdown")],
}
outcomes = {}
for stage, steps in STAGES.items():
    completed = []
    with ExitStack() as stack:
        for step in steps:
            stack.enter_context(signalled(*step))
        try:
            keys = {"families": "lightgbm", "trials": 1, "refine": False, "quiet": True}
            danetune.tune(sys.argv[1], "y", out=stage, **keys)
        except KeyboardInterrupt:
            outcomes[stage] = completed
    psutil.wait_procs(others(), 1)
    assert others() == [], stage
    assert not list(Path(os.environ["RAY_TMPDIR"]).glob("danetune-*")), stage
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, stage
print(json.dumps(outcomes))
"""


@pytest.mark.ray
@pytest.mark.slow
def test_a_signal_to_every_process_ends_each_stage_cleanly(tmp_path, line, environment):
    command = [sys.executable, "-c", SCRIPT, line]
    printed = run(command, environment, cwd=tmp_path, start_new_session=True)
    assert printed.stderr == ""
    assert json.loads(printed.stdout) == {
        "reading": [],
        "starting": ["start_raylet"],
        "connecting": ["connect"],
        "ending": ["select", "report", "shutdown"],
    }
    assert {path.name for path in tmp_path.iterdir()} == {line.name, "ending"}
    assert status_of(tmp_path / "ending") == "finished"
    assert len(danetune.load(tmp_path / "ending/models/best").predict(line)) == 200


@pytest.mark.parametrize("replacement", [None, ImportError])
def test_an_interrupt_that_a_library_swallows_or_replaces_still_stops(replacement):
    def library():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if replacement:
                raise replacement from None

    with (
        pytest.raises(KeyboardInterrupt),
        handling_interrupts() as interrupts,
        interrupts.aborting(),
    ):
        library()


def test_only_a_much_later_signal_does_not_wait(monkeypatch):
    with handling_interrupts() as interrupts:
        interrupts.defer()
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert interrupts.requested()
        monkeypatch.setattr(module, "_PATIENCE_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
