"""Recognise columns that identify people: e-mail addresses, phone numbers, IBANs and cards."""

import re

import numpy as np
import pyarrow as pa

from danetune.tables.cells.levels import read_levels
from danetune.tables.cells.text import Floats, is_missing
from danetune.tables.names import is_phone_name

EMAILS = "e-mail addresses"
PHONES = "phone numbers"
IBANS = "IBANs"
CARDS = "card numbers"
PERSONAL = (EMAILS, PHONES, IBANS, CARDS)

_PROBE_VALUES = 300
_MAX_LENGTH = 300
_EMAIL = re.compile(r"[\w+-]@[\w-]+(\.[\w-]+)*\.[^\W\d_]{2,}")
_IBAN = re.compile(r"[A-Z]{2}\d{2}[A-Z\d]{11,30}", re.ASCII)
_IBAN_IN_TEXT = re.compile(r"\b[A-Z]{2}\d{2}( ?[A-Z\d]{4}){2,7}( ?[A-Z\d]{1,3})?\b")
_CARD_IN_TEXT = re.compile(r"\b(\d{13,19}|\d{4}([ .-]\d{4}){3}|\d{4}[ .-]\d{6}[ .-]\d{4,5})\b")
# Word processors write other dashes, and address books add invisible marks of direction.
_TYPOGRAPHY = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-") | dict.fromkeys(
    [*range(0x200B, 0x2010), *range(0x202A, 0x202F)], ""
)
# The prefixes and lengths that card networks issue.
_CARD = re.compile(r"4\d{12}|3[47]\d{13}|3[0689]\d{12}|(2[2-7]|[3-6]\d)\d{14,17}", re.ASCII)
_AROUND_PHONE = re.compile(
    r"""
    ^'                                                          # a spreadsheet's mark of text
    | ^(tel|phone|mob|mobile|cell|fax|sms|whatsapp)\b[.:\ ]*
    | \ ?(x|ext\.?)\ ?\d{1,6}$
    | \ \([a-z]+\)$                                             # (home)
    | ;.* | ,\ .*                                               # further numbers
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DIALLED = re.compile(r"\(?\+?[\d ()./-]+")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+\.\d*|-?\d+|-?[1-9]\d{0,2}([ .]\d{3})+")
_PHONE = re.compile(
    r"""
    \(?\+\ ?[1-9].*                                     # +44 20 7946 0958
    | 00[1-9]\d{0,2}[ -].*                              # 0044 20 7946 0958
    | (1[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}                # 202-555-0143
    | (\d\ ?)?\(\d{2,5}\)[ -]?\d[\d -]+                 # (202) 555-0143
    | 0[1-9]\d{0,3}(\ ?[/-]\ ?|[ .])\d{2,}([ .-]\d{2,})*  # 020 7946 0958
    """,
    re.VERBOSE,
)


def personal_kind(name: str, cells: pa.Array) -> str | None:
    """Which of PERSONAL the column mostly holds, if any.

    Distinct values are counted, so that a common filler such as "unknown" hides nothing.
    """
    levels = read_levels(cells).dictionary
    levels = levels.filter(~is_missing(levels))
    probe = levels.take(np.arange(0, len(levels), max(1, len(levels) // _PROBE_VALUES)))
    values = [value[:_MAX_LENGTH].translate(_TYPOGRAPHY) for value in probe.to_pylist()]
    named = is_phone_name(name)
    counts = {
        EMAILS: sum(bool(_EMAIL.search(value)) for value in values),
        IBANS: sum(_is_iban(_compact(value, _IBAN_IN_TEXT)) for value in values),
        CARDS: _count_cards([_compact(value, _CARD_IN_TEXT) for value in values]),
        PHONES: sum(_is_phone(value, named) for value in values),
    }
    found = sum(counts.values())
    # Other codes can look like phone numbers, but hardly like the rest, so fewer of those suffice.
    if 2 * found > len(values) or found - counts[PHONES] >= max(5, 0.1 * len(values)):
        return max(counts, key=counts.__getitem__)
    return None


def may_be_personal(numbers: Floats) -> bool:
    """Whether a numeric column could hold cards, or phone numbers such as +12025550143."""
    return bool((numbers >= 1e9).any() and (numbers < -1e6).sum() == 0)


def _compact(text: str, pattern: re.Pattern[str]) -> str:
    """An account's number without separators: the whole text, or else its part that matches."""
    whole = re.sub("[ -]", "", text := text.upper())
    if _IBAN.fullmatch(whole) or whole.isdigit() or not (part := pattern.search(text)):
        return whole
    return re.sub("[ .-]", "", part[0])


def _is_iban(text: str) -> bool:
    """The ISO 7064 check: with the first four characters moved last, the remainder by 97 is 1."""
    if not _IBAN.fullmatch(text):
        return False
    return int("".join(str(int(symbol, 36)) for symbol in text[4:] + text[:4])) % 97 == 1


def _count_cards(values: list[str]) -> int:
    """A tenth of all numbers pass Luhn's check, so none counts unless most of them pass."""
    shaped = [value for value in values if _CARD.fullmatch(value)]
    passed = sum(map(_passes_luhn, shaped))
    return passed if passed >= max(3, 0.75 * len(shaped)) else 0


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(number, 10)) for number in doubled) % 10 == 0


def _is_phone(text: str, named: bool) -> bool:
    """In a column that is `named` for phones, any digits with separators count."""
    text = _AROUND_PHONE.sub("", text)
    if not _DIALLED.fullmatch(text) or _PLAIN_NUMBER.fullmatch(text):
        return False
    digits = sum(map(str.isdigit, text))
    return 7 <= digits <= 15 if named else 10 <= digits <= 15 and bool(_PHONE.fullmatch(text))
