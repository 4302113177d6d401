"""A folder on local disk or in an object store, whose files are written atomically."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pyarrow as pa
from pyarrow import fs

from danetune.credentials import is_redacted, redact
from danetune.errors import InputError, RunError

# An object there appears only once it is whole. On Azure and HDFS, Arrow empties a file on opening.
_ATOMIC_STORES = ("s3", "gs", "gcs")


def open_uri(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system of a URI, and the path in it."""
    if is_redacted(uri):
        raise InputError(
            f"The credentials in {uri} are never stored or shown, so give that URI in full. To "
            "resume a run that read it, repeat the run's first command with --resume."
        )
    try:
        system, path = fs.FileSystem.from_uri(uri)
    except (OSError, ValueError, pa.ArrowException) as error:
        # Arrow's error may quote the URI, so it is kept out of the traceback.
        raise InputError(f"Cannot open {uri}: {error}") from None
    return system, path


@dataclass(frozen=True)
class Folder:
    """`uri` is the folder as the user would write it, and `path` as `system` does.

    `path` has forward slashes on Windows too.
    """

    uri: str = field(repr=False)
    system: fs.FileSystem
    path: str

    @classmethod
    def at(cls, location: str | Path) -> Self:
        location = str(location)
        if "://" not in location:
            path = Path(location).expanduser().absolute().as_posix()
            return cls(location, fs.LocalFileSystem(), path)
        system, path = open_uri(location)
        return cls(location, system, path.rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        base, mark, query = self.uri.partition("?") if not self.local else (self.uri, "", "")
        return Folder(f"{base.rstrip('/')}/{name}{mark}{query}", self.system, f"{self.path}/{name}")

    @property
    def location(self) -> str:
        """The folder as it is shown, without credentials."""
        return redact(self.uri)

    @property
    def local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    @property
    def parent(self) -> "Folder":
        above = posixpath.dirname(self.path)
        location = above if self.local else f"{self.location.partition('://')[0]}://{above}"
        return Folder(location, self.system, above)

    def has(self, name: str) -> bool:
        with self._translating_errors("read", name):
            return bool(self.system.get_file_info(f"{self.path}/{name}").is_file)

    def names(self) -> list[str]:
        with self._translating_errors("list", "the files"):
            entries = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(info.base_name for info in entries)

    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError for a file that is not there."""
        path = f"{self.path}/{name}"
        with self._translating_errors("read", name), self.system.open_input_file(path) as file:
            return bytes(file.read())

    def require_atomic_writes(self) -> None:
        scheme, mark, _ = self.uri.partition("://")
        if mark and not self.local and scheme not in _ATOMIC_STORES:
            raise InputError(
                f"Cannot write to {self.location}: a crash would leave empty files on {scheme}://. "
                "Write to a disk or to s3://, and copy the folder afterwards."
            )

    def write(self, name: str, content: bytes, *, concurrent: bool = False) -> None:
        """Write atomically: an object store does so itself, and a disk needs a rename.

        `concurrent` is for a process other than the folder's one writer, which needs a temporary
        file of its own.
        """
        self.require_atomic_writes()
        path = f"{self.path}/{name}"
        with self._translating_errors("write", name):
            if not self.local:
                with self.system.open_output_stream(path, compression=None) as stream:
                    stream.write(content)
                return
            suffix = f".{os.getpid()}" if concurrent else ""
            temporary = Path(path).with_name(f".{Path(path).name}{suffix}.draft")
            temporary.parent.mkdir(parents=True, exist_ok=True)
            try:
                with temporary.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""
        path = f"{self.path}/{name}"
        with self._translating_errors("remove", name), suppress(FileNotFoundError):
            kind = self.system.get_file_info(path).type
            if kind == fs.FileType.File:
                self.system.delete_file(path)
            elif kind != fs.FileType.NotFound:
                self.system.delete_dir(path)

    @contextmanager
    def _translating_errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if verb == "read" and isinstance(error, FileNotFoundError):
                raise
            cause = str(error.strerror or error).rstrip(".")
            raise StorageError(f"Cannot {verb} {name} in {self.location}: {cause}.") from error


class StorageError(RunError):
    """A failure of the disk or the store, such as a full disk. Existing files are intact."""
