import os
import subprocess
import sys

import pytest
import torch

from danetune.families import find_family
from danetune.families.boosting.gpu_memory import GpuMemory
from danetune.families.contract import CONTEXT_BYTES
from danetune.families.probe import ALL_GPUS, Findings, Probe, install_advice
from danetune.families.xgboost import library as xgboost_library
from support.broken import NO_LIBGOMP, cuda_torch, lightgbm_without_libgomp, write_package
from support.fits import even_steps, run_fit
from support.tables import mixed_fold


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def findings(packages=(), gpus=0, **options):
    with Probe(packages, gpus) as probe:
        return probe.findings(**options)


def test_working_libraries_have_no_error():
    assert findings(["torch", "lightgbm", "xgboost", "catboost", "scikit-learn"]) == Findings()


def test_each_library_that_cannot_load_is_named_and_the_others_are_not(path):
    lightgbm_without_libgomp(path)
    write_package(path, "torch", "raise ImportError('undefined symbol: ncclCommShrink')")
    write_package(path, "chatty", "print('hello', flush=True)")
    write_package(path, "catboost", "import os; os.kill(os.getpid(), 9)")
    errors = findings(["torch", "lightgbm", "chatty", "catboost"]).load_errors
    assert errors == {
        "torch": "undefined symbol: ncclCommShrink",
        "lightgbm": NO_LIBGOMP,
        "catboost": "it crashed Python, with status -9",
    }
    assert "apt-get install libgomp1" in install_advice("lightgbm", errors["lightgbm"])
    assert "brew install libomp" in install_advice("lightgbm", "not loaded: @rpath/libomp.dylib")


def test_only_the_gpus_that_ray_has_are_checked(path):
    cuda_torch(path, [("H100", 80), ("L4", 24), ("old display card", 2)])
    assert findings(gpus=2) == Findings(gpus=(("H100", 80), ("L4", 24)))
    assert findings(gpus=ALL_GPUS).gpu_error == (
        "torch 2.11.0 cannot run on the old display card: CUDA error: no kernel image is available"
    )


@pytest.mark.parametrize(
    ("init", "error"),
    [
        ("raise RuntimeError('The driver is too old.')", "The driver is too old"),
        ("import os; os._exit(3)", "it crashed Python, with status 3"),
    ],
)
def test_gpus_that_fail_leave_torch_to_the_cpus(path, init, error):
    cuda_torch(path, [("H100", 80)], init)
    assert findings(["torch"], 1) == Findings(gpu_error=error)


def test_a_gpu_that_hangs_does_not_count(path):
    cuda_torch(path, [("H100", 80)], "import time; time.sleep(600)")
    assert findings(["torch"], 1, seconds=0.2).gpu_error.startswith("torch did not answer")


@pytest.mark.skipif(bool(torch.version.cuda or torch.version.hip), reason="needs a CPU build")
def test_a_cpu_build_of_torch_has_no_gpus():
    assert findings(gpus=1).gpu_error == f"torch {torch.__version__} was built without CUDA"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the log of Linux's loader")
def test_a_preloaded_worker_has_not_started_cuda_so_its_gpus_can_still_be_hidden():
    script = """
import os, danetune.cluster.preload, xgboost
os.write(2, b"PRELOADED")
xgboost.Booster({"device": "cuda"}).save_config()
"""
    environment = os.environ | {"LD_DEBUG": "files"}
    log = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    before, after = log.stderr.split(b"PRELOADED")
    assert b"libcuda.so" not in before
    assert b"libcuda.so" in after


def test_xgboost_refuses_trees_that_would_outgrow_its_gpu_share(tmp_path, monkeypatch):
    class StartedError(Exception):
        pass

    def start(*_):
        raise StartedError

    total = 4 * (CONTEXT_BYTES + 2**22)
    monkeypatch.setattr(xgboost_library, "gpu_memory", lambda _: GpuMemory(total, total))
    monkeypatch.setattr(xgboost_library.xgboost, "Booster", start)
    fold = mixed_fold(tmp_path)
    for depth, share, outcome in [
        (4, 0.25, StartedError),
        (12, 0.25, MemoryError),
        (12, 0.5, StartedError),
    ]:
        job = {"steps": even_steps(4), "device": "cuda:0", "gpu_share": share}
        with pytest.raises(outcome):
            run_fit(find_family("xgboost"), fold, {"max_depth": depth}, **job)
