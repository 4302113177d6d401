import numpy as np
import pytest
import torch
from torch.nn import functional

from danetune.danet.blocks import RAW, wiring
from danetune.danet.compression import compress
from danetune.danet.inference import Runner
from support.danet_oracle import SHORTCUTS, Oracle, assert_near, small_network

SPARSE = {"spread": 3.0, "inputs": 30, "hidden": 12, "features": 20, "width": 2}


def served(compressed, x):
    return torch.from_numpy(Runner(compressed)(x.numpy()[:, compressed.reads]))


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_the_compressed_network_predicts_as_the_trained_one(shortcut):
    # Its inputs are off centre, so that a wrong running mean or variance would show.
    network = small_network(shortcut=shortcut, shortcut_dropout=0.1, head_dropout=0.1).float()
    x = 1 + 2 * torch.randn(660, 7)
    for _ in range(20):
        network.zero_grad()
        functional.cross_entropy(network(x[:60]), (x[:60, 0] > x[:60, 1]).long()).backward()
        for parameter in network.parameters():
            parameter.data -= 0.2 * parameter.grad
    expected = Oracle(network.eval())(x[60:].double()).detach()
    assert expected.std(0).min() > 0.01
    np.testing.assert_allclose(served(compress(network), x[60:]), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_pruning_is_exact_and_leaves_nothing_that_is_unread(shortcut):
    network, x = small_network(shortcut=shortcut, **SPARSE).eval(), torch.randn(50, 30)
    compressed, wired = compress(network), wiring(network.architecture)
    assert_near(served(compressed, x), Oracle(network)(x.double()))
    assert len(compressed.reads) < 30
    assert len(compressed.layers[0].units) < 12

    read = {place: set(range(20)) for place in wired.features}
    for wire, layer in zip(wired.layers, compressed.layers, strict=True):
        assert layer.weight.all()
        for source in wire.sources:
            read.setdefault(source, set()).update(layer.live.tolist())
    assert read.pop(RAW) == set(range(len(compressed.reads)))
    assert read == {place: set(layer.units) for place, layer in enumerate(compressed.layers)}


@pytest.mark.parametrize("training", [True, False])
def test_compressing_leaves_the_network_as_it_was(training):
    network = small_network().float().train(training)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    for tensor in compress(network).tensors().values():
        tensor.fill(0)  # Reaches the network if the two share memory.
    assert all(module.training == training for module in network.modules())
    torch.testing.assert_close(dict(network.state_dict()), before, rtol=0, atol=0)
