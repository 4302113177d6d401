"""Write and remove bundles, in folders that may also hold the user's own files.

A file is danetune's if the folder's manifest lists it, or if `.writing.json` does. That list is
saved before a write and removed after it, so the next write can clean up after a crash.
"""

import posixpath
import warnings
from base64 import b64decode
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from danetune.bundles.manifest import (
    BACKGROUND,
    GRAPH,
    MANIFEST,
    SUMMARIES,
    WRITING,
    Manifest,
    checksum,
    read_manifest,
)
from danetune.errors import InputError
from danetune.storage import Folder

# As in a manifest, no path can lead outside the folder.
_PATHS = TypeAdapter(list[Annotated[str, Field(pattern=r"^(\w[\w.-]*/)?\w[\w.-]*$")]])


def own_paths(folder: Folder) -> set[str]:
    """The files that danetune wrote or began to write here. Some may be gone."""
    paths: set[str] = set()
    with suppress(InputError):
        paths |= read_manifest(folder).paths()
    if folder.has(WRITING):
        with suppress(ValidationError):
            paths.update(_PATHS.validate_json(folder.read(WRITING)))
    return paths


def require_room(folder: Folder) -> None:
    """Refuse a folder that is in use for something other than a bundle."""
    folder.require_atomic_writes()
    if folder.local and Path(folder.path).is_file():
        raise InputError(f"{folder.location} is a file. Name a new or empty folder.")
    if (names := set(folder.names()) - {_draft(WRITING)}) and not own_paths(folder):
        raise InputError(
            f"{folder.location} holds {min(names)}, which is not part of a bundle. "
            "Name a new or empty folder."
        )


def write_bundle(
    folder: Folder, manifest: Manifest, files: Mapping[str, bytes], known: Collection[str] = ()
) -> None:
    """`files` is by path, and may leave out a member's folder that is there already.

    `known` has further paths that are danetune's. The manifest goes last, and its checksums expose
    a write cut short.
    """
    if manifest.features.background:
        files = {**files, BACKGROUND: b64decode(manifest.features.background)}
        manifest = manifest.model_copy(update={"background_sha256": checksum(files[BACKGROUND])})
    if manifest.summaries:
        files = {**files, SUMMARIES: manifest.summaries}
    sha256 = checksum(manifest.summaries) if manifest.summaries else None
    manifest = manifest.model_copy(update={"summaries_sha256": sha256})
    earlier = {*own_paths(folder), *known}
    # `model.onnx` is used without the manifest, so an old one must not outlive its model's files.
    if GRAPH in earlier:
        _remove_files(folder, [GRAPH])
    for path in sorted(files.keys() - earlier):
        if folder.has(path) and (found := folder.read(path)) != files[path]:
            _set_aside(folder, path, found)
    folder.write(WRITING, _PATHS.dump_json(sorted({*earlier, *files, MANIFEST})))
    for path in sorted(files, key=GRAPH.__eq__):
        folder.write(path, files[path])
    folder.write(MANIFEST, manifest.to_json())
    _remove_files(folder, earlier - manifest.paths() - files.keys())
    folder.remove(WRITING)


def remove_bundle(parent: Folder, name: str, known: Collection[str] = ()) -> bool:
    """Remove a bundle's files, and its folder if that leaves it empty. False if there were none."""
    folder = parent / name
    if parent.has(name):
        return False
    paths = {*own_paths(folder), *known}
    # The two lists go last, so that a removal that is cut short can be finished.
    for some in (paths & {GRAPH}, paths - {MANIFEST}, paths & {MANIFEST}, [WRITING]):
        _remove_files(folder, some)
    if not folder.names():
        parent.remove(name)
    return bool(paths)


def _remove_files(folder: Folder, paths: Collection[str]) -> None:
    """Also their drafts, and the members' folders that are left empty."""
    for path in (*paths, *map(_draft, paths)):
        if folder.has(path):
            folder.remove(path)
    for member in set(map(posixpath.dirname, paths)) - {""}:
        if not folder.has(member) and not (folder / member).names():
            folder.remove(member)


def _draft(path: str) -> str:
    """The temporary file that `Folder.write` leaves if it is killed."""
    above, name = posixpath.split(path)
    return posixpath.join(above, f".{name}.draft")


def _set_aside(folder: Folder, path: str, content: bytes) -> None:
    """Keep, under a free name, someone else's file whose name the bundle needs."""
    free = next(name for n in count(1) if not folder.has(name := f"{path}.{n}"))
    folder.write(free, content)
    folder.remove(path)
    warnings.warn(
        f"The bundle in {folder.location} needs the name {path}, so the file of that name is "
        f"now {free}.",
        stacklevel=3,
    )
