"""The embeddings and Muon of the fast path, against the plain path in float64."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from danetune.danet.gpu import using_kernels
from danetune.families.neural.embeddings import Embeddings
from danetune.families.neural.gpu import muon
from danetune.families.neural.muon import muon_step, one_matrix
from danetune.families.neural.params import NetParams
from support.danet_oracle import assert_near
from support.gpus import DEVICE, ON_EITHER
from support.tables import mixed_fold

pytest.importorskip("triton")
pytestmark = ON_EITHER


@pytest.mark.parametrize(("pieces", "rows"), [(2, 3), (37, 300), (64, 256)])
def test_curves_and_levels_give_the_plain_outputs_and_gradients(pieces, rows, tmp_path):
    params = NetParams(curves=2, pieces=pieces, embedding=3, one_hot=0)
    encoded = mixed_fold(tmp_path).encoded(params.encoding)
    torch.manual_seed(0)
    ours = Embeddings(encoded.encoder, params)
    ours.start(np.asarray(encoded.train))
    exact = copy.deepcopy(ours).double()
    x = torch.tensor(encoded.train[:rows, : encoded.encoder.width])
    pairs = zip(encoded.encoder.blocks, encoded.encoder.spans, strict=True)
    numbers = next(span for block, span in pairs if block.role == "number")
    x[0, numbers], x[1, numbers] = -1e3, 1e3
    with using_kernels():
        found = ours.to(DEVICE)(x.to(DEVICE))
    expected = exact(x.double())
    d = torch.randn_like(expected)
    found.backward(d.to(found))
    expected.backward(d)
    assert_near(found[2:], expected[2:])
    torch.testing.assert_close(found[:2].cpu(), expected[:2].float())
    assert {name.split(".")[-1] for name, _ in ours.named_parameters()} == {"heights", "table"}
    for (name, own), other in zip(ours.named_parameters(), exact.parameters(), strict=True):
        assert_near(own.grad, other.grad, name)


@pytest.mark.parametrize(("launch_cost", "buckets"), [(2**27, 1), (0, 3)])
def test_batched_muon_steps_as_each_matrix_alone_would(launch_cost, buckets, monkeypatch):
    monkeypatch.setattr(muon, "_LAUNCH_COST", launch_cost)
    torch.manual_seed(0)

    def two_stacks(flat):
        return [flat[:90].view(3, 5, 6), flat[90:].view(2, 20, 9)]

    views = [one_matrix, two_stacks]
    ours = [nn.Parameter(torch.randn(shape, device=DEVICE)) for shape in ((40, 17), (450,))]
    exact = [nn.Parameter(parameter.detach().cpu().double()) for parameter in ours]
    momenta, exact_momenta = ([torch.zeros_like(p) for p in side] for side in (ours, exact))
    step = muon.BatchedMuon(dict(zip(ours, views, strict=True)))
    assert len(step._buckets) == buckets
    for rate in (0.5, 0.2):
        for own, other, view, momentum in zip(ours, exact, views, exact_momenta, strict=True):
            other.grad = torch.randn_like(other)
            own.grad = other.grad.to(own)
            muon_step(other, view, momentum, rate, 0.3)
        step(momenta, torch.tensor(rate, device=DEVICE), 0.3)
    for found, expected in zip(ours + momenta, exact + exact_momenta, strict=True):
        assert_near(found, expected)
