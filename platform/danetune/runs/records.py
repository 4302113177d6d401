"""What a run writes down. Everything else in its folder is derived from these."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from danetune.bundles.manifest import FileName
from danetune.frozen import Frozen
from danetune.metrics import Metric
from danetune.runs.bounds import Footprint, Serving
from danetune.settings import Settings, Value
from danetune.storage import Folder
from danetune.tables.cautions import Caution
from danetune.tables.dataset import TableInfo

FORMAT_VERSION = 2
KEPT_PER_FAMILY = 3

RunStatus = Literal["running", "finished", "stopped", "failed"]
Kind = Literal["search", "cell", "fixed", "seed", "fold", "full", "labels", "student", "refit"]


class RunInfo(Frozen):
    """`run.json`. A job of several tables has one that lists `folders`, and one in each of them
    that is `in_job`. The job's lock covers them all.

    `seconds` is the wall-clock time that its commands have taken so far.
    """

    format_version: int = FORMAT_VERSION
    status: RunStatus = "running"
    settings: Settings
    versions: dict[str, str]
    seconds: float = 0.0
    cautions: tuple[Caution, ...] = ()
    folders: tuple[Annotated[str, Field(pattern=r"^[\w-]+$")], ...] = ()
    in_job: bool = False
    fingerprint: str | None = None
    metric: str | None = None
    table: TableInfo | None = None

    def table_folders(self, root: Folder) -> list[Folder]:
        return [root / name for name in self.folders] or [root]


class Point(Frozen):
    work: int
    progress: float
    score: float
    seconds: float
    cut_at: float | None = None


class Stored(Frozen):
    """Files under `store/<key>/`, as they were after some work."""

    key: FileName
    files: tuple[FileName, ...]
    work: int


class StoredModel(Stored):
    """Its predictions lie beside its files. `test` is None until there was time to score it.

    `serving` is measured only under bounds, and only if its family may ship.
    """

    valid: float
    test: float | None = None
    bytes: int
    rows_per_second: float
    facts: dict[str, Any] = {}
    serving: Serving | None = None

    @property
    def served(self) -> Serving:
        """Until it is measured, only its files count."""
        files = Footprint(bytes=self.bytes)
        return self.serving or Serving(alone=files, member=files, shared=Footprint())


class TeacherSpec(Frozen):
    """One of a student's teachers: the folds of a configuration, by their fits' numbers."""

    weight: float
    fits: tuple[int, ...]


class FitSpec(Frozen):
    """What is to be fitted.

    A trial is drawn by the search, or is a sweep's cell, or is fixed and has a `name`. No other
    fit has a row in `trials.csv`. A student learns from its `teachers`, and the rest repeat their
    `parent`: with another seed, on another fold, on more `rows` after a sample (`full`), or as a
    refit of so much `work` on the validation rows too. A `labels` fit trains nothing: its teachers
    label rows for students.

    `round` counts the longer rounds that were to follow a student or a full fit.
    `discount` is the share of its validation error that is left out when fits are ranked, for what
    a score cannot show. A refit's is added to its parent's.
    `repeats` is set in a retrained run, to the number of the search's fit that this one repeats.
    `augmented` is how many rows a student is to label, if the clock does not decide that.
    """

    kind: Kind = "search"
    family: str
    params: dict[str, Value]
    seed: int
    fold: int = 0
    name: str | None = None
    parent: int | None = None
    rows: int | None = None
    work: int | None = None
    teachers: tuple[TeacherSpec, ...] = ()
    round: int = 0
    discount: float = 0.0
    repeats: int | None = None
    augmented: int | None = None

    @property
    def is_trial(self) -> bool:
        return self.kind in ("search", "cell", "fixed")

    @property
    def competes(self) -> bool:
        """Whether it may be its family's best."""
        return self.is_trial or self.kind in ("full", "student")

    @property
    def rivals(self) -> tuple[object, ...]:
        """The same for all fits that ASHA compares, and empty for any that it leaves alone."""
        searched = self.kind in ("search", "student") and self.fold == 0
        return (self.family, self.kind, self.rows, self.round) if searched else ()

    def numbered(self, number: int, **fields: Any) -> "Fit":
        return Fit(number=number, **vars(self), **fields)


