"""Pieces of the sentences in notices and errors."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], limit: int = 8) -> str:
    """`a, b and c`, cut short so that a wide table does not flood the screen."""
    words = list(items)
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
