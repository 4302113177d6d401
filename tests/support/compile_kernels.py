"""Compile every Triton kernel with no GPU, as a step launches it: compile_kernels.py 75 80 ..."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import KernelInterface, mangle_type

from danetune.danet.architecture import Architecture
from danetune.danet.gpu.training import run_kernels
from danetune.danet.stack import Stack
from danetune.families.neural.gpu.lookups import Curves

launches = {}
KernelInterface.__getitem__ = lambda kernel, _: lambda *a, **k: launches.update({kernel: (a, k)})
x = Curves.apply(torch.zeros(512, 3), torch.zeros(3, 9), torch.zeros(3, 2, 9, requires_grad=True))
run_kernels(Stack(Architecture(inputs=9, outputs=1)), x).sum().backward()

for capability in sys.argv[1:]:
    for kernel, (arguments, constants) in launches.items():
        constants = dict(constants)
        options = {"num_warps": constants.pop("num_warps", 4)}
        types = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
        source = ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
        compiled = triton.compile(source, GPUTarget("cuda", int(capability), 32), options)
        print(capability, kernel.fn.__name__, len(compiled.asm["cubin"]))
