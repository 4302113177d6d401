import pytest

from danetune.danet.compression import compress
from danetune.danet.cost import layer_operations, operations, pruned_operations
from support.danet_oracle import small_network


def test_a_layer_of_32_to_32_has_the_documented_counts():
    products, gates_and_sum = 20_160, 608
    assert layer_operations(32, 32, 5, compressed=False) == 160 + products + 1_280 + gates_and_sum
    assert layer_operations(32, 32, 5, compressed=True) == products + 320 + gates_and_sum


@pytest.mark.parametrize("spread", [0.01, 3.0], ids=["all alive", "sparse"])
@pytest.mark.parametrize(
    ("shortcut", "joining"), [("raw", 3), ("residual", 3), ("dense", 7), ("none", 0)]
)
def test_counts_agree_with_the_tensors_of_a_real_network(shortcut, joining, spread):
    network = small_network(spread=spread, shortcut=shortcut)
    architecture, compressed = network.architecture, compress(network)
    tensors = compressed.tensors()
    products = sum(2 * tensor.size for name, tensor in tensors.items() if name.endswith("weight"))
    gates = [layer.bias[..., 1] for layer in compressed.layers]
    gates_and_sums = sum(3 * gate.size + gate[1:].size for gate in gates)
    after = products + gates_and_sums + joining * architecture.features + 256 + 512
    assert pruned_operations(compressed) == after

    folded = operations(architecture, compressed=True)
    assert after < folded if spread > 1 else after == folded
    masks, norms = len(network.stack.mask_logits), 3 * len(network.stack.bias)
    assert operations(architecture, compressed=False) == folded + masks + norms
