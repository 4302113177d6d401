"""The kinds of value that settings take, and the short ways to write them."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from danetune.credentials import redact
from danetune.errors import InputError

Task = Literal["binary", "multiclass", "regression"]
Preset = Literal["default", "paper"]
Shortcut = Literal["raw", "residual", "dense", "none"]
Tracker = Literal["tensorboard", "mlflow"]
Value = bool | int | float | str

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_A_SIZE = "a size with its unit, such as 500kB or 20MB"
_BRIEF_UNITS = {"us": "1e-6", "ms": "1e-3", "s": "1"}
_SIGNS = {"+": "+", "1": "+", "-": "-", "-1": "-"}


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def _listed(value: object) -> object:
    """Accept `a,b` or a single value as a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def _columns(value: object) -> object:
    """Leave `a,b` whole: it may be one column's name, which only the table can tell."""
    return [value] if isinstance(value, str | int) else value


def _amount(units: Mapping[str, int | str], wanted: str, value: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"give {wanted}")
    return float(Decimal(match[1]) * Decimal(units[match[2]]))


def _seconds(value: object) -> object:
    wanted = "a time such as 90s, 10m or 2h"
    return _amount(_UNITS, wanted, value) if isinstance(value, str) else value


def _bound(units: Mapping[str, int | str], wanted: str, value: object) -> float | None:
    """A bare number is refused, since 5 would seldom mean 5 bytes or 5 seconds."""
    if str(value).lower() == "none":
        return None
    if not (amount := _amount(units, wanted, value)):
        raise ValueError("give more than 0, or none for no bound")
    return amount


def _bytes(value: object) -> int:
    return round(_amount(_BYTES, _A_SIZE, value))


def written_size(count: float) -> str:
    """Exactly, as a setting would give it."""
    return _in_units(count, 6, "MB") if count >= 10**6 else _in_units(count, 3, "kB")


def written_latency(seconds: float) -> str:
    return _in_units(seconds, -3, "ms")


def _in_units(amount: float, exponent: int, unit: str) -> str:
    return f"{Decimal(str(amount)).scaleb(-exponent).normalize():f}{unit}"


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo:
    """A zone by its IANA name, or a fixed offset such as +02:00."""
    try:
        fixed = name.startswith(("+", "-")) and datetime.strptime(name, "%z").tzinfo
        return fixed or (UTC if name == "UTC" else ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        by_city = [z for z in available_timezones() if f"/{z}".lower().endswith(f"/{name.lower()}")]
        example = min(by_city, key=len, default="Europe/Paris, UTC or +02:00")
        raise InputError(f"There is no time zone {name!r}. Give one such as {example}.") from error


def _zone(name: str) -> str:
    find_zone(name)
    return name


def _assignments(value: object) -> object:
    """Turn the flags' `family.parameter=value` into the mapping that YAML and Python give."""
    if not isinstance(value, str | list | tuple):
        return value
    pairs = [str(item).partition("=") for item in ([value] if isinstance(value, str) else value)]
    if not all(sign and text.strip() for _, sign, text in pairs):
        raise ValueError("write FAMILY.PARAMETER=VALUE, such as danet.depth=8")
    return {key.strip(): parse_yaml(text, f"--set {key}") for key, _, text in pairs}


def _import_name(value: object) -> object:
    """MODULE:CLASS. Python may give the class itself."""
    if hasattr(value, "__qualname__"):
        value = f"{value.__module__}:{value.__qualname__}"
    if not (isinstance(value, str) and re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", value)):
        raise ValueError(
            "name a class or a function at the top of its module as MODULE:CLASS, such as "
            "sklearn.ensemble:ExtraTreesClassifier"
        )
    return value


def _levels(levels: tuple[float, ...]) -> tuple[float, ...]:
    if not all(0 < level < 1 for level in levels):
        raise ValueError("give numbers between 0 and 1, such as 0.1,0.5,0.9")
    return tuple(sorted(set(levels)))


def _costs(value: object) -> object:
    """Turn `fn=5,fp=1` into the mapping that YAML and Python give."""
    if isinstance(value, str):
        pairs = [part.partition("=") for part in value.split(",")]
        value = {key.strip().lower(): number for key, _, number in pairs if number.strip()}
        value = value if len(value) == len(pairs) else {}
    if not isinstance(value, dict) or value.keys() != {"fn", "fp"}:
        raise ValueError("give the cost of a false negative and of a false positive: fn=5,fp=1")
    return value


def _directions(value: object) -> object:
    """Turn `a=+,b=-` into the mapping that YAML and Python give. A name may have commas."""
    if isinstance(value, dict):
        pairs = [(str(name), _SIGNS.get(str(sign))) for name, sign in value.items()]
    else:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        *parts, rest = re.split(r"=\s*([+-])\s*(?:,|$)", text)
        pairs = [*zip(parts[::2], parts[1::2], strict=True), *([(rest, None)] if rest else [])]
    if not all(name.strip() and sign for name, sign in pairs):
        raise ValueError("write COLUMN=+ or COLUMN=-, such as income=+,debt=-")
    directions = {name.strip(): sign for name, sign in pairs}
    if both := [name.strip() for name, sign in pairs if directions[name.strip()] != sign]:
        raise ValueError(f"{both[0]!r} is given both directions")
    return directions


ImportName = Annotated[str, BeforeValidator(_import_name)]
Columns = Annotated[tuple[str, ...], BeforeValidator(_columns)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds)]
Bytes = Annotated[int, Field(gt=0), BeforeValidator(_bytes)]
Size = Annotated[
    float | None,
    BeforeValidator(partial(_bound, _BYTES, _A_SIZE)),
    PlainSerializer(written_size, when_used="unless-none"),
]
Latency = Annotated[
    float | None,
    BeforeValidator(partial(_bound, _BRIEF_UNITS, "a time with its unit, such as 0.5ms or 5ms")),
    PlainSerializer(written_latency, when_used="unless-none"),
]
Location = Annotated[
    str,
    BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v),
    PlainSerializer(redact, when_used="json"),
]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Assignments = Annotated[dict[str, Any], BeforeValidator(_assignments)]
COMMAS = BeforeValidator(_listed)
Levels = Annotated[tuple[float, ...], COMMAS, AfterValidator(_levels)]
Costs = Annotated[
    dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]], BeforeValidator(_costs)
]
Directions = Annotated[dict[str, Literal["+", "-"]], BeforeValidator(_directions)]
Zone = Annotated[str, AfterValidator(_zone)]
