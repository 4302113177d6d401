"""Give a bundle its `model.onnx`, if its families have a graph and that graph agrees with it."""

import numpy as np

from danetune.bundles.manifest import GRAPH, Export, Manifest, by_member, checksum, write_bundle
from danetune.bundles.onnx_check_inputs import ROWS, probe
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.families import find_family
from danetune.families.contract import Files
from danetune.features.graph import InexpressibleError
from danetune.settings import ReadOptions
from danetune.storage import Folder

# In probability, or as a share of a value's distance from the target's mean plus its deviation.
_TOLERANCE = 1e-3


def save_bundle(folder: Folder, manifest: Manifest, files: Files) -> Manifest:
    """Write a whole bundle from its members' files, by path. Returns the manifest as written."""
    manifest, files = with_graph(manifest, files)
    write_bundle(folder, manifest, files)
    return manifest


def with_graph(manifest: Manifest, files: Files) -> tuple[Manifest, Files]:
    """The bundle with a checked graph among its files, or with the reason why there is none."""
    graphs = [find_family(member.predictor).graph for member in manifest.members]
    if not all(graphs):
        return manifest, files
    # Importing onnx takes longer than many a prediction.
    from danetune.bundles.graph import bundle_graph
    from danetune.bundles.onnx_file import run

    own = by_member(manifest, files)[1]
    scorer = Scorer(manifest, own, threads=1)
    table, inputs = probe(manifest.features, scorer.encoders)
    wanted = scorer.whole(table, ReadOptions(), PredictionWarnings())
    try:
        graph = bundle_graph(manifest, list(zip(filter(None, graphs), own, strict=True)))
        difference = _compare(scorer, wanted, run(graph, inputs))
    except InexpressibleError as error:
        return manifest.model_copy(update={"onnx": Export(refused=f"{error}.")}), files
    export = Export(sha256=checksum(graph), checked_rows=ROWS, largest_difference=difference)
    return manifest.model_copy(update={"onnx": export}), {**files, GRAPH: graph}


def _compare(scorer: Scorer, wanted: np.ndarray, outputs: list[np.ndarray]) -> float:
    """The largest difference of a graph's outputs from what is wanted, if that is only rounding."""
    manifest, encoder, found = scorer.manifest, scorer.encoders[0], outputs[-1]
    differences = np.abs(found - wanted)
    if not manifest.target.classes:
        differences /= np.abs(wanted - encoder.target_centre) + encoder.target_spread
    if not (difference := float(differences.max())) <= _TOLERANCE:
        raise InexpressibleError(f"on made-up rows it differs from the bundle by {difference:.3g}")
    # By its own probabilities, because rounding may put a row on the other side of a threshold.
    if outputs[0].tolist() != manifest.output.choose(found, manifest.target).to_pylist():
        raise InexpressibleError("on made-up rows it chooses other classes than the bundle")
    return difference
