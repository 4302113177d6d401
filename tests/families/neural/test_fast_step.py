"""The fast path checks itself, and a fit survives its failure. A CPU simulates the graphs."""

import numpy as np
import pytest
import torch

from danetune import DANetRegressor
from danetune.danet import kernels
from danetune.families import all_families, find_family
from danetune.families.neural.devices import matmul_precision
from danetune.families.neural.gpu import cuda_graph, fast_step
from danetune.families.neural.losses import row_losses
from danetune.runs.records import Fit
from danetune.worker.fit import FitTask
from danetune.worker.fit import run_fit as run_task
from support.fits import by_noise, even_steps, run_fit, shipped_space
from support.gpus import DEVICE, NEEDS_GPU, ON_EITHER, simulate_graphs, traced_step
from support.tables import make_fold, mixed_fold

pytest.importorskip("triton")
pytestmark = ON_EITHER
DANET = find_family("danet")
NETS = [name for name, family in all_families().items() if family.net]
TINY = {"depth": 2, "width": 1, "hidden": 4, "features": 4, "head_first": 8, "head_second": 0}
TINY |= {"batch_size": 32, "curves": 0, "shortcut_dropout": 0.1, "head_dropout": 0.1}


@pytest.fixture
def fit(tmp_path, monkeypatch):
    simulate_graphs(monkeypatch)
    fold = mixed_fold(tmp_path, rows=200)
    return lambda: run_fit(DANET, fold, TINY, device=DEVICE, work=6, steps=even_steps(6))


@pytest.fixture
def plain(fit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(kernels.SWITCH, "off")
        outcome = fit()
    assert outcome.steps[-1].path == ("plain", "DANETUNE_KERNELS is off")
    return outcome


def test_a_fit_that_passes_the_check_trains_as_the_plain_one_does(fit, plain):
    outcome = fit()
    assert outcome.steps[-1].path == ("CUDA graph", "")
    assert outcome.fitted.facts["training_path"] == "CUDA graph"
    assert np.abs(outcome.fitted.valid - plain.fitted.valid).max() < 0.01


def fail(*_, **__):
    raise RuntimeError("planted\nand a second line")


def no_compiler(monkeypatch):
    monkeypatch.setattr("danetune.danet.gpu.gates.gate_backward.run", fail)


def refused_capture(monkeypatch):
    monkeypatch.setattr(cuda_graph, "Graph", fail)


def wrong_gradient(monkeypatch):
    from danetune.danet.gpu.masks import MaskedWeights

    backward = MaskedWeights.backward
    monkeypatch.setattr(MaskedWeights, "backward", lambda context, d: backward(context, 1.5 * d))


def wrong_statistics(monkeypatch):
    monkeypatch.setattr("danetune.danet.gpu.training.move_running", lambda *_: None)


def stale_rate(monkeypatch):
    replay = fast_step._replay
    monkeypatch.setattr(fast_step, "_replay", lambda *given: replay(*given[:-1], 0.01))


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (no_compiler, "the Triton kernels could not be compiled (RuntimeError: planted)"),
        (refused_capture, "the step could not be captured as a CUDA graph (RuntimeError: planted)"),
        (wrong_gradient, "the fast step differed from the plain one (in the "),
        (wrong_statistics, "the fast step differed from the plain one (in the buffer 1.stack.run"),
        (stale_rate, "the fast step differed from the plain one (in the weight "),
    ],
)
def test_a_planted_failure_ends_in_the_plain_fit(plant, cause, fit, plain, monkeypatch):
    plant(monkeypatch)
    outcome = fit()
    assert outcome.steps[-1].progress == 1
    assert outcome.steps[-1].path.name == outcome.fitted.facts["training_path"] == "plain"
    assert outcome.fitted.facts["fallback"].startswith(cause)
    np.testing.assert_allclose(outcome.fitted.valid, plain.fitted.valid, atol=1e-5)


def test_a_workers_record_has_the_path_and_the_cause(tmp_path, monkeypatch):
    simulate_graphs(monkeypatch)
    refused_capture(monkeypatch)
    updates, fit = [], Fit(number=0, family="danet", params=TINY | {"epochs": 1}, seed=0)
    run_task(FitTask(0, fit, DANET, "auc"), mixed_fold(tmp_path, rows=200), DEVICE, updates.append)
    fit = updates[-1].fit
    assert (fit.status, fit.training_path, bool(fit.model)) == ("complete", "plain", True)
    assert "could not be captured" in fit.fallback


