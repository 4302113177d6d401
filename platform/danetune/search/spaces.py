"""Search spaces: one YAML file for each family, which `--search-spaces` and `--set` override."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from pydantic import FiniteFloat, PositiveInt, model_validator

from danetune.errors import InputError, suggest
from danetune.families.contract import Family, Params
from danetune.frozen import Frozen
from danetune.settings import Preset, Task, Value, read_yaml, validated
from danetune.tables.dataset import TableInfo

# A wheel holds the checkout's top-level folder inside the package.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = (
    _PACKAGE if (_PACKAGE / "search_spaces").is_dir() else _PACKAGE.parents[1]
) / "search_spaces"
IS_ZERO = " is zero"
_Need = Literal["category", "number", "skewed", "gpu"]


class Suggester(Protocol):
    """The part of Optuna's trial that a space needs."""

    def suggest_categorical(self, name: str, choices: Any) -> Any: ...
    def suggest_int(self, name: str, low: int, high: int, *, log: bool) -> int: ...
    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> float: ...


class Dimension(Frozen):
    """`choices`, or a range, which is whole if its parameter is.

    or_zero: half of the draws are 0 instead.
    when: searched only where earlier parameters have these values.
    needs: searched only on tables that have such columns or a skewed target, or only
        if the trials get a GPU.
    """

    choices: tuple[Value, ...] = ()
    low: int | FiniteFloat | None = None
    high: int | FiniteFloat | None = None
    log: bool = False
    or_zero: bool = False
    when: dict[str, Value] = {}
    needs: _Need | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            if unknown := [str(key) for key in value if key not in cls.model_fields]:
                hint = suggest(unknown[0], cls.model_fields)
                raise ValueError(f"there is no key {unknown[0]!r} ({hint.rstrip('.')})")
            return value
        if value is None:
            return {}
        return {"choices": value if isinstance(value, list | tuple) else [value]}

    @model_validator(mode="after")
    def _choices_or_range(self) -> Self:
        if self.low is None or self.high is None:
            if not self.choices or self.low is not None or self.high is not None:
                raise ValueError("give a value, a list of choices, or both low and high")
            if self.log or self.or_zero:
                raise ValueError("log and or_zero are for a range, not for choices")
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


def _is_met(need: _Need | None, table: TableInfo, gpu: bool) -> bool:
    if need == "category":
        # A text whose cells repeat is a category too.
        return bool(table.features.names("category", "text"))
    if need == "skewed":
        # A deviance or a logarithmic loss has its own link.
        return table.target.skewed and table.target.objective.loss not in ("tweedie", "logarithmic")
    return gpu if need == "gpu" else not need or bool(table.features.names(need))


class _TableFilter(Frozen):
    """The tables that a portfolio entry or a student is for. Rows are training rows."""

    min_rows: int = 0
    max_rows: float = math.inf
    min_columns: int = 0
    max_columns: float = math.inf
    needs: _Need | None = None
    tasks: tuple[Task, ...] = ()

    def include(self, table: TableInfo, gpu: bool) -> bool:
        return (
            self.min_rows <= table.train_rows <= self.max_rows
            and self.min_columns <= len(table.features.columns) <= self.max_columns
            and _is_met(self.needs, table, gpu)
            and (not self.tasks or table.target.task in self.tasks)
        )


