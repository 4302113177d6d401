"""On a GPU: the fast path, the plain path and the peers, alone and as fits that share the card."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fits import Table
from rates import save_rows

COUNTS = (1, 2, 4, 8)
# The batches of one timing, by network and side. Any other side is a peer.
_BATCHES = {
    "DANet-20": {"fast": 200, "plain": 25, "peer": 4},
    "student": {"fast": 800, "plain": 100},
}


@cache
def _workers(python: str) -> list[subprocess.Popen]:
    """Processes, as Ray's fractions of a GPU are. Each ends when this one closes its input."""
    command = [python, Path(__file__).with_name("gpu_worker.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return [subprocess.Popen(command, env=environment, **pipes) for _ in range(max(COUNTS))]


def _ask(workers: Sequence[subprocess.Popen], *request: object) -> list:
    for worker in workers:
        print(json.dumps(request), file=worker.stdin)
    return [json.loads(worker.stdout.readline()) for worker in workers]


def sharing(data: Path, peer_python: str, peers: Sequence[str]) -> Iterator[dict[str, str]]:
    """Rows a second of all the fits together, and the ratio of the fast path's to that."""
    with TemporaryDirectory() as folder:
        save_rows(Table.named(data, "covtype"), folder)
        for network, batches in _BATCHES.items():
            fast: list[float] = []
            for side in ["fast", "plain", *(peers if "peer" in batches else ())]:
                workers = _workers(peer_python if side in peers else sys.executable)
                count = batches.get(side) or batches["peer"]
                _ask(workers, "segments", str(data), folder, network, side, count)
                timings = [_ask(workers[:n], "go") for n in COUNTS]
                memory = max(_ask(workers, "stop"))
                rates = [
                    sum(t["rows"] for t in ts) / max(t["seconds"] for t in ts) for ts in timings
                ]
                fast = fast or rates
                cells = zip(COUNTS, rates, fast, strict=True)
                yield (
                    {"network": network, "side": side}
                    | {
                        f"{n} at once": f"{rate:,.0f}" + f" ({ours / rate:.1f}x)" * (side != "fast")
                        for n, rate, ours in cells
                    }
                    | {"GB": f"{memory / 1e9:.2f}"}
                )


def student(data: Path, seeds: int) -> Iterator[dict[str, str]]:
    """Whole fits on `adult`, one at a time. The two paths take turns."""
    worker, sides = _workers(sys.executable)[:1], ("fast", "plain")
    turns = [
        [_ask(worker, "student", str(data), s, seed)[0] for s in sides] for seed in range(seeds)
    ]
    for side, fits in zip(sides, zip(*turns, strict=True), strict=True):
        errors = [fit["error"] for fit in fits]
        yield {
            "path": side,
            "rows/s": f"{statistics.median(fit['rate'] for fit in fits):,.0f}",
            "validation error": f"{statistics.mean(errors):.4f} ± {statistics.stdev(errors):.4f}",
        }
