"""The augmented rows that teachers have labelled, which a table's students share."""

from collections import defaultdict, deque
from collections.abc import Callable

from danetune.families.contract import LabelledRows, PoolShard


class Pools:
    """One pool for each table and fold, since a student may learn only from its own fold's models.

    `store` puts rows where workers can read them. Nothing is saved: a resumed run labels anew.
    """

    def __init__(self, store: Callable[[LabelledRows], PoolShard] = PoolShard.of) -> None:
        self._store = store
        self._shards = defaultdict[tuple[int, int], deque[tuple[PoolShard, int]]](deque)

    def add(self, table: int, fold: int, rows: LabelledRows, max_bytes: float) -> None:
        """The oldest rows make room, since later teachers are better."""
        shards = self._shards[table, fold]
        shards.appendleft((self._store(rows), rows.nbytes))
        excess = sum(size for _, size in shards) - max_bytes
        while excess > 0 and len(shards) > 1:
            excess -= shards.pop()[1]

    def shards(self, table: int, fold: int) -> tuple[PoolShard, ...]:
        """The newest first."""
        return tuple(shard for shard, _ in self._shards[table, fold])
