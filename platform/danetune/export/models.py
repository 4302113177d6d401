"""Keep a table's `models/` folder in step with its leaderboard."""

import time
from collections.abc import Collection
from contextlib import suppress

from danetune.bundles.manifest import Manifest, read_manifest
from danetune.bundles.writing import remove_bundle, write_bundle
from danetune.errors import InputError
from danetune.export.bundler import Bundler
from danetune.export.measuring import Measurer
from danetune.families import find_family
from danetune.families.contract import Files
from danetune.runs.journal import Journal
from danetune.selection.cells import cheapest_name
from danetune.selection.entries import BEST, Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard

MODELS = "models"


class ModelWriter:
    """Writes only the bundles that have changed since its last call, and only its own files.

    `onnx_seconds` has the duration of each ONNX export since the caller last cleared it.
    """

    def __init__(self, board: Leaderboard) -> None:
        self._board, self._bundler = board, Bundler(board.journal)
        self._folder = board.journal.folder / MODELS
        # By bundle name: the key of the entry that it holds, and its members' folders.
        self._keys: dict[str, str] = {}
        self._members: dict[str, set[str | None]] = {}
        self.onnx_seconds: list[float] = []
        self.measurer = Measurer(board)

    @property
    def written(self) -> set[str]:
        """The keys of the entries that `models/` holds."""
        return set(self._keys.values())

    def write(self) -> bool:
        """Returns whether anything changed."""
        bundles = self.measurer.settle(self._bundle, self._keys)
        named, changed = self._board.models(), False
        for name, entry in named.items():
            if self._keys.get(name) != (key := entry.key):
                kept = self._members.get(BEST, ())
                bundles[key] = manifest, files = bundles.get(key) or self._bundle(entry, kept)
                # If the write fails, the folder's contents are unknown.
                self._forget(name)
                write_bundle(self._folder / name, manifest, files, self._recorded_paths(name))
                self._members[name] = {member.folder for member in manifest.members}
                self._keys[name], changed = key, True
        # A running fit's model is published early, and is removed if that fit then fails.
        families = {fit.family for fit in self._board.journal.fits.values()}
        cheapest = map(cheapest_name, families) if self._board.journal.keeps_cells else ()
        ours = {BEST, *families, *cheapest}
        for name in ours.intersection(self._folder.names()) - set(named):
            self._forget(name)
            changed |= remove_bundle(self._folder, name, self._recorded_paths(name))
        return changed

    def _recorded_paths(self, name: str) -> list[str]:
        """The members' files in a bundle's folder, which a lost manifest can no longer list."""
        if self._folder.has(name):
            return []
        present = set((self._folder / name).names())
        return [
            f"{member}/{file}"
            for fit in self._board.journal.fits.values()
            if fit.model and (member := f"{fit.family}-{fit.number}") in present
            for file in fit.model.files
        ]

    def _forget(self, name: str) -> None:
        self._keys.pop(name, None)
        self._members.pop(name, None)

    def _bundle(
        self, entry: Leader | Ensemble, written: Collection[str | None] = ()
    ) -> tuple[Manifest, Files]:
        if isinstance(entry, Ensemble):
            return self._bundler.bundle(entry, written)
        began = time.monotonic()
        manifest, files = self._bundler.with_onnx(entry)
        if manifest.onnx:
            self.onnx_seconds.append(time.monotonic() - began)
        return manifest, files


def onnx_refusal(journal: Journal, entry: Leader) -> str | None:
    """Why the entry's bundle has no `model.onnx`, although its family supports one."""
    if find_family(entry.name).graph:
        # `models/` may be behind the records, or in the middle of a write.
        with suppress(InputError, OSError):
            export = read_manifest(journal.folder / MODELS / entry.name).onnx
            return export.refused if export else None
    return None
