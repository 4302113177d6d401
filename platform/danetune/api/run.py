"""A run folder, and the models in one."""

import os
from pathlib import Path

from danetune.bundles.manifest import MANIFEST, Bundle, read_bundle
from danetune.bundles.model import Model
from danetune.errors import InputError, suggest
from danetune.runs.journal import RUN, Journal, read_info
from danetune.storage import Folder


class Run:
    """A run folder. In a job of several tables, `tables` holds each table's own run."""

    def __init__(self, path: str | Path) -> None:
        self._folder = Folder.at(path)
        self._folders = read_info(self._folder).folders

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def __fspath__(self) -> str:
        return self.path

    @property
    def path(self) -> str:
        return self._folder.location

    @property
    def tables(self) -> dict[str, "Run"]:
        return {name: Run((self._folder / name).location) for name in self._folders}

    def load(self, name: str = "best") -> Model:
        """`best`, or a family's best."""
        return Model(*_run_bundle(self._folder, name))

    def refit(
        self, trial: int, table: object = None, valid: object = None, test: object = None
    ) -> Model:
        """Fit a row of `trials.csv` again, here, to its listed score. It is not calibrated.

        Tables that the run was given in Python, or that have moved, must be given again.
        """
        from danetune.api.refitting import refit_trial

        given = {"table": table, "valid": valid, "test": test}
        tables = {name: value for name, value in given.items() if value is not None}
        return refit_trial(Journal(_one_table(self._folder)), trial, tables)


def load(path: str | Path | Run) -> Model:
    """Load a bundle, or a run's best model."""
    return Model(*find_bundle(os.fspath(path)))


def find_bundle(path: str) -> Bundle:
    folder = Folder.at(path)
    run = folder.parent.parent
    if Path(folder.parent.path).name == "models" and run.has(RUN):
        return _run_bundle(run, Path(folder.path).name)
    if folder.has(MANIFEST):
        return read_bundle(folder)
    if folder.has(RUN):
        return _run_bundle(folder, "best")
    raise InputError(f"{path} is neither a model nor a run: it has no {MANIFEST} or {RUN}.")


def _one_table(folder: Folder) -> Folder:
    if tables := read_info(folder).folders:
        example = (folder / tables[0]).location
        raise InputError(f"{folder.location} has several tables. Name one, such as {example}.")
    return folder


def _run_bundle(folder: Folder, name: str) -> Bundle:
    models = _one_table(folder) / "models"
    try:
        return read_bundle(models / name)
    except InputError:
        # A crash, or a writer at work, can leave `models/` behind the records.
        return _recorded_bundle(folder, name)


def _recorded_bundle(folder: Folder, name: str) -> Bundle:
    from danetune.selection.leaderboard import Leaderboard

    board = Leaderboard(Journal(folder))
    if not (models := board.models()):
        raise InputError(f"{folder.location} has no model.")
    if name not in models:
        raise InputError(f"{folder.location} has no model {name!r}. {suggest(name, models)}")
    manifest, files = board.bundle(models[name])
    return manifest, [files]
