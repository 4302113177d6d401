"""Fit and score one tool on one table, each step in a process that is timed and has a timeout."""

import json
import math
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil
from tools import OURS, Case

_STEP = Path(__file__).with_name("step.py")
_POLL_SECONDS = 2.0


class StepTimeoutError(ChildProcessError):
    """A command ran past its timeout, and was killed."""


def watch(command: list[str], log: Path, timeout: float = math.inf) -> dict[str, float]:
    """Run a command. Returns its wall time, and the sampled peak memory of it and its children.

    Memory is the proportional set size, so that shared pages count once. After `timeout` seconds,
    the command and its children are killed.
    """
    began, peak = time.monotonic(), 0
    with log.open("a") as lines:
        process = psutil.Popen(command, stdout=lines, stderr=subprocess.STDOUT)
    # Descendants are remembered, because one whose parent has exited leaves the process tree.
    seen = {process}
    while True:
        left = began + timeout - time.monotonic()
        try:
            status = process.wait(timeout=min(max(left, 0), _POLL_SECONDS))
            break
        except psutil.TimeoutExpired:
            if left <= 0:
                _kill_with_descendants(seen)
                process.wait()
                raise StepTimeoutError(f"timed out after {timeout:g} s; see {log}") from None
            with suppress(psutil.NoSuchProcess):
                tree = [process, *process.children(recursive=True)]
                seen.update(tree)
                peak = max(peak, sum(member.memory_full_info().pss for member in tree))
    if status:
        raise ChildProcessError(f"exit status {status}; see {log}")
    return {"seconds": time.monotonic() - began, "gb": peak / 1e9}


def _kill_with_descendants(processes: set[psutil.Process]) -> None:
    """psutil checks a process's start time before it signals, so a reused id is never killed."""
    targets, pending = set(processes), list(processes)
    while pending:
        process = pending.pop()
        with suppress(psutil.NoSuchProcess):
            # Suspended first, so that it cannot start a child after its children are listed.
            process.suspend()
            children = set(process.children()) - targets
            targets |= children
            pending += children
    for process in targets:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def measure(
    tool: str, case: Case, peer_python: str, flags: list[str], timeout: float
) -> list[dict[str, object]]:
    """One row for each model that the tool delivers. `timeout` is for each fit and score step."""
    shutil.rmtree(case.model, ignore_errors=True)
    log, result = Path(f"{case.model}.log"), Path(f"{case.model}.step")

    def step(python: str, name: str, model: str) -> tuple[dict[str, float], dict[str, float]]:
        command = [python, str(_STEP), name, model, json.dumps(asdict(case)), str(result)]
        return watch(command, log, timeout), json.loads(result.read_text())

    if tool == "danetune":
        python, models = sys.executable, list(OURS)
        command = [python, "-m", "danetune", "tune", f"{case.data}/{case.table}/train.parquet"]
        command += ["--target", case.target, "--task", case.task, "--budget", f"{case.budget}s"]
        fit = watch([*command, "--holdout", "0", "--out", case.model, *flags], log, timeout)
    else:
        python, models = peer_python, [tool]
        cost, own_clock = step(python, "fit", tool)
        fit = cost | own_clock
    head = {"table": case.table, "budget": case.budget}
    return [head | {"tool": model} | fit | step(python, "score", model)[1] for model in models]
