"""Run danetune as users do, in a process of its own, and read what it leaves."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from support.simulated_cluster import owned
from support.with_toys import TOYS

REPOSITORY = Path(__file__).parents[2]
DANETUNE = [sys.executable, "-m", "danetune"]
WITH_TOYS = [sys.executable, str(TOYS.parent / "with_toys.py")]
# No test waits for this: it only ends one that hangs.
PATIENCE = 300


def write_line(path, rows=200, seed=0):
    """A table whose `y` is its `x`, which the toy of quality 1 predicts."""
    x = np.random.default_rng(seed).normal(size=rows).round(4)
    path.write_text("x,y\n" + "".join(f"{value},{value}\n" for value in x))
    return path


def as_parquet(table):
    path = table.with_suffix(".parquet")
    parquet.write_table(arrow_csv.read_csv(table), path, row_group_size=50)
    return path


def toy_flags(table, out, families="toy", **params):
    sets = [
        f"--set={key if '.' in key else f'{family}.{key}'}={value}"
        for key, value in params.items()
        for family in (families.split(",")[:1] if "." in key else families.split(","))
    ]
    flags = ["--target", "y", "--families", families, "--search-spaces", TOYS, "--out", out]
    return ["tune", table, "--no-refine", *flags, *sets]


def start(command, environment, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return owned(list(map(str, command)), env=environment, **pipes | options)


def finish(process, status=0):
    """Waits, checks the exit status, and returns what was printed."""
    out, error = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, f"exit {process.returncode}\n{out}\n{error}"
    return subprocess.CompletedProcess(process.args, status, out, error)


def run(command, environment, status=0, **options):
    with start(command, environment, **options) as process:
        return finish(process, status)


def on_a_private_disk(hidden, size, steps, environment):
    """Run shell steps that alone see a new disk at `hidden`."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    script = " && ".join([f"mount -t tmpfs -o size={size} none {hidden}", *steps])
    return run([*private, "sh", "-c", script], environment)


def wait_until(condition, process=None):
    until = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < until, "It never happened."
        time.sleep(0.05)
    return found


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def diary_of(path, event=None):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if event in (None, entry["event"])]


def status_of(run_folder):
    return json.loads((run_folder / "run.json").read_text())["status"]
