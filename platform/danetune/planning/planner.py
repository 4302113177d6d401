"""From the records, the free resources and the time left to the next fit, or to none for now."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from danetune.errors import InputError
from danetune.families.contract import Files, rungs_passed
from danetune.planning.arms import Arm, Problem
from danetune.planning.placement import Capacity, Request, choose_request, enlarged
from danetune.planning.shares import SHORTEST_SECONDS, Running, allowance, seconds_used
from danetune.runs.fitting import OUT_OF_MEMORY, Order
from danetune.runs.records import Fit, Stored
from danetune.settings import Settings

_MOST_LOSSES = 4
_AUTOSCALER_BACKLOG = 4
# How often a long fit sends its model and a checkpoint, and so about what a crash can cost it.
SAVE_SECONDS = 20.0


@dataclass
class _Open:
    """A fit that has not ended. It waits for a place while `placed_at` is None."""

    arm: Arm
    fit: Fit
    placed_at: float | None = None
    heard_at: float | None = None
    allowance: float | None = None
    losses: Counter[int] = field(default_factory=Counter)

    @property
    def request(self) -> Request:
        return Request(self.fit.gpus, self.fit.cpus)

    def silenced(self) -> Fit:
        """The fit, charged for the time since it last spoke, or a stuck family would look cheap."""
        silence = time.time() - self.heard_at if self.heard_at else 0.0
        return self.fit.but(seconds=self.fit.seconds + silence)


class Planner:
    """`ends_at` is the wall-clock time by which fits must end. Without it, no clock is read.

    `fetch` gives the files of a table's checkpoint.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        settings: Settings,
        room: Capacity,
        ends_at: float | None,
        fetch: Callable[[int, Stored], Files],
    ) -> None:
        self.room, self.ends_at, self._settings, self._fetch = room, ends_at, settings, fetch
        self.arms = [
            Arm(
                index,
                problem,
                space,
                choose_request(space, problem.table, settings, room),
                settings,
            )
            for index, problem in enumerate(problems)
            for space in problem.spaces
        ]
        self._open: dict[tuple[int, int], _Open] = {}
        self._numbers = [0] * len(problems)
        self._limits = [trial_limit(settings, problem) for problem in problems]

    def recall(self, table: int, fits: Iterable[Fit]) -> None:
        """Learn an earlier command's records. The fits that it left unended go first."""
        arms = {arm.family.name: arm for arm in self.arms if arm.index == table}
        for fit in sorted(fits, key=lambda fit: fit.number):
            self._numbers[table] = fit.number + 1
            arm = arms[fit.family]
            arm.note_start(fit)
            if fit.ended:
                arm.note_end(fit, recalled=True)
            else:
                request = arm.request
                if fit.enlarged:
                    request = enlarged(request, self.room) or request
                self._open[table, fit.number] = _Open(arm, _again(fit, request))

    @property
    def finished(self) -> bool:
        if any(entry.placed_at is not None for entry in self._open.values()):
            return False
        return self._left() < SHORTEST_SECONDS or not (self._open or self._wanting())

    def next_order(self) -> Order | None:
        placed = [entry for entry in self._open.values() if entry.placed_at is not None]
        if len(placed) >= (self._settings.max_concurrent or float("inf")):
            return None
        if self._left() < SHORTEST_SECONDS:
            return None
        taken = [entry.request for entry in placed]
        waiting = [entry for entry in self._open.values() if entry.placed_at is None]
        # What is owed a place keeps it: later fits of its kind may not take the room first.
        owed: set[bool] = set()
        for entry in waiting:
            if bool(entry.fit.gpus) not in owed and self._admits(entry.request, taken):
                return self._order(entry)
            owed.add(bool(entry.fit.gpus))
        for arm in self._by_need(taken):
            if bool(arm.request.gpus) not in owed and self._admits(arm.request, taken):
                return self._order(self._propose(arm))
            if not arm.started:
                owed.add(bool(arm.request.gpus))
        return None

    def update(self, table: int, fit: Fit) -> Fit:
        """Take a fit's news. Returns what to record, since a failure may be tried again."""
        entry = self._open[table, fit.number]
        if fit.cause.startswith(OUT_OF_MEMORY) and not fit.enlarged:
            larger = enlarged(entry.request, self.room) or entry.request
            entry.fit = _again(fit.but(checkpoint=entry.fit.checkpoint, enlarged=True), larger)
            entry.placed_at = entry.heard_at = None
            return entry.fit
        if self.ends_at is not None and fit.started:
            entry.placed_at = entry.placed_at if entry.heard_at else time.time()
            entry.heard_at = time.time()
        entry.fit = fit
        if fit.ended:
            del self._open[table, fit.number]
            entry.arm.note_end(fit)
        return fit

    def lose(self, table: int, number: int, cause: str) -> Fit:
        """A fit's worker is gone. One that keeps dying at the same place is the cause itself."""
        entry = self._open[table, number]
        fit, place = entry.silenced(), entry.fit.checkpoint.work if entry.fit.checkpoint else 0
        entry.losses[place] += 1
        if cause.startswith(OUT_OF_MEMORY) or entry.losses[place] >= _MOST_LOSSES:
            return self.update(table, fit.ending("failed", cause))
        entry.fit, entry.placed_at, entry.heard_at = _again(fit, entry.request), None, None
        return entry.fit

    def cut(self, table: int, number: int) -> Fit:
        """End an overdue fit. Its last model counts."""
        fit = self._open[table, number].silenced()
        valid = fit.model.valid if fit.model else fit.valid
        return self.update(table, fit.but(valid=valid).ending("stopped", "budget"))

    def resize(self, room: Capacity) -> None:
        """A new kind of node, such as the first with a GPU, may change what fits ask for."""
        known, self.room = self.room.kinds, room
        for arm in self.arms if room.kinds - known else ():
            with suppress(InputError):
                arm.request = choose_request(arm.space, arm.table, self._settings, room)

    def unended(self) -> list[tuple[int, int]]:
        """The fits that have begun. One that only ever waited is no trial yet."""
        return [key for key, entry in self._open.items() if entry.fit.started]

    def _left(self) -> float:
        return float("inf") if self.ends_at is None else self.ends_at - time.time()

    def _wanting(self) -> list[Arm]:
        """The arms that should have another trial."""
        left = self._left()
        return [
            arm
            for arm in self.arms
            if not arm.exhausted
            and self._numbers[arm.index] < self._limits[arm.index]
            and left >= (arm.quickest or 0.0) / 4
        ]

    def _running(self) -> list[Running]:
        return [
            Running(entry.arm, time.time() - entry.placed_at, entry.allowance)
            for entry in self._open.values()
            if entry.placed_at is not None and entry.allowance is not None
        ]

    def _by_need(self, taken: list[Request]) -> list[Arm]:
        """The least served first: by trials or, under a budget, by seconds."""
        running = self._running()
        # GPUs are the dearer, so they are filled first, once the CPU-only arms have a place.
        gpus_first = any(not request.gpus for request in taken)
        return sorted(
            self._wanting(),
            key=lambda arm: (
                arm.started > 0,
                gpus_first and not arm.request.gpus,
                (arm.started if self.ends_at is None else seconds_used(arm, running)) / arm.weight,
                -arm.weight,
            ),
        )

    def _admits(self, request: Request, taken: list[Request]) -> bool:
        before, after = self.room.overflow(taken), self.room.overflow([*taken, request])
        if after.total() == before.total():
            return True
        if any(node.holds(request) for node in self.room.promised):
            backlog = _AUTOSCALER_BACKLOG
        else:
            # Where sizes differ, Tune keeps a freed actor only if a fit of its size is waiting.
            # And if every node is lost, one fit waits for the next that joins.
            backlog = int(len({arm.request for arm in self.arms}) > 1 or not taken)
        return after[request] <= backlog and after.total() - after[request] <= (
            before.total() - before[request]
        )

    def _propose(self, arm: Arm) -> _Open:
        number = self._numbers[arm.index]
        self._numbers[arm.index] += 1
        fit = arm.propose(number).but(cpus=arm.request.cpus, gpus=arm.request.gpus)
        self._open[arm.index, number] = entry = _Open(arm, fit)
        return entry

    def _order(self, entry: _Open) -> Order:
        arm, checkpoint = entry.arm, entry.fit.checkpoint
        entry.allowance = None if self.ends_at is None else self._allowance(arm)
        entry.placed_at = 0.0 if self.ends_at is None else time.time()
        return Order(
            arm.index,
            entry.fit,
            arm.family,
            arm.metric.name,
            bar=arm.bar,
            seconds=entry.allowance,
            ends_at=self.ends_at,
            save_seconds=SAVE_SECONDS,
            checkpoint=self._fetch(arm.index, checkpoint) if checkpoint else None,
        )

    def _allowance(self, arm: Arm) -> float:
        slots, most = self.room.slots(arm.request), self._settings.max_concurrent or 2**31
        rivals = [
            other
            for other in self.arms
            if (most <= slots or bool(other.request.gpus) == bool(arm.request.gpus))
            and (other is arm or not other.exhausted)
        ]
        return allowance(arm, rivals, self._running(), max(min(slots, most), 1), self._left())


def trial_limit(settings: Settings, problem: Problem) -> float:
    """A family that is named always gets a trial."""
    if settings.trials is None or settings.grid:
        return float("inf")
    return max(settings.trials, len(problem.spaces) if settings.families else 0)


def _again(fit: Fit, request: Request) -> Fit:
    """A fit as its next attempt starts: at its checkpoint, or at the beginning."""
    work = fit.checkpoint.work if fit.checkpoint else 0
    curve = tuple(point for point in fit.curve if point.work <= work)
    return fit.but(
        status="running",
        cause="",
        cpus=request.cpus,
        gpus=request.gpus,
        curve=curve,
        rungs=fit.rungs[: rungs_passed(curve[-1].progress) if curve else 0],
    )
