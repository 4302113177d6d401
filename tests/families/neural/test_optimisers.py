"""The recipes, against their libraries' optimisers and schedules."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from qhoptim.pyt import QHAdam
from torch import nn

from danetune.families.neural.muon import one_matrix
from danetune.families.neural.optimisers import Optimiser, rate_factor
from danetune.families.neural.params import NetParams


def assert_steps_as(params, make_reference, epochs, gamma=0.95):
    """With the rate as a number, and as the tensor that a CUDA graph reads."""
    for as_rate in (float, partial(torch.tensor, dtype=torch.float64)):
        assert_steps_with(as_rate, params, make_reference, epochs, gamma)


def assert_steps_with(as_rate, params, make_reference, epochs, gamma):
    """The bias has a learning-rate multiplier of 5."""
    torch.manual_seed(0)
    ours, x = nn.Linear(3, 2).double(), 10 * torch.randn(8, 3).double()
    theirs = copy.deepcopy(ours)
    optimiser, reference = Optimiser(ours, params, {ours.bias: 5.0}), make_reference(theirs)
    schedule = torch.optim.lr_scheduler.StepLR(reference, step_size=20, gamma=gamma)
    for epoch in range(epochs):
        for model in (ours, theirs):
            model(x).square().sum().backward()
        optimiser.update(as_rate(params.learning_rate * rate_factor(params, 0.1, epoch)))
        nn.utils.clip_grad_norm_(theirs.parameters(), 2.0)
        reference.step()
        reference.zero_grad()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_default_is_adamw_with_no_decay_on_parameters_with_a_multiplier():
    def reference(model):
        groups = [
            {"params": [model.weight]},
            {"params": [model.bias], "lr": 0.04, "weight_decay": 0},
        ]
        return torch.optim.AdamW(groups, lr=0.008, betas=(0.9, 0.95), weight_decay=0.02)

    assert_steps_as(NetParams(), reference, epochs=20)


@pytest.mark.filterwarnings("ignore:This overload of")
def test_the_papers_is_qhadam_that_decays_by_a_twentieth_every_twenty_epochs():
    def reference(model):
        groups = [{"params": [model.weight]}, {"params": [model.bias], "lr": 0.04}]
        return QHAdam(groups, lr=0.008, nus=(0.8, 1.0), weight_decay=0.1)

    params = NetParams(optimizer="qhadam", schedule="decay", weight_decay=0.1)
    assert_steps_as(params, reference, epochs=45)


@pytest.mark.filterwarnings("ignore:This overload of")
@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("adam", torch.optim.Adam),
        ("qhadam_node", partial(QHAdam, nus=(0.7, 1.0), betas=(0.95, 0.998))),
    ],
)
def test_the_rivals_optimisers_at_a_constant_rate(name, rule):
    def reference(model):
        return rule([{"params": [model.weight]}, {"params": [model.bias], "lr": 0.04}], lr=0.008)

    params = NetParams(optimizer=name, schedule="constant", weight_decay=0)
    assert_steps_as(params, reference, epochs=45, gamma=1)


def test_one_cycle_peaks_after_a_tenth_and_anneals_to_nothing():
    factors = np.array([rate_factor(NetParams(), step / 100, 0) for step in range(101)])
    assert factors[[0, 10, 100]] == pytest.approx([0.04, 1, 0])
    assert (np.diff(factors[:11]) > 0).all()
    assert (np.diff(factors[10:]) < 0).all()


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_muon_steps_equally_far_along_every_direction_of_the_gradient(shape):
    torch.manual_seed(0)
    layer, params = nn.Linear(*shape[::-1]), NetParams(optimizer="muon", weight_decay=0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    layer.weight.grad = left @ torch.diag(torch.tensor([1, 0.3, 0.1, 0.03])) @ right
    before = layer.weight.detach().clone()
    Optimiser(layer, params, {}, {layer.weight: one_matrix}).update(0.008)
    along = (left.T @ (before - layer.weight.detach()) @ right.T).diag()
    assert along.tolist() == pytest.approx([0.008 * 0.2 * 3] * 4, rel=0.35)


def test_weight_decay_is_inversely_proportional_to_rows_above_decay_rows():
    params = NetParams(weight_decay=1, decay_rows=100)
    assert [params.for_rows(rows).weight_decay for rows in (10, 100, 400)] == [1, 1, 0.25]
    assert NetParams(weight_decay=1).for_rows(400).weight_decay == 1


def test_scale_budget_multiplies_the_epochs_and_leaves_at_least_one():
    given = {"epochs": 6, "curves": 2}
    assert NetParams.scale_budget(given, 2.5) == {"epochs": 15, "curves": 2}
    assert NetParams.scale_budget(given, 0.01)["epochs"] == 1
