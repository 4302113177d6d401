"""The arrays that the kernels work in, for one architecture."""

import ctypes
import math
from functools import cache
from itertools import accumulate

import numpy as np

from danetune.danet import layout
from danetune.danet.architecture import Architecture
from danetune.danet.blocks import RAW, wiring
from danetune.danet.kernels.forward import CHUNK_UNITS, MEANS_AT_ONCE
from danetune.danet.kernels.jit import host
from danetune.danet.kernels.plan import Group, Layer, Network, Rows
from danetune.danet.kernels.products import strip_rows

Arrays = Network[np.ndarray, np.ndarray, int]
RowArrays = Rows[np.ndarray, np.ndarray, int]
_CACHE_LINE = 16
# Places are int32, and packing may double the weights.
_MOST_WEIGHTS = 2**30 - 1


def floats(*shape: int) -> np.ndarray:
    """Not cleared, and starting on a cache line so that no register's load straddles two."""
    room = np.empty(math.prod(shape) + _CACHE_LINE, np.float32)
    start = -(ctypes.addressof(ctypes.c_char.from_buffer(room.data)) // room.itemsize) % _CACHE_LINE
    return room[start : start + math.prod(shape)].reshape(shape)


def span_and_stride(rows: int) -> tuple[int, int]:
    """Lines lie an odd number of cache lines apart, or a strip would crowd into a few sets."""
    strip = strip_rows(host().lanes)
    span = -(-rows // strip) * strip
    return span, span | _CACHE_LINE


class Tiling:
    """`raw` is the number of raw features, which pruning may have lowered."""

    def __init__(self, architecture: Architecture, raw: int) -> None:
        if (weights := layout.size(architecture, "weight")) > _MOST_WEIGHTS:
            raise ValueError(f"{weights:,} weights are more than the kernels' tables can address.")
        self.architecture, self.raw = architecture, raw
        wires, features = wiring(architecture).layers, wiring(architecture).features
        starts = list(accumulate((wire.outputs for wire in wires), initial=raw))
        self.features = slice(starts[-1], starts[-1] + architecture.features)
        self.layers: list[Layer[int]] = []
        self._sources: list[int] = []
        self._shares: list[float] = []
        self.inputs = 0
        for wire, line in zip(wires, starts, strict=False):
            kinds: tuple[layout.Kind, ...] = ("mask", "weight", "norm")
            offsets = [layout.offset(architecture, kind, wire) for kind in kinds]
            inputs = raw if RAW in wire.sources else wire.inputs
            self._add(inputs, wire.outputs, line, wire.sources, starts, offsets)
        self._add(architecture.features, 0, starts[-1], features, starts, [0, 0, 0])
        self._tables = (
            np.array(self.layers, np.int32),
            np.array(self._sources, np.int32),
            np.array(self._shares, np.float32),
        )
        self.widest = max(raw, architecture.hidden, architecture.features)

    def _add(
        self,
        inputs: int,
        outputs: int,
        line: int,
        sources: dict[int, float],
        starts: list[int],
        offsets: list[int],
    ) -> None:
        first = len(self._sources)
        self.layers.append(Layer(inputs, outputs, line, self.inputs, first, len(sources), *offsets))
        self._sources += [0 if source == RAW else starts[source] for source in sources]
        self._shares += sources.values()
        self.inputs += inputs

    def network(
        self, live: np.ndarray, weight: np.ndarray, gain: np.ndarray, bias: np.ndarray
    ) -> Arrays:
        """With blank tables for all that depends on the masks."""
        depth, width = len(self.layers) - 1, self.architecture.width
        used = np.zeros(self.inputs, np.int32)
        used[self.layers[-1].first_input :] = 1
        return Network(
            depth,
            width,
            *self._tables,
            groups=np.zeros((depth * width, len(Group._fields)), np.int32),
            live=live,
            used=used,
            order=np.zeros(self.features.stop, np.int32),
            read=np.zeros(depth, np.int32),
            weight=weight,
            gain=gain,
            bias=bias,
        )

    def rows(self, x: np.ndarray, after: RowArrays | None = None) -> RowArrays:
        """A tile that starts with x, of [rows, raw], and the room to work on it.

        after: rows that the same thread works on, whose room is shared if it suits.
        """
        span, stride = span_and_stride(len(x))
        tile = floats(self.features.stop, stride)
        tile[: self.raw, : len(x)] = x.T
        tile[: self.raw, len(x) :] = 0
        if after is not None and after.stride == stride:
            return after._replace(span=span, tile=tile)
        # A chunk's products and two spare lines, or else the means of one group.
        z = floats(
            max(2 * CHUNK_UNITS + 2, (2 * self.widest + MEANS_AT_ONCE) // stride + 1), stride
        )
        z.fill(0)
        live = np.empty(self.widest, np.int32)
        return Rows(span, stride, tile, floats(self.widest, stride), z, live)


@cache
def tiling(architecture: Architecture) -> Tiling:
    return Tiling(architecture, architecture.inputs)
