"""Time `predict --explain 3`, and measure how much its sampled orders and background matter.

    python benchmarks/explaining.py MODEL TABLE [--rows N] [--threads N] [--train TABLE]

The noise is measured against the mean over many more orders, with the same background. With
`--train`, the model's synthetic background is also compared with real rows of that table.
"""

import argparse
import time
from itertools import permutations

import numpy as np
import pyarrow as pa

from danetune.api.run import find_bundle
from danetune.bundles.predictions import prediction_tables
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.bundles.shapley import Shapley
from danetune.settings import ReadOptions

COMPARED_ROWS, MORE_ORDERS, REAL_BACKGROUNDS = 40, 16, 6


def speed(scorer: Scorer, table: pa.Table) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    count = sum(
        map(len, prediction_tables(scorer, table, ReadOptions(), PredictionWarnings(), reasons=3))
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{count / wall:,.1f} rows a second; {count / cpu:,.1f} for each second of CPU time")


def typed(scorer: Scorer, table: object) -> pa.Table:
    source = scorer.open(table, ReadOptions())
    batches = scorer.typed_batches(source, ReadOptions(), PredictionWarnings())
    return pa.concat_tables(rows for _, rows in batches)


def effects(scorer: Scorer, rows: pa.Table, background: pa.Table) -> np.ndarray:
    def predict(some: pa.Table) -> np.ndarray:
        return scorer.predict(some).reshape(len(some), -1)

    predicted, shapley = predict(rows), Shapley(predict, background, scorer.max_rows)
    return shapley(rows, predicted.argmax(axis=1), predicted.max(axis=1))


def compare(title: str, pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    found, reference = map(np.concatenate, zip(*pairs, strict=True))
    error = np.abs(found - reference).max(axis=1) / np.abs(reference).max(axis=1)
    same = np.abs(found).argmax(axis=1) == np.abs(reference).argmax(axis=1)
    print(
        f"{title}: a row's largest difference is {error.mean():.1%} of its strongest effect, on "
        f"average. The first reason is the same in {same.mean():.1%} of the rows."
    )


def noise(scorer: Scorer, rows: pa.Table) -> None:
    backgrounds = (pa.concat_tables([scorer.background] * n) for n in (1, MORE_ORDERS))
    sampled, close = (effects(scorer, rows, background) for background in backgrounds)
    compare("Against more orders", [(sampled, close)])


def against_real_rows(scorer: Scorer, rows: pa.Table, train: pa.Table) -> None:
    rng, size = np.random.default_rng(0), len(scorer.background)
    samples = (rng.choice(len(train), size, replace=False) for _ in range(REAL_BACKGROUNDS))
    real = [effects(scorer, rows, train.take(sample)) for sample in samples]
    synthetic = effects(scorer, rows, scorer.background)
    compare("Synthetic against real", [(synthetic, each) for each in real])
    compare("Real against real", list(permutations(real, 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--train")
    given = parser.parse_args()
    scorer = Scorer(*find_bundle(given.model), given.threads)
    table = scorer.open(given.table, ReadOptions()).read()
    speed(scorer, table[: given.rows])
    rows = typed(scorer, table[: given.rows])
    noise(scorer, rows[:COMPARED_ROWS])
    if given.train:
        against_real_rows(scorer, rows, typed(scorer, given.train))


if __name__ == "__main__":
    main()
