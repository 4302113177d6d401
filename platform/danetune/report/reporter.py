"""Keep `report.html` up to date, at a small share of the run's time."""

import time
from collections.abc import Sequence

from danetune.report.cautions import note_cautions
from danetune.report.chapters.contents import REPORT, index_page, table_page
from danetune.report.chapters.subject import Subject
from danetune.report.pages.render import render
from danetune.report.result_files import write_summary
from danetune.runs.journal import read_info
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder

# Writing pages takes at most this share of the driver's time.
_BUSY_SHARE = 0.02
# The interval between writes is this share of the run's age, within these bounds in seconds. A
# page is megabytes, and changes more slowly as the run goes on.
_AGE_SHARE, _MIN_INTERVAL, _MAX_INTERVAL = 0.05, 15.0, 300.0
_FIRST_PAGE_SECONDS = 0.3


class Reporter:
    """`seconds` is the estimated time to write all the pages."""

    def __init__(self, root: Folder, boards: Sequence[Leaderboard]) -> None:
        self._root, self._boards = root, boards
        self._began = self._next_write_at = time.monotonic()
        self.seconds = _FIRST_PAGE_SECONDS * len(boards)

    def due(self) -> bool:
        fits = (fit for board in self._boards for fit in board.journal.fits.values())
        return time.monotonic() >= self._next_write_at and any(fit.model for fit in fits)

    def write(self, *, concurrent: bool = False) -> None:
        """Write the pages, and the same verdicts and cautions into `leaderboard.md` and `run.json`.

        Pass `concurrent` to write only the pages, while the run's own process holds the lock.
        """
        began = time.monotonic()
        try:
            subjects = [Subject(board) for board in self._boards]
            if not concurrent:
                note_cautions(self._root, self._boards)
                for subject in subjects:
                    write_summary(subject)
            if len(subjects) > 1:
                index = index_page(read_info(self._root), subjects)
                self._root.write(REPORT, render(index), concurrent=concurrent)
            for subject in subjects:
                subject.journal.folder.write(
                    REPORT, render(table_page(subject)), concurrent=concurrent
                )
        finally:
            now = time.monotonic()
            self.seconds = now - began
            interval = min(max(_AGE_SHARE * (now - self._began), _MIN_INTERVAL), _MAX_INTERVAL)
            self._next_write_at = now + max(interval, self.seconds / _BUSY_SHARE)
