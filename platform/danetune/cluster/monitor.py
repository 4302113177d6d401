"""The cluster's nodes as they come and go: their resources, and their libraries."""

import math
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from danetune.runs.versions import library_versions
from danetune.scheduling.placement import Capacity, Node, Request
from danetune.settings import read_yaml

Description = tuple[Mapping[str, str], int | None]
_FIRST_NODE_SECONDS = 600.0
_ANSWER_SECONDS = 20.0
_LEAST = Request(0, 1)


def node_name(node_id: str, address: str) -> str:
    """The address alone would not tell apart nodes that share a machine."""
    return f"{address}/{node_id[:8]}"


def pinned_to(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def describe_node() -> Description:
    """This node's libraries, and the bytes of its smallest GPU."""
    sizes = []
    if tool := shutil.which("nvidia-smi"):
        query = [tool, "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        printed = subprocess.run(query, capture_output=True, text=True, check=False).stdout
        sizes = [int(word) * 2**20 for word in printed.split() if word.isdigit()]
    return library_versions(), min(sizes, default=None)


class ClusterMonitor:
    """Each node is asked about itself once, when it is first seen."""

    def __init__(self, embedded: bool) -> None:
        self._ours = describe_node()
        self._embedded = embedded
        self._asked: dict[str, Any] = {}
        self._answers: dict[str, Description] = {}
        self._notices: list[str] = []

    def first_capacity(self, seconds: float | None, say: Callable[[str], None]) -> Capacity:
        """Wait, for up to `seconds`, for a node that can work, and briefly for the answers."""
        until = time.monotonic() + min(
            _FIRST_NODE_SECONDS, math.inf if seconds is None else seconds
        )
        if not self.capacity().ever_holds(_LEAST):
            say("Waiting for a node with a CPU to join the cluster.")
        while not self.capacity().ever_holds(_LEAST) and time.monotonic() < until:
            time.sleep(0.5)
        return self.capacity(wait=min(_ANSWER_SECONDS, max(until - time.monotonic(), 0) / 10))

    def capacity(self, wait: float = 0) -> Capacity:
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        working = {key: node for key, node in alive.items() if node["Resources"].get("CPU")}
        if self._embedded:
            self._answers = dict.fromkeys(alive, self._ours)
        for key in working.keys() - self._answers.keys() - self._asked.keys():
            ask = ray.remote(describe_node).options(num_cpus=0, scheduling_strategy=pinned_to(key))
            self._asked[key] = ask.remote()
        names = {key: node_name(key, node["NodeManagerAddress"]) for key, node in alive.items()}
        self._collect(names, wait)
        nodes = []
        for key, node in alive.items():
            versions, gpu_bytes = self._answers.get(key, ({}, None))
            cpus, gpus, memory = (node["Resources"].get(n, 0) for n in ("CPU", "GPU", "memory"))
            nodes.append(Node(names[key], cpus, gpus, gpu_bytes, memory, versions, key))
        return Capacity(tuple(nodes), () if self._embedded else promised_nodes(nodes))

    def notices(self) -> list[str]:
        """Those that are new since the last call."""
        notices, self._notices = self._notices, []
        return notices

    def _collect(self, names: Mapping[str, str], wait: float) -> None:
        if not (asked := list(self._asked.values())):
            return
        ready, _ = ray.wait(asked, num_returns=len(asked), timeout=wait)
        for key in [key for key, answer in self._asked.items() if answer in ready]:
            self._answers[key] = ({}, None)
            try:
                self._answers[key] = ray.get(self._asked.pop(key))
            except RayError as error:
                if key in names:
                    cause = str(error).strip().splitlines()[-1]
                    self._notices.append(f"Node {names[key]} cannot run danetune: {cause}")
                continue
            if differences := version_differences(self._ours[0], self._answers[key][0]):
                self._notices.append(f"Node {names.get(key, key)} differs: {differences}.")


def version_differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """A build tag such as +cpu may differ, and danetune itself is sent to every node."""
    return ", ".join(
        f"{name} is {theirs.get(name, 'missing')} there and {version} here"
        for name, version in ours.items()
        if name != "danetune" and theirs.get(name, "").split("+")[0] != version.split("+")[0]
    )


def promised_nodes(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The kinds of node that an autoscaler may still add."""
    if "KUBERNETES_SERVICE_HOST" in os.environ and "RAY_CLUSTER_NAME" in os.environ:
        # KubeRay keeps its worker groups to itself, so more of the same is all that is known.
        return tuple(node for node in nodes if node.cpus)
    # The cluster launcher leaves its file on the head, with each type's resources filled in.
    launcher = Path.home() / "ray_bootstrap_config.yaml"
    config = read_yaml(launcher) if launcher.exists() else {}
    if len(nodes) > config.get("max_workers", 0):
        return ()
    return tuple(
        Node(name, *(kind.get("resources", {}).get(resource, 0) for resource in ("CPU", "GPU")))
        for name, kind in config.get("available_node_types", {}).items()
        if name != config.get("head_node_type") and kind.get("max_workers", 1)
    )
