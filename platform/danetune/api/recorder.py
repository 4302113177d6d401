"""The run folder's one writer, during a search and at its end."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from danetune.api.clock import Clock
from danetune.errors import RunError
from danetune.planning.arms import Problem
from danetune.report.publishing import Publisher
from danetune.report.summary import failures
from danetune.report.terminal import Terminal
from danetune.runs.fitting import Report
from danetune.runs.job import Job
from danetune.runs.journal import Journal
from danetune.tables.wording import listed

_NOTE_SECONDS = 5.0
# About what it takes to start a worker, import a learner and give a first model.
_FIRST_MODEL_SECONDS = 15


class Recorder:
    def __init__(
        self, job: Job, problems: Sequence[Problem], clock: Clock, terminal: Terminal, log: Path
    ) -> None:
        self._families = [[space.family.name for space in p.spaces] for p in problems]
        self._job, self._clock, self._terminal, self._log = job, clock, terminal, log
        self._publisher = Publisher(job.folder, job.journals)
        self._ready_at = self._noted_at = clock.elapsed()

    def fits_end_at(self) -> float | None:
        """Early enough for the last publishing, as long as that has taken so far."""
        return self._clock.fits_end_at(self._publisher.seconds)

    def record(self, reports: Iterable[Report]) -> None:
        job = self._job
        job.check()
        for report in reports:
            job.journals[report.table].commit(report.fit, report.files)
            if report.files or report.fit.ended:
                self._publisher.touch(report.table)
        left = self._clock.left()
        # The last publishing is near, and one now could only delay it.
        if self._publisher.due() and (left is None or left > 3 * self._publisher.seconds + 3):
            self._publish()
        if self._clock.elapsed() - self._noted_at > _NOTE_SECONDS:
            self._noted_at = self._clock.elapsed()
            job.note(self._noted_at)
        self._terminal.progress(job.journals, left)

    def close(self, *, stopped: bool) -> None:
        """Raises if a table has no model."""
        job = self._job
        self._publish()
        empty = [board.journal for board in self._publisher.boards if not board.leaders()]
        job.note(self._clock.elapsed(), "stopped" if stopped else "failed" if empty else "finished")
        earlier = job.folder.read(self._log.name) if job.folder.has(self._log.name) else b""
        job.folder.write(self._log.name, earlier + self._log.read_bytes())
        if len(empty) < len(job.journals):
            self._terminal.results(self._publisher.boards, job.folder.location, stopped=stopped)
            self._terminal.say(*self._left_without(), style="yellow")
        if empty:
            raise RunError(" ".join(self._why_empty(journal, stopped) for journal in empty))

    def _publish(self) -> None:
        for journal in self._job.journals:
            journal.tidy()
        self._publisher.publish()

    def _left_without(self) -> Iterator[str]:
        """A family missing from a leaderboard is explained there only if its trials failed."""
        for journal, families in zip(self._job.journals, self._families, strict=True):
            heard = {f.family for f in journal.fits.values() if f.model or f.status == "failed"}
            if missing := [family for family in families if family not in heard]:
                yield f"The run ended before {listed(missing)} had a model of {journal.table.name}."

    def _why_empty(self, journal: Journal, stopped: bool) -> str:
        name, fits = journal.table.name, journal.fits.values()
        if stopped:
            return f"The run was stopped before {name} had a model."
        if fits and all(fit.status == "failed" for fit in fits):
            return f"Every trial on {name} failed. {' '.join(failures(journal))}"
        needed = max(self._ready_at + _FIRST_MODEL_SECONDS, 2 * (self._clock.budget or 0))
        return " ".join(
            [
                f"The budget left no time for a model of {name}: reading it and starting Ray took "
                f"{self._ready_at:.0f} s. Give a --budget of at least {math.ceil(needed)}s.",
                *failures(journal),
            ]
        )
