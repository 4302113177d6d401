"""The store as the planner sees it, which is ahead of what the driver has written."""

from collections.abc import Callable, Mapping

import numpy as np
import safetensors.numpy

from danetune.families.contract import Files
from danetune.runs.journal import PREDICTIONS
from danetune.runs.records import Stored


class ArtifactCache:
    """`fetch` reads a table's files from its store."""

    def __init__(self, fetch: Callable[[int, Stored], Files]) -> None:
        self._fetch = fetch
        self._unwritten: dict[str, bytes] = {}

    def hold(self, files: Mapping[str, bytes]) -> None:
        """A report's files, by path, until they are `written`."""
        self._unwritten |= files

    def written(self, files: Mapping[str, bytes]) -> None:
        for path in files:
            self._unwritten.pop(path, None)

    def files(self, table: int, stored: Stored) -> Files:
        held = {name: self._unwritten.get(f"{stored.key}/{name}") for name in stored.files}
        found = {name: content for name, content in held.items() if content is not None}
        return found if found and len(found) == len(held) else self._fetch(table, stored)

    def predictions(self, table: int, stored: Stored) -> np.ndarray:
        """Those for the validation rows."""
        saved = self.files(table, stored.model_copy(update={"files": (PREDICTIONS,)}))
        return safetensors.numpy.load(saved[PREDICTIONS])["valid"]
