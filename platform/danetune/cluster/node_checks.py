"""What the cluster check runs on a node: a short timed fit, and a look at the job's files."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from danetune.cluster.devices import claim_device
from danetune.credentials import redact
from danetune.errors import InputError, RunError
from danetune.families import all_families
from danetune.families.contract import FitJob, Step, fallback_notice
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.metrics import find_metric
from danetune.settings import TableSettings
from danetune.storage import Folder
from danetune.tables.prepare import prepare
from danetune.tables.readers.files import find_files
from danetune.tables.readers.source import translating_read_errors

_ROWS, _COLUMNS, _VALID_ROWS = 50_000, 20, 1000
# More than any device gets through in the timed seconds.
_EPOCHS = 500
_TIMED_SECONDS = 2.0


@dataclass(frozen=True)
class Speed:
    device: str
    rows_per_second: float
    training_path: str
    notes: Sequence[str]


def timed_fit(gpu_share: float) -> Speed:
    """Train the primary family's default configuration. Its first epoch is the warm-up."""
    device, node_device = claim_device(checked=True)
    x = np.random.default_rng(0).normal(size=(_COLUMNS, _ROWS))
    table = pa.table({f"x{n}": column for n, column in enumerate(x)} | {"y": x.sum(axis=0)})
    settings = TableSettings(table=table, target="y", max_valid_rows=_VALID_ROWS, folds=1)
    dataset = prepare(settings, seed=0)
    family = next(family for family in all_families().values() if family.primary)
    marks: list[tuple[float, float]] = []
    speeds: list[Speed] = []

    def on_step(step: Step) -> bool:
        marks.append((time.monotonic(), step.progress))
        seconds, progress = np.subtract(marks[-1], marks[0])
        if seconds >= _TIMED_SECONDS or step.progress >= 1:
            rate, (path, cause) = progress * _EPOCHS * dataset.info.train_rows / seconds, step.path
            notes = [fallback_notice(cause)] if cause else []
            speeds.append(Speed(node_device, float(rate), path, notes))
        return not speeds

    with TemporaryDirectory() as cache, threadpool_limits(1):
        fold = Fold(dataset.info, dataset.shards, Cache(Path(cache)))
        metric = find_metric("rmse").for_target(dataset.info.target)
        job = FitJob({"epochs": _EPOCHS}, fold, metric, device=device, gpu_share=gpu_share or 1.0)
        family.fit(job, on_step)
    return speeds[0]


def check_access(tables: Sequence[str], out: str) -> list[tuple[bool, str]]:
    """For each table and for the run folder: whether this process can use it, and in words."""
    checks = [(_read, "read", table) for table in tables] + [(_write, "write", out)]
    results = []
    for check, verb, location in checks:
        try:
            check(location)
            results.append((True, f"can {verb} {redact(location)}"))
        except (InputError, RunError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            results.append((False, redact(f"cannot {verb} {location}: {cause}")))
    return results


def _read(location: str) -> None:
    if not location.startswith("sklearn:"):
        with translating_read_errors(location):
            find_files(location)[1][0].magic()


def _write(location: str) -> None:
    """It leaves no file, and makes no folder on a disk."""
    if (folder := Folder.at(location)).local:
        path = Path(folder.path)
        TemporaryFile(dir=next(place for place in (path, *path.parents) if place.exists())).close()
    else:
        folder.write(name := f".check-{secrets.token_hex(8)}", b"")
        folder.remove(name)
