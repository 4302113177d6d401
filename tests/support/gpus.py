"""Run the GPU's code on a GPU if there is one, and otherwise under Triton's interpreter."""

from collections import Counter
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from danetune.danet import kernels
from danetune.danet.gpu import using_kernels
from danetune.families import find_family
from danetune.families.contract import FitJob
from danetune.families.neural import trainer
from danetune.families.neural.batches import Batch
from danetune.families.neural.gpu import cuda_graph
from danetune.metrics import DEFAULTS, find_metric

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"
NEEDS_GPU = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
# The interpreter computes with NumPy, on the cells that a kernel masks too.
ON_EITHER = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings(
        "ignore:.* encountered in:RuntimeWarning",
        "ignore::DeprecationWarning:triton",
        "ignore:DANet predicts in NumPy",
    ),
]


def simulate_graphs(monkeypatch):
    """With no GPU, a fit takes the fast path all the same, and a replay does its work again."""
    if DEVICE == "cpu":

        def graph(work):
            context = copy_context()
            return lambda: context.run(work)

        monkeypatch.setattr(kernels, "obstacle", lambda: "a GPU has no use for the CPU's kernels")
        monkeypatch.setattr(trainer, "wants_graph", lambda _: True)
        monkeypatch.setattr(cuda_graph, "side_stream", nullcontext)
        monkeypatch.setattr(cuda_graph, "Graph", graph)


def traced_step(name, params, fold, monkeypatch):
    """The operations of one fast step, on the meta device. Its tensors have no values to read."""
    found = []
    monkeypatch.setenv(kernels.SWITCH, "off")
    monkeypatch.setattr(trainer._Training, "run", lambda training, _: found.append(training))
    find_family(name).fit(FitJob(params, fold, find_metric(DEFAULTS[fold.info.target.task])), None)
    (training,) = found
    for own in training.optimiser.state.values():
        own |= {key: tensor.to("meta") for key, tensor in own.items()}
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    training.model.train().to("meta")
    step = replace(training.plain, passes=lambda rows: [slice(rows)])
    batch = Batch(*(tensor.to("meta") for tensor in next(training.batches(0)).tensors))
    rate = torch.empty((), device="meta")
    with using_kernels():
        # The first step also makes the tables that the kernels read.
        for _ in range(2):
            with _Operations(monkeypatch) as operations:
                step(batch, rate)
    return operations.counts


class _Operations(TorchDispatchMode):
    """Counts torch's operations but views, and the launches of Triton's kernels, which it skips."""

    def __init__(self, monkeypatch):
        from triton.runtime.jit import KernelInterface

        super().__init__()
        self.counts = Counter()

        def launcher(kernel, _):
            return lambda *_, **__: self.counts.update([kernel.fn.__name__])

        monkeypatch.setattr(KernelInterface, "__getitem__", launcher)

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if not operation.is_view:
            self.counts[operation.overloadpacket.__name__] += 1
        if operation is torch.ops.aten._to_copy.default and arguments[0].is_cpu:
            self.counts["copy from the host"] += 1
        # It returns nothing, and has no form for the meta device.
        if operation.overloadpacket is torch.ops.aten._fused_adamw_:
            return None
        return operation(*arguments, **keywords or {})
