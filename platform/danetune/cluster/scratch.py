"""A short-lived folder for Ray's sockets, Tune's pickles and spilled shards."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "danetune-"
_HELD = "held"
# A socket's whole path may have 103 bytes, and Ray adds 65 to this folder's.
_LONGEST_ROOT = 20


@contextmanager
def scratch_folder() -> Iterator[Path]:
    root = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    if len(os.fsencode(root)) > _LONGEST_ROOT:
        root = Path("/tmp")
    # A killed command could not remove its own, which may hold gigabytes.
    for held in root.glob(f"{_PREFIX}*/{_HELD}"):
        with suppress(OSError), FileLock(held.with_suffix(".lock"), blocking=False):
            shutil.rmtree(held.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=root, ignore_cleanup_errors=True) as name:
        held = Path(name) / _HELD
        with FileLock(held.with_suffix(".lock")):
            held.touch()
            yield Path(name)
