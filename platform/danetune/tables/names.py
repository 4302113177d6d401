"""Column names: checked against a table, matched to a model's, and read for hints."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from danetune.errors import InputError, suggest
from danetune.tables.readers import Source
from danetune.tables.readers.aliases import Aliased
from danetune.tables.wording import listed

_KEYS = {"id", "key", "uuid", "guid", "qid", "no", "nr", "number"}
_COUNTERS = {"index", "idx", "row", "rownames", "unnamed"}
_CODES = {"code", "zip", "zipcode", "postcode", "sku", "type", "category", "region"}
_PHONES = {"phone", "telephone", "tel", "telefon", "telefono", "mobile", "cellphone", "fax"}
# What an index without a name is called once pandas, Arrow or R has read it back.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1")
_MAX_SUGGESTIONS = 8


def require_columns(table: str, present: Sequence[str], required: Iterable[str]) -> None:
    """For names that the user gave, by which any column may have been meant."""
    known = set(present)
    if missing := [name for name in dict.fromkeys(required) if name not in known]:
        hint = suggest(missing[0], present) if present and len(missing) == 1 else ""
        raise _no_columns(table, missing, hint)


def match_columns(
    source: Source, needed: Iterable[str], wanted: Iterable[str] = (), known: Iterable[str] = ()
) -> Source:
    """The source with the columns of a fit under the names that they had there.

    A name that is absent is matched to the only column that differs from it just in capitals or
    spacing. `wanted` columns may be absent. `known` are the fit's other names: such a column is
    itself, so it is neither matched nor suggested.
    """
    needed, present = list(needed), set(source.columns)
    sought = dict.fromkeys([*needed, *wanted])
    if not (absent := [name for name in sought if name not in present]):
        return source
    taken = {*sought, *known}
    spare = _by_spelling(name for name in source.columns if name not in taken)
    rivals = _by_spelling(name for name in taken if name not in present)
    written = {
        name: spare.pop(key)[0]
        for name, key in zip(absent, map(_spelling, absent), strict=True)
        if len(spare.get(key, ())) == len(rivals[key]) == 1
    }
    if missing := [name for name in needed if name not in present and name not in written]:
        raise _no_columns(source.name, missing, _suggestions(missing, spare))
    if not written:
        return source
    pairs = listed(f"{theirs!r} as {name!r}" for name, theirs in written.items())
    return Aliased(source, written, f"In {source.name}: Read {pairs}.")


def _spelling(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold())


def _by_spelling(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_spelling(name)].append(name)
    return groups


def _suggestions(missing: Sequence[str], spare: dict[str, list[str]]) -> str:
    guesses = [
        " or ".join(map(repr, spare[key])) + (f" for {name!r}" if len(missing) > 1 else "")
        for name in missing[:_MAX_SUGGESTIONS]
        for key in get_close_matches(_spelling(name), spare, n=1)
    ]
    return f"Did you mean {listed(guesses)}? If so, rename it in the table." if guesses else ""


def _no_columns(table: str, missing: Sequence[str], hint: str) -> InputError:
    names = listed(map(repr, missing), len(missing))
    return InputError(f"{table} has no column{'s' * (len(missing) > 1)} {names}. {hint}".rstrip())


def split_names(entries: Iterable[str], present: Sequence[str]) -> list[str]:
    """`a,b` is one column if the table has that name, and otherwise a list."""
    whole = [entry.strip() for entry in entries]
    parts = [part for name in whole for part in ([name] if name in present else name.split(","))]
    return [part.strip() for part in parts if part.strip()]


def is_unnamed_index(name: str, source: Source) -> bool:
    return name in source.unnamed or _INDEX.fullmatch(name) is not None


def is_key_name(name: str) -> bool:
    """True for names such as id, customer_id, PassengerId, order no. or an unnamed index."""
    words = _words(name)
    return bool(words) and (words[-1] in _KEYS or words[0] == "id" or set(words) <= _COUNTERS)


def is_code_name(name: str) -> bool:
    return is_key_name(name) or not _CODES.isdisjoint(_words(name)[-1:])


def is_phone_name(name: str) -> bool:
    """True for names such as phone, HomePhone or tel. no."""
    return not _PHONES.isdisjoint([word for word in _words(name) if word not in _KEYS][-1:])


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
