"""The network's ONNX graph, against the compressed network that it is built from."""

from typing import get_args

import numpy as np
import pytest
import torch

from danetune.bundles.onnx_file import run, serialise
from danetune.danet.architecture import Architecture
from danetune.danet.compression import compress
from danetune.danet.graph import network_graph
from danetune.danet.inference import Runner
from danetune.danet.network import DANet
from danetune.features.graph import Graph, concatenate
from danetune.settings import Shortcut


@pytest.mark.parametrize("shortcut", get_args(Shortcut))
def test_the_graph_is_the_pruned_network_with_one_product_for_the_raw_features(shortcut):
    torch.manual_seed(0)
    sizes = {"inputs": 30, "outputs": 3, "depth": 6, "width": 2, "hidden": 8, "features": 12}
    network = DANet(Architecture(**sizes, shortcut=shortcut, weight_deviation=1))
    with torch.no_grad():
        network.stack.mask_logits.normal_(std=2)
        network.stack.bias.normal_()
    compressed, graph = compress(network), Graph()
    assert len(compressed.layers[0].units) < sizes["hidden"]
    x = torch.randn(20, len(compressed.reads)).numpy()
    columns = {f"x{place}": x[:, [place]] for place in range(x.shape[1])}
    raw = concatenate([graph.input(name, np.float32) for name in columns])
    (found,) = run(serialise(graph, {"y": (network_graph(compressed, raw), [3])}), columns)
    np.testing.assert_allclose(found, Runner(compressed)(x), atol=1e-5)
    assert [node.operator for node in graph.nodes if raw.number in node.inputs] == ["Gemm"]
