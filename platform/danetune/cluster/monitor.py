"""Track the cluster's nodes as they join and leave, with their resources and their libraries."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from danetune.cluster import ray_compat
from danetune.cluster.devices import SIMULATED
from danetune.families.probe import PATIENCE_SECONDS, Findings, Probe
from danetune.runs.versions import library_versions
from danetune.scheduling.placement import Capacity, Node
from danetune.settings import read_yaml

_RayNode = Mapping[str, Any]
# Once one node is ready, how long the start waits for the descriptions of the others.
_STRAGGLER_SECONDS = 120.0


@dataclass(frozen=True)
class Description:
    versions: Mapping[str, str] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)


def node_name(node_id: str, address: str) -> str:
    """The address alone would not tell apart nodes that share a machine."""
    return f"{address}/{node_id[:8]}"


def pinned_to(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def describe_node(
    packages: Sequence[str], gpus: int, seconds: float = PATIENCE_SECONDS
) -> Description:
    """Ray's `gpus` are the first of those that its processes can see, so only they are checked."""
    with Probe(packages, 0 if os.environ.get(SIMULATED) else gpus) as probe:
        return Description(library_versions(), probe.findings(seconds))


class ClusterMonitor:
    """Runs `describe_node` once on each node, when it is first seen. Its GPUs count from then on.

    packages: those to load on each node.
    check_gpus: False for a run that will use none.
    probe: one of this machine that has started already, for the one node of an embedded Ray.
    seconds: how long to wait for that node's description.
    """

    def __init__(
        self,
        embedded: bool,
        packages: Sequence[str] = (),
        *,
        check_gpus: bool = True,
        probe: Probe | None = None,
        seconds: float = PATIENCE_SECONDS,
    ) -> None:
        self._embedded, self._packages, self._check_gpus = embedded, packages, check_gpus
        self._probe, self._seconds = probe, seconds
        self._versions = library_versions()
        self._pending: dict[str, Any] = {}
        self._descriptions: dict[str, Description] = {}
        self._notices: list[str] = []

    def wait_for_workers(self, seconds: float, count: int = 1) -> bool:
        """Whether `count` nodes with CPUs are up and described in time, and a CPU is free."""
        until, demand = time.monotonic() + seconds, None
        ready_at = None
        try:
            while not self._embedded:
                workers = {node.key for node in self.capacity().nodes if node.cpus >= 1}
                free = ray.available_resources().get("CPU", 0) >= 1
                if free and len(workers & self._descriptions.keys()) >= count:
                    ready_at = ready_at or time.monotonic()
                    waited = time.monotonic() - ready_at
                    if workers <= self._descriptions.keys() or waited > _STRAGGLER_SECONDS:
                        break
                if time.monotonic() >= until:
                    return False
                if not (workers or demand):
                    # An autoscaler adds a node only for work that waits.
                    demand = ray.remote(lambda: None).options(num_cpus=1).remote()
                time.sleep(0.1)
            return True
        finally:
            if demand:
                ray.cancel(demand)

    def capacity(self) -> Capacity:
        alive = _alive_nodes()
        if self._embedded:
            for key in alive.keys() - self._descriptions.keys():
                self._add(alive[key], self._describe_this_machine(self._gpus(alive[key])))
        else:
            self._ask(alive)
            self._collect(alive)
        nodes = tuple(self._node(node) for node in alive.values())
        promised = () if self._embedded else promised_nodes(nodes)
        if any(node.gpu_error for node in nodes) and not any(node.gpus for node in nodes):
            # More nodes from the same image would have the same fault.
            promised = tuple(replace(node, gpus=0) for node in promised)
        return Capacity(nodes, promised)

    def is_described(self, node: Node) -> bool:
        return node.key in self._descriptions

    def findings(self, node: Node) -> Findings:
        return self._descriptions.get(node.key, Description()).findings

    def notices(self) -> list[str]:
        """The notices added since the last call."""
        notices, self._notices = self._notices, []
        return notices

    def _gpus(self, node: _RayNode) -> int:
        """How many of its GPUs to check."""
        return int(node["Resources"].get("GPU", 0)) if self._check_gpus else 0

    def _describe_this_machine(self, gpus: int) -> Description:
        if self._probe is None or (gpus and not self._probe.gpus):
            return describe_node(self._packages, gpus, self._seconds)
        findings = self._probe.findings(self._seconds)
        return Description(self._versions, findings if gpus else Findings(findings.load_errors))

    def _ask(self, alive: Mapping[str, _RayNode]) -> None:
        for key in alive.keys() - self._descriptions.keys() - self._pending.keys():
            if alive[key]["Resources"].get("CPU"):
                # It takes no GPU, so that it does not wait behind fits, but must see them.
                gpus = self._gpus(alive[key])
                visible = {"env_vars": {ray_compat.HIDE_GPUS: "0"}} if gpus else {}
                task = ray.remote(describe_node).options(
                    num_cpus=0, scheduling_strategy=pinned_to(key), runtime_env=visible
                )
                self._pending[key] = task.remote(self._packages, gpus)

    def _collect(self, alive: Mapping[str, _RayNode]) -> None:
        if not (refs := list(self._pending.values())):
            return
        ready, _ = ray.wait(refs, num_returns=len(refs), timeout=0)
        for key in [key for key, ref in self._pending.items() if ref in ready]:
            ref = self._pending.pop(key)
            if key not in alive:
                continue
            try:
                self._add(alive[key], ray.get(ref))
            except RayError as error:
                cause = str(error).strip().splitlines()[-1]
                errors = Findings(gpu_error=cause if self._gpus(alive[key]) else "")
                self._descriptions[key] = Description(findings=errors)
                self._notices.append(f"Node {_name(alive[key])} cannot run danetune: {cause}")

    def _add(self, node: _RayNode, description: Description) -> None:
        findings, name = description.findings, _name(node)
        if 0 < len(findings.gpus) < self._gpus(node):
            error = f"Ray was told of {self._gpus(node)}, and torch finds {len(findings.gpus)}"
            findings = Findings(findings.load_errors, gpu_error=error)
        self._descriptions[node["NodeID"]] = replace(description, findings=findings)
        if differences := version_differences(self._versions, description.versions):
            self._notices.append(f"Node {name} differs: {differences}.")
        if findings.gpu_error:
            where = "This machine" if self._embedded else f"Node {name}"
            self._notices.append(
                f"{where} trains on its CPUs, as its GPUs cannot be used: {findings.gpu_error}."
            )

    def _node(self, node: _RayNode) -> Node:
        description = self._descriptions.get(key := node["NodeID"], Description())
        findings = description.findings
        cpus, gpus, memory = (node["Resources"].get(n, 0) for n in ("CPU", "GPU", "memory"))
        return Node(
            _name(node),
            cpus,
            gpus if key in self._descriptions and not findings.gpu_error else 0,
            min((gpu.bytes for gpu in findings.gpus), default=None),
            memory,
            description.versions,
            key,
            gpu_error=findings.gpu_error,
            rocm=findings.rocm,
            unloadable=frozenset(findings.load_errors),
        )


