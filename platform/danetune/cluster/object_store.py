"""Rows in Ray's object store: held once on each node, and read there without a copy."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
from ray.exceptions import RayError

from danetune.cluster.monitor import pinned_to
from danetune.cluster.ray_init import restore_home
from danetune.families.contract import LabelledRows, PoolShard
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.tables.dataset import Dataset, TableInfo
from danetune.tables.shards import LazyShard, neighbouring_shards, read_together

_LOG = logging.getLogger("ray.danetune")


@dataclass(frozen=True)
class SharedTable:
    info: TableInfo
    shards: tuple[Any, ...]

    def fold(self) -> Fold:
        """Call on the node that runs the fit. The cache is in that node's Ray session folder."""
        context = ray.get_runtime_context()
        session = Path(context.get_temp_dir(), context.get_session_name())
        shards = [partial(ray.get, shard) for shard in self.shards]
        return Fold(self.info, shards, Cache(session / "danetune-cache"))


def share_labelled(labelled: LabelledRows) -> PoolShard:
    """Call in the driver: what a worker puts in the store dies with it."""
    load: Callable[[], Any] = partial(ray.get, ray.put(labelled))
    return replace(PoolShard.of(labelled), load=load)


def _read(shards: list[LazyShard]) -> tuple[pa.Table | None, ...]:
    """The tables, after a None from which the driver learns the outcome without fetching them."""
    restore_home()
    return None, *read_together(shards)


def share(dataset: Dataset, until: float | None) -> SharedTable:
    """Put a table's shards in the object store.

    A large Parquet input is read by Ray tasks, on this node if the files are local to it. Once a
    task has failed, as on a node with no credentials, this process reads what is left. No fit
    starts after the Unix time `until`, so shards that are still unread by then are skipped.
    """
    if not dataset.lazy:
        return SharedTable(dataset.info, tuple(ray.put(shard()) for shard in dataset.shards))

    def seconds_left() -> float | None:
        return None if until is None else max(until - time.time(), 0)

    groups = list(neighbouring_shards(dataset.shards))
    loaded = _read_in_tasks(dataset, groups, seconds_left)
    shards: list[Any] = []
    for place, group in enumerate(groups):
        if place in loaded:
            shards += loaded[place]
        elif seconds_left() == 0:
            break
        else:
            shards += map(ray.put, read_together(group))
    return SharedTable(dataset.info, tuple(shards))


def _read_in_tasks(
    dataset: Dataset, groups: list[list[LazyShard]], seconds_left: Callable[[], float | None]
) -> dict[int, list[Any]]:
    """The shards of each group that a task has read, by the group's place."""
    this_node = pinned_to(ray.get_runtime_context().get_node_id())
    # The tasks request no CPU, so a lost node's shards can be reread while fits hold all the CPUs.
    read = partial(
        ray.remote(_read).options,
        num_cpus=0,
        scheduling_strategy=this_node if dataset.local else "SPREAD",
    )
    # Limit concurrent reads, so that shards do not arrive faster than a full store can spill them.
    max_reads = 2 if dataset.local else max(2, len(ray.nodes()))
    waiting = deque(enumerate(groups))
    reading: dict[Any, tuple[int, list[Any]]] = {}
    loaded: dict[int, list[Any]] = {}
    failure = None
    while (waiting or reading) and seconds_left() != 0:
        if waiting and len(reading) < max_reads:
            place, group = waiting.popleft()
            returned: Any = read(num_returns=1 + len(group)).remote(group)
            reading[returned[0]] = place, returned[1:]
            continue
        for outcome in ray.wait(list(reading), timeout=seconds_left())[0]:
            place, shards = reading.pop(outcome)
            try:
                ray.get(outcome)
                loaded[place] = shards
            except RayError as error:
                failure = str(error).strip().splitlines()[-1]
                waiting.clear()
    if failure:
        name = dataset.info.name
        _LOG.warning("A node could not read %s, so the driver reads it. %s", name, failure)
    return loaded
