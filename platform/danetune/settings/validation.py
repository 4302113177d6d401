"""From flat keys to validated settings, or to a one-sentence message about the first error."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from danetune.credentials import redact
from danetune.errors import InputError, suggest
from danetune.frozen import Frozen
from danetune.settings.models import GIVEN, Grid, Settings, TableSettings

_Model = TypeVar("_Model", bound=Frozen)
_UNION_BRANCHES = ("bool", "int", "float", "str")


def make_settings(keys: Mapping[str, Any], *, sweep: bool = False) -> Settings:
    """Validate flat keys. Those about a table are the defaults of each entry under `tables`."""
    keys = {key: value for key, value in keys.items() if value is not None}
    table_keys = TableSettings.model_fields
    job_keys = [key for key in Settings.model_fields if key not in ("grid", "retrained_from")]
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
        "tables": [chosen(table_keys.keys() - job_keys) | entry for entry in entries],
        "grid": chosen(Grid.model_fields) if sweep else None,
    }
    settings = validated(Settings, fields)
    return settings.model_copy(update={"tables": _disambiguate_names(settings.tables)})


def _disambiguate_names(tables: tuple[TableSettings, ...]) -> tuple[TableSettings, ...]:
    """Files of one name, such as a/train.csv and b/train.csv, are named for their folders."""
    paths = {
        n: Path(redact(str(t.table)))
        for n, t in enumerate(tables)
        if isinstance(t.table, str | Path)
    }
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
    """Build a settings model, or raise the first error as one sentence."""
    try:
        return model.model_validate(fields, context=GIVEN)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        # A location also names the branch of a union, which would mean nothing to the user.
        keys = [key for key in fault["loc"] if re.fullmatch(r"[A-Za-z_][\w.]*", str(key))]
        name = next((key for key in reversed(keys) if key not in _UNION_BRANCHES), None)
        if name is None:
            raise InputError(reason) from error
        if fault["type"] == "extra_forbidden":
            raise InputError(f"{name!r} is not a known key.") from error
        if fault["type"] == "missing":
            raise InputError(f"No {name} was given.") from error
        given = " ".join(repr(fault["input"]).splitlines())
        raise InputError(
            f"{name} cannot be {given}: {reason[0].lower()}{reason[1:].rstrip('.')}."
        ) from error
