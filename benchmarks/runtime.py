"""The speed of danetune-runtime beside this environment's full package, each on one thread.

    python benchmarks/runtime.py RUNTIME_PYTHON ROWS.parquet BUNDLE...

RUNTIME_PYTHON is the interpreter of an environment that has the runtime's wheel.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(rows: str, bundle: str) -> dict[str, Any]:
    began = time.perf_counter()
    from pyarrow import parquet

    import danetune

    warnings.simplefilter("ignore")
    model = danetune.load(bundle)
    loading, table = time.perf_counter() - began, parquet.read_table(rows)
    predict = model.predict_proba if len(model.classes_) else model.predict
    one = statistics.median(seconds(partial(predict, row)) for row in table[:500].to_pylist())
    batch = min(seconds(partial(predict, table)) for _ in range(3)) / len(table)
    return {
        "times": [loading, 1e3 * one, 1e6 * batch],
        "predicted": predict(table).ravel().tolist(),
    }


def main(runtime_python: str, rows: str, *bundles: str) -> None:
    print(
        "| bundle | package | import and load, s | one row, ms | a batch, µs a row | difference |"
    )
    print("| --- | --- | --- | --- | --- | --- |")
    for bundle in bundles:
        results = {}
        for name, python in {"full": [sys.executable], "runtime": [runtime_python, "-I"]}.items():
            command = [*python, __file__, "--measure", rows, bundle]
            printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            results[name] = own = json.loads(printed)
            pairs = zip(own["predicted"], results["full"]["predicted"], strict=True)
            times = " | ".join(f"{each:.3g}" for each in own["times"])
            print(f"| {bundle} | {name} | {times} | {max(abs(a - b) for a, b in pairs):.1g} |")


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(*sys.argv[1:])
