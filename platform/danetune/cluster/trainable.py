"""The function that each of Tune's actors runs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import ray
from ray import tune

from danetune.cluster.monitor import node_name
from danetune.cluster.object_store import SharedTable
from danetune.cluster.ray_init import restore_home
from danetune.worker.fit import FitTask, run_fit

# Tests set this on nodes whose GPUs are only logical Ray resources. Their fits run on the CPU.
SIMULATED = "DANETUNE_SIMULATED_GPUS"
_Held = TypeVar("_Held")


@dataclass(repr=False)
class Holder(Generic[_Held]):
    """Tune never frees a trial's configuration or last result, so what is large is taken out."""

    held: _Held | None

    def take(self) -> _Held | None:
        held, self.held = self.held, None
        return held

    def __deepcopy__(self, memo: object) -> Self:
        return self


def allocated_device() -> tuple[str, str]:
    """The device's name within this process, and its name on the node, for the records."""
    # A worker with no GPU can still see them all, so only the allocation counts.
    if not (gpu_ids := ray.get_gpu_ids()):
        return "cpu", "cpu"
    gpu = str(gpu_ids[0])
    if os.environ.get(SIMULATED):
        return "cpu", f"cuda:{gpu} (simulated)"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return f"cuda:{visible.index(gpu) if gpu in visible else gpu}", f"cuda:{gpu}"


def fit_trial(config: dict[str, Any], tables: Sequence[SharedTable]) -> None:
    restore_home()
    task: FitTask = config["task"]
    files = ray.get(reference) if (reference := config["files"].take()) else {}
    device, node_device = allocated_device()
    node = node_name(ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address())
    run_fit(
        replace(task, fit=task.fit.replace(node=node, device=node_device), **files),
        tables[task.table].fold(),
        device,
        lambda update: tune.report({"update": Holder(update)}),
    )
