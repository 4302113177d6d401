"""The scheduler, with made-up fits and a clock that the test moves."""

from collections import Counter

import pytest

from danetune.runs.records import Point, Stored
from danetune.scheduling.placement import Capacity, Node
from support.scheduling import all_tasks, ended, run_through


def test_trials_are_counted_together_and_danet_gets_the_most(schedule):
    scheduler = schedule("danet,toy,cputoy", trials=8)
    assert Counter(fit.family for fit in run_through(scheduler)) == {
        "danet": 4,
        "toy": 2,
        "cputoy": 2,
    }
    assert scheduler.finished


def test_a_family_that_is_named_always_gets_a_trial(schedule):
    assert [fit.family for fit in run_through(schedule("toy,cputoy", trials=1))] == [
        "toy",
        "cputoy",
    ]


def test_without_a_budget_no_clock_is_read(schedule, clock):
    scheduler = schedule(trials=3)
    del clock.now
    assert len(run_through(scheduler)) == 3


def test_the_portfolio_comes_first_and_tpe_then_closes_in(schedule):
    fits = run_through(schedule(trials=160))
    assert fits[0].params["quality"] == 0.6
    # Random draws would put a fifth of them there.
    assert sum(fit.valid < 0.1 for fit in fits[-30:]) > 15


def test_a_resumed_search_draws_what_an_unbroken_one_would(schedule):
    whole = run_through(schedule(trials=20))
    resumed = schedule(trials=20)
    resumed.restore(0, whole[:12])
    assert run_through(resumed) == whole[12:]
    assert run_through(schedule(trials=20, seed=1)) != whole


def test_an_unended_fit_goes_on_first_from_its_checkpoint(schedule):
    done, open_ = run_through(schedule(trials=2))
    curve = tuple(Point(work=w, progress=w / 9, score=1, seconds=w) for w in (1, 2, 3, 4))
    checkpoint = Stored(key="saved", files=(), work=2)
    scheduler = schedule(trials=2)
    scheduler.restore(
        0, [done, open_.replace(status="running", curve=curve, rungs=(1, 1), checkpoint=checkpoint)]
    )
    (task,) = all_tasks(scheduler)
    assert (task.fit.number, task.checkpoint) == (1, {"key": "saved"})
    assert (task.fit.curve, task.fit.rungs) == (curve[:2], (1,))


def test_only_models_among_the_best_few_are_asked_for(schedule):
    scheduler = schedule(trials=10)
    fits = run_through(scheduler, 9)
    task, losses = scheduler.next_task(), sorted(fit.valid for fit in fits)
    assert (task.best_loss, task.keep_threshold) == (losses[0], losses[2])


def test_fits_are_admitted_as_capacity_comes(schedule):
    scheduler = schedule(trials=100, capacity=Capacity((Node("a", 8, 1),)))
    assert [task.fit.gpus for task in all_tasks(scheduler)] == [0.25] * 4
    scheduler.resize(Capacity((Node("a", 8, 1), Node("b", 2, 1))))
    assert len(all_tasks(scheduler)) == 2
    assert len(all_tasks(schedule(trials=100, capacity=scheduler.capacity, max_concurrent=3))) == 3


def test_waiting_gpu_fits_idle_no_cpu(schedule):
    scheduler = schedule("toy,cputoy", trials=100, capacity=Capacity((Node("a", 8, 1),)))
    # Each size has its slots filled, and one fit waiting to keep a freed actor.
    assert Counter(task.fit.gpus for task in all_tasks(scheduler)) == {0.25: 5, 0: 5}


def test_a_small_backlog_waits_for_an_autoscaler(schedule):
    capacity = Capacity((Node("head", 2),), (Node("worker", 16, 4),))
    tasks = all_tasks(schedule("toy,cputoy", trials=100, capacity=capacity))
    assert Counter(task.fit.gpus for task in tasks) == {0.25: 4, 0: 2 + 4}


def test_out_of_memory_is_tried_once_more_with_a_larger_share(schedule):
    scheduler = schedule(trials=100, capacity=Capacity((Node("a", 8, 1),)))
    first, neighbour, *_ = all_tasks(scheduler)
    assert not scheduler.update(0, first.fit.ended_as("failed", "out of memory: CUDA")).ended
    # The freed quarter is kept for it, and not given to a new trial.
    assert scheduler.next_task() is None
    scheduler.update(0, ended(neighbour))
    (again,) = all_tasks(scheduler)
    assert (again.fit.number, again.fit.gpus) == (0, 0.5)
    assert (
        scheduler.update(0, again.fit.ended_as("failed", "out of memory: CUDA")).status == "failed"
    )


def test_a_fit_that_keeps_killing_its_worker_fails(schedule):
    scheduler, statuses = schedule(trials=1), []
    while task := scheduler.next_task():
        statuses.append(scheduler.worker_lost(0, task.fit.number, "its worker died").status)
    assert statuses == ["running", "running", "running", "failed"]


@pytest.mark.parametrize(("crashed", "shares"), [(True, [0.25, 0.5, 1, 1]), (False, [0.25] * 4)])
def test_a_gpu_fit_grows_if_its_process_dies_but_not_if_its_node_does(schedule, crashed, shares):
    capacity = Capacity((Node("a", 4, 1),))
    scheduler, tried = schedule(capacity=capacity, trials=1, gpus_per_trial=0.25), []
    while task := scheduler.next_task():
        tried.append(task.fit.gpus)
        scheduler.worker_lost(0, task.fit.number, "its worker died", crashed=crashed)
    assert tried == shares


