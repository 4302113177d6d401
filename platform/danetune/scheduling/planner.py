"""From the records, the free resources and the time left to the next fit, or to none for now."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from danetune.errors import InputError
from danetune.families.contract import Files
from danetune.runs.records import Fit, Stored
from danetune.scheduling.admission import admits, vetted
from danetune.scheduling.arms import Arm, Problem, make_arms
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.campaigns import Campaign
from danetune.scheduling.open_fits import OpenFit
from danetune.scheduling.placement import Capacity, Request, choose_request, enlarged
from danetune.scheduling.refining import Wish
from danetune.scheduling.shares import SHORTEST_SECONDS, Running, allowance, seconds_used
from danetune.settings import Settings
from danetune.worker.fit import OUT_OF_MEMORY, FitTask, FitUpdate

# How often a long fit sends its model and a checkpoint, and so about what a crash can cost it.
SAVE_SECONDS = 20.0


class Planner:
    """`ends_at` is the wall-clock time by which fits must end. Without it, no clock is read.

    `fetch` reads files from a table's store.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        settings: Settings,
        room: Capacity,
        ends_at: float | None,
        fetch: Callable[[int, Stored], Files],
    ) -> None:
        self.room, self.ends_at, self._settings, self.shelf = (
            room,
            ends_at,
            settings,
            ArtifactCache(fetch),
        )
        self.arms = [
            arm
            for index, problem in enumerate(problems)
            for arm in make_arms(index, problem, settings, room)
        ]
        self._campaigns: dict[int, Campaign] = {}
        self._tables, seconds = len(problems), None if ends_at is None else max(self._left(), 0.0)
        for index, problem in enumerate(problems if settings.refines else ()):
            arms = [arm for arm in self.arms if arm.index == index]
            self._campaigns[index] = Campaign(
                problem, arms, self.shelf, seconds, self._slots_a_table
            )
        self._open: dict[tuple[int, int], OpenFit] = {}
        self._numbers = [0] * len(problems)
        self._refusals: list[FitUpdate] = []

    def recall(self, table: int, fits: Iterable[Fit]) -> None:
        """Learn an earlier command's records. The fits that it left unended go first."""
        arms = {arm.family.name: arm for arm in self.arms if arm.index == table}
        for fit in sorted(fits, key=lambda fit: fit.number):
            self._numbers[table] = fit.number + 1
            arm = arms[fit.family]
            arm.note_start(fit)
            self._note(table, fit)
            if fit.ended:
                arm.note_end(fit, recalled=True)
            else:
                request = arm.request
                if fit.enlarged:
                    request = enlarged(request, self.room) or request
                self._open[table, fit.number] = entry = OpenFit(arm, fit)
                entry.retry(fit, request)

    @property
    def finished(self) -> bool:
        if any(entry.placed_at is not None for entry in self._open.values()):
            return False
        return self._left() < SHORTEST_SECONDS or not (self._open or self._choices([]))

    def next_task(self) -> FitTask | None:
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
        for arm, wish in self._choices(taken):
            if bool(arm.request.gpus) not in owed and self._admits(arm.request, taken):
                if proposed := self._propose(arm, wish):
                    return self._order(proposed)
                continue
            if wish or not arm.started:
                owed.add(bool(arm.request.gpus))
        return None

    def refusals(self) -> list[FitUpdate]:
        """The fits that `next_order` has refused since the last call. They too are recorded."""
        refusals, self._refusals = self._refusals, []
        return refusals

    def update(self, table: int, fit: Fit) -> Fit:
        """Take a fit's news. Returns what to record, since a failure may be tried again."""
        entry = self._open[table, fit.number]
        if fit.cause.startswith(OUT_OF_MEMORY) and not fit.enlarged:
            larger = enlarged(entry.request, self.room) or entry.request
            return entry.retry(fit.replace(checkpoint=entry.fit.checkpoint, enlarged=True), larger)
        if self.ends_at is not None and fit.started:
            entry.placed_at = entry.placed_at if entry.heard_at else time.time()
            entry.heard_at = time.time()
        entry.fit = fit
        if fit.ended:
            del self._open[table, fit.number]
            entry.arm.note_end(fit)
            self._note(table, fit)
        return fit

    def spares(self, table: int, fit: Fit) -> bool:
        """From ASHA. A first configuration may learn slowly, or be there only for the ensemble."""
        first = self._open[table, fit.number].arm.space.portfolio
        return table in self._campaigns and fit.params in first

    def lose(self, table: int, number: int, cause: str) -> Fit:
        """A fit's worker is gone."""
        entry = self._open[table, number]
        fit = entry.silenced(self._now())
        if entry.survives_a_loss() and not cause.startswith(OUT_OF_MEMORY):
            return entry.retry(fit, entry.request)
        return self.update(table, fit.ended_as("failed", cause))

    def cut(self, table: int, number: int) -> Fit:
        """End an overdue fit. Its last model counts."""
        fit = self._open[table, number].silenced(self._now())
        valid = fit.model.valid if fit.model else fit.valid
        return self.update(table, fit.replace(valid=valid).ended_as("stopped", "budget"))

    def resize(self, room: Capacity) -> None:
        """A new kind of node, such as the first with a GPU, may change what fits ask for."""
        known, self.room = self.room.kinds, room
        for arm in self.arms if room.kinds - known else ():
            with suppress(InputError):
                arm.request = choose_request(arm.space, arm.table, self._settings, room)

    def unended(self) -> list[tuple[int, int]]:
        """The fits that have begun. One that only ever waited is no trial yet."""
        return [key for key, entry in self._open.items() if entry.fit.started]

    def _now(self) -> float:
        return 0.0 if self.ends_at is None else time.time()

    def _left(self) -> float:
        return float("inf") if self.ends_at is None else self.ends_at - time.time()

    def _note(self, table: int, fit: Fit) -> None:
        if table in self._campaigns:
            self._campaigns[table].note(fit)

    def _choices(self, taken: list[Request]) -> list[tuple[Arm, Wish | None]]:
        """Each family's first trial, then the refining that is due, then the rest of the search."""
        wishes: list[tuple[Arm, Wish | None]] = []
        for campaign in sorted(self._campaigns.values(), key=lambda campaign: campaign.spent):
            campaign.weigh_arms()
            wishes += [(campaign.arms[w.draft.family], w) for w in campaign.due(self._left())]
        arms = self._by_need(taken)
        first = [arm for arm in arms if not (arm.started or self._can_wait(arm))]
        return [
            *((arm, None) for arm in first),
            *wishes,
            *((arm, None) for arm in arms if arm not in first),
        ]

    def _can_wait(self, arm: Arm) -> bool:
        campaign = self._campaigns.get(arm.index)
        return bool(campaign and not self._settings.families and campaign.can_wait(arm))

    def _wanting(self) -> list[Arm]:
        """The arms that should have another fit."""
        left = self._left()
        return [arm for arm in self.arms if arm.wanting and left >= (arm.quickest or 0.0) / 4]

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
        sizes = {arm.request for arm in self.arms}
        return admits(self.room, request, taken, sizes_differ=len(sizes) > 1)

    def _propose(self, arm: Arm, wish: Wish | None) -> OpenFit | None:
        """The wish, or else the arm's next fit, that memory could hold."""
        while wish or arm.wanting:
            fit = arm.propose(self._numbers[arm.index], wish.draft if wish else None)
            if wish:
                fit = fit.replace(allowed=None if self.ends_at is None else wish.seconds)
            elif arm.index in self._campaigns:
                fit = self._campaigns[arm.index].sampled(fit)
            fit = vetted(fit, arm.family.need(fit.params, arm.table, gpu=bool(fit.gpus)), self.room)
            self._numbers[arm.index] += 1
            arm.note_start(fit)
            self._note(arm.index, fit)
            if not fit.ended:
                self._open[arm.index, fit.number] = entry = OpenFit(arm, fit)
                return entry
            arm.note_end(fit)
            self._refusals.append(FitUpdate(arm.index, fit))
            if wish:
                break
        return None

    def _order(self, entry: OpenFit) -> FitTask:
        arm, checkpoint = entry.arm, entry.fit.checkpoint
        entry.allowance = None if self.ends_at is None else self._allowance(entry)
        campaign = self._campaigns.get(arm.index)
        entry.placed_at = self._now()
        return FitTask(
            arm.index,
            entry.fit,
            arm.family,
            arm.metric.name,
            keep_threshold=arm.bar(entry.fit),
            best_loss=arm.lead(entry.fit),
            seconds=entry.allowance,
            ends_at=self.ends_at,
            save_seconds=SAVE_SECONDS,
            checkpoint=self.shelf.files(arm.index, checkpoint) if checkpoint else None,
            teachers=campaign.tutors(entry.fit) if campaign else (),
            inherited=campaign.inherited(entry.fit) if campaign else None,
        )

    def _slots(self, arm: Arm) -> int:
        return max(min(self.room.slots(arm.request), self._settings.max_concurrent or 2**31), 1)

    def _slots_a_table(self, arm: Arm) -> float:
        return self._slots(arm) / self._tables

    def _allowance(self, entry: OpenFit) -> float:
        arm, fit, left = entry.arm, entry.fit, self._left()
        if fit.allowed is not None:
            return min(max(fit.allowed - fit.seconds, 2 * SHORTEST_SECONDS), left)
        if not fit.is_trial and arm.index in self._campaigns:
            return left
        all_compete = self._slots(arm) == self._settings.max_concurrent
        rivals = [
            other
            for other in self.arms
            if (all_compete or bool(other.request.gpus) == bool(arm.request.gpus))
            and not other.done
        ]
        share = allowance(arm, rivals, self._running(), self._slots(arm), left)
        if campaign := self._campaigns.get(arm.index):
            return min(share, max(campaign.trial_seconds(fit), 2 * SHORTEST_SECONDS))
        return share
