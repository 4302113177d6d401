"""Run a compressed DANet with no torch: in the kernels, or in NumPy where they cannot be had."""

import warnings
from collections.abc import Callable

from danetune.danet import kernels
from danetune.danet.compressed import CompressedDANet, Floats
from danetune.danet.dense import DenseNetwork
from danetune.danet.threads import in_tiles
from danetune.installation import lacks


class Runner:
    def __init__(self, network: CompressedDANet, threads: int = 1) -> None:
        self._network, self._threads = network, threads
        self._tile: Callable[[Floats], Floats]
        if obstacle := kernels.obstacle():
            if not lacks("kernels"):
                warnings.warn(f"DANet predicts in NumPy, more slowly: {obstacle}.", stacklevel=2)
            self._tile = DenseNetwork(network)
        else:
            from danetune.danet.kernels.inference import Served

            self._tile = Served(network)

    def __call__(self, x: Floats) -> Floats:
        """x: [rows, len(network.reads)]. Returns logits or values of [rows, outputs]."""
        if x.shape[1:] != self._network.reads.shape:
            raise ValueError(f"Expected [rows, {len(self._network.reads)}], not {list(x.shape)}.")
        return in_tiles(self._tile, x, self._network.architecture.outputs, self._threads)
