"""What a run writes down. Everything else in its folder is derived from these."""

from collections.abc import Iterable
from typing import Any, Literal

from danetune.frozen import Frozen
from danetune.metrics import Metric
from danetune.settings import Settings, Value
from danetune.tables.dataset import TableInfo

FORMAT_VERSION = 1
KEPT_PER_FAMILY = 3

RunStatus = Literal["running", "finished", "stopped", "failed"]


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
    folders: tuple[str, ...] = ()
    in_job: bool = False
    fingerprint: str | None = None
    metric: str | None = None
    table: TableInfo | None = None


class Point(Frozen):
    work: int
    progress: float
    score: float
    seconds: float
    cut_at: float | None = None


class Stored(Frozen):
    """Files under `store/<key>/`, as they were after some work."""

    key: str
    files: tuple[str, ...]
    work: int


class StoredModel(Stored):
    """Its predictions lie beside its files. `test` is None until there was time to score it."""

    valid: float
    test: float | None = None
    bytes: int
    rows_per_second: float
    facts: dict[str, Any] = {}


class Fit(Frozen):
    """One fit, as far as it has come. A lost attempt's successor keeps its number."""

    number: int
    kind: Literal["search", "cell"] = "search"
    family: str
    params: dict[str, Value]
    seed: int
    fold: int = 0
    cpus: int = 1
    gpus: float = 0.0
    enlarged: bool = False

    status: Literal["running", "complete", "stopped", "failed"] = "running"
    cause: str = ""
    started: float | None = None
    seconds: float = 0.0
    node: str = ""
    device: str = ""
    valid: float | None = None
    curve: tuple[Point, ...] = ()
    rungs: tuple[float, ...] = ()
    model: StoredModel | None = None
    checkpoint: Stored | None = None

    @property
    def ended(self) -> bool:
        return self.status != "running"

    def but(self, **changes: Any) -> "Fit":
        return self.model_copy(update=changes)

    def ending(self, status: str, cause: str = "") -> "Fit":
        return self.but(status=status, cause=cause, checkpoint=None)


def ranked(fits: Iterable[Fit], metric: Metric) -> list[tuple[Fit, StoredModel]]:
    """The fits that have a model to offer, best first. Of equals, the earlier comes first."""
    offers = [(fit, fit.model) for fit in fits if fit.model and fit.status != "failed"]
    return sorted(offers, key=lambda offer: (metric.loss(offer[1].valid), offer[0].number))
