"""How students are searched, in the simulator."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest

from danetune.families import find_family
from danetune.families.contract import LabelledRows
from danetune.scheduling.pools import Pools
from danetune.scheduling.simulator.workload import Workload
from danetune.tables.dataset import ALL_ROWS
from support.scheduling import made_info
from support.simulations import node, of, simulated

DANET = find_family("danet")
NO_REFIT = {"train_rows": 20_000, "valid_rows": 1000}


def fits_of(*arguments, **keys):
    (fits,) = simulated(*arguments, **{"seconds_a_row": 1e-3} | keys).fits
    return fits


def by_round(fits):
    return {r: list(own) for r, own in groupby(of(fits, "student"), key=lambda fit: fit.round)}


def shape(fit):
    return DANET.scale_budget(fit.params, 0)


@pytest.fixture(scope="module")
def searched():
    return fits_of(400, [node(8)])


def test_many_short_students_are_followed_by_longer_ones_and_a_longer_refit(searched):
    rounds, (refit,) = by_round(searched), of(searched, "refit")
    assert list(rounds) == [2, 1]
    assert len(rounds[2]) > len(rounds[1]) > 2
    assert 3 * rounds[2][0].seconds < rounds[1][0].seconds < refit.seconds / 2
    assert searched[refit.parent].kind == "student"
    # Less the margin for a longer last export.
    assert refit.started + refit.seconds == pytest.approx(398, abs=1)


def test_they_differ_and_asha_prunes_some_but_never_a_rounds_first(searched):
    for students in by_round(searched).values():
        assert len({str(shape(fit)) for fit in students}) > 0.8 * len(students)
        assert students[0].cause != "asha"
    assert any(fit.cause == "asha" for fit in of(searched, "student"))


def test_they_start_from_the_recipe_and_the_best_direct_fits(searched):
    recipe, like_direct, *_ = of(searched, "student")
    assert (recipe.params["depth"], recipe.params["pieces"]) == (4, 256)
    rates = {fit.params["mask_rate"] for fit in of(searched, "search", "danet") if fit.model}
    assert like_direct.params["mask_rate"] in rates
    assert shape(like_direct) != shape(recipe)


def test_a_longer_round_begins_with_the_best_so_far_and_a_larger_form_of_it(searched):
    rounds = by_round(searched)
    first = rounds[1][0]
    ended = (f for f in rounds[2] if f.cause != "asha" and f.started + f.seconds <= first.started)
    best = min(ended, key=lambda fit: fit.valid)
    assert shape(first) == shape(best)
    assert DANET.scale_size(shape(best), 2) in map(shape, rounds[1])


def test_no_student_would_be_over_five_megabytes(searched):
    sizes = [DANET.weight_bytes(fit.params, made_info()) for fit in of(searched, "student")]
    assert 2 * min(sizes) < max(sizes) <= 2.5e6


def test_other_slots_label_rows_for_the_students_and_with_all_folds_for_the_refit(searched):
    labels = of(searched, "labels")
    assert {fit.fold for fit in labels} == {0, ALL_ROWS}
    for fit in labels:
        folds = {searched[number].fold for taught in fit.teachers for number in taught.fits}
        assert (folds == {0}) == (fit.fold == 0)


def test_the_pool_grows_with_the_time():
    def labelling_seconds(budget):
        """Over several seeds, since in one short run the folds may take every free slot."""
        runs = (fits_of(budget, [node(4)], seed=seed) for seed in range(5))
        return sum(fit.seconds for fits in runs for fit in of(fits, "labels"))

    assert 0 < 2 * labelling_seconds(100) < labelling_seconds(400)


def test_with_no_refit_many_students_run_to_the_end_on_gpus_and_cpus_label():
    fits = fits_of(400, [node(16, 2)], table=NO_REFIT, seconds_a_row=2e-3)
    last = [fit for fit in by_round(fits)[0] if fit.started + fit.seconds > 380]
    assert len(last) > 1
    assert {fit.gpus for fit in last} == {1}
    assert {fit.gpus for fit in of(fits, "labels")} == {0}


def test_students_use_none_of_the_trials():
    fits = fits_of(400, trials=6)
    assert (len(of(fits, "search")), len(of(fits, "student"))) == (6, 1)


def test_a_large_table_gets_students_only_with_time_for_several_passes():
    keys = {"table": {"train_rows": 1_000_000, "valid_rows": 20_000}, "seconds_a_row": 5e-5}
    assert not of(fits_of(100, **keys), "student")
    fits = fits_of(900, **keys)
    assert not any(fits[t.fits[0]].rows for t in of(fits, "student")[0].teachers if t.weight > 0.3)


@pytest.mark.parametrize("cpus", [2, 4])
def test_a_gpu_with_few_cores_gets_its_share_and_trains_students(cpus):
    simulation = simulated(200, [node(cpus, 1)], seconds_a_row=5e-3)
    (fits,) = simulation.fits
    # Each quarter of the GPU takes a core, and they get a third of the cores' time at least.
    assert 4 * simulation.busy("gpus") > cpus / 3
    assert of(fits, "fold", "lightgbm")
    assert {fit.gpus for fit in of(fits, "student")} == {0.25}


def test_each_table_and_fold_has_a_pool_of_its_own_whose_oldest_rows_make_room():
    def rows(count):
        return LabelledRows(pa.table({"x": np.zeros(count)}), *np.zeros((2, count)), None)

    pools = Pools()
    for count in (10, 11, 12):
        pools.add(0, 0, rows(count), max_bytes=24 * 25)
    pools.add(0, ALL_ROWS, rows(99), max_bytes=24 * 25)
    sizes = [
        [shard.rows for shard in pools.shards(*key)] for key in ((0, 0), (0, ALL_ROWS), (1, 0))
    ]
    assert sizes == [[12, 11], [99], []]


@pytest.mark.parametrize("budget", [30, 60, 200, 600])
def test_with_time_ordered_rows_a_danet_is_refitted_on_a_large_table_too(budget):
    table = {"train_rows": 1_000_000, "valid_rows": 200_000, "folds": 1}
    fits = fits_of(budget, table=table, seconds_a_row=5e-5, time="c0")
    refits = of(fits, "refit", "danet")
    assert any(fit.model.work >= 0.6 * fits[fit.parent].model.work for fit in refits)


def test_no_direct_fit_starts_beside_the_last_students_once_the_best_has_had_all_the_rows():
    table = {"train_rows": 5_000_000, "valid_rows": 20_000}
    fits = fits_of(900, [node(8, 1)], table=table, seconds_a_row=2e-5)
    first = of(fits, "student")[0]
    assert not [f for f in of(fits, "full", "danet") if f.number > first.number and not f.round]


def test_a_student_that_ends_early_does_not_end_its_round(monkeypatch):
    usual = Workload.profile

    def profile(workload, fit, fits):
        own, earlier = usual(workload, fit, fits), [f for f in fits.values() if f.round == 1]
        is_quick = fit.kind == "student" and earlier[1:2] == [fit]
        return replace(own, train_seconds=60) if is_quick else own

    monkeypatch.setattr(Workload, "profile", profile)
    rounds = by_round(fits_of(200, [node(16, 4)], table=NO_REFIT, seconds_a_row=2e-3))
    began, length = rounds[1][0].started, rounds[1][0].allowed
    assert min(fit.started + fit.seconds for fit in rounds[1]) < began + 0.6 * length
    assert rounds[0][0].started > began + 0.9 * length
