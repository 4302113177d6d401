"""What a fit asks of the cluster, and whether the cluster has room for it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from danetune.errors import InputError, RunError
from danetune.search.spaces import Space
from danetune.settings import Settings
from danetune.tables.dataset import TableInfo

# Ray reuses an actor only for an identical request, so there are few sizes.
GPU_SHARES = (0.25, 0.5, 1.0)
_CUDA_CONTEXT_BYTES = 600 * 2**20
# A search goes on to larger configurations than its first ones.
_HEADROOM = 4
_UNKNOWN_GPU_BYTES = 15 * 2**30
_CELLS_FOR_THREADS = 1_000_000
_MOST_THREADS = 8


@dataclass(frozen=True, order=True)
class Request:
    gpus: float
    cpus: int

    def __str__(self) -> str:
        cpus = f"{self.cpus} CPU{'s' * (self.cpus != 1)}"
        return f"{cpus} and {self.gpus:g} GPU{'s' * (self.gpus > 1)}" if self.gpus else cpus


@dataclass(frozen=True)
class Node:
    """`key` is Ray's id. A node that is not up yet has no key, and no library `versions`."""

    name: str
    cpus: float
    gpus: float = 0
    gpu_bytes: int | None = None
    memory: float | None = None
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)
    key: str = ""

    def holds(self, request: Request) -> bool:
        return request.cpus <= self.cpus and request.gpus <= self.gpus


@dataclass(frozen=True)
class Capacity:
    """The nodes that are up, and the kinds of node that an autoscaler may add."""

    nodes: tuple[Node, ...]
    promised: tuple[Node, ...] = ()

    @property
    def possible(self) -> tuple[Node, ...]:
        return self.nodes + self.promised

    @property
    def kinds(self) -> set[tuple[float, float]]:
        return {(node.cpus, node.gpus) for node in self.possible}

    def ever_holds(self, request: Request) -> bool:
        return any(node.holds(request) for node in self.possible)

    def most_bytes(self, *, gpu: bool) -> float:
        """The most memory that a node, or one GPU, could give a fit. No limit if one is unknown."""
        nodes = [node for node in self.possible if node.holds(Request(int(gpu), 1))]
        sizes = (node.gpu_bytes if gpu else node.memory for node in nodes)
        return max((size or math.inf for size in sizes), default=math.inf)

    def overflow(self, requests: Iterable[Request]) -> Counter[Request]:
        """The requests that are left over when the largest are placed first."""
        left = Counter(requests)
        sizes = sorted(left, reverse=True)
        for node in self.nodes:
            cpus, gpus = node.cpus, node.gpus
            for size in sizes:
                # A GPU holds a whole number of fractions, and the rest of it is lost.
                share = 1 / math.floor(1 / size.gpus + 1e-9) if 0 < size.gpus < 1 else size.gpus
                room = min(cpus / size.cpus, gpus / share if share else math.inf)
                placed = min(left[size], math.floor(room + 1e-9))
                left[size] -= placed
                cpus, gpus = cpus - placed * size.cpus, gpus - placed * share
        return +left

    def slots(self, request: Request) -> int:
        """How many such fits the nodes that are up can run at once."""
        plenty = int(sum(node.cpus for node in self.nodes))
        return plenty - self.overflow([request] * plenty)[request]


def choose_request(space: Space, table: TableInfo, settings: Settings, room: Capacity) -> Request:
    """Refuses what no node can ever hold, because Ray would wait for it for ever."""
    gpus = _gpu_share(space, table, settings, room)
    request = Request(gpus, settings.cpus_per_trial or _threads(space, table, room, gpus))
    if not room.ever_holds(Request(0, 1)):
        raise RunError("No node of the cluster offers a CPU, and none has joined in time.")
    if not room.ever_holds(request):
        largest = max(room.possible, key=lambda node: (node.gpus * bool(gpus), node.cpus))
        raise InputError(
            f"A {space.family.name} trial asks for {request}, which no node can hold: the largest "
            f"has {largest.cpus:g} CPUs and {largest.gpus:g} GPUs. "
            "Lower --cpus-per-trial or --gpus-per-trial."
        )
    return request


def _need(space: Space, table: TableInfo, room: Capacity, *, gpu: bool) -> float:
    """That of the largest first configuration which will not be refused, or all that there is."""
    most = room.most_bytes(gpu=gpu)
    needs = (space.family.need(params, table, gpu=gpu) for params in space.portfolio)
    return max((need for need in needs if need <= most), default=most)


def _threads(space: Space, table: TableInfo, room: Capacity, gpus: float) -> int:
    """Several for a large table on a large node, and enough that the node's memory goes round."""
    nodes = [node for node in room.possible if node.holds(Request(gpus, 1))]
    if gpus or not nodes:
        return 1
    smallest = int(min(node.cpus for node in nodes))
    large = table.train_rows * len(table.features.columns) >= _CELLS_FOR_THREADS
    threads = max(min(smallest // 4, _MOST_THREADS), 1) if large else 1
    for_each = min((node.memory / node.cpus for node in nodes if node.memory), default=math.inf)
    need = _need(space, table, room, gpu=False)
    while threads * for_each < need and threads < smallest:
        threads = min(2 * threads, smallest)
    return threads


def _gpu_share(space: Space, table: TableInfo, settings: Settings, room: Capacity) -> float:
    family, given = space.family, settings.gpus_per_trial
    if family.gpu_cells is None:
        return 0.0
    if (share := given.get(family.name) if isinstance(given, dict) else given) is not None:
        return share
    nodes = [node for node in room.possible if node.gpus >= 1 and node.cpus >= 1]
    # A CPU-only build is installed under another name, as xgboost-cpu is.
    built = all(family.package in (None, *node.versions) for node in nodes if node.versions)
    if not nodes or not built or table.train_rows * len(table.features.columns) < family.gpu_cells:
        return 0.0
    need = _CUDA_CONTEXT_BYTES + _HEADROOM * _need(space, table, room, gpu=True)
    memory = min(node.gpu_bytes or _UNKNOWN_GPU_BYTES for node in nodes)
    return next((share for share in GPU_SHARES if need <= share * memory), 1.0)


def enlarged(request: Request, room: Capacity) -> Request | None:
    """The next size up, for a fit that ran out of memory. More CPUs mean fewer neighbours."""
    if request.gpus:
        larger = [Request(share, request.cpus) for share in GPU_SHARES if share > request.gpus]
    else:
        larger = [Request(0.0, 2 * request.cpus)]
    return next(filter(room.ever_holds, larger), None)
