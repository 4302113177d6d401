"""The run folder's one writer, during a search and at its end."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from danetune.api.clock import Clock
from danetune.api.publisher import Publisher
from danetune.errors import RunError
from danetune.report.reporter import Reporter
from danetune.report.summary import failures
from danetune.report.terminal import Terminal
from danetune.runs.folder import RunFolder
from danetune.runs.journal import Journal
from danetune.runs.records import RunStatus
from danetune.scheduling.arms import Problem
from danetune.storage import StorageError
from danetune.tables.wording import listed
from danetune.worker.fit import FitUpdate, describe

_NOTE_SECONDS = 5.0


class Recorder:
    def __init__(
        self, job: RunFolder, problems: Sequence[Problem], clock: Clock, terminal: Terminal
    ):
        self._job, self._clock, self._terminal = job, clock, terminal
        self._families = [[space.family.name for space in p.spaces] for p in problems]
        self._publisher = Publisher(job.folder, job.journals)
        self._reporter = Reporter(job.folder, self._publisher.boards)
        self._ready_at = self._noted_at = clock.elapsed()
        self._writing_seconds = 0.0
        self._log: Path | None = None
        self._earlier_log, self._logged = b"", 0

    def fits_end_at(self) -> float | None:
        """Early enough for the last records and publishing, as long as they have taken so far."""
        closing = self._writing_seconds + self._publisher.seconds + self._reporter.seconds
        return self._clock.fits_end_at(closing)

    @contextmanager
    def keeping(self, log: Path) -> Iterator[None]:
        """Copy a log into the run folder as it grows, and say so there if the search breaks."""
        folder, self._log = self._job.folder, log
        self._earlier_log = folder.read(log.name) if folder.has(log.name) else b""
        try:
            yield
        except Exception:
            with suppress(RunError):
                self._note("failed")
            raise

    def record(self, reports: Iterable[FitUpdate]) -> None:
        job, began = self._job, time.monotonic()
        job.check()
        for report in reports:
            job.journals[report.table].commit(report.fit, report.files)
            self._publisher.notify(report)
        # The slowest of late, so that one bad moment does not shorten a long run for good.
        self._writing_seconds = max(time.monotonic() - began, 0.99 * self._writing_seconds)
        # Derived files can wait for the next try. The end of the run reports a fault that lasts.
        with suppress(StorageError):
            if self._publisher.due() and self._far_from_end(self._publisher.seconds):
                self._publish()
            if self._clock.elapsed() - self._noted_at > _NOTE_SECONDS:
                self._note("running")
        if self._reporter.due() and self._far_from_end(self._reporter.seconds):
            self._report()
        self._terminal.progress(job.journals, self._clock.left())

    def close(self, *, stopped: bool) -> None:
        """Raises if a table has no model."""
        job, boards = self._job, self._publisher.boards
        self._publish()
        empty = [board.journal for board in boards if not board.leaders()]
        self._note("stopped" if stopped else "failed" if empty else "finished")
        if len(empty) < len(boards):
            self._terminal.results(boards, job.folder.location, stopped=stopped)
            self._terminal.say(*self._left_without(), style="yellow")
        # Last, because a stopped job may be killed at any moment, and needs its models more.
        if self._report():
            self._terminal.reported(job.folder)
        if empty:
            raise RunError(" ".join(self._why_empty(journal, stopped) for journal in empty))

    def _far_from_end(self, seconds: float) -> bool:
        """Near the end, writing a derived file could only delay its last writing."""
        return (left := self._clock.left()) is None or left > 2 * seconds + 2

    def _report(self) -> bool:
        """No fault in a page is worth a search. `danetune report` shows it in full."""
        try:
            self._reporter.write()
        except Exception as error:
            self._terminal.say(f"The report was not written. {describe(error)}", style="yellow")
            return False
        return True

    def _publish(self) -> None:
        for journal in self._job.journals:
            journal.tidy()
        self._publisher.publish()

    def _note(self, status: RunStatus) -> None:
        self._noted_at = self._clock.elapsed()
        self._job.note(self._noted_at, status)
        if self._log is not None and (size := self._log.stat().st_size) > self._logged:
            self._job.folder.write(self._log.name, self._earlier_log + self._log.read_bytes())
            self._logged = size

    def _left_without(self) -> Iterator[str]:
        """A family missing from a leaderboard is explained there only if its trials failed."""
        for journal, families in zip(self._job.journals, self._families, strict=True):
            heard = {f.family for f in journal.fits.values() if f.model or f.status == "failed"}
            if missing := [family for family in families if family not in heard]:
                yield f"The run ended before {listed(missing)} had a model of {journal.table.name}."

    def _why_empty(self, journal: Journal, stopped: bool) -> str:
        name = journal.table.name
        if stopped:
            return f"The run was stopped before {name} had a model."
        if causes := failures(journal):
            return f"No trial on {name} gave a model. {' '.join(causes)}"
        if journal.fits and not any(fit.started for fit in journal.fits.values()):
            return self._clock.too_short(f"no worker had come up for {name}", self._ready_at)
        return self._clock.too_short(f"no fit of {name} had a model yet", self._ready_at)
