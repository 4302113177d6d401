"""The errors that end a command. Users see one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from danetune.credentials import redact


class _RedactedError(Exception):
    """A message may quote a URI, or a library's error that does."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redact(message))


class InputError(_RedactedError, ValueError):
    """A table, a setting or a model that cannot be used as given. Commands exit with 2."""


class RunError(_RedactedError, RuntimeError):
    """A run that could not deliver a model. Commands exit with 1."""


class AbandonedError(RunError):
    """The budget ended during work that cannot be interrupted and still runs in a thread."""


class Stopped(KeyboardInterrupt):
    """A run that a signal stopped, raised once its folder is usable. Commands exit with 0."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows "there is no such name": the nearest choice, or a few of them."""
    names = list(choices)
    by_case = {name.casefold(): name for name in names}
    if near := get_close_matches(word.casefold(), by_case, n=1):
        return f"Did you mean {by_case[near[0]]!r}?"
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"Choose from {', '.join(map(repr, names[:12]))}{more}."
