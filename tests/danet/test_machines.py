"""The kernels on CPUs other than this one."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from danetune.danet import kernels
from danetune.danet.compression import compress
from danetune.danet.inference import Runner
from danetune.danet.kernels import jit, tiles
from danetune.danet.kernels.backward import backward
from danetune.danet.kernels.jit import Machine
from support.danet_oracle import Oracle, assert_near, assert_trains_as_the_oracle, small_network


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_registers_of_any_width_follow_the_equations(lanes, monkeypatch):
    """LLVM splits a vector that is wider than this CPU's, so every CPU's code can run here."""
    machine = replace(jit.host(), lanes=lanes)
    for module in (jit, tiles):
        monkeypatch.setattr(module, "host", lambda: machine)
    network = small_network(inputs=21, hidden=11, features=37, ghost_batch=40).float()
    assert_trains_as_the_oracle(network, 97)
    x = torch.randn(50, 21)
    compressed = compress(network.eval())
    run, inputs = Runner(compressed), np.ascontiguousarray(x[:, compressed.reads])
    served = run(inputs)
    np.testing.assert_array_equal(np.concatenate([run(row[None]) for row in inputs]), served)
    assert_near(torch.from_numpy(served), Oracle(network)(x.double()))


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "multiply_add"),
    [
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f", r"vfmadd\d+ps.*%zmm"),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", r"fmla\s+v\d+\.4s"),
    ],
    ids=["AVX-512", "Arm"],
)
def test_other_cpus_get_their_own_vector_instructions(triple, cpu, features, multiply_add):
    machine = Machine.of(triple, cpu, features)
    assert re.search(multiply_add, machine.target().emit_assembly(backward.module(machine)))


def test_a_compiler_that_cannot_be_loaded_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    monkeypatch.setattr(kernels, "_fault", kernels._fault.__wrapped__)
    assert "llvmlite" in kernels.obstacle()
