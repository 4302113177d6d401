"""Run a tiny fit on each node of a cluster, to find problems before a long job."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import ray
from ray.exceptions import RayError

from danetune.cluster.monitor import ClusterMonitor, pinned_to
from danetune.cluster.ray_init import connect
from danetune.cluster.scratch import scratch_folder
from danetune.cluster.trainable import allocated_device
from danetune.families import all_families
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.runs.records import Fit
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Node
from danetune.settings import TableSettings
from danetune.tables.prepare import prepare
from danetune.worker.fit import FitTask, FitUpdate, run_fit

_TIMEOUT_SECONDS = 180


def _tiny_fit(gpus: float) -> Fit:
    x = np.random.default_rng(0).normal(size=(2, 400))
    table = pa.table({"a": x[0], "b": x[1], "sum": x.sum(axis=0)})
    dataset = prepare(TableSettings(table=table, target="sum"), seed=0)
    family = next(family for family in all_families().values() if family.primary)
    device, node_device = allocated_device()
    params = {"epochs": 2, "depth": 2}
    fit = Fit(number=0, family=family.name, params=params, seed=0, gpus=gpus, device=node_device)
    updates: list[FitUpdate] = []
    with TemporaryDirectory() as cache:
        fold = Fold(dataset.info, dataset.shards, Cache(Path(cache)))
        run_fit(FitTask(0, fit, family, "rmse"), fold, device, updates.append)
    return updates[-1].fit


def _start_fit(node: Node) -> "ray.ObjectRef[Fit]":
    gpus = PolicyConfig().gpu_shares[0] if node.gpus else 0.0
    task = ray.remote(_tiny_fit).options(num_gpus=gpus, scheduling_strategy=pinned_to(node.key))
    return task.remote(gpus)


def check_cluster(address: str | None) -> bool:
    """Print each node's resources and libraries, fit on it, and return whether every fit worked."""
    say, healthy = partial(print, flush=True), True
    with scratch_folder() as scratch, connect(address, scratch) as embedded:
        monitor = ClusterMonitor(embedded)
        nodes = monitor.first_capacity(_TIMEOUT_SECONDS, say).nodes
        fits = {node: _start_fit(node) for node in nodes if node.cpus >= 1}
        for node in nodes:
            say(f"{node.name}: {node.cpus:g} CPUs, {node.gpus:g} GPUs")
            if node not in fits:
                say("  runs no trials")
                continue
            say(f"  {', '.join(f'{name} {version}' for name, version in node.versions.items())}")
            try:
                fit = ray.get(fits[node], timeout=_TIMEOUT_SECONDS)
                failure = fit.cause
            except RayError as error:
                failure = str(error).strip().splitlines()[-1]
            say(
                f"  FAILED: {failure}"
                if failure
                else f"  fitted on {fit.device} in {fit.seconds:.1f} s"
            )
            healthy &= not failure
        for notice in monitor.notices():
            say(notice)
        if not fits:
            say("No node that can run trials is up. Start a worker, and check again.")
    return healthy and bool(fits)
