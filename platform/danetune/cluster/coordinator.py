"""Connect the scheduler to Tune's trials. Tune's thread and the main thread both call this."""

import logging
import queue
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from danetune.cluster.asha import AshaPruner
from danetune.cluster.ray_compat import kill_trial_actor
from danetune.runs.records import Fit
from danetune.scheduling.placement import Capacity, Node, Request
from danetune.scheduling.scheduler import Scheduler
from danetune.worker.fit import FitTask, FitUpdate

# A fit that has run for this factor times its time limit, plus these seconds, is stuck.
_STUCK_AFTER = 1.5, 20.0
# No fit starts while the writer is this far behind, which bounds what a stop must still write.
_MAX_UNWRITTEN = 32
# Ray's logger, so that these lines go to the run's log file with its own.
_LOG = logging.getLogger("ray")


class SearchOverError(Exception):
    """Ends Tune's loop at once. Its normal end would first save and analyse the experiment."""


@dataclass
class _Attempt:
    task: FitTask
    trial: Any = None
    began: float | None = None
    # It was queued while the budget's clock stood still, so its deadline is too early.
    outdated: bool = False


class TrialCoordinator:
    """`updates` has all that must be written, in order.

    `stalled` says that no node that is up could run any family's fits.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self.updates: queue.Queue[FitUpdate] = queue.Queue()
        self.over = self.stalled = False
        self._scheduler, self._pruner = scheduler, AshaPruner()
        self._metrics = [table.problem.metric for table in scheduler.state.tables]
        self._attempts: dict[str, _Attempt] = {}
        self._lock = threading.Lock()
        self._next_poll = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its searcher and scheduler for a restore that is never used.
        return object, ()

    def restore(self, table: int, fits: Iterable[Fit]) -> None:
        fits = sorted(fits, key=lambda fit: fit.number)
        self._scheduler.restore(table, fits)
        for fit in fits:
            # An earlier command's students had other lengths.
            if fit.is_trial and (fit.ended or fit.checkpoint):
                self._pruner.passes(table, fit, self._metrics[table])

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self._scheduler.capacity.nodes

    def adjust(self, capacity: Capacity, ends_at: float | None) -> None:
        with self._lock:
            self._scheduler.resize(capacity)
            self._scheduler.ends_at = ends_at
            # A family that waits for a GPU may have fits on CPUs meanwhile.
            sizes = [size for _, size in self._scheduler.requests]
            sizes += [Request.of(attempt.task.fit) for attempt in self._attempts.values()]
            self.stalled = not any(map(capacity.slots, sizes))
            for attempt in self._attempts.values() if self.stalled and ends_at else ():
                attempt.outdated = not attempt.began

    def next_task(self, trial_id: str) -> FitTask | None:
        with self._lock:
            if self.over or self._scheduler.finished:
                self.over = True
                raise SearchOverError
            # Tune asks after every event, and the answer changes only when a fit ends.
            if time.monotonic() < self._next_poll and self._attempts:
                return None
            if self.updates.unfinished_tasks > _MAX_UNWRITTEN:
                return None
            task = self._scheduler.next_task()
            for refusal in self._scheduler.refusals():
                self.updates.put(refusal)
            if task is None:
                self._next_poll = time.monotonic() + 0.5
                return None
            self._attempts[trial_id] = _Attempt(task)
            self.updates.put(FitUpdate(task.table, task.fit))
            return task

    def attach(self, trial: Any) -> None:
        with self._lock:
            if attempt := self._attempts.get(trial.trial_id):
                attempt.trial = trial

    def receive(self, trial_id: str, update: FitUpdate) -> bool:
        """Returns whether the fit continues."""
        with self._lock:
            if (attempt := self._attempts.get(trial_id)) is None:
                return False
            if attempt.outdated:
                self._requeue(trial_id, "no worker was up")
                return False
            attempt.began = attempt.began or time.monotonic()
            table, fit = update.table, update.fit
            if update.trace:
                _LOG.error("Trial %d (%s) failed.\n%s", fit.number, fit.family, update.trace)
            passes = self._pruner.passes(table, fit, self._metrics[table])
            if not (passes or fit.ended) and self._scheduler.may_prune(table, fit):
                fit = fit.ended_as("stopped", "asha")
            self._scheduler.artifacts.add(update.files)
            self._scheduler.share(table, fit, update.labelled)
            self.updates.put(replace(update, fit=self._scheduler.update(table, fit), labelled=()))
            if fit.ended:
                self._release(trial_id)
            return not fit.ended

    def recorded(self, update: FitUpdate) -> None:
        with self._lock:
            self._scheduler.artifacts.discard(update.files)
        self.updates.task_done()

    def worker_lost(self, trial_id: str, cause: str, *, crashed: bool = False) -> None:
        with self._lock:
            if trial_id in self._attempts:
                self._requeue(trial_id, cause, crashed=crashed)

    def kill_overdue(self) -> None:
        """The fits that are stuck, and those on a GPU that another fit must have alone."""
        factor, seconds = _STUCK_AFTER
        with self._lock:
            preempted = self._scheduler.preempted()
            for trial_id, attempt in list(self._attempts.items()):
                task, began = attempt.task, attempt.began
                stuck = (
                    began
                    and task.seconds
                    and time.monotonic() - began > factor * task.seconds + seconds
                )
                if stuck or (task.table, task.fit.number) in preempted:
                    _kill(self._release(trial_id))
                    self._stop(task.table, task.fit.number)

    def close(self, *, resumable: bool) -> None:
        """End every fit now. Those left `resumable` keep their records open."""
        with self._lock:
            self.over = True
            for trial_id in list(self._attempts):
                _kill(self._release(trial_id))
            for table, number in [] if resumable else self._scheduler.unended():
                self._stop(table, number)

    def _requeue(self, trial_id: str, cause: str, *, crashed: bool = False) -> None:
        task = self._release(trial_id).task
        fit = self._scheduler.worker_lost(task.table, task.fit.number, cause, crashed=crashed)
        self.updates.put(FitUpdate(task.table, fit))

    def _stop(self, table: int, number: int) -> None:
        self.updates.put(FitUpdate(table, self._scheduler.stop(table, number)))

    def _release(self, trial_id: str) -> _Attempt:
        self._next_poll = 0.0
        return self._attempts.pop(trial_id)


def _kill(attempt: _Attempt) -> None:
    """Tune only asks an actor to stop, and one that is stuck in native code never responds."""
    if attempt.trial is not None:
        kill_trial_actor(attempt.trial)
