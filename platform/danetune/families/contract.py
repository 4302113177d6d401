"""What every family implements, and all that the rest of the package knows about one."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Encoder
from danetune.features.fold import Fold
from danetune.features.graph import Symbol
from danetune.features.inputs import Inputs
from danetune.frozen import Frozen
from danetune.metrics import Metric
from danetune.objective import Objective
from danetune.settings import Task, Value
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

Files = Mapping[str, bytes]
Params = Mapping[str, Value]

# ASHA's rungs, as fractions of each fit's planned work.
RUNGS = (1 / 9, 1 / 3)
# The key in `Fitted.facts` that marks a provisional model. The fit's final model replaces it even
# if that scores worse.
PREVIEW = "preview"
# What a process takes of a GPU's memory before its library allocates anything.
CONTEXT_BYTES = 600 * 2**20


def rungs_passed(progress: float) -> int:
    return sum(progress >= rung - 1e-9 for rung in RUNGS)


class DivergedError(ArithmeticError):
    """A fit whose loss or predictions are no longer finite."""


@dataclass
class Deadline:
    """When a fit must end. `at` and `latest` are `time.monotonic` values, and the rest are seconds.

    reserve: time kept before `at` for exporting the model. The caller keeps it up to date.
    min_seconds: the minimum training time. `at` is postponed if setup leaves less than this.
    latest: the hard limit on postponing `at`.
    """

    at: float
    reserve: float = 0.0
    min_seconds: float = 0.0
    latest: float = math.inf

    def end_setup(self, trained: float = 0.0) -> None:
        """`trained` is how many of the seconds so far were training."""
        if self.min_seconds:
            self.at = max(self.at, min(time.monotonic() + self.min_seconds - trained, self.latest))

    def left(self) -> float:
        """The seconds that training may still take."""
        return self.at - self.reserve - time.monotonic()


class Augmentation(NamedTuple):
    """How augmented rows differ from real ones. These are a net's parameters of the same names."""

    swap: float
    jitter: float

    @classmethod
    def of(cls, params: Params) -> "Augmentation":
        return cls(*(float(params[name]) for name in cls._fields))


@dataclass(frozen=True)
class LabelledRows:
    """Augmented rows with a teacher's predictions. `weights` are their base rows', about 1."""

    rows: pa.Table
    predictions: np.ndarray
    weights: np.ndarray
    augmentation: Augmentation

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes + self.predictions.nbytes + self.weights.nbytes)


@dataclass(frozen=True)
class PoolShard:
    """Labelled rows that may be on another node until they are loaded."""

    rows: int
    augmentation: Augmentation
    load: Callable[[], LabelledRows]

    @classmethod
    def of(cls, labelled: LabelledRows) -> "PoolShard":
        return cls(len(labelled.rows), labelled.augmentation, lambda: labelled)


@dataclass(frozen=True)
class Teacher:
    """An ensemble to distil. It was trained only on rows that the student may train on too.

    pool: rows that earlier fits have labelled, the newest first.
    share: takes the rows that this fit labels, for later ones.
    rows: how many rows to label, to repeat a fit in which the clock decided that.
    """

    predict: Callable[[pa.Table], np.ndarray]
    rows_per_second: float
    pool: Sequence[PoolShard] = ()
    share: Callable[[LabelledRows], None] = lambda _: None
    rows: int | None = None


@dataclass(frozen=True)
class FitJob:
    """Everything that one fit is given.

    steps: the (work, progress) of each step of an earlier fit, to replay its schedule exactly.
    checkpoint: files from `Step.checkpoint`, to resume from.
    teacher: gives the soft targets of augmented rows, for distillation.
    keeps_last: keep the last step, not the best, so that the validation rows decide nothing.
    work: the planned batches or trees, overriding what `params` implies.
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
    """A learned feature mask. `shares` has the fraction of its weight on each top column."""

    layer: str
    group: int
    shares: dict[str, float]


@dataclass(frozen=True)
class Fitted:
    """A model as files, its predictions for the validation rows, and facts for its manifest.

    `masks` gives the model's learned feature masks, if it has any. Only a report calls it.
    """

    files: Files
    valid: np.ndarray
    facts: Mapping[str, Any] = field(default_factory=dict)
    masks: Callable[[], list[Mask]] = list


class TrainingPath(NamedTuple):
    """How a net's steps are computed. `fallback` says why not in the fastest way for its device."""

    name: str = ""
    fallback: str = ""


def fallback_notice(cause: str) -> str:
    return f"A net is trained on the plain path, and so more slowly: {cause}."