def test_a_family_that_only_fails_gives_its_time_to_the_others(schedule):
    scheduler, counts = schedule("toy,cputoy", trials=30), Counter()
    while task := scheduler.next_task():
        counts[task.fit.family] += 1
        broken = task.fit.family == "toy"
        scheduler.update(0, task.fit.ended_as("failed", "Error") if broken else ended(task))
    assert counts == {"toy": 5, "cputoy": 25}


def test_fits_that_would_never_end_share_the_budget(schedule, clock):
    scheduler, seconds = schedule("danet,toy,cputoy", budget=400, tables=2), Counter()
    while task := scheduler.next_task():
        clock.now += task.seconds
        seconds[task.table, task.fit.family] += task.seconds
        scheduler.update(task.table, ended(task, task.seconds))
    assert scheduler.finished
    assert sorted(seconds.values()) == pytest.approx([50, 50, 50, 50, 100, 100])
    assert seconds[0, "danet"] == seconds[1, "danet"] == pytest.approx(100)


def test_a_sweep_runs_every_cell_once_on_one_recipe_most_expensive_first(schedule):
    keys = {"sweep": True, "depth": "2,8", "width": "1,5", "seeds": 2, "trials": 1}
    fits = run_through(schedule("danet", **keys))
    cells = [(fit.params["depth"], fit.params["width"], fit.seed) for fit in fits]
    assert len(set(cells)) == len(cells) == 8
    assert (cells[0][:2], cells[-1][:2]) == ((8, 5), (2, 1))
    assert len({str(fit.params | {"depth": 0, "width": 0}) for fit in fits}) == 1
    resumed = schedule("danet", **keys)
    resumed.restore(0, fits[:3])
    assert run_through(resumed) == fits[3:]


def test_the_first_gpu_to_join_gets_trials(schedule):
    scheduler = schedule(trials=100)
    assert [task.fit.gpus for task in all_tasks(scheduler)] == [0]
    scheduler.resize(Capacity((Node("one", 1), Node("late", 2, 1))))
    assert [task.fit.gpus for task in all_tasks(scheduler)] == [0.25, 0.25]


def test_a_stuck_family_is_charged_for_its_silence(schedule, clock):
    scheduler, seconds = schedule("toy,cputoy", budget=600), Counter()
    while task := scheduler.next_task():
        scheduler.update(0, task.fit.replace(started=clock.now))
        stuck = task.fit.family == "toy"
        clock.now += task.seconds if stuck else 10
        fit = scheduler.stop(0, task.fit.number) if stuck else scheduler.update(0, ended(task, 10))
        seconds[fit.family] += fit.seconds
    assert seconds == pytest.approx({"toy": 300, "cputoy": 300}, abs=20)


def test_one_place_is_shared_by_fits_of_every_size(schedule):
    capacity = Capacity((Node("a", 8, 1),))
    assert (
        schedule("toy,cputoy", budget=600, capacity=capacity, max_concurrent=1).next_task().seconds
        == 300
    )


def test_a_resume_gives_a_failed_family_another_chance(schedule):
    failed = [fit.ended_as("failed", "no CUDA") for fit in run_through(schedule(trials=5))]
    scheduler = schedule(trials=8)
    scheduler.restore(0, failed)
    assert len(run_through(scheduler)) == 3


@pytest.mark.parametrize(
    ("limits", "counts"),
    [
        ({"trials_per_family": 3}, {"danet": 3, "toy": 3}),
        ({"trials_per_family": {"danet": 1, "toy": 4}}, {"danet": 1, "toy": 4}),
        ({"trials_per_family": 3, "trials": 3}, {"danet": 2, "toy": 1}),
    ],
)
def test_each_family_can_have_its_own_number_of_trials(schedule, limits, counts):
    scheduler = schedule("danet,toy", **limits)
    assert Counter(fit.family for fit in run_through(scheduler)) == counts
    assert (scheduler.finished, scheduler.ends_at) == (True, None)


def test_fixed_configurations_replace_a_search_and_use_none_of_its_trials(schedule):
    fixed = {"danet": {"shallow": {"depth": 2}, "deep": {"depth": 32}}}
    fits = run_through(schedule("danet,toy", trials=2, fixed=fixed, set="danet.epochs=3"))
    assert [fit.kind for fit in fits if fit.family == "toy"] == ["search"] * 2
    own = [(fit.name, fit.params["depth"], fit.params["epochs"]) for fit in fits if fit.name]
    assert own == [("deep", 32, 3), ("shallow", 2, 3)]
    assert len(fits) == 4


def test_a_family_whose_first_fit_failed_at_once_is_not_starved(schedule, clock):
    scheduler, counts = schedule("danet,cputoy", budget=600), Counter()
    while (task := scheduler.next_task()).fit.number == 0:
        scheduler.worker_lost(0, 0, "its worker died")
    for _ in range(30):
        clock.now += 1
        counts[scheduler.update(0, ended(task)).family] += 1
        task = scheduler.next_task()
    assert counts["danet"] == pytest.approx(20, abs=2)


def test_gpu_trials_go_first_however_far_ahead_they_are(schedule):
    scheduler = schedule(
        "toy,cputoy", trials=300, capacity=Capacity((Node("a", 3, 1),)), max_concurrent=2
    )
    first, _ = all_tasks(scheduler)
    scheduler.update(0, ended(first))
    assert {fit.gpus for fit in run_through(scheduler)} == {0.25}
