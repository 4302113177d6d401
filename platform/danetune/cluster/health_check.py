"""Check each node of a cluster, to find problems before a long job."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from danetune.cluster.monitor import ClusterMonitor, launcher_config, pinned_to
from danetune.cluster.node_checks import Speed, check_access, timed_fit
from danetune.cluster.ray_init import connect, restore_home
from danetune.cluster.scratch import scratch_folder
from danetune.families import all_families
from danetune.families.probe import PATIENCE_SECONDS, Findings, install_advice
from danetune.runs.folder import choose_folder
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Node
from danetune.settings import make_settings, read_config
from danetune.tables.wording import counted

# Whether all is well, and the words that say so.
_Line = tuple[bool, str]


def _node_access(tables: Sequence[str], out: str) -> list[_Line]:
    restore_home()
    # Only the driver needs to: it reads for a node that cannot, and it alone writes.
    return [
        (True, text if works else f"{text} (only the driver needs to)")
        for works, text in check_access(tables, out)
    ]


class _NodeCheck:
    """Its tasks start at once, so that all nodes are checked at the same time."""

    def __init__(self, node: Node, findings: Findings, tables: Sequence[str], out: str) -> None:
        self._node, self._findings = node, findings
        here = pinned_to(node.key)
        access = ray.remote(_node_access).options(num_cpus=0, scheduling_strategy=here)
        reads = access.remote(tables, out)
        # Each fit has a new process, as it changes which GPUs that can see.
        fit = ray.remote(max_calls=1, max_retries=0)(timed_fit)
        shares = [PolicyConfig().gpu_shares[0], 0.0] if node.gpus else [0.0]
        fits = [
            fit.options(num_gpus=share, scheduling_strategy=here).remote(share) for share in shares
        ]
        self._tasks: list[Any] = [*fits, reads]

    def lines(self) -> Iterator[_Line]:
        node, findings = self._node, self._findings
        yield True, ", ".join(f"{name} {version}" for name, version in node.versions.items())
        for package, cause in findings.load_errors.items():
            yield False, f"{package} cannot be loaded: {cause}. {install_advice(package, cause)}"
        if findings.gpu_error:
            # Nothing can be mended on a Mac.
            yield sys.platform == "darwin", f"its GPUs cannot be used: {findings.gpu_error}"
        elif findings.gpus:
            cards = ", ".join(f"{gpu.name} ({gpu.bytes / 2**30:.0f} GiB)" for gpu in findings.gpus)
            yield True, f"its GPUs work: {cards}"
        for task in self._tasks:
            try:
                result: Any = ray.get(task, timeout=PATIENCE_SECONDS)
                yield from _speed_lines(result) if isinstance(result, Speed) else result
            except RayError as error:
                yield False, str(error).strip().splitlines()[-1]


def _speed_lines(speed: Speed) -> Iterator[_Line]:
    device = "one CPU" if speed.device == "cpu" else speed.device
    rate = f"{speed.rows_per_second:,.0f} rows a second"
    yield True, f"fitted on {device} at {rate}, training path: {speed.training_path}"
    yield from ((True, f"  {note}") for note in speed.notes)


def _launched_workers() -> int:
    """How many workers the cluster launcher keeps up, if it started this cluster."""
    kinds = launcher_config().get("available_node_types", {})
    return sum(kind.get("min_workers", 0) for kind in kinds.values())


def job_locations(
    config: str | Path, tables: Sequence[str], out: str | None
) -> tuple[list[str], str]:
    """The tables and the run folder that are given, or else the job's. Paths are absolute."""
    keys = read_config(config)
    settings = make_settings(keys | {"out": out or keys.get("out")}, sweep=True)
    named = [(own.table, own.valid, own.test) for own in settings.tables if not own.optional]
    locations = tables or [str(location) for own in named for location in own if location]
    absolute = [
        name if re.match(r"\w{2,}:", name) else str(Path(name).expanduser().absolute())
        for name in dict.fromkeys(locations)
    ]
    folder = choose_folder(settings)
    return absolute, folder.path if folder.local else folder.uri


def check_cluster(
    address: str | None, tables: Sequence[str], out: str, workers: int | None, seconds: float
) -> bool:
    """Wait up to `seconds` for `workers` nodes with CPUs, check each, and say if all is well."""
    say, failures = partial(print, flush=True), 0

    def show(heading: str, lines: Iterable[_Line]) -> int:
        say(heading)
        failed = 0
        for works, text in lines:
            say(f"  {text}" if works else f"  FAILED: {text}")
            failed += not works
        return failed

    packages = [family.package for family in all_families().values() if family.package]
    with scratch_folder() as scratch, connect(address, scratch) as embedded:
        monitor, workers = ClusterMonitor(embedded, packages), workers or _launched_workers() or 1
        say(f"Waiting up to {seconds:.0f} s for {counted(workers, 'node')} with a free CPU.")
        ready = monitor.wait_for_workers(seconds, workers)
        nodes = monitor.capacity().nodes
        checks = {
            node: _NodeCheck(node, monitor.findings(node), tables, out)
            for node in nodes
            if node.cpus >= 1 and monitor.is_described(node)
        }
        failures += show("The driver:", check_access(tables, out))
        for node in nodes:
            idle = [(False, "it has not answered yet") if node.cpus else (True, "runs no trials")]
            heading = f"{node.name}: {node.cpus:g} CPUs, {node.gpus:g} GPUs"
            failures += show(heading, checks[node].lines() if node in checks else idle)
        for notice in monitor.notices():
            say(notice)
        if not ready:
            say(
                f"FAILED: {len(checks)} of {counted(workers, 'node')} came up with a free CPU in "
                "time. Start a worker or see the autoscaler's log, and check again."
            )
    return ready and not failures
