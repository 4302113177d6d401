"""TabM against the `tabm` package's own model."""

import numpy as np
import pytest
import tabm
import torch
from rtdl_num_embeddings import PiecewiseLinearEmbeddings, compute_bins

from danetune.families.neural.sizes import Shape
from danetune.families.tabm import TabMParams
from danetune.families.tabm.in_numpy import NumpyTabM
from danetune.families.tabm.network import TabM, bin_edges

PARAMS = TabMParams(members=4, layers=2, width=16, bins=5, bin_outputs=3)


def test_the_members_are_the_packages_from_the_same_seed():
    torch.manual_seed(1)
    # Whole numbers, because our edges are rounded.
    numbers, codes = torch.randperm(102).view(51, 2) - 50.0, torch.randint(3, (51, 1))
    x = torch.cat([torch.eye(3)[codes[:, 0]], numbers], 1)
    torch.manual_seed(0)
    ours = TabM(PARAMS, Shape(5, 2, numbers=(3, 4)))
    ours.start(x)
    torch.manual_seed(0)
    embeddings = PiecewiseLinearEmbeddings(
        compute_bins(numbers, 5), 3, activation=False, version="B"
    )
    sizes = {"d_out": 2, "k": 4, "n_blocks": 2, "d_block": 16, "dropout": 0.0}
    theirs = tabm.TabM.make(
        n_num_features=2, cat_cardinalities=[1, 1, 1], num_embeddings=embeddings, **sizes
    )
    # The bins start with no weight, which would hide wrong edges.
    ours.embeddings.linear.weight.data = torch.nn.init.normal_(embeddings.linear.weight).data
    inputs = torch.cat([embeddings(numbers).flatten(1), x[:, :3]], 1)
    members = theirs.output(theirs.backbone(theirs.ensemble_view(inputs)))
    torch.testing.assert_close(ours.learn(x)[0], members.transpose(1, 2), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_prediction_is_the_mean_of_the_members_values_or_probabilities(outputs):
    torch.manual_seed(0)
    network, x = TabM(PARAMS, Shape(5, outputs)), 10 * torch.randn(9, 5)
    served = (lambda y: y.softmax(1)) if outputs > 1 else (lambda y: y)
    torch.testing.assert_close(served(network(x)), served(network.learn(x)[0]).mean(2))


@pytest.mark.filterwarnings("ignore:.*just two bin edges")
@pytest.mark.parametrize("bins", [0, 1, 2, 5])
@pytest.mark.parametrize(("outputs", "quantiles"), [(1, False), (3, False), (3, True)])
def test_numpy_gives_what_torch_does_and_the_same_for_a_row_alone(bins, outputs, quantiles):
    torch.manual_seed(0)
    shape, x = Shape(5, outputs, (1, 4), quantiles), 3 * torch.randn(40, 5)
    network = TabM(PARAMS.model_copy(update={"bins": bins}), shape)
    network.start(x[:10])
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    run = NumpyTabM(tensors, gives_values=outputs == 1 or quantiles)
    np.testing.assert_allclose(run(x.numpy()), network(x).detach(), atol=1e-4)
    np.testing.assert_array_equal(run(x.numpy())[:1], run(x.numpy()[:1]))


@pytest.mark.parametrize(
    ("values", "edges"),
    [([0] * 9 + [1] * 9 + [5], [0, 0.5, 1, 3, 5]), ([2] * 9, [1, 1.5, 2, 2.5, 3])],
)
def test_a_column_of_few_values_still_has_all_its_bins(values, edges):
    assert bin_edges(np.array(values, float), 4).tolist() == edges
