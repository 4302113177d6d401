"""Models that hold training rows teach, and do not ship."""

import pandas as pd
import pytest

from danetune.api.publisher import Publisher
from danetune.report.omissions import omissions
from danetune.report.results import leaderboard_sheet, ranking_sheet, scored_table
from danetune.selection.shipping import Shipping
from danetune.settings import make_settings
from danetune.worker.fit import FitUpdate

HOLDERS = {"neighbours", "kernel"}


def members(board):
    return {fit.family for fit, _ in board.models()["best"].members}


def with_a_strong_teacher(run):
    for family, error in {"neighbours": 0.5, "lightgbm": 1.0, "xgboost": 1.2}.items():
        run.add(run.noise(error), family)
    return run


@pytest.mark.parametrize(
    ("keys", "version", "teacher_only", "keep_rare_levels"),
    [
        ({}, 2, HOLDERS, HOLDERS),
        ({"families": "danet,kernel"}, 2, {"neighbours"}, {"neighbours"}),
        ({"families": "all"}, 2, set(), set()),
        ({"fixed": {"kernel": {"mine": {}}}}, 2, HOLDERS, HOLDERS),
        ({"keep_training_data": True}, 2, set(), {*HOLDERS, "danet"}),
        ({}, 1, set(), {*HOLDERS, "danet"}),
    ],
)
def test_what_ships_and_what_may_store_rare_levels(keys, version, teacher_only, keep_rare_levels):
    shipping = Shipping.of(make_settings({"table": "t", "target": "y"} | keys), version)
    assert shipping.teacher_only == teacher_only
    assert set(filter(shipping.keeps_rare_levels, {*HOLDERS, "danet"})) == keep_rare_levels


def test_the_best_is_the_blend_of_the_rest_and_the_teacher_is_listed_after_them(staged):
    board = with_a_strong_teacher(staged(families=())).board()
    assert members(board) == {"lightgbm", "xgboost"}
    assert set(board.models()) == {"best", "lightgbm", "xgboost"}
    assert [(row["model"], row["ships"]) for row in leaderboard_sheet(board).rows] == [
        *[("ensemble", True), ("lightgbm", True), ("xgboost", True)],
        *[("neighbours", False), ("constant", False)],
    ]
    assert "neighbours.prediction" in scored_table(board).column_names
    assert ranking_sheet([board]).rows[0]["family"] == "neighbours"
    assert "A neighbours model holds training rows" in next(omissions(board))


def test_a_student_is_blended_in_its_teachers_place(staged):
    run = with_a_strong_teacher(staged(families=()))
    student = run.add(run.noise(0.6), "danet", kind="student")
    weights = run.weights()
    assert max(weights, key=weights.get) == student
    assert "neighbours" not in members(run.board())


@pytest.mark.parametrize(
    ("keys", "version"),
    [
        ({"families": (), "keep_training_data": True}, 2),
        ({"families": "lightgbm,xgboost,neighbours"}, 2),
        ({"families": "all"}, 2),
        ({"families": ()}, 1),
    ],
)
def test_it_ships_on_request_and_in_a_run_of_format_1(staged, keys, version):
    run = with_a_strong_teacher(staged(**keys))
    run.journal.note(format_version=version)
    board = run.board()
    assert "neighbours" in members(board)
    assert [entry.name for entry in board.entries()][:2] == ["ensemble", "neighbours"]
    assert "neighbours" in board.models()
    assert not list(omissions(board))


def test_teachers_alone_are_scored_but_leave_no_model_to_ship(staged, tmp_path):
    run = staged(families=())
    publisher = Publisher(run.journal.folder, [run.journal])
    for family in HOLDERS:
        number = run.add(run.noise(), family)
        publisher.notify(FitUpdate(0, run.journal.fits[number]))
        publisher.publish()
        assert f"{family}.prediction" in pd.read_parquet(tmp_path / "run/scored.parquet")
    (board,) = publisher.boards
    assert (board.entries(), board.models(), board.ensemble()) == ([], {}, None)
    assert not list(tmp_path.glob("run/models/*"))
    listed = pd.read_csv(tmp_path / "run/leaderboard.csv")
    assert (set(listed.model), listed.ships.any()) == ({*HOLDERS, "constant"}, False)
    assert next(omissions(board)) == "There is no model to ship."
