"""From a category's levels to its codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Arrow hashes all known levels on every call, which pays only if there are many to look up.
_FEW_LEVELS = 100
_ZEROS = repeat(0)


@dataclass(frozen=True)
class Vocabulary:
    levels: pa.Array

    def __call__(self, column: pa.ChunkedArray) -> np.ndarray:
        """1 for the first level, 2 for the next, and 0 for any other."""
        codes = [self._codes(chunk.dictionary)[chunk.indices.to_numpy()] for chunk in column.chunks]
        return codes[0] if len(codes) == 1 else np.concatenate([np.empty(0, np.int32), *codes])

    def look_up(self, levels: Iterable[str]) -> list[int]:
        """The codes of a few levels."""
        return [*map(self._by_level.get, levels, _ZEROS)]

    def _codes(self, chunk_levels: pa.Array) -> np.ndarray:
        if len(chunk_levels) <= _FEW_LEVELS:
            return np.array(self.look_up(chunk_levels.to_pylist()), np.int32)
        return np.asarray(
            pc.index_in(chunk_levels, value_set=self.levels).fill_null(-1).to_numpy() + 1
        )

    @cached_property
    def _by_level(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels.to_pylist(), 1)}
