"""Drive a planner with made-up results."""

from danetune.runs.records import StoredModel
from danetune.scheduling.placement import Capacity, Node
from danetune.tables.dataset import TableInfo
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


def ended(order, seconds=1.0):
    valid = abs(order.fit.params.get("quality", 0.5) - 0.8)
    model = StoredModel(key="k", files=(), work=9, valid=valid, bytes=1, rows_per_second=1)
    return order.fit.replace(valid=valid, model=model, seconds=seconds, started=1).ended_as(
        "complete"
    )


def run_through(planner, most=10_000):
    fits = []
    while len(fits) < most and (order := planner.next_task()):
        fits.append(planner.update(order.table, ended(order)))
    return fits


def all_orders(planner):
    return list(iter(planner.next_task, None))
