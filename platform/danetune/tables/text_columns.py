"""Which columns of strings are text, and their typed cells."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.text import is_text, matches

SENTENCES = "sentences"
SHARED_WORDS = "many levels that share words"
UNSPACED = "a script with no spaces"

_PROBE_CELLS, _PROBE_LENGTH = 2000, 300
_SENTENCE_WORDS = 5
# Fewer levels are learned well enough one by one.
_MIN_LEVELS = 50
# A shared word is in this many levels, but not in nearly all, as `Store` is in `Store 12`.
_SHARED_LEVELS, _MAX_SHARE = 3, 0.9
_MIN_SHARED_WORDS, _MIN_SHARING_LEVELS = 5, 1 / 3
# A word of letters between spaces, with any punctuation around it. Vowel signs count as letters.
_PLAIN_WORD = r"^\pP*\pL[\pL\pM\pP]*$"
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0dff])+")
_TWO_LETTERS = re.compile(r"\D\D")
UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
# Names of people and places are shorter than the first, and sentences longer than the second.
_UNSPACED_LENGTH, _UNSPACED_SENTENCE = 5, 15


def read_text(cells: pa.Array) -> pa.Array:
    """The cells as they are written, since that is what `model.onnx` gets, with "" for missing."""
    if not is_text(cells):
        return read_levels(cells).cast(pa.string())
    return cells.fill_null("") if cells.null_count else cells


def as_levels(typed: pa.ChunkedArray) -> pa.ChunkedArray:
    """A typed column, with text as a category of whole cells."""
    return typed.dictionary_encode() if pa.types.is_string(typed.type) else typed


def text_reason(levels: pa.Array) -> str | None:
    """Why a column with these distinct cells is text, if it is."""
    lengths = pc.binary_length(levels).to_numpy()
    if len(levels) < 2 or (len(levels) < _MIN_LEVELS and lengths.max() < 4 * _SENTENCE_WORDS):
        return None
    filled = np.flatnonzero(lengths)
    probe = levels.take(filled[:: -(-len(filled) // _PROBE_CELLS)])
    probe = pc.utf8_slice_codeunits(probe, 0, _PROBE_LENGTH)
    if pc.all(pc.ascii_is_alnum(probe)).as_py():
        return None
    words = matches(pc.utf8_split_whitespace(probe).flatten(), _PLAIN_WORD).sum() / len(probe)
    unspaced = pc.mean(pc.count_substring_regex(probe, UNSPACED_LETTER)).as_py()
    if words >= _SENTENCE_WORDS or unspaced >= _UNSPACED_SENTENCE:
        return SENTENCES
    if len(filled) < _MIN_LEVELS:
        return None
    if unspaced >= _UNSPACED_LENGTH:
        return UNSPACED
    # The groups of a UUID, a key or a number plate repeat by chance, but such codes have one width.
    is_code = np.bincount(lengths[filled]).max() >= _MAX_SHARE * len(filled) and words < 2
    return SHARED_WORDS if not is_code and _share_words(probe.to_pylist()) else None


def _share_words(levels: list[str]) -> bool:
    words = [set(_WORD.findall(level.lower())) for level in levels]
    counts = Counter(word for own in words if len(own) > 1 for word in own)
    shared = {
        word
        for word, count in counts.items()
        if _SHARED_LEVELS <= count <= _MAX_SHARE * len(levels) and _TWO_LETTERS.search(word)
    }
    sharing = sum(not shared.isdisjoint(own) for own in words)
    return len(shared) >= _MIN_SHARED_WORDS and sharing >= _MIN_SHARING_LEVELS * len(levels)
