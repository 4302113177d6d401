"""Every primitive's pruned form and ONNX form, against its NumPy form."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from danetune.bundles.onnx_file import run, serialise
from danetune.features import primitives as p
from danetune.features.encoder import Block, chain
from danetune.features.graph import Graph, concatenate
from danetune.features.primitives.forms import Expressible, Prunable

ROWS, CODES = 60, 5
SEEDS = st.integers(0, 2**32)


def numbers(rng, n):
    """Half are whole, and so fall on knots and bounds."""
    x = np.where(rng.random((ROWS, n)) < 0.5, 1, rng.random((ROWS, n))) * rng.integers(
        -6, 7, (ROWS, n)
    )
    x[:3] = [[np.nan], [3e38], [-3e38]]
    return x


def timestamps(rng, n):
    years = rng.choice(["1000", "1600", "1900", "1969", "2000", "2023", "2024", "8999"], (ROWS, n))
    days = rng.choice([-1, 0, 58, 59, 60, 364, 365, rng.integers(365)], (ROWS, n))
    within = rng.choice([0, 86_399.999, rng.uniform(0, 86_400)], (ROWS, n))
    x = years.astype("datetime64[s]").astype(float) + 86_400 * days + within
    x[:3] = [[np.nan], [3e38], [-3e38]]
    return x


def codes(rng, n):
    return rng.integers(CODES, size=(ROWS, n))


def single(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def interpolate(rng, n):
    knots = np.sort(rng.integers(-4, 5, (n, rng.integers(2, 12)))).astype(float)
    return p.Interpolate(knots, np.tanh(knots / 3)), numbers(rng, n)


def periodic(rng, n):
    waved = rng.integers(1, n + 1)
    step = p.Periodic(single(rng, waved, 4), single(rng, waved, 4), single(rng, waved, 4, 3))
    return step, rng.normal(size=(ROWS, n))


def cross(rng, n):
    kept = np.flatnonzero(rng.random(n) < 0.5)
    pairs = rng.integers(n, size=(rng.integers(not len(kept), 4), 2))
    return p.Cross.of(codes(rng, n)[:20], kept, pairs), codes(rng, n)


def gather(rng, n):
    width = rng.integers(1, 5)
    return p.Gather.of([single(rng, CODES + more, width) for more in range(n)]), codes(rng, n)


def recode(rng, n):
    most = rng.choice([2**8, 2**16, 2**24])
    return p.Recode.of([rng.integers(most, size=CODES + more) for more in range(n)]), codes(rng, n)


# Each gives a random primitive of n columns, and rows for it.
CASES = {
    p.Cap: lambda rng, n: (p.Cap(rng.integers(1, CODES, n)), codes(rng, n)),
    p.Clip: lambda rng, n: (p.Clip(np.array([3.0])), numbers(rng, n)),
    p.Cross: cross,
    p.DateParts: lambda rng, n: (p.DateParts(), timestamps(rng, n)),
    p.FillMissing: lambda rng, n: (p.FillMissing(), numbers(rng, n)),
    p.Gather: gather,
    p.Interpolate: interpolate,
    p.IsMissing: lambda rng, n: (p.IsMissing(), numbers(rng, n)),
    p.OneHot: lambda rng, n: (p.OneHot.of(rng.integers(1, CODES, n)), codes(rng, n)),
    p.Periodic: periodic,
    p.Pick: lambda rng, n: (p.Pick(rng.integers(n, size=6)), numbers(rng, n)),
    p.Recode: recode,
    p.Scale: lambda rng, n: (p.Scale(rng.normal(size=n), 1 + rng.random(n)), numbers(rng, n)),
    p.SmoothClip: lambda rng, n: (p.SmoothClip(), numbers(rng, n)),
}


def kinds(form):
    """Those that take an array. `Project` takes a bag of terms, and test_text.py has its forms."""
    return [k for k in get_args(p.Primitive) if issubclass(k, form) and k is not p.Project]


def assert_same(actual, expected):
    tolerance = 1e-5 if np.float32 in (actual.dtype, expected.dtype) else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", kinds(Expressible))
@settings(max_examples=10, deadline=None, database=None)
@given(seed=SEEDS, n=st.integers(1, 4))
def test_the_onnx_form_gives_what_the_numpy_form_does(kind, seed, n):
    step, x = CASES[kind](np.random.default_rng(seed), n)
    graph, expected = Graph(), step(x)
    columns = {f"x{place}": x[:, [place]] for place in range(n)}
    y = step.onnx(concatenate([graph.input(name, x.dtype) for name in columns]))
    (actual,) = run(serialise(graph, {"y": (y, expected.shape[1:])}), columns)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert_same(actual, expected)


@pytest.mark.parametrize("kind", kinds(object))
@settings(derandomize=True, max_examples=5, deadline=None, database=None)
@given(seed=SEEDS, n=st.integers(1, 4))
def test_a_row_alone_gives_what_it_does_among_others(kind, seed, n):
    step, x = CASES[kind](np.random.default_rng(seed), n)
    alone, together = np.concatenate([step(row[None]) for row in x]), step(x)
    assert alone.dtype == together.dtype
    assert_same(alone, together)


@pytest.mark.parametrize("kind", kinds(Prunable))
@settings(max_examples=25, deadline=None, database=None)
@given(seed=SEEDS, n=st.integers(1, 4))
def test_the_pruned_form_gives_the_outputs_asked_for(kind, seed, n):
    rng = np.random.default_rng(seed)
    step, x = CASES[kind](rng, n)
    whole = step(x)
    width = whole.shape[1]
    outputs = np.unique(rng.integers(width, size=rng.integers(1, 2 * width)))
    block = Block(tuple(range(n)), (step,), "plain", width).pruned(outputs)
    assert_same(chain(block.steps, x[:, block.columns]), whole[:, outputs])


def test_what_no_output_needs_is_gone():
    rng = np.random.default_rng(0)
    periodic = p.Periodic(single(rng, 3, 4), single(rng, 3, 4), single(rng, 3, 4, 3))
    # The first number itself, and the last mixture of the third.
    inputs, (step, *_) = periodic.pruned(np.array([0, 11]))
    assert (inputs.tolist(), step.mixtures.shape) == ([2, 0], (1, 4, 1))

    crossed = p.Cross.of(codes(rng, 4), [0], np.array([[0, 1], [1, 3]]))
    tables = [single(rng, size, 2) for size in (CODES, 30, 40)]
    block = Block(tuple("abcd"), (crossed, p.Gather.of(tables)), "plain", 6).pruned(np.array([5]))
    crossed, gathered = block.steps
    assert (block.columns, crossed.pairs.tolist()) == (("b", "d"), [[0, 1]])
    assert len(crossed.keys) <= CODES**2
    np.testing.assert_array_equal(gathered.table, tables[2][:, 1:])
