import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from danetune.errors import InputError
from danetune.tables.dataset import FOLD, GROUP, LABEL, TEST, TIME, TRAIN, WEIGHT

ROW = np.arange(1200)


def table(rows=1200, **columns):
    return pa.table({"x": np.arange(rows) % 13, "y": np.arange(rows) % 2} | columns)


def sides(rows, name):
    """A column's training, validation and test values."""
    fold = rows[FOLD].to_numpy()
    fold = np.where(fold > 0, TRAIN, fold)
    return [rows[name].to_numpy()[fold == side] for side in (TRAIN, 0, TEST)]


def assert_apart(parts):
    assert sum(len(set(part)) for part in parts) == len(set(np.concatenate(parts)))


def assert_in_order(parts):
    assert parts[0].max() < parts[1].min() <= parts[1].max() < parts[2].min()


def test_each_side_has_its_share_of_each_class(prepared):
    info, rows = prepared(table(1000, y=np.arange(1000) < 100))
    assert (info.train_rows, info.valid_rows, info.test_rows) == (720, 180, 100)
    assert [part.sum() for part in sides(rows, LABEL)] == [72, 18, 10]
    assert info.split == "Validation and test rows are drawn at random, stratified by class."


def test_the_split_depends_on_the_seed(prepared):
    first, again, other = (prepared(table(), seed=seed)[1][FOLD] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("keys", [{}, {"group": "g"}])
def test_two_positives_serve_training_and_validation(prepared, keys):
    info, rows = prepared(table(y=ROW % 600 == 0, g=ROW // 6), **keys)
    assert [part.sum() for part in sides(rows, LABEL)] == [1, 1, 0]
    assert any("test rows have only one class" in notice for notice in info.notices)


@pytest.mark.parametrize("seed", range(5))
def test_no_customer_is_on_two_sides(prepared, seed):
    customers = table(c=[f"c{n % 100}" for n in ROW], y=ROW % 100 < 10)
    info, rows = prepared(customers, group="c", seed=seed)
    assert_apart(sides(rows, GROUP))
    assert [part.sum() for part in sides(rows, LABEL)] == [84, 24, 12]
    assert (info.valid_rows, info.test_rows) == (216, 120)
    assert info.features.names() == ["x"]


@pytest.mark.parametrize("seed", range(15))
def test_random_groups_stay_whole_and_every_class_trains(prepared, seed):
    rng = np.random.default_rng(seed)
    columns = {"g": rng.zipf(1.3, 300) % 40, "y": rng.geometric(0.5, 300)}
    info, rows = prepared(table(300, **columns), group="g", seed=seed)
    assert_apart(sides(rows, GROUP))
    assert set(sides(rows, LABEL)[0]) == set(range(len(info.target.classes)))
    assert info.train_rows > 150


def test_time_puts_the_latest_rows_last_and_keeps_ties_together(csv_of, prepared):
    days = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(ROW // 7)
    info, rows = prepared(csv_of(table(t=days).to_pydict()), time="t")
    assert_in_order(sides(rows, TIME))
    assert (info.valid_rows, info.test_rows) == (217, 122)
    assert info.features.names("date") == ["t"]


def test_time_may_be_declared_as_text_and_have_blanks(prepared):
    days = (np.datetime64("2024-01-01") + ROW).astype(str)
    info, rows = prepared(table(t=["", *days[1:]]), time="t")
    assert_in_order(sides(rows, TIME))
    assert any("1 row" in notice and "no time" in notice for notice in info.notices)


@pytest.mark.parametrize(("groups", "used"), [(ROW // 12, 1200), (ROW % 100, None)])
def test_group_and_time_both_hold(prepared, groups, used):
    info, rows = prepared(table(g=groups, t=ROW), group="g", time="t")
    assert_apart(sides(rows, GROUP))
    assert_in_order(sides(rows, TIME))
    lost = [notice for notice in info.notices if "other side of a cut" in notice]
    assert len(rows) == used if used else f"{1200 - len(rows)} rows" in lost[0]


def test_a_class_that_starts_late_still_trains(prepared):
    info, rows = prepared(table(t=ROW, y=np.where(ROW > 1190, 2, ROW % 2)), time="t")
    assert sides(rows, TIME)[0][sides(rows, LABEL)[0] == 2].tolist() == [1191]
    assert any("out of time order" in notice for notice in info.notices)


def test_valid_and_test_files_replace_the_random_split(prepared):
    def sizes(**keys):
        info, _ = prepared(table(1000), **keys)
        return info.train_rows, info.valid_rows, info.test_rows

    assert sizes(holdout=0) == (800, 200, 0)
    assert sizes(holdout=0.5) == (400, 100, 500)
    assert sizes(test=table(30)) == (800, 200, 30)
    assert sizes(valid=table(40)) == (900, 40, 100)
    assert sizes(valid=table(40), test=table(30)) == (1000, 40, 30)


def test_validation_is_bounded(prepared):
    assert prepared(table(), max_valid_rows=50)[0].valid_rows == 50
    info, _ = prepared(table(), valid=table(400), max_valid_rows=50)
    assert info.valid_rows == 50
    assert any("sample of 50 of the 400" in notice for notice in info.notices)


def test_a_test_file_that_overlaps_training_gets_a_notice(prepared):
    test = table(4, g=[0, 0, 500, 500], t=[0, 2000, 2000, 2000])
    info, _ = prepared(table(g=ROW // 12, t=ROW), test=test, group="g", time="t")
    assert "The --test file has 2 rows of groups that also train." in info.notices
    assert "The --test file has 1 row no later than training rows." in info.notices


def test_weights_are_kept_and_are_no_feature(prepared):
    info, rows = prepared(table(w=1 + ROW % 3), weight="w")
    assert_array_equal(rows[WEIGHT], 1 + ROW % 3)
    assert info.features.names() == ["x"]


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"rows": 6}, {}, "only 6 usable rows"),
        ({"y": ROW == 0}, {}, "validation rows .* none of the class 'true'"),
        ({"y": ROW > 1100, "t": ROW}, {"time": "t"}, "training rows .* none of the class 'true'"),
        ({}, {"valid": table(4, y=[1] * 4)}, "--valid file that has both"),
        ({}, {"test": table(4).drop("x")}, "no column 'x'"),
        ({"g": ROW * 0}, {"group": "g"}, "more groups"),
        ({"t": ROW * 0}, {"time": "t"}, "more times"),
        ({"t": ["a", "b"] * 600}, {"time": "t"}, "--time needs dates or numbers"),
        ({"w": ROW - 1}, {"weight": "w"}, "not negative.* row 1 "),
        ({"w": np.where(ROW == 4, np.inf, 1)}, {"weight": "w"}, "finite.* row 5 "),
        ({"w": ROW * 0}, {"weight": "w"}, "Every weight in column 'w' .* is 0"),
    ],
)
def test_what_cannot_be_split_is_refused(prepared, columns, keys, message):
    with pytest.raises(InputError, match=message):
        prepared(table(**columns), **keys)


def test_the_last_rows_can_be_the_test_rows(prepared):
    info, rows = prepared(table(place=ROW / 2), holdout_last=200)
    assert_array_equal(sides(rows, "place")[2], ROW[-200:] / 2)
    assert (info.train_rows, info.valid_rows) == (800, 200)
    assert info.split.endswith("test rows are the file's last 200.")
    with pytest.raises(InputError, match="too few to test on its last 1,200"):
        prepared(table(), holdout_last=1200)
    with pytest.raises(InputError, match="cannot take --group"):
        prepared(table(g=ROW // 4), holdout_last=200, group="g")


def test_max_rows_samples_each_side_of_the_same_split(prepared):
    _, whole = prepared(table(place=ROW / 2))
    info, sampled = prepared(table(place=ROW / 2), max_rows=150)
    assert (info.train_rows, info.valid_rows, info.test_rows) == (150, 150, 120)
    for few, many in zip(sides(sampled, "place"), sides(whole, "place"), strict=True):
        assert set(few) <= set(many)
    assert "Using 150 of the 864 training rows." in info.notices
