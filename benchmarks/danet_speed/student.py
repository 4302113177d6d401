"""Time one fit of a student, in a process of its own: student.py DATA TABLE SEED CHANGES_JSON.

It uses only names that every release has, so PYTHONPATH can choose the checkout that is timed.
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from fits import Table
from instructions import follow_torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from danetune.families import find_family
from danetune.families.contract import FitJob, Step, Teacher
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.metrics import find_metric
from danetune.tables.dataset import FOLD, LABEL, ROW, TRAIN, TableInfo
from danetune.tables.schema import Column, Schema
from danetune.tables.target import Target

# The last `student` entry of d10839e, with the batch size that it has by default.
STUDENT = {
    "depth": 4,
    "width": 2,
    "features": 64,
    "epochs": 12,
    "curves": 4,
    "pieces": 256,
    "weight_decay": 0.05,
    "batch_size": 512,
}
METRICS = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}


def make_fold(table: Table, cache: Path, rows: int | None = None) -> Fold:
    """Every fifth row of the training file validates."""
    x, y = (part[:rows] for part in table.read("train"))
    numbers = set(x.select_dtypes("number"))
    labels, classes = (y.to_numpy(), ()) if table.regression else y.factorize(sort=True)
    valid = np.arange(len(x)) % 5 == 0
    columns = {
        name: pa.array(cells.to_numpy(float))
        if name in numbers
        else pa.array([str(cell) for cell in cells]).dictionary_encode()
        for name, cells in x.items()
    }
    split = np.where(valid, 0, TRAIN).astype(np.int8)
    shard = pa.table(columns | {ROW: np.arange(len(x)), LABEL: labels.astype(float), FOLD: split})
    task = {0: "regression", 2: "binary"}.get(len(classes), "multiclass")
    positive = 1 if task == "binary" else None
    kinds = [Column(name=name, kind="number" if name in numbers else "category") for name in x]
    info = TableInfo(
        name=table.folder.name,
        features=Schema(columns=kinds),
        target=Target(name="y", task=task, classes=tuple(range(len(classes))), positive=positive),
        train_rows=int((~valid).sum()),
        valid_rows=int(valid.sum()),
        test_rows=0,
        split="By position.",
        fingerprint="",
    )
    return Fold(info, [lambda: shard], Cache(cache))


def make_teacher(fold: Fold) -> Teacher:
    """scikit-learn's booster, so that every checkout learns from the same one."""
    rows, names = pa.concat_tables(fold.train_rows()), list(fold.info.features.names())
    regression = not fold.info.target.classes
    kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    booster = kind(random_state=0).fit(rows.select(names).to_pandas(), rows[LABEL].to_numpy())
    predict = booster.predict if regression else booster.predict_proba
    return Teacher(lambda rows: predict(rows.select(names).to_pandas()), rows_per_second=1e5)


def timed_fit(
    fold: Fold, teacher: Teacher | None, params: dict, seed: int, device: str = "cpu"
) -> dict[str, float]:
    """The clock runs from the end of the first batch to the end of the only later validation."""
    size, metric = params["batch_size"], find_metric(METRICS[fold.info.target.task])
    work = params["epochs"] * -(-fold.info.train_rows // size)
    steps = (1, 1 / work), (work, 1.0)
    seen: list[tuple[float, float]] = []

    def on_step(step: Step) -> bool:
        seen.append((time.perf_counter(), step.score))
        return True

    job = FitJob(
        params, fold, metric, seed=seed, device=device, steps=steps, teacher=teacher, work=work
    )
    find_family("danet").fit(job, on_step)
    (began, _), (ended, score) = seen
    error = 1 - score if metric.name == "auc" else score
    return {"rate": (work - 1) * size / (ended - began), "error": error}


def main(data: str, name: str, seed: str, changes: str) -> None:
    follow_torch()
    with TemporaryDirectory() as cache:
        fold = make_fold(Table.named(Path(data), name), Path(cache))
        params = STUDENT | json.loads(changes)
        print(json.dumps(timed_fit(fold, make_teacher(fold), params, int(seed))))


if __name__ == "__main__":
    main(*sys.argv[1:])
