"""A bundle on disk: `manifest.json`, and the files of its members."""

import hashlib
import json
import math
import os
import warnings
from base64 import b64encode
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, PositiveInt, ValidationError, model_validator

from danetune.bundles.graph_agreement import has_output, output_checksum
from danetune.bundles.output import Output
from danetune.errors import InputError
from danetune.families import all_families
from danetune.families.contract import Files
from danetune.frozen import Frozen
from danetune.metrics import find_metric
from danetune.settings import Value, is_custom
from danetune.storage import Folder
from danetune.tables.schema import Schema
from danetune.tables.target import Target

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
GRAPH = "model.onnx"
BACKGROUND = "background.parquet"
SUMMARIES = "summaries.json.gz"
WRITING = ".writing.json"
# No separator and no leading dot, so that a manifest can name nothing outside its folder.
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Member(Frozen):
    """`files` has each file's SHA-256. The files are in `folder`, or beside the manifest."""

    predictor: str
    weight: FiniteFloat = 1.0
    folder: FileName | None = None
    files: dict[FileName, str]
    params: dict[str, Value] = {}
    facts: dict[str, Any] = {}

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name


class Export(Frozen):
    """The checksum of `model.onnx` and the result of its check, or why there is no such file.

    `output_sha256` is the checksum of the output step that the graph was made with.
    """

    sha256: str | None = None
    output_sha256: str | None = None
    checked_rows: int = 0
    largest_difference: float | None = None
    refused: str | None = None


class Manifest(Frozen):
    """On disk the background rows and the `summaries` are files that a user can inspect or remove.

    `withheld` is why a model that only teaches may not be saved.
    """

    format_version: PositiveInt = FORMAT_VERSION
    features: Schema
    target: Target
    metric: str
    members: tuple[Member, ...] = Field(min_length=1)
    output: Output = Output()
    onnx: Export | None = None
    background_sha256: str | None = None
    summaries_sha256: str | None = None
    summaries: bytes | None = Field(default=None, exclude=True, repr=False)
    withheld: str | None = Field(default=None, exclude=True)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        target, count = self.target, len(self.target.classes)
        suited = {"regression": count == 0, "binary": count == 2, "multiclass": count >= 2}
        positives = (0, 1) if target.task == "binary" else (None,)
        if not suited[target.task] or target.positive not in positives:
            raise ValueError(f"its classes do not suit the task {target.task}")
        if len(set(target.classes)) < count or len(set(map(type, target.classes))) > 1:
            raise ValueError("its classes repeat, or are of several types")
        if not count and (self.output.calibrates or self.output.threshold is not None):
            raise ValueError("a regression has no calibration or threshold")
        if count and self.output.non_negative:
            raise ValueError("non_negative is for a regression")
        ranges, levels = self.output.ranges, len(target.objective.quantiles)
        if levels != (len(ranges.offsets) if ranges else 0) or (count and levels):
            raise ValueError("its ranges do not suit its quantiles")
        if ranges and (ranges.median or 0) >= levels:
            raise ValueError("its median is none of its quantiles")
        if not is_custom(self.metric) and not find_metric(self.metric).suits(target.task):
            raise ValueError(f"the metric {self.metric} does not suit the task {target.task}")
        if len(set(self.features.names())) < len(self.features.columns):
            raise ValueError("two features have one name")
        if not math.isclose(sum(member.weight for member in self.members), 1, abs_tol=1e-6):
            raise ValueError("its members' weights do not add up to 1")
        return self

    def to_json(self) -> bytes:
        """The content of `manifest.json`."""
        return self.model_dump_json(indent=1, exclude={"features": {"background"}}).encode()

    def paths(self) -> set[str]:
        """Every file of the bundle."""
        optional = {
            GRAPH: self.onnx and self.onnx.sha256,
            BACKGROUND: self.background_sha256,
            SUMMARIES: self.summaries_sha256,
        }
        members = (member.path(name) for member in self.members for name in member.files)
        return {MANIFEST, *members, *(name for name, sha256 in optional.items() if sha256)}


# A manifest, and the files of each of its members.
Bundle = tuple[Manifest, list[Files]]


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checksums(files: Files) -> dict[str, str]:
    return {name: checksum(content) for name, content in files.items()}


def by_member(manifest: Manifest, files: Files) -> Bundle:
    """Group a bundle's files, given by path, by member."""
    return manifest, [{name: files[m.path(name)] for name in m.files} for m in manifest.members]


