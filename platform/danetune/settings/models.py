"""The settings models: for reading a file, for one table, and for a whole job."""

import posixpath
import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_serializer,
    field_validator,
)

from danetune.credentials import redact
from danetune.frozen import Frozen
from danetune.settings.metric_names import is_custom, metric_name
from danetune.settings.values import (
    COMMAS,
    Assignments,
    Columns,
    Costs,
    Directions,
    ImportName,
    Latency,
    Levels,
    Location,
    Preset,
    Seconds,
    Share,
    Shortcut,
    Size,
    Task,
    Tracker,
    Value,
    Zone,
)

DEFAULT_BUDGET = 300.0
IN_MEMORY = "<in memory>"
# The validation context of settings that come from the user.
GIVEN = "given"
_DEFAULT_AXES: dict[str, tuple[Value, ...]] = {"depth": (2, 8, 20, 32), "width": (1, 5, 8)}


def _is_path(table: object) -> bool:
    """Whether a table is a local path, and not a URI, a `sklearn:` name or a table in memory."""
    named = isinstance(table, str | Path) and table != IN_MEMORY
    return named and not re.match(r"\w{2,}:", str(table))


class ReadOptions(Frozen):
    """How to read a file. None means that the reader detects it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: PositiveInt | Literal["none"] | None = None
    sheet: str | None = None
    day_first: bool | None = None
    timezone: Zone | None = None


# The settings that `retrain` takes.
RETRAIN_KEYS = (
    *("out", "resume", "valid", "test", "holdout", "seed", "budget", "metric", "teacher"),
    *("keep_training_data", "max_size", "max_latency", "log_to", *ReadOptions.model_fields),
    *("gpus_per_trial", "cpus_per_trial", "max_concurrent", "address"),
)


class Decision(Frozen):
    """What one call of a binary model may override."""

    threshold: float | None = Field(default=None, ge=0, le=1, allow_inf_nan=False)
    positive: Value | None = None
    costs: Costs | None = None


class TableSettings(ReadOptions):
    """One table and what to learn from it. Tables are paths, DataFrames or Arrow tables.

    `set` holds only the table's own assignments. The job's override them.
    """

    data: Location | None = None
    table: Any
    target: str
    name: str | None = None
    task: Task | None = None
    metric: str | Callable[..., Any] | None = None
    valid: Any = None
    test: Any = None
    holdout: float = Field(default=0.1, ge=0, lt=1)
    holdout_last: PositiveInt | None = None
    max_rows: PositiveInt | None = None
    max_valid_rows: PositiveInt = 20_000
    folds: int | None = Field(default=None, ge=1, le=50)
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    categorical: Columns = ()
    text: Columns = ()
    ignore: Columns = ()
    positive: Value | None = None
    keep_outliers: bool = False
    quantiles: Levels = ()
    exposure: str | None = None
    costs: Costs | None = None
    monotone: Directions = {}
    set: Assignments = {}
    optional: bool = False
    source: str | None = None

    @property
    def asked_metric(self) -> str | None:
        """The metric that is named, or that another setting implies."""
        implied = "pinball" if self.quantiles else "poisson_deviance" if self.exposure else None
        implied = implied or ("cost" if self.costs else None)
        return metric_name(self.metric) if self.metric else implied

    @property
    def metric_flag(self) -> str:
        """The flag that implies the task. A user's own metric implies none."""
        is_own = is_custom(self.asked_metric or "")
        flags = ("metric", "quantiles", "exposure", "costs")[is_own:]
        return f"--{next((flag for flag in flags if getattr(self, flag)), 'metric')}"

    @field_serializer("metric", when_used="json-unless-none")
    def _metric_name(self, metric: object) -> str:
        return metric_name(metric)

    @field_validator("table", "valid", "test")
    @classmethod
    def _inside_data(cls, table: object, info: ValidationInfo) -> object:
        if (data := info.data.get("data")) is None or not _is_path(table):
            return table
        path = Path(str(table)).expanduser()
        if _is_path(data) or path.is_absolute():
            # Absolute, so that validating the result again changes nothing.
            return str(Path(data).expanduser().absolute() / path)
        return posixpath.join(data, path.as_posix())

    @field_serializer("table", "valid", "test", when_used="json-unless-none")
    def _location(self, table: object) -> str:
        """Absolute, so that a run can be resumed from any folder, and without credentials."""
        if _is_path(table):
            return str(Path(str(table)).expanduser().absolute())
        return redact(str(table)) if isinstance(table, str | Path) else IN_MEMORY