def _alive_nodes() -> dict[str, _RayNode]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def _name(node: _RayNode) -> str:
    return node_name(node["NodeID"], node["NodeManagerAddress"])


def version_differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """A build tag such as +cpu may differ, and danetune itself is sent to every node."""
    return ", ".join(
        f"{name} is {theirs.get(name, 'missing')} there and {version} here"
        for name, version in ours.items()
        if name != "danetune" and theirs.get(name, "").split("+")[0] != version.split("+")[0]
    )


def launcher_config() -> dict[str, Any]:
    """The cluster launcher leaves its file on the head, with each type's resources filled in."""
    launcher = Path.home() / ray_compat.LAUNCHER_CONFIG
    return read_yaml(launcher) if launcher.exists() else {}


def promised_nodes(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The node types that an autoscaler may still add."""
    if ray_compat.is_kuberay():
        # KubeRay does not expose its worker groups, so assume more nodes like the current ones.
        return tuple(node for node in nodes if node.cpus)
    config = launcher_config()
    if len(nodes) > config.get("max_workers", 0):
        return ()
    return tuple(
        Node(name, *(kind.get("resources", {}).get(resource, 0) for resource in ("CPU", "GPU")))
        for name, kind in config.get("available_node_types", {}).items()
        if name != config.get("head_node_type") and kind.get("max_workers", 1)
    )
