"""What a retrained run keeps of the run that it came from, so that it never reads that again."""

from danetune.bundles.manifest import damaged
from danetune.frozen import Frozen
from danetune.runs.records import FitSpec
from danetune.storage import Folder
from danetune.tables.dataset import TableInfo

_ORIGIN = "records/origin.json"


class PlannedFit(Frozen):
    """A fit of the search that is to be repeated. It names other fits by their numbers there.

    `spec.work` is set if the clock or ASHA decided its length. `share` is the work that it did, as
    a share of what its parameters give, or for a refit of what its parent's best step does.
    `primary` marks the fit behind `models/danet`, which is narrowed if it would break a bound.
    `weight` is its bag's in the search's ensemble.
    """

    spec: FitSpec
    seconds: float
    share: float = 1.0
    primary: bool = False
    weight: float = 0.0

    @property
    def number(self) -> int:
        assert self.spec.repeats is not None
        return self.spec.repeats

    @property
    def inputs(self) -> set[int]:
        """The fits that it needs."""
        parent = () if self.spec.parent is None else (self.spec.parent,)
        return {*parent, *(number for teacher in self.spec.teachers for number in teacher.fits)}

    def changed(self, **changes: object) -> "PlannedFit":
        """With another `spec`."""
        return self.model_copy(update={"spec": self.spec.model_copy(update=changes)})


class Search(Frozen):
    """The run that chose the configurations. Each retrained run hands this on unchanged.

    `latest` is the time of its last validation row, with --time.
    A fit follows its inputs in `plan`.
    """

    run: str
    seed: int
    fingerprint: str
    train_rows: int
    latest: float | None
    plan: tuple[PlannedFit, ...]

    @property
    def weights(self) -> dict[int, float]:
        return {planned.number: planned.weight for planned in self.plan if planned.weight}


class Origin(Frozen):
    """`table` has the columns and the target of the run that is retrained, and none of its rows."""

    search: Search
    table: TableInfo


def lasting_location(folder: Folder) -> str:
    """As it is recorded: the same from any working folder, and with no credentials."""
    return folder.path if folder.local else folder.location


def read_origin(folder: Folder) -> Origin:
    try:
        return Origin.model_validate_json(folder.read(_ORIGIN))
    except (OSError, ValueError) as error:
        raise damaged(folder, f"{_ORIGIN} cannot be read") from error


def write_origin(folder: Folder, origin: Origin) -> None:
    folder.write(_ORIGIN, origin.model_dump_json().encode())
