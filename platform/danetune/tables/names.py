"""Column names as users give them: checked against a table, and read for hints."""

import re
from collections.abc import Iterable, Sequence

from danetune.errors import InputError, suggest
from danetune.tables.wording import listed

_KEYS = {"id", "key", "uuid", "guid", "qid", "no", "nr", "number"}
_COUNTERS = {"index", "idx", "row", "rownames", "unnamed"}
_CODES = {"code", "zip", "zipcode", "postcode", "sku", "type", "category", "region"}
_PHONES = {"phone", "telephone", "tel", "telefon", "telefono", "mobile", "cellphone", "fax"}


def require_columns(table: str, present: Sequence[str], required: Iterable[str]) -> None:
    known, required = set(present), list(dict.fromkeys(required))
    missing = [name for name in required if name not in known]
    if len(missing) > 1:
        folded = {name.casefold() for name in missing}
        other_case = [repr(name) for name in present if name.casefold() in folded]
        hint = f" It has {listed(other_case)}, but capitals matter." if other_case else ""
        names = listed(map(repr, missing), len(missing))
        raise InputError(f"{table} has no columns {names}.{hint}")
    if missing:
        candidates = [name for name in present if name not in required]
        hint = suggest(missing[0], candidates) if candidates else ""
        raise InputError(f"{table} has no column {missing[0]!r}. {hint}".rstrip())


def split_names(entries: Iterable[str], present: Sequence[str]) -> list[str]:
    """`a,b` is one column if the table has that name, and otherwise a list."""
    whole = [entry.strip() for entry in entries]
    parts = [part for name in whole for part in ([name] if name in present else name.split(","))]
    return [part.strip() for part in parts if part.strip()]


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
