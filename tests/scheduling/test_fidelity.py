"""The rows that trials and promoted configurations get, and the cost model behind them."""

import pytest

from danetune.families import find_family
from danetune.runs.records import Fit, Point
from danetune.scheduling.config import CostPrior
from danetune.scheduling.cost import CostModel
from danetune.scheduling.placement import Request
from danetune.scheduling.scheduler import Scheduler
from danetune.scheduling.simulator.scaling import ScalingLaw
from danetune.search.spaces import load_space
from support.scheduling import made_info
from support.simulations import node, of, simulated

LARGE = {"table": {"train_rows": 1_000_000, "valid_rows": 20_000}, "seconds_a_row": 5e-5}
CPU, GPU = Request(0, 1), Request(0.25, 1)


def fits_of(*arguments, **keys):
    (fits,) = simulated(*arguments, **LARGE | keys).fits
    return fits


def final(fits):
    return [fit for fit in of(fits, "full") if not fit.round]


def searched_rows(fits):
    return [fit.rows or LARGE["table"]["train_rows"] for fit in of(fits, "search")]


def test_a_large_table_is_searched_on_a_sample_and_its_winners_are_fitted_on_all():
    fits = fits_of(100)
    assert max(searched_rows(fits)) < 200_000
    assert [(fit.family, fit.rows) for fit in final(fits)] == [("danet", None), ("lightgbm", None)]
    assert all(fit.seconds > 30 for fit in final(fits))


def test_winners_get_no_more_rows_than_there_is_time_to_learn():
    fits = fits_of(100, table={"train_rows": 10**9})
    assert [fit.family for fit in final(fits)] == ["danet", "lightgbm"]
    assert all(10 * of(fits, "search")[0].rows < fit.rows < 10**7 for fit in final(fits))
    assert final(fits)[0].params["epochs"] > 1


def test_three_million_rows_in_half_a_minute_give_the_danet_most_of_one_core():
    errors = {"danet": 1.2, "lightgbm": 1.0, "xgboost": 1.1, "catboost": 1.0, "neighbours": 0.9}
    table = {"train_rows": 3_000_000, "valid_rows": 20_000}
    fits = fits_of(30, table=table, errors=errors, teacher_only={"neighbours"}, seconds_a_row=2e-4)
    (full,) = of(fits, "full", "danet")
    assert full.seconds > 15
    assert full.rows > 5 * fits[full.parent].rows
    # With no student to teach, it would only take a core from the models that ship.
    assert not of(fits, "full", "neighbours")


def test_the_sample_grows_once_fits_prove_faster_than_the_prior_and_never_shrinks():
    slow, fast = (searched_rows(fits_of(100, seconds_a_row=s)) for s in (5e-4, 1e-5))
    assert set(slow) == {fast[0]}
    assert fast == sorted(fast)
    assert fast[-1] > 4 * fast[0]


def test_more_cores_a_gpu_or_more_time_give_a_larger_first_sample():
    def first(budget, *nodes):
        return searched_rows(fits_of(budget, nodes, trials=1, refine=True))[0]

    assert first(60, node(2)) < first(300, node(2)) < first(300, node(16, 1))


def test_promising_configurations_move_to_more_rows_during_the_search():
    fits = fits_of(300, [node(4)], table={"train_rows": 10**7, "valid_rows": 20_000})
    promoted = [fit for fit in of(fits, "full") if fit.round]
    assert promoted[0].started < final(fits)[0].started
    assert all(fit.rows >= 2 * fits[fit.parent].rows for fit in promoted)
    assert len(promoted) <= len(of(fits, "search")) / 3


@pytest.fixture
def measured():
    """A cost model, and a function that tells it of a DANet's fit on 1,000 of 8,000 rows."""
    table = made_info()
    space, model = load_space(find_family("danet"), table), CostModel(table, CostPrior())

    def tell(seconds, *, share=1.0, setup=0.0, request=CPU, **fields):
        """`share` of its planned work took these seconds."""
        steps = [(10, 0.01, setup + 0.01 * seconds / share), (1000 * share, 1, setup + seconds)]
        curve = [Point(work=w, progress=p, score=1, seconds=s) for w, p, s in steps]
        fit = Fit(number=0, family="danet", params=space.portfolio[0], seed=0, rows=1000)
        fit = fit.replace(curve=curve, seconds=setup + seconds, **request._asdict(), **fields)
        for _ in range(50):
            model.learn(space, fit.ended_as("stopped", "budget" if share < 1 else ""))

    return space, model, tell


def test_seconds_are_learned_by_device_and_scale_with_rows_and_epochs(measured):
    space, model, tell = measured
    params = space.portfolio[0]
    tell(3, setup=9)
    tell(0.1, share=0.5, request=GPU)
    assert model.training_seconds(space, params, 1000, CPU) == pytest.approx(3, rel=0.05)
    assert model.training_seconds(space, params, None, GPU) == pytest.approx(1.6, rel=0.05)
    longer = space.family.scale_budget(params, 2)
    assert model.training_seconds(space, longer, 2000, CPU) == pytest.approx(12, rel=0.05)


