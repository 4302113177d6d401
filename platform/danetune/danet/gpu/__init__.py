"""A DANet's blocks as Triton kernels. Only this module can be imported where Triton is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IN_USE = ContextVar("triton kernels", default=False)


@contextmanager
def using_kernels() -> Iterator[None]:
    """Within it, layers train on their Triton kernels. The caller checks them first."""
    token = _IN_USE.set(True)
    try:
        yield
    finally:
        _IN_USE.reset(token)


def kernels_in_use() -> bool:
    return _IN_USE.get()
