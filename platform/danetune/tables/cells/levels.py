"""Categories: one spelling for each level, whichever format and type it arrives in."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.text import (
    FEW_CELLS,
    floats,
    is_missing,
    is_text,
    matches,
    means_missing,
    trimmed,
)

_WHOLE = r"^(-?(?:0|[1-9]\d*))"
# Text that `_canonical_text` would leave as it is.
_CANONICAL = re.compile(r"(?!true$|false$|.*[.,]00?$)([!-~]+( [!-~]+)*)?", re.IGNORECASE | re.ASCII)


def read_levels(cells: pa.Array, *, codes: bool = False) -> pa.DictionaryArray:
    """Levels in order of appearance, with "" for missing. With `codes`, NA is missing too."""
    if pa.types.is_decimal(cells.type):
        cells = pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+$|(\.\d*?)0+$", r"\1")
    encoded = cells.dictionary_encode(null_encoding="encode")
    if (is_text(cells) or pa.types.is_integer(cells.type)) and len(encoded.dictionary) <= FEW_CELLS:
        levels = ["" if level is None else str(level) for level in encoded.dictionary.to_pylist()]
        if all(is_canonical(level, codes=codes) for level in levels) and levels.count("") < 2:
            return pa.DictionaryArray.from_arrays(
                encoded.indices, pa.array(levels, pa.string()), safe=False
            )
    text = _canonical_text(encoded.dictionary)
    if codes:
        text = pc.if_else(is_missing(text), "", text)
    merged = text.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        merged.indices.take(encoded.indices), merged.dictionary, safe=False
    )


def is_canonical(cell: str, *, codes: bool) -> bool:
    """Whether the cell is surely its own level."""
    return bool(_CANONICAL.fullmatch(cell)) and not (codes and cell and means_missing(cell))


def _canonical_text(distinct: pa.Array) -> pa.Array:
    text = trimmed(distinct.cast(pa.string()))
    if pa.types.is_floating(distinct.type):
        # Arrow writes large floats with an exponent, which no code has.
        values = floats(distinct)
        whole = (values == np.round(values)) & (np.abs(values) < 2**63)
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(np.isnan(values), "", pc.if_else(whole, digits, text))
    if pa.types.is_temporal(distinct.type):
        return pc.replace_substring_regex(text, r"\.0+$", "")
    # NFC, because macOS stores an accent apart from its letter.
    text = pc.replace_substring(pc.utf8_normalize(text, "NFC"), "\N{NO-BREAK SPACE}", " ")
    # One blank turns a frame's whole numbers into floats, and its export then writes 10.0.
    text = pc.replace_substring_regex(text, _WHOLE + r"[.,]00?$", r"\1")
    return pc.if_else(matches(text, "(?i)^(true|false)$"), pc.ascii_lower(text), text)
