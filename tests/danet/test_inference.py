import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
import torch

from danetune.danet import kernels
from danetune.danet.architecture import Architecture
from danetune.danet.compressed import CompressedDANet
from danetune.danet.compression import compress
from danetune.danet.inference import Runner
from danetune.danet.threads import TILE_ROWS
from support.danet_oracle import SHORTCUTS, Oracle, assert_near, small_network


@pytest.fixture
def model():
    return compress(small_network())


def table(rows):
    return np.random.default_rng(0).standard_normal((rows, 7), dtype=np.float32)


def in_numpy(model, monkeypatch):
    monkeypatch.setenv(kernels.SWITCH, "off")
    with pytest.warns(UserWarning, match="predicts in NumPy, more slowly: DANETUNE_KERNELS is off"):
        return Runner(model)


def test_it_is_rebuilt_from_json_and_safetensors(model):
    rebuilt = CompressedDANet.from_tensors(
        Architecture.model_validate_json(model.architecture.model_dump_json()),
        safetensors.numpy.load(safetensors.numpy.save(model.tensors())),
    )
    np.testing.assert_array_equal(Runner(rebuilt)(table(9)), Runner(model)(table(9)))


def test_a_row_scores_exactly_the_same_alone_in_a_batch_and_on_threads(model):
    x, run = table(TILE_ROWS + 3), Runner(model)
    np.testing.assert_array_equal(run(x), np.concatenate([run(row[None]) for row in x]))
    np.testing.assert_array_equal(run(x), Runner(model, threads=2)(x))


def test_a_row_scores_exactly_the_same_alone_and_in_a_batch_in_numpy(model, monkeypatch):
    x, run = table(TILE_ROWS + 3), in_numpy(model, monkeypatch)
    np.testing.assert_array_equal(run(x), np.concatenate([run(row[None]) for row in x]))


def test_no_rows_give_no_rows(model):
    outputs = Runner(model)(table(0))
    assert (outputs.shape, outputs.dtype) == ((0, 2), np.float32)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("scale", [1, 1e4], ids=["usual", "saturated"])
def test_the_kernels_and_numpy_both_follow_the_equations(shortcut, scale, monkeypatch):
    network, x = small_network(shortcut=shortcut).eval(), scale * table(50)
    model, expected = compress(network), Oracle(network)(torch.from_numpy(x).double())
    for run in (Runner(model), in_numpy(model, monkeypatch)):
        with np.errstate(all="raise"):
            assert_near(torch.from_numpy(run(x[:, model.reads])), expected)


def test_working_memory_does_not_grow_with_the_rows(model):
    def working_bytes(x):
        tracemalloc.start()
        outputs = run(x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - outputs.nbytes

    run = Runner(model)
    assert working_bytes(table(40 * TILE_ROWS)) < 1.1 * working_bytes(table(2 * TILE_ROWS))


def test_rows_of_another_size_are_refused(model):
    with pytest.raises(ValueError, match=r"Expected \[rows, 7\], not \[3, 6\]"):
        Runner(model)(table(3)[:, 1:])


@pytest.mark.parametrize(
    ("change", "name"),
    [({"inputs": 3}, "reads"), ({"depth": 8}, "narrow.2"), ({"width": 4}, "entry.0.counts")],
)
def test_tensors_of_another_architecture_are_refused(model, change, name):
    with pytest.raises(ValueError, match=name):
        CompressedDANet.from_tensors(model.architecture.model_copy(update=change), model.tensors())


@pytest.mark.parametrize("part", ["units", "counts", "live"])
@pytest.mark.parametrize("index", [-1, 99])
def test_an_index_that_would_lead_a_kernel_astray_is_refused(model, part, index):
    tensors = model.tensors()
    tensors[f"widen.1.{part}"][0] = index
    with pytest.raises(ValueError, match=f"widen.1.{part}' should hold numbers from 0 to"):
        CompressedDANet.from_tensors(model.architecture, tensors)


def test_a_unit_that_is_read_but_not_computed_is_refused(model):
    tensors = model.tensors()
    tensors["entry.0.units"] = tensors["entry.0.units"][1:]
    for part in ("weight", "bias"):
        tensors[f"entry.0.{part}"] = tensors[f"entry.0.{part}"][:, 1:]
    with pytest.raises(ValueError, match=r"entry.0.units' should list, in order, all that is read"):
        CompressedDANet.from_tensors(model.architecture, tensors)


def test_predicting_and_counting_do_not_import_torch():
    code = "import sys, danetune.danet.kernels.inference, danetune.danet.cost; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "llvmlite" in modules
    assert "torch" not in modules
