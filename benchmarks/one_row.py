"""The time to predict one row, beside ONNX Runtime and an earlier checkout, each on one thread.

    python benchmarks/one_row.py BUNDLE ROWS.parquet [--release CHECKOUT ITS_BUNDLE]

Each way runs in a process of its own, and is called once for each row.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from onnx_agreement import graph_input

MAX_ROWS, MAX_SECONDS, WARM_UP, LIST = 1000, 1.5, 5, 16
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


def milliseconds(call: Callable[[Any], object], inputs: Sequence[Any]) -> list[float]:
    """The median and the 99th percentile."""
    times, end = [], time.perf_counter() + MAX_SECONDS
    for each in inputs:
        start = time.perf_counter()
        call(each)
        times.append(1000 * (time.perf_counter() - start))
        if start > end and len(times) > 4 * WARM_UP:
            break
    percentiles = statistics.quantiles(times[WARM_UP:], n=100, method="inclusive")
    return [percentiles[49], percentiles[98]]


def measure(way: str, bundle: Path, rows: Path, **variables: str) -> list[float]:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"} | variables
    command = [sys.executable, __file__, str(bundle), str(rows), "--way", way]
    return json.loads(subprocess.check_output(command, env=environment))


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
        print(json.dumps(milliseconds(*calls)))
        return
    times = {
        "a dict": measure("dict", bundle, rows),
        "a dict, with no kernels": measure("dict", bundle, rows, DANETUNE_KERNELS="off"),
        "a dict of strings": measure("strings", bundle, rows),
        f"a list of {LIST} dicts": measure("list", bundle, rows),
        "a frame of one row": measure("frame", bundle, rows),
    }
    if (bundle / "model.onnx").exists():
        times["ONNX Runtime"] = measure("onnx", bundle, rows)
    if given.release:
        checkout, its_bundle = given.release
        source = str(checkout / "platform")
        times["the release, a frame"] = measure("frame", its_bundle, rows, PYTHONPATH=source)
        times["its bundle here, a dict"] = measure("dict", its_bundle, rows)
    print("| call | median ms | 99th percentile | ratio to a dict |\n| --- | --- | --- | --- |")
    for name, (median, slow) in times.items():
        print(f"| {name} | {median:.3f} | {slow:.3f} | {median / times['a dict'][0]:.2f} |")


if __name__ == "__main__":
    main()
