"""A run folder, and the models in one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from danetune.bundles.manifest import (
    MANIFEST,
    Bundle,
    by_member,
    is_edited,
    read_bundle,
    read_manifest,
)
from danetune.bundles.model import Model
from danetune.errors import InputError, suggest
from danetune.families.outside import TEACHER
from danetune.families.outside.source import factory_of, import_teacher
from danetune.installation import lacks, require_extra, require_full_package
from danetune.runs.journal import RUN, Journal, read_info
from danetune.storage import Folder
from danetune.tables.wording import listed

if TYPE_CHECKING:
    import pandas as pd

    from danetune.selection.entries import Saved
    from danetune.selection.leaderboard import Leaderboard


class Run:
    """A run folder, read afresh at each use, so it may still be going.

    In a job of several tables, `tables` holds each table's own run.
    `teacher` imports the run's `--teacher`, which only loading that teacher's own model needs.
    """

    def __init__(self, path: str | Path, teacher: object = None) -> None:
        self._folder = Folder.at(path)
        self._folders = (info := read_info(self._folder)).folders
        if teacher is not None:
            from danetune.runs.folder import require_same_teacher

            import_teacher(require_same_teacher(info, teacher, self.path))

    def __repr__(self) -> str:
        return f"Run({self._folder.location!r})"

    def __fspath__(self) -> str:
        return self.path

    def _repr_html_(self) -> str | None:
        if lacks("pandas"):
            return None
        from danetune.api.views import run_html

        return run_html(self._folder)

    @property
    def path(self) -> str:
        return self._folder.uri

    @property
    def tables(self) -> dict[str, "Run"]:
        return {name: Run((self._folder / name).uri) for name in self._folders}

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """The rows and columns of `leaderboard.csv`, best first."""
        require_extra("pandas", "Run.leaderboard")
        from danetune.api.views import leaderboard_frame

        return leaderboard_frame(self._folder)

    @property
    def trials(self) -> "pd.DataFrame":
        """The rows and columns of `trials.csv`, and `kept`: whether `load` has its model."""
        require_extra("pandas", "Run.trials")
        from danetune.api.views import trials_frame

        return trials_frame(self._folder)

    def load(self, name: str | int = "best") -> Model:
        """`best`, a family's best, or the model of a trial that is `kept`, by its number.

        A model that only teaches has no folder in `models/`, and is read from the store.
        """
        if isinstance(name, str):
            return Model(*_run_bundle(self._folder, name))
        return Model(*_trial_bundle(one_table(self._folder), name))

    def refit(
        self, trial: int, table: object = None, valid: object = None, test: object = None
    ) -> Model:
        """Fit a row of `trials.csv` again, here, to its listed score. It is not calibrated.

        Tables that the run was given in Python, or that have moved, must be given again.
        """
        require_full_package("Run.refit")
        from danetune.api.refit import refit_trial

        given = {"table": table, "valid": valid, "test": test}
        tables = {name: value for name, value in given.items() if value is not None}
        return Model(*by_member(*refit_trial(Journal(one_table(self._folder)), trial, tables)))


def load(path: str | Path | Run) -> Model:
    """Load a bundle, or a run's best model."""
    return Model(*find_bundle(location_of(path, "a model or a run")))


def location_of(given: object, what: str) -> str:
    if not isinstance(given, str | os.PathLike):
        hint = " For a fitted estimator, save() writes a bundle." * hasattr(given, "fit")
        raise InputError(f"Give the path of {what}, not this {type(given).__name__}.{hint}")
    return os.fspath(given)


def find_bundle(path: str) -> Bundle:
    folder = Folder.at(path)
    run = folder.parent.parent
    in_run = Path(folder.parent.path).name == "models" and run.has(RUN)
    # Once its run has ended, a bundle that does not load is damaged, and must not seem fit to ship.
    if in_run and (not folder.has(MANIFEST) or read_info(run).status == "running"):
        return _run_bundle(run, Path(folder.path).name, bounded=True)
    if folder.has(MANIFEST):
        return read_bundle(folder)
    if folder.has(RUN):
        return _run_bundle(folder, "best")
    raise InputError(f"{path} is neither a model nor a run: it has no {MANIFEST} or {RUN}.")


def one_table(folder: Folder) -> Folder:
    if tables := read_info(folder).folders:
        example = (folder / tables[0]).location
        raise InputError(f"{folder.location} has several tables. Name one, such as {example}.")
    return folder


def _run_bundle(folder: Folder, name: str, *, bounded: bool = False) -> Bundle:
    """With `bounded`, a model that is over the run's bounds is refused."""
    models = one_table(folder) / "models"
    try:
        return read_bundle(models / name)
    except InputError:
        # A manifest is replaced whole, so one that is invalid or at odds with itself was edited.
        if (models / name).has(MANIFEST) and is_edited(read_manifest(models / name)):
            raise
        # A teacher is not in `models/`, which a crash or a writer can also leave out of date.
        return _recorded_bundle(folder, name, bounded)


def _trial_bundle(folder: Folder, trial: int) -> Bundle:
    from danetune.selection.leaderboard import Leaderboard

    board = Leaderboard(Journal(folder))
    if trial not in (kept := board.journal.kept()):
        raise InputError(
            f"{folder.location} keeps no model of a trial {trial}, only those of the trials "
            f"{sorted(kept)}. `refit` brings back that of any other that has a score."
        )
    return _stored_bundle(board, board.leader(kept[trial][0]))


def _recorded_bundle(folder: Folder, name: str, bounded: bool) -> Bundle:
    from danetune.selection.entries import BEST
    from danetune.selection.leaderboard import Leaderboard

    board = Leaderboard(Journal(folder))
    if not (models := {entry.name: entry for entry in board.listed()} | board.models()):
        raise InputError(f"{folder.location} has no model.")
    if name in board.short_of_time():
        raise InputError(f"{folder.location} has no model {name!r}: it had too little time.")
    if name == BEST and board.nearest():
        raise InputError(f"{folder.location} has no model that keeps {board.shipping.bounds}.")
    if name == BEST and name not in models:
        raise InputError(
            f"{folder.location} has no model to ship: only {listed(models)} gave a model, and "
            "such a model holds training rows. `Run.load` gives it by its family's name."
        )
    if name not in models:
        raise InputError(f"{folder.location} has no model {name!r}. {suggest(name, models)}")
    entry = models[name]
    if bounded and not entry.ships and (excess := board.footprints.excess(entry.members)):
        raise InputError(
            f"{folder.location} has no {name} model within its bounds: the best takes {excess}. "
            f"Use its model {BEST!r}, or loosen the bound."
        )
    return _stored_bundle(board, entry)


def _stored_bundle(board: "Leaderboard", entry: "Saved") -> Bundle:
    from danetune.export.bundler import Bundler

    if entry.name == TEACHER.name:
        factory_of(str(board.journal.info.settings.teacher))
    return by_member(*Bundler(board.journal).bundle(entry))
