"""The folded form, which any type but float32 takes, and what it shares with the fused form."""

import copy

import pytest
import torch
from torch.testing import assert_close

from danetune.danet import kernels
from danetune.danet.ghost import FOLDED_PASS_ROWS, passes
from support.danet_oracle import (
    SHORTCUTS,
    Oracle,
    assert_near,
    assert_trains_as_the_oracle,
    small_network,
)
from support.gpus import NEEDS_GPU

BOTH_FORMS = pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32], ids=["folded", "fused"]
)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("rows", [3, 8, 9, 24, 25, 29])
def test_training_follows_the_equations(shortcut, rows):
    assert_trains_as_the_oracle(small_network(shortcut=shortcut), rows)


@BOTH_FORMS
@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("sizes", [{"depth": 2, "width": 1, "outputs": 1}, {"inputs": 5}])
def test_one_block_and_inputs_as_many_as_features(shortcut, sizes, dtype):
    assert_trains_as_the_oracle(small_network(shortcut=shortcut, **sizes).to(dtype), 24)


@pytest.mark.parametrize("remainder", [0, 1, 37])
def test_accumulated_passes_equal_the_whole_batch(remainder, monkeypatch):
    monkeypatch.setenv(kernels.SWITCH, "off")
    rows, ghost_batch = 2 * FOLDED_PASS_ROWS + remainder, FOLDED_PASS_ROWS // 2
    cuts = passes(rows, ghost_batch, threads=1)
    assert len(cuts) > 1
    assert_trains_as_the_oracle(small_network(ghost_batch=ghost_batch), rows, cuts)


@BOTH_FORMS
@pytest.mark.parametrize("shortcut", SHORTCUTS)
@torch.no_grad()
def test_evaluation_follows_the_equations_and_changes_nothing(shortcut, dtype):
    network = small_network(shortcut=shortcut, shortcut_dropout=0.5, head_dropout=0.5)
    network, x = network.to(dtype).eval(), torch.randn(300, 7, dtype=dtype)
    oracle = Oracle(network)
    assert_near(network(x), oracle(x.double()))
    assert_near(network(x[:1]), oracle(x.double())[:1])
    assert_close(dict(network.double().state_dict()), oracle.tensors, rtol=0, atol=0)


@BOTH_FORMS
@pytest.mark.parametrize(
    ("changes", "random"),
    [
        ({}, False),
        ({"head_dropout": 0.5}, True),
        ({"shortcut_dropout": 0.5}, True),
        ({"shortcut_dropout": 0.5, "shortcut": "none"}, False),
    ],
)
def test_dropout_is_on_the_shortcut_and_the_head_alone(changes, random, dtype):
    network, x = small_network(**changes).to(dtype), torch.randn(16, 7, dtype=dtype)
    assert torch.equal(network(x), network(x)) != random


@BOTH_FORMS
@pytest.mark.parametrize("logit", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("role", ["entry", "narrow", "widen", "shortcut"])
@torch.no_grad()
def test_a_diverged_mask_gives_nan_outputs(logit, training, role, dtype):
    network = small_network().to(dtype).train(training)
    network.stack.banks(network.stack.mask_logits, "mask")[role][0, 0, 0] = logit
    assert network(torch.randn(16, 7, dtype=dtype)).isnan().all()


@BOTH_FORMS
@pytest.mark.parametrize("ghosts", [1, 3])
@torch.no_grad()
def test_started_norms_make_evaluation_agree_with_training_at_once(ghosts, dtype):
    network, x = small_network(ghost_batch=500).to(dtype), 1 + torch.randn(500, 7, dtype=dtype)
    trained = network(x)
    assert (network.eval()(x) - trained).abs().max() > 0.05
    network.start_norms(x.repeat(ghosts, 1))
    assert (network.eval()(x) - trained).abs().max() < 0.005


@BOTH_FORMS
def test_a_constant_column_keeps_gradients_finite(dtype):
    network = small_network(inputs=1).to(dtype)
    network(torch.full((16, 1), 7.0, dtype=dtype)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@BOTH_FORMS
def test_training_refuses_one_row(dtype):
    with pytest.raises(ValueError, match="at least 2 rows"):
        small_network().to(dtype)(torch.randn(1, 7, dtype=dtype))


@BOTH_FORMS
@torch.no_grad()
def test_a_copy_runs_on_its_own_tensors(dtype):
    network, x = small_network().to(dtype).eval(), torch.randn(4, 7, dtype=dtype)
    twin, expected = copy.deepcopy(network), network(x)
    network.stack.weight.zero_()
    assert_close(twin(x), expected)


def test_a_step_reads_no_value_on_the_host():
    # Tensors on the meta device have no values, so any read, or a stray CPU tensor, raises.
    network = small_network(shortcut_dropout=0.1).float().to("meta")
    x = torch.empty(29, 7, device="meta", requires_grad=True)
    network(x).sum().backward()
    assert x.grad.shape == x.shape


@pytest.mark.gpu
@NEEDS_GPU
@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_training_on_a_gpu_follows_the_equations(shortcut):
    assert_trains_as_the_oracle(small_network(shortcut=shortcut), 29, device="cuda")
