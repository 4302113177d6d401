"""Keep count of a run's seconds, so that a command that is killed still uses up its budget."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from danetune.errors import RunError
from danetune.runs.locks import Check
from danetune.runs.records import RunInfo
from danetune.storage import Folder

HEARTBEAT = ".seconds"
_INTERVAL_SECONDS = 1.0


def seconds_spent(folder: Folder, info: RunInfo) -> float:
    """By all of the run's commands. `run.json` lags behind if the last one was killed."""
    with suppress(OSError, ValueError):
        return max(float(folder.read(HEARTBEAT)), info.seconds)
    return info.seconds


def write_heartbeat(folder: Folder, seconds: float) -> None:
    folder.write(HEARTBEAT, f"{seconds:.1f}".encode())


@contextmanager
def heartbeat(folder: Folder, check: Check, seconds: Callable[[], float]) -> Iterator[None]:
    """Each write counts the interval that follows it, so a kill never gains time.

    It has a thread of its own, because reading a table or exporting a model can take minutes.
    """
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(_INTERVAL_SECONDS):
            # The main thread reports a full disk or a lost lease, at its own next write.
            with suppress(RunError):
                check()
                write_heartbeat(folder, seconds() + _INTERVAL_SECONDS)

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
