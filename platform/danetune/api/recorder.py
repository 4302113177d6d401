"""The run folder's one writer, during a search and at its end."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from danetune.api.clock import Clock
from danetune.api.publisher import Publisher
from danetune.errors import RunError
from danetune.families.contract import fallback_notice
from danetune.report.cautions import note_cautions
from danetune.report.omissions import omissions
from danetune.report.reporter import Reporter
from danetune.report.summary import failures
from danetune.report.terminal import Terminal
from danetune.runs.folder import RunFolder
from danetune.runs.records import RunStatus
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import StorageError
from danetune.tables.wording import listed
from danetune.worker.fit import FitUpdate, describe_error

_NOTE_SECONDS = 5.0


class Recorder:
    """`families` has each table's, by name."""

    def __init__(
        self, run: RunFolder, families: Sequence[Sequence[str]], clock: Clock, terminal: Terminal
    ) -> None:
        self._run, self._clock, self._terminal = run, clock, terminal
        self._families = families
        self._publisher = Publisher(run.folder, run.journals)
        self._reporter = Reporter(run.folder, self._publisher.boards)
        self._ready_at = self._noted_at = clock.elapsed()
        self._writing_seconds = 0.0
        self._fallbacks: set[str] = set()
        self._log: Path | None = None
        self._earlier_log, self._logged = b"", 0
        self._note_cautions()

    def fits_end_at(self) -> float | None:
        """Leaves time for the last records, export and report, by what they have taken so far."""
        closing = self._writing_seconds + self._publisher.seconds + self._reporter.seconds
        return self._clock.fits_end_at(closing)

    @contextmanager
    def copying_log(self, log: Path) -> Iterator[None]:
        """Copy a log into the run folder as it grows, and mark the run as failed on an error."""
        folder, self._log = self._run.folder, log
        self._earlier_log = folder.read(log.name) if folder.has(log.name) else b""
        try:
            yield
        except Exception:
            with suppress(RunError):
                self._note("failed")
                self._write_page()
            raise

    def record(self, updates: Iterable[FitUpdate]) -> None:
        run, began = self._run, time.monotonic()
        run.check()
        for update in updates:
            run.journals[update.table].commit(update.fit, update.files)
            self._publisher.notify(update)
            self._say_fallback(update.fit.fallback)
        # A decaying maximum, so that one slow write does not shorten a long run for good.
        self._writing_seconds = max(time.monotonic() - began, 0.99 * self._writing_seconds)
        # Derived files can wait for the next try. The end of the run reports a fault that lasts.
        with suppress(StorageError):
            if self._publisher.due() and self._far_from_end(self._publisher.seconds):
                self._tidy()
                self._publisher.publish()
                self._note_cautions()
            if self._clock.elapsed() - self._noted_at > _NOTE_SECONDS:
                self._note("running")
        if self._reporter.due() and self._far_from_end(self._reporter.seconds):
            self._write_page()
        self._terminal.progress(run.journals, self._clock.left())

    def select(self) -> None:
        self._publisher.select()

    def export(self) -> None:
        # Discarded models go first, in case the disk is nearly full.
        self._tidy()
        self._publisher.export()

    def report(self, *, stopped: bool) -> None:
        """Write the final results, once the models are exported. Raises if a table has none."""
        run, boards = self._run, self._publisher.boards
        self._publisher.write_results()
        self._note_cautions()
        empty = [board for board in boards if not board.leaders()]
        self._note("stopped" if stopped else "failed" if empty else "finished")
        if len(empty) < len(boards):
            self._terminal.results(boards, run.folder.location, stopped=stopped)
            self._terminal.say(*self._missing_families(), style="yellow")
        # Last, because a stopped job may be killed at any moment, and the models matter more.
        if self._write_page():
            self._terminal.reported(run.folder)
        if empty:
            raise RunError(" ".join(self._why_empty(board, stopped) for board in empty))

    def _say_fallback(self, cause: str) -> None:
        """Once for each kind of cause. Its details, in brackets, may differ from fit to fit."""
        if cause and (kind := cause.partition(" (")[0]) not in self._fallbacks:
            self._fallbacks.add(kind)
            self._terminal.say(fallback_notice(cause), style="yellow")

    def _far_from_end(self, seconds: float) -> bool:
        """Near the end, writing a derived file could only delay its last writing."""
        return (left := self._clock.left()) is None or left > 2 * seconds + 2

    def _write_page(self) -> bool:
        """An error in the page must not fail the run. `danetune report` shows it in full."""
        try:
            self._reporter.write()
            for journal in self._run.journals:
                journal.commit_scores()
        except Exception as error:
            self._terminal.say(
                f"The report was not written. {describe_error(error)}", style="yellow"
            )
            return False
        return True

    def _tidy(self) -> None:
        for journal in self._run.journals:
            journal.tidy()

    def _note_cautions(self) -> None:
        note_cautions(self._run.folder, self._publisher.boards)

    def _note(self, status: RunStatus) -> None:
        self._noted_at = self._clock.elapsed()
        self._run.note(self._noted_at, status)
        if self._log is not None and (size := self._log.stat().st_size) > self._logged:
            self._run.folder.write(self._log.name, self._earlier_log + self._log.read_bytes())
            self._logged = size

    def _missing_families(self) -> Iterator[str]:
        """A family missing from a leaderboard is explained there only if its trials failed."""
        for journal, families in zip(self._run.journals, self._families, strict=True):
            listed_families = {
                f.family for f in journal.fits.values() if f.model or f.status == "failed"
            }
            if missing := [family for family in families if family not in listed_families]:
                yield f"The run ended before {listed(missing)} had a model of {journal.table.name}."

    def _why_empty(self, board: Leaderboard, stopped: bool) -> str:
        journal, name = board.journal, board.journal.table.name
        if board.teachers():
            return " ".join([f"{name}:", *omissions(board), *failures(journal)])
        if stopped:
            return f"The run was stopped before {name} had a model."
        if causes := failures(journal):
            return f"No trial on {name} gave a model. {' '.join(causes)}"
        if journal.fits and not any(fit.started for fit in journal.fits.values()):
            return self._clock.too_short(f"no worker had come up for {name}", self._ready_at)
        return self._clock.too_short(f"no fit of {name} had a model yet", self._ready_at)
