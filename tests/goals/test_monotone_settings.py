"""What --monotone refuses before any trial, which families it keeps, and what it says."""

import numpy as np
import pytest

from danetune.errors import InputError
from support.goals import prepared
from support.monotone import wavy
from support.runs import command, saved
from support.tables import reviews

TABLE = wavy(400).assign(same=1, years=1.5, review=reviews(400)[0])
EVEN = TABLE.assign(y=np.where(TABLE.y > TABLE.y.median(), "bad", "good"))
THREE = TABLE.assign(y=np.array(["a", "b", "c"])[np.arange(400) % 3])


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (TABLE, {"monotone": "dwon=-"}, "no column 'dwon'. Did you mean 'down'"),
        (TABLE, {"monotone": "y=+"}, "'y' is the target"),
        (TABLE, {"monotone": "shop=+"}, "'shop', which is read as a category"),
        (TABLE, {"monotone": "review=+"}, "'review', which is read as text"),
        (TABLE, {"monotone": "flag=+", "categorical": "flag"}, "named by --categorical"),
        (TABLE, {"monotone": "up=+", "ignore": "up"}, "left out .*named by --ignore"),
        (TABLE, {"monotone": "years=+", "weight": "years"}, "the --weight column"),
        (TABLE, {"monotone": "years=+", "exposure": "years"}, "is the exposure"),
        (THREE, {"monotone": "up=+"}, "'y' is multiclass"),
        (EVEN, {"monotone": "up=+"}, "Name it with --positive"),
        (TABLE, {"monotone": "up=+", "families": "tabm,kernel"}, "None of the chosen families"),
    ],
)
def test_what_has_no_order_or_no_family_is_refused(frame, keys, message):
    with pytest.raises(InputError, match=message):
        prepared(frame, **keys)


@pytest.mark.parametrize(
    "keys",
    [{"families": "all", "keep_training_data": True}, {"teacher": "sklearn.linear_model:Ridge"}],
)
def test_no_other_family_ships_or_teaches(keys):
    table = prepared(TABLE, monotone="up=+", **keys)
    on_gpu = {s.family.name: s.family.gpu_cells is not None for s in table.problem.spaces}
    assert on_gpu == {"danet": True, "xgboost": True, "lightgbm": False, "catboost": False}
    assert any("kernel" in notice and "cannot honour" in notice for notice in table.notices)


def test_inspect_shows_them_and_doubts_a_direction_that_the_rows_oppose(tmp_path, capfd):
    path = saved(TABLE, tmp_path / "table.csv")
    said = command(capfd, "inspect", path, "--target", "y", "--monotone", "up=-,free=+,same=+")
    assert "number, monotone -" in said.out
    assert "never falls with a rise in 'free'; and it never rises with a rise in 'up'" in said.out
    assert "move with 'up' in the other direction" in said.out
    assert "No model reads 'same'" in said.out
