"""Score a table's blocks with Ray Data, in two stages of tasks: one reads them, and one scores.

Workers write nothing. Each scored block goes back to the driver by value, so whatever Ray repeats
after losing a worker has no effect outside it.
"""

import logging
import math
import pickle
from collections.abc import Generator, Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError, RayTaskError

from danetune.bundles.block_scorer import BlockScorer, PredictOptions, ScoredBlock
from danetune.bundles.manifest import Bundle
from danetune.cluster.ray_init import restore_home
from danetune.errors import InputError, RunError
from danetune.tables.readers.excerpt import Outline, UnscannedError
from danetune.tables.readers.source import BATCH_BYTES
from danetune.tables.row_blocks import ReadTask

_NODE_LABEL = "ray.io/node-id"
# A reader asks for no CPU, so it can run on a head node. An environment of its own keeps it out of
# the processes that hold the model.
_READER: dict[str, Any] = {"num_cpus": 0, "runtime_env": {"env_vars": {"DANETUNE_READER": "1"}}}
# A node that is still installing its libraries after this long reads nothing, but may score.
_PROBE_SECONDS = 30.0
# As long as Ray Data waits for any progress.
_CPU_WAIT_SECONDS = 1800.0
_CPUS_PER_READER, _MAX_READERS_PER_NODE = 4, 4
# Room in the object store for each CPU's blocks: one at work, one queued, and Ray's reserves.
_STORE_BYTES_PER_CPU = 4 * BATCH_BYTES


class ScoringPool:
    """`local` says that the table is on the driver's disk. `workers` limits the CPUs that score."""

    def __init__(
        self, bundle: Bundle, options: PredictOptions, *, local: bool, workers: int | None
    ) -> None:
        self._model, self._local, self._workers = ray.put((bundle, options)), local, workers
        # Ray Data still logs to the files in Ray's session folder.
        for handler in logging.getLogger("ray.data").handlers:
            if isinstance(handler, logging.StreamHandler):
                handler.setLevel(logging.CRITICAL)

    def score(
        self, outline: Outline, tasks: Sequence[ReadTask]
    ) -> Generator[ScoredBlock, None, None]:
        """The tasks' blocks, in any order. It ends early if the cluster outgrows its limits."""
        most = self._workers or sum(len(task.blocks) for task in tasks)
        try:
            readers = self._readers(tasks[0])
            cpus = _usable_cpus(most) or _wait_for_cpus(most)
            scored = self._dataset(outline, tasks, readers, cpus)
            for batch in scored.iter_batches(batch_size=None, batch_format="pyarrow"):
                yield from _unpickled(batch)
                if _usable_cpus(most) > 2 * cpus:
                    return
        except (RayError, ExecutionTimeoutError) as error:
            if isinstance(cause := _cause(error), InputError | UnscannedError):
                raise cause from None
            raise RunError(f"Ray could not score {outline.name}: {_one_line(cause)}.") from error

    def _dataset(
        self, outline: Outline, tasks: Sequence[ReadTask], readers: Sequence[str], cpus: int
    ) -> Any:
        items = [{"pickled": pickle.dumps(task)} for task in tasks]
        # Ray's annotations leave no room for `fn_args`.
        dataset: Any = ray.data.from_items(items, override_num_blocks=len(items))
        context = dataset.context
        context.enable_progress_bars = False
        context.raise_original_map_exception = True
        # Each of our blocks is one row to Ray Data, which would hold them back to join them.
        context.target_max_block_size = 1
        # By default the readers would run ahead until they had filled much of the store.
        context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            object_store_memory=(cpus + 1) * _STORE_BYTES_PER_CPU
        )
        reads = min(math.ceil(cpus / _CPUS_PER_READER), _MAX_READERS_PER_NODE * len(readers))
        return dataset.map_batches(
            _read,
            batch_format="pyarrow",
            label_selector={_NODE_LABEL: f"in({','.join(readers)})"},
            compute=ray.data.TaskPoolStrategy(size=reads),
            **_READER,
        ).map_batches(
            _score,
            batch_format="pyarrow",
            fn_args=(self._model, outline),
            num_cpus=1,
            compute=ray.data.TaskPoolStrategy(size=self._workers),
        )

    def _readers(self, task: ReadTask) -> list[str]:
        """The nodes that can read the table. On another node, a local path is another file."""
        here = ray.get_runtime_context().get_node_id()
        others = [] if self._local else [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        probe, pickled = ray.remote(**_READER)(_probe), pickle.dumps(task)
        probes = {
            node: probe.options(label_selector={_NODE_LABEL: node}).remote(pickled)
            for node in {here, *others}
        }
        ready, _ = ray.wait(list(probes.values()), num_returns=len(probes), timeout=_PROBE_SECONDS)
        causes = {
            node: _failure(ref) for node, ref in probes.items() if ref in ready or node == here
        }
        if readers := [node for node, cause in causes.items() if cause is None]:
            return readers
        advice = (
            "Put it on a disk that Ray's processes on this node can see, or on S3"
            if self._local
            else "Give the credentials to Ray's processes too, as in the job's runtime environment"
        )
        raise InputError(f"No worker can read {task.table}. {causes[here]}. {advice}.")


def _usable_cpus(most: int) -> int:
    return min(most, int(ray.cluster_resources().get("CPU", 0)))


def _wait_for_cpus(most: int) -> int:
    """An autoscaler adds a node only for work that waits."""
    demand = ray.remote(lambda: None).options(num_cpus=1).remote()
    if not ray.wait([demand], timeout=_CPU_WAIT_SECONDS)[0]:
        raise RunError("No node with a CPU came up. Start a worker, or see the autoscaler's log.")
    return max(_usable_cpus(most), 1)


def _unpickled(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in batch["pickled"])


def _pickled(value: object) -> pa.Table:
    return pa.table({"pickled": pa.array([pickle.dumps(value)], pa.large_binary())})


def _cause(error: Exception) -> BaseException:
    return error.cause if isinstance(error, RayTaskError) else error


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__


def _failure(probe: Any) -> str | None:
    try:
        ray.get(probe)
    except RayError as error:
        return _one_line(_cause(error))
    return None


def _probe(pickled: bytes) -> None:
    # Before the task is unpickled, which is when its file system looks for credentials.
    restore_home()
    task: ReadTask = pickle.loads(pickled)
    next(task.parts[0].batches(task.columns))


def _read(batch: pa.Table) -> Iterator[pa.Table]:
    restore_home()
    for task in _unpickled(batch):
        for block, rows in task.read():
            # A slice's pickle would hold all the rows that it was cut from.
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_table(rows)
            yield _pickled((block, sink.getvalue()))


@lru_cache(maxsize=1)
def _loaded(model: Any) -> BlockScorer:
    """Once in each worker's process.

    Actors would do that too, but Ray prints an error about restarts for every pool of Ray Data's
    (ray#57733), and a lost actor's blocks wait for its restart.
    """
    restore_home()
    bundle, options = ray.get(model)
    return BlockScorer(bundle, options, threads=1)


def _score(batch: pa.Table, model: Any, outline: Outline) -> Iterator[pa.Table]:
    for block, stream in _unpickled(batch):
        yield _pickled(_loaded(model)(outline, block, pa.ipc.open_stream(stream).read_all()))
