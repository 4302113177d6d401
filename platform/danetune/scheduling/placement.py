"""What a fit requests of the cluster, and whether the cluster admits it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from danetune.errors import InputError, RunError
from danetune.families.contract import CONTEXT_BYTES
from danetune.runs.records import Fit
from danetune.scheduling.config import PolicyConfig
from danetune.search.problem import SearchOptions
from danetune.search.spaces import Space
from danetune.tables.dataset import TableInfo


class Request(NamedTuple):
    gpus: float
    cpus: int

    @classmethod
    def of(cls, fit: Fit) -> "Request":
        return cls(fit.gpus, fit.cpus)

    def __str__(self) -> str:
        cpus = f"{self.cpus} CPU{'s' * (self.cpus != 1)}"
        return f"{cpus} and {self.gpus:g} GPU{'s' * (self.gpus > 1)}" if self.gpus else cpus


@dataclass(frozen=True)
class Node:
    """`key` is Ray's id. A node that is not up yet has no key, and no library `versions`.

    gpus: those that work. `gpu_error` says why the node's GPUs do not.
    rocm: whether they are AMD's, which only the nets can use.
    unloadable: the packages that cannot be imported there.
    """

    name: str
    cpus: float
    gpus: float = 0
    gpu_bytes: int | None = None
    memory: float | None = None
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)
    key: str = ""
    gpu_error: str = ""
    rocm: bool = False
    unloadable: frozenset[str] = frozenset()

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
    def kinds(self) -> set[tuple[float, float, str]]:
        return {(node.cpus, node.gpus, node.gpu_error) for node in self.possible}

    def ever_holds(self, request: Request) -> bool:
        return any(node.holds(request) for node in self.possible)

    def max_bytes(self, *, gpu: bool) -> float:
        """The most memory that a node, or one GPU, could give a fit. No limit if one is unknown."""
        nodes = [node for node in self.possible if node.holds(Request(int(gpu), 1))]
        sizes = (node.gpu_bytes if gpu else node.memory for node in nodes)
        return max((size or math.inf for size in sizes), default=math.inf)

    def overflow(self, requests: Mapping[Request, int]) -> Counter[Request]:
        """The requests that are left over when the largest are placed first."""
        left = dict(requests)
        sizes = [(size, _gpus_used(size)) for size in sorted(left, reverse=True)]
        for node in self.nodes:
            cpus, gpus = node.cpus, node.gpus
            for size, share in sizes:
                room = min(cpus / size.cpus, gpus / share if share else math.inf)
                placed = min(left[size], math.floor(room + 1e-9))
                left[size] -= placed
                cpus, gpus = cpus - placed * size.cpus, gpus - placed * share
            if not any(left.values()):
                break
        return +Counter(left)

    def slots(self, request: Request) -> int:
        """How many such fits the nodes that are up can run at once."""
        if request not in self._slots:
            plenty = int(sum(node.cpus for node in self.nodes))
            self._slots[request] = plenty - self.overflow({request: plenty})[request]
        return self._slots[request]

    @cached_property
    def _slots(self) -> dict[Request, int]:
        return {}


def _gpus_used(request: Request) -> float:
    """A GPU holds a whole number of fractions, and the rest of it is lost."""
    return 1 / math.floor(1 / request.gpus + 1e-9) if 0 < request.gpus < 1 else request.gpus


def choose_request(
    space: Space,
    table: TableInfo,
    options: SearchOptions,
    capacity: Capacity,
    config: PolicyConfig,
) -> Request:
    """Refuses what no node can ever hold, because Ray would wait for it for ever."""
    gpus = _gpu_share(space, table, options, capacity, config)
    request = Request(
        gpus, options.cpus_per_trial or (1 if gpus else _cpus(space, table, capacity, config))
    )
    if not capacity.ever_holds(Request(0, 1)):
        raise RunError("No node of the cluster offers a CPU, and none has joined in time.")
    if gpus and not capacity.ever_holds(Request(gpus, 1)):
        for node in (node for node in capacity.nodes if node.gpu_error):
            raise InputError(
                f"A {space.family.name} trial asks for {request}, but no node's GPUs can be used: "
                f"{node.gpu_error}. Mend that, or leave out --gpus-per-trial."
            )
    if not capacity.ever_holds(request):
        largest = max(capacity.possible, key=lambda node: (node.gpus * bool(gpus), node.cpus))
        raise InputError(
            f"A {space.family.name} trial asks for {request}, which no node can hold: the largest "
            f"has {largest.cpus:g} CPUs and {largest.gpus:g} GPUs. "
            "Lower --cpus-per-trial or --gpus-per-trial."
        )
    return request


def _portfolio_bytes(space: Space, table: TableInfo, capacity: Capacity, *, gpu: bool) -> float:
    """The need of the largest entry that will not be refused, or else all that there is."""
    most = capacity.max_bytes(gpu=gpu)
    needs = (space.family.memory_bytes(params, table, gpu=gpu) for params in space.portfolio)
    return max((need for need in needs if need <= most), default=most)


def _cpus(space: Space, table: TableInfo, capacity: Capacity, config: PolicyConfig) -> int:
    """Several for a large table on a large node. A memory-heavy fit requests more, so that fewer
    run on a node.
    """
    if not (nodes := [node for node in capacity.possible if node.cpus >= 1]):
        return 1
    smallest = int(min(node.cpus for node in nodes))
    large = table.train_rows * len(table.features.columns) >= config.min_cells_for_threads
    cpus = max(min(smallest // config.fits_per_node, config.max_threads), 1) if large else 1
    bytes_per_cpu = min((n.memory / n.cpus for n in nodes if n.memory), default=math.inf)
    need = _portfolio_bytes(space, table, capacity, gpu=False)
    while cpus * bytes_per_cpu < need and cpus < smallest:
        cpus = min(2 * cpus, smallest)
    return cpus


def _gpu_share(
    space: Space,
    table: TableInfo,
    options: SearchOptions,
    capacity: Capacity,
    config: PolicyConfig,
) -> float:
    family = space.family
    if family.gpu_cells is None:
        return 0.0
    if (share := options.gpu_share(family.name)) is not None:
        return share
    nodes = [node for node in capacity.possible if node.holds(Request(1, 1))]
    # A CPU-only build is installed under another name, as xgboost-cpu is.
    built = all(family.package in (None, *node.versions) for node in nodes if node.versions)
    built &= family.net or not any(node.rocm for node in nodes)
    if not nodes or not built or table.train_rows * len(table.features.columns) < family.gpu_cells:
        return 0.0
    portfolio = _portfolio_bytes(space, table, capacity, gpu=True)
    return _smallest_share(config.gpu_headroom * portfolio, nodes, config)


def share_for(need: float, request: Request, capacity: Capacity, config: PolicyConfig) -> Request:
    """The request, with a larger share of a GPU if so many bytes would outgrow its own."""
    if not (nodes := [node for node in capacity.possible if node.holds(request._replace(gpus=1))]):
        return request
    return request._replace(gpus=max(request.gpus, _smallest_share(need, nodes, config)))


def _smallest_share(need: float, nodes: Sequence[Node], config: PolicyConfig) -> float:
    memory = min(node.gpu_bytes or config.unknown_gpu_bytes for node in nodes)
    # Ray packs shares, and each fit takes a core too. With too few cores, a GPU would get no fit.
    too_small = min((node.gpus - 1) / node.cpus for node in nodes)
    shares = (share for share in config.gpu_shares if share > too_small)
    return next((share for share in shares if CONTEXT_BYTES + need <= share * memory), 1.0)


def cpu_request(
    space: Space, table: TableInfo, options: SearchOptions, capacity: Capacity, config: PolicyConfig
) -> Request:
    """For a family's work that needs no GPU, such as labelling rows."""
    return Request(0.0, options.cpus_per_trial or _cpus(space, table, capacity, config))


