"""The budget: wall-clock time from the command's start to its exit, less any with no worker up."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from danetune.errors import AbandonedError
from danetune.threads import DaemonCall

_Result = TypeVar("_Result")

# The time to shut down Ray and this process.
_EXIT_SECONDS = 2.0
# Ray cannot start a fit in less time than this.
_MIN_SEARCH_SECONDS = 5.0
# Ample for a first model of a small table.
_FIRST_MODEL_SECONDS = 20.0
# Bad input usually fails within this time, and should not wait for Ray to start.
_QUICK_SECONDS = 0.7
# Ample for a cloud to start a node. After this a paused clock runs again, so that every run ends.
MAX_PAUSE_SECONDS = 600.0


@dataclass
class _Pauses:
    """The seconds of the pauses that are over, and the start of the current one.

    They are one value, because the heartbeat's thread reads them too.
    """

    state: tuple[float, float | None] = (0.0, None)

    def seconds(self) -> float:
        ended, since = self.state
        return ended + (0 if since is None else min(time.monotonic() - since, MAX_PAUSE_SECONDS))


@dataclass(frozen=True)
class Clock:
    """`budget` is this command's own, which on a resume is what is left of the run's."""

    began: float
    budget: float | None
    _pauses: _Pauses = field(default_factory=_Pauses)

    def elapsed(self) -> float:
        return time.monotonic() - self.began - self._pauses.seconds()

    def set_paused(self, paused: bool) -> None:
        _, since = self._pauses.state
        if paused == (since is None):
            self._pauses.state = self._pauses.seconds(), time.monotonic() if paused else None

    def left(self) -> float | None:
        return None if self.budget is None else self.budget - self.elapsed()

    def fits_end_at(self, closing_seconds: float = 0.0) -> float | None:
        """As the time of day, which other nodes can read too."""
        if (left := self.left()) is None:
            return None
        return time.time() + left - closing_seconds - _EXIT_SECONDS

    def leaves_a_search(self) -> bool:
        return (left := self.left()) is None or left > _MIN_SEARCH_SECONDS

    def within(
        self, doing: str, work: Callable[[], _Result], meanwhile: Callable[[], object] = object
    ) -> _Result:
        """Give up on work, even inside native code, that has used the whole budget.

        Under a budget, `meanwhile` is called if the work has not ended or failed at once.
        """
        if (left := self.left()) is None:
            return work()
        call = DaemonCall(work)
        until = time.monotonic() + max(left, 0) + _EXIT_SECONDS
        if not call.ends_within(_QUICK_SECONDS):
            meanwhile()
        if not call.ends_within(max(until - time.monotonic(), 0)):
            raise AbandonedError(self.too_short(f"it was still {doing}", self.elapsed()))
        return call.future.result()

    def too_short(self, symptom: str, preparing_seconds: float) -> str:
        # Encoding grows with the table, as reading does.
        needed = max(2 * preparing_seconds + _FIRST_MODEL_SECONDS, 2 * (self.budget or 0))
        return (
            f"The budget left no time for a model: {symptom}, after {preparing_seconds:.0f} s of "
            f"reading and starting. Give a --budget of at least {math.ceil(needed)}s."
        )
