"""Time `predict --explain 3`, and measure the noise of its sampled orders.

    python benchmarks/explaining.py MODEL TABLE [--rows N] [--threads N]

The noise is measured against the mean over many more orders, with the same background.
"""

import argparse
import time

import numpy as np
import pyarrow as pa

from danetune.api.run import find_bundle
from danetune.bundles.predictions import prediction_tables
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.bundles.shapley import Shapley
from danetune.settings import ReadOptions

COMPARED_ROWS, MORE_ORDERS = 40, 16


def speed(scorer: Scorer, table: pa.Table) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    count = sum(
        map(len, prediction_tables(scorer, table, ReadOptions(), PredictionWarnings(), reasons=3))
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{count / wall:,.1f} rows a second; {count / cpu:,.1f} for each second of CPU time")


def noise(scorer: Scorer, table: pa.Table) -> None:
    source = scorer.open(table, ReadOptions())
    _, rows = next(scorer.typed_batches(source, ReadOptions(), PredictionWarnings()))

    def predict(some: pa.Table) -> np.ndarray:
        return scorer.predict(some).reshape(len(some), -1)

    def effects(copies: int) -> np.ndarray:
        background = pa.concat_tables([scorer.background] * copies)
        predicted = predict(rows)
        shapley = Shapley(predict, background, scorer.max_rows)
        return shapley(rows, predicted.argmax(axis=1), predicted.max(axis=1))

    sampled, close = effects(1), effects(MORE_ORDERS)
    error = np.abs(sampled - close).max(axis=1) / np.abs(close).max(axis=1)
    same = np.abs(sampled).argmax(axis=1) == np.abs(close).argmax(axis=1)
    print(
        f"A row's largest error is {error.mean():.1%} of its strongest effect, on average. "
        f"The first reason is the same in {same.sum()} of {len(same)} rows."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    scorer = Scorer(*find_bundle(given.model), given.threads)
    table = scorer.open(given.table, ReadOptions()).read()
    speed(scorer, table[: given.rows])
    noise(scorer, table[:COMPARED_ROWS])


if __name__ == "__main__":
    main()
