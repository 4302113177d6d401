"""A whole bundle as one graph: its inputs, its members, and its output step."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from danetune.bundles.manifest import Manifest
from danetune.bundles.onnx_file import serialise
from danetune.families.contract import Files, GraphOf
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs


def bundle_graph(manifest: Manifest, members: Sequence[tuple[GraphOf, Files]]) -> bytes:
    graph, target = Graph(), manifest.target
    inputs = Inputs(graph, manifest.features)
    parts = (
        graph_of(files, inputs) * member.weight
        for member, (graph_of, files) in zip(manifest.members, members, strict=True)
    )
    blend = reduce(add, parts)
    if count := len(target.objective.quantiles):
        values = manifest.output.onnx_values(blend)
        if exposure := manifest.features.exposure:
            values = values * inputs.numbers([exposure.name]).above(0.0).astype(np.float64)
        point, quantiles = values.take(np.array(0)), values.between(1, axis=1)
        return serialise(graph, {"prediction": (point, []), "quantiles": (quantiles, [count])})
    if not target.classes:
        return serialise(graph, {"prediction": (manifest.output.onnx_values(blend), [])})
    chosen, calibrated = manifest.output.onnx(blend, target)
    outputs = {"prediction": (chosen, []), "probabilities": (calibrated, [len(target.classes)])}
    return serialise(graph, outputs)
