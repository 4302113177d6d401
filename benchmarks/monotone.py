"""Compare --monotone on heloc with LightGBM under the same constraints, and search for violations.

DATA has heloc/train.parquet and test.parquet. The run is kept in OUT, and is reused if it is there.
LightGBM gets the same validation rows, on which it stops early. An error is 1 - AUC, and its `±` is
the paired standard error of its ratio to LightGBM's. The search is by Hypothesis, over test rows
with any cells changed, and over any values of one constrained column.
"""

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import danetune
from danetune.settings import make_settings
from danetune.tables.dataset import FOLD, LABEL
from danetune.tables.prepare import prepare

_TARGET, _BAD = "RiskPerformance", 1
# FICO's directions for the probability of a bad outcome. Four more of its columns have one only
# apart from their special codes, such as -7 for "never delinquent", and are left free.
DIRECTIONS = {
    "ExternalRiskEstimate": "-",
    "MSinceOldestTradeOpen": "-",
    "MSinceMostRecentTradeOpen": "-",
    "AverageMInFile": "-",
    "NumSatisfactoryTrades": "-",
    "PercentTradesNeverDelq": "-",
    "NumTrades60Ever2DerogPubRec": "+",
    "NumTrades90Ever2DerogPubRec": "+",
    "NumTradesOpeninLast12M": "+",
    "NumInqLast6M": "+",
    "NumInqLast6Mexcl7days": "+",
    "NetFractionRevolvingBurden": "+",
    "NetFractionInstallBurden": "+",
    "NumBank2NatlTradesWHighUtilization": "+",
}
_RESAMPLES, _EXAMPLES = 300, 300
# Calibration rounds log odds to 10 decimals.
_ROUNDING = 1e-9
Predict = Callable[[pd.DataFrame], np.ndarray]


def tune(train: Path, run: Path, budget: int) -> None:
    directions = ",".join(f"{name}={sign}" for name, sign in DIRECTIONS.items())
    flags = ["--target", _TARGET, "--positive", str(_BAD), "--monotone", directions]
    flags += ["--holdout", "0", "--budget", str(budget), "--out", str(run)]
    with Path(f"{run}.log").open("w") as log:
        command = [sys.executable, "-m", "danetune", "tune", str(train), *flags]
        subprocess.run(command, stdout=log, stderr=log, check=True)


def baseline(train: Path) -> Predict:
    (table,) = make_settings({"table": str(train), "target": _TARGET, "holdout": 0}).tables
    dataset = prepare(table, seed=0)
    rows = pa.concat_tables(shard() for shard in dataset.shards).to_pandas()
    names, valid = dataset.info.features.names(), rows[FOLD] == 0
    fitted, held_out = (lightgbm.Dataset(rows[names][m], rows[LABEL][m]) for m in (~valid, valid))
    signs = [{"+": 1, "-": -1}.get(DIRECTIONS.get(name, ""), 0) for name in names]
    options = {"objective": "binary", "metric": "auc", "learning_rate": 0.05, "verbosity": -1}
    options["monotone_constraints"] = signs
    stop = lightgbm.early_stopping(100, verbose=False)
    booster = lightgbm.train(options, fitted, 10_000, [held_out], callbacks=[stop])
    return lambda rows: np.asarray(booster.predict(rows[names]))


def in_python(bundle: Path) -> Predict:
    model = danetune.load(bundle)
    return lambda rows: model.predict_proba(rows)[:, _BAD]


def in_onnx(bundle: Path) -> Predict:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(bundle / "model.onnx")
    names = [each.name for each in session.get_inputs()]
    return lambda rows: session.run(None, {n: rows[[n]].to_numpy() for n in names})[1][:, _BAD]


def compared(y: np.ndarray, own: np.ndarray, other: np.ndarray) -> str:
    def errors(weights: np.ndarray | None) -> list[float]:
        return [1 - roc_auc_score(y, each, sample_weight=weights) for each in (own, other)]

    rng, (error, reference) = np.random.default_rng(0), errors(None)
    noise = np.std([np.subtract(*errors(rng.poisson(size=len(y)))) for _ in range(_RESAMPLES)])
    return f"{error:.4f}, ratio {error / reference:.3f} ± {noise / reference:.3f}"


def violations(predict: Predict, rows: pd.DataFrame) -> str:
    numbers = st.integers(-10, 120).map(float) | st.floats(-1e3, 1e3) | st.floats(allow_nan=False)
    changes = st.dictionaries(st.sampled_from(list(rows)), numbers | st.just(np.nan), max_size=5)
    sweeps = st.lists(numbers, min_size=10, max_size=40).map(sorted)
    worst: list[float] = []

    @settings(
        max_examples=_EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, len(rows) - 1), changes, sweeps)
    def search(row: int, changed: dict[str, float], values: list[float]) -> None:
        base = rows.iloc[[row] * len(values)].assign(**changed)
        swept = pd.concat([base.assign(**{name: values}) for name in DIRECTIONS])
        steps = np.diff(predict(swept).reshape(len(DIRECTIONS), -1))
        against = np.array([-1 if sign == "+" else 1 for sign in DIRECTIONS.values()])
        worst.extend((against[:, None] * steps).max(axis=1))

    with warnings.catch_warnings():
        # About cells that are blank or out of range.
        warnings.simplefilter("ignore", UserWarning)
        search()
    broken = np.count_nonzero(~(np.array(worst) <= _ROUNDING))
    return f"{broken:,} of {len(worst):,} sweeps, and at most {max(0.0, *worst):.2g} the wrong way"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", type=int, default=60, help="in seconds")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    train, run, free = args.data / "heloc/train.parquet", args.out / "heloc", args.out / "free"
    if not run.exists():
        tune(train, run, args.budget)
    x = pd.read_parquet(args.data / "heloc/test.parquet")
    y, x = x[_TARGET].to_numpy() == _BAD, x.drop(columns=_TARGET).astype(float)
    models = {f"models/{name}": in_python(run / "models" / name) for name in ("best", "danet")}
    peer = baseline(train)
    print(f"heloc, {len(DIRECTIONS)} constraints, 1 - AUC on {len(y):,} test rows")
    for name, predict in {"LightGBM": peer, **models}.items():
        print(f"  {name}: {compared(y, predict(x), peer(x))}", flush=True)

    rows = pd.read_parquet(train)
    unconstrained = danetune.DANetClassifier(depth=2, width=2, epochs=8, random_state=0)
    unconstrained.fit(rows.drop(columns=_TARGET), rows[_TARGET]).save(free)
    models["models/danet in ONNX"] = in_onnx(run / "models/danet")
    models |= {"an unconstrained DANet": in_python(free), "the same in ONNX": in_onnx(free)}
    print("Violations")
    for name, predict in models.items():
        print(f"  {name}: {violations(predict, x)}", flush=True)


if __name__ == "__main__":
    main()
