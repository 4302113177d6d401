"""Each family that can use a GPU fits on one, and its model predicts where there is none."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from danetune.families import all_families
from danetune.families.boosting.gpu_memory import gpu_memory
from danetune.families.probe import ALL_GPUS, Probe, has_gpu_driver
from support.fits import even_steps, run_fit, valid_rows
from support.tables import mixed_fold

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]
FAMILIES = {name: f for name, f in all_families().items() if f.gpu_cells is not None}
PREDICT = """
import pickle, sys
from danetune.families import find_family
name, files, target, rows = pickle.load(sys.stdin.buffer)
pickle.dump(find_family(name).load(files, target, 1)(rows), sys.stdout.buffer)
"""


@pytest.mark.parametrize(
    ("name", "task"), [(name, task) for name, family in FAMILIES.items() for task in family.tasks]
)
def test_it_fits_on_a_gpu_and_predicts_on_a_cpu(name, task, tmp_path, monkeypatch):
    # Other tests may have imported Ray. This makes any import of it fail.
    monkeypatch.setitem(sys.modules, "ray", None)
    fold = mixed_fold(tmp_path, task)
    metric, good = ("r2", 0.7) if task == "regression" else ("accuracy", 0.65)
    job = {"steps": even_steps(60), "device": "cuda:0", "gpu_share": 0.25}
    outcome = run_fit(FAMILIES[name], fold, metric=metric, keep=True, **job)
    assert outcome.score > good
    assert outcome.steps[-1].path == ("CUDA graph" if FAMILIES[name].net else "", "")
    predicted = subprocess.check_output(
        [sys.executable, "-c", PREDICT],
        input=pickle.dumps((name, outcome.fitted.files, fold.info.target, valid_rows(fold))),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    np.testing.assert_allclose(pickle.loads(predicted), outcome.fitted.valid, rtol=1e-3, atol=1e-3)
    if checkpoint := outcome.checkpoints[0]:
        resumed = run_fit(FAMILIES[name], fold, metric=metric, checkpoint=checkpoint, **job)
        assert resumed.score > good


def test_the_probe_finds_the_gpus_that_torch_has():
    with Probe(["torch"], ALL_GPUS) as probe:
        findings = probe.findings()
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    assert (findings.load_errors, findings.gpu_error) == ({}, "")
    assert list(findings.gpus) == [(card.name, card.total_memory) for card in cards]
    assert has_gpu_driver()


def test_the_boosters_see_the_memory_that_torch_sees():
    assert gpu_memory("cuda:0") == pytest.approx(torch.cuda.mem_get_info(0), rel=0.05)
