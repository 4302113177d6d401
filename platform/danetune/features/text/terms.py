"""A text column's vocabulary, and the bag of terms that it makes of each cell."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.features.graph import Symbol, concatenate
from danetune.features.text.tokens import (
    TokenSymbols,
    is_within_limits,
    piece_keys,
    tokenise,
    tokenise_one,
    tokenise_onnx,
)
from danetune.tables.cells.text import plain

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Tokenising takes some 40 times the memory of its text.
_BYTES_AT_ONCE = 2**22
# A shared bag is kept for each fold, and takes about three times the memory of its text.
_SHARED_BYTES = 2**23
_SEPARATOR = -1
# So many searches take less time than one call to Arrow.
_FEW_KEYS = 500
# Up to so many cells are quicker to read one by one.
_FEW_CELLS = 8


@dataclass(frozen=True)
class Bag:
    """`matrix` is [distinct cells, terms], and `cells` has each row's index among those.

    Column 0 is log(1 + the number of words). The others are TF-IDF with binary counts, scaled so
    that each cell has length 1.
    """

    matrix: "csr_array"
    cells: np.ndarray

    def times(self, weights: np.ndarray) -> np.ndarray:
        """weights: [the commonest terms, k]. Gives [rows, k]."""
        matrix, terms = self.matrix, len(weights)
        matrix = matrix if matrix.shape[1] == terms else matrix[:, :terms]
        return np.asarray((matrix @ weights)[self.cells])

    def sums(self, by_term: np.ndarray) -> np.ndarray:
        """[rows]: the sum of an integer for each of a row's terms."""
        numbers, starts = by_term[self.matrix.indices], self.matrix.indptr[:-1]
        return np.asarray(np.add.reduceat(numbers, starts, dtype=np.int64)[self.cells])


@dataclass(frozen=True)
class FewBags:
    """A `Bag` with no sparse matrix: each row's terms, ascending, and their values."""

    rows: list[tuple[np.ndarray, np.ndarray]]

    def times(self, weights: np.ndarray) -> np.ndarray:
        sums = np.empty((len(self.rows), weights.shape[1]), weights.dtype)
        for row, (terms, values) in enumerate(self.rows):
            read = terms.searchsorted(len(weights))
            products = weights.take(terms[:read], axis=0) * values[:read, None]
            # In a sparse product's order, where `sum` might add in pairs.
            sums[row] = np.add.accumulate(products)[-1]
        return sums

    def sums(self, by_term: np.ndarray) -> np.ndarray:
        return np.array([np.add.reduce(by_term[terms], dtype=np.int64) for terms, _ in self.rows])


AnyBag = Bag | FewBags
# By the digest of some terms: the cells that they read last, and the bag that they made. A few
# cells are part of the key.
_shared: ContextVar[dict[object, Any]] = ContextVar("shared")


@contextmanager
def sharing_bags() -> Iterator[None]:
    """Meanwhile, models with equal terms, as those of one fold have, tokenise equal cells once."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


@dataclass(frozen=True)
class BagSymbols:
    """The ONNX form of a bag's entries: `values[i]` is at `cells[i]`, `terms[i]`. count: [1]."""

    cells: Symbol
    terms: Symbol
    values: Symbol
    count: Symbol


