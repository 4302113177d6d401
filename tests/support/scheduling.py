"""Drive a scheduler with made-up results."""

import pyarrow as pa

from danetune.api.family_choice import choose_families
from danetune.api.prepare import make_problem
from danetune.metrics import find_metric
from danetune.runs.records import StoredModel
from danetune.scheduling.placement import Capacity, Node
from danetune.tables.dataset import FOLD, LABEL, REFOLD, TableInfo
from danetune.tables.schema import Column, Schema
from danetune.tables.target import Target

ONE_CPU = Capacity((Node("one", 1),))


def made_info(**changes):
    given = {
        "name": "made",
        "features": Schema(columns=[Column(name=f"c{n}", kind="number") for n in range(10)]),
        "target": Target(name="y", task="regression"),
        "train_rows": 8000,
        "valid_rows": 2000,
        "test_rows": 0,
        "split": "",
        "fingerprint": "",
    }
    return TableInfo(**given | changes)


def made_problem(settings, info, families=None, metric="rmse"):
    held_out = pa.table({FOLD: [0], REFOLD: [0], LABEL: [0.0]})
    families = families or choose_families(settings)
    return make_problem(settings.tables[0], settings, families, info, held_out, find_metric(metric))


def ended(task, seconds=1.0):
    valid = abs(task.fit.params.get("quality", 0.5) - 0.8)
    model = StoredModel(key="k", files=(), work=9, valid=valid, bytes=1, rows_per_second=1)
    return task.fit.replace(valid=valid, model=model, seconds=seconds, started=1).ended_as(
        "complete"
    )


def run_through(scheduler, most=10_000):
    fits = []
    while len(fits) < most and (task := scheduler.next_task()):
        fits.append(scheduler.update(task.table, ended(task)))
    return fits


def all_tasks(scheduler):
    return list(iter(scheduler.next_task, None))