@dataclass(frozen=True)
class Step:
    """A fit's state at one evaluation on the validation rows.

    work: the batches or trees done so far.
    progress: the fraction of the schedule that is done. It is 1 on the last step.
    score: this step's validation score.
    best_score: the validation score of `best()`.
    shortened: whether the deadline has reduced the planned work.
    best: exports the best model so far. Valid only until `on_step` returns.
    checkpoint: saves the training state. Valid only until `on_step` returns.
    cut_at: the progress reached, if the deadline interrupted the schedule before its end.
    gpu_bytes: the most GPU memory that training has held, without the table's rows, if it is known.
    """

    work: int
    progress: float
    score: float
    best_score: float
    shortened: bool
    best: Callable[[], Fitted]
    checkpoint: Callable[[], Files] | None = None
    cut_at: float | None = None
    path: TrainingPath = field(default_factory=TrainingPath)
    gpu_bytes: int = 0


# Returns True to continue training. It may raise, so a fit frees its resources in a `finally`.
OnStep = Callable[[Step], bool]


class Predictor(Protocol):
    @property
    def encoder(self) -> Encoder: ...

    def __call__(self, rows: pa.Table) -> np.ndarray:
        """Typed rows to float64 probabilities or values, of the target's `shape`."""


# Adds a saved model to an ONNX graph, and returns the symbol of its predictions.
GraphOf = Callable[[Files, Inputs], Symbol]


def by_least_squares(objective: Objective) -> bool:
    """For a logarithmic loss, the encoder gives it the labels' logarithms."""
    return objective.loss in ("squared", "logarithmic") and not objective.quantiles


def any_objective(_: Objective) -> bool:
    return True


@dataclass(frozen=True)
class Family:
    """A kind of model, and what it can do.

    params: validates a configuration, and holds the defaults.
    fit: trains one configuration, and calls `on_step` at each evaluation.
    load: takes a model's files, its target and a number of threads. It needs no GPU.
    memory: estimates the bytes that a fit needs on its device.
    cpu_memory: the same for a CPU, if that takes much less.
    gpu_cells: the table size, as training rows times columns, from which a GPU is faster. None for
        a family that cannot use one.
    package: the distribution whose version matters, and whose build can use a GPU.
    extra: the extra of danetune-runtime that `load` needs, if it needs one.
    default: whether a run includes it when no families are named.
    primary: the family that every run must deliver. It gets more time, and sweeps vary it.
    cost: the relative cost of a configuration. A sweep starts its most expensive cells first.
    graph: adds a model to an ONNX graph, for a family whose bundles have `model.onnx`.
    time_weight: its initial share of the time budget, relative to LightGBM's, used until its
        contribution to the ensemble is known.
    scale_budget: changes a configuration to take about `factor` times the work.
    scale_size: changes a configuration to have about `factor` times the weights.
    scale_encoder: the same for what its encoder stores.
    weight_bytes: at most how many bytes a configuration's weights take in a saved model.
    refits: whether it obeys a job's `keeps_last` and `work`, and reports the fact `best_work`.
    net: whether the shared neural trainer fits it. If so, its learning-rate schedule adapts to the
        deadline, and it can be distilled from a job's `teacher`.
    holds_training_rows: whether its model stores rows. By default it then teaches, and never ships.
    trains_on: whether it can train on a regression's objective.
    monotone_on: the devices on which it honours an encoder's `monotone` outputs.
    """

    name: str
    params: type[Frozen]
    fit: Callable[[FitJob, OnStep], None]
    load: Callable[[Files, Target, int], Predictor]
    memory: Callable[[Params, TableInfo], int]
    gpu_cells: int | None = None
    package: str | None = None
    extra: str | None = None
    tasks: tuple[Task, ...] = ("binary", "multiclass", "regression")
    default: bool = False
    primary: bool = False
    cost: Callable[[Params, TableInfo], float] | None = None
    graph: GraphOf | None = None
    cpu_memory: Callable[[Params, TableInfo], int] | None = None
    time_weight: float = 1.0
    scale_budget: Callable[[Params, float], Params] = lambda params, _: params
    scale_size: Callable[[Params, float], Params] = lambda params, _: params
    scale_encoder: Callable[[Params, float], Params] = lambda params, _: params
    weight_bytes: Callable[[Params, TableInfo], int] = lambda *_: 0
    refits: bool = False
    net: bool = False
    holds_training_rows: bool = False
    trains_on: Callable[[Objective], bool] = by_least_squares
    monotone_on: tuple[Literal["cpu", "gpu"], ...] = ()

    def memory_bytes(self, params: Params, info: TableInfo, *, gpu: bool) -> int:
        """The estimated bytes of memory for a fit, on a GPU or on a CPU."""
        return (self.memory if gpu else self.cpu_memory or self.memory)(params, info)

    def fit_to_end(self, job: FitJob, work: float = math.inf) -> Fitted:
        """Fit to the end, or to the step that reaches `work`, and give the best model by then."""
        models: list[Fitted] = []

        def on_step(step: Step) -> bool:
            if step.work >= work or step.progress >= 1:
                models.append(step.best())
            return not models

        self.fit(job, on_step)
        return models[0]