class Grid(Frozen):
    """The cells of a sweep. Width is the paper's K."""

    depth: Annotated[tuple[PositiveInt, ...], COMMAS] = ()
    width: Annotated[tuple[PositiveInt, ...], COMMAS] = ()
    shortcut: Annotated[tuple[Shortcut, ...], COMMAS] = ()

    @property
    def axes(self) -> dict[str, tuple[Value, ...]]:
        """The axes that are varied. Any other keeps the recipe's value."""
        given = {name: tuple(dict.fromkeys(values)) for name, values in self if values}
        return given or dict(_DEFAULT_AXES)

    @property
    def cells(self) -> list[dict[str, Value]]:
        axes = self.axes
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


class Settings(Frozen):
    """A job: its tables, what to search, and where.

    `fixed` is by family, then by a configuration's name, then by parameter.
    `retrained_from` is set by `retrain` alone, and only records which run that was given.
    """

    tables: tuple[TableSettings, ...] = Field(min_length=1)
    grid: Grid | None = None
    budget: Seconds | None = None
    trials: PositiveInt | None = None
    trials_per_family: PositiveInt | dict[str, PositiveInt] | None = None
    families: Annotated[tuple[str, ...], COMMAS] = ()
    fixed: dict[str, dict[str, dict[str, Value]]] = {}
    seeds: PositiveInt = 1
    asha: bool = True
    refine: bool = True
    keep_training_data: bool = False
    max_size: Size = None
    max_latency: Latency = None
    teacher: ImportName | None = None
    preset: Preset = "default"
    seed: NonNegativeInt = Field(default=0, lt=2**31)
    search_spaces: Location | None = None
    set: Assignments = {}
    gpus_per_trial: Share | dict[str, Share] | None = None
    cpus_per_trial: PositiveInt | None = None
    max_concurrent: PositiveInt | None = None
    address: str | None = None
    out: Location | None = None
    resume: bool = False
    warm_start: Location | None = None
    log_to: Annotated[tuple[Tracker, ...], COMMAS] = ()
    retrained_from: str | None = None

    @field_serializer("search_spaces", when_used="json-unless-none")
    def _absolute(self, folder: str) -> str:
        return str(Path(folder).absolute())

    @field_validator("gpus_per_trial")
    @classmethod
    def _at_most_one(cls, value: float | dict[str, float] | None, info: ValidationInfo) -> object:
        """A larger number is refused from a user, and read as 1 from a run's records."""

        def limited(share: float) -> float:
            if share > 1 and info.context == GIVEN:
                raise ValueError("a trial trains on one GPU, so give 1 or a fraction of it")
            return min(share, 1.0)

        if isinstance(value, dict):
            return {family: limited(share) for family, share in value.items()}
        return value and limited(value)

    @field_validator("fixed", mode="before")
    @classmethod
    def _three_levels(cls, value: object) -> object:
        def holds_mappings(level: object) -> bool:
            return isinstance(level, dict) and all(isinstance(v, dict) for v in level.values())

        if not isinstance(value, dict) or not all(v and holds_mappings(v) for v in value.values()):
            raise ValueError("write FAMILY: {NAME: {PARAMETER: VALUE}}")
        return value

    @property
    def counts_trials(self) -> bool:
        return bool(self.trials or self.trials_per_family)

    @property
    def cell_seeds(self) -> range:
        """The seeds that a sweep fits each cell with."""
        return range(self.seed, self.seed + self.seeds)

    @property
    def all_fixed(self) -> bool:
        return bool(self.families) and all(name in self.fixed for name in self.families)

    @property
    def is_comparison(self) -> bool:
        """Whether the job is a comparison of methods, beyond a search for one model."""
        return not self.grid and (self.seeds > 1 or bool(self.fixed))

    @property
    def runs_follow_ups(self) -> bool:
        """Whether follow-up fits run after the search. A sweep or a comparison has none."""
        return self.refine and self.preset == "default" and not (self.grid or self.is_comparison)

    @property
    def seconds(self) -> float | None:
        """The effective time budget. None means that no decision may depend on a clock."""
        if self.grid or self.retrained_from:
            return self.budget
        return self.budget or (None if self.counts_trials or self.all_fixed else DEFAULT_BUDGET)
