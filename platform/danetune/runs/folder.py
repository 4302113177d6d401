"""A job's run folder: where it goes, whether it may be written, and what a resume must match."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from danetune.errors import InputError, RunError
from danetune.families.contract import Files
from danetune.frozen import Frozen
from danetune.runs.cells import AXES, covers, widened
from danetune.runs.heartbeat import HEARTBEAT, heartbeat, seconds_spent, write_heartbeat
from danetune.runs.journal import RUN, Journal, read_info, write_info
from danetune.runs.locks import LOCK, Check, sole_writer
from danetune.runs.records import FORMAT_VERSION, Fit, RunInfo, RunStatus, Stored
from danetune.runs.versions import library_versions
from danetune.settings import (
    IN_MEMORY,
    ImportName,
    Settings,
    is_custom,
    metric_name,
    needs_python,
    validated,
)
from danetune.storage import Folder
from danetune.tables.dataset import Dataset

# A resumed run may have another budget and other resources, but not another search.
_FIXED_OF_TABLE = ("set", "quantiles", "exposure", "costs", "monotone")
_FIXED = (
    "families",
    "fixed",
    "asha",
    "refine",
    "preset",
    "seed",
    "set",
    "keep_training_data",
    "teacher",
)
_LIMITS = ("seconds", "trials", "trials_per_family", "seeds", "grid")
_RAY_COPY = "working_dir_files"


class _Teacher(Frozen):
    teacher: ImportName


def durable_path(run: str) -> str:
    """Ray deletes a job's uploaded working directory, so a relative path there means the home's."""
    if "://" in run or _RAY_COPY not in Path.cwd().parts:
        return run
    return str(Path.home() / "danetune" / Path(run).expanduser())


def choose_folder(settings: Settings) -> Folder:
    now = datetime.now()
    if settings.out is None and settings.resume:
        raise InputError("--resume needs the --out of the run to go on with.")
    out = (settings.out or f"runs/{now:%Y-%m-%d-%H%M%S}").replace("{date}", f"{now:%Y-%m-%d}")
    out = durable_path(out)
    if settings.out is not None:
        return Folder.at(out)
    folders = (Folder.at(f"{out}-{n}" if n > 1 else out) for n in count(1))
    return next(folder for folder in folders if not Path(folder.path).exists())


def resumed_settings(run: str, changes: Mapping[str, Any]) -> Settings:
    """A limit that is given replaces the run's own, and lifts the other if that is used up.

    A sweep's `depth`, `width` and `shortcut` add to its grid.
    """
    info = read_info(folder := Folder.at(durable_path(run)))
    earlier, given = info.settings, {k: v for k, v in changes.items() if v is not None}
    if any(IN_MEMORY in (table.table, table.valid, table.test) for table in earlier.tables):
        raise InputError(
            f"{run} was given its table in Python, so only Python can resume it: make the same "
            "call again with resume=True."
        )
    if earlier.teacher or "teacher" in given:
        require_same_teacher(info, given.get("teacher"), run)
    keys = earlier.model_dump() | {"out": run, "resume": True, "warm_start": None}
    keys["tables"] = _with_named_metrics(folder, info, given.pop("metric", ()), run)
    if (own := [key for key in (*AXES, "seeds") if key in given]) and not earlier.grid:
        raise InputError(f"--{own[0]} extends a sweep, and {run} is not one.")
    if info.status == "finished" and {"budget", "trials", "seeds", *AXES} & given.keys():
        keys |= {"budget": None, "trials": None, "trials_per_family": None}
    if earlier.grid and info.format_version == 1:
        # Such a sweep recorded its budget, and ignored it.
        keys["budget"] = None
    if earlier.grid and (more := {axis: given.pop(axis) for axis in AXES if axis in given}):
        keys["grid"] = widened(earlier.grid, _all_fits(folder, info), more)
    settings = validated(Settings, keys | given)
    if "budget" in given and settings.budget:
        return settings.model_copy(update={"budget": seconds_spent(folder, info) + settings.budget})
    return settings


def _with_named_metrics(
    folder: Folder, info: RunInfo, given: Any, run: str
) -> list[dict[str, Any]]:
    """The tables' settings, with any metric of the user's own as the user has named it again."""
    named = {metric_name(m): m for m in (given if isinstance(given, list | tuple) else [given])}
    tables = [table.model_dump() for table in info.settings.tables]
    for table in tables:
        if is_custom(name := table["metric"] or ""):
            if name not in named:
                in_python = needs_python(name)
                how = "to danetune.resume as metric=" if in_python else f"as --metric {name}"
                raise InputError(
                    f"{run} was run with the metric {name}, which is imported only when you name "
                    f"it. If you trust that code, give it again, {how}"
                )
            table["metric"] = named[name]
    used = [read_info(own).metric for own in info.table_folders(folder)] if named else []
    if other := named.keys() - set(used):
        raise InputError(f"{run} was scored by {used[0]}, not {min(other)}, which cannot change.")
    return tables


def earlier_cells(settings: Settings, table: str) -> list[Fit]:
    """The recorded fits of this table, in order, if the settings resume a sweep."""
    if not (settings.grid and settings.resume and (folder := choose_folder(settings)).has(RUN)):
        return []
    journals = map(Journal, read_info(folder).table_folders(folder))
    own = [
        journal for journal in journals if journal.table.name == table or not journal.info.in_job
    ]
    fits = (fit for journal in own for _, fit in sorted(journal.fits.items()))
    return [fit for fit in fits if fit.kind == "cell"]


def _all_fits(folder: Folder, info: RunInfo) -> list[Fit]:
    return [fit for own in info.table_folders(folder) for fit in Journal(own).fits.values()]


def require_same_teacher(info: RunInfo, given: object, run: str) -> str:
    """The run's teacher, once the user has named it too. Records alone import nothing."""
    if (recorded := info.settings.teacher) is None:
        raise InputError(f"{run} was run with no teacher, which cannot change.")
    if given is None or validated(_Teacher, {"teacher": given}).teacher != recorded:
        raise InputError(
            f"{run} was run with the teacher {recorded}, which is imported only when you name "
            f"it. If you trust that code, give it again: --teacher {recorded}"
        )
    return recorded


