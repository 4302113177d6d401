"""Locate a table's bytes: a file, a folder or a glob on any file system, compressed or not."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any

from pyarrow import fs

from danetune.errors import InputError
from danetune.storage import open_uri
from danetune.tables.readers.limits import check_unpacked
from danetune.tables.readers.source import translating_read_errors

MAGIC_BYTES = 64
ZIP = b"PK\x03\x04"
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_WILDCARD = re.compile(r"[*?\[]")


class TableNotFoundError(InputError):
    """Nothing is at a table's location."""


@dataclass(frozen=True)
class File:
    """`folders` lie between the folder that the user named and the file."""

    system: fs.FileSystem
    path: str
    size: int
    folders: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "/".join([*self.folders, PurePosixPath(self.path).name])

    def open(self) -> Any:
        return self.system.open_input_file(self.path)

    def magic(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(MAGIC_BYTES))

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The content, decompressed if it is gzip, bzip2, xz or zip."""
        magic = self.magic()
        unpack = next((call for key, call in _UNPACKERS.items() if magic.startswith(key)), None)
        if magic.startswith(ZIP):
            unpack = self._only_member
        with self.open() as raw, unpack(raw) if unpack else raw as stream:
            yield stream

    def members(self) -> list[zipfile.ZipInfo]:
        """The files in a zip archive, without hidden files and __MACOSX."""
        with (
            translating_read_errors(self.name, RuntimeError),
            self.open() as raw,
            zipfile.ZipFile(raw) as archive,
        ):
            return [
                member
                for member in archive.infolist()
                if not re.search(r"(^|/)(\.[^/]*|__MACOSX/.*|)$", member.filename)
            ]

    def _only_member(self, raw: IO[bytes]) -> IO[bytes]:
        members = self.members()
        if len(members) != 1:
            names = ", ".join(repr(member.filename) for member in members[:5])
            raise InputError(
                f"{self.name} holds {len(members)} files ({names}), not one table. "
                "Unpack it and name the one to read."
            )
        check_unpacked(self.name, self.size, members[0].file_size)
        with translating_read_errors(
            self.name, RuntimeError
        ):  # a password, or a method that Python lacks
            return zipfile.ZipFile(raw).open(members[0].filename)


def find_files(location: str) -> tuple[str, list[File]]:
    """A name for messages, and the files that a path, a glob or a URI refers to."""
    if "://" in location:
        system, path = open_uri(location)
    else:
        system, path = fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
    whole = PurePosixPath(path)
    info = system.get_file_info(path)
    if info.type == fs.FileType.File:
        return whole.name, [File(system, path, info.size)]
    if info.type == fs.FileType.Directory:
        files = _matches(system, whole, ("**",))
    elif info.type == fs.FileType.Unknown:
        raise InputError(f"{location} is a pipe or a device. Save the table to a file first.")
    elif _WILDCARD.search(path):
        root = next(parent for parent in whole.parents if _is_folder(system, parent))
        files = _matches(system, root, whole.relative_to(root).parts)
    else:
        raise TableNotFoundError(f"There is no file {location}.")
    if not files:
        raise TableNotFoundError(f"There are no files in {location}.")
    return whole.name, sorted(files, key=_natural_sort_key)


def _is_folder(system: fs.FileSystem, path: PurePosixPath) -> bool:
    """Whether a glob's walk can start here. A real folder's name may hold brackets."""
    wild = _WILDCARD.search(str(path))
    return not wild or bool(system.get_file_info(str(path)).type == fs.FileType.Directory)


def _matches(system: fs.FileSystem, root: PurePosixPath, pattern: tuple[str, ...]) -> list[File]:
    deep = len(pattern) > 1 or "**" in pattern
    files = []
    for info in system.get_file_info(fs.FileSelector(str(root), True, recursive=deep)):
        parts = PurePosixPath(info.path).relative_to(root).parts
        # Spark and Hive leave _SUCCESS, .crc and _temporary beside the data.
        hidden = any(part[0] in "._" and "=" not in part for part in parts)
        if info.is_file and not hidden and _matches_glob(parts, pattern):
            files.append(File(system, info.path, info.size, parts[:-1]))
    return files


def _matches_glob(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return (
            len(pattern) == 1
            or _matches_glob(parts, pattern[1:])
            or _matches_glob(parts[1:], pattern)
        )
    return fnmatchcase(parts[0], pattern[0]) and _matches_glob(parts[1:], pattern[1:])


def _natural_sort_key(file: File) -> list[str | int]:
    """Put part-2 before part-10."""
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d+)", file.path))]
