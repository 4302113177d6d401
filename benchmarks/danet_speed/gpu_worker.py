"""One of the processes of gpu.py. It answers each line of JSON with one.

A peer's environment has no danetune, so imports wait until the side is known.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from networks import PEERS, Case, Peer
from timing import saved_rows, training_step

DEVICE = "cuda"
# Four fifths of these train, which is four whole batches of the paper's.
_PAPER_ROWS = 5 * Case.batch
_CACHE = TemporaryDirectory()


def answer(value: object) -> None:
    print(json.dumps(value), flush=True)


class Segments:
    """Call it between two runs of training. It waits for "go" or "stop", and says which came."""

    def __init__(self, rows: int) -> None:
        self._rows, self._began = rows, 0.0

    def __call__(self) -> bool:
        torch.cuda.synchronize()
        answer({"rows": self._rows, "seconds": time.perf_counter() - self._began})
        goes = json.loads(input()) == ["go"]
        self._began = time.perf_counter()
        return goes


@cache
def _fold_and_teacher(data: str, network: str) -> tuple:
    from fits import Table
    from student import make_fold, make_teacher

    if network == "DANet-20":
        return make_fold(
            Table.named(Path(data), "covtype"), Path(_CACHE.name, network), _PAPER_ROWS
        ), None
    fold = make_fold(Table.named(Path(data), "adult"), Path(_CACHE.name, network))
    return fold, make_teacher(fold)


def _choose(side: str) -> str:
    """Returns the name of the path that a fit must then take."""
    os.environ["DANETUNE_KERNELS"] = "on" if side == "fast" else "off"
    return "CUDA graph" if side == "fast" else "plain"


def _ours(data: str, network: str, side: str, batches: int) -> None:
    """A real fit, so a timing also has the drawing of its batches, and one validation."""
    from student import STUDENT

    from danetune.families import find_family
    from danetune.families.contract import FitJob
    from danetune.metrics import find_metric
    from danetune.search.spaces import load_space

    (fold, teacher), family, path = (
        _fold_and_teacher(data, network),
        find_family("danet"),
        _choose(side),
    )
    params = STUDENT if teacher else load_space(family, fold.info, "paper").portfolio[0]
    segments = Segments(batches * params["batch_size"])
    steps = tuple((3 + n * batches, (n + 1) / 10) for n in range(9))

    def on_step(step: object) -> bool:
        if step.path.name != path:
            sys.exit(f"The fit took another path: {step.path}")
        return segments()

    job = FitJob(params, fold, find_metric("log_loss"), device=DEVICE, steps=steps, teacher=teacher)
    family.fit(job, on_step)


def _peer(folder: str, side: str, batches: int) -> None:
    case = Case(device=DEVICE)
    step = training_step(Peer(PEERS[side](case), case), case, *saved_rows(folder, case))
    segments = Segments(batches * case.batch)
    step()
    step()
    while segments():
        for _ in range(batches):
            step()


def segments(data: str, folder: str, network: str, side: str, batches: int) -> int:
    """Returns the peak bytes of tensors."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    if side in PEERS:
        _peer(folder, side, batches)
    else:
        _ours(data, network, side, batches)
    return torch.cuda.max_memory_allocated()


def student(data: str, side: str, seed: int) -> dict[str, float]:
    from student import STUDENT, timed_fit

    _choose(side)
    return timed_fit(*_fold_and_teacher(data, "student"), STUDENT, seed, DEVICE)


if __name__ == "__main__":
    tasks: dict[str, Callable] = {"segments": segments, "student": student}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        answer(tasks[name](*arguments))
