"""A folder of bounded size that the fits on one node share."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout


@dataclass(frozen=True)
class Cache:
    """Past `most_bytes`, the entries unused for longest go. A file that is open outlives that."""

    folder: Path
    most_bytes: int = 8 * 2**30

    @contextmanager
    def entry(self, key: str, fill: Callable[[Path], None]) -> Iterator[Path]:
        """The entry's folder, filled by the first process to ask while the others wait."""
        self.folder.mkdir(parents=True, exist_ok=True)
        entry = self.folder / key
        with self._lock(entry):
            if not entry.exists():
                draft = _cleared_draft(entry)
                draft.mkdir()
                try:
                    fill(draft)
                    draft.rename(entry)
                finally:
                    _cleared_draft(entry)
                self._trim(keep=entry)
            entry.touch()
            yield entry

    def _lock(self, entry: Path) -> FileLock:
        return FileLock(entry.with_suffix(".lock"))

    def _trim(self, keep: Path) -> None:
        entries = []
        for entry in self.folder.iterdir():
            with suppress(FileNotFoundError, NotADirectoryError):
                size = sum(file.stat().st_size for file in entry.iterdir())
                entries.append((entry.stat().st_mtime, size, entry))
        excess = sum(size for _, size, _ in entries) - self.most_bytes
        for _, size, entry in sorted(entries):
            if excess > 0 and entry != keep:
                with suppress(Timeout), self._lock(entry).acquire(blocking=False):
                    # By way of its draft, so that a killed process leaves no half of an entry.
                    with suppress(FileNotFoundError):
                        entry.rename(_cleared_draft(entry))
                    _cleared_draft(entry)
                    excess -= size


def _cleared_draft(entry: Path) -> Path:
    draft = entry.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    return draft
