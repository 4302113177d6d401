"""Selection within bounds, on made-up models whose footprints the test decides."""

import re

import numpy as np
import pytest

from danetune.report.bounds import cost_of_bounds
from danetune.report.omissions import omissions
from danetune.report.results import leaderboard_sheet
from danetune.runs.bounds import Footprint, Serving
from danetune.runs.retention import kept_models

SHARED = Footprint(bytes=100, seconds=1e-4)


def costing(run, number, size=1000, seconds=1e-3):
    """That fit's model, and those of its folds and its refit so far, each add this much."""
    member = Footprint(bytes=size, seconds=seconds)
    serving = Serving(alone=Footprint.sum([SHARED, member]), member=member, shared=SHARED)
    for fit in list(run.journal.fits.values()):
        if number in (fit.number, fit.parent):
            model = fit.model.model_copy(update={"serving": serving})
            run.journal.fits[fit.number] = fit.replace(model=model)
    return number


def shipped(board):
    return {bag.base.family: len(bag.delivered) for bag, _ in board.ensemble().blend}


def with_two_bags(run):
    costing(run, run.add_bag(run.noise(1.0), "lightgbm"))
    costing(run, run.add_bag(run.noise(1.6), "xgboost"))
    return run


def test_bounds_that_the_usual_ensemble_keeps_change_nothing(staged):
    run = with_two_bags(staged(max_size="1MB", max_latency="1s"))
    board = run.board()
    assert board.ensemble().key == type(board)(run.journal, bounded=False).ensemble().key
    assert shipped(board) == {"lightgbm": 5, "xgboost": 5}
    assert "nothing was given up" in list(cost_of_bounds(board))[-1]


@pytest.mark.parametrize("bound", [{"max_size": "4.2kB"}, {"max_latency": "4.2ms"}])
def test_the_heavier_member_gets_the_room_and_each_ships_its_validated_model(staged, bound):
    run = with_two_bags(staged(**bound))
    board = run.board()
    assert shipped(board) == {"lightgbm": 3, "xgboost": 1}
    ensemble = board.ensemble()
    assert all(bag.base in bag.delivered for bag, _ in ensemble.blend)
    valid = sum(w * run.journal.predictions(bag.base.model)["valid"] for bag, w in ensemble.blend)
    np.testing.assert_allclose(ensemble.predictions["valid"], valid)

    rows = {row["model"]: row for row in leaderboard_sheet(board).rows}
    assert list(rows) == ["ensemble", "lightgbm", "xgboost", "unbounded", "constant"]
    assert (rows["ensemble"]["bundle_bytes"], rows["ensemble"]["over"]) == (4100, "")
    assert not rows["unbounded"]["ships"]
    assert re.fullmatch(r"10\.[12](kB|ms), over --max-\w+ 4\.2\1", rows["unbounded"]["over"])
    assert "Unbounded, the best model of the same fits" in list(cost_of_bounds(board))[-1]


def test_several_cheap_members_displace_a_better_one_that_would_take_all_the_room(staged):
    run = staged(max_size="3.2kB", families="lightgbm,xgboost,catboost,tabm")
    costing(run, run.add(run.noise(0.95), "catboost"), 3000)
    for family in ("lightgbm", "xgboost", "tabm"):
        costing(run, run.add(run.noise(1.1), family))
    assert shipped(run.board()) == {"lightgbm": 1, "xgboost": 1, "tabm": 1}


def test_a_member_with_room_for_one_model_ships_its_refit(staged):
    run = staged(max_size="2.2kB")
    refit = run.add_refit(run.noise(), base := run.add_bag(run.noise(), "lightgbm"))
    costing(run, base)
    other = costing(run, run.add(run.noise(), "xgboost"))
    assert {fit.number for fit, _ in run.board().ensemble().members} == {refit, other}


def test_a_refit_that_outgrew_the_bound_leaves_its_parent_to_ship(staged):
    run = staged(max_size="2kB")
    base = costing(run, run.add(run.noise()))
    costing(run, run.add_refit(run.noise(), base), 3000)
    best = run.board().models()["best"]
    assert (best.members[0][0].number, best.refitted) == (base, False)


def test_a_family_ships_its_best_within_the_bounds_or_is_listed_with_the_reason(staged):
    run = staged(max_size="2kB")
    for error in (0.5, 0.6, 0.7, 0.8):
        costing(run, run.add(run.noise(error)), 5000)
    small = costing(run, run.add(run.noise(1.5)))
    worse_and_larger = costing(run, run.add(run.noise(2.0)), 1500)
    costing(run, run.add(run.noise(0.3), "danet", kind="student"), 4000)
    kept = kept_models(run.journal.fits.values(), run.journal.metric)
    assert small in kept
    assert not {3, worse_and_larger} & kept.keys()

    board = run.board()
    assert {name: e.fit.number for name, e in board.models().items()} == dict.fromkeys(
        ("lightgbm", "best"), small
    )
    first, second, *_ = leaderboard_sheet(board).rows
    assert (first["model"], second["model"], second["ships"]) == ("lightgbm", "danet", False)
    assert second["over"] == "4.1kB, over --max-size 2kB"
    assert list(omissions(board)) == [
        "No danet model is within the bounds, so none is shipped. The best takes 4.1kB, over "
        "--max-size 2kB."
    ]


def test_a_bundle_that_is_measured_as_over_gives_way_to_a_smaller_one(staged):
    run = with_two_bags(staged(max_latency="6.2ms"))
    board = run.board()
    first = board.ensemble()
    assert len(first.members) == 6
    run.journal.commit_footprint(first.key, Footprint(bytes=1, seconds=0.009))
    assert len(board.ensemble().members) == 4
    assert run.board().ensemble().key == board.ensemble().key

    leader = board.models()["lightgbm"]
    run.journal.commit_footprint(leader.key, Footprint(bytes=1, seconds=0.007))
    assert set(board.models()) == {"best", "xgboost"}
    assert shipped(board) == {"xgboost": 5}


def test_with_nothing_to_ship_the_nearest_model_is_named_with_the_bounds_that_admit_it(staged):
    run = staged(max_size="1kB", max_latency="1ms")
    costing(run, run.add(run.noise(0.5), "xgboost"), 900, 0.005)
    costing(run, run.add(run.noise(), "lightgbm"), 1901, 0.0005)
    board = run.board()
    assert (board.models(), board.entries(), board.nearest().name) == ({}, [], "lightgbm")
    assert "Call again with max_size='2.01kB', or" in list(omissions(board))[-1]
    settings = run.journal.info.settings
    from_a_file = (settings.tables[0].model_copy(update={"table": "t.csv"}),)
    run.journal.note(settings=settings.model_copy(update={"tables": from_a_file}))
    assert " --max-size 2.01kB` delivers it" in list(omissions(run.board()))[-1]
