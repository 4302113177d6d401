"""The fully connected networks."""

import torch

from danetune.families import find_family
from danetune.families.fcnn_l1 import LassoParams
from danetune.families.fcnn_l1.network import LassoFCNN
from danetune.families.neural.sizes import Shape
from support.fits import run_fit
from support.tables import mixed_fold


def test_the_layers_and_the_penalty_on_their_weights():
    network = LassoFCNN(LassoParams(layers=2, width=8, l1=0.1), Shape(5, 3))
    x, (a, b, c) = torch.randn(9, 5), network.layers
    norm = a.weight.abs().sum() + b.weight.abs().sum() + c.weight.abs().sum()
    torch.testing.assert_close(network.learn(x), (c(b(a(x).relu()).relu()), 0.1 * norm))


def test_the_penalty_reaches_the_trained_weights(tmp_path):
    def norm(l1):
        job = {"steps": ((30, 1.0),), "keeps_last": True}
        outcome = run_fit(find_family("fcnn_l1"), mixed_fold(tmp_path), {"l1": l1}, **job)
        return outcome.predictor().network.layers[1].weight.abs().sum()

    assert norm(1e-2) < norm(1e-9) / 4
