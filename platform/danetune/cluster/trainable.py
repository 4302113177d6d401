"""What runs in each of Tune's actors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune

from danetune.cluster.monitor import node_name
from danetune.cluster.object_store import SharedTable
from danetune.cluster.ray_init import restore_home
from danetune.worker.fit import FitTask, FitUpdate, run_fit

# A test sets this on nodes whose GPUs exist only in Ray's books. Their fits run on the CPU.
SIMULATED = "DANETUNE_SIMULATED_GPUS"


@dataclass(repr=False)
class UpdateHolder:
    """Tune keeps each trial's last result for good, so the driver takes the files out of it."""

    report: FitUpdate | None

    def take(self) -> FitUpdate | None:
        report, self.report = self.report, None
        return report


def allocated_device() -> tuple[str, str]:
    """The device as this process must name it, and as its node does."""
    # A worker with no GPU can still see them all, so only the allocation counts.
    if not (given := ray.get_gpu_ids()):
        return "cpu", "cpu"
    gpu = str(given[0])
    if os.environ.get(SIMULATED):
        return "cpu", f"cuda:{gpu} (simulated)"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return f"cuda:{visible.index(gpu) if gpu in visible else gpu}", f"cuda:{gpu}"


def fit_trial(config: dict[str, Any], tables: Sequence[SharedTable]) -> None:
    restore_home()
    task: FitTask = config["task"]
    files = ray.get(config["files"]) if config["files"] else {}
    device, shown = allocated_device()
    node = node_name(ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address())
    run_fit(
        replace(task, fit=task.fit.replace(node=node, device=shown), **files),
        tables[task.table].fold(),
        device,
        lambda report: tune.report({"update": UpdateHolder(report)}),
    )
