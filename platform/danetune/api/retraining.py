"""From a run and a new table to the settings and the plan of `retrain`."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from danetune.api.run import one_table
from danetune.bundles.manifest import MANIFEST
from danetune.errors import InputError, suggest
from danetune.runs.folder import durable_path, require_same_teacher, with_named_metrics
from danetune.runs.journal import RUN, Journal, read_info
from danetune.runs.origin import Origin, lasting_location, read_origin
from danetune.runs.records import RunInfo
from danetune.search.plan import origin_of
from danetune.settings import RETRAIN_KEYS, ReadOptions, Settings, TableSettings, validated
from danetune.storage import Folder

# What is not inherited. Any other setting is.
_OF_FILES = ("data", "table", "valid", "test", "optional", "source", *ReadOptions.model_fields)
_OF_SEARCH = ("grid", "budget", "trials", "trials_per_family", "fixed", "seeds", "set")
_OF_COMMAND = (
    *("search_spaces", "warm_start", "out", "resume", "log_to"),
    *("gpus_per_trial", "cpus_per_trial", "max_concurrent", "address"),
)


def retraining(run: str, table: object, changes: Mapping[str, Any]) -> tuple[Settings, Origin]:
    """Only reads `run`. With `resume`, a run in `out` is continued without it."""
    given = {key: value for key, value in changes.items() if value is not None}
    for key in given:
        if key in (*Settings.model_fields, *TableSettings.model_fields) and key not in RETRAIN_KEYS:
            raise InputError(f"retrain takes no {key!r}. To change that, start a new search.")
        if key not in RETRAIN_KEYS:
            raise InputError(f"There is no setting {key!r}. {suggest(key, RETRAIN_KEYS)}")
    out = Folder.at(durable_path(str(given["out"]))) if "out" in given else None
    if out and given.get("resume") and out.has(RUN) and read_info(out).settings.retrained_from:
        return _settings(out, info := read_info(out), table, given, info), read_origin(out)
    journal = Journal(folder := _run_folder(run))
    if out and _place(out).is_relative_to(_place(folder)):
        raise InputError(f"retrain leaves {folder.location} as it is. Give an --out outside it.")
    return _settings(folder, journal.info, table, given), origin_of(journal)


def _place(folder: Folder) -> PurePosixPath:
    return PurePosixPath(Path(folder.path).resolve().as_posix() if folder.local else folder.path)


def _run_folder(run: str) -> Folder:
    folder = Folder.at(durable_path(run))
    if folder.has(MANIFEST) and not folder.has(RUN):
        holder = folder.parent.parent
        which = holder.location if holder.has(RUN) else "the folder that `danetune tune` wrote"
        raise InputError(
            f"{folder.location} is a model, and has no record of how it was trained. Give its "
            f"run, {which}."
        )
    return one_table(folder)


def _settings(
    folder: Folder,
    info: RunInfo,
    table: object,
    given: dict[str, Any],
    resumed: RunInfo | None = None,
) -> Settings:
    """Those of the run in `folder`. A user's own code is imported only if `given` names it."""
    earlier, where = info.settings, folder.location
    if earlier.teacher or "teacher" in given:
        require_same_teacher(info, given.get("teacher"), where)
    (own,) = with_named_metrics(folder, info, given.pop("metric", ()), where, "retrain")
    dropped = {*_OF_FILES, *_OF_SEARCH, *_OF_COMMAND}
    if own["test"] is not None and not own["holdout"]:
        # Its test rows came from that file, so the new run needs a holdout of its own.
        dropped.add("holdout")
    if given.keys() & {"test", "holdout"}:
        dropped.add("holdout_last")
    if "valid" in given:
        dropped.add("folds")
    of_table = {key: given.pop(key) for key in TableSettings.model_fields if key in given}
    own = {key: value for key, value in own.items() if key not in dropped}
    source = resumed.settings.retrained_from if resumed else lasting_location(folder)
    changes = {"tables": [own | of_table | {"table": table}], "retrained_from": source}
    return validated(Settings, earlier.model_dump(exclude=dropped) | changes | given)
