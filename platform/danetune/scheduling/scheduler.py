"""Carry out the policy's decisions: the clock, TPE, the store and retries are all here."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from danetune.errors import InputError, RunError
from danetune.families import find_family
from danetune.families.contract import LabelledRows, Params, rungs_passed
from danetune.metrics import Metric
from danetune.runs.records import KEPT_PER_FAMILY, Fit, selection_loss
from danetune.scheduling import devices
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.candidates import Candidates
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.cost import CostModel
from danetune.scheduling.placement import (
    Capacity,
    Request,
    choose_request,
    cpu_request,
    out_of_memory_request,
    pool_bytes,
    refused_if_too_large,
    share_for,
)
from danetune.scheduling.policy import Decision, next_fits, ranked
from danetune.scheduling.pools import Pools
from danetune.scheduling.state import FamilySearch, FitKey, RunState, TableState
from danetune.scheduling.students import SEARCH_ROUND, StudentSearch, smaller_nets
from danetune.search.problem import Problem, SearchOptions
from danetune.search.spaces import Space
from danetune.search.tpe import TPESampler
from danetune.selection.bags import model_of
from danetune.worker.fit import OUT_OF_MEMORY, FitTask, FitUpdate
from danetune.worker.teacher import TeacherMember

# Under Ray's logger, so that these lines go to the run's `ray.log`.
_LOG = logging.getLogger("ray.danetune")


class Sampler(Protocol):
    def ask(self, number: int, seed: int) -> Params: ...
    def tell(self, fit: Fit) -> None: ...


class Scheduler:
    """`ends_at` is the time of day by which fits must end. Without it, `clock` is never read."""

    def __init__(
        self,
        problems: Sequence[Problem],
        options: SearchOptions,
        capacity: Capacity,
        ends_at: float | None,
        artifacts: ArtifactCache,
        config: PolicyConfig,
        *,
        clock: Callable[[], float] = time.time,
        sampler: Callable[[Space, Metric], Sampler] = TPESampler,
        pools: Pools | None = None,
    ) -> None:
        self.capacity, self.ends_at, self.artifacts = capacity, ends_at, artifacts
        self._config, self._clock, self._options = config, clock, options
        self.pools = pools or Pools()
        tables = [self._table(index, problem) for index, problem in enumerate(problems)]
        self.state = RunState(tables, options, max(self._left(), 0.0))
        # By table, family and kind.
        self._samplers = {
            (table.index, name, kind): sampler(space, table.problem.metric)
            for table in tables
            for name, search in table.searches.items()
            for kind, space in (("search", search.space), ("student", search.space.students))
            if space
        }
        self._refusals: list[FitUpdate] = []
        self._heard_at: dict[FitKey, float] = {}
        # By fit, and by the work of the checkpoint that it had then.
        self._worker_losses = Counter[tuple[FitKey, int]]()

    def restore(self, table: int, fits: Iterable[Fit]) -> None:
        """Take an earlier command's records. The fits that it left unended wait for a retry."""
        for fit in sorted(fits, key=lambda fit: fit.number):
            if fit.family not in self.state.tables[table].searches:
                self._add_earlier_family(self.state.tables[table], fit)
            self._record(table, fit, restored=True)
            if not fit.ended:
                search = self.state.tables[table].searches[fit.family]
                request = search.cpu_request if fit.kind == "labels" else search.request
                request = self._larger(request) if fit.enlarged else request
                # Its memory, or its being the delivered fit, may have earned it a larger share.
                if 0 < request.gpus < fit.gpus and self._options.gpu_share(fit.family) is None:
                    request = request._replace(gpus=min(fit.gpus, 1.0))
                self._retry(table, fit, request)

    @property
    def requests(self) -> list[tuple[str, Request]]:
        """What each family requests for a fit, on each table."""
        return [(s.name, s.request) for table in self.state.tables for s in table.searches.values()]

    @property
    def finished(self) -> bool:
        if self.state.placed:
            return False
        state, capacity, left, config = self._policy_arguments()
        return not ranked(
            [Candidates(state, t.index, capacity, left, config) for t in state.tables]
        )

    def next_task(self) -> FitTask | None:
        while decision := next(decisions := next_fits(*self._policy_arguments()), None):
            table, fit = self.state.tables[decision.table], decision.fit
            if fit.number not in table.fits:
                fit = self._drawn(table, fit, decision)
                fit = self._sized_by_memory(table, fit)
            if _LOG.isEnabledFor(logging.INFO) and not fit.ended:
                why = _explanation(decision, next(decisions, None), self._left())
                _LOG.info("%s: %s", table.problem.table.name, why)
            self._record(table.index, fit)
            if not fit.ended:
                self.state.place(key := (table.index, fit.number), decision.time_limit)
                if devices.claims_gpu(decision.candidate):
                    self.state.claims[key] = self._clock() + self._config.claim_seconds
                task = self._task(table, fit, decision.time_limit)
                return _with_bounds(task, table, decision.students)
            self._refusals.append(FitUpdate(table.index, fit))
        return None

    def refusals(self) -> list[FitUpdate]:
        """The fits that `next_task` has refused since the last call. They too must be written."""
        refusals, self._refusals = self._refusals, []
        return refusals

    def update(self, table: int, fit: Fit) -> Fit:
        """Take a fit's newest record. Returns the one to write, since a failure may be retried."""
        key = table, fit.number
        if fit.cause.startswith(OUT_OF_MEMORY) and not fit.enlarged:
            fit = fit.replace(checkpoint=self.state.fit(key).checkpoint, enlarged=True)
            return self._retry(table, fit, self._larger(Request.of(fit)))
        if fit.ended:
            self._release(key)
        elif fit.started:
            self.state.reported.add(key)
            if self.ends_at is not None:
                self._heard_at[key] = self._clock()
        self._record(table, fit)
        return fit

    def share(self, table: int, fit: Fit, rows: Iterable[LabelledRows]) -> None:
        """Add the rows that a fit has labelled to its fold's pool."""
        for piece in rows:
            most = pool_bytes(self.capacity, len(self.state.tables), self._config)
            self.pools.add(table, fit.fold, piece, most)

    def may_prune(self, table: int, fit: Fit) -> bool:
        """Whether ASHA may stop it. A portfolio entry may learn slowly, or only help the blend.

        Students are stopped only in the search round, and never its first, so that it has a result.
        """
        state, least = self.state.tables[table], self._config.start_seconds * len(self.state.placed)
        if not self._options.asha or (self.ends_at is not None and fit.seconds < least):
            return False
        if fit.kind == "student":
            return fit.number in state.rounds.get(SEARCH_ROUND, [])[1:]
        portfolio = state.searches[fit.family].space.portfolio
        return not (self._options.follow_ups and fit.params in portfolio)

    def worker_lost(self, table: int, number: int, cause: str, *, crashed: bool = False) -> Fit:
        """A GPU fit whose process `crashed` gets a larger share: CatBoost aborts when full."""
        fit = self._with_silent_seconds(key := (table, number))
        self._worker_losses[place := (key, fit.checkpoint.work if fit.checkpoint else 0)] += 1
        hopeless = self._worker_losses[place] >= self._config.max_worker_losses
        if hopeless or cause.startswith(OUT_OF_MEMORY):
            return self.update(table, fit.ended_as("failed", cause))
        request = Request.of(fit)
        return self._retry(table, fit, self._larger(request) if crashed and fit.gpus else request)

    def stop(self, table: int, number: int) -> Fit:
        """End an overdue fit. The last model that it sent counts."""
        fit = self._with_silent_seconds((table, number))
        valid = fit.model.valid if fit.model else fit.valid
        return self.update(table, fit.replace(valid=valid).ended_as("stopped", "budget"))

    def preempted(self) -> list[FitKey]:
        """The fits that must be stopped now, to free a GPU."""
        claims = self.state.claims.items()
        self.state.claims = {key: until for key, until in claims if self._clock() < until}
        return devices.preempted(self.state, self.capacity, self._config)

    def resize(self, capacity: Capacity) -> None:
        """A new kind of node, such as the first with a GPU, may change what fits request."""
        known, self.capacity = self.capacity.kinds, capacity
        for table in self.state.tables if capacity.kinds - known else ():
            for search in table.searches.values():
                with suppress(InputError, RunError):
                    search.request, search.cpu_request = self._requests(search.space, table.problem)

    def unended(self) -> list[FitKey]:
        """The fits that have begun. One that only ever queued is no trial yet."""
        keys = [*self.state.placed, *self.state.waiting]
        return [key for key in keys if self.state.fit(key).started]

    def _left(self) -> float:
        return math.inf if self.ends_at is None else self.ends_at - self._clock()

    def _policy_arguments(self) -> tuple[RunState, Capacity, float, PolicyConfig]:
        for table in self.state.tables if self._options.follow_ups else ():
            table.refresh_models()
        return self.state, self.capacity, self._left(), self._config

    def _table(self, index: int, problem: Problem) -> TableState:
        info, config = problem.table, self._config
        enough = info.valid_rows >= config.min_refit_rows * info.train_rows
        return TableState(
            index,
            problem,
            {space.family.name: self._search(space, problem) for space in problem.spaces},
            partial(self.artifacts.predictions, index),
            self._options.shipping,
            CostModel(info, config.cost),
            learns_costs=self.ends_at is not None,
            can_refit=not problem.holds_out_valid and (problem.time_ordered or enough),
        )

    def _search(self, space: Space, problem: Problem) -> FamilySearch:
        if self._requests(space, problem)[0].gpus:
            space = problem.gpu_spaces.get(space.family.name, space)
        return FamilySearch(space, problem, *self._requests(space, problem))

    def _requests(self, space: Space, problem: Problem) -> tuple[Request, Request]:
        arguments = space, problem.table, self._options, self.capacity, self._config
        request = choose_request(*arguments)
        return request, cpu_request(*arguments) if request.gpus else request

    def _drawn(self, table: TableState, fit: Fit, decision: Decision) -> Fit:
        """With parameters from TPE, once the configurations to start from are used up."""
        if fit.kind == "search" and not table.searches[fit.family].untried:
            sampler = self._samplers[table.index, fit.family, fit.kind]
            return fit.replace(params=dict(sampler.ask(fit.number, fit.seed)))
        students = decision.students
        if fit.kind == "student" and students and students.fixed_params(fit.round) is None:
            drawn = self._samplers[table.index, fit.family, fit.kind].ask(fit.number, fit.seed)
            searched = {k: v for k, v in drawn.items() if k in students.space.searched}
            return fit.replace(params=dict(students.within_size(fit.params | searched)))
        return fit

    def _sized_by_memory(self, table: TableState, fit: Fit) -> Fit:
        """With a larger share of a GPU if it needs one, or refused if nothing could hold it."""
        if fit.kind == "labels":
            return fit
        family, gpu = table.searches[fit.family].family, bool(fit.gpus)
        if self.capacity.max_bytes(gpu=gpu) == math.inf:
            return fit
        need = table.cost.memory_bytes(family, fit.params, fit.rows, gpu=gpu)
        if gpu and self._options.gpu_share(fit.family) is None:
            roomy = self._config.fit_gpu_headroom * need
            fit = fit.replace(
                gpus=share_for(roomy, Request.of(fit), self.capacity, self._config).gpus
            )
        return refused_if_too_large(fit, need, self.capacity)

    def _add_earlier_family(self, table: TableState, fit: Fit) -> None:
        """The search spaces no longer give this table the family. It gets no new trials, but its
        models still count, and its unended fits are finished.
        """
        space = Space(find_family(fit.family), {}, (fit.params,), {})
        table.searches[fit.family] = self._search(space, table.problem)

    def _larger(self, request: Request) -> Request:
        return out_of_memory_request(request, self.capacity, self._config)

    def _record(self, table: int, fit: Fit, *, restored: bool = False) -> None:
        self.state.tables[table].record(fit, restored=restored)
        # Students of later rounds are longer, so their scores say little of their parameters.
        comparable = fit.kind == "search" or fit.round == SEARCH_ROUND
        if fit.ended and comparable and (key := (table, fit.family, fit.kind)) in self._samplers:
            self._samplers[key].tell(fit)

    def _release(self, key: FitKey) -> None:
        self.state.release(key)
        self._heard_at.pop(key, None)

    def _with_silent_seconds(self, key: FitKey) -> Fit:
        """Add the time since its last update, or a family that hangs would look cheap."""
        fit, heard_at = self.state.fit(key), self._heard_at.get(key)
        return fit.replace(seconds=fit.seconds + self._clock() - heard_at) if heard_at else fit

    def _retry(self, table: int, fit: Fit, request: Request) -> Fit:
        """Queue another attempt, which starts at the checkpoint or at the beginning."""
        work = fit.checkpoint.work if fit.checkpoint else 0
        curve = tuple(point for point in fit.curve if point.work <= work)
        rungs = fit.rungs[: rungs_passed(curve[-1].progress) if curve else 0]
        fit = fit.replace(status="running", cause="", curve=curve, rungs=rungs, **request._asdict())
        self._release(key := (table, fit.number))
        self._record(table, fit)
        self.state.waiting.add(key)
        return fit

    def _deadline(self) -> float | None:
        """The run's end moves earlier as its ensemble grows, which a running fit is not told."""
        if self.ends_at is None:
            return None
        config, left = self._config, self.ends_at - self._clock()
        margin = config.deadline_margin * max(left - config.steady_end_seconds, 0)
        return self.ends_at - min(margin, config.max_deadline_margin)

    def _task(self, table: TableState, fit: Fit, time_limit: float) -> FitTask:
        search, files = table.searches[fit.family], partial(self.artifacts.files, table.index)
        teachers = []
        for teacher in fit.teachers:
            family = table.searches[table.fits[teacher.fits[0]].family].family
            models = [model_of(table.fits[number]) for number in teacher.fits]
            rate = models[0].rows_per_second
            teachers.append(TeacherMember(teacher.weight, family, list(map(files, models)), rate))
        # Only a search has models to spare, and only a fit of fold 0 can be its family's best.
        kept = search.best_losses.get((fit.kind, fit.round), [])
        # With no budget, a student's rows must not depend on which fits ran before it.
        pooled = bool(fit.teachers) and self.ends_at is not None
        parent = table.fits[fit.parent] if fit.kind == "refit" and fit.parent is not None else None
        # A sweep's cell or a student may ship without the best score, so each is analysed.
        best_loss = math.inf if fit.kind in ("cell", "student") else search.best_loss
        return FitTask(
            table.index,
            fit,
            search.family,
            table.problem.metric.name,
            keep_threshold=kept[-1] if len(kept) == KEPT_PER_FAMILY else math.inf,
            best_loss=best_loss if fit.competes else -math.inf,
            seconds=None if self.ends_at is None else time_limit,
            ends_at=self._deadline(),
            save_seconds=self._config.checkpoint_seconds,
            checkpoint=files(fit.checkpoint) if fit.checkpoint else None,
            teachers=tuple(teachers),
            pool=self.pools.shards(table.index, fit.fold)
            if pooled and fit.kind != "labels"
            else (),
            shares_rows=pooled and fit.kind != "refit",
            parent_score=model_of(parent).valid if parent else None,
            keep_rare_levels=table.shipping.keeps_rare_levels(fit.family),
            metric_source=table.problem.metric_source,
        )