def require_same_data(info: RunInfo, dataset: Dataset, run: Folder) -> None:
    if info.fingerprint != dataset.info.fingerprint:
        raise InputError(
            f"The data of {dataset.info.name}, or its split, has changed since {run.location} was "
            f"started. A new run can still begin from it, with --warm-start {run.location}."
        )


class RunFolder:
    """A locked run folder. `earlier` is what it held, and `journals` is filled by `open`.

    `spent` is the seconds that earlier commands took. A run keeps the `format_version` that it
    began with, and so the rules of that format.
    """

    def __init__(self, folder: Folder, check: Check) -> None:
        self.folder, self.check = folder, check
        self.earlier = read_info(folder) if folder.has(RUN) else None
        self.spent = seconds_spent(folder, self.earlier) if self.earlier else 0.0
        self.format_version = self.earlier.format_version if self.earlier else FORMAT_VERSION
        self.journals: list[Journal] = []

    @contextmanager
    def counting_seconds(self, elapsed: Callable[[], float]) -> Iterator[None]:
        """Keep a heartbeat, which is removed at the end if `run.json` has the whole count."""
        try:
            with heartbeat(self.folder, self.check, lambda: self.spent + elapsed()):
                yield
        finally:
            with suppress(RunError):
                self.check()
                if self.journals and self.journals[0].info.status == "running":
                    write_heartbeat(self.folder, self.spent + elapsed())
                elif not self.journals and self.earlier and self.spent > self.earlier.seconds:
                    # A resume that was refused costs nothing, but the earlier kill still counts.
                    write_heartbeat(self.folder, self.spent)
                else:
                    self.folder.remove(HEARTBEAT)

    def files(self, table: int, stored: Stored) -> Files:
        return self.journals[table].files(stored)

    def has_finished(self, settings: Settings) -> bool:
        """Whether the earlier run finished, with these same limits."""
        if self.earlier is None or self.earlier.status != "finished":
            return False
        before = self.earlier.settings
        return all(getattr(before, limit) == getattr(settings, limit) for limit in _LIMITS)

    def verify(self, settings: Settings, tables: Sequence[tuple[Dataset, str]]) -> None:
        """Refuse tables that would share a folder, and a resume with other data or settings."""
        if self.earlier is None:
            _folder_names(tables)
            return
        where = self.folder.location
        before, now = (s.model_dump(mode="json") for s in (self.earlier.settings, settings))
        for name in _FIXED:
            if (was := before[name]) != now[name]:
                raise InputError(f"{where} was run with {name} = {was!r}, which cannot change.")
        self._require_every_cell(self.earlier, settings)
        folders = self.earlier.table_folders(self.folder)
        if len(folders) != len(tables):
            raise InputError(f"{where} was run on {len(folders)} tables, not {len(tables)}.")
        for folder, own, (dataset, metric) in zip(folders, now["tables"], tables, strict=True):
            info = read_info(folder)
            recorded = info.settings.tables[0].model_dump(mode="json")
            for name in _FIXED_OF_TABLE:
                if (was := recorded[name]) != own[name]:
                    raise InputError(
                        f"{folder.location} was run with {name} = {was!r}, which cannot change."
                    )
            require_same_data(info, dataset, self.folder)
            if info.metric != metric:
                raise InputError(f"{where} was scored by {info.metric}, not {metric}.")
            checked, again = info.table and info.table.metric_check, dataset.info.metric_check
            if checked and again and not again.agrees_with(checked):
                raise InputError(
                    f"The metric {metric} no longer gives the scores that it gave when {where} was "
                    "started. Undo the change, or start a new run."
                )

    def _require_every_cell(self, earlier: RunInfo, settings: Settings) -> None:
        where, was, now = self.folder.location, earlier.settings.grid, settings.grid
        if not (was and now):
            if was or now:
                verb = "sweep" if was else "tune"
                raise InputError(f"{where} was run by `danetune {verb}`, which cannot change.")
        elif settings.seeds < earlier.settings.seeds:
            raise InputError(
                f"{where} was run with {earlier.settings.seeds} seeds. --seeds is the total, so it "
                "cannot be less."
            )
        elif not covers(now, was, _all_fits(self.folder, earlier)):
            raise InputError(
                f"The grid of {where} can be widened, but must keep every cell that it has."
            )

    def open(self, settings: Settings, tables: Sequence[tuple[Dataset, str]]) -> None:
        """`tables` has each dataset and its metric. The job's own `run.json` is written last."""
        info = RunInfo(
            format_version=self.format_version,
            settings=settings,
            versions=library_versions(),
            seconds=self.spent,
        )
        several = len(tables) > 1
        names = self.earlier.folders if self.earlier else _folder_names(tables)
        for place, (dataset, metric) in enumerate(tables):
            folder = self.folder / names[place] if several else self.folder
            own = {
                "settings": settings.model_copy(update={"tables": (settings.tables[place],)}),
                "fingerprint": dataset.info.fingerprint,
                "metric": metric,
                "in_job": several,
                "table": dataset.info,
            }
            self.journals.append(
                Journal.start(
                    folder, info.model_copy(update=own), dataset.held_out, dataset.summaries
                )
            )
        if several:
            write_info(self.folder, info.model_copy(update={"folders": tuple(names)}))

    def note(self, seconds: float, status: RunStatus = "running") -> None:
        """`seconds` is how long this command has run."""
        self.check()
        changes = {"seconds": round(self.spent + seconds, 1), "status": status}
        for journal in self.journals:
            journal.note(**changes)
        if len(self.journals) > 1:
            # It is read again, because its cautions change as the run goes.
            write_info(self.folder, read_info(self.folder).model_copy(update=changes))


