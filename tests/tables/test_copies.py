import numpy as np
import pandas as pd
import pytest

from danetune.settings import TableSettings
from danetune.tables import equal_rows
from danetune.tables import rows as rows_module
from danetune.tables.dataset import FOLD, GROUP, REFOLD, ROW, TEST
from danetune.tables.prepare import prepare
from danetune.tables.readers import parquet


def distinct(rows=600, seed=0, task="binary"):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    frame = frame.assign(a=frame.a.mask(frame.a > 1), kind=rng.choice(["u", "v", ""], rows))
    y = frame.b + rng.normal(size=rows)
    return frame.assign(y={"binary": y > 0, "multiclass": y.clip(-2, 2) // 1}.get(task, y))


def crossing(frame, rows, role=FOLD):
    """How many of the frame's index values are on more than one side."""
    sides = pd.Series(rows[role].to_numpy(), frame.index[rows[ROW].to_numpy()])
    return int((sides.groupby(level=0).nunique() > 1).sum())


def codes(info):
    return [caution.code for caution in info.cautions]


def assert_split_as_single_rows(frame):
    settings = TableSettings(table=frame, target="y")
    now, plain = (prepare(settings, seed=0, legacy=legacy) for legacy in (False, True))
    assert now.info.fingerprint == plain.info.fingerprint
    assert now.info.cautions == ()


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_copies_stay_in_one_fold_of_each_repeat(prepared, task):
    frame = distinct(task=task).sample(4000, replace=True, random_state=0)
    info, rows = prepared(frame.reset_index(drop=True).assign(id=range(4000)))
    assert (info.folds, info.repeats, info.cautions, len(rows)) == (5, 2, (), 4000)
    assert crossing(frame, rows) == crossing(frame, rows, REFOLD) == 0
    assert info.test_rows == pytest.approx(400, rel=0.15)
    assert len(rows[GROUP].unique()) == frame.index.nunique()
    assert f"{4000 - frame.index.nunique():,} are copies" in " ".join(info.notices)


def test_copies_are_found_among_columns_of_few_values(prepared):
    base = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1000, 41))).add_prefix("c")
    frame = pd.concat([base, base[:100]]).rename(columns={"c0": "y"})
    _, rows = prepared(frame.reset_index(drop=True))
    assert crossing(frame, rows) == 0
    assert GROUP not in rows.column_names


def test_a_large_table_is_counted_whole_and_read_only_as_far_as_needed(
    prepared, tmp_path, monkeypatch
):
    monkeypatch.setattr(parquet, "PART_BYTES", 1)
    monkeypatch.setattr(equal_rows, "_SORTED_AT_ONCE", 1000)
    for name, value in {"LAZY_BYTES": 1, "SAMPLE_ROWS": 100, "_SAMPLE_BYTES": 1}.items():
        monkeypatch.setattr(rows_module, name, value)
    read, take = set(), equal_rows.take
    monkeypatch.setattr(equal_rows, "take", lambda *given: read.update(given[1]) or take(*given))
    base, path = distinct(3000), tmp_path / "big.parquet"
    base.to_parquet(path, row_group_size=500)
    prepared(path)
    assert read == set("bcde")
    frame = pd.concat([base, base[::-1], base[:50].assign(kind="w").set_axis(range(-50, 0))])
    frame.to_parquet(path, row_group_size=500, index=False)
    info, rows = prepared(path)
    assert crossing(frame, rows) == 0
    assert "Of 6,050 rows, 3,000 are copies" in " ".join(info.notices)


def test_a_table_without_copies_is_split_row_by_row():
    assert_split_as_single_rows(distinct())
    assert_split_as_single_rows(pd.concat([frame := distinct(), frame.assign(y=~frame.y)]))


@pytest.mark.parametrize("form", ["plain", "derived", "one-hot", "formula", "skewed"])
def test_rows_that_repeat_by_chance_are_no_copies(form):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(12, size=(4000, 3)), columns=list("abc"))
    if form == "skewed":
        frame = pd.DataFrame(rng.geometric(0.25, size=(4000, 4)), columns=list("abcd"))
    y = (
        frame.a + frame.b / 13 + frame.c / 170
        if form == "formula"
        else frame.a > rng.random(4000) * 12
    )
    if form == "derived":
        frame = frame.assign(**{f"{n}{cut}": frame[n] > cut for n in "abc" for cut in (3, 6)})
    if form == "one-hot":
        frame = pd.get_dummies(frame.astype(str))
    assert_split_as_single_rows(frame.assign(y=y))


def test_one_common_row_is_on_every_side(prepared):
    base = distinct(2000)
    frame = pd.concat([base, base[:10], base.loc[[99] * 100]])
    info, rows = prepared(frame.reset_index(drop=True))
    assert len(set(rows[FOLD].to_pylist()[-100:])) == 6
    assert (crossing(frame, rows), info.cautions) == (1, ())


def test_many_common_rows_are_a_caution(prepared):
    frame = distinct(40).sample(4000, replace=True, random_state=0, ignore_index=True)
    assert codes(prepared(frame)[0]) == ["duplicates"]


def test_a_class_of_one_copied_row_still_trains_and_validates(prepared):
    base = distinct().assign(y=np.arange(600) == 0)
    _, rows = prepared(base.loc[[0, 0, 0, *base.index]].reset_index(drop=True))
    assert 0 in (sides := rows[FOLD].to_pylist()[:4])
    assert set(sides) - {0, TEST}


def test_the_users_split_outranks_copies_and_gets_a_caution(prepared):
    base = distinct()
    frame = pd.concat([base, base]).reset_index(drop=True)
    info, rows = prepared(frame, holdout_last=100)
    assert rows[FOLD].to_pylist()[-100:] == [TEST] * 100
    assert crossing(pd.concat([base, base]), rows) == 100
    assert codes(info) == ["duplicates"]
    info, _ = prepared(base, test=pd.concat([base[:50], distinct(150, seed=1)], ignore_index=True))
    assert "50 of the 200 test rows duplicate" in info.cautions[0].message
    assert codes(prepared(frame.assign(g=frame.index // 4), group="g")[0]) == ["duplicates"]
    assert codes(prepared(frame.assign(g=frame.index % 600), group="g")[0]) == []
