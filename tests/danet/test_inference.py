import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
import torch

from danet.oracle import small_network
from danetune.danet.architecture import Architecture
from danetune.danet.compression import compress
from danetune.danet.inference import TILE_ROWS, CompressedDANet


@pytest.fixture
def model():
    return compress(small_network())


def table(rows):
    return np.random.default_rng(0).standard_normal((rows, 7), dtype=np.float32)


def test_it_is_rebuilt_from_json_and_safetensors(model):
    assert all(t.dtype == np.float32 and t.flags.c_contiguous for t in model.tensors.values())
    rebuilt = CompressedDANet(
        Architecture.model_validate_json(model.architecture.model_dump_json()),
        safetensors.numpy.load(safetensors.numpy.save(model.tensors)),
    )
    np.testing.assert_array_equal(rebuilt(table(9)), model(table(9)))


def test_a_row_scores_the_same_alone_as_in_a_batch(model):
    x = table(TILE_ROWS + 3)
    alone = np.concatenate([model(row[None]) for row in x])
    np.testing.assert_allclose(model(x), alone, atol=1e-5)


def test_no_rows_give_no_rows(model):
    outputs = model(table(0))
    assert (outputs.shape, outputs.dtype) == ((0, 2), np.float32)


def test_saturated_gates_give_the_right_answer_without_a_warning(model):
    x = 1e4 * table(50)
    expected = small_network().eval()(torch.from_numpy(x).double()).detach().numpy()
    with np.errstate(all="raise"):
        outputs = model(x)
    np.testing.assert_allclose(outputs, expected, atol=1e-4 * np.abs(expected).max())


def test_working_memory_does_not_grow_with_the_rows(model):
    def working_bytes(x):
        tracemalloc.start()
        outputs = model(x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - outputs.nbytes

    assert working_bytes(table(40 * TILE_ROWS)) < 1.1 * working_bytes(table(2 * TILE_ROWS))


def test_rows_of_another_size_are_refused(model):
    with pytest.raises(ValueError, match=r"Expected \[rows, 7\], not \[3, 6\]"):
        model(table(3)[:, 1:])


@pytest.mark.parametrize(
    ("change", "name"),
    [({"inputs": 8}, "entry.0"), ({"depth": 8}, "narrow.2"), ({"shortcut": "none"}, "shortcut.0")],
)
def test_tensors_of_another_architecture_are_refused(model, change, name):
    with pytest.raises(ValueError, match=name):
        CompressedDANet(model.architecture.model_copy(update=change), model.tensors)


def test_predicting_and_counting_do_not_import_torch():
    code = "import sys, danetune.danet.inference, danetune.danet.cost; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in modules
    assert "torch" not in modules
