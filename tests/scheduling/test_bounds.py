"""Under bounds, folds go only to models that can ship or teach."""

from collections import Counter

import pytest

from danetune.scheduling.simulator.engine import Simulator
from support.simulations import of, simulated

# So many training rows leave no refit, and so nothing for folds to teach.
NO_REFIT = {"train_rows": 20_000}


@pytest.fixture
def sized(monkeypatch):
    def simulate(sizes, **keys):
        def model(simulator, attempt, fit):
            return plain(simulator, attempt, fit).model_copy(update={"bytes": sizes[fit.family]})

        monkeypatch.setattr(Simulator, "_model", model)
        errors = dict.fromkeys(sizes, 1.0)
        return simulated(None, errors=errors, trials=len(sizes), **keys).fits[0]

    plain = Simulator._model
    return simulate


def bagged(fits):
    return Counter(fit.family for fit in of(fits, "fold"))


@pytest.mark.parametrize(("bound", "folds"), [(None, 8), ("1MB", 8), ("4kB", 2), ("2kB", 0)])
def test_only_the_folds_that_have_room_are_fitted(sized, bound, folds):
    fits = sized({"lightgbm": 1000, "xgboost": 1000}, max_size=bound, table=NO_REFIT)
    assert bagged(fits).total() == folds


def test_members_with_no_room_for_folds_are_refitted(sized):
    fits = sized({"lightgbm": 1000, "xgboost": 1000}, max_size="2kB")
    assert not bagged(fits)
    assert {fit.family for fit in of(fits, "refit")} == {"lightgbm", "xgboost"}


@pytest.mark.parametrize(("table", "folds"), [({}, 4), (NO_REFIT, 0)])
def test_a_model_over_the_bound_teaches_and_is_bagged_only_for_a_refit(sized, table, folds):
    fits = sized({"danet": 1000, "lightgbm": 9000}, max_size="2kB", table=table)
    (student,) = of(fits, "student")
    assert "lightgbm" in {fits[teacher.fits[0]].family for teacher in student.teachers}
    assert bagged(fits)["lightgbm"] == folds
