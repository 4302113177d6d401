"""Fit each rival's first portfolio entry on one thread, and give its score and its rates.

    python benchmarks/rivals.py DATA [--tables letter,california_housing] [--families node,tabm]

DATA holds TABLE/train.parquet and catalog.json. Scores are on validation rows, and times are the
process's CPU time.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from danetune.families import find_family
from danetune.families.contract import Family, FitJob
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.metrics import DEFAULTS, find_metric
from danetune.search.spaces import load_space
from danetune.settings import make_settings
from danetune.tables.prepare import prepare

HEADER = "family", "valid", "fit, s", "trains, rows/s", "GFLOP/s", "predicts, rows/s", "MB"
# Training takes a product forward, and two backward.
TRAINING_PRODUCTS = 3


def measure(family: Family, job: FitJob) -> list[str]:
    # Imports and the encoding are paid for here, outside the timing.
    family.fit_to_end(replace(job, steps=((1, 1.0),)))
    began = time.process_time()
    fitted = family.fit_to_end(job)
    seconds = time.process_time() - began

    training = ["", ""]
    if epochs := fitted.facts.get("epochs"):
        rate = epochs * job.fold.info.train_rows / seconds
        operations = TRAINING_PRODUCTS * fitted.facts["flops"]
        training = [f"{round(rate, -3):,.0f}", f"{rate * operations / 1e9:.0f}"]
    predictor = family.load(fitted.files, job.fold.info.target, 1)
    rows = pa.concat_tables(job.fold.valid_rows())
    predictor(rows)
    began = time.process_time()
    predictor(rows)
    predicting = f"{round(len(rows) / (time.process_time() - began), -3):,.0f}"
    size = f"{sum(map(len, fitted.files.values())) / 1e6:.1f}"
    score = job.metric(job.fold.labels([rows]), fitted.valid)
    valid = f"{score:.3f}" if score < 100 else f"{score:,.0f}"
    return [family.name, valid, f"{seconds:.1f}", *training, predicting, size]


def compare(table: Path, target: str, families: list[Family]) -> None:
    settings = make_settings({"table": table / "train.parquet", "target": target, "holdout": 0})
    dataset = prepare(settings.tables[0], seed=0)
    info, task = dataset.info, dataset.info.target.task
    metric = find_metric(DEFAULTS[task])
    print(f"\n{table.name}: {info.train_rows:,} rows, {metric.name} on {info.valid_rows:,}\n")
    print("|", " | ".join(HEADER), "|\n|" + " --- |" * len(HEADER))
    with TemporaryDirectory() as scratch:
        fold = Fold(info, dataset.shards, Cache(Path(scratch)))
        for family in (family for family in families if task in family.tasks):
            params = load_space(family, info).portfolio[0]
            print("|", " | ".join(measure(family, FitJob(params, fold, metric))), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", default="letter,california_housing")
    parser.add_argument("--families", default="fcnn,fcnn_l1,tabnet,node,netdnf,tabm,gcforest")
    arguments = parser.parse_args()
    catalog = json.loads((arguments.data / "catalog.json").read_text())
    targets = {table["name"]: table["target"] for table in catalog}
    families = [find_family(name) for name in arguments.families.split(",")]
    for name in arguments.tables.split(","):
        compare(arguments.data / name, targets[name], families)


if __name__ == "__main__":
    main()
