"""Fits go where the run's own measurements say. Every GPU here is simulated."""

from collections import Counter
from dataclasses import replace

import pytest

from danetune.runs.records import Point
from danetune.scheduling.config import Speeds
from danetune.scheduling.placement import Capacity, Node
from support.scheduling import all_tasks
from support.simulations import NO_OVERHEAD, node, of, simulated

LARGE = {"train_rows": 400_000, "valid_rows": 20_000, "folds": 1}


def fits_with(gpu_speedup, budget=200, nodes=None, **keys):
    assumptions = replace(NO_OVERHEAD, speeds=Speeds(gpu_speedup=gpu_speedup))
    return simulated(budget, nodes or [node(8, 1)], assumptions=assumptions, **keys).fits[0]


def test_idle_cores_train_a_small_net_beside_the_gpu():
    fits = fits_with(16, errors={"danet": 1.0})
    assert {fit.gpus for fit in of(fits, "search")} == {0, 0.25}


def test_a_core_gets_no_trial_that_only_a_gpu_can_finish():
    fits = fits_with(160, errors={"danet": 1.0}, seconds_a_row=0.1)
    assert sum(not fit.gpus for fit in of(fits, "search") if fit.started > 100) == 0
    assert sum(fit.gpus > 0 for fit in of(fits, "search") if fit.started > 100) > 4


@pytest.mark.parametrize(("gpu_speedup", "on_gpu"), [(16, True), (1, False)])
def test_students_train_on_the_device_that_proved_faster(gpu_speedup, on_gpu):
    students = of(fits_with(gpu_speedup), "student")
    assert {bool(fit.gpus) for fit in students} == {on_gpu}


def test_a_share_that_the_user_gives_is_kept_for_every_fit():
    fits = fits_with(1, gpus_per_trial={"danet": 0.5})
    assert {f.gpus for f in fits if f.family == "danet" and f.kind != "labels"} == {0.5}


@pytest.mark.parametrize("gpus", [1, 4])
@pytest.mark.parametrize("table", [None, LARGE], ids=["refit", "last round"])
def test_the_delivered_danet_gets_a_whole_gpu_without_waiting_for_it(gpus, table):
    fits = fits_with(16, 400, [node(8 * gpus, gpus)], table=table)
    last = next(fit for fit in fits if fit.teachers and fit.kind != "labels" and not fit.round)
    assert last.gpus == 1
    assert last.started < 400 * 0.75
    beside = [f for f in fits if f.gpus and f.device == last.device and f.number != last.number]
    assert max(f.started + f.seconds for f in beside if f.started < last.started) < last.started + 1


def test_a_run_too_short_for_a_new_worker_keeps_its_share():
    assert {fit.gpus for fit in fits_with(16, 30)} == {0, 0.25}


def test_a_fit_gets_the_share_that_measured_memory_calls_for(schedule):
    capacity = Capacity((Node("a", 4, 1, gpu_bytes=16 * 2**30),))
    scheduler = schedule(trials=100, budget=1000, capacity=capacity)
    tasks = all_tasks(scheduler)
    assert Counter(task.fit.gpus for task in tasks)[0.25] >= 4
    curve = (Point(work=1, progress=1, score=1, seconds=1),)
    for task in tasks:
        fit = task.fit.replace(peak_gpu_bytes=4 * 2**30, seconds=1.0, valid=1.0, curve=curve)
        scheduler.update(0, fit.ended_as("complete"))
    assert {task.fit.gpus for task in all_tasks(scheduler) if task.fit.gpus} == {0.5}
