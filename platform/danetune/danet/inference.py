"""Run a compressed DANet with no torch: in the kernels, or in NumPy where they cannot be had."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from danetune.danet import kernels
from danetune.danet.blocks import RAW, Sources, wiring
from danetune.danet.compressed import CompressedDANet, Floats, Layer
from danetune.danet.threads import in_tiles


class Runner:
    def __init__(self, network: CompressedDANet, threads: int = 1) -> None:
        self._network, self._threads = network, threads
        self._tile: Callable[[Floats], Floats]
        if obstacle := kernels.obstacle():
            warnings.warn(f"DANet predicts in NumPy, more slowly: {obstacle}.", stacklevel=2)
            self._tile = partial(_in_numpy, network)
        else:
            from danetune.danet.kernels.inference import Served

            self._tile = Served(network)

    def __call__(self, x: Floats) -> Floats:
        """x: [rows, len(network.reads)]. Returns logits or values of [rows, outputs]."""
        if x.shape[1:] != self._network.reads.shape:
            raise ValueError(f"Expected [rows, {len(self._network.reads)}], not {list(x.shape)}.")
        return in_tiles(self._tile, x, self._network.architecture.outputs, self._threads)


def _in_numpy(network: CompressedDANet, x: Floats) -> Floats:
    wired, outputs = wiring(network.architecture), {RAW: x.astype(np.float32, copy=False)}

    def summed(sources: Sources) -> Floats:
        return np.asarray(sum(share * outputs[source] for source, share in sources.items()))

    # A shut gate overflows exp to infinity, and dividing by that gives the right answer, 0.
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for place, (wire, layer) in enumerate(zip(wired.layers, network.layers, strict=True)):
            outputs[place] = np.zeros((len(x), wire.outputs), np.float32)
            outputs[place][:, layer.units] = _abstract(layer, summed(wire.sources))
        *hidden, last = network.head
        x = summed(wired.features)
        for weight, bias in hidden:
            x = np.maximum(x @ weight.T + bias, 0)
        return x @ last[0].T + last[1]


def _abstract(layer: Layer, x: Floats) -> Floats:
    """Eq. 6, as ReLU(value) / (1 + exp(-gate)): [rows, inputs] to [rows, units]."""
    fused = np.zeros((len(x), len(layer.units)), np.float32)
    for live, weight, bias in layer.groups():
        value, gate = (x[:, live] @ weight[..., half] + bias[:, half] for half in range(2))
        fused += np.maximum(value, 0) / (1 + np.exp(-gate))
    return fused
