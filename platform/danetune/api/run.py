"""A run folder, and the models in one."""

from pathlib import Path

from danetune.bundles.manifest import MANIFEST, read_bundle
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
        if self._folders:
            example = (self._folder / self._folders[0]).location
            raise InputError(f"{self.path} has several tables. Name one, such as {example}.")
        try:
            return Model(*read_bundle(self._folder / "models" / name))
        except InputError:
            # A crash, or a writer at work, can leave `models/` behind the records.
            return self._from_records(name)

    def _from_records(self, name: str) -> Model:
        from danetune.selection.leaderboard import Leaderboard

        board = Leaderboard(Journal(self._folder))
        if not (models := board.models()):
            raise InputError(f"{self.path} has no model.")
        if name not in models:
            raise InputError(f"{self.path} has no model {name!r}. {suggest(name, models)}")
        manifest, files = board.bundle(models[name])
        return Model(manifest, [files])


def load(path: "str | Path | Run") -> Model:
    """Load a bundle, or a run's best model."""
    folder = Folder.at(path.path if isinstance(path, Run) else path)
    if folder.has(MANIFEST):
        return Model(*read_bundle(folder))
    if folder.has(RUN):
        return Run(folder.location).load()
    raise InputError(
        f"{folder.location} is neither a model nor a run: it has no {MANIFEST} or {RUN}."
    )
