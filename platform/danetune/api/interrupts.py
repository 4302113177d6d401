"""Ctrl-C and SIGTERM end a run at once, or as soon as nothing would be left half done."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A signal that comes this long after the first does not wait. An earlier one is a repeat: a key
# that was pressed twice, or a wrapper that passes on what the terminal has sent to all.
_PATIENCE_SECONDS = 5.0


class Interrupts:
    """A signal raises KeyboardInterrupt, unless signals are deferred. Then it is only noted."""

    def __init__(self) -> None:
        self._requested_at: float | None = None
        self._deferring = False

    def requested(self) -> bool:
        return self._requested_at is not None

    def handle(self, *_: object) -> None:
        if self._requested_at is None:
            self._requested_at = time.monotonic()
        if not self._deferring or time.monotonic() - self._requested_at > _PATIENCE_SECONDS:
            self._abort()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """For work that an exception would break. A signal during the block raises after it."""
        before = self._deferring
        self.check()
        self._deferring = True
        yield
        self._deferring = before
        self.check()

    def defer(self) -> None:
        """From now on, the caller polls `requested`."""
        self._deferring = True

    @contextmanager
    def aborting(self) -> Iterator[None]:
        """For work that can be abandoned, even if it swallows or replaces the exception."""
        try:
            yield
        finally:
            self.check()

    def check(self) -> None:
        """Raise if there has been a signal."""
        if self.requested():
            self._abort()

    def _abort(self) -> None:
        # The clean-up that follows must not be interrupted in its turn.
        self._deferring = True
        raise KeyboardInterrupt


@contextmanager
def handling_interrupts() -> Iterator[Interrupts]:
    interrupts = Interrupts()
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = {number: signal.signal(number, interrupts.handle) for number in numbers}
    try:
        yield interrupts
    finally:
        for number, handler in before.items():
            # None stands for a handler that native code had set.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