class _Entry(Frozen):
    params: dict[str, Value]
    only: _TableFilter = _TableFilter()

    @model_validator(mode="before")
    @classmethod
    def _only_among_the_parameters(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise ValueError("write {PARAMETER: VALUE, ...}")
        params = {key: own for key, own in value.items() if key != "only"}
        return {"params": params, "only": value.get("only", {})}


class _Section(Frozen):
    space: dict[str, Dimension] = {}
    first: tuple[_Entry, ...] = ()
    student: tuple[_Entry, ...] = ()
    student_space: dict[str, Dimension] = {}
    wide: _Wide | None = None


class _File(Frozen):
    default: _Section | None = None
    paper: _Section | None = None


@dataclass(frozen=True)
class Space:
    """One family's space on one table. `portfolio` is tried, in order, before TPE takes over.

    `forced` holds the dimensions that bind the portfolio too.
    `students` is the space of those that learn from the ensemble, in a family that can.
    `suits` is false if the file's portfolio entries are all for other tables or presets.
    """

    family: Family
    dimensions: Mapping[str, Dimension]
    portfolio: tuple[Params, ...]
    forced: Mapping[str, Dimension]
    students: "Space | None" = None
    suits: bool = True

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
        return self.inside({})

    @property
    def searched(self) -> list[str]:
        """The parameters that have more than one value."""
        return [name for name, dimension in self.dimensions.items() if len(set(dimension.ends)) > 1]

    def inside(self, params: Params) -> Params:
        """With each value brought inside its dimension."""
        return self._clipped(params, self.dimensions)

    def overridden(self, params: Params) -> Params:
        """With only the `forced` values brought inside theirs."""
        return self._clipped(params, self.forced)

    def _clipped(self, params: Params, dimensions: Mapping[str, Dimension]) -> Params:
        whole = self.complete(params)
        inside = {name: _nearest(whole.get(name), d) for name, d in dimensions.items()}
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


def load_space(
    family: Family,
    table: TableInfo,
    preset: Preset = "default",
    folder: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    gpu: bool = False,
) -> Space:
    """`folder` is that of `--search-spaces`, and `overrides` has the assignments of `--set`."""
    path, schema = _path(family, folder), table.features
    blank = Space(family, {}, (), {})
    keys = read_yaml(path)
    with prefixed(f"In {path}, "):
        section, own_preset = _section(keys, preset)
        named, of_students = _typed(blank, section.space), _typed(blank, section.student_space)
        forced = _typed(blank, section.wide.space) if section.wide else {}
        if section.wide and len(schema.columns) < section.wide.columns:
            forced = {}
        _check_conditions(named | forced)
        _check_conditions(of_students)
        if section.student and not family.net:
            raise InputError(f"only a net can be a student, and {family.name} is not one.")
        for entry in (*section.first, *section.student):
            blank.complete(entry.params)
    with prefixed("In --set, "):
        forced |= _typed(blank, _overrides(family, overrides or {}))
        _check_conditions(named := named | forced)
    fixed = {
        name: d.choices[0]
        for name, d in named.items()
        if len(d.choices) == 1 and (gpu or d.needs != "gpu")
    }

    def space_of(dimensions: Mapping[str, Dimension], entries: Sequence[_Entry]) -> Space:
        usable = {name: d for name, d in dimensions.items() if _is_met(d.needs, table, gpu)}
        space, portfolio = Space(family, usable, (), forced), []
        entries = [entry for entry in entries if entry.only.include(table, gpu)]
        # Entries that were sized for a CPU would waste the GPU's time.
        for entry in [entry for entry in entries if entry.only.needs == "gpu"] or entries:
            if (params := space.overridden(fixed | entry.params)) not in portfolio:
                portfolio.append(params)
        return replace(space, portfolio=tuple(portfolio))

    space, students = (
        space_of(named, section.first),
        space_of(of_students | forced, section.student),
    )
    return replace(
        space,
        portfolio=space.portfolio or (space.overridden(fixed),),
        students=students if students.portfolio else None,
        suits=own_preset and bool(space.portfolio or not section.first),
    )


@contextmanager
def prefixed(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}{error}") from error


def _path(family: Family, folder: str | None) -> Path:
    name = f"{family.name}.yaml"
    return own if folder is not None and (own := Path(folder) / name).exists() else SHIPPED / name


def _section(keys: Mapping[str, Any], preset: Preset) -> tuple[_Section, bool]:
    """And whether it is the preset's own."""
    file = validated(_File, keys)
    # A family that the paper did not run has its default space under either preset.
    if (section := getattr(file, preset) or file.default) is None:
        raise InputError(f"there is no section {preset!r}.")
    return section, section is getattr(file, preset)


def _typed(blank: Space, dimensions: Mapping[str, Dimension]) -> dict[str, Dimension]:
    """Each value as its parameter reads it: YAML gives 1e-3 as text, and 1 where 1.0 is meant.

    What a parameter would refuse is refused here, and not when the search first draws it.
    """

    def read(name: str, value: Value) -> Value:
        return blank.complete({name: value})[name]

    typed = {}
    for name, dimension in dimensions.items():
        ends = [read(name, end) for end in dimension.ends]
        values: dict[str, Any] = {"choices": tuple(dict.fromkeys(ends))}
        if not dimension.choices:
            values = dict(zip(("low", "high"), ends, strict=True))
            if isinstance(ends[0], int) and ends[0] != ends[1]:
                read(name, ends[0] + 1)
        if dimension.or_zero:
            read(name, 0)
        values["when"] = {key: read(key, value) for key, value in dimension.when.items()}
        typed[name] = dimension.model_copy(update=values)
    return typed


def _check_conditions(dimensions: Mapping[str, Dimension]) -> None:
    later = dict(dimensions)
    for name, dimension in dimensions.items():
        if early := [key for key in dimension.when if key in later]:
            raise InputError(f"{name} depends on {early[0]}, so it must come after it.")
        del later[name]


def _overrides(family: Family, assignments: Mapping[str, Any]) -> dict[str, Dimension]:
    prefix = f"{family.name}."
    ours = {key: value for key, value in assignments.items() if key.startswith(prefix)}
    space = validated(_Section, {"space": ours}).space
    return {key.removeprefix(prefix): dimension for key, dimension in space.items()}


def _nearest(value: Value | None, dimension: Dimension) -> Value:
    """A value, brought inside a dimension."""
    if dimension.low is None or dimension.high is None:
        return value if value is not None and value in dimension.choices else dimension.choices[0]
    if dimension.or_zero and value == 0:
        return 0.0
    inside = value if isinstance(value, int | float) else dimension.low
    return min(max(inside, dimension.low), dimension.high)
