"""Derive `models/` and the tables of results from a run's records, and time that work."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

from danetune.export.models import ModelWriter
from danetune.families import all_families
from danetune.report.result_files import write_job_results, write_table_results
from danetune.runs.journal import Journal
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder
from danetune.worker.fit import FitUpdate

# Publishing during the search may take about this share of the driver's time.
_BUSY_SHARE = 0.1
# The first ONNX export also imports its libraries, and may come only at the run's end.
_FIRST_ONNX_SECONDS = 1.5


class Publisher:
    """`select`, `export` and `write_results` each handle the tables whose records have changed."""

    def __init__(self, root: Folder, journals: Sequence[Journal]) -> None:
        self.boards = [Leaderboard(journal) for journal in journals]
        self._writers = [ModelWriter(board) for board in self.boards]
        self._root, self._threads = root, ThreadpoolController()
        self._stale = set(range(len(journals)))
        self._new_models: set[int] = set()
        # By table, the keys of the models that are scored but have no bundle.
        self._teachers: dict[int, list[str]] = {}
        # The (table, family) pairs that may still bring a new best model.
        self._active: set[tuple[int, str]] = set()
        self._onnx_families = {name for name, family in all_families().items() if family.graph}
        self._onnx_seconds: list[float] = []
        self._next_at = self._model_seconds = 0.0
        self._measurers = [writer.measurer for writer in self._writers]
        with self._one_thread():
            for measurer in self._measurers:
                measurer.measure_store()

    @property
    def seconds(self) -> float:
        """The expected duration of `publish`, if the ensemble and every active family change."""
        exports = sum(family in self._onnx_families for _, family in self._active)
        export = self._onnx_seconds[-1] if self._onnx_seconds else _FIRST_ONNX_SECONDS
        measuring = sum(
            measurer.expected_seconds(sum(table == place for table, _ in self._active))
            for place, measurer in enumerate(self._measurers)
        )
        return self._model_seconds * (len(self._active) + 1) + exports * export + measuring

    def notify(self, update: FitUpdate) -> None:
        self._active.add((update.table, update.fit.family))
        if update.files or update.fit.ended:
            self._stale.add(update.table)

    def due(self) -> bool:
        return bool(self._stale) and time.monotonic() >= self._next_at

    def publish(self) -> None:
        with self._timed():
            self.select()
            self.export()
            self.write_results()

    def select(self) -> None:
        """Rank, blend and calibrate. Each leaderboard keeps the result."""
        with self._one_thread():
            for table in self._stale:
                self.boards[table].entries()
                self.boards[table].journal.commit_scores()

    def export(self) -> None:
        with self._one_thread():
            for table in sorted(self._stale):
                if (writer := self._writers[table]).write():
                    self._new_models.add(table)
                self._onnx_seconds += writer.onnx_seconds
                writer.onnx_seconds.clear()

    def write_results(self) -> None:
        with self._one_thread():
            for table in sorted(self._stale):
                teachers = [entry.key for entry in self.boards[table].teachers()]
                changed = table in self._new_models or teachers != self._teachers.get(table, [])
                write_table_results(self.boards[table], models_changed=changed)
                self._teachers[table] = teachers
                self.boards[table].journal.commit_scores()
        write_job_results(self._root, self.boards)
        self._stale.clear()
        self._new_models.clear()

    @contextmanager
    def _one_thread(self) -> Iterator[None]:
        """The products here are small, and BLAS's idle threads would spin on the fits' cores."""
        with self._threads.limit(limits=1):
            yield

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """ONNX exports are timed apart, or their cost would be reserved for every family.

        So are measurements under bounds, and the imports that they need.
        """
        began, tables, earlier = time.monotonic(), len(self._stale), len(self._onnx_seconds)
        before = [writer.written for writer in self._writers]
        measured = self._measuring_seconds()
        yield
        measuring, importing = self._measuring_seconds() - measured
        began += measuring + importing
        took, exports = time.monotonic() - began, self._onnx_seconds[earlier:]
        new = sum(len(w.written - old) for w, old in zip(self._writers, before, strict=True))
        self._model_seconds = max(self._model_seconds, (took - sum(exports)) / max(new, tables, 1))
        self._active = {
            (table, fit.family)
            for table, board in enumerate(self.boards)
            for fit in board.journal.fits.values()
            if not fit.ended
        }
        # Imports happen once, and a pause in proportion to them would leave the folder stale.
        imports = exports[0] if exports and not earlier else 0.0
        self._next_at = began + imports + max((took + measuring - imports) / _BUSY_SHARE, 1.0)

    def _measuring_seconds(self) -> np.ndarray:
        """So far: on measuring, and on imports."""
        return np.asarray(np.sum([(m.seconds, m.import_seconds) for m in self._measurers], axis=0))
