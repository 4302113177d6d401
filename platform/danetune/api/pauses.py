"""The budget's clock stands still while no worker can work."""

import time
from dataclasses import dataclass, field

from danetune.api.clock import Clock

# Ample for a cloud to start a node. After this the clock runs again, so that every run ends.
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
class PausableClock(Clock):
    _pauses: _Pauses = field(default_factory=_Pauses)

    def elapsed(self) -> float:
        return super().elapsed() - self._pauses.seconds()

    def set_paused(self, paused: bool) -> None:
        _, since = self._pauses.state
        if paused == (since is None):
            self._pauses.state = self._pauses.seconds(), time.monotonic() if paused else None
