"""NODE against its paper's equations, written out one tree and one leaf at a time."""

import pytest
import torch
from entmax import entmax15

from danetune.families.neural.sizes import Shape
from danetune.families.node import Forest, NODEParams
from danetune.families.node.entmax import entmax, entmoid
from danetune.families.node.network import NODE, Trees


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def assert_same_function(ours, theirs, x):
    pulled = torch.randn_like(x.requires_grad_())
    results = [(y := f(x), *torch.autograd.grad(y, x, pulled)) for f in (ours, theirs)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("choices", [1, 2, 11, 3000])
@pytest.mark.parametrize("spread", [0, 0.3, 3, 100])
def test_entmax_is_that_of_its_authors(choices, spread):
    logits = spread * torch.randn(choices, 20)
    assert_same_function(entmax, lambda x: entmax15(x, dim=0), logits)


def test_entmax_keeps_exact_zeros_while_other_columns_converge():
    logits = 3 * torch.randn(3000, 200)
    far_below_the_support = logits < logits.amax(0) - 3
    assert not entmax(logits)[far_below_the_support].any()


def literal_gate(t):
    return entmax15(torch.stack([t, torch.zeros_like(t)]), dim=0)[0]


def test_a_gate_is_the_entmax_of_two_classes():
    assert_same_function(entmoid, literal_gate, torch.linspace(-3, 3, 50))


def literal_splits(layer, x):
    """x: [rows, inputs]. (f(x) - b) / tau, as [rows, depth, trees]."""
    chosen = x @ entmax15(layer.logits, dim=0)
    splits = (chosen - layer.thresholds.T) / layer.log_temperatures.T.exp()
    return splits.view(len(x), layer.forest.depth, layer.forest.trees)


def literal_trees(layer, x):
    """[rows, trees, outputs]: every response, times the product of the gates on its path."""
    gates, depth = literal_gate(literal_splits(layer, x)), layer.forest.depth
    total = 0
    for leaf in range(2**depth):
        path = [gates[:, i] if leaf >> i & 1 else 1 - gates[:, i] for i in range(depth)]
        total = total + torch.stack(path).prod(0)[:, :, None] * layer.responses[:, :, leaf]
    return total


@pytest.mark.parametrize(("depth", "outputs", "far"), [(1, 1, 0), (4, 2, 1), (6, 1, 2), (4, 26, 0)])
def test_a_tree_weights_its_responses_by_the_outer_product_of_its_gates(depth, outputs, far):
    layer, x = Trees(Forest(5, 3, depth, outputs)), torch.randn(9, 5)
    assert layer.forest.far_splits == far
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    torch.testing.assert_close(layer(x.T).permute(2, 0, 1), literal_trees(layer, x))


@pytest.fixture
def started():
    network = NODE(NODEParams(layers=3, trees=6, depth=3, extra_outputs=1), Shape(4, 2))
    with torch.no_grad():
        network.start(x := torch.randn(50, 4))
    return network, x


def literal_layers(network, x):
    """Each layer, with its inputs and its trees' outputs."""
    for layer in network.layers:
        yield layer, x, (outputs := literal_trees(layer, x))
        x = torch.cat([x, outputs.flatten(1)], 1)


def test_layers_see_all_earlier_trees_and_the_output_is_the_mean_of_all(started):
    network, x = started
    trees = torch.cat([outputs[:, :, :2] for *_, outputs in literal_layers(network, x)], 1)
    torch.testing.assert_close(network(x), trees.mean(1), atol=1e-4, rtol=1e-4)


def test_thresholds_start_at_rows_and_temperatures_just_span_them(started):
    for layer, x, _ in literal_layers(*started):
        distances = literal_splits(layer, x).abs()
        assert distances.amin(0).max() < 1e-3
        assert (distances.amax(0) - 1).abs().max() < 1e-3


def test_predictions_follow_the_weights_after_more_training(started):
    network, x = started
    before = network.eval()(x)
    torch.nn.init.normal_(network.train().layers[0].logits)
    after = network(x)
    assert not torch.allclose(before, after)
    torch.testing.assert_close(network.eval()(x), after)


def test_features_that_no_split_chooses_are_counted():
    network = NODE(NODEParams(trees=2, depth=3), Shape(4, 1))
    network.layers[0].logits.data[0] = 10
    assert network.zero_weights() == 2 * 3 * 3
