"""A discrete-event simulation of a run: the real scheduler, with simulated fits, nodes and time."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import pandas as pd
import safetensors.numpy

from danetune.families.contract import RUNGS, Files
from danetune.runs.journal import PREDICTIONS
from danetune.runs.records import Fit, Point, Stored, StoredModel
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity, Request
from danetune.scheduling.scheduler import Scheduler
from danetune.scheduling.simulator.nodes import LiveNode, SimulatedNode, Worker
from danetune.scheduling.simulator.search import Asha, RandomSampler
from danetune.scheduling.simulator.usage import LOST, START_UP, Simulation, Span, kind_of
from danetune.scheduling.simulator.workload import Assumptions, Profile, Workload
from danetune.search.problem import SearchOptions
from danetune.worker.fit import FitTask


@dataclass(eq=False)
class _Attempt:
    """It trains from `trains_at` to `ends_at`, and so from `first_share` of its work to `share`."""

    task: FitTask
    fit: Fit
    profile: Profile
    worker: Worker
    placed_at: float
    starts_at: float
    trains_at: float
    ends_at: float
    first_share: float
    share: float

    def time_of(self, progress: float) -> float:
        done = (progress * self.share - self.first_share) / max(self.share - self.first_share, 1e-9)
        return self.trains_at + done * (self.ends_at - self.trains_at)


class Simulator:
    """`budget` is the seconds for fits. Some node must be up from the start."""

    def __init__(
        self,
        workloads: Sequence[Workload],
        nodes: Sequence[SimulatedNode],
        budget: float | None,
        options: SearchOptions,
        config: PolicyConfig,
        assumptions: Assumptions,
    ) -> None:
        self._workloads, self._nodes, self._budget = workloads, nodes, budget
        self._config, self._assumptions = config, assumptions
        self._now = self._driver_free_at = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order, self._asha = count(), Asha()
        self._live = [LiveNode(node.node) for node in nodes if not node.joins_at]
        self._queued: list[FitTask] = []
        self._running: dict[_Attempt, None] = {}
        self._spans: list[Span] = []
        self._store: dict[str, Callable[[], Files]] = {}
        self._scheduler = Scheduler(
            [workload.problem for workload in workloads],
            options,
            self._capacity(),
            budget,
            ArtifactCache(lambda _, stored: self._store[stored.key]() if stored.files else {}),
            config,
            clock=lambda: self._now,
            sampler=RandomSampler,
        )
        for node in nodes:
            if node.joins_at:
                self._at(node.joins_at, partial(self._join, node))
            if node.dies_at < math.inf:
                self._at(node.dies_at, partial(self._die, node))

    def run(self) -> Simulation:
        self._ask()
        deadline = self._budget or math.inf
        while self._events and self._events[0][0] <= deadline and not self._scheduler.finished:
            self._now, _, handle = heapq.heappop(self._events)
            handle()
        seconds = self._now = self._budget or self._now
        for attempt in list(self._running):
            self._leave(attempt, kind_of(attempt.fit))
        for key in self._scheduler.unended():
            self._scheduler.stop(*key)
        fits = [list(table.fits.values()) for table in self._scheduler.state.tables]
        return Simulation(
            fits, pd.DataFrame(self._spans, columns=Span._fields), self._nodes, seconds
        )

    def _at(self, time: float, handle: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(time, self._now), next(self._order), handle))

    def _capacity(self) -> Capacity:
        return Capacity(tuple(live.node for live in self._live))

    def _ask(self) -> None:
        """Place what is queued, and take one more fit if the driver is free."""
        if self._now >= self._driver_free_at and (task := self._scheduler.next_task()):
            self._queued.append(task)
            self._driver_free_at = self._now + self._assumptions.driver_seconds
            self._at(self._driver_free_at, self._ask)
        for attempt in self._running if self._scheduler.state.waiting_claims else ():
            if attempt.fit.kind == "student":
                # A real fit reports its seconds as it goes.
                seconds = attempt.task.fit.seconds + max(self._now - attempt.starts_at, 0)
                self._scheduler.update(attempt.task.table, attempt.fit.replace(seconds=seconds))
        if preempted := self._scheduler.preempted():
            for attempt in [a for a in self._running if (a.task.table, a.fit.number) in preempted]:
                self._scheduler.stop(attempt.task.table, attempt.fit.number)
                self._leave(attempt, LOST)
        for task in list(self._queued):
            workers = (node.acquire(Request.of(task.fit)) for node in self._live)
            if worker := next(filter(None, workers), None):
                self._queued.remove(task)
                self._start(task, worker)
                # Tune asks all the time, and others may have been held back for this fit.
                self._at(self._driver_free_at, self._ask)

    def _start(self, task: FitTask, worker: Worker) -> None:
        fit, assumed = task.fit, self._assumptions
        fits = self._scheduler.state.tables[task.table].fits
        profile = self._workloads[task.table].profile(fit, fits)
        starts_at = self._now + assumed.driver_seconds
        starts_at += assumed.worker_start_seconds * (not worker.started)
        starts_at += assumed.torch_import_seconds * (task.family.net and not worker.has_torch)
        worker.started, worker.has_torch = True, worker.has_torch or task.family.net
        limit = min(starts_at + (task.seconds or math.inf), task.ends_at or math.inf)
        trains_at = starts_at + min(profile.setup_seconds, max(limit - starts_at, 0) / 2)
        rows = self._workloads[task.table].problem.table.train_rows
        seconds = profile.train_seconds / assumed.speeds.of(*worker.request, rows)
        if fit.kind == "labels":
            trains_at, seconds = starts_at, max(limit - starts_at, 1e-3)
        first = min(fit.checkpoint.work / profile.work, 1) if fit.checkpoint else 0.0
        share = min(first + max(limit - trains_at, 0) / seconds, 1)
        ends_at = trains_at + (share - first) * seconds
        place = {"node": worker.node.node.name, "device": str(worker.gpus)}
        fit = fit.replace(started=fit.started or starts_at, **place)
        attempt = _Attempt(
            task, fit, profile, worker, self._now, starts_at, trains_at, ends_at, first, share
        )
        self._running[attempt] = None
        self._scheduler.update(task.table, fit)
        self._next_step(attempt)

    def _next_step(self, attempt: _Attempt) -> None:
        progress = 1.0 if attempt.fit.kind == "labels" else (*RUNGS, 1.0)[len(attempt.fit.rungs)]
        self._at(attempt.time_of(progress), partial(self._step, attempt, progress))

    def _stepped(self, attempt: _Attempt, progress: float) -> Fit:
        """The record with one more point on its curve."""
        fit, profile, share = attempt.fit, attempt.profile, progress * attempt.share
        metric = self._workloads[attempt.task.table].problem.metric
        error = profile.luck * profile.error(share)
        score = attempt.task.parent_score or metric.error(error)
        seconds = attempt.task.fit.seconds + max(self._now - attempt.starts_at, 1e-3)
        work = max(round(share * profile.work), 1)
        point = Point(work=work, progress=progress, score=score, seconds=seconds)
        rungs = (*fit.rungs, score) if progress in RUNGS else fit.rungs
        # As under a real deadline, a first step comes before the clock has cut the plan.
        began = attempt.task.fit.seconds + attempt.trains_at - attempt.starts_at
        probe = Point(work=1, progress=1 / profile.work, score=score, seconds=began)
        curve = fit.curve or ((probe,) if attempt.share < 1 and work > 1 else ())
        return fit.replace(valid=score, seconds=seconds, curve=(*curve, point), rungs=rungs)

    def _step(self, attempt: _Attempt, progress: float) -> None:
        if attempt not in self._running:
            return
        step = self._labelled if attempt.fit.kind == "labels" else self._trained
        fit = step(attempt, progress)
        attempt.fit = self._scheduler.update(attempt.task.table, fit)
        if fit.ended:
            self._leave(attempt, kind_of(fit))
        else:
            self._next_step(attempt)
        if fit.ended or fit.teachers:
            self._ask()

    def _labelled(self, attempt: _Attempt, _: float) -> Fit:
        seconds = self._now - attempt.starts_at
        size = self._pool_bytes(attempt, seconds)
        return attempt.fit.replace(seconds=seconds, pool_bytes=size).ended_as("complete")

    def _pool_bytes(self, attempt: _Attempt, seconds: float) -> int:
        columns = len(self._workloads[attempt.task.table].problem.table.features.columns)
        row_seconds = sum(1 / teacher.rows_per_second for teacher in attempt.task.teachers)
        return math.ceil(8 * columns * max(seconds, 0) / row_seconds)

    def _trained(self, attempt: _Attempt, progress: float) -> Fit:
        table, fit = attempt.task.table, self._stepped(attempt, progress)
        loss = self._workloads[table].problem.metric.loss(fit.curve[-1].score)
        if attempt.task.shares_rows and not self._scheduler.state.tables[table].pools[0].bytes:
            fit = fit.replace(pool_bytes=self._pool_bytes(attempt, fit.seconds))
        if progress == 1:
            fit = fit.ended_as(*(("complete",) if attempt.share == 1 else ("stopped", "budget")))
        elif fit.rivals:
            passes = self._asha.passes((table, fit.rivals), len(fit.rungs), loss)
            if not passes and self._scheduler.may_prune(table, fit):
                fit = fit.ended_as("stopped", "asha")
        exported = fit.ended and not (fit.teachers and fit.cause == "asha")
        if exported and loss < attempt.task.keep_threshold:
            fit = fit.replace(model=self._model(attempt, fit))
        return fit

    def _model(self, attempt: _Attempt, fit: Fit) -> StoredModel:
        workload, profile = self._workloads[attempt.task.table], attempt.profile
        key, last = f"{attempt.task.table}-{fit.number}", fit.curve[-1]
        error = workload.problem.metric.error(last.score)
        true_error = profile.error(last.progress * attempt.share)
        self._store[key] = lambda: {
            PREDICTIONS: safetensors.numpy.save(
                {"valid": workload.predictions(fit, profile, error)}
            )
        }
        return StoredModel(
            key=key,
            files=(),
            work=last.work,
            valid=last.score,
            test=workload.problem.metric.error(true_error),
            bytes=0,
            rows_per_second=profile.rows_per_second,
            facts={"best_work": max(round(profile.best_share * last.work), 1)},
        )

    def _leave(self, attempt: _Attempt, use: str, until: float = math.inf) -> None:
        """Free its worker. What it did after `until` is lost."""
        del self._running[attempt]
        attempt.worker.node.release(attempt.worker)
        starts_at, until = min(attempt.starts_at, self._now), min(until, self._now)
        spans = (
            (START_UP, attempt.placed_at, starts_at),
            (use, starts_at, until),
            (LOST, until, self._now),
        )
        self._spans += [Span(use, *attempt.worker.request, a, b) for use, a, b in spans if b > a]

    def _join(self, node: SimulatedNode) -> None:
        self._live.append(LiveNode(node.node))
        self._scheduler.resize(self._capacity())
        self._ask()

    def _die(self, node: SimulatedNode) -> None:
        self._live = [live for live in self._live if live.node is not node.node]
        self._scheduler.resize(self._capacity())
        for attempt in [a for a in self._running if a.worker.node.node is node.node]:
            trained = max(self._now - attempt.trains_at, 0)
            saved, fit = trained - trained % self._config.checkpoint_seconds, attempt.fit
            if saved:
                done = saved / (attempt.ends_at - attempt.trains_at)
                share = attempt.first_share + done * (attempt.share - attempt.first_share)
                work = round(share * attempt.profile.work)
                fit = fit.replace(checkpoint=Stored(key="checkpoint", files=(), work=work))
            seconds = attempt.task.fit.seconds + max(self._now - attempt.starts_at, 0)
            self._scheduler.update(attempt.task.table, fit.replace(seconds=seconds))
            self._scheduler.worker_lost(attempt.task.table, fit.number, "its node died")
            self._leave(
                attempt,
                kind_of(fit),
                attempt.trains_at + saved if saved else min(attempt.starts_at, self._now),
            )
        self._ask()
