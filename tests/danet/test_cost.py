import pytest

from danet.oracle import small_network
from danetune.danet.compression import compress
from danetune.danet.cost import layer_operations, operations


def test_a_layer_of_32_to_32_has_the_documented_counts():
    products, gates_and_sum = 20_160, 608
    assert layer_operations(32, 32, 5, compressed=False) == 160 + products + 1_280 + gates_and_sum
    assert layer_operations(32, 32, 5, compressed=True) == products + 320 + gates_and_sum


@pytest.mark.parametrize(
    ("shortcut", "joining"), [("raw", 3), ("residual", 3), ("dense", 7), ("none", 0)]
)
def test_counts_agree_with_the_tensors_of_a_real_network(shortcut, joining):
    network = small_network(shortcut=shortcut)
    tensors = compress(network).tensors
    products = sum(2 * tensor.size for name, tensor in tensors.items() if name.endswith("weight"))
    biases = [tensor for tensor in tensors.values() if tensor.ndim == 3]
    gates_and_sums = sum(3 * bias[0].size + bias[0, 1:].size for bias in biases)
    after = products + gates_and_sums + joining * network.architecture.features + 256 + 512
    assert operations(network.architecture, compressed=True) == after

    masks = sum(logits.numel() for logits in network.mask_parameters())
    norms = 3 * sum(bias.size for bias in biases)
    assert operations(network.architecture, compressed=False) == after + masks + norms
