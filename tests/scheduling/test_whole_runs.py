"""What follows a search, in whole runs of small fits."""

from collections import Counter

import pytest

from danetune.features.fold import Fold
from danetune.runs.journal import Journal
from danetune.scheduling.config import PolicyConfig
from danetune.storage import Folder
from support.chance import above_chance, shuffled_frame
from support.commands import rows_of
from support.runs import mixed_frame
from support.scheduled_runs import SMALL, scheduled_run


def kinds(board):
    return Counter((fit.kind, fit.family) for fit in board.journal.fits.values())


def only(board, kind):
    (fit,) = (fit for fit in board.journal.fits.values() if fit.kind == kind)
    return fit


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return scheduled_run(tmp_path_factory.mktemp("whole"), mixed_frame())


def test_members_are_bagged_and_then_a_student_is_taught_and_the_best_danet_refitted(whole):
    task = [fit.kind for fit in whole.journal.fits.values()]
    assert task == ["search"] * 2 + ["fold"] * task.count("fold") + ["student", "refit"]
    assert all(len(bag.folds) == 3 for bag, _ in whole.ensemble().blend if bag.base.is_trial)
    danet, refit = whole.models()["danet"], only(whole, "refit")
    assert (refit.parent, refit.valid) == (danet.fit.number, danet.fit.valid)
    assert refit.curve[-1].work == refit.work > danet.fit.model.facts["best_work"]


def test_a_student_is_taught_only_by_fits_of_its_own_fold(whole):
    teachers = [n for taught in only(whole, "student").teachers for n in taught.fits]
    assert {whole.journal.fits[number].fold for number in teachers} == {0}


@pytest.mark.parametrize("fits", [3, 6])
def test_a_resumed_run_refines_as_an_unbroken_one_does(whole, tmp_path, fits):
    assert len(scheduled_run(tmp_path, mixed_frame(), fits=fits).journal.fits) == fits
    resumed = scheduled_run(tmp_path, mixed_frame())
    specs = ([fit.spec for fit in board.journal.fits.values()] for board in (whole, resumed))
    assert next(specs) == next(specs)
    assert resumed.ensemble().scores == whole.ensemble().scores


def test_without_refining_the_trials_are_still_blended(tmp_path):
    board = scheduled_run(
        tmp_path, mixed_frame(), refine=False, families="lightgbm,xgboost", set={}
    )
    assert kinds(board) == {("search", "lightgbm"): 1, ("search", "xgboost"): 1}
    assert len(board.ensemble().members) == 2


def test_with_one_split_the_members_are_refitted(tmp_path):
    board = scheduled_run(tmp_path, mixed_frame(), folds=1)
    assert ("fold", "lightgbm") not in kinds(board)
    assert kinds(board)["refit", "lightgbm"] == 1


def beyond_chance(out, **keys):
    """Whether each listed AUC lies too many standard errors from 0.5, with shuffled labels."""
    frame = shuffled_frame()
    # Able to learn rows by heart, so that a leak would show.
    sizes = SMALL | {"lightgbm.min_data_in_leaf": 2}
    board = scheduled_run(out, frame, set=sizes, holdout=0.2, **keys)
    listed = {row["model"]: row for row in rows_of(out / "leaderboard.csv")}
    students = [fit for fit, _ in board.journal.kept().values() if fit.kind == "student"]
    listed |= {f"student {n}": board.leader(fit).scores for n, fit in enumerate(students)}
    return above_chance(board, listed)


def test_shuffled_labels_score_no_better_than_chance(tmp_path):
    found = beyond_chance(tmp_path)
    assert {"ensemble", "danet", "lightgbm", "student 0"} <= {name for name, _ in found}
    assert not any(found.values())


def test_nor_do_searched_students_that_share_a_pool(tmp_path):
    found = beyond_chance(tmp_path, seconds=900, trials=None, policy=PolicyConfig(student_gain=1e6))
    assert {"danet", "student 0", "student 2"} <= {name for name, _ in found}
    assert not any(found.values())
    fits = Journal(Folder.at(tmp_path)).fits.values()
    assert any(fit.pool_rows for fit in fits if fit.kind == "student")


def test_further_folds_that_trained_on_the_test_rows_would_show(tmp_path, monkeypatch):
    honest = Fold._trains

    def leaking(fold, rows):
        return honest(fold, rows) | (fold.number > 0)

    monkeypatch.setattr(Fold, "_trains", leaking)
    assert beyond_chance(tmp_path)["ensemble", "test"]


def test_fits_that_trained_on_their_validation_rows_would_show(tmp_path, monkeypatch):
    honest = Fold._trains
    monkeypatch.setattr(Fold, "_trains", lambda own, rows: honest(own, rows) | own._validates(rows))
    found = beyond_chance(tmp_path)
    assert found["lightgbm", "valid"]
    assert not found["lightgbm", "test"]


def test_a_comparison_that_is_resumed_without_its_seeds_ends_its_seed_fit(tmp_path):
    keys = {"families": "lightgbm", "trials": 1, "set": {"lightgbm.rounds": 5}}
    journal = scheduled_run(tmp_path, mixed_frame(), fits=1, seeds=2, **keys).journal
    journal.commit(journal.fits[0].child("seed", seed=1).numbered(1), {})
    fits = scheduled_run(tmp_path, mixed_frame(), **keys).journal.fits.values()
    assert [(fit.kind, fit.status) for fit in fits][1:3] == [
        ("seed", "complete"),
        ("fold", "complete"),
    ]
