"""The time to predict one row, beside ONNX Runtime and an earlier checkout, each on one thread.

    python benchmarks/one_row.py BUNDLE ROWS.parquet [--release CHECKOUT ITS_BUNDLE]

Each way runs in a process of its own, and is called for one row after another. The processes take
short turns, so that a change in the machine's speed affects them all alike.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from onnx_agreement import graph_input

MAX_ROWS, LIST = 2000, 16
TURNS, TURN_SECONDS = 15, 0.08
Calls = tuple[Callable[[Any], object], Sequence[Any]]


def in_python(way: str, bundle: Path, rows: Path) -> Calls:
    import danetune

    model, table = danetune.load(bundle), pq.read_table(rows).slice(0, MAX_ROWS)
    predict = model.predict_proba if len(model.classes_) else model.predict
    records = table.to_pylist()
    if way == "frame":
        frame = table.to_pandas()
        return predict, [frame[n : n + 1] for n in range(len(frame))]
    if way == "strings":
        return predict, [{k: "" if v is None else str(v) for k, v in r.items()} for r in records]
    if way == "list":
        return predict, [records[n : n + LIST] for n in range(len(records) - LIST)]
    return predict, records


def in_onnx_runtime(bundle: Path, rows: Path) -> Calls:
    """Its inputs are made beforehand, so reading the cells is not in its time."""
    import onnxruntime

    columns = json.loads((bundle / "manifest.json").read_text())["features"]["columns"]
    frame = pd.read_parquet(rows)[:MAX_ROWS]
    inputs = {}
    for column in columns:
        cells, kind = frame[column["name"]], column["kind"]
        cells = cells.astype("string") if kind == "category" else cells
        inputs[column["name"]] = graph_input(cells, kind, column.get("unit"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(bundle / "model.onnx", options)
    feeds = [{name: x[n : n + 1] for name, x in inputs.items()} for n in range(len(frame))]
    return lambda feed: session.run(None, feed), feeds


def take_turns(call: Callable[[Any], object], inputs: Sequence[Any]) -> None:
    """For each line that comes in, print the milliseconds of the next calls."""
    waiting = itertools.cycle(inputs)
    call(next(waiting))
    print(flush=True)
    for _ in sys.stdin:
        times, end = [], time.perf_counter() + TURN_SECONDS
        while (began := time.perf_counter()) < end or not times:
            call(next(waiting))
            times.append(1000 * (time.perf_counter() - began))
        print(json.dumps(times), flush=True)


def start(way: str, bundle: Path, rows: Path, **variables: str) -> "subprocess.Popen[str]":
    environment = os.environ | {"OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"} | variables
    command = [sys.executable, __file__, str(bundle), str(rows), "--way", way]
    return subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, text=True)


def measure(ways: dict[str, Any]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in ways}
    for process in ways.values():
        process.stdout.readline()
    for _, (name, process) in itertools.product(range(TURNS), ways.items()):
        print(file=process.stdin, flush=True)
        times[name] += json.loads(process.stdout.readline())
    for process in ways.values():
        process.communicate()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--release", nargs=2, type=Path, metavar=("CHECKOUT", "ITS_BUNDLE"))
    parser.add_argument("--way", help=argparse.SUPPRESS)
    given = parser.parse_args()
    bundle, rows = given.bundle, given.rows
    if way := given.way:
        warnings.simplefilter("ignore")
        calls = in_onnx_runtime(bundle, rows) if way == "onnx" else in_python(way, bundle, rows)
        take_turns(*calls)
        return
    ways = {
        "a dict": start("dict", bundle, rows),
        "a dict, with no kernels": start("dict", bundle, rows, DANETUNE_KERNELS="off"),
        "a dict of strings": start("strings", bundle, rows),
        f"a list of {LIST} dicts": start("list", bundle, rows),
        "a frame of one row": start("frame", bundle, rows),
    }
    if (bundle / "model.onnx").exists():
        ways["ONNX Runtime"] = start("onnx", bundle, rows)
    if given.release:
        checkout, its_bundle = given.release
        source = str(checkout / "platform")
        ways["the release, a frame"] = start("frame", its_bundle, rows, PYTHONPATH=source)
        ways["its bundle here, a dict"] = start("dict", its_bundle, rows)
    times = measure(ways)
    print("| call | median ms | 99th percentile | ratio to a dict |\n| --- | --- | --- | --- |")
    for name, own in times.items():
        median, slow = np.percentile(own, [50, 99])
        print(f"| {name} | {median:.3f} | {slow:.3f} | {median / np.median(times['a dict']):.2f} |")


if __name__ == "__main__":
    main()
