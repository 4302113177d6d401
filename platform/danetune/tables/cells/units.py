"""What stands before and after a number: a sign, a currency, a multiplier and a unit."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

# The spellings of currencies that have a sign. `$` fits each dollar, but USD does not fit CAD.
_SIGNS = {
    name.casefold(): sign
    for sign, names in {
        "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP BRL US$ CA$ C$ A$ AU$ NZ$ S$ HK$ NT$ R$",
        "€": "EUR euro",
        "£": "GBP EGP",
        "¥": "JPY CNY RMB 円 元",
        "₹": "INR Rs",
        "₽": "RUB руб",  # noqa: RUF001
        "₩": "KRW 원",
        "₺": "TRY TL",
        "₪": "ILS",
        "₴": "UAH грн",
        "₱": "PHP",
        "₦": "NGN",
        "฿": "THB",
        "₫": "VND",
        "kr": "SEK NOK DKK ISK",
        "zł": "PLN",
        "kč": "CZK",
    }.items()
    for name in names.split()
}
_CURRENCIES = {*_SIGNS, *_SIGNS.values()} | set(
    re.findall(
        r"\S+", "chf fr huf ron lei bgn лв zar r idr rp myr rm aed sar qar kwd pkr bdt kes ksh"
    )
)
# Powers of ten. The case of a single letter matters.
_MULTIPLIERS = {
    name: power
    for power, names in {
        3: "k K thousand tsd",
        4: "万 萬",
        5: "lakh lakhs lac",
        6: "M mn mln mio million millions",
        7: "crore crores",
        8: "億 亿",
        9: "bn mrd billion billions",
        12: "trillion",
    }.items()
    for name in names.split()
}
# These are also metres, bytes and tonnes, so they multiply only money, or beside those above.
_DOUBTFUL_MULTIPLIERS = {"m": 6, "mm": 6, "b": 9, "B": 9, "T": 12, "tn": 12}
# Units that may touch a whole number. Other letters there make a code, as in 12A.
_COMMON_UNIT = re.compile(
    r"[mgstlLhVW]|[^A-Za-z].*|.*/.+|(?i:[kcmdn]m[23]?|m[23]|[km]g|[cdm]l|cc|lbs?|oz|ft[23]?|in|yds?"
    r"|mi|ha|sqft|sqm|[kmgt]i?b|[kmg]bps|[kmg]?hz|[km]w|[kmg]?wh|[km]v|m?ah|b?hp|ps|rpm|mph|kph"
    r"|kmh|mpg|kmpl|[khm]?pa|bar|psi|mmhg|bpm|k?cal|kj|db|ppm|px|mp|dpi|fps|ms|pcs"
    r"|(kg|km|sec|min|hr|hour|day|week|month|yr|year|mile)s?)"
)
_WORD = r"[^\W\d_]+\.?(?:\^?[23])?"
_UNIT = re.compile(rf"""[%‰°'"]|(?:°? ?{_WORD}|\W)?(?:(?:[ *·-]| ?/ ?(?:100 ?)?){_WORD}){{0,2}}""")
_MULTIPLIED = re.compile(r"([万萬億亿]|[A-Za-z]+(?![^\W_])\.?)(.*)")
# 12,- is 12 with no cents.
_NO_CENTS = re.compile(r"^[.,]-+")
_DASHES = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}", "-"))


@dataclass(frozen=True)
class Affixes:
    """`unit` is as in kg, $ or $/hr, and blank for none. `power` is the multiplier's.

    Without `certain`, the cell may as well be a code.
    """

    negative: bool
    power: int
    unit: str
    certain: bool


@lru_cache(maxsize=4096)
def read_affixes(before: str, after: str, unit: str | None = None) -> Affixes | None:
    """None if these are not a number's. `unit` is the column's, as in `Column`."""
    before, after = (unicodedata.normalize("NFKC", s).translate(_DASHES) for s in (before, after))
    after = _NO_CENTS.sub("", after)
    signs = before.count("-") + after.endswith("-")
    if "(" in before and ")" in after:
        before, after, signs = before.replace("(", "", 1), after.replace(")", "", 1), signs + 1
    currency, rest = before.strip(" +-"), after.removesuffix("-").strip()
    if signs > 1 or (currency and not is_currency(currency)):
        return None
    power = 0
    if not (unit and same_unit(rest, unit)):
        power, rest = _without_multiplier(rest, bool(currency), unit == "")
    if not _is_unit(rest):
        return None
    if currency:
        certain = not currency.isalpha() or (len(currency) > 1 and before.endswith(" "))
    else:
        certain = not rest or after[0] == " " or is_common_unit(rest)
    if currency and rest:
        # $12 USD, or $12/hr.
        currency = "" if same_unit(currency, rest) else currency + " " * (rest[0] != "/")
    return Affixes(bool(signs), power, currency + rest, certain)


def is_currency(text: str) -> bool:
    sign = len(text) == 1 and unicodedata.category(text) == "Sc"
    return sign or unit_key(text) in _CURRENCIES


def is_common_unit(unit: str) -> bool:
    return is_currency(unit) or bool(_COMMON_UNIT.fullmatch(unit))


def is_doubtful_multiplier(unit: str) -> bool:
    return _power(unit, _DOUBTFUL_MULTIPLIERS) > 0


def unit_key(unit: str) -> str:
    """The same for Kg, kgs and kg., but not for mW and MW."""
    key = re.sub(r"[ .^]", "", unit)
    if re.fullmatch(r"M(Wh?|V|Pa|J|Ω)", key):
        return key
    return re.sub(r"(?<=ch)es$|(?<=..)s$", "", key.casefold())


def same_unit(one: str, other: str) -> bool:
    one, other = unit_key(one), unit_key(other)
    return one in (other, _SIGNS.get(other)) or other == _SIGNS.get(one)


def fits(found: str, unit: str | None) -> bool:
    """Whether a cell in the unit `found` belongs in a column of `unit`."""
    if not found:
        return True
    return same_unit(found, unit) if unit else found == "%" or is_currency(found)


def _is_unit(text: str) -> bool:
    symbols = set(re.findall(r"""[^\w .^/*·%‰°'"-]""", text))
    starts_well = not text.startswith((".", "-", "*", "^")) and text != "/"
    return starts_well and bool(_UNIT.fullmatch(text)) and all(map(is_currency, symbols))


def _without_multiplier(text: str, is_money: bool, is_scaled: bool) -> tuple[int, str]:
    if not (parts := _MULTIPLIED.fullmatch(text)):
        return 0, text
    name, rest = parts[1].rstrip("."), parts[2].strip()
    is_money = is_money or is_currency(rest)
    power = _power(name, _MULTIPLIERS)
    if is_money or (is_scaled and not rest):
        power = power or _power(name, _DOUBTFUL_MULTIPLIERS)
    # K/W is a unit, and $50k/yr a salary.
    return (power, rest) if power and (is_money or not rest.startswith("/")) else (0, text)


def _power(name: str, powers: dict[str, int]) -> int:
    return powers.get(name.lower() if len(name) > 1 else name, 0)
