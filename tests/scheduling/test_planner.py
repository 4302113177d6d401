"""The planner, with made-up fits and a clock that the test moves."""

from collections import Counter

import pytest

from danetune.runs.records import Point, Stored
from danetune.scheduling import planner as module
from danetune.scheduling.placement import Capacity, Node
from support.scheduling import all_orders, ended, run_through


def test_trials_are_counted_together_and_danet_gets_the_most(plan):
    planner = plan("danet,toy,cputoy", trials=8)
    assert Counter(fit.family for fit in run_through(planner)) == {
        "danet": 4,
        "toy": 2,
        "cputoy": 2,
    }
    assert planner.finished


def test_a_family_that_is_named_always_gets_a_trial(plan):
    assert [fit.family for fit in run_through(plan("toy,cputoy", trials=1))] == ["toy", "cputoy"]


def test_without_a_budget_no_clock_is_read(plan, monkeypatch):
    planner = plan(trials=3)
    monkeypatch.setattr(module, "time", None)
    assert len(run_through(planner)) == 3


def test_first_configurations_come_first_and_tpe_then_closes_in(plan):
    fits = run_through(plan(trials=160))
    assert fits[0].params["quality"] == 0.6
    # Random draws would put a fifth of them there.
    assert sum(fit.valid < 0.1 for fit in fits[-30:]) > 15


def test_a_resumed_search_draws_what_an_unbroken_one_would(plan):
    whole = run_through(plan(trials=20))
    resumed = plan(trials=20)
    resumed.recall(0, whole[:12])
    assert run_through(resumed) == whole[12:]
    assert run_through(plan(trials=20, seed=1)) != whole


def test_an_unended_fit_goes_on_first_from_its_checkpoint(plan):
    done, open_ = run_through(plan(trials=2))
    curve = tuple(Point(work=w, progress=w / 9, score=1, seconds=w) for w in (1, 2, 3, 4))
    checkpoint = Stored(key="saved", files=(), work=2)
    planner = plan(trials=2)
    planner.recall(
        0, [done, open_.replace(status="running", curve=curve, rungs=(1, 1), checkpoint=checkpoint)]
    )
    (order,) = all_orders(planner)
    assert (order.fit.number, order.checkpoint) == (1, {"key": "saved"})
    assert (order.fit.curve, order.fit.rungs) == (curve[:2], (1,))


def test_only_models_among_the_best_few_are_asked_for(plan):
    planner = plan(trials=10)
    fits = run_through(planner, 9)
    order, losses = planner.next_task(), sorted(fit.valid for fit in fits)
    assert (order.lead, order.bar) == (losses[0], losses[2])


def test_fits_are_admitted_as_capacity_comes(plan):
    planner = plan(trials=100, room=Capacity((Node("a", 8, 1),)))
    assert [order.fit.gpus for order in all_orders(planner)] == [0.25] * 4
    planner.resize(Capacity((Node("a", 8, 1), Node("b", 2, 1))))
    assert len(all_orders(planner)) == 2
    assert len(all_orders(plan(trials=100, room=planner.room, max_concurrent=3))) == 3


def test_waiting_gpu_fits_idle_no_cpu(plan):
    planner = plan("toy,cputoy", trials=100, room=Capacity((Node("a", 8, 1),)))
    # Each size has its slots filled, and one fit waiting to keep a freed actor.
    assert Counter(order.fit.gpus for order in all_orders(planner)) == {0.25: 5, 0: 5}


def test_a_small_backlog_waits_for_an_autoscaler(plan):
    room = Capacity((Node("head", 2),), (Node("worker", 8, 4),))
    orders = all_orders(plan("toy,cputoy", trials=100, room=room))
    assert Counter(order.fit.gpus for order in orders) == {0.25: 4, 0: 2 + 4}


def test_out_of_memory_is_tried_once_more_with_a_larger_share(plan):
    planner = plan(trials=100, room=Capacity((Node("a", 8, 1),)))
    first, neighbour, *_ = all_orders(planner)
    assert not planner.update(0, first.fit.ended_as("failed", "out of memory: CUDA")).ended
    # The freed quarter is kept for it, and not given to a new trial.
    assert planner.next_task() is None
    planner.update(0, ended(neighbour))
    (again,) = all_orders(planner)
    assert (again.fit.number, again.fit.gpus) == (0, 0.5)
    assert planner.update(0, again.fit.ended_as("failed", "out of memory: CUDA")).status == "failed"