class Fit(FitSpec):
    """One fit's latest state. A lost attempt's successor keeps its number.

    `refused_bytes` is the memory that it would have needed, if no node had that much.
    `allowed` is the time limit that the policy fixed for it, over all its attempts.
    `enlarged` says that it ran out of memory once, and was retried with a larger request.
    `smooth_loss` is set on a tiny holdout and under `cost`. It ranks the fit and fills its `rungs`.
    `scores` has the answers of a user's own metric in a trial, so that it can be replayed.
    `peak_bytes` is the most host memory that it added to its worker's, as seen at its steps, and
    `peak_gpu_bytes` the most that a net's training held on a GPU.
    `training_path` says how a net's steps were computed, and `fallback` why not in the fastest way.
    `pool_bytes` is the size of the rows that it labelled for other students, and `pool_rows` is
    how many of theirs it has read.
    `narrowed_from` has the parameters that it was given, if it had to be narrowed to keep a bound.
    """

    number: int
    cpus: int = 1
    gpus: float = 0.0
    enlarged: bool = False
    allowed: float | None = None
    narrowed_from: dict[str, Value] | None = None

    status: Literal["running", "complete", "stopped", "failed"] = "running"
    cause: str = ""
    refused_bytes: int = 0
    peak_bytes: int = 0
    peak_gpu_bytes: int = 0
    pool_bytes: int = 0
    pool_rows: int = 0
    started: float | None = None
    seconds: float = 0.0
    node: str = ""
    device: str = ""
    training_path: str = ""
    fallback: str = ""
    valid: float | None = None
    smooth_loss: float | None = None
    curve: tuple[Point, ...] = ()
    rungs: tuple[float, ...] = ()
    scores: tuple[tuple[float, ...], ...] = ()
    model: StoredModel | None = None
    checkpoint: Stored | None = None

    @property
    def ended(self) -> bool:
        return self.status != "running"

    @property
    def spec(self) -> FitSpec:
        return FitSpec(**{name: getattr(self, name) for name in FitSpec.model_fields})

    def child(self, kind: str, **changes: Any) -> FitSpec:
        """The same configuration, to be fitted again."""
        lineage = {"kind": kind, "parent": self.number, "round": 0, "discount": 0.0}
        return self.spec.model_copy(update=lineage | changes)

    def replace(self, **changes: Any) -> "Fit":
        return self.model_copy(update=changes)

    def ended_as(self, status: str, cause: str = "") -> "Fit":
        return self.replace(status=status, cause=cause, checkpoint=None)


def selection_loss(fit: Fit, score: float, metric: Metric) -> float:
    """What ranks a fit that has this validation score. Lower is better."""
    return metric.loss(score) if fit.smooth_loss is None else fit.smooth_loss


def ranked(
    fits: Iterable[Fit], metric: Metric, refits: Mapping[int, Fit] | None = None
) -> list[tuple[Fit, StoredModel]]:
    """The fits that compete and have a model, best first. Ties go to the earlier fit.

    `refits` has the refits that will be delivered in their place, by their parents' numbers.
    """

    def rank(pair: tuple[Fit, StoredModel]) -> tuple[float, int]:
        fit, score = pair[0], pair[1].valid
        refit = (refits or {}).get(fit.number)
        discount = fit.discount + (refit.discount if refit else 0)
        error = metric.error(score) if fit.smooth_loss is None else abs(fit.smooth_loss)
        return selection_loss(fit, score, metric) - discount * error, fit.number

    competing = (fit for fit in fits if fit.competes and fit.status != "failed")
    return sorted(((fit, fit.model) for fit in competing if fit.model), key=rank)
