"""Ray's part in a simulation: nodes that join and die, their free resources, and idle workers."""

import math
from collections import defaultdict
from dataclasses import dataclass

from danetune.scheduling.placement import Node, Request


@dataclass(frozen=True)
class SimulatedNode:
    node: Node
    joins_at: float = 0.0
    dies_at: float = math.inf


@dataclass
class Worker:
    """`gpus` has the indices of the GPUs that it is using."""

    node: "LiveNode"
    request: Request
    gpus: tuple[int, ...] = ()
    started: bool = False
    has_torch: bool = False


class LiveNode:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._free_cpus, self._free_gpus = node.cpus, [1.0] * int(node.gpus)
        self._idle: dict[Request, list[Worker]] = defaultdict(list)

    def acquire(self, request: Request) -> Worker | None:
        """As Ray does, it packs fractions onto the first GPU with room, and reuses workers."""
        if request.cpus > self._free_cpus:
            return None
        share, count = min(request.gpus, 1), math.ceil(request.gpus)
        gpus = [gpu for gpu, free in enumerate(self._free_gpus) if free >= share - 1e-9][:count]
        if len(gpus) < count:
            return None
        worker = self._idle[request].pop() if self._idle[request] else Worker(self, request)
        worker.gpus = tuple(gpus)
        self._change(worker, -1)
        return worker

    def release(self, worker: Worker) -> None:
        self._change(worker, +1)
        self._idle[worker.request].append(worker)

    def _change(self, worker: Worker, sign: int) -> None:
        self._free_cpus += sign * worker.request.cpus
        for gpu in worker.gpus:
            self._free_gpus[gpu] += sign * min(worker.request.gpus, 1)
