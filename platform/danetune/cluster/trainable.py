"""The function that each of Tune's actors runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import ray
from ray import tune

from danetune.cluster.devices import claim_device
from danetune.cluster.monitor import node_name
from danetune.cluster.object_store import SharedTable
from danetune.cluster.openmp import teachers_apart
from danetune.cluster.ray_init import restore_home
from danetune.worker.fit import FitTask, run_fit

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


def fit_trial(config: dict[str, Any], tables: Sequence[SharedTable]) -> None:
    restore_home()
    task: FitTask = config["task"]
    files = ray.get(reference) if (reference := config["files"].take()) else {}
    node_id = ray.get_runtime_context().get_node_id()
    device, node_device = claim_device(checked=node_id in config["gpu_nodes"])
    node = node_name(node_id, ray.util.get_node_ip_address())
    task = replace(task, fit=task.fit.replace(node=node, device=node_device), **files)
    with teachers_apart(task) as task:
        run_fit(
            task,
            tables[task.table].fold(),
            device,
            lambda update: tune.report({"update": Holder(update)}),
        )
