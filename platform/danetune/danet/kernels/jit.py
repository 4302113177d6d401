"""From a kernel's Python to machine code. That is quick enough to need no cache on disk."""

import ctypes
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, Self, get_origin, get_type_hints

from llvmlite import binding, ir

from danetune.danet.kernels.language import FLOAT, INT, STORED_INT, Pointer, Value, writing
from danetune.danet.kernels.plan import Floats, Ints, Number

_ELEMENTS: dict[Any, Any] = {Floats: FLOAT, Ints: STORED_INT}
# By process, because a child of a fork inherits a lock as it was, held or not.
_ONE_AT_A_TIME: dict[int, threading.Lock] = {}


@dataclass(frozen=True)
class Machine:
    """A CPU as LLVM names it, and the floats in one of its vector registers."""

    triple: str
    cpu: str
    features: str
    lanes: int

    @classmethod
    def of(cls, triple: str, cpu: str, features: str) -> Self:
        has = features.split(",")
        return cls(triple, cpu, features, 16 if "+avx512f" in has else 8 if "+avx" in has else 4)

    def target(self) -> Any:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        target = binding.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, jit=True)


@cache
def host() -> Machine:
    features = binding.get_host_cpu_features().flatten()
    return Machine.of(binding.get_process_triple(), binding.get_host_cpu_name(), features)


class Kernel:
    """Decorates a function of tuples such as `plan`'s, which is then called with arrays in them.

    The arrays must be NumPy's, contiguous and large enough. A call releases Python's lock.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self._write, self.name = write, write.__name__
        self._tuples = [get_origin(hint) for hint in get_type_hints(write).values()][:-1]
        self._kinds = [kind for each in self._tuples for kind in each.__annotations__.values()]
        self._compiled: dict[Machine, tuple[Callable[..., None], object]] = {}

    def __call__(self, *tuples: tuple[Any, ...]) -> None:
        self.load()(*chain.from_iterable(tuples))

    def load(self) -> Callable[..., None]:
        """Compile for this CPU, unless that is done."""
        if (machine := host()) not in self._compiled:
            with _ONE_AT_A_TIME.setdefault(os.getpid(), threading.Lock()):
                if machine not in self._compiled:
                    self._compiled[machine] = self._compile(machine)
        return self._compiled[machine][0]

    def module(self, machine: Machine) -> Any:
        """LLVM's optimised form."""
        kinds = [INT if kind is Number else ir.PointerType() for kind in self._kinds]
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), self.name)
        function.module.triple = machine.triple
        arguments = (
            Value(code) if kind is Number else Pointer.into(code, _ELEMENTS[kind])
            for kind, code in zip(self._kinds, function.args, strict=True)
        )
        with writing(function, machine.lanes):
            self._write(*(each(*(next(arguments) for _ in each._fields)) for each in self._tuples))
        module = binding.parse_assembly(str(function.module))
        # The kernels are unrolled and in vectors already, and more of that only costs time.
        tuning = binding.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
        passes = binding.create_pass_builder(machine.target(), tuning)
        passes.getModulePassManager().run(module, passes)
        return module

    def _compile(self, machine: Machine) -> tuple[Callable[..., None], object]:
        """The function, and the engine that owns its code."""
        engine = binding.create_mcjit_compiler(self.module(machine), machine.target())
        engine.finalize_object()
        kinds = [ctypes.c_int64 if kind is Number else ctypes.py_object for kind in self._kinds]
        return ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address(self.name)), engine