def test_a_slow_setup_and_a_high_peak_of_memory_are_learned(measured):
    space, model, tell = measured

    def costs():
        memory = model.memory_bytes(space.family, space.portfolio[0], 1000, gpu=False)
        return model.setup_seconds(space.family, None), memory

    setup, memory = costs()
    tell(3, peak_bytes=1)
    assert costs() == (pytest.approx(setup, rel=0.05), memory)
    tell(3, setup=10, peak_bytes=15 * 2**30)
    assert costs()[0] > 3 * setup
    assert costs()[1] > 2 * 2**30


# Nothing else that ships is worth a full fit, and there is no time for a student.
DANET_ALONE = {"errors": {"danet": 1, "lightgbm": 9, "neighbours": 0.9}, "seconds_a_row": 1e-4}


@pytest.mark.parametrize("cpus", [2, 4])
def test_with_no_student_free_slots_fit_other_danets_on_the_same_rows(cpus):
    fits = fits_of(200, [node(cpus)], teacher_only={"neighbours"}, **DANET_ALONE)
    first, *rivals = (fit for fit in final(fits) if fit.family == "danet")
    assert not of(fits, "student")
    assert len(rivals) == cpus - 1
    assert {fit.rows for fit in rivals} == {first.rows}
    assert all(fit.seconds > 0.7 * first.seconds for fit in rivals)
    assert len({(fit.seed, str(fit.params)) for fit in (first, *rivals)}) == cpus


@pytest.mark.parametrize(("excess", "longer_fits"), [(3.0, 1), (1e-3, 0)])
def test_the_danet_trains_on_beside_the_student_only_if_longer_has_paid(excess, longer_fits):
    law = ScalingLaw(row_exponent=0.5, usual_excess=excess, usual_effort=2.5e-5)
    table, errors = {"train_rows": 2_000_000, "valid_rows": 20_000}, {"danet": 1, "lightgbm": 1.2}
    fits = fits_of(1200, law=law, table=table, errors=errors, seconds_a_row=2.5e-5)
    (student,) = of(fits, "student")
    teacher, rival, *later = (fit for fit in final(fits) if fit.family == "danet")
    assert rival.number < student.number
    assert rival.params != teacher.params
    assert teacher.seconds > 1.5 * fits[teacher.parent].seconds
    assert len(later) == longer_fits
    assert all(fit.started + fit.allowed == pytest.approx(1200, abs=2) for fit in later)


def test_a_rival_that_is_refused_is_not_tried_again(monkeypatch):
    refused = []

    def refusing_rivals(scheduler, table, fit):
        if not (final([fit]) and table.running_full_fits(fit.family)):
            return fit
        refused.append(fit)
        assert len(refused) == 1
        return fit.ended_as("failed", "too large")

    monkeypatch.setattr(Scheduler, "_sized_by_memory", refusing_rivals)
    fits = fits_of(200, teacher_only={"neighbours"}, **DANET_ALONE)
    assert refused
    assert final(fits)[0].model


def test_a_family_that_can_neither_ship_nor_teach_leaves_the_time_to_the_others():
    keys = {"errors": {"danet": 1, "lightgbm": 1, "neighbours": 0.5}, "seconds_a_row": 1e-4}
    unused, shipped = (fits_of(200, teacher_only=only, **keys) for only in ({"neighbours"}, ()))

    def further_seconds(fits):
        return sum(fit.seconds for fit in of(fits, "search", "neighbours")[1:])

    # It may still fill the run's last moments, which are too short for any other fit.
    assert further_seconds(unused) < 2 < further_seconds(shipped)


def test_the_delivered_danet_is_widened_only_with_time_for_many_epochs():
    def growth(seconds_a_row):
        fits = fits_of(200, seconds_a_row=seconds_a_row)
        full = final(fits)[0]
        assert (full.family, of(fits, "student")) == ("danet", [])
        return full.params["features"] / fits[full.parent].params["features"]

    assert growth(4e-4) == 1 < growth(5e-5)


def test_another_net_with_time_for_many_epochs_keeps_its_own_parameters():
    fits = fits_of(200, errors={"danet": 1.2, "tabm": 1.0}, seconds_a_row=5e-5)
    full = next(fit for fit in final(fits) if fit.family == "tabm")
    assert full.params.keys() == fits[full.parent].params.keys()


def test_a_long_fit_ends_early_enough_for_a_last_export_that_proves_longer():
    fits = fits_of(600, table={"train_rows": 10_000, "valid_rows": 2500}, seconds_a_row=3e-4)
    (refit,) = of(fits, "refit", "danet")
    assert refit.seconds > 150
    assert 580 < refit.started + refit.seconds < 597
