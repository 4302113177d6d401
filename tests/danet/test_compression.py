import numpy as np
import pytest
import torch
from torch.nn import functional

from danet.oracle import SHORTCUTS, small_network
from danetune.danet.compression import compress


def trained_network(shortcut):
    """Its inputs are off centre, so that a wrong running mean or variance would show."""
    network = small_network(shortcut=shortcut, shortcut_dropout=0.1, head_dropout=0.1).float()
    x = 1 + 2 * torch.randn(60, 7)
    for _ in range(20):
        network.zero_grad()
        functional.cross_entropy(network(x), (x[:, 0] > x[:, 1]).long()).backward()
        for parameter in network.parameters():
            parameter.data -= 0.2 * parameter.grad
    return network


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_the_compressed_network_predicts_as_the_trained_one(shortcut):
    network = trained_network(shortcut)
    compressed, x = compress(network), 1 + 2 * torch.randn(600, 7)
    expected = network.eval()(x).detach().numpy()
    assert expected.std(axis=0).min() > 0.01
    np.testing.assert_allclose(compressed(x.numpy()), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("training", [True, False])
def test_compressing_leaves_the_network_as_it_was(training):
    network = small_network().float().train(training)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    for tensor in compress(network).tensors.values():
        tensor.fill(0)  # Reaches the network if the two share memory.
    assert all(module.training == training for module in network.modules())
    torch.testing.assert_close(dict(network.state_dict()), before, rtol=0, atol=0)


def test_an_input_that_a_mask_drops_has_weights_of_exactly_zero():
    network = small_network()
    dropped = (network.banks["entry"].masks()[0] == 0).numpy()
    assert dropped.any()
    unread = (compress(network).tensors["entry.0.weight"] == 0).all(axis=(0, 2))
    np.testing.assert_array_equal(unread, dropped)
