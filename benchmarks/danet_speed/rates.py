"""The cases that are timed, each side in a process of its own and one at a time."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from fits import Table
from networks import Case, Ours

_TRAINED_ROWS = 40_000
CASES = {
    "training": Case(),
    "training, trained masks": Case(trained=True),
    "training, 2 cores": Case(threads=2),
    "training, batch 256": Case(batch=256),
    "training, batch 256, trained masks": Case(batch=256, trained=True),
    "training, 11 features": Case(features=11),
    # A peer's masked copies of 8,192 such rows would take tens of gigabytes.
    "training, 1,617 features, batch 1,024": Case(features=1617, batch=1024),
    "training, depth 32": Case(depth=32),
    "prediction, batch 1,024": Case("predict", batch=1024),
    "prediction, batch 1,024, trained masks": Case("predict", batch=1024, trained=True),
    "prediction, one row": Case("predict", batch=1),
    "prediction, one row, trained masks": Case("predict", batch=1, trained=True),
}


def machine() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = found[1] if found else platform.machine()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{cpu}, {torch.backends.cpu.get_cpu_capability()}, {gpu}, torch {torch.__version__}"


@cache
def timed(python: str, side: str, folder: str, case: Case) -> dict[str, float]:
    script = Path(__file__).with_name("timing.py")
    command = [python, script, side, folder, json.dumps(asdict(case))]
    environment = os.environ | {"OMP_NUM_THREADS": str(case.threads)}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def save_rows(table: Table, folder: str) -> None:
    x, y = table.read("train")
    scaled = ((x - x.mean()) / x.std()).to_numpy(np.float32)[:_TRAINED_ROWS]
    np.savez(Path(folder, "rows.npz"), x=scaled, y=y.factorize()[0][:_TRAINED_ROWS])


def _save_masks(table: Table, folder: str) -> None:
    # With no embeddings, so that the masks are over the features that the peers get.
    table.fitted(_TRAINED_ROWS, depth=20, periodic=0).save(bundle := Path(folder, "bundle"))
    # Read here, so that the readers of bundles add nothing to a timed process's memory.
    np.save(Path(folder, "masks.npy"), Ours(Case("predict")).logits_like(bundle))


def beside_peers(
    table: Table, peer_python: str, peers: Sequence[str], names: Sequence[str] | None
) -> Iterator[dict[str, str]]:
    """names: some of `CASES`, by default all."""
    names = names or list(CASES)
    with TemporaryDirectory() as folder:
        save_rows(table, folder)
        if any(CASES[name].trained for name in names):
            _save_masks(table, folder)
        for name in names:
            ours = timed(sys.executable, "ours", folder, CASES[name])
            row = {
                "case": name,
                "alive": f"{ours['alive']:.0%}",
                "rows/s": f"{ours['rate']:,.0f}",
                "of the limit": f"{ours['rate'] / ours['limit']:.0%}" if "limit" in ours else "",
                "GB": f"{ours['gb']:.2f}",
            }
            for peer in peers:
                theirs = timed(peer_python, peer, folder, replace(CASES[name], trained=False))
                row[f"{peer}'s rows/s"] = f"{theirs['rate']:,.0f}"
                row[f"ratio to {peer}"] = f"{ours['rate'] / theirs['rate']:.1f}x"
                row[f"{peer}'s GB"] = f"{theirs['gb']:.2f}"
            yield row
