"""The step of the DANet that users get, beside the same step in another checkout."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from fits import Table

_CHECKOUT = Path(__file__).parents[2]


def _fit(checkout: Path, table: Table, seed: int, batch: int) -> dict[str, float]:
    script, changes = Path(__file__).with_name("student.py"), json.dumps({"batch_size": batch})
    command = [sys.executable, script, table.folder.parent, table.folder.name, str(seed), changes]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(checkout / "platform")}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def beside_release(
    table: Table, release: Path, batches: Sequence[int], seeds: int
) -> Iterator[dict[str, str]]:
    """The two sides take turns, so that a change in the machine's load falls on both."""
    if not (release / "platform/danetune").is_dir():
        sys.exit(f"{release} has no platform/danetune. Give --release the top of a checkout.")
    for batch in batches:
        turns = [[_fit(c, table, s, batch) for c in (_CHECKOUT, release)] for s in range(seeds)]
        sides = list(zip(*turns, strict=True))
        ours, theirs = (statistics.median(fit["rate"] for fit in side) for side in sides)
        errors = [[fit["error"] for fit in side] for side in sides]
        shown = [f"{statistics.mean(e):.4f} ± {statistics.stdev(e):.4f}" for e in errors]
        yield {
            "batch": str(batch),
            "rows/s": f"{ours:,.0f}",
            "the release's": f"{theirs:,.0f}",
            "ratio": f"{ours / theirs:.2f}x",
            "validation error": shown[0],
            "the release's error": shown[1],
        }
