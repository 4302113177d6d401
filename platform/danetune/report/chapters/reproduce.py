"""The command that repeats a run, from its settings."""

import shlex
from collections.abc import Iterator
from typing import Any

import yaml

from danetune.credentials import HIDDEN, redact
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages.blocks import Block, Chapter, Code, Item, Table
from danetune.report.results import trial_of
from danetune.runs.records import RunInfo
from danetune.settings import IN_MEMORY, RETRAIN_KEYS, Settings, is_custom, needs_python

# These say where a run happened, or what its table is called, and change no result.
_INCIDENTAL = ("out", "resume", "address", "data", "source", "optional")
# The mappings that a flag can spell.
_PAIRS = ("set", "costs", "monotone")
_SWITCHES = {
    ("asha", False): "--no-asha",
    ("refine", False): "--no-refine",
    ("day_first", False): "--month-first",
}


def reproduce(info: RunInfo, subject: Subject | None = None) -> Chapter:
    """A job's index has no subject."""
    blocks = list(commands(info.settings))
    if subject and subject.leaders:
        blocks.append(_configurations(subject))
    lead = (
        "A search with a time budget depends on timing, so a second run will differ slightly."
        if info.settings.seconds
        else "On CPUs, with --max-concurrent 1 both times, a second run gives the same scores."
    )
    return Chapter("Reproduce", "How to reproduce this run", [lead], blocks)


def commands(settings: Settings) -> list[Block]:
    verb = "sweep" if settings.grid else "tune"
    keys = _shareable(settings.model_dump(mode="json", exclude_defaults=True, exclude_none=True))
    tables = [_shareable(table) for table in keys.pop("tables")]
    if settings.retrained_from:
        # Even at their defaults, since the run that was retrained may have had others.
        keys |= {"seed": settings.seed}
        own = settings.tables[0]
        tables[0] |= {} if own.holdout_last else {"holdout": own.holdout}
    keys |= keys.pop("grid", {})
    if len(tables) == 1:
        assignments = tables[0].get("set", {}) | keys.get("set", {})
        keys = tables[0] | keys | ({"set": assignments} if assignments else {})
        keys.pop("name", None)
    else:
        keys["tables"] = tables
    if run := keys.get("retrained_from"):
        verb, keys = "retrain", {"run": run} | _retrain_keys(keys)
    passed = {IN_MEMORY: "table"} if any(IN_MEMORY in own.values() for own in tables) else {}
    metrics = (table.get("metric", "") for table in tables)
    passed |= {name: "metric" for name in metrics if needs_python(name)}
    if passed:
        arguments = [f"    {key}={value!r}," for key, value in keys.items()]
        for name in passed:
            arguments = [line.replace(repr(name), "...") for line in arguments]
        what = " and the ".join(dict.fromkeys(passed.values()))
        caption = f"Put the {what}, as passed in Python, in place of the dots."
        return [Code("The call", caption, [f"danetune.{verb}(", *arguments, ")"])]
    if "tables" in keys or any(isinstance(v, dict) for k, v in keys.items() if k not in _PAIRS):
        lines = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True).splitlines()
        command = Code("The command", "", [f"danetune {verb} --config job.yaml"])
        return [command, Code("job.yaml", "", lines)]
    arguments = [keys.pop(name) for name in ("run", "table") if name in keys]
    flags = [part for key, value in keys.items() for part in _flags(key, value)]
    return [Code("The command", "", [shlex.join(["danetune", verb, *arguments, *flags])])]


def _retrain_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """It inherits the others, and is given a metric only if that is the user's own."""
    taken = {key: value for key, value in keys.items() if key in ("table", *RETRAIN_KEYS)}
    if not is_custom(taken.get("metric", "")):
        taken.pop("metric", None)
    return taken


def _shareable(keys: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_credentials(value) for key, value in keys.items() if key not in _INCIDENTAL
    }


def _without_credentials(value: Any) -> Any:
    """With no key in its URI, the command takes the one in the environment."""
    return redact(value).replace(f"://{HIDDEN}@", "://") if isinstance(value, str) else value


def _flags(key: str, value: Any) -> Iterator[str]:
    flag = f"--{key.replace('_', '-')}"
    if key == "set":
        for name, setting in value.items():
            written = yaml.safe_dump([setting], default_flow_style=True, width=10**6).strip()[1:-1]
            yield from (flag, f"{name}={written}")
    elif key in _PAIRS:
        pairs = (f"{name}={setting}".removesuffix(".0") for name, setting in value.items())
        yield from (flag, ",".join(pairs))
    elif key in ("categorical", "text", "ignore"):
        # One flag each, since a column's name may hold a comma.
        yield from (part for name in value for part in (flag, name))
    elif isinstance(value, list):
        yield from (flag, ",".join(map(str, value)))
    elif isinstance(value, bool) and key != "positive":
        yield _SWITCHES.get((key, value), flag)
    elif key == "budget":
        yield from (flag, f"{value:.1f}".removesuffix(".0") + "s")
    else:
        yield from (flag, str(value))


def _configurations(subject: Subject) -> Table:
    rows = []
    for entry in subject.board.leaders():
        params, trial = entry.fit.params, trial_of(entry.fit, subject.journal.fits)
        written = ", ".join(f"{name}={formatting.setting(value)}" for name, value in params.items())
        number = Item("student") if trial is None else formatting.count(trial)
        rows.append([subject.model_item(entry.name), number, Item(written)])
    caption = "Rounded. The exact values are in each model's manifest.json."
    return Table("The chosen configurations", caption, ["Model", "Trial", "Parameters"], rows)
