"""A new table is read with an earlier one's columns and target."""

import numpy as np
import pandas as pd
import pytest

from danetune.errors import InputError
from danetune.settings import make_settings
from danetune.tables.prepare import prepare
from support.runs import mixed_frame, saved


def read(table, like=None, **keys):
    settings = make_settings({"table": table, "target": "label"} | keys).tables[0]
    return prepare(settings, seed=0, like=like)


@pytest.fixture(scope="module")
def old():
    return read(mixed_frame().assign(flat=1)).info


def test_the_same_rows_give_the_same_table(old):
    assert read(mixed_frame().assign(flat=1), old).info.fingerprint == old.fingerprint


def test_no_column_becomes_a_feature(old):
    frame = mixed_frame(seed=1).assign(flat=np.arange(600) % 7, extra=lambda rows: rows.label)
    new = read(frame[frame.columns[::-1]], old).info
    assert new.features.columns == old.features.columns
    assert {column.name for column in new.features.left_out} == {"id", "flat", "extra"}
    assert "Left out 'extra' (not a feature of the run that is retrained)." in new.notices


def test_a_column_that_was_left_out_may_be_absent():
    earlier = read(mixed_frame(), ignore="noise").info
    new = read(mixed_frame().drop(columns=["id", "noise"]), earlier, ignore="noise").info
    assert new.features.names() == ["x", "y", "colour", "shop"]


def test_a_missing_feature_is_named_and_another_spelling_is_matched(old):
    with pytest.raises(InputError, match="has no column 'shop'"):
        read(mixed_frame().drop(columns="shop"), old)
    renamed = mixed_frame().rename(columns={"shop": "Shop", "label": "LABEL"})
    new = read(renamed, old).info.features
    assert new.columns == old.features.columns
    # A model would refuse a name that is left out, and so the very table that it was trained on.
    assert [column.name for column in new.left_out] == ["id"]


def test_features_keep_their_kinds_however_the_new_cells_look(old, tmp_path):
    frame = mixed_frame().assign(shop=np.arange(600), y=np.nan, noise=3)
    new = read(saved(frame, tmp_path / "new.csv"), old).info
    assert [c.read_as for c in new.features.columns] == [c.read_as for c in old.features.columns]
    assert "still take 'y', but can learn nothing from what is now empty" in " ".join(new.notices)


def test_a_number_that_has_become_words_is_refused(old):
    with pytest.raises(InputError, match="read 'x' as numbers, but most of its cells"):
        read(mixed_frame().assign(x=["low", "high"] * 300), old)


def test_a_feature_that_now_holds_addresses_is_left_out(old):
    new = read(mixed_frame().assign(shop=lambda rows: rows.shop + "@example.com"), old).info
    assert "shop" not in new.features.names()
    assert "column_left_out" in {caution.code for caution in new.cautions}


def test_the_positive_class_stays_when_it_is_no_longer_the_rarer():
    def frame(share):
        return mixed_frame().assign(label=np.where(np.arange(600) < 600 * share, "yes", "no"))

    earlier = read(frame(0.2)).info
    assert read(frame(0.9)).info.target.positive == 0
    assert read(frame(0.9), earlier).info.target.positive == earlier.target.positive == 1


def test_classes_keep_their_spelling_and_their_type(old):
    shouted = mixed_frame().assign(label=lambda rows: rows.label.str.upper())
    assert read(shouted, old).info.target.classes == ("churned", "stayed")
    whole = mixed_frame().assign(label=np.arange(600) % 3)
    classes = read(whole.astype({"label": float}), read(whole).info).info.target.classes
    assert list(map(repr, classes)) == ["0", "1", "2"]


def test_a_multiclass_target_may_gain_and_lose_classes():
    frame = mixed_frame(task="multiclass")
    new = read(frame.replace({"paused": "moved"}), read(frame).info).info
    assert new.target.classes == ("churned", "moved", "stayed")
    assert "can predict: 'moved'." in (said := " ".join(new.notices))
    assert "no probability: 'paused'." in said


def test_a_binary_target_cannot_gain_a_class(old):
    with pytest.raises(InputError, match="is for the two classes 'churned' and 'stayed'"):
        read(mixed_frame(task="multiclass"), old)


def test_a_regression_stays_one_with_few_values():
    earlier = read(mixed_frame(task="regression")).info
    few = mixed_frame().assign(label=np.arange(600) % 4)
    assert read(few, earlier).info.target.task == "regression"


def test_dates_keep_their_order_and_another_dialect_is_read_as_it_is(tmp_path):
    frame = mixed_frame(240).drop(columns="id")
    days = [f"{1 + n % 12:02}/{1 + n // 20:02}/2024" for n in range(240)]
    frame.assign(day=days).to_csv(tmp_path / "old.csv", index=False, sep=";", decimal=",")
    earlier = read(tmp_path / "old.csv", day_first=True, decimal=",", time="day").info
    new = read(saved(frame.assign(day=days), tmp_path / "new.csv"), earlier, time="day")
    rows = new.shards[0]().to_pandas()
    np.testing.assert_allclose(rows.x, frame.x)
    assert rows.day[1] == rows[" time"][1] == pd.Timestamp("2024-01-02").timestamp()


def test_each_fold_of_a_screened_table_keeps_its_columns():
    cells = np.random.default_rng(0).normal(size=(80, 520))
    frame = pd.DataFrame(cells).add_prefix("c").assign(label=cells[:, 0])
    earlier = read(frame).info
    assert earlier.features.screened_out
    new = read(frame, earlier).info
    assert (new.fold_columns, new.fingerprint) == (earlier.fold_columns, earlier.fingerprint)
    assert not new.features.left_out
    one_split = read(frame, earlier, valid=frame[:30]).info
    assert one_split.fold_columns == (earlier.fold_columns[0], earlier.fold_columns[-1])
