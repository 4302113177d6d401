"""Fits go where the run's own measurements say. Every GPU here is simulated."""

from collections import Counter
from dataclasses import replace

import pytest

from danetune.runs.records import Fit, Point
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
    trials = of(fits, "search")
    measured_at = min(fit.started + fit.seconds for fit in trials if not fit.gpus)
    assert {fit.gpus for fit in trials if fit.started > measured_at + 1} == {0.25}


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


def test_each_table_gets_its_own_gpu_for_its_last_student():
    assumptions = replace(NO_OVERHEAD, speeds=Speeds(gpu_speedup=16))
    runs = simulated(400, [node(16, 2)], table=LARGE, tables=2, assumptions=assumptions).fits
    for fits in runs:
        (last,) = [fit for fit in of(fits, "student") if not fit.round]
        assert (last.gpus, last.started < 300) == (1, True)


def test_a_resumed_fit_keeps_the_larger_share_that_it_had(schedule):
    scheduler = schedule(trials=1, capacity=Capacity((Node("a", 4, 1),)))
    scheduler.restore(0, [Fit(number=0, family="toy", params={}, seed=0, gpus=1.0, started=1.0)])
    assert [task.fit.gpus for task in all_tasks(scheduler)] == [1]


def test_no_quarter_starts_while_a_larger_retry_waits_in_ray(schedule):
    capacity = Capacity((Node("a", 8, 1),), (Node("promised", 8, 1),))
    scheduler = schedule(trials=100, capacity=capacity)
    first, *others = [task.fit.replace(started=1.0) for task in all_tasks(scheduler)]
    scheduler.update(0, first.ended_as("failed", "out of memory: CUDA"))
    for fit in others[1:]:
        scheduler.stop(0, fit.number)
    (retry,) = all_tasks(scheduler)
    assert retry.fit.gpus == 0.5
    scheduler.update(0, retry.fit)
    assert {task.fit.gpus for task in all_tasks(scheduler)} == {0.25}


def test_only_free_cores_are_used_while_the_delivered_fit_waits(schedule, clock):
    scheduler = schedule(trials=100, budget=1000, capacity=Capacity((Node("a", 8, 1),)))
    first, *others = all_tasks(scheduler)
    for task in others:
        scheduler.stop(0, task.fit.number)
    scheduler.state.claims[0, first.fit.number] = clock.now + 45
    assert not scheduler.preempted()
    beside = all_tasks(scheduler)
    assert [(task.fit.gpus, task.fit.cpus) for task in beside] == [(0, 1)] * 7
    clock.now += 46
    assert not scheduler.preempted()
    assert any(task.fit.gpus for task in all_tasks(scheduler))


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
