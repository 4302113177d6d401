"""Time the boosters' ways with categories on the two flight tables, on one thread.

    python benchmarks/categoricals.py DATA [--experiment lightgbm|xgboost|families] [--table NAME]

`lightgbm` and `xgboost` repeat the experiments of Pierre Louis Saint's "How Do Gradient Boosting
Algorithms Handle Categorical Variables?". `families` fits our own families until they converge.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import pyarrow.parquet as pq
import xgboost

from danetune.families import find_family
from danetune.families.boosting.layout import to_library_matrix
from danetune.families.boosting.predictor import predictions
from danetune.families.boosting.rows import Rows, load_rows
from danetune.families.contract import FitJob, Step
from danetune.features.cache import Cache
from danetune.features.encoding import Encoding
from danetune.features.fold import Fold
from danetune.metrics import find_metric
from danetune.search.spaces import load_space
from danetune.settings import TableSettings
from danetune.tables.prepare import prepare

# Each table's target, and its numbers of training rows. `families` uses the third.
TABLES = {
    "flight_delays_100k": ("dep_delayed_15min", (5_000, 20_000, 70_000)),
    "nycflights13": ("arr_delayed_15min", (2_500, 20_000, 70_000, 140_000)),
}
VALID_ROWS = 10_000
MOST_DENSE_CELLS = 15_000_000
AUC = find_metric("auc")

Margins = Callable[[Any], np.ndarray]
# A name, the layout of the matrix, and what trains on it.
Way = tuple[str, str, Callable[[Any, Rows], Margins]]
Result = tuple[str, float, float]


def table_settings(data: Path, name: str, size: int) -> TableSettings:
    """Every size has the same validation rows, all from the training file."""
    rows = pq.read_table(data / name / "train.parquet")
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    train, valid = rows.slice(VALID_ROWS, size), rows.slice(0, VALID_ROWS)
    return TableSettings(table=train, valid=valid, target=TABLES[name][0], holdout=0)


def train_lightgbm(matrix: Any, rows: Rows, *, native: bool = False, bundle: bool) -> Margins:
    options = {"objective": "binary", "enable_bundle": bundle, "force_row_wise": True}
    coded = np.flatnonzero(rows.sizes).tolist() if native else []
    train = lightgbm.Dataset(matrix, rows.labels, categorical_feature=coded)
    booster = lightgbm.train(options | {"num_threads": 1, "verbosity": -1}, train, 100)
    return lambda valid: np.asarray(booster.predict(valid, raw_score=True, num_threads=1))


def train_xgboost(
    matrix: Any, rows: Rows, *, method: str, native: bool = False, missing: float = np.nan
) -> Margins:
    types = ["c" if size else "q" for size in rows.sizes] if native else None
    hold = partial(xgboost.DMatrix, missing=missing, feature_types=types, nthread=1)
    options = {"objective": "binary:logistic", "tree_method": method, "nthread": 1}
    booster = xgboost.train(options, hold(matrix, rows.labels), 10)
    return lambda valid: booster.predict(hold(valid), output_margin=True)


def lightgbm_ways() -> Iterator[Way]:
    for bundle in (True, False):
        suffix, train = "" if bundle else ", unbundled", partial(train_lightgbm, bundle=bundle)
        yield f"native{suffix}", "codes", partial(train, native=True)
        yield f"sparse{suffix}", "sparse", train
    yield "dense", "dense", partial(train_lightgbm, bundle=True)


def xgboost_ways() -> Iterator[Way]:
    yield "hist native", "codes", partial(train_xgboost, method="hist", native=True)
    for method in ("hist", "approx", "exact"):
        train = partial(train_xgboost, method=method)
        yield f"{method} dense", "dense", train
        yield f"{method} dense, missing=0", "dense", partial(train, missing=0)
        if method == "hist":
            yield f"{method} sparse", "sparse", train


def time_libraries(ways: Iterator[Way], fold: Fold) -> Iterator[Result]:
    encoded, target = fold.encoded(Encoding(codes=True)), fold.info.target
    rows = load_rows(encoded, target, seed=0)

    def lay_out(matrix: np.ndarray, layout: str) -> Any:
        laid: Any = to_library_matrix(matrix, rows.sizes, one_hot=layout != "codes")
        return laid.toarray() if layout == "dense" else laid

    columns = np.maximum(rows.sizes, 1).sum()
    print(f"  {columns:,} columns as one-hot")
    for name, layout, train in ways:
        if layout != "dense" or len(rows.train) * columns <= MOST_DENSE_CELLS:
            matrix = lay_out(rows.train, layout)
            began = time.process_time()
            model = train(matrix, rows)
            seconds = time.process_time() - began
            margins = [model(lay_out(piece, layout)) for piece in np.array_split(rows.valid, 10)]
            valid = predictions(np.concatenate(margins), encoded.encoder, target)
            yield name, seconds, AUC(encoded.labels, valid)


def time_families(fold: Fold) -> Iterator[Result]:
    steps: list[Step] = []

    def keep(step: Step) -> bool:
        steps.append(step)
        return True

    for family in map(find_family, ("xgboost", "lightgbm")):
        space = load_space(family, fold.info)
        for categories in space.dimensions["categories"].choices:
            job = FitJob({**space.portfolio[0], "categories": categories}, fold, AUC)
            began = time.process_time()
            family.fit(job, keep)
            name = f"{family.name} {categories}, {steps[-1].work} rounds"
            yield name, time.process_time() - began, steps[-1].best_score


def run(data: Path, experiment: str, table: str, cache: Cache) -> None:
    sizes = TABLES[table][1]
    for size in sizes[2:3] if experiment == "families" else sizes:
        print(f"{experiment} on {table}, {size:,} rows")
        settings = table_settings(data, table, size)
        dataset = prepare(settings, seed=0)
        fold = Fold(dataset.info, dataset.shards, cache)
        if experiment == "families":
            results = time_families(fold)
        else:
            ways = lightgbm_ways() if experiment == "lightgbm" else xgboost_ways()
            results = time_libraries(ways, fold)
        for name, seconds, auc in results:
            print(f"  {name:36}{seconds:7.2f} s   AUC {auc:.4f}", flush=True)


def main() -> None:
    experiments = ["lightgbm", "xgboost", "families"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with TABLE/train.parquet for each table")
    parser.add_argument("--experiment", choices=experiments, action="append")
    parser.add_argument("--table", choices=TABLES, action="append")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        for experiment in arguments.experiment or experiments:
            for table in arguments.table or TABLES:
                run(arguments.data, experiment, table, Cache(Path(folder)))


if __name__ == "__main__":
    main()