@dataclass(frozen=True)
class Terms:
    """A term is a word, a pair of adjacent words, a separator, or a piece of an unknown word.

    Terms are numbered from 1, commonest first, and 0 stands for none.

    separators, spellings: UTF-8. The spellings of all words are joined by spaces.
    pairs: first * len(idf) + second, ascending. pieces: their keys, ascending.
    separator_terms, spelling_terms, pair_terms, piece_terms: the term of each.
    hashes: a random number for each term, if the column is a category too. A cell's key is the sum
        of its terms' hashes, so that a level can be recognised without being stored.
    levels: the keys of the category's levels, commonest first.
    """

    separators: np.ndarray
    separator_terms: np.ndarray
    spellings: np.ndarray
    spelling_terms: np.ndarray
    pairs: np.ndarray
    pair_terms: np.ndarray
    pieces: np.ndarray
    piece_terms: np.ndarray
    idf: np.ndarray
    hashes: np.ndarray
    levels: np.ndarray

    @cached_property
    def separator_text(self) -> str:
        return self.separators.tobytes().decode()

    @cached_property
    def words(self) -> dict[str, int]:
        """Each spelling's term."""
        spellings = self.spellings.tobytes().decode().split(" ") if len(self.spellings) else []
        return dict(zip(spellings, self.spelling_terms.tolist(), strict=True))

    @cached_property
    def _by_token(self) -> dict[str, int]:
        """A separator's entry is `_SEPARATOR` minus its term."""
        marks = (_SEPARATOR - self.separator_terms).tolist()
        return self.words | dict(zip(self.separator_text, marks, strict=True))

    @cached_property
    def _digest(self) -> bytes:
        """Of all that a bag depends on."""
        arrays = (getattr(self, field.name) for field in fields(self) if field.name != "levels")
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()

    def __call__(self, column: pa.Array | pa.ChunkedArray) -> Bag:
        cells, shared = plain(column), _shared.get(None)
        if shared is None or cells.nbytes > _SHARED_BYTES:
            return self._bag(cells)
        if self._digest not in shared or not cells.equals(shared[self._digest][0]):
            shared[self._digest] = cells, self._bag(cells)
        bag: Bag = shared[self._digest][1]
        return bag

    def of_few(self, cells: list[str]) -> AnyBag:
        """The bag of a column of `FewRows`."""
        shared, key = _shared.get({}), (self._digest, *cells)
        if key not in shared:
            if len(cells) <= _FEW_CELLS and all(map(is_within_limits, cells)):
                shared[key] = FewBags([*map(self._cell_entries, cells)])
            else:
                shared[key] = self._bag(pa.array(cells))
        bag: AnyBag = shared[key]
        return bag

    def _cell_entries(self, cell: str) -> tuple[np.ndarray, np.ndarray]:
        """`_entries` for one cell: its terms and their values."""
        tokens = tokenise_one(cell, self.separator_text)
        known, size = [*map(self._by_token.get, tokens, repeat(0))], len(self.idf)
        words = [term for term in known if term >= 0]
        found = {0, *words, *(_SEPARATOR - term for term in known if term < 0)}
        pairs = [first * size + second for first, second in pairwise(words)]
        pieces = piece_keys([token for token, term in zip(tokens, known, strict=True) if not term])
        for wanted, keys, of_keys in (
            (pairs, self.pairs, self.pair_terms),
            (pieces, self.pieces, self.piece_terms),
        ):
            if wanted:
                found.update(_look_up(np.array(wanted), keys, of_keys).tolist())
        terms = np.array(sorted(found))
        values = self.idf[terms]
        squares = np.add.accumulate(np.square(values), dtype=np.float64)[-1]
        values /= max(np.sqrt(np.float32(squares)), 1)
        values[0] = np.log1p(len(words))
        return terms, values

    def _bag(self, column: pa.Array) -> Bag:
        # Imported here, since SciPy is slow to import and most tables have no text.
        from scipy import sparse

        encoded = column.dictionary_encode()
        parts = [
            sparse.csr_array(self._entries(cells), (len(cells), len(self.idf)))
            for cells in _batches(encoded.dictionary)
        ]
        matrix = parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")
        return Bag(matrix, encoded.indices.to_numpy())

    def _entries(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, their terms and each cell's first entry, as in a CSR matrix."""
        tokens, size, count = tokenise(cells, self.separator_text), len(self.idf), len(cells)
        found = map(self._by_token.get, tokens.spellings, repeat(0))
        known = np.fromiter(found, np.int64, len(tokens.spellings))[tokens.places]
        words, owners = known[known >= 0], tokens.cells[known >= 0]
        pairs = _look_up(words[:-1] * size + words[1:], self.pairs, self.pair_terms)
        piece_cells, pieces = tokens.pieces(known == 0)
        keys = [
            np.arange(count) * size,
            tokens.cells * size + np.where(known < 0, _SEPARATOR - known, known),
            owners[1:] * size + pairs * (owners[1:] == owners[:-1]),
            piece_cells * size + _look_up(pieces, self.pieces, self.piece_terms),
        ]
        entry_cells, terms = np.divmod(sorted_distinct(np.concatenate(keys)), size)
        starts, values = np.flatnonzero(terms == 0), self.idf[terms]
        norms = np.sqrt(np.bincount(entry_cells, np.square(values), count), dtype=np.float32)
        values /= np.maximum(norms, 1)[entry_cells]
        values[starts] = np.log1p(np.bincount(owners, minlength=count))
        return values, terms.astype(np.int32), np.append(starts, len(terms)).astype(np.int32)

    def keys(self, bag: AnyBag) -> np.ndarray:
        """[rows]: equal for cells with the same terms."""
        return bag.sums(self.hashes)

    def codes(self, bag: AnyBag) -> np.ndarray:
        """[rows]: 1 for the first level, 2 for the next, and 0 for any other cell."""
        return _look_up(self.keys(bag), *self._sorted_levels)

    @cached_property
    def _sorted_levels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.sort(self.levels), self.levels.argsort() + 1

    def onnx(self, cells: Symbol) -> BagSymbols:
        """cells: [n], and not empty."""
        tokens, size = tokenise_onnx(cells, self.separator_text), len(self.idf)
        count, graph = cells.op("Shape", dtype=np.int64), cells.graph
        rows = graph.as_symbol(np.array(0)).op("Range", count.op("Squeeze"), np.array(1))
        keys = [rows * size, *(owners * size + terms for owners, terms in self._found(tokens))]
        distinct = concatenate(keys, axis=0).op("Unique")
        entry_cells = distinct / size
        terms = distinct - entry_cells * size
        idf = terms.index(self.idf)
        norms = (idf * idf).sum_by(entry_cells, count).op("Sqrt").op("Max", np.ones(1, np.float32))
        words = tokens.cells.full(np.ones((), np.float32)).sum_by(tokens.cells, count)
        length, norm = (x.op("Gather", entry_cells) for x in ((words + 1).op("Log"), norms))
        return BagSymbols(entry_cells, terms, terms.equals(0).where(length, idf / norm), count)

    def _found(self, tokens: TokenSymbols) -> Iterator[tuple[Symbol, Symbol]]:
        """Cells and terms, for each kind of term."""
        yield tokens.mark_cells, tokens.marks.index(self.separator_terms.astype(np.int64))
        words = tokens.words.look_up(list(self.words), self.spelling_terms)
        yield tokens.cells, words
        first, first_cells = (x.between(0, -1, axis=0) for x in (words, tokens.cells))
        second, second_cells = (x.between(1, axis=0) for x in (words, tokens.cells))
        pairs = (first * len(self.idf) + second).look_up(self.pairs.tolist(), self.pair_terms)
        yield second_cells, first_cells.equals(second_cells).where(pairs, 0)
        if len(self.pieces):
            piece_cells, pieces = tokens.pieces(words.equals(0), self.pieces)
            yield piece_cells, pieces.index(self.piece_terms.astype(np.int64))

    def codes_onnx(self, bag: BagSymbols) -> Symbol:
        """[n, 1]."""
        keys = bag.terms.index(self.hashes).astype(np.int64).sum_by(bag.cells, bag.count)
        return keys.look_up(self.levels.tolist(), np.arange(len(self.levels)) + 1).unsqueeze(1)


def _batches(cells: pa.Array) -> Iterator[pa.Array]:
    """Consecutive slices of about `_BYTES_AT_ONCE`, and at least one."""
    batch = pc.binary_length(cells).to_numpy().cumsum(dtype=np.int64) // _BYTES_AT_ONCE
    starts = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist()]
    return (cells[start:end] for start, end in zip(starts, [*starts[1:], len(cells)], strict=True))


def _look_up(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value of each key that is wanted, or 0. `keys` is ascending."""
    if not len(keys):
        return np.zeros(len(wanted), np.int64)
    if len(wanted) > max(len(keys) // 4, _FEW_KEYS):
        # Hashing all the keys then takes less time than binary searches.
        places = pc.index_in(wanted, pa.array(keys)).fill_null(-1).to_numpy()
        return np.asarray(np.append(values, 0)[places])
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)


def sorted_distinct(keys: np.ndarray) -> np.ndarray:
    """For keys that are not negative. `np.unique` would hash them, which is many times slower."""
    ordered = np.sort(keys)
    return np.asarray(ordered[np.diff(ordered, prepend=-1) > 0])
