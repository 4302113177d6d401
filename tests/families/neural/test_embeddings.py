"""The learned curves of a number, and the encoder that they compile to."""

import numpy as np
import pytest
import torch

from danetune.bundles.onnx_file import run, serialise
from danetune.families import find_family
from danetune.families.neural.embeddings import Embeddings, place_knots
from danetune.families.neural.params import NetParams
from danetune.features.graph import Graph
from danetune.features.primitives import Interpolate
from support.fits import run_fit
from support.tables import make_fold, mixed_fold, typed


def test_a_column_that_is_mostly_zero_spends_its_knots_on_the_other_values():
    knots = place_knots(np.r_[np.zeros(900), np.arange(1, 101) / 50], 16)
    assert (knots[0], knots[-1]) == (0, 2)
    assert (knots > 0.02).sum() >= 13


@pytest.mark.parametrize("values", [[2.0], [0.0, 1e-9, 1.0], [900.0, 900.0001]])
def test_knots_stay_apart_in_float32(values):
    assert (np.diff(place_knots(np.array(values), 64).astype(np.float32)) > 0).all()


@pytest.mark.parametrize("pieces", [2, 5, 128])
@pytest.mark.parametrize("scaling", ["robust", "standard"])
def test_the_compiled_curves_are_the_trained_ones_on_knots_and_beyond(pieces, scaling, tmp_path):
    rng, params = np.random.default_rng(0), NetParams(curves=2, pieces=pieces, scaling=scaling)
    columns = {"few": rng.integers(3, size=200), "wild": rng.standard_cauchy(200)}
    encoded = make_fold(tmp_path, columns, rng.integers(2, size=200)).encoded(params.encoding)
    torch.manual_seed(0)
    embeddings = Embeddings(encoded.encoder, params)
    embeddings.start(np.asarray(encoded.train))
    torch.nn.init.normal_(embeddings.layers[0].heights)
    rows = typed({name: np.r_[x, 0.5, np.nan, 1e30, -1e30] for name, x in columns.items()})
    trained = embeddings(torch.from_numpy(encoded.encoder(rows))).detach()
    np.testing.assert_allclose(embeddings.compiled()(rows), trained, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("changes", [{}, {"curves": 2}, {"periodic": 2}, {"embedding": 3}])
def test_every_output_that_depends_on_a_parameter_is_marked_as_learned(changes, tmp_path):
    params = NetParams(**changes)
    encoded = mixed_fold(tmp_path).encoded(params.encoding)
    embeddings, x = Embeddings(encoded.encoder, params), torch.tensor(encoded.valid)
    before = embeddings(x)
    for parameter in embeddings.parameters():
        torch.nn.init.normal_(parameter)
    assert embeddings.learned().tolist() == (embeddings(x) != before).any(0).tolist()


def test_a_number_passes_unchanged_between_far_knots_in_onnx_too():
    knots, x = np.array([[-2e4, -0.3333, 2e4]], np.float32), np.array([[-1.0], [1.0]])
    y = Interpolate(knots, knots).onnx((graph := Graph()).input("x", x.dtype))
    np.testing.assert_allclose(run(serialise(graph, {"y": (y, (1,))}), {"x": x})[0], x, atol=1e-9)


def test_curves_learn_a_number_whose_values_alternate(tmp_path):
    x = np.random.default_rng(0).integers(40, size=1500)
    fold, small = make_fold(tmp_path, {"x": x}, x % 2), {"depth": 2, "width": 2, "pieces": 128}
    plain, curved = (
        run_fit(find_family("danet"), fold, small | {"curves": curves}, work=40)
        for curves in (0, 2)
    )
    assert plain.score < 0.8
    assert curved.loaded_score() > 0.99
