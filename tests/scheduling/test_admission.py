"""Configurations that no memory could hold, with a toy that needs 10 GB times its quality."""

from dataclasses import replace

import pytest

from danetune.scheduling.placement import Capacity, Node
from support.scheduling import run_through


@pytest.fixture(autouse=True)
def hungry(toys):
    toys["toy"] = replace(toys["toy"], memory=lambda params, _: int(params["quality"] * 1e10))


def test_a_refusal_takes_no_trial_and_teaches_the_search(schedule):
    scheduler = schedule(trials=30, capacity=Capacity((Node("small", 1, memory=3e9),)))
    fits, refused = run_through(scheduler), [update.fit for update in scheduler.refusals()]
    assert len(fits) == 30
    assert max(fit.params["quality"] for fit in fits) <= 0.3
    assert (refused[0].number, refused[0].status, refused[0].started) == (0, "failed", None)
    assert refused[0].cause == (
        "refused: it needs about 6.0 GB of memory, and the largest node offers 3.0 GB"
    )
    # More than would make a family hopeless, and far fewer than the 70 of random draws.
    assert 5 < len(refused) < 35
    assert scheduler.refusals() == []

    resumed = schedule(trials=30, capacity=scheduler.capacity)
    resumed.restore(0, [fit for fit in fits + refused if fit.number <= fits[9].number])
    assert run_through(resumed) == fits[10:]


def test_a_family_of_which_nothing_fits_leaves_its_trials_to_the_others(schedule):
    scheduler = schedule("toy,cputoy", trials=4, capacity=Capacity((Node("tiny", 1, memory=1),)))
    assert [fit.family for fit in run_through(scheduler)] == ["cputoy"] * 4
    assert (len(scheduler.refusals()), scheduler.finished) == (50, True)


@pytest.mark.parametrize(
    ("capacity", "refused"),
    [
        (Capacity((Node("a", 1, memory=5e9),)), True),
        (Capacity((Node("a", 1, memory=5e9), Node("b", 1, memory=7e9))), False),
        (Capacity((Node("a", 1, memory=5e9), Node("head", 0, memory=9e9))), True),
        (Capacity((Node("a", 1, memory=5e9),), promised=(Node("unknown", 4),)), False),
        (Capacity((Node("a", 1, 1, gpu_bytes=5 * 10**9, memory=9e9),)), True),
        (Capacity((Node("a", 1, 1, gpu_bytes=9 * 10**9, memory=5e9),)), False),
    ],
)
def test_the_limit_is_the_largest_device_that_could_run_it(schedule, capacity, refused):
    scheduler = schedule(trials=1, capacity=capacity, fixed={"toy": {"six": {"quality": 0.6}}})
    assert (scheduler.next_task() is None, len(scheduler.refusals())) == (refused, refused)


@pytest.mark.parametrize(
    ("family", "huge"),
    [
        ("fcnn", {"width": 20_000}),
        ("tabnet", {"width": 4096}),
        ("node", {"trees": 65_536, "depth": 12}),
        ("tabm", {"members": 8192, "width": 1024}),
        ("gcforest", {"trees": 100_000, "megabytes": 5000}),
    ],
)
def test_a_rival_too_large_for_a_laptop_is_refused_and_its_default_is_not(schedule, family, huge):
    capacity, fixed = (
        Capacity((Node("laptop", 1, memory=8e9),)),
        {family: {"huge": huge, "usual": {}}},
    )
    scheduler = schedule(family, capacity=capacity, fixed=fixed)
    assert scheduler.next_task().fit.name == "usual"
    assert [update.fit.name for update in scheduler.refusals()] == ["huge"]
