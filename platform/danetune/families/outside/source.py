"""Import the teacher that the user names.

A name that comes from a run's records is only ever looked up, with `factory_of`.
"""

from collections.abc import Callable
from typing import Any

from danetune.errors import InputError
from danetune.user_code import Source, import_named

# The teachers that this process has been given, by MODULE:CLASS.
_NAMED: dict[str, Callable[[], Any]] = {}


def factory_of(name: str) -> Callable[[], Any]:
    if name not in _NAMED:
        raise InputError(
            f"This model needs the teacher {name}, which is imported only when you name it. In "
            f"Python, open its run with danetune.Run(path, teacher={name!r})."
        )
    return _NAMED[name]


def import_teacher(name: str) -> Source:
    factory, module = import_named("teacher", name)
    if not callable(factory):
        raise InputError(
            f"The teacher {name} must be a class, or a function that makes an estimator."
        )
    source = Source.of("teacher", name, factory, module)
    _NAMED[name] = factory
    return source


def install_teacher(source: Source) -> None:
    if source.name not in _NAMED:
        _NAMED[source.name] = source.load()
