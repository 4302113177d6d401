"""Rows in Ray's object store: held once on each node, and read there without a copy."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray

from danetune.cluster.monitor import pinned_to
from danetune.cluster.ray_init import restore_home
from danetune.families.contract import LabelledRows, PoolShard
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.tables.dataset import Dataset, TableInfo
from danetune.tables.shards import LazyShard, neighbouring_shards, read_together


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


def _read(shards: list[LazyShard]) -> pa.Table | tuple[pa.Table, ...]:
    restore_home()
    tables = tuple(read_together(shards))
    return tables if len(tables) > 1 else tables[0]


def share(dataset: Dataset, until: float | None) -> SharedTable:
    """Put a table's shards in the object store.

    A large Parquet input is read by Ray tasks, on this node if the files are local to it. No fit
    starts after the Unix time `until`, so shards that are still unread by then are skipped.
    """
    if not dataset.lazy:
        return SharedTable(dataset.info, tuple(ray.put(shard()) for shard in dataset.shards))
    this_node = pinned_to(ray.get_runtime_context().get_node_id())
    # The tasks request no CPU, so a lost node's shards can be reread while fits hold all the CPUs.
    read = partial(
        ray.remote(_read).options,
        num_cpus=0,
        scheduling_strategy=this_node if dataset.local else "SPREAD",
    )

    def seconds_left() -> float | None:
        return None if until is None else max(until - time.time(), 0)

    # Limit concurrent reads, so that shards do not arrive faster than a full store can spill them.
    max_reads = 2 if dataset.local else max(2, len(ray.nodes()))
    shards: list[Any] = []
    reading: list[Any] = []
    for group in neighbouring_shards(dataset.shards):
        if len(reading) >= max_reads:
            _, reading = ray.wait(reading, timeout=seconds_left(), fetch_local=False)
        if seconds_left() == 0:
            break
        loaded: Any = read(num_returns=len(group)).remote(group)
        shards += loaded if len(group) > 1 else [loaded]
        reading.append(shards[-1])
    if reading:
        ray.wait(reading, num_returns=len(reading), timeout=seconds_left(), fetch_local=False)
    return SharedTable(dataset.info, tuple(shards))
