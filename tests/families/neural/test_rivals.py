"""What the rival nets share: their sizes, their passes, dropout and serving."""

from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from danetune.families import find_family
from danetune.families.neural.dropout import Dropout
from danetune.families.neural.sizes import Shape
from support.fits import run_fit, valid_rows
from support.tables import mixed_fold

RIVALS = {
    "fcnn": ("FCNN", {"dropout": 0.1}),
    "node": ("NODE", {"layers": 2, "depth": 6, "extra_outputs": 1}),
    "netdnf": ("NetDNF", {}),
    "tabnet": ("TabNet", {"width": 32}),
    "tabm": ("TabM", {"dropout": 0.1}),
}
ROWS = 1024


@pytest.fixture(params=RIVALS)
def network(request):
    kind, params = RIVALS[request.param]
    kind = resolve_name(f"danetune.families.{request.param}.network:{kind}")
    return kind(find_family(request.param).params(**params), Shape(40, 3, tuple(range(10))))


def test_its_size_counts_its_weights(network):
    weights = sum(parameter.numel() for parameter in network.parameters())
    assert network.size.weights == pytest.approx(weights, rel=0.005)


def test_its_operations_are_those_of_its_products_and_a_few_more(network):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.predict(torch.randn(ROWS, 40))
    assert 0.95 < network.size.operations / (counter.get_total_flops() / ROWS) < 1.25


def test_its_size_counts_what_the_backward_pass_keeps(network):
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        network.learn(torch.randn(ROWS, 40, requires_grad=True))
    kept = sum(storage.nbytes() for storage in storages.values()) / 4 - network.size.weights
    assert network.size.activations == pytest.approx(kept / ROWS, rel=0.35)


def test_passes_cover_a_batch_and_none_is_small(network):
    rows = 3 * network.pass_rows + 1
    parts = [range(rows)[part] for part in network.passes(rows)]
    assert [row for part in parts for row in part] == list(range(rows))
    assert min(map(len, parts)) == network.pass_rows
    assert network.passes(2) == [slice(0, 2)]


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    torch.manual_seed(0)
    dropout, x = Dropout(0.25), torch.ones(333, 101)
    assert dropout(x).unique().tolist() == pytest.approx([0, 4 / 3])
    assert dropout(x).mean() == pytest.approx(1, abs=0.01)
    assert torch.equal(dropout.eval()(x), x)


@pytest.mark.parametrize("name", RIVALS)
def test_it_is_served_behind_learned_embeddings_and_leaves_torch_as_it_was(name, tmp_path):
    family, fold = find_family(name), mixed_fold(tmp_path)
    fitted = run_fit(family, fold, {"periodic": 2, "embedding": 3}, steps=((3, 1.0),)).fitted
    threads, state, rows = torch.get_num_threads(), torch.get_rng_state(), valid_rows(fold)
    predictor = family.load(fitted.files, fold.info.target, threads + 1)
    np.testing.assert_allclose(predictor(rows), fitted.valid, atol=1e-4)
    assert predictor(rows.slice(0, 0)).shape == (0, 2)
    assert 0 < fitted.facts["flops"] <= predictor.network.size.operations
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)
