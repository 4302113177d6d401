"""Work in a thread that the caller may give up on."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

_Result = TypeVar("_Result")


class DaemonCall(Generic[_Result]):
    """Starts at once. Unlike an executor's thread, this one does not delay the process's exit."""

    def __init__(self, work: Callable[[], _Result], name: str | None = None) -> None:
        self.future: Future[_Result] = Future()
        self._thread = threading.Thread(target=self._run, args=(work,), name=name, daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], _Result]) -> None:
        try:
            self.future.set_result(work())
        except BaseException as error:
            self.future.set_exception(error)

    def ends_within(self, seconds: float) -> bool:
        return bool(wait([self.future], seconds).done)

    def stop(self) -> None:
        """End the thread once it next runs Python code, so that it frees its core."""
        interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
        interrupt(ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit))
