"""One validated model of the settings, for the flags, a job's YAML and Python alike."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_serializer,
    field_validator,
)

from danetune.errors import InputError, suggest
from danetune.frozen import Frozen

Task = Literal["binary", "multiclass", "regression"]
Preset = Literal["default", "paper"]
Shortcut = Literal["raw", "residual", "dense", "none"]
Value = bool | int | float | str
_Model = TypeVar("_Model", bound=Frozen)

DEFAULT_BUDGET = 300.0
IN_MEMORY = "<in memory>"
_BRANCHES = ("bool", "int", "float", "str")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def _listed(value: object) -> object:
    """Let `a,b` and a lone value stand for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


def _columns(value: object) -> object:
    """Leave `a,b` whole: it may be one column's name, which only the table can tell."""
    return [value] if isinstance(value, str | int) else value


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smh]?)", value.strip().lower())
    if not match:
        raise ValueError("give a time such as 90s, 10m or 2h")
    return float(match[1]) * _UNITS[match[2]]


def _assignments(value: object) -> object:
    """Turn the flags' `family.parameter=value` into the mapping that YAML and Python give."""
    if not isinstance(value, str | list | tuple):
        return value
    pairs = [str(item).partition("=") for item in ([value] if isinstance(value, str) else value)]
    if not all(sign and text.strip() for _, sign, text in pairs):
        raise ValueError("write FAMILY.PARAMETER=VALUE, such as danet.depth=8")
    return {key.strip(): parse_yaml(text, f"--set {key}") for key, _, text in pairs}


Columns = Annotated[tuple[str, ...], BeforeValidator(_columns)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds)]
Location = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ReadOptions(Frozen):
    """What settles a doubt about a file. None leaves the choice to the reader."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: PositiveInt | Literal["none"] | None = None
    sheet: str | None = None
    day_first: bool | None = None


class TableSettings(ReadOptions):
    """One table and what to learn from it. Tables are paths, DataFrames or Arrow tables."""

    table: Any
    target: str
    name: str | None = None
    task: Task | None = None
    metric: str | None = None
    valid: Any = None
    test: Any = None
    holdout: float = Field(default=0.1, ge=0, lt=1)
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    categorical: Columns = ()
    ignore: Columns = ()
    positive: Value | None = None

    @field_serializer("table", "valid", "test", when_used="json-unless-none")
    def _location(self, table: object) -> str:
        """Absolute, so that a run can be resumed from any folder."""
        if not isinstance(table, str | Path) or table == IN_MEMORY:
            return IN_MEMORY
        return (
            str(table)
            if re.match(r"\w{2,}:", str(table))
            else str(Path(table).expanduser().absolute())
        )


class Grid(Frozen):
    """The cells of a sweep. Width is the paper's K."""

    depth: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)] = ()
    width: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)] = ()
    shortcut: Annotated[tuple[Shortcut, ...], BeforeValidator(_listed)] = ()
    seeds: PositiveInt = 1


class Settings(Frozen):
    """A job: its tables, what to search, and where."""

    tables: tuple[TableSettings, ...] = Field(min_length=1)
    grid: Grid | None = None
    budget: Seconds | None = None
    trials: PositiveInt | None = None
    families: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    preset: Preset = "default"
    seed: NonNegativeInt = Field(default=0, lt=2**31)
    search_spaces: Location | None = None
    set: Annotated[dict[str, Any], BeforeValidator(_assignments)] = {}
    gpus_per_trial: Share | dict[str, Share] | None = None
    cpus_per_trial: PositiveInt | None = None
    max_concurrent: PositiveInt | None = None
    address: str | None = None
    out: Location | None = None
    resume: bool = False
    warm_start: Location | None = None

    @field_serializer("search_spaces", when_used="json-unless-none")
    def _absolute(self, folder: str) -> str:
        return str(Path(folder).absolute())

    @field_validator("gpus_per_trial")
    @classmethod
    def _fraction_or_whole(cls, value: float | dict[str, float] | None) -> object:
        shares = value.values() if isinstance(value, dict) else [value or 0.0]
        if any(share > 1 and not share.is_integer() for share in shares):
            raise ValueError("give a fraction of one GPU, or a whole number of them")
        return value

    @property
    def seconds(self) -> float | None:
        """The budget in force. None means that no decision may read a clock."""
        return None if self.grid else self.budget or (None if self.trials else DEFAULT_BUDGET)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def read_yaml(path: str | Path) -> dict[str, Any]:
    try:
        keys = parse_yaml(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold lines of the form 'key: value'.")
    return keys


def make_settings(keys: Mapping[str, Any], *, sweep: bool = False) -> Settings:
    """Validate flat keys. Those about a table are the defaults of each entry under `tables`."""
    keys = {key: value for key, value in keys.items() if value is not None}
    table_keys = TableSettings.model_fields
    job_keys = [key for key in Settings.model_fields if key != "grid"]
    _refuse_unknown(keys, [*table_keys, *job_keys, *(Grid.model_fields if sweep else ())], "")
    entries = keys.get("tables", [{}])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("'tables' should be a list of entries, each with a table and a target.")
    if "table" in keys and "tables" in keys:
        raise InputError("Give either one table or a list of 'tables', not both.")
    for entry in entries:
        _refuse_unknown(entry, list(table_keys), " for a table")

    def chosen(names: Any) -> dict[str, Any]:
        return {key: keys[key] for key in names if key in keys}

    fields = chosen(job_keys) | {
        "tables": [chosen(table_keys) | entry for entry in entries],
        "grid": chosen(Grid.model_fields) if sweep else None,
    }
    settings = validated(Settings, fields)
    return settings.model_copy(update={"tables": _told_apart(settings.tables)})


def _told_apart(tables: tuple[TableSettings, ...]) -> tuple[TableSettings, ...]:
    """Files of one name, such as a/train.csv and b/train.csv, are named for their folders."""
    paths = {n: Path(t.table) for n, t in enumerate(tables) if isinstance(t.table, str | Path)}
    stems = Counter(path.stem for n, path in paths.items() if tables[n].name is None)
    return tuple(
        table.model_copy(update={"name": table.name or paths[n].parent.name or None})
        if n in paths and stems[paths[n].stem] > 1
        else table
        for n, table in enumerate(tables)
    )


def _refuse_unknown(keys: Mapping[str, Any], known: list[str], where: str) -> None:
    for key in keys:
        if key in Grid.model_fields and key not in known:
            raise InputError(f"{key!r} is a setting of a whole sweep. Use `danetune sweep`.")
        if key not in known:
            raise InputError(f"There is no setting {key!r}{where}. {suggest(str(key), known)}")


def validated(model: type[_Model], fields: Mapping[str, Any]) -> _Model:
    """Build a settings model, or raise the first fault as one sentence."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        # A location also names the branch of a union, which would mean nothing to the user.
        keys = [key for key in fault["loc"] if re.fullmatch(r"[A-Za-z_][\w.]*", str(key))]
        name = next((key for key in reversed(keys) if key not in _BRANCHES), None)
        if name is None:
            raise InputError(reason) from error
        if fault["type"] == "extra_forbidden":
            raise InputError(f"{name!r} is not a known key.") from error
        if fault["type"] == "missing":
            raise InputError(f"No {name} was given.") from error
        raise InputError(
            f"{name} cannot be {fault['input']!r}: {reason[0].lower()}{reason[1:].rstrip('.')}."
        ) from error
