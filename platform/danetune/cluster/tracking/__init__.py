"""`--log-to`: send each fit's curve, parameters and scores to TensorBoard or MLflow.

The loggers are fed from the records, and are not callbacks of the Tuner. A callback would miss the
steps between updates and the end of a killed fit, and a slow store would delay every trial.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from danetune.cluster.tracking.feed import Feed
from danetune.cluster.tracking.stores import STORES
from danetune.errors import InputError
from danetune.runs.folder import RunFolder
from danetune.runs.records import Fit
from danetune.settings import Tracker
from danetune.storage import Folder
from danetune.worker.fit import FitUpdate, describe_error

# Time allowed for logging the last fits, even when the budget is used up.
_MIN_WAIT_SECONDS = 1.0


def check_trackers(names: Iterable[Tracker], run: Folder) -> None:
    """Refuse, before any work, a tracker that is not installed or whose store cannot be reached."""
    for name in names:
        if find_spec(package := STORES[name].package) is None:
            raise InputError(
                f"--log-to {name} needs the package {package}, which is not installed. "
                f"Install danetune with its extra, as danetune[{name}]."
            )
        STORES[name].check(run)


class _Sender:
    """One store's logging thread. If it falls behind, only each fit's latest update is queued."""

    def __init__(self, name: Tracker, job: RunFolder) -> None:
        self._name, self._error = name, ""
        self._queued: dict[tuple[int, int], Fit] = {}
        self._changed, self._ending = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, args=(job,), daemon=True)
        self._thread.start()

    def submit(self, update: FitUpdate) -> None:
        with self._changed:
            self._queued[update.table, update.fit.number] = update.fit
            self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._ending = True
            self._changed.notify()

    def wait(self, seconds: float | None) -> list[str]:
        """Wait for the thread, and return a notice if the log is incomplete."""
        self._thread.join(seconds)
        with self._changed:
            self._queued.clear()
        if self._thread.is_alive():
            return [f"The run ended before {self._name} had received all of its last fits."]
        return [f"Logging to {self._name} stopped early: {self._error}"] if self._error else []

    def _run(self, job: RunFolder) -> None:
        try:
            with STORES[self._name].open(job.folder) as logger, Feed(logger, job.journals) as feed:
                for table, fit in iter(self._next, None):
                    feed.send(table, fit)
        except Exception as error:  # a logging failure must not end the run
            self._error = describe_error(error)

    def _next(self) -> tuple[int, Fit] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queued or self._ending)
            key = next(iter(self._queued), None)
            return None if key is None else (key[0], self._queued.pop(key))


@contextmanager
def tracking(
    names: Iterable[Tracker],
    job: RunFolder,
    ends_at: Callable[[], float | None],
    say: Callable[[str], None],
) -> Iterator[Callable[[Iterable[FitUpdate]], None]]:
    """Yield a function that logs fit updates. On exit, wait for the stores until `ends_at`."""
    senders = [_Sender(name, job) for name in dict.fromkeys(names)]

    def submit(updates: Iterable[FitUpdate]) -> None:
        for update in updates:
            for sender in senders:
                sender.submit(update)

    try:
        yield submit
    finally:
        earliest = time.time() + _MIN_WAIT_SECONDS
        for sender in senders:
            sender.end()
        for sender in senders:
            end = ends_at()
            for notice in sender.wait(None if end is None else max(end, earliest) - time.time()):
                say(notice)
