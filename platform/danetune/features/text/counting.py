"""Choose a text column's terms, by how many training rows have each. No label is read."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.features.rare import MIN_ROWS
from danetune.features.text.terms import Terms, sorted_distinct
from danetune.features.text.tokens import FIRST_WIDE, Tokens, tokenise

_MAX_WORDS, _MAX_PAIRS = 24_000, 40_000
# Each piece is a regex in the ONNX graph. Text that is half unknown words, or more, gets this many.
_MAX_PIECES = 1024
# Each separator is a split in the graph. The commonest of a column are added to these.
_SEPARATORS, _MAX_SEPARATORS = "\t\n\r\N{NO-BREAK SPACE}.,!?", 40
_SEPARATOR_ROWS = 5000
# A longer run of letters may be a whole sentence, in a script with no spaces. A wide one counts 4.
_MAX_WORD_LENGTH, _WIDE_LENGTH = 24, 4
# E-mail addresses, and the numbers of phones, cards and accounts.
_PERSONAL = r"[\pL\pN_.+-]+@[\pL\pN-]+(\.[\pL\pN-]+)+|\d([ ().-]{0,2}\d){8,}"
# A column is a category too if at least this share of its rows are in levels that can be stored.
_MIN_LEVEL_SHARE = 0.1


@dataclass(frozen=True)
class _Counted:
    """Ascending keys, with the number of rows that have each."""

    keys: np.ndarray
    rows: np.ndarray


def fit_terms(column: pa.Array) -> Terms:
    """`column` is in random order. Every term is in at least `MIN_ROWS` of its rows."""
    encoded = pc.replace_substring_regex(column, _PERSONAL, " ").dictionary_encode()
    repeats = np.bincount(encoded.indices.to_numpy())

    def commonest(
        cells: np.ndarray, keys: np.ndarray, most: int, wordings: np.ndarray | None = None
    ) -> _Counted:
        """If each cell's wording is given, a key must be in two of them."""
        distinct, codes = _coded(keys)
        codes, cells = np.divmod(sorted_distinct(codes * len(repeats) + cells), len(repeats))
        rows = np.bincount(codes, repeats[cells])
        if wordings is not None:
            in_wordings = sorted_distinct(codes * len(repeats) + wordings[cells]) // len(repeats)
            rows *= np.bincount(in_wordings) > 1
        kept = np.argsort(-rows, kind="stable")[:most]
        kept = kept[rows[kept] >= MIN_ROWS]
        kept = kept[distinct[kept].argsort()]
        return _Counted(distinct[kept], rows[kept])

    separators = _separators(column[:_SEPARATOR_ROWS].to_pylist())
    tokens = tokenise(encoded.dictionary, separators)
    spellings, spelling_of = _alphabetical(tokens.spellings)
    folded, word_of = _alphabetical([_folded(spelling) for spelling in spellings])
    spelled = spelling_of[tokens.places]
    mark = np.array([separators.find(s) if len(s) == 1 else -1 for s in spellings], int)[spelled]
    word, is_word = word_of[spelled], mark < 0
    short = is_word & np.array(list(map(_is_short, folded)), bool)[word]
    words = commonest(tokens.cells[short], word[short], _MAX_WORDS)
    known = short & np.isin(word, words.keys)
    marks = commonest(tokens.cells[~is_word], mark[~is_word], len(separators))
    unknown = is_word & ~known
    pieces = commonest(*tokens.pieces(unknown), _piece_count(tokens, unknown))
    cells, word, stored = tokens.cells[is_word], word[is_word], known[is_word]
    adjacent = np.flatnonzero(stored[:-1] & stored[1:] & (cells[:-1] == cells[1:]))
    # The pairs of one cell that is repeated would spell it out, so a pair needs two wordings.
    joined = word[adjacent] * len(folded) + word[adjacent + 1]
    pairs = commonest(cells[adjacent], joined, _MAX_PAIRS, _wordings(cells, word, len(repeats)))
    seen = commonest(tokens.cells[known], spelled[known], len(spellings)).keys

    kinds = words, marks, pairs, pieces
    rows = np.concatenate([kind.rows for kind in kinds])
    order = np.argsort(-rows, kind="stable")
    ends = np.cumsum([len(kind.rows) for kind in kinds[:-1]])
    word_terms, mark_terms, pair_terms, piece_terms = np.split(order.argsort() + 1, ends)
    term_of, separator_terms = np.zeros(len(folded), np.int64), np.zeros(len(separators), np.int32)
    term_of[words.keys], separator_terms[marks.keys] = word_terms, mark_terms
    by_spelling = {form: term_of[key] for key in words.keys for form in _forms(folded[key])}
    by_spelling |= {spellings[key]: term_of[word_of[key]] for key in seen}
    first, second = np.divmod(pairs.keys, max(len(folded), 1))
    pair_keys = term_of[first] * (len(rows) + 1) + term_of[second]
    terms = Terms(
        _utf8(separators),
        separator_terms,
        _utf8(" ".join(by_spelling)),
        np.array(list(by_spelling.values()), np.int32),
        np.sort(pair_keys),
        pair_terms[pair_keys.argsort()].astype(np.int32),
        pieces.keys,
        piece_terms.astype(np.int32),
        np.append(0, 1 + np.log(len(column) / rows[order])).astype(np.float32),
        hashes=np.empty(0, np.int32),
        levels=np.empty(0, np.int64),
    )
    filled = repeats[pc.binary_length(encoded.dictionary).to_numpy() > 0]
    if filled[filled >= MIN_ROWS].sum() < _MIN_LEVEL_SHARE * filled.sum():
        return terms
    hashes = np.random.default_rng(0).integers(2**31, size=len(terms.idf), dtype=np.int32)
    return replace(terms, hashes=hashes)


