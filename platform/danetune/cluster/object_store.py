"""Tables in Ray's object store: held once on each node, and read there without a copy."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray

from danetune.cluster.monitor import pinned_to
from danetune.cluster.ray_init import restore_home
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.tables.dataset import Dataset, Shard, TableInfo


@dataclass(frozen=True)
class SharedTable:
    info: TableInfo
    shards: tuple[Any, ...]

    def fold(self) -> Fold:
        """Call on the node that will fit. The cache ends with Ray's session there."""
        node: Any = ray._private.worker.global_worker.node
        session = node.get_session_dir_path()
        shards = [partial(ray.get, shard) for shard in self.shards]
        return Fold(self.info, shards, Cache(Path(session) / "danetune-cache"))


def _read(shard: Shard) -> pa.Table:
    restore_home()
    return shard()


def share(dataset: Dataset, until: float | None) -> SharedTable:
    """A large Parquet input is read by tasks: on this node, if only it can see the files.

    Past the time of day `until`, no fit will start, so the rest is left unread.
    """
    if not dataset.lazy:
        return SharedTable(dataset.info, tuple(ray.put(shard()) for shard in dataset.shards))
    here = pinned_to(ray.get_runtime_context().get_node_id())
    # They ask for no CPU: a lost node's shards are read again while fits hold every one.
    read = ray.remote(_read).options(
        num_cpus=0, scheduling_strategy=here if dataset.local else "SPREAD"
    )

    def left() -> float | None:
        return None if until is None else max(until - time.time(), 0)

    # Few at a time, so that shards are not made faster than a full store can spill them.
    at_once = 2 if dataset.local else max(2, len(ray.nodes()))
    shards: list[Any] = []
    reading: list[Any] = []
    for shard in dataset.shards:
        if len(reading) >= at_once:
            _, reading = ray.wait(reading, timeout=left(), fetch_local=False)
        if left() == 0:
            break
        shards.append(read.remote(shard))
        reading.append(shards[-1])
    if reading:
        ray.wait(reading, num_returns=len(reading), timeout=left(), fetch_local=False)
    return SharedTable(dataset.info, tuple(shards))
