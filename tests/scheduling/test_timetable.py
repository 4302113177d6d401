"""How a budget is spent, with made-up fits on two cores and a clock that the test moves."""

import heapq
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy

from danetune.families import find_family
from danetune.metrics import find_metric
from danetune.runs.journal import PREDICTIONS
from danetune.runs.records import Point, StoredModel
from danetune.scheduling.arms import Problem
from danetune.scheduling.placement import Capacity, Node
from danetune.scheduling.planner import Planner
from danetune.search.spaces import load_space
from danetune.settings import make_settings
from danetune.tables.dataset import FOLD, LABEL
from support.scheduling import made_info

VALID_ROWS = 1000
# Each family's errors, and so its worth to the ensemble.
ERRORS = {"danet": 1.2, "lightgbm": 1.0, "xgboost": 9.0}
RATES = dict.fromkeys(ERRORS, 1.0)


@pytest.fixture
def spend(clock):
    def run(budget, train_rows=4 * VALID_ROWS, seconds_a_row=3e-4, **keys):
        given = {"table": "t", "target": "y", "families": list(ERRORS), "budget": budget}
        settings, table = make_settings(given | keys), made_info(train_rows=train_rows, folds=5)
        folds = np.arange(5 * VALID_ROWS) % 5
        held_out = pa.table({FOLD: folds, LABEL: np.zeros(len(folds))})
        spaces = [load_space(find_family(name), settings, table) for name in ERRORS]
        dataset = SimpleNamespace(info=table, held_out=held_out)
        problem = Problem.of(settings.tables[0], dataset, find_metric("rmse"), spaces, settings)
        store, running, fits, began = {}, [], [], clock.now
        room = Capacity((Node("one", 2),))
        planner = Planner([problem], settings, room, began + budget, lambda _, s: store[s.key])
        while not planner.finished:
            while order := planner.next_task():
                fit = order.fit.replace(started=clock.now - began)
                wanted = seconds_a_row * (fit.rows or train_rows)
                seconds = order.seconds if fit.teachers else min(wanted, order.seconds)
                heapq.heappush(
                    running, (clock.now + seconds, fit.number, fit.replace(seconds=seconds))
                )
            clock.now, _, fit = heapq.heappop(running)
            fits.append(planner.update(0, with_model(fit, store)))
        return sorted(fits, key=lambda fit: fit.number)

    return run


def with_model(fit, store):
    shared = np.random.default_rng([list(ERRORS).index(fit.family), abs(fit.fold)])
    errors = shared.normal(size=VALID_ROWS) * ERRORS[fit.family] * (1.5 if fit.rows else 1)
    errors += np.random.default_rng(fit.seed).normal(size=VALID_ROWS) / 5
    key, valid = str(fit.number), float(errors.std())
    store[key] = {PREDICTIONS: safetensors.numpy.save({"valid": errors})}
    facts, rate = {"best_work": 9}, RATES[fit.family]
    model = StoredModel(
        key=key, files=(), work=9, valid=valid, bytes=1, rows_per_second=rate, facts=facts
    )
    curve = (Point(work=9, progress=1, score=valid, seconds=fit.seconds),)
    return fit.replace(valid=valid, model=model, curve=curve).ended_as("complete")


def of(fits, kind, family=None):
    return [fit for fit in fits if fit.kind == kind and family in (None, fit.family)]


@pytest.mark.parametrize("budget", [50, 150])
def test_the_cores_are_busy_to_the_end_and_no_fit_passes_it(spend, budget):
    fits = spend(budget)
    assert max(fit.started + fit.seconds for fit in fits) <= budget + 1e-6
    assert sum(fit.seconds for fit in fits) > 0.95 * 2 * budget
    assert len(of(fits, "fold", "lightgbm")) >= 4
    assert len(of(fits, "student")) == 1


def test_a_family_that_adds_nothing_gets_little_time_and_no_folds(spend):
    fits = spend(150)
    seconds = {name: sum(fit.seconds for fit in of(fits, "search", name)) for name in ERRORS}
    assert seconds["xgboost"] < seconds["lightgbm"] / 4
    assert not of(fits, "fold", "xgboost")


@pytest.mark.parametrize(("rate", "teaches"), [(1.0, True), (0.01, False)])
def test_a_light_member_teaches_unless_it_is_slow(spend, monkeypatch, rate, teaches):
    monkeypatch.setitem(ERRORS, "xgboost", 1.7)
    monkeypatch.setitem(RATES, "xgboost", rate)
    fits = spend(50)
    (student,) = of(fits, "student")
    families = {fits[taught.fits[0]].family for taught in student.teachers}
    assert families == {"danet", "lightgbm"} | ({"xgboost"} if teaches else set())


def test_a_large_table_is_searched_on_one_sample_and_its_winners_are_fitted_on_all(spend):
    fits = spend(100, train_rows=1_000_000, seconds_a_row=5e-5)
    (sample,) = {fit.rows for fit in of(fits, "search")}
    assert sample < 100_000
    full = of(fits, "full")
    assert [(fit.family, fit.rows) for fit in full] == [("danet", None), ("lightgbm", None)]
    assert all(fit.seconds > 30 for fit in full)


def test_winners_get_no_more_rows_than_there_is_time_to_encode(spend):
    fits = spend(100, train_rows=10**9, seconds_a_row=5e-5)
    (sample,) = {fit.rows for fit in of(fits, "search")}
    assert [fit.family for fit in of(fits, "full")] == ["danet", "lightgbm"]
    assert all(10 * sample < fit.rows < 10**8 for fit in of(fits, "full"))


def test_a_count_of_trials_ends_a_run_long_before_its_budget(spend):
    fits = spend(3600, trials=6)
    assert len(of(fits, "search")) == 6
    assert of(fits, "fold")
    assert max(fit.started + fit.seconds for fit in fits) < 3600


def test_first_configurations_are_tried_once_and_within_each_familys_trials(spend):
    fits = of(spend(50, trials_per_family={"danet": 1, "lightgbm": 50, "xgboost": 1}), "search")
    assert len(of(fits, "search", "danet")) == len(of(fits, "search", "xgboost")) == 1
    assert len({str(fit.params) for fit in fits}) == len(fits) > 3
