"""Search spaces: one YAML file for each family, which `--search-spaces` and `--set` override."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from pydantic import PositiveInt, model_validator

from danetune.errors import InputError, suggest
from danetune.families import find_family
from danetune.families.contract import Family, Params
from danetune.frozen import Frozen
from danetune.settings import Preset, Settings, Value, read_yaml, validated
from danetune.tables.schema import Schema

# A wheel holds the checkout's top-level folder inside the package.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = (
    _PACKAGE if (_PACKAGE / "search_spaces").is_dir() else _PACKAGE.parents[1]
) / "search_spaces"
IS_ZERO = " is zero"


class Suggester(Protocol):
    """The part of Optuna's trial that a space needs."""

    def suggest_categorical(self, name: str, choices: Any) -> Any: ...
    def suggest_int(self, name: str, low: int, high: int, *, log: bool) -> int: ...
    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> float: ...


class Dimension(Frozen):
    """`choices`, or a range that is whole when both its ends are.

    or_zero: half of the draws are 0 instead.
    when: searched only where earlier parameters have these values.
    needs: searched only on tables that have such columns.
    """

    choices: tuple[Value, ...] = ()
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    or_zero: bool = False
    when: dict[str, Value] = {}
    needs: Literal["category", "number"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            # YAML reads 1e-3 as text.
            ends = {k: float(value[k]) for k in ("low", "high") if isinstance(value.get(k), str)}
            return {**value, **ends}
        return {"choices": value if isinstance(value, list | tuple) else [value]}

    @model_validator(mode="after")
    def _choices_or_range(self) -> Self:
        if self.low is None or self.high is None:
            if not self.choices or self.low is not None or self.high is not None:
                raise ValueError("give a value, a list of choices, or both low and high")
        elif self.choices or self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low <= high, no choices, and low > 0 on a log scale")
        return self

    @property
    def ends(self) -> tuple[Value, ...]:
        """Its choices, or the ends of its range."""
        return self.choices or tuple(end for end in (self.low, self.high) if end is not None)

    def draw(self, name: str, trial: Suggester) -> Value:
        if self.low is None or self.high is None:
            chosen: Value = trial.suggest_categorical(name, self.choices)
            return chosen
        if self.or_zero and trial.suggest_categorical(name + IS_ZERO, (False, True)):
            return 0.0
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(name, self.low, self.high, log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log)


class _Wide(Frozen):
    """What replaces parts of a space on a table of at least `columns` feature columns."""

    columns: PositiveInt
    space: dict[str, Dimension]


class _Section(Frozen):
    space: dict[str, Dimension] = {}
    first: tuple[dict[str, Value], ...] = ()
    wide: _Wide | None = None


class _File(Frozen):
    default: _Section | None = None
    paper: _Section | None = None


@dataclass(frozen=True)
class Space:
    """One family's space on one table. `first` is tried, in order, before TPE takes over.

    `forced` holds the dimensions that bind a first configuration too.
    """

    family: Family
    dimensions: Mapping[str, Dimension]
    first: tuple[Params, ...]
    forced: Mapping[str, Dimension]

    def draw(self, trial: Suggester) -> Params:
        return self.complete(self.walk(trial))

    def walk(self, trial: Suggester) -> Params:
        """Ask for each dimension that applies, in order."""
        params: dict[str, Value] = {}
        defaults = self.complete({})
        for name, dimension in self.dimensions.items():
            if all(params.get(k, defaults.get(k)) == v for k, v in dimension.when.items()):
                params[name] = dimension.draw(name, trial)
        return params

    @property
    def recipe(self) -> Params:
        """The family's defaults, each brought inside its dimension."""
        defaults = self.complete({})
        inside = {name: _nearest(defaults.get(name), d) for name, d in self.dimensions.items()}
        return self.complete(inside)

    def overridden(self, params: Params) -> Params:
        whole = self.complete(params)
        inside = {name: _nearest(whole.get(name), d) for name, d in self.forced.items()}
        return self.complete({**whole, **inside})

    def complete(self, params: Params) -> Params:
        """Validated, and with the family's defaults for all that is not named."""
        name, model = self.family.name, self.family.params
        for key in params:
            if key not in model.model_fields:
                hint = suggest(key, model.model_fields)
                raise InputError(f"{name} has no parameter {key!r}. {hint}")
        try:
            return validated(model, params).model_dump(exclude_none=True)
        except InputError as error:
            raise InputError(f"{name}.{error}") from error


def load_space(family: Family, settings: Settings, schema: Schema) -> Space:
    section = _section(family, settings.search_spaces, settings.preset)
    wide = section.wide if section.wide and len(schema.columns) >= section.wide.columns else None
    forced = (wide.space if wide else {}) | _overrides(family, settings.set)
    named = section.space | forced
    usable = {name: d for name, d in named.items() if not d.needs or schema.names(d.needs)}
    space = Space(family, usable, (), forced)
    for name, dimension in named.items():
        for value in dimension.ends:
            space.complete({name: value})

    fixed = {name: d.choices[0] for name, d in named.items() if len(d.choices) == 1}
    first = []
    for listed in section.first or [{}]:
        if (params := space.overridden(fixed | listed)) not in first:
            first.append(params)
    return replace(space, first=tuple(first))


def check_overrides(settings: Settings, families: list[Family]) -> None:
    """Refuse overrides that no family of the run would read."""
    for key in settings.set:
        name, dot, _ = key.partition(".")
        if not dot:
            raise InputError(f"--set {key} names no family. Write FAMILY.PARAMETER=VALUE.")
        if find_family(name) not in families:
            raise InputError(f"--set {key} is for {name}, which is not among the run's families.")
    if settings.search_spaces is not None:
        if not (files := list(Path(settings.search_spaces).glob("*.yaml"))):
            raise InputError(f"{settings.search_spaces} is not a folder of FAMILY.yaml files.")
        for file in files:
            find_family(file.stem)


def _section(family: Family, folder: str | None, preset: Preset) -> _Section:
    path = SHIPPED / f"{family.name}.yaml"
    if folder is not None and (Path(folder) / path.name).exists():
        path = Path(folder) / path.name
    keys = read_yaml(path)
    try:
        file = validated(_File, keys)
    except InputError as error:
        raise InputError(f"In {path}, {error}") from error
    # A family that the paper did not run has its default space under either preset.
    if (section := getattr(file, preset) or file.default) is None:
        raise InputError(f"{path} has no section {preset!r}.")
    return section


def _overrides(family: Family, assignments: Mapping[str, Any]) -> dict[str, Dimension]:
    prefix = f"{family.name}."
    ours = {key: value for key, value in assignments.items() if key.startswith(prefix)}
    space = validated(_Section, {"space": ours}).space
    return {key.removeprefix(prefix): dimension for key, dimension in space.items()}


def _nearest(value: Value | None, dimension: Dimension) -> Value:
    """A value, brought inside a dimension."""
    if dimension.low is None or dimension.high is None:
        return value if value is not None and value in dimension.choices else dimension.choices[0]
    inside = value if isinstance(value, int | float) else dimension.low
    return min(max(inside, dimension.low), dimension.high)
