"""A size-bounded LRU cache on disk, shared by the fits on one node."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout


@dataclass(frozen=True)
class Cache:
    """Above `max_bytes`, the least recently used entries are evicted. Open files stay readable."""

    folder: Path
    max_bytes: int = 8 * 2**30

    @contextmanager
    def entry(self, key: str, fill: Callable[[Path], None]) -> Iterator[Path]:
        """The entry's folder, filled by the first process to ask while the others wait."""
        self.folder.mkdir(parents=True, exist_ok=True)
        entry = self.folder / key
        with self._lock(entry):
            if not entry.exists():
                staging = _clear_staging(entry)
                staging.mkdir()
                try:
                    fill(staging)
                    staging.rename(entry)
                finally:
                    _clear_staging(entry)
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
        excess = sum(size for _, size, _ in entries) - self.max_bytes
        for _, size, entry in sorted(entries):
            if excess > 0 and entry != keep:
                with suppress(Timeout), self._lock(entry).acquire(blocking=False):
                    # Rename before deleting, so that a killed process leaves no partial entry.
                    with suppress(FileNotFoundError):
                        entry.rename(_clear_staging(entry))
                    _clear_staging(entry)
                    excess -= size


def _clear_staging(entry: Path) -> Path:
    staging = entry.with_suffix(".draft")
    shutil.rmtree(staging, ignore_errors=True)
    return staging
