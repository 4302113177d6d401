"""Time and peak memory of typing and of scoring a CSV of 50 mixed columns, beside a bare read.

python benchmarks/reading.py 5000000
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from danetune.cli import main as danetune
from danetune.settings import TableSettings, make_settings
from danetune.tables.prepare import prepare

BATCH_ROWS = 100_000
TRAINING_ROWS = 10_000
SMALL = {"depth": 2, "width": 1, "epochs": 1}


def make_batch(rng: np.random.Generator, first: int, rows: int) -> pa.Table:
    """An id, 20 decimals, 12 whole numbers, 12 categories, 2 booleans, 2 dates and a target."""
    columns = {"id": np.arange(first, first + rows)}
    for n in range(20):
        blank = rng.random(rows) < (0.05 if n % 4 == 0 else 0)
        columns[f"amount_{n}"] = pa.array(rng.normal(50, 30, rows).round(2 + n % 4), mask=blank)
    for n in range(12):
        columns[f"count_{n}"] = rng.integers(10 ** (1 + n % 5), size=rows)
    for n in range(12):
        levels = pa.array([f"level {k}" for k in range(3 * 10 ** (n % 4))])
        columns[f"kind_{n}"] = levels.take(rng.integers(len(levels), size=rows))
    for n in range(2):
        columns[f"flag_{n}"] = rng.random(rows) < 0.3
    columns["day"] = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    columns["stamp"] = np.datetime64("2020-01-01T00:00:00") + rng.integers(10**8, size=rows)
    columns["target"] = rng.integers(2, size=rows)
    return pa.table(columns)


def write_table(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, BATCH_ROWS):
            options = pyarrow.csv.WriteOptions(include_header=not first, quoting_style="none")
            batch = make_batch(rng, first, min(BATCH_ROWS, rows - first))
            pyarrow.csv.write_csv(batch, file, options)


def fit_danet(path: Path) -> None:
    """A run beside `path`, with a DANet small enough that reading shows in the time."""
    # Imported here, so that they add nothing to the memory of the steps that are measured.
    from danetune.api.family_choice import choose_families
    from danetune.api.prepare import prepare_table
    from danetune.api.publisher import Publisher
    from danetune.features.cache import Cache
    from danetune.features.fold import Fold
    from danetune.runs.folder import claim
    from danetune.runs.records import Fit
    from danetune.storage import Folder
    from danetune.worker.fit import FitTask, run_fit

    write_table(path, TRAINING_ROWS)
    settings = make_settings({"table": path, "target": "target", "families": "danet"})
    table = prepare_table(settings.tables[0], settings, choose_families(settings))
    dataset, metric, (space,) = table.dataset, table.problem.metric.name, table.problem.spaces
    fit = Fit(number=0, family="danet", params={**space.portfolio[0], **SMALL}, seed=0)
    fold = Fold(dataset.info, dataset.shards, Cache(path.with_name("cache")))
    with claim(Folder.at(path.with_name("run")), resume=False) as job:
        job.open(settings, [(dataset, metric)])
        order, journal = FitTask(0, fit, space.family, metric), job.journals[0]
        run_fit(order, fold, "cpu", lambda report: journal.commit(report.fit, report.files))
        Publisher(job.folder, job.journals).publish()


def bare_read(path: Path) -> None:
    pyarrow.csv.read_csv(path)


def read_and_type(path: Path) -> None:
    prepare(TableSettings(table=path, target="target"), seed=0)


def predict(path: Path) -> None:
    model, out = path.with_name("run") / "models/danet", path.with_name("scores.csv")
    try:
        danetune(["predict", str(model), str(path), "--id", "id", "--out", str(out)])
    except SystemExit as ending:
        if ending.code:
            raise


def measure(step: Callable[[Path], None], path: Path) -> tuple[float, float]:
    """Seconds, and the process's peak memory in MB."""
    start = time.perf_counter()
    step(path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    full = parser.parse_args().rows
    context = multiprocessing.get_context("spawn")
    print(f"{'rows':>10} {'file MB':>8} {'step':<14} {'seconds':>8} {'x bare':>7} {'peak MB':>8}")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder, "table.csv")
        fresh.submit(fit_danet, path).result()
        for rows in (full // 10, full):
            # A child's peak starts from its parent's size, so the parent must stay small.
            fresh.submit(write_table, path, rows).result()
            bare = 0.0
            for step in (bare_read, read_and_type, predict):
                seconds, peak = fresh.submit(measure, step, path).result()
                bare = bare or seconds
                print(
                    f"{rows:>10,} {path.stat().st_size / 1e6:>8.0f} {step.__name__:<14} "
                    f"{seconds:>8.2f} {seconds / bare:>7.1f} {peak:>8.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
