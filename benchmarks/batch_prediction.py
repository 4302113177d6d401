"""Time `jobs/predict.py` beside `danetune predict`, at some rows and at ten times as many.

    python benchmarks/batch_prediction.py MODEL TABLE.parquet [--rows N]

The table's rows are sampled into one file of one row group, which is the worst case for memory.
Memory is the peak proportional set size of the command and all its processes, Ray's included.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from large_table import node_bytes
from pyarrow import parquet

JOB = Path(__file__).parents[1] / "jobs/predict.py"


def write_sample(source: str, rows: int, path: Path) -> None:
    table = parquet.read_table(source)
    sample = table.take(np.random.default_rng(0).integers(len(table), size=rows))
    parquet.write_table(sample, path, row_group_size=rows)


def measure(command: list[object]) -> tuple[float, float]:
    """Seconds, and peak GB."""
    began, peak = time.monotonic(), 0
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, node_bytes(process.pid))
            try:
                process.wait(1)
            except subprocess.TimeoutExpired:
                continue
        if process.returncode:
            sys.exit(process.communicate()[1])
    return time.monotonic() - began, peak / 1e9


def largest_difference(one: Path, other: Path) -> float:
    """In any number. A class that differs counts as 1."""
    pairs = zip(parquet.read_table(one).columns, parquet.read_table(other).columns, strict=True)
    return max(
        np.abs(a.to_numpy() - b.to_numpy()).max() if pa.types.is_floating(a.type) else a != b
        for a, b in pairs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    commands = {"danetune predict": ["-m", "danetune", "predict"], "jobs/predict.py": [JOB]}
    for rows in (given.rows, 10 * given.rows):
        with TemporaryDirectory() as folder:
            write_sample(given.table, rows, table := Path(folder, "table.parquet"))
            pa.default_memory_pool().release_unused()
            outs = Path(folder, "scores.parquet"), Path(folder, "scores")
            for (name, command), out in zip(commands.items(), outs, strict=True):
                seconds, gb = measure([sys.executable, *command, given.model, table, "--out", out])
                rate = f"{rows / seconds:,.0f} rows a second"
                print(f"{rows:,} rows, {name}: {seconds:.1f} s, {rate}, {gb:.2f} GB", flush=True)
            print(f"The largest difference is {largest_difference(*outs):.1g}.", flush=True)


if __name__ == "__main__":
    main()
