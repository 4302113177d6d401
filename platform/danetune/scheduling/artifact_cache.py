"""Read the store, including files that the driver has received but not yet written."""

from collections.abc import Callable, Mapping

import numpy as np
import safetensors.numpy

from danetune.families.contract import Files
from danetune.runs.journal import PREDICTIONS
from danetune.runs.records import Stored


class ArtifactCache:
    """`read` gets a table's files from its store."""

    def __init__(self, read: Callable[[int, Stored], Files]) -> None:
        self._read = read
        self._unwritten: dict[str, bytes] = {}

    def add(self, files: Mapping[str, bytes]) -> None:
        """Hold an update's files, by path, until they are written and `discard` is called."""
        self._unwritten |= files

    def discard(self, files: Mapping[str, bytes]) -> None:
        for path in files:
            self._unwritten.pop(path, None)

    def files(self, table: int, stored: Stored) -> Files:
        paths = {name: f"{stored.key}/{name}" for name in stored.files}
        if paths and all(path in self._unwritten for path in paths.values()):
            return {name: self._unwritten[path] for name, path in paths.items()}
        return self._read(table, stored)

    def predictions(self, table: int, stored: Stored) -> np.ndarray:
        """Those for the validation rows."""
        saved = self.files(table, stored.model_copy(update={"files": (PREDICTIONS,)}))
        return safetensors.numpy.load(saved[PREDICTIONS])["valid"]
