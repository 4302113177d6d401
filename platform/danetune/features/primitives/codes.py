"""Primitives that take the codes of categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from danetune.features.graph import Symbol, concatenate
from danetune.features.primitives.forms import Columnwise, Pruned, flat

# Above any column's number of levels, so that a pair's index and two codes fit one int64.
_RADIX = 2**24


@dataclass(frozen=True)
class OneHot:
    """One-hot encoding: output i is 1 where the column `columns[i]` has the code `codes[i]`."""

    columns: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray) -> "OneHot":
        """An indicator for each code from 1 up to the column's size."""
        columns = np.repeat(np.arange(len(sizes)), sizes)
        return cls(columns, np.concatenate([np.arange(1, size + 1) for size in sizes]))

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(codes[:, self.columns] == self.codes, dtype=np.float32)

    def onnx(self, codes: Symbol) -> Symbol:
        return codes.take(self.columns).equals(self.codes).astype(np.float32)

    def pruned(self, outputs: np.ndarray) -> Pruned:
        inputs, columns = np.unique(self.columns[outputs], return_inverse=True)
        return Pruned(inputs, (OneHot(columns, self.codes[outputs]),))


@dataclass(frozen=True)
class Gather:
    """Look codes up in one table, in which each column has its own segment of rows.

    table: [all codes, k]. starts: [n]. Gives [rows, n * k].
    """

    table: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, tables: list[np.ndarray]) -> "Gather":
        return cls(np.concatenate(tables).astype(np.float32), _starts(tables))

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return flat(self.table.take(codes + self.starts, axis=0))

    def onnx(self, codes: Symbol) -> Symbol:
        return (codes + self.starts).index(self.table).op("Flatten")

    def pruned(self, outputs: np.ndarray) -> Pruned:
        """Segments must be equally wide, so a column with more outputs gets several lookups."""
        columns, positions = np.divmod(outputs, self.table.shape[1])
        width = np.gcd.reduce(np.bincount(columns))
        segments = np.split(self.table, self.starts[1:])
        lookups = zip(columns[::width], positions.reshape(-1, width), strict=True)
        return Pruned(columns[::width], (Gather.of([segments[c][:, kept] for c, kept in lookups]),))


@dataclass(frozen=True)
class Recode:
    """Codes to other codes, by one table in which each column has its own segment.

    table: [all codes], of the narrowest type that holds them. starts: [n].
    """

    table: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, tables: list[np.ndarray]) -> "Recode":
        table = np.concatenate(tables)
        return cls(table.astype(np.min_scalar_type(table.max())), _starts(tables))

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.table.take(codes + self.starts), dtype=np.int64)

    def onnx(self, codes: Symbol) -> Symbol:
        return (codes + self.starts).index(self.table).astype(np.int64)

    def pruned(self, outputs: np.ndarray) -> Pruned:
        segments = np.split(self.table, self.starts[1:])
        return Pruned(outputs, (Recode.of([segments[column] for column in outputs]),))


@dataclass(frozen=True)
class Cap(Columnwise):
    """Map rare levels, whose codes are at or above the column's size, to code 0."""

    sizes: np.ndarray

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.where(codes < self.sizes, codes, 0)

    def onnx(self, codes: Symbol) -> Symbol:
        return codes.below(self.sizes).where(codes, 0)


@dataclass(frozen=True)
class Cross:
    """The `kept` columns of codes, then a code for each of `pairs`: 0 for an unknown combination.

    pairs: [p, 2]. keys: every pair's known combinations, packed and sorted.
    """

    kept: np.ndarray
    pairs: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(
        cls, codes: np.ndarray, kept: Sequence[int], pairs: np.ndarray, min_rows: int = 1
    ) -> "Cross":
        """It knows the combinations that `min_rows` rows have, and drops a pair that has none."""
        # np.unique would hash them, which is many times slower.
        keys = np.sort(_packed(codes, pairs), axis=None)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        known = keys[starts[np.diff(starts, append=len(keys)) >= min_rows]]
        pair, combination = np.divmod(known, _RADIX**2)
        used = np.flatnonzero(np.bincount(pair))
        keys = used.searchsorted(pair) * _RADIX**2 + combination
        return cls(np.array(kept, np.int64), pairs[used], keys)

    @cached_property
    def _before(self) -> np.ndarray:
        """[p, 1]: the place before each pair's first key."""
        return np.asarray(self.keys.searchsorted(_bases(self.pairs))[:, None] - 1)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        keys = _packed(codes, self.pairs)
        places = self.keys.searchsorted(keys)
        crossed = np.where(self.keys.take(places, mode="clip") == keys, places - self._before, 0)
        return np.concatenate([codes[:, self.kept], crossed.T], axis=1)

    def onnx(self, codes: Symbol) -> Symbol:
        parts = [codes.take(self.kept)] if len(self.kept) else []
        if len(self.pairs):
            first, second = map(codes.take, self.pairs.T)
            starts = self.keys.searchsorted(_bases(self.pairs))[self.keys // _RADIX**2]
            keys = first * _RADIX + second + _bases(self.pairs)
            parts.append(keys.look_up(self.keys.tolist(), np.arange(len(self.keys)) - starts + 1))
        return concatenate(parts)

    def pruned(self, outputs: np.ndarray) -> Pruned:
        alone = outputs < len(self.kept)
        kept, chosen = self.kept[outputs[alone]], outputs[~alone] - len(self.kept)
        if not len(chosen):
            return Pruned(kept, ())
        inputs = np.union1d(kept, self.pairs[chosen])
        pair, combination = np.divmod(self.keys, _RADIX**2)
        keys = (chosen.searchsorted(pair) * _RADIX**2 + combination)[np.isin(pair, chosen)]
        step = Cross(inputs.searchsorted(kept), inputs.searchsorted(self.pairs[chosen]), keys)
        return Pruned(inputs, (step,))


def _starts(tables: list[np.ndarray]) -> np.ndarray:
    """Where each table begins once they are joined."""
    return np.cumsum([0, *map(len, tables[:-1])])


def _bases(pairs: np.ndarray) -> np.ndarray:
    """The least key of each pair."""
    return np.arange(len(pairs)) * _RADIX**2


def _packed(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """[pairs, rows]."""
    first, second = codes.T[pairs.T].astype(np.int64)
    return np.asarray(_bases(pairs)[:, None] + first * _RADIX + second)
