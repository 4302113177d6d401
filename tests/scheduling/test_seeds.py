"""Further seeds, as the scheduler starts them."""

import math

import pytest

from danetune.runs.records import Fit
from danetune.scheduling.placement import Capacity, Node
from support.scheduling import all_tasks, ended, run_through

JOB = {"trials_per_family": 8, "seeds": 3, "fixed": {"cputoy": {"a": {}, "b": {"quality": 0.1}}}}


def test_each_methods_choice_is_fitted_again_with_further_seeds(schedule):
    scheduler = schedule("toy,cputoy", **JOB)
    fits = run_through(scheduler)
    best = min((fit for fit in fits if fit.kind == "search"), key=lambda fit: fit.valid)
    chosen = [best, *(fit for fit in fits if fit.kind == "fixed")]
    for trial in chosen:
        further = [(fit.params, fit.seed) for fit in fits if fit.parent == trial.number]
        assert further == [(trial.params, trial.seed + 1), (trial.params, trial.seed + 2)]
    assert (len(fits), scheduler.finished) == (8 + 2 + 3 * 2, True)


def test_seeds_wait_for_the_last_trial_and_all_are_scored(schedule):
    scheduler = schedule(trials=4, seeds=3, capacity=Capacity((Node("large", 8),)))
    *early, last = all_tasks(scheduler)
    for task in early:
        scheduler.update(0, ended(task))
    assert (scheduler.next_task(), scheduler.finished) == (None, False)
    winner = ended(last)
    scheduler.update(0, winner.replace(model=winner.model.model_copy(update={"valid": 0.0})))
    assert [(o.fit.parent, o.keep_threshold) for o in all_tasks(scheduler)] == [(3, math.inf)] * 2


@pytest.mark.parametrize("done", range(1, 16, 2))
def test_a_resume_anywhere_makes_the_same_fits(schedule, done):
    whole = run_through(schedule("toy,cputoy", **JOB))
    recorded = [*whole[:done], whole[done].replace(status="running", model=None, valid=None)]
    resumed = schedule("toy,cputoy", **JOB)
    resumed.restore(0, [Fit.model_validate_json(fit.model_dump_json()) for fit in recorded])
    assert run_through(resumed) == whole[done:]


def test_a_longer_search_learns_nothing_from_seeds_and_follows_its_new_best(schedule):
    earlier = run_through(schedule(trials=7, seeds=2))
    lucky = earlier[-1].replace(
        valid=-1.0, model=earlier[-1].model.model_copy(update={"valid": -1.0})
    )
    extended = []
    for seed in (earlier[-1], lucky):
        scheduler = schedule(trials=30, seeds=2)
        scheduler.restore(0, [*earlier[:-1], seed])
        extended.append(run_through(scheduler))
    assert extended[0] == extended[1]
    *trials, further = extended[0]
    assert (len(trials), further.parent) == (23, min(trials, key=lambda fit: fit.valid).number)
