"""Compare the test cost of `--costs` with LightGBM's, and with the best threshold in hindsight.

DATA has a catalog.json, and NAME/train.parquet and test.parquet for the table. The run is kept in
OUT, and is not repeated. LightGBM gets the same typed columns and the same validation rows, on
which it stops early and is calibrated, and then the same threshold. Each `±` is the standard error
of a paired difference.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

import danetune
from danetune.metrics import Labels, find_metric
from danetune.selection.calibration import fit_class_output
from danetune.selection.diagnostics import cost_curve
from danetune.settings import make_settings
from danetune.tables.dataset import FOLD, LABEL, ROW, TEST, TableInfo
from danetune.tables.prepare import prepare
from danetune.tables.target import Target

# A model's probabilities of [rows, classes], and whether it predicts the positive class.
Decisions = tuple[np.ndarray, np.ndarray]


def ours(
    keys: dict[str, str], args: argparse.Namespace, test: pd.DataFrame, target: Target
) -> dict[str, Decisions]:
    if not (run := args.out / args.table).exists():
        flags = [f"--{key}={value}" for key, value in keys.items() if key != "table"]
        command = [sys.executable, "-m", "danetune", "tune", keys["table"], *flags]
        with Path(f"{run}.log").open("w") as log:
            limits = ["--holdout", "0", "--budget", str(args.budget), "--out", str(run)]
            subprocess.run([*command, *limits], stdout=log, stderr=log, check=True)
    models = {name: danetune.load(run / "models" / name) for name in ("best", "danet")}
    positive = target.classes[target.positive or 0]
    return {
        name: (m.predict_proba(test), m.predict(test) == positive) for name, m in models.items()
    }


def baseline(table: TableInfo, rows: pd.DataFrame) -> Decisions:
    features, target = table.features, table.target
    x = rows[features.names()].astype(dict.fromkeys(features.names("category", "text"), "category"))
    x.columns = [f"column_{place}" for place in range(x.shape[1])]
    y, valid, test = rows[LABEL], rows[FOLD] == 0, rows[FOLD] == TEST
    train, held_out = (lightgbm.Dataset(x[part], y[part]) for part in (~valid & ~test, valid))
    options = {"objective": "binary", "learning_rate": 0.05, "verbosity": -1}
    stop = lightgbm.early_stopping(100, verbose=False)
    booster = lightgbm.train(options, train, 10_000, [held_out], callbacks=[stop])

    def probabilities(part: pd.Series) -> np.ndarray:
        chances = np.asarray(booster.predict(x[part]))
        return np.column_stack([1 - chances, chances])

    labels = Labels(y[valid].to_numpy(), np.ones(valid.sum()), positive=target.positive)
    output = fit_class_output(labels, probabilities(valid), find_metric("cost").for_target(target))
    calibrated = output(probabilities(test))
    return calibrated, calibrated[:, target.positive] >= output.threshold


def compared(own: np.ndarray, other: np.ndarray) -> str:
    """Each argument has every row's cost."""
    noise = (own - other).std(ddof=1) / np.sqrt(len(own))
    return f"{own.mean() / other.mean():.3f} ± {noise / other.mean():.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--table", default="credit_card_default")
    parser.add_argument("--costs", default="fn=5,fp=1")
    parser.add_argument("--budget", type=int, default=60, help="in seconds")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    catalog = {own["name"]: own for own in json.loads((args.data / "catalog.json").read_text())}
    train, test = (args.data / args.table / f"{part}.parquet" for part in ("train", "test"))
    keys = {"table": str(train), "target": catalog[args.table]["target"], "costs": args.costs}

    dataset = prepare(make_settings(keys | {"test": str(test)}).tables[0], seed=0)
    rows, target = pa.concat_tables(s() for s in dataset.shards).to_pandas(), dataset.info.target
    tested, costs = rows[rows[FOLD] == TEST], target.costs
    assert costs
    labels = Labels(tested[LABEL].to_numpy(), np.ones(len(tested)), positive=target.positive)
    models = ours(keys, args, pd.read_parquet(test).iloc[tested[ROW]], target)
    peer = baseline(dataset.info, rows)

    def row_costs(flagged: np.ndarray) -> np.ndarray:
        return np.where(labels.y == labels.positive, costs.fn * ~flagged, costs.fp * flagged)

    print(f"{args.table}, {args.costs}, {len(tested):,} test rows, threshold {costs.threshold:.3f}")
    for name, (probabilities, flagged) in {"LightGBM": peer, **models}.items():
        thresholds = np.r_[np.unique(chances := probabilities[:, target.positive]), np.inf]
        best = thresholds[cost_curve(labels, probabilities, costs, thresholds).argmin()]
        own, hindsight = row_costs(flagged), row_costs(chances >= best)
        print(
            f"  {name}: cost {own.mean():.4f}; in hindsight {hindsight.mean():.4f} at {best:.3f}, "
            f"ratio {compared(own, hindsight)}; to LightGBM {compared(own, row_costs(peer[1]))}"
        )


if __name__ == "__main__":
    main()
