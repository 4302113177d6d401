import copy

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from danet.oracle import SHORTCUTS, Oracle, small_network
from danetune.danet.ghost import PASS_ROWS, passes

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def assert_trains_as_the_oracle(network, rows, cuts=(slice(None),), device="cpu"):
    """Outputs, every gradient and the running statistics, after one batch taken in `cuts`."""
    oracle = Oracle(network)
    x = (1 + torch.randn(rows, network.architecture.inputs).double()).requires_grad_()
    y = torch.randn(rows, network.architecture.outputs).double()
    expected = oracle(x)
    functional.mse_loss(expected, y).backward()

    network.to(device)
    ours = x.detach().to(device).requires_grad_()
    for cut in cuts:
        outputs = network(ours[cut])
        assert_close(outputs.cpu(), expected[cut])
        (functional.mse_loss(outputs.cpu(), y[cut]) * len(outputs) / rows).backward()
    network.cpu()

    tight = {"rtol": 1e-6, "atol": 1e-10}
    assert_close(ours.grad.cpu(), x.grad, **tight)
    for name, parameter in network.named_parameters():
        assert parameter.grad.any(), name
        assert_close(parameter.grad, oracle.tensors[name].grad, **tight)
    assert_close(dict(network.state_dict()), oracle.tensors, **tight)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("rows", [3, 8, 9, 24, 25, 29])
def test_training_follows_the_equations(shortcut, rows):
    assert_trains_as_the_oracle(small_network(shortcut=shortcut), rows)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("sizes", [{"depth": 2, "width": 1, "outputs": 1}, {"inputs": 5}])
def test_one_block_and_inputs_as_many_as_features(shortcut, sizes):
    assert_trains_as_the_oracle(small_network(shortcut=shortcut, **sizes), 20)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("remainder", [0, 1, 37])
def test_accumulated_passes_equal_the_whole_batch(shortcut, remainder):
    rows, ghost_batch = 2 * PASS_ROWS + remainder, PASS_ROWS // 2
    cuts = passes(rows, ghost_batch)
    assert len(cuts) > 1
    network = small_network(shortcut=shortcut, ghost_batch=ghost_batch)
    assert_trains_as_the_oracle(network, rows, cuts)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_evaluation_follows_the_equations_and_changes_nothing(shortcut):
    network = small_network(shortcut=shortcut, shortcut_dropout=0.5, head_dropout=0.5).eval()
    oracle, x = Oracle(network), torch.randn(21, 7).double()
    assert_close(network(x), oracle(x))
    assert_close(network(x[:1]), oracle(x)[:1])
    assert_close(dict(network.state_dict()), oracle.tensors)


@pytest.mark.parametrize(
    ("changes", "random"),
    [
        ({}, False),
        ({"head_dropout": 0.5}, True),
        ({"shortcut_dropout": 0.5}, True),
        ({"shortcut_dropout": 0.5, "shortcut": "none"}, False),
    ],
)
def test_dropout_is_on_the_shortcut_and_the_head_alone(changes, random):
    network, x = small_network(**changes), torch.randn(16, 7).double()
    assert torch.equal(network(x), network(x)) != random


@pytest.mark.parametrize("logit", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("bank", range(4))
def test_a_diverged_mask_gives_nan_outputs(logit, training, bank):
    network = small_network().train(training)
    network.mask_parameters()[bank].data[0, 0, 0] = logit
    assert network(torch.randn(16, 7).double()).isnan().all()


def test_a_constant_column_keeps_gradients_finite():
    network = small_network(inputs=1).float()
    network(torch.full((16, 1), 7.0)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_training_refuses_one_row():
    with pytest.raises(ValueError, match="at least 2 rows"):
        small_network()(torch.randn(1, 7).double())


def test_mask_parameters_are_all_the_logits():
    network = small_network()
    logits = [p for name, p in network.named_parameters() if name.endswith("mask_logits")]
    assert list(map(id, network.mask_parameters())) == list(map(id, logits))


def test_a_copy_runs_on_its_own_tensors():
    network, x = small_network().eval(), torch.randn(4, 7).double()
    twin, expected = copy.deepcopy(network), network(x)
    network.banks["widen"].weight.data.zero_()
    assert_close(twin(x), expected)


def test_a_step_reads_no_value_on_the_host():
    # Tensors on the meta device have no values, so any read, or a stray CPU tensor, raises.
    network = small_network(shortcut_dropout=0.1).float().to("meta")
    x = torch.empty(29, 7, device="meta", requires_grad=True)
    network(x).sum().backward()
    assert x.grad.shape == x.shape


@pytest.mark.gpu
@NO_GPU
@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_training_on_a_gpu_follows_the_equations(shortcut):
    assert_trains_as_the_oracle(small_network(shortcut=shortcut), 29, device="cuda")
