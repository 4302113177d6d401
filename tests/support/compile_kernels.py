"""Compile every Triton kernel with no GPU, as a step launches it: compile_kernels.py 75 80 ..."""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import KernelInterface

from danetune.danet.architecture import Architecture
from danetune.danet.gpu.training import run_kernels
from danetune.danet.stack import Stack
from danetune.families.neural.gpu.lookups import Curves


def compile_step(capability):
    """Each kernel's machine code. Triton keeps its kernels by device, so each target is one."""
    found = {}
    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(driver)

    def launcher(kernel, grid):
        def compile_only(*arguments, **constants):
            compiled = kernel.run(*arguments, grid=grid, warmup=True, **constants)
            found[kernel.fn.__name__] = compiled.asm["cubin"]

        return compile_only

    KernelInterface.__getitem__ = launcher
    values = torch.zeros(3, 2, 9, requires_grad=True)
    x = Curves.apply(torch.zeros(512, 3), torch.zeros(3, 9), values)
    run_kernels(Stack(Architecture(inputs=9, outputs=1, depth=2)), x).sum().backward()
    return found


for capability in sys.argv[1:]:
    for name, code in compile_step(int(capability)).items():
        print(capability, name, len(code))