def with_levels(terms: Terms, keys: np.ndarray, min_rows: int) -> Terms:
    """`keys` has each training row's."""
    levels, counts = np.unique(keys, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return replace(terms, levels=levels[order[counts[order] >= min_rows]])


def _separators(cells: list[str]) -> str:
    """The commonest characters that are no part of a word, in whatever script."""
    rows = Counter(character for cell in cells for character in set(cell))
    found = [
        character
        for character in sorted(rows, key=lambda character: (-rows[character], character))
        if rows[character] >= MIN_ROWS
        and character not in f" {_SEPARATORS}"
        and (unicodedata.category(character)[0] not in "LMN" or character == "\ufe0f")
    ]
    return (_SEPARATORS + "".join(found))[:_MAX_SEPARATORS]


def _wordings(cells: np.ndarray, words: np.ndarray, count: int) -> np.ndarray:
    """A code for each cell, equal for those that differ only in capitals, spaces or separators."""
    hashes = np.random.default_rng(0).integers(2**36, size=words.max(initial=0) + 1)
    return _coded(np.bincount(cells, hashes[words], count).astype(np.int64))[1]


def _coded(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, ascending, and each key's index among them."""
    encoded = pa.array(keys, pa.int64()).dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    return np.sort(distinct), distinct.argsort().argsort()[encoded.indices.to_numpy()]


def _alphabetical(words: list[str]) -> tuple[list[str], np.ndarray]:
    """As `_coded`. In order of appearance, the vocabulary would begin with a sentence."""
    indices = {word: index for index, word in enumerate(sorted(set(words)))}
    return list(indices), np.fromiter(map(indices.__getitem__, words), np.int64, len(words))


def _folded(spelling: str) -> str:
    return unicodedata.normalize("NFC", spelling.lower())


def _forms(word: str) -> list[str]:
    """In lower case, capitalised and in capitals, and with accents apart from their letters."""
    cased = [word, word.capitalize(), word.upper()]
    return cased if word.isascii() else cased + [unicodedata.normalize("NFD", c) for c in cased]


def _is_short(word: str) -> bool:
    wide = 0 if word.isascii() else sum(ord(character) >= FIRST_WIDE for character in word)
    return len(word) + (_WIDE_LENGTH - 1) * wide <= _MAX_WORD_LENGTH


def _piece_count(tokens: Tokens, unknown: np.ndarray) -> int:
    """In proportion to the share of the text that is in unknown words."""
    lengths = np.fromiter(map(len, tokens.spellings), np.int64)[tokens.places]
    unsplit = sum(map(len, tokens.unsplit))
    share = (lengths[unknown].sum() + unsplit) / max(lengths.sum() + unsplit, 1)
    return int(_MAX_PIECES * min(2 * share, 1))


def _utf8(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)
