"""Compare training for a metric, and for quantiles, with LightGBM under the matching objective.

DATA has a catalog.json, and NAME/train.parquet and test.parquet for each table. Runs are kept in
OUT, so running the same command again resumes. LightGBM gets the same typed columns and the same
validation rows, on which it stops early. An error's `±` is the paired standard error of its
difference from LightGBM's, or in the last column from that of the run under the squared error.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

import danetune
from danetune.metrics import Labels, Metric, find_metric
from danetune.selection.conformal import coverage
from danetune.settings import make_settings
from danetune.tables.dataset import EXPOSURE, FOLD, LABEL, ROW, TEST, Dataset
from danetune.tables.prepare import prepare

_LEVELS = (0.1, 0.5, 0.9)
_OBJECTIVES = {"mae": "l1", "mape": "mape", "rmsle": "l2", "poisson_deviance": "poisson"}
_RESAMPLES = 300


@dataclass(frozen=True)
class Case:
    table: str
    metric: str
    exposure: str | None = None

    def settings(self, data: Path) -> dict[str, str]:
        catalog = json.loads((data / "catalog.json").read_text())
        (entry,) = (own for own in catalog if own["name"] == self.table)
        keys = {
            "table": str(data / self.table / "train.parquet"),
            "target": entry["target"],
            "time": entry.get("time"),
            "metric": self.metric,
            "exposure": self.exposure,
            "quantiles": ",".join(map(str, _LEVELS)) if self.metric == "pinball" else None,
            "holdout": "0",
        }
        return {key: value for key, value in keys.items() if value}


CASES = (
    Case("used_cars", "mae"),
    Case("used_cars", "mape"),
    Case("bike_sharing", "rmsle"),
    Case("belgian_claims", "poisson_deviance", "expo"),
    *(Case(table, "pinball") for table in ("california_housing", "diamonds", "concrete")),
)


def ours(case: Case, args: argparse.Namespace, test: pa.Table) -> dict[str, np.ndarray]:
    """The predictions of each delivered model."""
    run, keys = args.out / f"{case.table}-{case.metric}", case.settings(args.data)
    if not run.exists():
        table, flags = keys.pop("table"), [f"--{key}={value}" for key, value in keys.items()]
        command = [sys.executable, "-m", "danetune", "tune", table, *flags]
        with Path(f"{run}.log").open("w") as log:
            limits = ["--budget", str(args.budget), "--out", str(run)]
            subprocess.run([*command, *limits], stdout=log, stderr=log, check=True)
    predictions = {}
    for name in ("best", "danet"):
        model = danetune.load(run / "models" / name)
        predictions[name] = model.predict(test)
        if len(model.quantiles_):
            predictions[name] = np.column_stack([predictions[name], model.predict_quantiles(test)])
    return predictions


def baseline(case: Case, dataset: Dataset, rows: pd.DataFrame) -> np.ndarray:
    features = dataset.info.features
    x = rows[[name for name in features.names() if name != case.exposure]]
    x = x.astype(dict.fromkeys(features.names("category", "text"), "category"))
    x.columns = [f"column_{place}" for place in range(x.shape[1])]
    y = np.log1p(rows[LABEL]) if case.metric == "rmsle" else rows[LABEL]
    exposures = rows[EXPOSURE] if case.exposure else pd.Series(1.0, rows.index)
    valid, test = rows[FOLD] == 0, rows[FOLD] == TEST

    def fitted(**objective: object) -> np.ndarray:
        # A Poisson rate, weighted by its exposure, has the likelihood of a count with an offset.
        train, held_out = (
            lightgbm.Dataset(x[part], (y / exposures)[part], weight=exposures[part])
            for part in (~valid & ~test, valid)
        )
        options = {"learning_rate": 0.05, "verbosity": -1, **objective}
        stop = lightgbm.early_stopping(100, verbose=False)
        booster = lightgbm.train(options, train, 10_000, [held_out], callbacks=[stop])
        return np.asarray(booster.predict(x[test]) * exposures[test])

    if case.metric == "pinball":
        quantiles = np.sort([fitted(objective="quantile", alpha=level) for level in _LEVELS], 0)
        return np.column_stack([quantiles[1], *quantiles])
    predicted = fitted(objective=_OBJECTIVES[case.metric])
    return np.expm1(predicted) if case.metric == "rmsle" else predicted


def compared(metric: Metric, labels: Labels, own: np.ndarray, other: np.ndarray) -> str:
    scores, rng = [metric.weighted(labels, p, None) for p in (own, other)], np.random.default_rng(0)
    resamples = (rng.poisson(size=len(own)) for _ in range(_RESAMPLES))
    noise = np.std([scores[0](counts) - scores[1](counts) for counts in resamples])
    error, reference = (score(labels.weights) for score in scores)
    return f"{error:.5g}, ratio {error / reference:.3f} ± {noise / reference:.3f}"


def measure(case: Case, args: argparse.Namespace) -> None:
    file = args.data / case.table / "test.parquet"
    (settings,) = make_settings(case.settings(args.data) | {"test": str(file)}).tables
    dataset = prepare(settings, seed=0, task_hint="regression")
    rows = pa.concat_tables(shard() for shard in dataset.shards).to_pandas()
    tested = rows[rows[FOLD] == TEST]
    test = pa.Table.from_pandas(pd.read_parquet(file).iloc[tested[ROW]], preserve_index=False)
    labels = Labels(tested[LABEL].to_numpy(), np.ones(len(tested)))
    metric = find_metric(case.metric).for_target(dataset.info.target)
    peer, predictions = baseline(case, dataset, rows), ours(case, args, test)
    squared = {}
    if case.metric != "pinball":
        squared = ours(Case(case.table, "rmse", case.exposure), args, test)
    print(f"{case.table}, {case.metric}, {len(test):,} test rows")
    for name, predicted in {"LightGBM": peer, **predictions}.items():
        parts = [compared(metric, labels, predicted, peer)]
        if name in squared:
            parts.append(f"to squared: {compared(metric, labels, predicted, squared[name])}")
        if case.metric == "pinball":
            parts += [f"{key} {value:.4g}" for key, value in coverage(labels, predicted).items()]
        print(f"  {name}: {'; '.join(parts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", type=int, default=60, help="in seconds")
    parser.add_argument("--tables", nargs="+", help="default: all")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for case in CASES:
        if case.table in (args.tables or [case.table]):
            measure(case, args)


if __name__ == "__main__":
    main()
