"""What every family implements, and all that the rest of the package knows about one."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Encoder
from danetune.features.fold import Fold
from danetune.features.graph import Symbol
from danetune.features.inputs import Inputs
from danetune.frozen import Frozen
from danetune.metrics import Metric
from danetune.settings import Task, Value
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

Files = Mapping[str, bytes]
Params = Mapping[str, Value]

# The shares of a fit's own planned work at which ASHA compares it with others.
RUNGS = (1 / 9, 1 / 3)
# The fact of a model that only stands in for its fit's last, which replaces it even if it is worse.
PREVIEW = "preview"


def rungs_passed(progress: float) -> int:
    return sum(progress >= rung - 1e-9 for rung in RUNGS)


class DivergedError(ArithmeticError):
    """A fit whose loss or predictions are no longer finite."""


@dataclass
class Deadline:
    """`at` is on `time.monotonic`'s clock. Whoever takes the model keeps `reserve` up to date.

    However long setting up takes, training gets `least` seconds, unless that passes `latest`.
    """

    at: float
    reserve: float = 0.0
    least: float = 0.0
    latest: float = math.inf

    def begin_training(self) -> None:
        if self.least:
            self.at = max(self.at, min(time.monotonic() + self.least, self.latest))

    def left(self) -> float:
        """The seconds that training may still take."""
        return self.at - self.reserve - time.monotonic()


@dataclass(frozen=True)
class Teacher:
    """An ensemble that has trained on no row which the fit may not train on."""

    predict: Callable[[pa.Table], np.ndarray]
    rows_per_second: float


@dataclass(frozen=True)
class FitJob:
    """`steps` repeats a fit that a deadline shaped: it is the (work, progress) of each step.

    `teacher` gives soft targets, for rows that are made from the training rows.
    With `keeps_last`, the best step is the latest, and the validation rows decide nothing.
    `work` is the plan, in batches or trees, in place of the one that the parameters give.
    """

    params: Params
    fold: Fold
    metric: Metric
    seed: int = 0
    device: str = "cpu"
    threads: int = 1
    gpu_share: float = 1.0
    deadline: Deadline | None = None
    steps: tuple[tuple[int, float], ...] = ()
    checkpoint: Files | None = None
    teacher: Teacher | None = None
    keeps_last: bool = False
    work: int | None = None


class Mask(Frozen):
    """A learned choice of columns: the share of its weight that each of the heaviest has."""

    layer: str
    group: int
    shares: dict[str, float]


@dataclass(frozen=True)
class Fitted:
    """A model as files, its predictions for the validation rows, and facts for its manifest.

    `masks` is for a model that chooses among its columns. It is called only for a report.
    """

    files: Files
    valid: np.ndarray
    facts: Mapping[str, Any] = field(default_factory=dict)
    masks: Callable[[], list[Mask]] = list


@dataclass(frozen=True)
class Step:
    """`work` counts batches or trees, and `progress` is its share of the plan: 1 on the last step.

    `score` is this step's and `best_score` that of `best()`. `shortened` is true once the deadline
    has taken work from the plan. `best` and `checkpoint` hold only until `on_step` returns.
    `cut_at` is the progress that a schedule had reached, if the deadline came before its end.
    """

    work: int
    progress: float
    score: float
    best_score: float
    shortened: bool
    best: Callable[[], Fitted]
    checkpoint: Callable[[], Files] | None = None
    cut_at: float | None = None


# Answers True to go on. It may also raise, so a fit frees what it holds in a `finally`.
OnStep = Callable[[Step], bool]


class Predictor(Protocol):
    @property
    def encoder(self) -> Encoder: ...

    def __call__(self, rows: pa.Table) -> np.ndarray:
        """Typed rows to float64: probabilities of [rows, classes], or values of [rows]."""


# From a model's files and a graph's inputs, to what its predictor gives.
GraphOf = Callable[[Files, Inputs], Symbol]


@dataclass(frozen=True)
class Family:
    """A kind of model, and what it can do.

    params: validates a configuration, and holds the defaults.
    load: takes a model's files, its target and a number of threads. It needs no GPU.
    memory: about how many bytes a fit needs on its device.
    cpu_memory: the same for a CPU, if that takes much less.
    gpu_cells: the table size, as training rows times columns, from which a GPU pays. None for a
        family that cannot use one.
    package: the distribution whose version matters, and whose build can use a GPU.
    flagship: the family that every run is for. It gets more time, and sweeps vary it.
    cost: the relative work of a configuration, by which a sweep starts its dearest cells first.
    graph: a model as part of an ONNX graph, for a family whose bundles have `model.onnx`.
    prior: its claim on the time, beside a booster's, until the ensemble shows what it is worth.
    paced: a configuration changed to take about so many times the work.
    refits: whether it obeys a job's `keeps_last` and `work`, and has the fact `best_work`.
    net: whether the shared trainer fits it. Its schedule then bends to the time that it is given,
        and it can learn from a job's `teacher`.
    """

    name: str
    params: type[Frozen]
    fit: Callable[[FitJob, OnStep], None]
    load: Callable[[Files, Target, int], Predictor]
    memory: Callable[[Params, TableInfo], int]
    gpu_cells: int | None = None
    package: str | None = None
    tasks: tuple[Task, ...] = ("binary", "multiclass", "regression")
    default: bool = False
    primary: bool = False
    cost: Callable[[Params, TableInfo], float] | None = None
    graph: GraphOf | None = None
    cpu_memory: Callable[[Params, TableInfo], int] | None = None
    time_weight: float = 1.0
    scale_budget: Callable[[Params, float], Params] | None = None
    refits: bool = False
    net: bool = False

    def need(self, params: Params, info: TableInfo, *, gpu: bool) -> int:
        return (self.memory if gpu else self.cpu_memory or self.memory)(params, info)

    def fitted(self, job: FitJob, work: float = math.inf) -> Fitted:
        """Fit to the end, or to the step that reaches `work`, and give the best model by then."""
        found: list[Fitted] = []

        def on_step(step: Step) -> bool:
            if step.work >= work or step.progress >= 1:
                found.append(step.best())
            return not found

        self.fit(job, on_step)
        return found[0]
