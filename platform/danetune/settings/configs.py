"""A job's YAML file, which may extend another, and the flags that override it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from danetune.errors import InputError
from danetune.frozen import Frozen
from danetune.settings.validation import validated
from danetune.settings.values import Assignments, parse_yaml


class _Set(Frozen):
    set: Assignments


def read_yaml(path: str | Path) -> dict[str, Any]:
    try:
        keys = parse_yaml(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold lines of the form 'key: value'.")
    return keys


def read_config(path: str | Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's keys, over those of the file that it `extends`, which is found from its folder."""
    if (resolved := Path(path).resolve()) in extended_by:
        raise InputError(f"{path} extends itself.")
    keys = read_yaml(path)
    if (base := keys.pop("extends", None)) is None:
        return keys
    return merge_settings(
        read_config(Path(path).parent / str(base), (*extended_by, resolved)), keys
    )


def merge_settings(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge settings: a key in `over` replaces the one in `base`, but `set` is merged by key."""
    replaced = {"table", "tables"} if over.keys() & {"table", "tables"} else set()
    keys = {key: value for key, value in base.items() if key not in replaced} | dict(over)
    if base.get("set") and over.get("set"):
        earlier, later = (validated(_Set, {"set": layer["set"]}).set for layer in (base, over))
        keys["set"] = earlier | later
    return keys
