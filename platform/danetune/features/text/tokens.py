"""Cut cells into words and pieces of words, using only what ONNX's standard operators can do.

Those operators split at a fixed string and test a regex. They cannot replace text, and they change
case only through a system locale. So a cell is split at its spaces into chunks, and a chunk at each
of a few separators. Nothing is normalised: the vocabulary lists each word's spellings instead.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.features.graph import Symbol, concatenate

MAX_CHUNKS = 10_000
# A longer chunk is not split further. This is also the largest count that an RE2 pattern may have.
MAX_CHUNK_LENGTH = 1000
# ONNX pads a split to its longest result, so chunks are split in batches to bound the memory.
_CHUNKS_AT_ONCE = 512
_POINT_BITS = 21
# From here up, one character says as much as a syllable or a word: CJK, Hangul and emoji.
FIRST_WIDE = 0x2E80


@dataclass(frozen=True)
class Tokens:
    """The words and separators of some cells, in order: `spellings[places[i]]` is in `cells[i]`.

    `unsplit` has the chunks that are too long to split, and `unsplit_cells` their cells.
    """

    spellings: list[str]
    places: np.ndarray
    cells: np.ndarray
    unsplit: list[str]
    unsplit_cells: np.ndarray

    def pieces(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell and the key of each piece of the tokens in this mask, and of unsplit chunks."""
        words = [*map(self.spellings.__getitem__, self.places[chosen].tolist()), *self.unsplit]
        owners, keys = _pieces(words)
        return np.append(self.cells[chosen], self.unsplit_cells)[owners], keys


def tokenise(cells: pa.Array, separators: str) -> Tokens:
    """Most chunks repeat, so each distinct one is split once."""
    lists = pc.split_pattern(cells, " ", max_splits=MAX_CHUNKS)
    encoded, counts = lists.flatten().dictionary_encode(), np.diff(lists.offsets.to_numpy())
    owners, chunks = np.repeat(np.arange(len(cells)), counts), encoded.indices.to_numpy()
    if counts.max(initial=0) > MAX_CHUNKS:
        read = _ragged_range(counts.cumsum() - counts, np.minimum(counts, MAX_CHUNKS))
        owners, chunks = owners[read], chunks[read]
    distinct = encoded.dictionary
    too_long = pc.utf8_length(distinct).to_numpy() > MAX_CHUNK_LENGTH
    # One search of all the chunks is the quickest. A space ends each, and is no chunk's token.
    marks = re.escape(f" {separators}")
    joined = " ".join([*pc.if_else(too_long, "", distinct).to_pylist(), ""])
    spellings = np.array(re.findall(f"[^{marks}]+|[{marks}]", joined), object)
    ends = np.flatnonzero(spellings == " ")
    sizes, unsplit = np.diff(ends, prepend=-1) - 1, too_long[chunks]
    return Tokens(
        np.delete(spellings, ends).tolist(),
        _ragged_range((sizes.cumsum() - sizes)[chunks], sizes[chunks]),
        owners.repeat(sizes[chunks]),
        distinct.take(chunks[unsplit]).to_pylist(),
        owners[unsplit],
    )


def is_within_limits(cell: str) -> bool:
    """Whether `tokenise` reads all of the cell's chunks, and splits them all."""
    if len(cell) <= MAX_CHUNK_LENGTH:
        return True
    chunks = cell.split(" ", MAX_CHUNKS)
    return len(chunks) <= MAX_CHUNKS and max(map(len, chunks)) <= MAX_CHUNK_LENGTH


def tokenise_one(cell: str, separators: str) -> list[str]:
    """The words and separators of a cell that is within the limits."""
    return _token_pattern(separators).findall(cell)


@lru_cache(maxsize=256)
def _token_pattern(separators: str) -> re.Pattern[str]:
    marks = re.escape(f" {separators}")
    return re.compile(f"[^{marks}]+|[^ ]")


def piece_keys(words: Sequence[str]) -> list[int]:
    """The keys of `_pieces`, for a few words."""
    keys = []
    for word in words:
        earlier = last = narrow = 0
        for point in map(ord, word.encode().lower().decode()):
            narrow = narrow + 1 if point < FIRST_WIDE else 0
            if narrow >= 3:
                keys.append(earlier + (last << _POINT_BITS) + (point + 1 << 2 * _POINT_BITS))
            elif not narrow:
                keys.append(point + 1)
                if last > FIRST_WIDE:
                    keys.append(last + (point + 1 << _POINT_BITS))
            earlier, last = last, point + 1
    return keys