def read_versioned(folder: Folder, name: str, newest: int) -> dict[str, Any]:
    """A JSON file's keys, once its format version is known to be one that can be read."""
    try:
        keys: dict[str, Any] = json.loads(folder.read(name))
        newer = keys["format_version"] > newest
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(folder, f"{name} cannot be read") from error
    if newer:
        raise InputError(
            f"{folder.location} has format version {keys['format_version']}, and this danetune "
            f"reads up to {newest}. Upgrade danetune."
        )
    return keys


def read_manifest(folder: Folder) -> Manifest:
    _require_inside(folder, MANIFEST)
    return _validated(folder, read_versioned(folder, MANIFEST, FORMAT_VERSION))


def read_bundle(folder: Folder) -> Bundle:
    """The manifest, and each member's files, checked."""
    manifest = read_manifest(folder)
    if unknown := {member.predictor for member in manifest.members} - all_families().keys():
        raise InputError(
            f"{folder.location} needs the predictor {min(unknown)!r}, which this danetune does "
            "not have. If a newer one wrote it, upgrade danetune."
        )
    files: list[Files] = [
        {
            name: _read(folder, member.path(name), expected_sha256)
            for name, expected_sha256 in member.files.items()
        }
        for member in manifest.members
    ]
    # Prediction needs none of these three files, so they may be absent, but not corrupt.
    if manifest.onnx and manifest.onnx.sha256 and folder.has(GRAPH):
        graph = _read(folder, GRAPH, manifest.onnx.sha256)
        _require_agreement(folder, manifest, manifest.onnx.output_sha256, graph)
    if manifest.background_sha256 and folder.has(BACKGROUND):
        rows = b64encode(_read(folder, BACKGROUND, manifest.background_sha256)).decode()
        features = manifest.features.model_copy(update={"background": rows})
        manifest = manifest.model_copy(update={"features": features})
    return manifest.model_copy(update={"summaries": _read_summaries(folder, manifest)}), files


def _read_summaries(folder: Folder, manifest: Manifest) -> bytes | None:
    if not (manifest.summaries_sha256 and folder.has(SUMMARIES)):
        return None
    try:
        return _read(folder, SUMMARIES, manifest.summaries_sha256)
    except InputError:
        # An ensemble stays whole while the next one is written, but for these.
        if folder.has(WRITING):
            return None
        raise


def is_edited(manifest: Manifest) -> bool:
    """Whether its output step is known to differ from the one that `model.onnx` was made with."""
    made_with = manifest.onnx.output_sha256 if manifest.onnx else None
    return made_with not in (None, output_checksum(manifest.output, manifest.target))


def _require_agreement(
    folder: Folder, manifest: Manifest, output_sha256: str | None, graph: bytes
) -> None:
    """A bundle of format 1 must still predict as it did, so it gets a warning and no error."""
    message = (
        f"The threshold, calibration or classes in {MANIFEST} of {folder.location} were edited, "
        f"and {GRAPH} still has the old ones, so the two predict differently. Undo the edit, or "
        f"delete {GRAPH}."
    )
    if output_sha256:
        if is_edited(manifest):
            raise InputError(message)
    elif manifest.target.classes and not has_output(graph, manifest.output, manifest.target):
        warnings.warn(message, stacklevel=3)


def _validated(folder: Folder, keys: dict[str, Any]) -> Manifest:
    try:
        return Manifest.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        fault = first["msg"].removeprefix("Value error, ").rstrip(".")
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), fault]))
        raise damaged(folder, f"{MANIFEST} is not a bundle's manifest ({cause})") from error


def _read(folder: Folder, path: str, expected_sha256: str) -> bytes:
    _require_inside(folder, path)
    content = folder.read(path)
    if checksum(content) != expected_sha256:
        raise damaged(folder, f"{path} is not the file that was saved")
    return content


def _require_inside(folder: Folder, path: str) -> None:
    """A link may stay within the folder, as those of a mounted Kubernetes volume do."""
    if folder.local:
        root = Path(os.path.realpath(folder.path))
        if not Path(os.path.realpath(root / path)).is_relative_to(root):
            raise damaged(folder, f"{path} is a link to a place outside it. Copy the file itself")
    if not folder.has(path):
        raise damaged(folder, f"{path} is missing")


def damaged(folder: Folder, how: str) -> InputError:
    return InputError(f"{folder.location} is damaged: {how}.")
