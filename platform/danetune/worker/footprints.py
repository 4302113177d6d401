"""Measure a bundle by writing it and predicting with it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from danetune.bundles.manifest import Manifest, Member, by_member, checksums
from danetune.bundles.output import Output
from danetune.bundles.ranges import Ranges
from danetune.bundles.writing import write_bundle
from danetune.families.contract import Family, Files, Params
from danetune.features.graph import OnnxExportError
from danetune.runs.bounds import Bounds, Footprint, Serving
from danetune.storage import Folder
from danetune.tables.dataset import Dataset, TableInfo
from danetune.worker.latency import latencies, text_lengths

# The difference of two timings is noisy, so a member counts at least this share of its bundle's.
_MIN_MEMBER_SHARE = 0.25


def ready_to_measure(dataset: Dataset) -> Dataset:
    """With what a measurement needs to know of the table's rows."""
    summaries = dataset.summaries.to_bytes() if dataset.summaries else b""
    facts = {"text_lengths": text_lengths(dataset), "summary_bytes": len(summaries)}
    return replace(dataset, info=dataset.info.model_copy(update=facts))


def measure_bundle(table: TableInfo, manifest: Manifest, files: Files, *, timed: bool) -> Footprint:
    """`files` is by path."""
    seconds = latencies(table, by_member(manifest, files))[0] if timed else None
    return Footprint(bytes=_written_bytes(manifest, files), seconds=seconds)


def measure_model(
    table: TableInfo,
    family: Family,
    files: Files,
    params: Params,
    facts: Mapping[str, Any],
    bounds: Bounds,
) -> Serving:
    """Before it is calibrated. What it adds to an ensemble is what a second copy of it adds."""
    member = Member(predictor=family.name, files=checksums(files), params=params, facts=facts)
    single = _manifest(table, member)
    double = _manifest(table, *[member.model_copy(update={"weight": 0.5})] * 2)
    own, listing = sum(map(len, files.values())), _written_bytes(single, {})
    plain, added = own + listing + table.summary_bytes, own + _written_bytes(double, {}) - listing
    alone = part = rest = None
    if bounds.max_latency:
        alone, twice = latencies(table, (single, [files]), (double, [files, files]))
        part = min(max(twice - alone, _MIN_MEMBER_SHARE * alone), alone)
        rest = alone - part
    return Serving(
        alone=Footprint(bytes=plain + len(_graph(family, single, files)), seconds=alone),
        member=Footprint(bytes=added, seconds=part),
        shared=Footprint(bytes=plain - added, seconds=rest),
    )


def _manifest(table: TableInfo, *members: Member) -> Manifest:
    """With an output step that takes as long as a fitted one. The metric is never used."""
    target, output = table.target, Output(scale=0.5)
    if not target.classes:
        offsets = (0.0,) * len(target.objective.quantiles)
        ranges = Ranges(offsets=offsets) if offsets else None
        output = Output(non_negative=target.non_negative, ranges=ranges)
    metric = "log_loss" if target.classes else "rmse"
    return Manifest(
        features=table.features, target=target, metric=metric, members=members, output=output
    )


def _graph(family: Family, manifest: Manifest, files: Files) -> bytes:
    if family.graph:
        # Importing onnx takes a while, and most families have no graph.
        from danetune.bundles.graph import bundle_graph

        with suppress(OnnxExportError):
            return bundle_graph(manifest, [(family.graph, files)])
    return b""


def _written_bytes(manifest: Manifest, files: Files) -> int:
    with TemporaryDirectory() as folder:
        write_bundle(Folder.at(folder), manifest, files)
        return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
