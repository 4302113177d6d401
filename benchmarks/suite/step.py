"""Fit or score one model, in a process of its own: step.py fit|score TOOL CASE_JSON RESULT_FILE."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from tools import OURS, PEERS, Case

_TIMED_ROWS = 10_000


def error(task: str, labels: pd.Series, predicted: np.ndarray) -> float:
    if task == "regression":
        return metrics.root_mean_squared_error(labels, predicted)
    codes = np.unique(labels, return_inverse=True)[1]
    if task == "binary":
        return 1 - metrics.roc_auc_score(codes, predicted[:, 1])
    predicted = predicted.astype(float)
    return metrics.log_loss(codes, predicted / predicted.sum(axis=1, keepdims=True))


def median_seconds(call: Callable[[], object]) -> float:
    """Over half a second of calls, and at least two."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.5:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def score(tool: str, case: Case) -> dict[str, float]:
    predict, folder = (PEERS | OURS)[tool].load(case)
    x, y = case.rows("test")
    batch, row = x.head(_TIMED_ROWS), x.head(1)
    return {
        "error": float(error(case.task, y, predict(x))),
        "rows_per_second": len(batch) / median_seconds(lambda: predict(batch)),
        "row_ms": 1000 * median_seconds(lambda: predict(row)),
        "mb": sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6,
    }


def main(step: str, tool: str, case_json: str, result: str) -> None:
    case = Case(**json.loads(case_json))
    measured = {"own_seconds": PEERS[tool].fit(case)} if step == "fit" else score(tool, case)
    Path(result).write_text(json.dumps(measured))


if __name__ == "__main__":
    main(*sys.argv[1:])
