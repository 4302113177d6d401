"""How the default policy spends a budget, in the simulator."""

import pytest

from support.simulations import ERRORS, node, of, simulated


def fits_of(*arguments, **keys):
    (fits,) = simulated(*arguments, **keys).fits
    return fits


@pytest.mark.parametrize("budget", [50, 150])
def test_the_cores_are_busy_to_the_end_and_no_fit_passes_it(budget):
    fits = fits_of(budget)
    assert max(fit.started + fit.seconds for fit in fits) <= budget + 1e-6
    assert sum(fit.seconds for fit in fits) > 0.95 * 2 * budget
    assert len(of(fits, "fold", "lightgbm")) >= 4
    assert len(of(fits, "student")) == 1


def test_a_family_that_adds_nothing_gets_little_time_and_no_folds():
    fits = fits_of(150)
    seconds = {name: sum(fit.seconds for fit in of(fits, "search", name)) for name in ERRORS}
    assert seconds["xgboost"] < seconds["lightgbm"] / 4
    assert not of(fits, "fold", "xgboost")


def test_the_search_keeps_its_share_and_folds_go_by_gain_per_second():
    fits = fits_of(50, seconds_a_row=1e-3)
    folds = of(fits, "fold")
    assert min(fit.started for fit in folds) >= 0.25 * 50
    # A member's second fold gains six times what its fourth does.
    assert len({fit.parent for fit in folds[:3]}) > 1


def test_on_a_small_holdout_every_model_is_bagged_at_once():
    fits = fits_of(100, table={"train_rows": 800, "valid_rows": 200, "repeats": 2})
    folds = of(fits, "fold")
    assert folds[0].number == len(ERRORS)
    assert {fit.fold for fit in of(folds, "fold", "xgboost")} == {1, 2, 3, 4}
    assert min(fit.started for fit in folds if fit.fold >= 5) > 0.25 * 100


def test_a_minor_familys_first_trial_waits_for_follow_ups_unless_it_is_named():
    def first_of(family, **keys):
        fits = fits_of(40, [node(1)], seconds_a_row=2e-3, errors=ERRORS | {"tabm": 9.0}, **keys)
        return next((fit.number for fit in fits if fit.family == family), len(fits))

    assert first_of("tabm") == 3
    assert first_of("tabm", families=()) > 3
    assert first_of("xgboost", families=()) == 2


@pytest.mark.parametrize(
    ("errors", "rates", "teachers"),
    [
        pytest.param({"xgboost": 1.7}, {}, "danet lightgbm xgboost", id="a light one teaches"),
        pytest.param({"xgboost": 1.7}, {"xgboost": 0.01}, "danet lightgbm", id="unless it is slow"),
        pytest.param(
            {"xgboost": 0.7}, {"xgboost": 0.01}, "danet lightgbm xgboost", id="a heavy one stays"
        ),
        pytest.param({"danet": 0.5}, {"lightgbm": 0.01}, "danet lightgbm", id="none is left alone"),
    ],
)
def test_slow_teachers_are_dropped(errors, rates, teachers):
    fits = fits_of(50, errors=ERRORS | errors, rates=rates, trials_per_family=1)
    (student,) = of(fits, "student")
    assert {fits[teacher.fits[0]].family for teacher in student.teachers} == set(teachers.split())
    assert sum(teacher.weight for teacher in student.teachers) == pytest.approx(1)


def test_a_count_of_trials_ends_a_run_long_before_its_budget():
    fits = fits_of(3600, trials=6)
    assert len(of(fits, "search")) == 6
    assert of(fits, "fold")
    assert max(fit.started + fit.seconds for fit in fits) < 1800


def test_portfolio_entries_are_tried_once_and_within_each_familys_trials():
    fits = of(fits_of(50, trials_per_family={"danet": 1, "lightgbm": 9, "xgboost": 1}), "search")
    assert len(of(fits, "search", "danet")) == len(of(fits, "search", "xgboost")) == 1
    assert len({str(fit.params) for fit in fits}) == len(fits) > 3


def test_tables_that_outnumber_the_slots_each_get_a_student():
    tables = simulated(150, tables=3, seconds_a_row=5e-4).fits
    assert [len(of(fits, "student")) for fits in tables] == [1, 1, 1]


@pytest.mark.parametrize(
    ("nodes", "resource"),
    [([node(16)], "cpus"), ([node(16, 2, name) for name in "ab"], "gpus")],
    ids=["16 cores", "4 simulated GPUs"],
)
def test_many_slots_are_kept_busy_and_deliver_a_bagged_ensemble_and_a_student(nodes, resource):
    simulation = simulated(120, nodes, seconds_a_row=3e-3)
    (fits,) = simulation.fits
    assert simulation.busy(resource) > 0.9
    assert of(fits, "student")
    assert {fit.fold for fit in of(fits, "fold", "lightgbm")} == {1, 2, 3, 4}
