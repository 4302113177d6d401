"""A compressed DANet, laid out for the kernels."""

from functools import cached_property

import numpy as np

from danetune.danet import layout
from danetune.danet.compressed import CompressedDANet
from danetune.danet.kernels.forward import evaluate
from danetune.danet.kernels.head import linear, run_head
from danetune.danet.kernels.plan import Group, Linear
from danetune.danet.kernels.products import TILE_LINES
from danetune.danet.kernels.row import PANEL, RowRunner
from danetune.danet.kernels.tiles import Tiling


class Served:
    def __init__(self, network: CompressedDANet) -> None:
        architecture, width = network.architecture, network.architecture.width
        self._network, self._tiling = network, Tiling(architecture, len(network.reads))
        norms = layout.size(architecture, "norm")
        overrun = np.zeros(max(TILE_LINES, PANEL), np.float32)
        self._net = net = self._tiling.network(
            live=np.concatenate([layer.live for layer in network.layers]),
            weight=np.concatenate([*(layer.weight.ravel() for layer in network.layers), overrun]),
            gain=np.ones(norms, np.float32),
            bias=np.zeros(norms, np.float32),
        )
        live = weight = 0
        for index, layer in enumerate(network.layers):
            row, read = self._tiling.layers[index], len(layer.units)
            net.read[index] = read
            net.order[row.line : row.line + read] = layer.units
            net.used[row.first_input + layer.live] = 1
            biases = net.bias[row.norm :][: width * 2 * row.outputs].reshape(width, 2, -1)
            biases[..., layer.units] = layer.bias.swapaxes(1, 2)
            for k, count in enumerate(layer.counts.tolist()):
                net.groups[index * width + k] = Group(live, count, weight, pitch=2 * read)
                live, weight = live + count, weight + count * 2 * read
        self._head = [
            Linear(matrix.shape[1], len(matrix), matrix, bias, relu=int(place < len(network.head)))
            for place, (matrix, bias) in enumerate(network.head, 1)
        ]
        # Now, so that the first rows are as quick as any others.
        evaluate.load()
        linear.load()

    @cached_property
    def _one_row(self) -> RowRunner:
        return RowRunner(self._network, self._tiling, self._net)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[rows, inputs] to [rows, outputs]."""
        if len(x) == 1:
            return self._one_row(x)
        evaluate(self._net, work := self._tiling.rows(x))
        *_, outputs = run_head(self._head, work, self._tiling.features.start)
        return outputs.values[:, : len(x)].T
