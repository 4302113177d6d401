"""The kernels, which a float32 network takes on a CPU, against the oracle."""

import numpy as np
import pytest
import torch

from danetune.danet import fused, kernels
from danetune.danet import network as network_module
from danetune.danet.blocks import wiring
from danetune.danet.kernels import head, tiles
from support.danet_oracle import SHORTCUTS, assert_trains_as_the_oracle, ghost_sizes, small_network


@pytest.fixture(autouse=True)
def no_folded_form(monkeypatch):
    monkeypatch.delattr(network_module, "run_folded")


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    """Whatever a kernel reads before it has written shows as NaN."""
    floats = tiles.floats

    def poisoned(*shape):
        (room := floats(*shape)).fill(np.nan)
        return room

    for module in (fused, head, tiles):
        monkeypatch.setattr(module, "floats", poisoned)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(24))
def test_random_shapes_and_ragged_batches_follow_the_equations(seed):
    rng = np.random.default_rng(seed)
    most = {"inputs": 70, "hidden": 40, "features": 70}
    sizes = {name: int(rng.integers(4, bound)) for name, bound in most.items()}
    sizes |= {"depth": 2 * int(rng.integers(1, 4)), "width": int(rng.integers(1, 5))}
    ghost_batch = int(rng.integers(8, 50))
    rows = ghost_batch * int(rng.integers(1, 4)) + [0, 1, ghost_batch - 2][seed % 3]
    spread, shortcut = rng.choice([0.3, 1.0]), SHORTCUTS[seed % 4]
    network = small_network(seed, spread, shortcut=shortcut, ghost_batch=ghost_batch, **sizes)
    assert_trains_as_the_oracle(network.float(), rows)


@pytest.mark.parametrize(("hidden", "features"), [(1, 2), (2, 3), (3, 1)])
def test_layers_smaller_than_any_tile_follow_the_equations(hidden, features):
    network = small_network(inputs=3, hidden=hidden, features=features, ghost_batch=16)
    assert_trains_as_the_oracle(network.float(), 40)


def test_inputs_that_die_and_come_back_follow_the_equations():
    network = small_network(inputs=12, ghost_batch=16).float()
    logits, alive = network.stack.mask_logits.data, []
    first = logits.clone()
    for turn in (first, -first, first):
        logits.copy_(turn)
        alive.append(network.masks()["entry"] > 0)
        assert_trains_as_the_oracle(network, 40)
    assert (alive[0] & ~alive[1] & alive[2]).any()


@pytest.mark.parametrize("shortcut", ["raw", "dense"])
def test_dropout_follows_the_equations_with_factors_of_its_own_for_each_cell(shortcut, monkeypatch):
    network = small_network(shortcut=shortcut, shortcut_dropout=0.25, ghost_batch=64).float()
    draw, drawn, factors = fused.draw_dropout, [], []
    monkeypatch.setattr(
        fused, "draw_dropout", lambda *a: drawn.append((a[0], *draw(*a))) or drawn[0][1:]
    )

    def dropout():
        ((plan, noise, starts),) = drawn
        for wire, layer in zip(wiring(network.architecture).layers, plan.layers, strict=False):
            if wire.role == "shortcut":
                own = zip(starts[:, layer.first_input :][:, :7], ghost_sizes(150, 64), strict=True)
                cells = [noise[start + np.arange(size)[:, None]] for start, size in own]
                factors.append(torch.from_numpy(np.concatenate(cells)))
        return factors

    assert_trains_as_the_oracle(network, 150, dropout=dropout)
    lines = torch.cat(factors, dim=1)
    assert lines.unique().tolist() == pytest.approx([0, 4 / 3])
    assert lines.mean() == pytest.approx(1, abs=0.06)
    assert len(lines.T.unique(dim=0)) == len(lines.T)


def test_the_heads_dropout_follows_the_equations(monkeypatch):
    network = small_network(head_dropout=0.25, ghost_batch=64).float()
    draw, drawn = fused.draw_head_dropout, []
    monkeypatch.setattr(fused, "draw_head_dropout", lambda *a: drawn.append(draw(*a)) or drawn[0])

    def dropout():
        own = zip(drawn[0], ghost_sizes(150, 64), strict=True)
        return [1, 1, 1, torch.from_numpy(np.concatenate([lines.T[:size] for lines, size in own]))]

    assert_trains_as_the_oracle(network, 150, dropout=dropout)
    assert np.unique(drawn[0]).tolist() == pytest.approx([0, 4 / 3])
    assert drawn[0].mean() == pytest.approx(1, abs=0.06)
    assert len(np.unique(drawn[0].reshape(15, -1), axis=0)) == 15


def test_a_head_of_odd_sizes_with_dead_units_follows_the_equations():
    network = small_network(head_first=29, head_second=7, ghost_batch=96).float()
    for layer in network.head[:2]:
        layer.bias.data[::3] = -100
    assert_trains_as_the_oracle(network, 170)


def test_only_the_inputs_that_are_learned_get_a_gradient():
    network, x, gradients = small_network().float(), torch.randn(40, 7, requires_grad=True), []
    some = torch.arange(7) % 3 == 0
    for learned in (True, some):
        network.stack.learned_inputs[:] = learned
        gradients.append(torch.autograd.grad(network(x).square().sum(), [x, network.stack.weight]))
    (d_x, d_weight), found = gradients
    assert d_x[:, some].any()
    assert d_x[:, ~some].any()
    torch.testing.assert_close(found, (d_x * some, d_weight), rtol=0, atol=0)


@pytest.mark.parametrize("count", [2, 3])
def test_threads_follow_the_equations_and_repeat_themselves_exactly(count, threads):
    threads(count)
    gradients = []
    for _ in range(2):
        network = small_network(ghost_batch=16).float()
        assert_trains_as_the_oracle(network, 90)
        gradients.append(network.stack.weight.grad)
    assert torch.equal(*gradients)


def test_passes_accumulate_and_rows_need_no_gradient():
    network = small_network(ghost_batch=16).float()
    assert_trains_as_the_oracle(network, 70, cuts=[slice(32), slice(32, None)])
    x, gradients = torch.randn(40, 7), []
    for rows in (x, x.clone().requires_grad_()):
        network.zero_grad()
        network(rows).square().sum().backward()
        gradients.append(network.stack.weight.grad)
    assert torch.equal(*gradients)


def test_rows_of_another_size_are_refused():
    with pytest.raises(ValueError, match=r"Expected \[rows, 7\], not \[16, 6\]"):
        small_network().float()(torch.randn(16, 6))


def test_a_parameter_that_changes_before_its_gradient_is_due_is_an_error():
    network = small_network().float()
    loss = network(torch.randn(16, 7)).sum()
    with torch.no_grad():
        network.stack.weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_switch_turns_to_the_folded_form(monkeypatch):
    monkeypatch.setenv(kernels.SWITCH, "off")
    with pytest.raises(NameError, match="run_folded"):
        small_network().float()(torch.randn(16, 7))
