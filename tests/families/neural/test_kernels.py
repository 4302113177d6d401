"""The kernels of Muon and of the curves, against the torch code that a GPU runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from danetune.danet import kernels
from danetune.danet.kernels import jit
from danetune.families.neural.embeddings import Embeddings
from danetune.families.neural.kernels import muon as fused_muon
from danetune.families.neural.muon import muon_for, muon_step, one_matrix
from danetune.families.neural.optimisers import Optimiser
from danetune.families.neural.params import NetParams
from support.tables import make_fold


@pytest.fixture(params=[4, 8, 16])
def any_registers(request, monkeypatch):
    machine = replace(jit.host(), lanes=request.param)
    monkeypatch.setattr(jit, "host", lambda: machine)
    floats = fused_muon.floats

    def poisoned(size):
        (room := floats(size)).fill(np.nan)
        return room

    monkeypatch.setattr(fused_muon, "floats", poisoned)


def steps_of_both(gradients, matrices=one_matrix):
    """The sum of the kernel's steps, and of torch's in float64, without the weight decay's."""
    results, momenta, start = [], [], torch.randn_like(gradients[0])
    for kind in (torch.float32, torch.float64):
        weight = nn.Parameter(start.to(kind, copy=True))
        momentum, step = torch.zeros_like(weight), muon_for(weight, matrices)
        assert getattr(step, "func", None) is (muon_step if kind == torch.float64 else None)
        for gradient in gradients:
            weight.grad = gradient.to(kind, copy=True)
            step(momentum, 1.0, 0.1)
        results.append(weight.detach().float() - 0.9 ** len(gradients) * start)
        momenta.append(momentum.float())
    torch.testing.assert_close(*momenta, equal_nan=True)
    return results


def assert_same_steps(ours, exact):
    """The iteration multiplies rounding errors by up to 141 squared, where the rank is low."""
    assert (ours - exact).norm() < 0.01 * exact.norm()


@pytest.mark.usefixtures("any_registers")
def test_muon_takes_torchs_steps_for_matrices_of_any_shape_and_rank():
    torch.manual_seed(0)
    for rows, columns in [(1, 1), (1, 40), (40, 1), (16, 16), (37, 70), (70, 37), (48, 45)]:
        for rank in (2, 70):
            gradients = torch.randn(3, rows, rank) @ torch.randn(3, rank, columns)
            assert_same_steps(*steps_of_both(gradients))


@pytest.mark.usefixtures("any_registers")
def test_muon_takes_torchs_steps_for_stacks_with_dead_rows():
    def stacks(flat):
        return [flat[:600].view(2, 50, 6), flat[600:].view(3, 10, 20)]

    torch.manual_seed(0)
    gradients = torch.randn(3, 1200)
    for gradient in gradients:
        tall, wide = stacks(gradient)
        tall[0, ::2] = tall[1, 3:] = wide[1] = 0
    assert_same_steps(*steps_of_both(gradients, stacks))


def test_a_row_that_muon_leaves_out_would_barely_have_moved():
    torch.manual_seed(0)
    gradients = torch.randn(1, 30, 200) * torch.logspace(0, -6, 30)[:, None]
    ours, exact = steps_of_both(gradients)
    # A whole step has a root mean square of 0.2.
    assert (ours - exact).square().mean(1).sqrt().max() < 0.05 * 0.2


def test_muon_spreads_a_gradient_that_is_not_finite():
    gradients = torch.ones(1, 5, 7)
    gradients[0, 2, 3] = np.nan
    assert steps_of_both(gradients)[0].isnan().all()


def test_the_optimiser_reads_no_value_on_the_host():
    # Tensors on the meta device have no values, so any read raises.
    layer = nn.Linear(3, 2, device="meta")
    layer(torch.empty(4, 3, device="meta")).sum().backward()
    Optimiser(layer, NetParams(optimizer="muon"), {}, {layer.weight: one_matrix}).update(0.005)
    assert layer.weight.grad is None


@pytest.mark.usefixtures("any_registers")
@pytest.mark.parametrize(("curves", "pieces"), [(1, 2), (3, 37), (9, 256)])
def test_curves_and_their_gradients_are_torchs(curves, pieces, tmp_path, monkeypatch):
    rng, params = np.random.default_rng(0), NetParams(curves=curves, pieces=pieces)
    columns = {"few": rng.integers(3, size=200), "wild": rng.standard_cauchy(200)}
    encoded = make_fold(tmp_path, columns, rng.integers(2, size=200)).encoded(params.encoding)
    torch.manual_seed(0)
    embeddings = Embeddings(encoded.encoder, params)
    embeddings.start(np.asarray(encoded.train))
    layer = embeddings.layers[0]
    nn.init.normal_(layer.heights)
    x = torch.cat([torch.tensor(encoded.valid), layer.knots.T, torch.tensor([[-1e4, 1e4]])])
    slopes, results = torch.randn(len(x), 2 * (1 + curves)), []
    for switch in ("on", "off"):
        monkeypatch.setenv(kernels.SWITCH, switch)
        outputs = embeddings(x)
        results.append([outputs, *torch.autograd.grad((outputs * slopes).sum(), layer.heights)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
