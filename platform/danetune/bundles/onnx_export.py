"""Give a bundle its `model.onnx`, if its families have a graph and that graph agrees with it."""

import warnings
from pathlib import Path

import numpy as np

from danetune.bundles.graph_agreement import output_checksum
from danetune.bundles.manifest import GRAPH, Export, Manifest, by_member, checksum
from danetune.bundles.onnx_check_inputs import ROWS, make_check_inputs
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.bundles.writing import require_room, write_bundle
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Files
from danetune.features.graph import OnnxExportError
from danetune.installation import require_full_package
from danetune.settings import ReadOptions
from danetune.storage import Folder

# On |difference| for a probability, and on |difference| / (|value - mean| + deviation) for a value,
# with the target's mean and standard deviation.
_TOLERANCE = 1e-3


def save_bundle(folder: Folder, manifest: Manifest, files: Files) -> Manifest:
    """Write a whole bundle from its members' files, by path. Returns the manifest as written."""
    if manifest.withheld:
        raise InputError(manifest.withheld)
    require_room(folder)
    # A bundle that was read names these two files, whether or not it still had them.
    manifest = manifest.model_copy(update={"onnx": None, "background_sha256": None})
    manifest, files = with_graph(manifest, files)
    write_bundle(folder, manifest, files)
    return manifest


def save_or_warn(path: str | Path, manifest: Manifest, files: Files) -> None:
    """For a `save` method. Its caller is warned if a graph was refused."""
    export = save_bundle(Folder.at(path), manifest, files).onnx
    if export and export.refused:
        warnings.warn(f"{path} has no {GRAPH}: {export.refused}", stacklevel=3)


def with_graph(manifest: Manifest, files: Files) -> tuple[Manifest, Files]:
    """The bundle with a checked graph among its files, or with the reason why there is none."""
    graphs = [find_family(member.predictor).graph for member in manifest.members]
    if not all(graphs):
        return manifest, files
    require_full_package(f"Writing {GRAPH}")
    # Importing onnx takes longer than many a prediction.
    from danetune.bundles.graph import bundle_graph
    from danetune.bundles.onnx_file import run

    member_files = by_member(manifest, files)[1]
    scorer = Scorer(_without_rescaling(manifest), member_files, threads=1)
    table, inputs = make_check_inputs(manifest.features, scorer.encoders)
    expected = scorer.predict_table(table, ReadOptions(), PredictionWarnings())
    try:
        graph = bundle_graph(manifest, list(zip(filter(None, graphs), member_files, strict=True)))
        difference = _compare(scorer, expected, run(graph, inputs))
    except OnnxExportError as error:
        return manifest.model_copy(update={"onnx": Export(refused=f"{error}.")}), files
    export = Export(
        sha256=checksum(graph),
        output_sha256=output_checksum(manifest.output, manifest.target),
        checked_rows=ROWS,
        largest_difference=difference,
    )
    return manifest.model_copy(update={"onnx": export}), {**files, GRAPH: graph}


def _without_rescaling(manifest: Manifest) -> Manifest:
    """A graph sees no percent sign and can give no notice, so it takes each number as it is."""
    columns = tuple(c.model_copy(update={"sizes": None}) for c in manifest.features.columns)
    features = manifest.features.model_copy(update={"columns": columns})
    return manifest.model_copy(update={"features": features})


def _compare(scorer: Scorer, expected: np.ndarray, outputs: list[np.ndarray]) -> float:
    """The largest difference between graph and bundle. Raises if it exceeds the tolerance."""
    manifest, encoder, actual = scorer.manifest, scorer.encoders[0], outputs[-1]
    if manifest.target.objective.quantiles:
        actual = np.column_stack(outputs)
    differences = np.abs(actual - expected)
    if not manifest.target.classes:
        differences /= np.abs(expected - encoder.target_centre) + encoder.target_spread
    if not (difference := float(differences.max())) <= _TOLERANCE:
        raise OnnxExportError(f"on synthetic rows it differs from the bundle by {difference:.3g}")
    # Checked on the graph's own probabilities, since rounding may move a row across a threshold.
    if outputs[0].tolist() != manifest.output.choose(actual, manifest.target).to_pylist():
        raise OnnxExportError("on synthetic rows it predicts other classes than the bundle")
    return difference