def _ragged_range(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges with these starts and sizes, end to end."""
    return np.asarray(np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes))


def _pieces(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's word and key: three narrow characters, or one or two wide ones.

    A key packs the code points, with A to Z in lower case, and each plus 1 so that NUL has one.
    """
    text = "".join(word + " " for word in words).encode().lower().decode() + "  "
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)
    ends, wide = points == ord(" "), points >= FIRST_WIDE
    narrow, owners = ~ends & ~wide, ends.cumsum()
    one = np.flatnonzero(wide)
    two = one[wide[one + 1]]
    three = np.flatnonzero(narrow[:-2] & narrow[1:-1] & narrow[2:])
    keys = [
        sum((points[starts + at] + 1) << (_POINT_BITS * at) for at in range(length))
        for length, starts in enumerate((one, two, three), 1)
    ]
    return owners[np.concatenate([one, two, three])], np.concatenate(keys)


def piece_text(key: int) -> str:
    points = (key >> (_POINT_BITS * at) & (2**_POINT_BITS - 1) for at in range(3))
    return "".join(chr(point - 1) for point in points if point)


@dataclass(frozen=True)
class TokenSymbols:
    """The ONNX form of `Tokens`. `marks` has the index of each separator that was found."""

    words: Symbol
    cells: Symbol
    marks: Symbol
    mark_cells: Symbol
    unsplit: Symbol
    unsplit_cells: Symbol

    def pieces(self, chosen: Symbol, keys: np.ndarray) -> tuple[Symbol, Symbol]:
        """The cell of each piece that is among `keys`, and its index there."""
        words = concatenate([self.words.compress(chosen), self.unsplit], axis=0).unsqueeze(0)
        cells = concatenate([self.cells.compress(chosen), self.unsplit_cells], axis=0)
        found = [_matches(words, _containing(piece_text(key))) for key in keys.tolist()]
        pieces, owners = _nonzero(concatenate(found, axis=0))
        return cells.op("Gather", owners), pieces


def tokenise_onnx(cells: Symbol, separators: str) -> TokenSymbols:
    """cells: [n], and not empty."""
    padded = _split(cells, " ", maxsplit=MAX_CHUNKS)[0].between(0, MAX_CHUNKS, axis=1)
    chunks, owners = _filled(padded)
    short = _matches(chunks, f"(?s).{{1,{MAX_CHUNK_LENGTH}}}")
    # A blank chunk gives no word, and makes sure that there is a batch.
    operands = [
        concatenate([values.compress(short), values.graph.as_symbol(blank)], axis=0)
        for values, blank in ((chunks, np.array([""], object)), (owners, np.array([0])))
    ]
    split = cells.graph.map_batches(partial(_split_chunks, separators), operands, _CHUNKS_AT_ONCE)
    return TokenSymbols(*split, *(values.compress(short.op("Not")) for values in (chunks, owners)))


def _split_chunks(separators: str, words: Symbol, cells: Symbol) -> list[Symbol]:
    marks, mark_cells = [], []
    for index, separator in enumerate(separators):
        padded, counts = _split(words, separator)
        mark_cells.append(cells.compress(counts.above(1)))
        marks.append(mark_cells[-1].full(np.array(index)))
        words, owners = _filled(padded)
        cells = cells.op("Gather", owners)
    return [words, cells, concatenate(marks, axis=0), concatenate(mark_cells, axis=0)]


def _split(text: Symbol, delimiter: str, **options: int) -> list[Symbol]:
    """[n] to its parts, padded with blanks to [n, most parts], and how many each has."""
    return text.graph.add("StringSplit", [text], [object, np.int64], delimiter=delimiter, **options)


def _filled(padded: Symbol) -> tuple[Symbol, Symbol]:
    """The strings of a matrix that are not blank, in order, and the row of each."""
    filled = padded.op("Equal", np.array("", object), dtype=bool).op("Not")
    return padded.compress(filled.op("Reshape", np.array([-1]))), _nonzero(filled)[0]


def _nonzero(matrix: Symbol) -> list[Symbol]:
    places = matrix.op("NonZero", dtype=np.int64)
    return [places.op("Gather", np.array(axis)) for axis in (0, 1)]


def _matches(text: Symbol, pattern: str) -> Symbol:
    return text.op("RegexFullMatch", dtype=bool, pattern=pattern)


def _containing(piece: str) -> str:
    forms = (
        f"[{c}{c.upper()}]" if "a" <= c <= "z" else c if c > "\x7f" else f"\\x{ord(c):02x}"
        for c in piece
    )
    return f"(?s).*{''.join(forms)}.*"
