"""A short-lived folder for Ray's sockets, Tune's pickles and spilled shards."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from danetune.cluster.ray_compat import SOCKET_SUFFIX_BYTES

_PREFIX = "danetune-"
# Written once the folder's lock is held, so a folder that is being set up is never removed.
_MARKER = "held"
# A Unix socket's path is limited to 103 bytes, and tempfile adds 8 characters to the prefix.
_MAX_ROOT_BYTES = 103 - SOCKET_SUFFIX_BYTES - len(f"/{_PREFIX}") - 8


@contextmanager
def scratch_folder() -> Iterator[Path]:
    root = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    # On Windows, Ray uses TCP in place of Unix sockets, and there is no /tmp.
    if sys.platform != "win32" and len(os.fsencode(root)) > _MAX_ROOT_BYTES:
        root = Path("/tmp")
    # Remove the folders that killed commands left behind, which may hold gigabytes.
    for marker in root.glob(f"{_PREFIX}*/{_MARKER}"):
        with suppress(OSError):
            # Windows cannot remove the lock's file while it is open.
            with FileLock(marker.with_suffix(".lock"), blocking=False):
                pass
            shutil.rmtree(marker.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=root, ignore_cleanup_errors=True) as name:
        marker = Path(name) / _MARKER
        with FileLock(marker.with_suffix(".lock")):
            marker.touch()
            yield Path(name)
