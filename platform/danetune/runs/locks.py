"""One writer for each run folder: a file lock on a disk, and a lease in an object store."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import FileLock, Timeout

from danetune.errors import InputError, RunError
from danetune.storage import Folder, StorageError

LOCK = ".lock"
LEASE_SECONDS = 10.0

# Raises if this process is no longer the writer. Call it before each write.
Check = Callable[[], None]


def sole_writer(folder: Folder) -> AbstractContextManager[Check]:
    return _file_lock(folder) if folder.local else _lease(folder)


class BusyError(InputError):
    def __init__(self, folder: Folder) -> None:
        super().__init__(f"Another process is writing {folder.location}. Stop it, or wait for it.")


@contextmanager
def _file_lock(folder: Folder) -> Iterator[Check]:
    lock = FileLock(f"{folder.path}/{LOCK}")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise BusyError(folder) from error
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder.location}: {error.strerror}. Choose another --out."
        ) from error
    try:
        yield lambda: None
    finally:
        lock.release()


class _Lease:
    """A file that its holder keeps rewriting.

    It has expired if it stays unchanged for LEASE_SECONDS, so machines' clocks need not agree.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder, self._holder = folder, uuid.uuid4().hex.encode()
        self._renewed, self._renewing = 0.0, threading.Lock()
        # How long after a renewal the holder may write without reading the lease again.
        self._trusted_seconds = LEASE_SECONDS / 2
        self.lost = False

    def _read(self) -> bytes:
        try:
            return self._folder.read(LOCK)
        except FileNotFoundError:
            return b""

    def _write(self) -> None:
        began = time.monotonic()
        self._folder.write(LOCK, self._holder + f" {began}".encode())
        self._renewed = began

    def acquire(self) -> None:
        """Fischer's protocol, since Arrow has no conditional write: write, wait, and read back."""
        read_at = time.monotonic()
        seen, expires = self._read(), read_at + LEASE_SECONDS
        while seen and time.monotonic() < expires:
            time.sleep(LEASE_SECONDS / 20)
            read_at = time.monotonic()
            if (current := self._read()) and current != seen:
                raise BusyError(self._folder)
            seen = current
        self._write()
        # If two processes found it free at once, the later write wins. Each waits long enough for
        # the other's write to land, if that is prompt. A slow write may replace the lease of a
        # process that has stopped waiting, so its writer waits until that one must have noticed.
        prompt = LEASE_SECONDS / 10
        time.sleep(prompt if time.monotonic() - read_at < prompt else self._trusted_seconds)
        if not self._read().startswith(self._holder):
            raise BusyError(self._folder)

    def renew(self) -> None:
        """One thread at a time: a slow renewal must not write once another has seen the loss."""
        with self._renewing:
            self.lost = self.lost or not self._read().startswith(self._holder)
            if not self.lost:
                self._write()

    def check(self) -> None:
        if time.monotonic() - self._renewed > self._trusted_seconds:
            self.renew()
        if self.lost:
            raise RunError(f"Another process has taken over {self._folder.location}.")


@contextmanager
def _lease(folder: Folder) -> Iterator[Check]:
    lease, released = _Lease(folder), threading.Event()
    lease.acquire()

    def keep_renewing() -> None:
        while not released.wait(LEASE_SECONDS / 5):
            # A transient error is retried at the next renewal. `check` raises a lasting one.
            with suppress(StorageError):
                lease.renew()

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield lease.check
    finally:
        released.set()
        renewer.join()
        if not lease.lost:
            folder.remove(LOCK)
