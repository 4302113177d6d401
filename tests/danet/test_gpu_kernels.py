"""The Triton kernels against the oracle: on a GPU, or under Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from danetune.danet.gpu import using_kernels
from danetune.danet.stack import Stack
from support.danet_oracle import SHORTCUTS, assert_trains_as_the_oracle, small_network
from support.gpus import DEVICE, ON_EITHER

pytest.importorskip("triton")
pytestmark = ON_EITHER


@pytest.fixture(autouse=True)
def on_the_kernels(monkeypatch):
    monkeypatch.delattr("danetune.danet.network.run_folded")
    monkeypatch.setattr("danetune.danet.network.suits_kernels", lambda *_: False)
    with using_kernels():
        yield


@pytest.mark.parametrize("shortcut", SHORTCUTS)
@pytest.mark.parametrize("rows", [5, 16, 17, 21], ids=["short", "whole", "one over", "ragged"])
def test_training_follows_the_equations(shortcut, rows):
    network = small_network(shortcut=shortcut, width=2).float()
    assert_trains_as_the_oracle(network, rows, device=DEVICE)


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [
        (600, {"ghost_batch": 256, "hidden": 20, "features": 16}),
        (30, {"inputs": 300, "spread": 0.1}),
        (30, {"inputs": 300, "spread": 3}),
        (30, {"features": 70, "width": 3, "ghost_batch": 11}),
    ],
)
def test_sizes_of_several_tiles(rows, sizes):
    network = small_network(**{"depth": 2, "width": 1} | sizes).float()
    assert_trains_as_the_oracle(network, rows, device=DEVICE)


def test_dropout_scales_each_shortcuts_input(monkeypatch):
    drawn, draw = [], Stack.shortcut_noise
    monkeypatch.setattr(Stack, "shortcut_noise", lambda *a: drawn.append(draw(*a)) or drawn[0])
    network = small_network(depth=4, width=1, shortcut_dropout=0.25).float()
    assert_trains_as_the_oracle(network, 21, device=DEVICE, dropout=lambda: list(drawn[0].cpu()))
    assert drawn[0].unique().tolist() == pytest.approx([0, 4 / 3])
    assert not torch.equal(*drawn[0])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("name", ["mask_logits", "weight"])
@torch.no_grad()
def test_a_diverged_net_gives_nan_outputs(name, value):
    network = small_network(depth=2, width=1, spread=0.1).float().to(DEVICE)
    getattr(network.stack, name)[0] = value
    assert network(torch.randn(8, 7, device=DEVICE)).isnan().all()


def test_the_kernels_compile_for_every_supported_gpu(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
    script = Path(__file__).parents[1] / "support/compile_kernels.py"
    printed = subprocess.check_output(
        [sys.executable, script, "75", "80", "86", "90"],
        env=environment | {"TRITON_CACHE_DIR": str(tmp_path)},
        text=True,
    )
    assert len(printed.splitlines()) == 4 * 8
    assert all(int(line.split()[-1]) > 1000 for line in printed.splitlines())