@contextmanager
def claim(folder: Folder, *, resume: bool) -> Iterator[RunFolder]:
    """Lock the folder. If it is new and stays empty, as after bad input, it is removed again."""
    folder.require_atomic_writes()
    existed = folder.local and Path(folder.path).exists()
    if existed and not Path(folder.path).is_dir():
        raise InputError(f"{folder.location} is a file. Choose a folder for --out.")
    held = {name for name in folder.names() if name != LOCK and not name.endswith(".draft")}
    if RUN in held and not resume:
        raise InputError(
            f"{folder.location} already holds a run. Choose another --out, or pass --resume."
        )
    if RUN in held and read_info(folder).in_job:
        raise InputError(
            f"{folder.location} is one table of a job. Resume {folder.parent.location}."
        )
    # A command that was killed before it wrote run.json has left its lock.
    if held and RUN not in held and not folder.has(LOCK):
        raise InputError(f"{folder.location} is not empty. Choose another --out.")
    with sole_writer(folder) as check:
        try:
            yield RunFolder(folder, check)
        finally:
            if folder.local and not existed and folder.names() in ([], [LOCK]):
                # Windows cannot remove the lock's file while it is open.
                with suppress(OSError):
                    folder.system.delete_dir(folder.path)


def _folder_names(tables: Sequence[tuple[Dataset, str]]) -> list[str]:
    names = [re.sub(r"[^\w-]+", "_", dataset.info.name) for dataset, _ in tables]
    for name in names:
        if sum(other.casefold() == name.casefold() for other in names) > 1:
            raise InputError(f"Two tables are called {name!r}. Give each its own 'name'.")
    return names
