"""Score a table's blocks with Ray Data. Tasks read them, and a pool of actors scores them.

Workers write nothing. Each scored block goes back to the driver by value, so whatever Ray repeats
after losing a worker has no effect outside it.
"""

import logging
import math
import os
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError, RayTaskError

from danetune.bundles.block_scorer import BlockScorer, PredictOptions, ScoredBlock
from danetune.bundles.manifest import Bundle
from danetune.cluster.ray_init import connect, environment, restore_home
from danetune.cluster.scratch import scratch_folder
from danetune.errors import InputError, RunError
from danetune.tables.readers.excerpt import Outline, UnscannedError
from danetune.tables.readers.source import BATCH_BYTES
from danetune.tables.row_blocks import ReadTask

_NODE_LABEL = "ray.io/node-id"
_NATIVE_LOG_LEVEL = "RAY_BACKEND_LOG_LEVEL"
# A node that is still installing its libraries after this long reads nothing, but may score.
_PROBE_SECONDS = 30.0
# Decoding Parquet is about this many times as fast as the fastest model.
_ACTORS_PER_READER = 4
_MAX_READERS_PER_NODE = 4
# Room in the object store for each actor's blocks: one at work, one queued, and Ray's reserves.
_STORE_BYTES_PER_ACTOR = 4 * BATCH_BYTES
# Ray Data's default ends the job if one worker is lost while it starts.
_MAX_LOST_STARTS = 20


@contextmanager
def connect_quietly(address: str | None, check: Callable[[], None]) -> Iterator[None]:
    """As `connect`. Ray Data still logs to the files in Ray's session folder."""
    for handler in logging.getLogger("ray.data").handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setLevel(logging.CRITICAL)
    # Ray's native code prints a false alarm about any actor pool of Ray Data's (ray#57733).
    quiet = {} if _NATIVE_LOG_LEVEL in os.environ else {_NATIVE_LOG_LEVEL: "fatal"}
    with (
        environment(quiet),
        scratch_folder() as scratch,
        connect(address, scratch, check, preload=False),
    ):
        yield


class ScoringPool:
    """`local` says that the table is on the driver's disk. `workers` limits the actors."""

    def __init__(
        self, bundle: Bundle, options: PredictOptions, *, local: bool, workers: int | None
    ) -> None:
        self._bundle, self._options = ray.put(bundle), options
        self._local, self._workers = local, workers

    def score(
        self, outline: Outline, tasks: Sequence[ReadTask]
    ) -> Generator[ScoredBlock, None, None]:
        """The tasks' blocks, in any order. It ends early if the cluster outgrows its limits."""
        count = sum(len(task.blocks) for task in tasks)
        most = min(count, self._workers or count)
        try:
            actors, readers = _usable_cpus(most), self._readers(tasks[0])
            scored = self._dataset(outline, tasks, readers, actors, most)
            for batch in scored.iter_batches(batch_size=None, batch_format="pyarrow"):
                yield from _unpickled(batch)
                if _usable_cpus(most) >= 2 * actors + 2:
                    return
        except (RayError, ExecutionTimeoutError) as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, InputError | UnscannedError):
                raise cause from None
            raise RunError(f"Ray could not score {outline.name}: {_one_line(cause)}.") from error

    def _dataset(
        self,
        outline: Outline,
        tasks: Sequence[ReadTask],
        readers: Sequence[str],
        actors: int,
        most: int,
    ) -> Any:
        items = [{"pickled": pickle.dumps(task)} for task in tasks]
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
        context = dataset.context
        context.enable_progress_bars = False
        context.raise_original_map_exception = True
        context.max_consecutive_actor_init_deaths = _MAX_LOST_STARTS
        # Each of our blocks is one row to Ray Data, which would hold them back to join them.
        context.target_max_block_size = 1
        # By default the readers would run ahead until they had filled half of the store.
        context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            object_store_memory=(actors + 1) * _STORE_BYTES_PER_ACTOR
        )
        reads = min(math.ceil(actors / _ACTORS_PER_READER), _MAX_READERS_PER_NODE * len(readers))
        # A reader asks for no CPU, so it can run on a head node, and never waits for an actor's.
        return dataset.map_batches(
            _read,
            batch_format="pyarrow",
            num_cpus=0,
            label_selector={_NODE_LABEL: f"in({','.join(readers)})"},
            compute=ray.data.TaskPoolStrategy(size=reads),
        ).map_batches(
            _ScoringActor,
            batch_format="pyarrow",
            num_cpus=1,
            fn_constructor_args=(self._bundle, self._options, outline),
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=actors, max_size=most),
        )

    def _readers(self, task: ReadTask) -> list[str]:
        """The nodes that can read the table. On another node, a local path is another file."""
        here = ray.get_runtime_context().get_node_id()
        others = [] if self._local else [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        probe, pickled = ray.remote(num_cpus=0)(_probe), pickle.dumps(task)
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
    """At least one, since an autoscaler adds a node only for an actor that waits."""
    return max(1, min(most, int(ray.cluster_resources().get("CPU", 0))))


def _unpickled(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in batch["pickled"])


def _pickled(value: object) -> pa.Table:
    return pa.table({"pickled": pa.array([pickle.dumps(value)], pa.large_binary())})


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__


def _failure(probe: Any) -> str | None:
    try:
        ray.get(probe)
    except RayError as error:
        return _one_line(error.cause if isinstance(error, RayTaskError) else error)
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


class _ScoringActor:
    """It loads the model at its first block. Ray would restart it after an error in `__init__`."""

    def __init__(self, bundle: Any, options: PredictOptions, outline: Outline) -> None:
        self._bundle, self._options, self._outline = bundle, options, outline
        self._scorer: BlockScorer | None = None

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        if self._scorer is None:
            restore_home()
            self._scorer = BlockScorer(ray.get(self._bundle), self._options, threads=1)
        for block, stream in _unpickled(batch):
            yield _pickled(
                self._scorer(self._outline, block, pa.ipc.open_stream(stream).read_all())
            )
