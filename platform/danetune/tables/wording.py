"""Pieces of the sentences in notices and errors."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Only all of the rows are 100%."""
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}" if share >= 0.02 else f"{100 * share:.2g}%"


def listed(items: Iterable[str], limit: int = 8) -> str:
    """`a, b and c`, cut short so that a wide table does not flood the screen."""
    words = list(items)
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