@NEEDS_GPU
def test_an_estimator_trains_on_the_current_gpu_and_says_if_it_falls_back(monkeypatch):
    x = np.random.default_rng(0).normal(size=(2000, 4))
    model = DANetRegressor(device="cuda", depth=2, epochs=10)
    assert model.fit(x, x.sum(1)).score(x, x.sum(1)) > 0.95
    refused_capture(monkeypatch)
    with pytest.warns(UserWarning, match="plain path"):
        assert model.fit(x, x.sum(1)).score(x, x.sum(1)) > 0.95


@NEEDS_GPU
def test_a_fit_that_outgrows_its_share_fails_alone(fit, tmp_path):
    share = 1.5 * 2**30 / torch.cuda.get_device_properties(0).total_memory
    params = {"depth": 20, "width": 8, "features": 512, "batch_size": 8192, "min_batches": 1}
    fold = mixed_fold(tmp_path / "large", rows=15_000)
    with pytest.raises(torch.OutOfMemoryError):
        run_fit(DANET, fold, params, device=DEVICE, gpu_share=share)
    assert fit().steps[-1].path == ("CUDA graph", "")


@NEEDS_GPU
def test_a_capture_that_cuda_refuses_harms_neither_the_fit_nor_the_next(fit, plain, monkeypatch):
    def reading(outputs, labels, **keys):
        return row_losses(outputs, labels, **keys) + 0 * labels.sum().item()

    with monkeypatch.context() as patch:
        patch.setattr("danetune.families.neural.trainer.row_losses", reading)
        outcome = fit()
    assert "could not be captured" in outcome.fitted.facts["fallback"]
    np.testing.assert_allclose(outcome.fitted.valid, plain.fitted.valid, atol=1e-5)
    assert fit().steps[-1].path == ("CUDA graph", "")


@NEEDS_GPU
@pytest.mark.parametrize("teacher", [None, by_noise("binary")])
def test_a_resumed_fit_equals_an_uninterrupted_one(teacher, tmp_path):
    fold, params = mixed_fold(tmp_path), TINY | {"curves": 2, "embedding": 2, "one_hot": 0}
    job = {"device": DEVICE, "teacher": teacher, "work": 40, "steps": even_steps(40), "keep": True}
    whole = run_fit(DANET, fold, params, **job)
    resumed = run_fit(DANET, fold, params, checkpoint=whole.checkpoints[0], **job)
    assert resumed.steps[-1].path == ("CUDA graph", "")
    assert resumed.checkpoints == whole.checkpoints[1:]


def test_validation_is_in_float32_whatever_the_caller_has_set(fit, monkeypatch):
    matmul, seen = torch.backends.cuda.matmul, []
    forward = torch.nn.Sequential.forward
    watched = lambda *given: seen.append(matmul.fp32_precision) or forward(*given)  # noqa: E731
    monkeypatch.setattr(torch.nn.Sequential, "forward", watched)
    with matmul_precision("tf32"):
        assert fit().steps[-1].path == ("CUDA graph", "")
        assert matmul.fp32_precision == "tf32"
    assert seen == ["ieee", "ieee"]


def test_danet_20s_step_has_under_0_7_of_the_folded_forms_961_operations(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(size=2000) for i in range(54)}
    fold = make_fold(tmp_path, columns, rng.integers(7, size=2000), "multiclass")
    params = shipped_space(DANET, fold, "paper").portfolio[0]
    counts = traced_step("danet", params, fold, monkeypatch)
    assert (params["depth"], counts["gate_backward"]) == (20, 30)
    assert counts.total() < 0.7 * 961


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("name", NETS)
def test_no_step_reads_a_value_on_the_host_or_sends_one(name, task, tmp_path, monkeypatch):
    fold, family = mixed_fold(tmp_path, task), find_family(name)
    params = shipped_space(family, fold).portfolio[0] | {"embedding": 2, "curves": 2, "periodic": 0}
    counts = traced_step(name, params, fold, monkeypatch)
    assert counts["sum_by_entry"]
    assert not counts.keys() & {"_local_scalar_dense", "nonzero", "copy from the host"}
