"""Which models an ensemble takes, and how its row on the leaderboard is computed."""

from types import SimpleNamespace

import numpy as np
import pytest

from danetune.report.results import leaderboard_sheet, members_sheet


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_weights_are_fitted_on_all_folds_so_that_noise_in_fold_0_does_not_decide(staged):
    run = staged()
    lucky = run.add_bag(run.noise() * np.where(run.rows(0), 1, 4))
    steady = [run.add_bag(run.noise(1.2), family) for family in ("xgboost", "catboost")]
    assert run.board().leaders()[0].fit.number == lucky
    weights = run.weights()
    assert sum(map(weights.get, steady)) > 0.9


def test_repeated_folds_are_averaged_for_each_row(staged):
    run = staged()
    repeated, _ = run.add_bag(run.noise()), run.add_bag(run.noise(), "xgboost")
    assert run.weights()[repeated] == pytest.approx(1 / 2, abs=0.06)
    for fold in range(run.table.folds, 2 * run.table.folds):
        run.add(run.noise(), fold=fold, kind="fold", parent=repeated)
    assert run.weights()[repeated] == pytest.approx(2 / 3, abs=0.06)


@pytest.mark.parametrize(
    ("rows", "bags", "admitted"), [(1000, 3, False), (1000, 2, True), (8000, 3, True)]
)
def test_an_unbagged_model_joins_three_complete_bags_only_if_the_holdout_is_reliable(
    staged, rows, bags, admitted
):
    run = staged(rows)
    for family in ("lightgbm", "xgboost", "tabm")[:bags]:
        run.add_bag(run.noise(), family)
    single = run.add(run.noise(0.9), "catboost")
    assert (single in run.weights()) == admitted


@pytest.mark.parametrize(("size", "averaged"), [(1.02, True), (4, False)])
def test_a_retrained_run_averages_its_weights_with_the_searchs_unless_that_is_clearly_worse(
    staged, size, averaged
):
    run = staged(8000)
    shared = run.noise(3)
    for number, family in enumerate(("lightgbm", "xgboost")):
        run.add(shared + run.noise(), family, repeats=10 + number)
    third = run.add(size * shared + run.noise(), "catboost", repeats=12)
    own = run.weights()
    earlier = {10: 0.2, 11: 0.2, 12: 0.4, 13: 0.2}
    run.journal.origin = SimpleNamespace(search=SimpleNamespace(weights=earlier))
    weight = own.get(third, 0)
    assert weight < 0.4
    assert run.weights().get(third, 0) == pytest.approx((weight + 0.5) / 2 if averaged else weight)


def test_the_test_rows_influence_no_weight(staged):
    run = staged()
    errors = [run.noise(size) for size in (1, 1.2, 1.5)]
    blends = []
    for corrupted in range(3):
        run.journal.fits.clear()
        for place, model_errors in enumerate(errors):
            run.add_bag(
                np.where(run.tested, 99 * (place == corrupted), model_errors), f"family{place}"
            )
        blends.append([(bag.base.family, weight) for bag, weight in run.board().ensemble().blend])
    assert len(blends[0]) == 3
    assert blends[0] == blends[1] == blends[2]


def test_the_ensemble_is_validated_with_fold_0_models_and_tested_with_all(staged):
    run, errors = staged(), {}
    for family in ("lightgbm", "xgboost"):
        model_errors = [run.noise() for _ in range(run.table.folds)]
        errors[base := run.add(model_errors[0], family)] = model_errors
        for fold in range(1, run.table.folds):
            run.add(model_errors[fold], family, fold=fold, kind="fold", parent=base)
    weights = run.weights().items()
    first = sum(weight * errors[base][0] for base, weight in weights)
    bagged = sum(weight * np.mean(errors[base], axis=0) for base, weight in weights)
    row = leaderboard_sheet(run.board()).rows[0]
    assert (row["model"], row["kind"], row["refitted"]) == ("ensemble", "ensemble", False)
    assert row["valid"] == pytest.approx(rmse(first[run.rows(0)]))
    assert row["test"] == pytest.approx(rmse(bagged[run.tested]))
    assert (row["bytes"], row["rows_per_second"], row["fit_seconds"]) == (10_000, 100, 10)
    assert row["members"].count(" x5") == 2


def test_a_refit_is_marked_and_shows_its_parents_validation_score(staged):
    run = staged(folds=1)
    before, after = run.noise(), run.noise(0.5)
    parent, _ = run.add(before), run.add(run.noise(1.3), "xgboost")
    run.add_refit(after, parent)
    board = run.board()
    ensemble, refitted, plain, _ = leaderboard_sheet(board).rows
    assert [row["refitted"] for row in (ensemble, refitted, plain)] == [True, True, False]
    assert (refitted["trial"], refitted["kind"]) == (parent, "direct")
    assert refitted["valid"] == pytest.approx(rmse(before[run.rows(0)]))
    assert refitted["test"] == pytest.approx(rmse(after[run.tested]))
    members = members_sheet(board.ensemble(), board.journal.fits)
    assert [row["kind"] for row in members.rows] == ["refit", ""]


def test_one_model_is_no_ensemble(staged):
    run = staged()
    errors = run.noise()
    run.add(errors), run.add(2 * errors, "xgboost")
    assert [entry.name for entry in run.board().entries()] == ["lightgbm", "xgboost"]


@pytest.mark.parametrize(("size", "best"), [(0.98, "ensemble"), (0.5, "xgboost")])
def test_a_single_model_displaces_the_ensemble_only_by_more_than_noise(staged, size, best):
    run = staged()
    errors, other = run.noise(), run.noise()
    for _ in range(3):
        run.add_bag(errors)
    run.add(size * other * rmse(errors[run.rows(0)]) / rmse(other[run.rows(0)]), "xgboost")
    board = run.board()
    assert (board.leaders()[0].name, board.models()["best"].name) == ("xgboost", best)


def test_a_leaderboard_updated_during_a_run_agrees_with_a_new_one(staged):
    run = staged()
    following = run.board()
    for family in ("lightgbm", "xgboost", "catboost"):
        base = run.add(run.noise(), family)
        for fold in range(1, run.table.folds):
            run.add(run.noise(), family, fold=fold, kind="fold", parent=base)
            assert following.entries()[0].key == run.board().entries()[0].key


def test_a_fit_that_was_cut_between_two_attempts_is_in_no_bag(staged):
    run = staged()
    whole = [run.add(run.noise(), family) for family in ("lightgbm", "xgboost")]
    cut = run.add(run.noise(), "catboost")
    run.journal.fits[cut] = run.journal.fits[cut].replace(curve=()).ended_as("stopped", "budget")
    assert sorted(run.weights()) == whole
