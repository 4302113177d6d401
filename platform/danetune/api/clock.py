"""The budget: wall-clock time from the command's start to its exit."""

import time
from dataclasses import dataclass

# What ending Ray and this process takes.
_EXIT_SECONDS = 2.0


@dataclass(frozen=True)
class Clock:
    """`budget` is this command's own, which on a resume is what is left of the run's."""

    began: float
    budget: float | None

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def left(self) -> float | None:
        return None if self.budget is None else self.budget - self.elapsed()

    def fits_end_at(self, closing_seconds: float = 0.0) -> float | None:
        """As the time of day, which other nodes can read too."""
        if (left := self.left()) is None:
            return None
        return time.time() + left - closing_seconds - _EXIT_SECONDS
