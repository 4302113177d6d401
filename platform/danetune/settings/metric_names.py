"""The name under which a user's own metric is recorded. Such a name has a colon."""

from typing import Any


def is_custom(name: str) -> bool:
    return ":" in name


def needs_python(name: str) -> bool:
    """Whether no command could import the metric by this name."""
    return name.startswith(("<", "__main__:"))


def is_scorer(function: object) -> bool:
    """Whether scikit-learn's `make_scorer` or `get_scorer` made it."""
    return hasattr(function, "_score_func")


def unwrapped(function: Any) -> Any:
    """The function inside a scorer or a `functools.partial`."""
    inner = function._score_func if is_scorer(function) else getattr(function, "func", None)
    return function if inner is None else unwrapped(inner)


def metric_name(given: object) -> str:
    """MODULE:FUNCTION. What cannot be imported by a name has its kind in angle brackets."""
    if isinstance(given, str):
        return given
    inner = unwrapped(given)
    name = getattr(inner, "__name__", type(inner).__name__)
    if is_scorer(given):
        return f"<scorer>:{name}"
    importable = inner is given and getattr(given, "__qualname__", "<").count("<") == 0
    return f"{inner.__module__}:{inner.__qualname__}" if importable else f"<function>:{name}"