def test_a_fit_that_keeps_killing_its_worker_fails(plan):
    planner, statuses = plan(trials=1), []
    while order := planner.next_task():
        statuses.append(planner.lose(0, order.fit.number, "its worker died").status)
    assert statuses == ["running", "running", "running", "failed"]


def test_a_family_that_only_fails_gives_its_time_to_the_others(plan):
    planner, counts = plan("toy,cputoy", trials=30), Counter()
    while order := planner.next_task():
        counts[order.fit.family] += 1
        broken = order.fit.family == "toy"
        planner.update(0, order.fit.ended_as("failed", "Error") if broken else ended(order))
    assert counts == {"toy": 5, "cputoy": 25}


def test_fits_that_would_never_end_share_the_budget(plan, clock):
    planner, seconds = plan("danet,toy,cputoy", budget=400, tables=2), Counter()
    while order := planner.next_task():
        clock.now += order.seconds
        seconds[order.table, order.fit.family] += order.seconds
        planner.update(order.table, ended(order, order.seconds))
    assert planner.finished
    assert sorted(seconds.values()) == pytest.approx([50, 50, 50, 50, 100, 100])
    assert seconds[0, "danet"] == seconds[1, "danet"] == pytest.approx(100)


def test_a_sweep_runs_every_cell_once_on_one_recipe_dearest_first(plan):
    keys = {"sweep": True, "depth": "2,8", "width": "1,5", "seeds": 2, "budget": 1, "trials": 1}
    fits = run_through(plan("danet", **keys))
    cells = [(fit.params["depth"], fit.params["width"], fit.seed) for fit in fits]
    assert len(set(cells)) == len(cells) == 8
    assert (cells[0][:2], cells[-1][:2]) == ((8, 5), (2, 1))
    assert len({str(fit.params | {"depth": 0, "width": 0}) for fit in fits}) == 1
    resumed = plan("danet", **keys)
    resumed.recall(0, fits[:3])
    assert run_through(resumed) == fits[3:]


def test_the_first_gpu_to_join_gets_trials(plan):
    planner = plan(trials=100)
    assert [order.fit.gpus for order in all_orders(planner)] == [0]
    planner.resize(Capacity((Node("one", 1), Node("late", 2, 1))))
    assert [order.fit.gpus for order in all_orders(planner)] == [0.25, 0.25]


def test_a_stuck_family_is_charged_for_its_silence(plan, clock):
    planner, seconds = plan("toy,cputoy", budget=600), Counter()
    while order := planner.next_task():
        planner.update(0, order.fit.replace(started=clock.now))
        stuck = order.fit.family == "toy"
        clock.now += order.seconds if stuck else 10
        fit = planner.cut(0, order.fit.number) if stuck else planner.update(0, ended(order, 10))
        seconds[fit.family] += fit.seconds
    assert seconds == pytest.approx({"toy": 300, "cputoy": 300}, abs=20)


def test_one_place_is_shared_by_fits_of_every_size(plan):
    room = Capacity((Node("a", 8, 1),))
    assert plan("toy,cputoy", budget=600, room=room, max_concurrent=1).next_task().seconds == 300


def test_a_resume_gives_a_failed_family_another_chance(plan):
    failed = [fit.ended_as("failed", "no CUDA") for fit in run_through(plan(trials=5))]
    planner = plan(trials=8)
    planner.recall(0, failed)
    assert len(run_through(planner)) == 3


@pytest.mark.parametrize(
    ("limits", "counts"),
    [
        ({"trials_per_family": 3}, {"danet": 3, "toy": 3}),
        ({"trials_per_family": {"danet": 1, "toy": 4}}, {"danet": 1, "toy": 4}),
        ({"trials_per_family": 3, "trials": 3}, {"danet": 2, "toy": 1}),
    ],
)
def test_each_family_can_have_its_own_number_of_trials(plan, limits, counts):
    planner = plan("danet,toy", **limits)
    assert Counter(fit.family for fit in run_through(planner)) == counts
    assert (planner.finished, planner.ends_at) == (True, None)


def test_fixed_configurations_replace_a_search_and_use_none_of_its_trials(plan):
    fixed = {"danet": {"shallow": {"depth": 2}, "deep": {"depth": 32}}}
    fits = run_through(plan("danet,toy", trials=2, fixed=fixed, set="danet.epochs=3"))
    assert [fit.kind for fit in fits if fit.family == "toy"] == ["search"] * 2
    own = [(fit.name, fit.params["depth"], fit.params["epochs"]) for fit in fits if fit.name]
    assert own == [("deep", 32, 3), ("shallow", 2, 3)]
    assert len(fits) == 4
