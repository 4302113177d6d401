"""`--log-to`: send each fit's curve, parameters and scores through Tune's own loggers.

They are fed the records, and are not the Tuner's callbacks. A callback would miss the steps between
reports and the end of a killed fit, and a slow store would hold up every trial.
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
from danetune.worker.fit import FitUpdate, describe

# What is granted to the last fits even when the run has no time left.
_LEAST_WAIT_SECONDS = 1.0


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
    """One store's thread. If it falls behind, only the latest news of each fit waits."""

    def __init__(self, name: Tracker, job: RunFolder) -> None:
        self._name, self._fault = name, ""
        self._waiting: dict[tuple[int, int], Fit] = {}
        self._news, self._ending = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, args=(job,), daemon=True)
        self._thread.start()

    def hear(self, update: FitUpdate) -> None:
        with self._news:
            self._waiting[update.table, update.fit.number] = update.fit
            self._news.notify()

    def end(self) -> None:
        with self._news:
            self._ending = True
            self._news.notify()

    def wait(self, seconds: float | None) -> list[str]:
        """Gives a notice if the store lacks something."""
        self._thread.join(seconds)
        with self._news:
            self._waiting.clear()
        if self._thread.is_alive():
            return [f"The run ended before {self._name} had taken all of its last fits."]
        return [f"Logging to {self._name} stopped early: {self._fault}"] if self._fault else []

    def _run(self, job: RunFolder) -> None:
        try:
            with STORES[self._name].open(job.folder) as logger, Feed(logger, job.journals) as feed:
                for table, fit in iter(self._next, None):
                    feed.send(table, fit)
        except Exception as error:  # a run is worth more than its log
            self._fault = describe(error)

    def _next(self) -> tuple[int, Fit] | None:
        with self._news:
            self._news.wait_for(lambda: self._waiting or self._ending)
            key = next(iter(self._waiting), None)
            return None if key is None else (key[0], self._waiting.pop(key))


@contextmanager
def tracking(
    names: Iterable[Tracker],
    job: RunFolder,
    ends_at: Callable[[], float | None],
    say: Callable[[str], None],
) -> Iterator[Callable[[Iterable[FitUpdate]], None]]:
    """Gives a way to pass reports on. At the end the stores are waited for until `ends_at`."""
    senders = [_Sender(name, job) for name in dict.fromkeys(names)]

    def hear(updates: Iterable[FitUpdate]) -> None:
        for update in updates:
            for sender in senders:
                sender.hear(update)

    try:
        yield hear
    finally:
        soonest = time.time() + _LEAST_WAIT_SECONDS
        for sender in senders:
            sender.end()
        for sender in senders:
            end = ends_at()
            for notice in sender.wait(None if end is None else max(end, soonest) - time.time()):
                say(notice)
