"""The planner's side of Tune's loop. Tune's thread and the driver's main thread meet here."""

import logging
import queue
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray

from danetune.cluster.asha import Rungs
from danetune.metrics import Metric
from danetune.runs.records import Fit
from danetune.scheduling.placement import Capacity
from danetune.scheduling.planner import Planner
from danetune.worker.fit import FitTask, FitUpdate

# A fit that has outrun its allowance by this factor and these seconds is stuck.
_PATIENCE = 1.5, 20.0
# No fit starts while the writer is this far behind, which bounds what a stop must still write.
_MOST_UNRECORDED = 32
# Ray's logger, so that these lines go to the run's log file with its own.
_LOG = logging.getLogger("ray")


class SearchOverError(Exception):
    """Leaves Tune's loop by its short way out, which saves and analyses nothing."""


@dataclass
class _Attempt:
    task: FitTask
    trial: Any = None
    began: float | None = None


class TrialCoordinator:
    """`reports` is all that must be recorded, in order."""

    def __init__(self, planner: Planner, metrics: Sequence[Metric], *, asha: bool = True) -> None:
        self.updates: queue.Queue[FitUpdate] = queue.Queue()
        self.over = False
        self._planner, self._metrics = planner, metrics
        self._rungs, self._asha = Rungs(), asha
        self._attempts: dict[str, _Attempt] = {}
        self._lock = threading.Lock()
        self._next_look = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its searcher and scheduler for a restore that is never used.
        return object, ()

    def recall(self, table: int, fits: Iterable[Fit]) -> None:
        fits = sorted(fits, key=lambda fit: fit.number)
        self._planner.recall(table, fits)
        for fit in fits:
            if fit.ended or fit.checkpoint:
                self._rungs.passes(table, fit, self._metrics[table])

    def adjust(self, room: Capacity, ends_at: float | None) -> None:
        with self._lock:
            self._planner.resize(room)
            self._planner.ends_at = ends_at

    def next_task(self, trial_id: str) -> FitTask | None:
        with self._lock:
            if self.over or self._planner.finished:
                self.over = True
                raise SearchOverError
            # Tune asks after every event, and the answer changes only when a fit ends.
            if time.monotonic() < self._next_look and self._attempts:
                return None
            if self.updates.unfinished_tasks > _MOST_UNRECORDED:
                return None
            task = self._planner.next_task()
            for refusal in self._planner.refusals():
                self.updates.put(refusal)
            if task is None:
                self._next_look = time.monotonic() + 0.5
                return None
            self._attempts[trial_id] = _Attempt(task)
            self.updates.put(FitUpdate(task.table, task.fit))
            return task

    def attach(self, trial: Any) -> None:
        with self._lock:
            if attempt := self._attempts.get(trial.trial_id):
                attempt.trial = trial

    def receive(self, trial_id: str, update: FitUpdate) -> bool:
        """Answers whether the fit goes on."""
        with self._lock:
            if (attempt := self._attempts.get(trial_id)) is None:
                return False
            attempt.began = attempt.began or time.monotonic()
            table, fit = update.table, update.fit
            if update.trace:
                _LOG.error("Trial %d (%s) failed.\n%s", fit.number, fit.family, update.trace)
            passes = self._rungs.passes(table, fit, self._metrics[table])
            if self._asha and not (passes or fit.ended or self._planner.spares(table, fit)):
                fit = fit.ended_as("stopped", "asha")
            self._planner.shelf.hold(update.files)
            self.updates.put(replace(update, fit=self._planner.update(table, fit)))
            if fit.ended:
                self._release(trial_id)
            return not fit.ended

    def recorded(self, update: FitUpdate) -> None:
        with self._lock:
            self._planner.shelf.written(update.files)
        self.updates.task_done()

    def lose(self, trial_id: str, cause: str) -> None:
        with self._lock:
            if trial_id in self._attempts:
                task = self._release(trial_id).task
                fit = self._planner.lose(task.table, task.fit.number, cause)
                self.updates.put(FitUpdate(task.table, fit))

    def kill_stuck(self) -> None:
        factor, seconds = _PATIENCE
        with self._lock:
            for trial_id, attempt in list(self._attempts.items()):
                task, began = attempt.task, attempt.began
                if (
                    began
                    and task.seconds
                    and time.monotonic() - began > (factor * task.seconds + seconds)
                ):
                    _kill(self._release(trial_id))
                    self._cut(task.table, task.fit.number)

    def close(self, *, resumable: bool) -> None:
        """End every fit now. Those left `resumable` keep their records open."""
        with self._lock:
            self.over = True
            for trial_id in list(self._attempts):
                _kill(self._release(trial_id))
            for table, number in [] if resumable else self._planner.unended():
                self._cut(table, number)

    def _cut(self, table: int, number: int) -> None:
        self.updates.put(FitUpdate(table, self._planner.cut(table, number)))

    def _release(self, trial_id: str) -> _Attempt:
        self._next_look = 0.0
        return self._attempts.pop(trial_id)


def _kill(attempt: _Attempt) -> None:
    """Tune only asks an actor to stop, which one that is stuck in native code never hears."""
    if attempt.trial is not None and (actor := attempt.trial.temporary_state.ray_actor):
        ray.kill(actor)
