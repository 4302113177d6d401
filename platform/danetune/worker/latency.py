"""Time `Model.predict` for one row that is given as a dict, on one core."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.bundles.manifest import Bundle
from danetune.bundles.model import Model
from danetune.bundles.onnx_check_inputs import make_check_inputs
from danetune.bundles.scorer import Scorer
from danetune.tables.background import read_background
from danetune.tables.dataset import Dataset, TableInfo
from danetune.tables.schema import NO_HOURS, NO_ZONE, Column

Row = Mapping[str, object]

# Every latency is recorded with this margin. A virtual core that shares its hardware thread and its
# cache with others can be nearly twice as slow from one minute to the next.
MARGIN = 2.0
# Other work can only slow a round, so the lowest of their medians counts. A slow model gets fewer.
_ROUNDS, _CALLS, _ENOUGH_SECONDS = 3, 9, 0.3
_WARM_UP_CALLS = 2
# Each call has a row of its own: a repeated one would find its paths through the trees in cache.
_ROWS = _WARM_UP_CALLS + _ROUNDS * _CALLS
# For a run that was not bounded, and so has not measured its texts.
_TEXT_LENGTH = 200
_SAMPLED_SHARDS = 3


def text_lengths(dataset: Dataset) -> dict[str, int]:
    """A text's latency grows with its length, which the background rows do not show."""
    if not (names := dataset.info.features.names("text")):
        return {}
    shards = dataset.shards[:: math.ceil(len(dataset.shards) / _SAMPLED_SHARDS)]
    texts = pa.concat_tables(shard().select(names) for shard in shards)
    return {name: round(np.median(pc.utf8_length(texts[name]).to_numpy())) for name in names}


def latencies(table: TableInfo, *bundles: Bundle) -> list[float]:
    """Each bundle's, in seconds, with the margin. They take turns, to meet the same conditions.

    The clock is the thread's CPU time, which stands still while other work has the core.
    """
    with _one_core(), warnings.catch_warnings():
        # The synthetic rows hold unseen levels.
        warnings.simplefilter("ignore")
        rows, models = _rows(table, bundles[0]), [Model(*bundle) for bundle in bundles]
        for model in models:
            _median_seconds(model, rows[:_WARM_UP_CALLS])
        rounds: list[list[float]] = []
        for start in range(_WARM_UP_CALLS, _ROWS, _CALLS):
            rounds.append([_median_seconds(model, rows[start:][:_CALLS]) for model in models])
            if _CALLS * np.sum(rounds) > _ENOUGH_SECONDS:
                break
    return [MARGIN * min(own) for own in zip(*rounds, strict=True)]


def _median_seconds(model: Model, rows: Sequence[Row]) -> float:
    seconds = []
    for row in rows:
        began = time.thread_time()
        model.predict(row)
        seconds.append(time.thread_time() - began)
    return median(seconds)


@contextmanager
def _one_core() -> Iterator[None]:
    """A model takes as many threads as Arrow has."""
    threads = pa.cpu_count()
    pa.set_cpu_count(1)
    try:
        yield
    finally:
        pa.set_cpu_count(threads)


def _rows(table: TableInfo, bundle: Bundle) -> list[Row]:
    """The background's rows as JSON would give them, with texts of the model's own words."""
    schema = table.features
    background = read_background(schema, schema.names())
    assert background is not None
    typed = background.take(np.arange(_ROWS) % len(background))
    cells = {c.name: [_cell(c, v) for v in typed[c.name].to_pylist()] for c in schema.columns}
    if names := schema.names("text"):
        made = make_check_inputs(schema, Scorer(*bundle).encoders)[1]
        for name in names:
            # The later rows hold edge cases.
            words = " ".join(made[name][: len(made[name]) // 2, 0])
            length = table.text_lengths.get(name, _TEXT_LENGTH)
            words *= math.ceil(_ROWS * length / len(words))
            cells[name] = [words[row * length : (row + 1) * length] for row in range(_ROWS)]
    return [{name: own[row] for name, own in cells.items()} for row in range(_ROWS)]


def _cell(column: Column, value: float | str) -> object:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return None
    if column.kind != "date":
        return bool(value) if column.kind == "boolean" else value
    stamp = str(np.datetime64(round(value), "s"))
    if column.timezone == NO_HOURS:
        return stamp.partition("T")[0]
    return stamp if column.timezone == NO_ZONE else f"{stamp}Z"