def pool_bytes(capacity: Capacity, tables: int, config: PolicyConfig) -> float:
    """The most for one pool of labelled rows. Every node with a student holds a table's two."""
    sizes = (node.memory for node in capacity.nodes if node.memory and node.cpus)
    return config.pool_memory_share * min(sizes, default=config.unknown_node_bytes) / (2 * tables)


def out_of_memory_request(request: Request, capacity: Capacity, config: PolicyConfig) -> Request:
    """The next size up, if any node holds one. More CPUs mean fewer fits on the node."""
    if request.gpus:
        larger = [Request(gpus, request.cpus) for gpus in config.gpu_shares if gpus > request.gpus]
    else:
        larger = [Request(0.0, 2 * request.cpus)]
    return next(filter(capacity.ever_holds, larger), request)


def admits(
    capacity: Capacity,
    taken: Counter[Request],
    config: PolicyConfig,
    sizes_differ: bool,
    request: Request,
) -> bool:
    """Whether there is room for it beside those `taken`, or a reason to let it queue in Ray."""
    after = capacity.overflow({**taken, request: taken[request] + 1})
    before = capacity.overflow(taken) if after else after
    if after.total() == before.total():
        return True
    if any(node.holds(request) for node in capacity.promised):
        backlog = config.autoscaler_backlog
    else:
        # Where sizes differ, Tune keeps a freed actor only if a fit of its size is queued.
        # And if every node is lost, one fit queues for the next that joins.
        backlog = int(sizes_differ or not taken.total())
    displaces = after.total() - after[request] > before.total() - before[request]
    # CPU-only fits may have taken the cores beside an idle GPU. It gets the next that is free.
    on_cpus = sum(count - after[size] for size, count in taken.items() if not size.gpus)
    return after[request] <= backlog and (not displaces or bool(request.gpus and on_cpus))


def has_free_cores(capacity: Capacity, taken: Counter[Request], request: Request) -> bool:
    """Whether it could start at once, and leave their cores to the fits that are queued."""
    cores = Counter([Request(0.0, request.cpus)])
    for size, count in taken.items():
        cores[Request(0.0, size.cpus)] += count
    return not capacity.overflow(cores)


def refused_if_too_large(fit: Fit, need: int, capacity: Capacity) -> Fit:
    """The fit as it is or, if no device has the memory for it, ended with that cause."""
    if need <= (most := capacity.max_bytes(gpu=bool(fit.gpus))):
        return fit
    cause = (
        f"refused: it needs about {need / 1e9:,.1f} GB of memory, and the largest "
        f"{'GPU' if fit.gpus else 'node'} offers {most / 1e9:,.1f} GB"
    )
    return fit.replace(refused_bytes=need).ended_as("failed", cause)
