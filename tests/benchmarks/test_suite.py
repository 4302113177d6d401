"""The suite's timeouts, with small scripts in place of the peers."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module

import psutil
import pytest

from support.commands import REPOSITORY

# Prints its own process id and its child's, and hangs. The child ignores SIGTERM, and is in a
# session of its own, as a daemon would be.
HANG = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sleep = [sys.executable, "-S", "-c", "import time; time.sleep(120)"]
print(os.getpid(), subprocess.Popen(sleep, start_new_session=True).pid, flush=True)
time.sleep(120)
"""
# Called as PEER_PYTHON. FLAML hangs in the step that the table is named after.
PEER = """#!{python} -S
import json, sys, time
_, _, step, tool, case, result = sys.argv
with open({calls!r}, "a") as calls:
    print(tool, step, json.loads(case)["table"], file=calls)
if tool == "flaml" and json.loads(case)["table"] == step:
    time.sleep(120)
with open(result, "w") as file:
    json.dump(dict(own_seconds=1) if step == "fit" else dict(error=0.25), file)
"""


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks/suite")
    return import_module


def has_ended(pid):
    deadline = time.monotonic() + 10
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


def test_a_timeout_kills_the_step_and_its_child_and_nothing_else(suite, tmp_path):
    measuring, log, began = suite("measuring"), tmp_path / "log", time.monotonic()
    wait_for_input = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(wait_for_input, stdin=subprocess.PIPE) as bystander:
        with pytest.raises(measuring.StepTimeoutError, match="timed out after 3 s"):
            measuring.watch([sys.executable, "-S", "-c", HANG], log, timeout=3)
        assert 3 <= time.monotonic() - began < 30
        assert [has_ended(int(pid)) for pid in log.read_text().split()] == [True, True]
        assert psutil.Process(bystander.pid).status() != psutil.STATUS_STOPPED
    assert bystander.returncode == 0


def test_a_timeout_kills_a_descendant_whose_parent_has_exited(suite, tmp_path, monkeypatch):
    measuring, log = suite("measuring"), tmp_path / "log"
    monkeypatch.setattr(measuring, "_POLL_SECONDS", 0.05)
    script = "(sleep 120 & echo $!; sleep 1); exec sleep 120"
    with pytest.raises(measuring.StepTimeoutError):
        measuring.watch(["sh", "-c", script], log, timeout=3)
    assert has_ended(int(log.read_text()))


def test_the_default_timeout_follows_the_budget(suite):
    assert list(map(suite("run").default_timeout, (60, 300, 0))) == [600, 1800, 3600]


def test_a_tool_that_hangs_is_recorded_as_failed_and_the_suite_goes_on(
    suite, tmp_path, monkeypatch, capsys
):
    peer, calls = tmp_path / "peer", tmp_path / "calls"
    peer.write_text(PEER.format(python=sys.executable, calls=str(calls)))
    peer.chmod(0o755)
    catalog = [{"name": name, "target": "y", "task": "binary"} for name in ("fit", "score", "ok")]
    (tmp_path / "catalog.json").write_text(json.dumps(catalog))

    def run(timeout, *flags):
        calls.write_text("")
        paths = map(str, (peer, tmp_path, tmp_path / "out"))
        tools = ["--tools", "flaml", "catboost"]
        monkeypatch.setattr(sys, "argv", ["run.py", *paths, *tools, "--timeout", timeout, *flags])
        with pytest.raises(SystemExit) as exit_info:
            suite("run").main()
        failures = [line.partition(";")[0] for line in exit_info.value.code.splitlines()]
        return failures, calls.read_text().splitlines()

    failures, _ = run("2")
    assert failures == [f"flaml failed on {name}: timed out after 2 s" for name in ("fit", "score")]
    errors = "| fit | 0.25 | failed |\n| ok | 0.25 | 0.25 |\n| score | 0.25 | failed |"
    assert errors in capsys.readouterr().out
    assert run("2") == (failures, [])
    longer = run("2.5", "--tables", "fit")
    assert longer == (["flaml failed on fit: timed out after 2.5 s"], ["flaml fit fit"])


def test_ratios_cover_only_the_tables_that_both_tools_finished(suite):
    errors = {("a", "models/best"): 1.0, ("a", "flaml"): 2.0, ("b", "models/best"): 9.0}
    rows = [
        {"table": table, "tool": tool, "budget": 60, "seconds": 1.0, "error": error}
        for (table, tool), error in errors.items()
    ]
    assert "| models/best | 0.500, 0.500 |" in suite("summary").summarise(rows)


def test_errors_are_compared_with_the_shortest_budget_of_the_same_model(suite, tmp_path):
    scaling = suite("scaling")
    errors = {("current", 60): (2, 8), ("current", 300): (2, 2), ("release", 300): (6, 6)}
    rows = [
        {"table": table, "tool": model, "code": code, "budget": budget, "error": unit * error}
        for table, model, unit in [("a", "models/best", 1), ("a", "models/danet", 100)]
        for (code, budget), seeds in errors.items()
        for error in seeds
    ]
    means = scaling.mean_errors(rows)
    assert scaling.summarise(means).count("| ratio, geometric mean | 1.000 | 0.500 | 1.500 |") == 2
    scaling.plot(means, tmp_path / "errors.png")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
