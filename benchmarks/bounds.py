"""Check `--max-size` and `--max-latency` from outside, and give what each costs in test error.

DATA has a catalog.json, and NAME/train.parquet and test.parquet for each table. Each table is tuned
with its bound in OUT/bounded, and with none in OUT/unbounded. A run that is there is not repeated.
Latency is wall-clock time, for the test file's rows. Each `±` is the paired bootstrap's standard
error of a ratio.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import danetune
from danetune.runs.bounds import Bounds, Footprint

CASES = {"amazon_employee": {"max_size": "5MB"}, "california_housing": {"max_latency": "5ms"}}
_TIMED_ROWS, _RESAMPLES = 200, 200


def tuned(args: argparse.Namespace, table: dict[str, str], bound: dict[str, str]) -> Path:
    name = table["name"]
    run = args.out / ("bounded" if bound else "unbounded") / f"{name}-danetune-{args.budget}"
    if not run.exists():
        keys = {"target": table["target"], "task": table["task"], "budget": args.budget, **bound}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in keys.items()]
        command = [sys.executable, "-m", "danetune", "tune", f"{args.data}/{name}/train.parquet"]
        subprocess.run([*command, *flags, "--holdout=0", f"--out={run}"], check=True)
    return run


def measured(bundle: Path, test: pd.DataFrame) -> tuple[Footprint, np.ndarray]:
    """Also its predictions: values, or the last class's probabilities."""
    model, seconds = danetune.load(bundle), []
    for row in test.head(_TIMED_ROWS).to_dict("records"):
        began = time.perf_counter()
        model.predict(row)
        seconds.append(time.perf_counter() - began)
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    predicted = model.predict_proba(test)[:, -1] if len(model.classes_) else model.predict(test)
    return Footprint(bytes=size, seconds=float(np.median(seconds))), predicted


def errors(task: str, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """1 - AUC or the RMSE: on all the rows, and then on the same resamples for every model."""
    resamples = np.random.default_rng(0).integers(len(y), size=(_RESAMPLES, len(y)))
    score = roc_auc_score if task == "binary" else root_mean_squared_error
    scores = np.array([score(y[rows], predicted[rows]) for rows in (slice(None), *resamples)])
    return 1 - scores if task == "binary" else scores


def compare(args: argparse.Namespace, table: dict[str, str]) -> list[str]:
    """Prints the figures, and returns the bundles that break the bound."""
    test = pd.read_parquet(args.data / table["name"] / "test.parquet")
    y, bounds = test.pop(table["target"]).to_numpy(), Bounds(**CASES[table["name"]])
    free, bounded = (tuned(args, table, bound) / "models" for bound in ({}, CASES[table["name"]]))
    print(f"{table['name']}, {bounds}")
    broken = []
    for bundle in sorted(bounded.iterdir()):
        footprint, predicted = measured(bundle, test)
        broken += [] if bounds.admit(footprint) else [f"{bundle}: {bounds.excess(footprint)}"]
        line = f"  {bundle.name}: {footprint}"
        if bundle.name in ("best", "danet"):
            unbounded, reference = measured(free / bundle.name, test)
            own, other = (errors(table["task"], y, p) for p in (predicted, reference))
            ratios = own / other
            line += f", error {own[0]:.5g}. Unbounded: {unbounded}, error {other[0]:.5g}."
            line += f" Ratio {ratios[0]:.3f} ± {ratios[1:].std():.3f}"
        print(line, flush=True)
    return broken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", type=int, default=60, help="in seconds")
    args = parser.parse_args()
    # A model takes as many threads as Arrow has. Test rows hold unseen levels.
    pa.set_cpu_count(1)
    warnings.simplefilter("ignore", UserWarning)
    catalog = {own["name"]: own for own in json.loads((args.data / "catalog.json").read_text())}
    if broken := [line for name in CASES for line in compare(args, catalog[name])]:
        raise SystemExit("\n".join(broken))


if __name__ == "__main__":
    main()