def _with_bounds(task: FitTask, table: TableState, students: StudentSearch | None) -> FitTask:
    """A model is worth keeping if it could be its family's best within the bounds.

    A student is narrowed to keep them, and so is a full fit that no student will follow, and a
    retrained run's delivered DANet.
    """
    fit, shipping, search = task.fit, table.shipping, table.searches[task.fit.family]
    if not (shipping.bounds and shipping.ships(fit.family)):
        return task
    task = replace(task, bounds=shipping.bounds)
    if not fit.competes:
        return task
    own = (f for f in table.notable_fits if f.family == fit.family and f.competes and f.ended)
    within = [f for f in own if f.model and f.status != "failed" and shipping.delivers(f)]
    losses = (selection_loss(f, model_of(f).valid, table.problem.metric) for f in within)
    best = min(losses, default=math.inf)
    task = replace(
        task, keep_threshold=max(task.keep_threshold, best), best_loss=max(task.best_loss, best)
    )
    teaches = students and students.is_due and not table.rounds
    is_last = fit.kind == "full" and search.family.primary and not (fit.round or teaches)
    is_last |= any(own.primary and own.number == fit.repeats for own in table.problem.plan)
    if fit.checkpoint or fit.narrowed_from or not (fit.kind == "student" or is_last):
        return task
    space = (fit.kind == "student" and search.space.students) or search.space
    return replace(task, narrower=tuple(smaller_nets(space, fit.params)))


def _explanation(chosen: Decision, runner_up: Decision | None, time_left: float) -> str:
    """A line for the run's log that says why a fit was started."""

    def describe(decision: Decision) -> str:
        candidate, fit = decision.candidate, decision.fit
        kind = f"fold {fit.fold}" if candidate.kind == "fold" else candidate.kind
        kind = f"planned {fit.kind}" if kind == "planned" else kind
        if kind == "search" and candidate.source:
            kind = "portfolio entry"
        elif kind == "search":
            kind = "further trial" if candidate.search.started else "first trial"
        parent = "" if fit.parent is None else f" of fit {fit.parent}"
        cost = f", {candidate.seconds:.3g} s" if time_left < math.inf else ""
        figures = f"gain {candidate.gain:.2g}{cost}, priority {decision.priority:.2g}"
        return f"{fit.family} {kind}{parent} ({figures})"

    line = f"fit {chosen.fit.number} is {describe(chosen)}."
    if time_left < math.inf:
        line += f" It may take {chosen.time_limit:.1f} s of the {time_left:.1f} s left."
    return f"{line} Runner-up: {describe(runner_up) if runner_up else 'none'}."
