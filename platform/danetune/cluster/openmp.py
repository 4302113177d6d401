"""On macOS, keep torch and the other learners in separate processes.

Their wheels load different copies of the OpenMP runtime, and a process that has two crashes when
it starts threads (pytorch#191933).
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
from joblib.externals.loky import ProcessPoolExecutor

from danetune.families.contract import Family, Files, Predictor
from danetune.features.encoder import Encoder
from danetune.tables.target import Target
from danetune.worker.fit import FitTask

_Load = Callable[[Files, Target, int], Predictor]
_numbers = count()
# In the teachers' process: the models that it has loaded, by number.
_predictors: dict[int, Predictor] = {}


def runtimes_clash() -> bool:
    return sys.platform == "darwin"


def _uses_torch(family: Family) -> bool:
    return family.package == "torch"


def actor_group(family: Family) -> dict[str, str]:
    """A label selector that every node matches. Tune reuses an actor only for the same one."""
    return {"danetune/torch": "!never"} if runtimes_clash() and _uses_torch(family) else {}


@contextmanager
def teachers_apart(task: FitTask) -> Iterator[FitTask]:
    """A student's task, in which the teachers that do not use torch predict in another process."""
    if not (runtimes_clash() and task.teachers):
        yield task
        return
    process = ProcessPoolExecutor(1)

    def apart(family: Family) -> Family:
        load = partial(_RemotePredictor, process, family.load)
        return family if _uses_torch(family) else replace(family, load=load)

    try:
        teachers = tuple(replace(own, family=apart(own.family)) for own in task.teachers)
        yield replace(task, teachers=teachers)
    finally:
        process.shutdown(kill_workers=True)


class _RemotePredictor:
    def __init__(
        self, process: ProcessPoolExecutor, load: _Load, files: Files, target: Target, threads: int
    ) -> None:
        self._process, self._number = process, next(_numbers)
        loading = process.submit(_load, self._number, load, dict(files), target, threads)
        self.encoder: Encoder = Encoder.from_bytes(loading.result())

    def __call__(self, rows: pa.Table) -> np.ndarray:
        return np.asarray(self._process.submit(_predict, self._number, rows).result())


def _load(number: int, load: _Load, files: Files, target: Target, threads: int) -> bytes:
    _predictors[number] = load(files, target, threads)
    return _predictors[number].encoder.to_bytes()


def _predict(number: int, rows: pa.Table) -> np.ndarray:
    return _predictors[number](rows)
