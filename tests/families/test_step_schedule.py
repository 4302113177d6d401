"""StepSchedule, on a clock that moves only when the test says so."""

from types import SimpleNamespace

import numpy as np
import pytest

from danetune.families import contract, step_schedule
from danetune.families.contract import RUNGS, Deadline, FitJob
from danetune.families.step_schedule import StepSchedule

MARKS = [step / 9 for step in range(1, 9)]


@pytest.fixture
def work(monkeypatch):
    def run(planned, unit=lambda work: 0.01, scoring=0.0, start=(0, 0.0), **job):
        clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
        monkeypatch.setattr(step_schedule, "time", clock)
        monkeypatch.setattr(contract, "time", clock)
        schedule = StepSchedule(FitJob({}, None, None, **job), planned, MARKS, *start)
        steps, progress = [], []
        while not schedule.done:
            progress.append(schedule.progress)
            clock.now += unit(schedule.work)
            if schedule.advance():
                steps.append((schedule.work, schedule.progress))
                clock.now += scoring
                if not schedule.done:
                    schedule.resume()
        return SimpleNamespace(schedule=schedule, steps=steps, progress=progress, seconds=clock.now)

    return run


def test_without_a_deadline_the_clock_decides_nothing(work):
    expected = [(100 * step, pytest.approx(step / 9)) for step in range(1, 10)]
    assert work(900).steps == work(900, lambda _: 1e3, scoring=1e3).steps == expected


@pytest.mark.parametrize("planned", [1, 2, 7, 10, 1001])
@pytest.mark.parametrize("deadline", [None, Deadline(1e6)])
def test_with_time_enough_the_whole_plan_is_done(planned, deadline, work):
    done = work(planned, deadline=deadline)
    assert done.steps[-1] == (planned, 1)
    assert not done.schedule.shortened


@pytest.mark.parametrize(("latest", "seconds"), [(9, 3), (2, 2)])
def test_training_gets_its_minimum_time_after_a_slow_setup(latest, seconds, work):
    done = work(10**6, deadline=Deadline(0, min_seconds=3, latest=latest))
    assert done.seconds == pytest.approx(seconds, abs=0.05)


@pytest.mark.parametrize(("scoring", "units"), [(0, 300), (1, 200)])
def test_the_first_batch_and_validation_take_none_of_the_minimum_time(scoring, units, work):
    deadline = Deadline(3, min_seconds=3, latest=9)
    done = work(10**6, lambda work: 0.01 if work else 2.5, scoring, deadline=deadline)
    assert done.schedule.work == pytest.approx(units, abs=5)


def test_the_rungs_are_steps(work):
    assert set(RUNGS) <= {progress for _, progress in work(1000).steps}


@pytest.mark.parametrize("planned", [2000, 10**7])
@pytest.mark.parametrize("scoring", [0, 0.1, 2])
def test_a_plan_that_cannot_finish_is_shortened_and_not_cut_off(planned, scoring, work):
    done = work(planned, scoring=scoring, deadline=Deadline(12, reserve=2))
    assert done.schedule.shortened
    assert 9.5 < done.seconds < 10.05
    assert done.progress[-1] > 0.99
    assert np.diff(done.progress).max() < 0.01


def test_expensive_validation_is_done_less_often(work):
    done = work(10**6, scoring=3, deadline=Deadline(60))
    assert 3 * len(done.steps) < 0.25 * 60


def test_a_slow_first_unit_does_not_shorten_the_plan(work):
    done = work(500, lambda work: 0.01 if work else 3, deadline=Deadline(10))
    assert (done.schedule.work, done.schedule.shortened) == (500, False)


def test_a_machine_that_slows_down_still_ends_on_time(work):
    done = work(800, lambda work: 0.01 if work < 300 else 0.05, 0.05, deadline=Deadline(10))
    assert done.seconds < 10.1
    assert done.progress[-1] > 0.95


def test_recorded_steps_repeat_the_schedule_from_any_of_them(work):
    hurried = work(5000, scoring=0.1, deadline=Deadline(10))
    assert work(5000, steps=hurried.steps).progress == pytest.approx(hurried.progress, rel=1e-12)
    start = hurried.steps[2]
    assert work(5000, steps=hurried.steps, start=start).progress == hurried.progress[start[0] :]
