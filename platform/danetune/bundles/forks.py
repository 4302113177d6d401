"""Predict safely in the child of a fork.

GNU OpenMP, which LightGBM, XGBoost and torch use, keeps a team of workers for each thread that has
called it. A fork copies that record but not the workers, so in the child the thread that forked
would wait for them for ever. A new thread gets a new team, so that thread's work is handed to one.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")

# Has a `deputy` only on a thread that came through a fork.
_this_thread = threading.local()


def _after_fork() -> None:
    # Its thread starts at the first call, and then stays, with its team.
    _this_thread.deputy = ThreadPoolExecutor(1, "danetune-after-fork")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def fork_safe(work: Callable[[], _Result]) -> _Result:
    """Call `work` on a thread that can use OpenMP: this one, unless it came through a fork."""
    deputy: ThreadPoolExecutor | None = getattr(_this_thread, "deputy", None)
    return deputy.submit(work).result() if deputy else work()
