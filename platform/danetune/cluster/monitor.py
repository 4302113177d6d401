"""Track the cluster's nodes as they join and leave, with their resources and library versions."""

import math
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from danetune.cluster import ray_compat
from danetune.runs.versions import library_versions
from danetune.scheduling.placement import Capacity, Node, Request
from danetune.settings import read_yaml

Description = tuple[Mapping[str, str], int | None]
_FIRST_NODE_SECONDS = 600.0
_DESCRIBE_SECONDS = 20.0
_SMALLEST_REQUEST = Request(0, 1)


def node_name(node_id: str, address: str) -> str:
    """The address alone would not tell apart nodes that share a machine."""
    return f"{address}/{node_id[:8]}"


def pinned_to(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def describe_node() -> Description:
    """This node's library versions, and the memory of its smallest GPU in bytes."""
    sizes = []
    if tool := shutil.which("nvidia-smi"):
        query = [tool, "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        output = subprocess.run(query, capture_output=True, text=True, check=False).stdout
        sizes = [int(word) * 2**20 for word in output.split() if word.isdigit()]
    return library_versions(), min(sizes, default=None)


class ClusterMonitor:
    """Runs `describe_node` once on each node, when the node is first seen."""

    def __init__(self, embedded: bool) -> None:
        self._driver_node = describe_node()
        self._embedded = embedded
        self._pending: dict[str, Any] = {}
        self._descriptions: dict[str, Description] = {}
        self._notices: list[str] = []

    def first_capacity(self, seconds: float | None, say: Callable[[str], None]) -> Capacity:
        """Wait up to `seconds` for a node with a CPU, then briefly for the nodes' descriptions."""
        until = time.monotonic() + min(
            _FIRST_NODE_SECONDS, math.inf if seconds is None else seconds
        )
        if not self.capacity().ever_holds(_SMALLEST_REQUEST):
            say("Waiting for a node with a CPU to join the cluster.")
        while not self.capacity().ever_holds(_SMALLEST_REQUEST) and time.monotonic() < until:
            time.sleep(0.5)
        return self.capacity(wait=min(_DESCRIBE_SECONDS, max(until - time.monotonic(), 0) / 10))

    def capacity(self, wait: float = 0) -> Capacity:
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        with_cpus = {key: node for key, node in alive.items() if node["Resources"].get("CPU")}
        if self._embedded:
            self._descriptions = dict.fromkeys(alive, self._driver_node)
        for key in with_cpus.keys() - self._descriptions.keys() - self._pending.keys():
            task = ray.remote(describe_node).options(num_cpus=0, scheduling_strategy=pinned_to(key))
            self._pending[key] = task.remote()
        names = {key: node_name(key, node["NodeManagerAddress"]) for key, node in alive.items()}
        self._collect(names, wait)
        nodes = []
        for key, node in alive.items():
            versions, gpu_bytes = self._descriptions.get(key, ({}, None))
            cpus, gpus, memory = (node["Resources"].get(n, 0) for n in ("CPU", "GPU", "memory"))
            nodes.append(Node(names[key], cpus, gpus, gpu_bytes, memory, versions, key))
        return Capacity(tuple(nodes), () if self._embedded else promised_nodes(nodes))

    def notices(self) -> list[str]:
        """The notices added since the last call."""
        notices, self._notices = self._notices, []
        return notices

    def _collect(self, names: Mapping[str, str], wait: float) -> None:
        if not (refs := list(self._pending.values())):
            return
        ready, _ = ray.wait(refs, num_returns=len(refs), timeout=wait)
        for key in [key for key, ref in self._pending.items() if ref in ready]:
            self._descriptions[key] = ({}, None)
            try:
                self._descriptions[key] = ray.get(self._pending.pop(key))
            except RayError as error:
                if key in names:
                    cause = str(error).strip().splitlines()[-1]
                    self._notices.append(f"Node {names[key]} cannot run danetune: {cause}")
                continue
            if differences := version_differences(self._driver_node[0], self._descriptions[key][0]):
                self._notices.append(f"Node {names.get(key, key)} differs: {differences}.")


def version_differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """A build tag such as +cpu may differ, and danetune itself is sent to every node."""
    return ", ".join(
        f"{name} is {theirs.get(name, 'missing')} there and {version} here"
        for name, version in ours.items()
        if name != "danetune" and theirs.get(name, "").split("+")[0] != version.split("+")[0]
    )


def promised_nodes(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The node types that an autoscaler may still add."""
    if ray_compat.is_kuberay():
        # KubeRay does not expose its worker groups, so assume more nodes like the current ones.
        return tuple(node for node in nodes if node.cpus)
    # The cluster launcher leaves its file on the head, with each type's resources filled in.
    launcher = Path.home() / ray_compat.LAUNCHER_CONFIG
    config = read_yaml(launcher) if launcher.exists() else {}
    if len(nodes) > config.get("max_workers", 0):
        return ()
    return tuple(
        Node(name, *(kind.get("resources", {}).get(resource, 0) for resource in ("CPU", "GPU")))
        for name, kind in config.get("available_node_types", {}).items()
        if name != config.get("head_node_type") and kind.get("max_workers", 1)
    )
