"""Run a search on Ray. Tune's loop has its own thread, so the caller's is free to write."""

import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from danetune.cluster.coordinator import TrialCoordinator
from danetune.cluster.monitor import ClusterMonitor
from danetune.cluster.object_store import SharedTable
from danetune.cluster.ray_compat import killing_actors_at_the_end
from danetune.cluster.ray_init import environment
from danetune.cluster.tuner import TUNE_ENVIRONMENT, on_idle_workers, run_tuner
from danetune.worker.fit import FitUpdate

_TICK_SECONDS = 0.1
_MONITOR_SECONDS = 1.0
# How late a fit may be, at the end of the budget, before it is killed.
_GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class Search:
    coordinator: TrialCoordinator
    tuner: Future[None]

    def updates(
        self,
        monitor: ClusterMonitor,
        ends_at: Callable[[], float | None],
        interrupted: Callable[[], bool],
    ) -> Iterator[list[FitUpdate]]:
        """The updates to write, several times a second, until the search is over."""
        coordinator, checked_at = self.coordinator, time.monotonic()
        while not (coordinator.over or interrupted() or self.tuner.done()):
            if (end := ends_at()) is not None and time.time() > end + _GRACE_SECONDS:
                break
            if time.monotonic() - checked_at > _MONITOR_SECONDS:
                coordinator.adjust(monitor.capacity(), end)
                coordinator.kill_overdue()
                checked_at = time.monotonic()
            yield from self._drain(_TICK_SECONDS)
        crashed = self.tuner.done() and not coordinator.over
        coordinator.close(resumable=interrupted() or crashed)
        yield from self._drain(0)
        if crashed:
            self.tuner.result()

    def _drain(self, wait: float) -> Iterator[list[FitUpdate]]:
        waiting, taken = self.coordinator.updates, []
        try:
            taken.append(waiting.get(timeout=wait))
            taken += [waiting.get() for _ in range(waiting.qsize())]
        except queue.Empty:
            pass
        yield taken
        for update in taken:
            self.coordinator.recorded(update)


@contextmanager
def searching(
    coordinator: TrialCoordinator, tables: Sequence[SharedTable], scratch: Path, *, embedded: bool
) -> Iterator[Search]:
    """However the block is left, no fit goes on running."""
    with (
        environment(TUNE_ENVIRONMENT),
        killing_actors_at_the_end(),
        on_idle_workers() if embedded else nullcontext(),
        ThreadPoolExecutor(1, "tune") as thread,
    ):
        try:
            yield Search(coordinator, thread.submit(run_tuner, coordinator, tables, scratch))
        finally:
            coordinator.close(resumable=True)
