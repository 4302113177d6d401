"""The cluster's nodes as they come and go: their resources, and their libraries."""

import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import ray
from ray._private.state import state
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from danetune.planning.placement import Capacity, Node
from danetune.runs.versions import library_versions

Description = tuple[Mapping[str, str], int | None]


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


class Survey:
    """Each node is asked about itself once, when it is first seen."""

    def __init__(self, embedded: bool) -> None:
        self._ours = describe_node()
        self._embedded = embedded
        self._asked: dict[str, Any] = {}
        self._answers: dict[str, Description] = {}
        self._notices: list[str] = []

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
            cpus, gpus = (node["Resources"].get(name, 0) for name in ("CPU", "GPU"))
            nodes.append(Node(names[key], cpus, gpus, gpu_bytes, versions))
        return Capacity(tuple(nodes), () if self._embedded else _promised())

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


def _promised() -> tuple[Node, ...]:
    """The autoscaler's kinds of node that it may still add. Ray has no public call for this."""
    with suppress(RayError):
        if config := state.get_cluster_config():
            return tuple(
                Node(group.name, group.resources.get("CPU", 0), group.resources.get("GPU", 0))
                for group in config.node_group_configs
                if group.max_count
            )
    return ()
