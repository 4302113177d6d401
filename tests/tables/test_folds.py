import numpy as np
import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.settings import TableSettings
from danetune.tables.dataset import ALL_ROWS, GROUP, LABEL, ROW
from danetune.tables.prepare import prepare


@pytest.fixture
def folds(tmp_path):
    """A table's info, and a function from a fold's number to that fold."""

    def make(rows=1000, columns=None, **keys):
        all_columns = {"x": np.arange(rows) % 13, "y": np.arange(rows) % 10 == 0} | (columns or {})
        dataset = prepare(TableSettings(table=pa.table(all_columns), target="y", **keys), seed=0)
        info, cache = dataset.info, Cache(tmp_path)
        return info, lambda number, max_rows=None: Fold(
            info, dataset.shards, cache, number, max_rows
        )

    return make


def values(pieces, name=ROW):
    return np.concatenate([piece[name].to_numpy() for piece in pieces])


def test_each_repeat_validates_every_row_once_and_no_fold_sees_a_test_row(folds):
    info, fold = folds()
    assert (info.folds, info.repeats) == (5, 2)
    used = set(range(1000)) - set(values(fold(0).test_rows()))
    valid = [set(values(fold(number).valid_rows())) for number in range(10)]
    for repeat in (valid[:5], valid[5:]):
        assert sorted(row for rows in repeat for row in rows) == sorted(used)
    assert not any(rows in valid[:5] for rows in valid[5:])
    for number, rows in enumerate(valid):
        assert set(values(fold(number).train_rows())) == used - rows
        assert values(fold(number).valid_rows(), LABEL).sum() == 18
    assert set(values(fold(ALL_ROWS).train_rows())) == used


def test_a_group_is_in_one_fold(folds):
    info, fold = folds(columns={"g": np.arange(1000) // 20}, group="g")
    assert info.folds == 5
    for number in range(info.folds * info.repeats):
        sides = fold(number).train_rows(), fold(number).valid_rows()
        trained, validated = (set(values(side, GROUP)) for side in sides)
        assert not trained & validated


def test_folds_of_a_large_table_are_no_larger_than_the_first(folds):
    info, fold = folds(6000, max_valid_rows=200)
    assert info.repeats == 1
    assert [len(values(fold(number).valid_rows())) for number in range(5)] == [200] * 5


def test_a_scarce_class_limits_the_folds(folds):
    info, fold = folds(200, {"y": np.arange(200) < 3}, folds=5, holdout=0)
    assert info.folds <= 3
    assert f"The rows allow only {info.folds} fold" in " ".join(info.notices)
    assert all(values(fold(number).valid_rows(), LABEL).any() for number in range(info.folds))


def test_the_latest_rows_are_one_fold(folds):
    timed = {"columns": {"t": np.arange(1000)}, "time": "t"}
    assert folds(**timed)[0].folds == 1
    with pytest.raises(InputError, match="--time gives one set of validation rows"):
        folds(**timed, folds=3)


def test_a_sample_is_the_same_for_every_fit_and_holds_only_training_rows(folds):
    _, fold = folds()
    sample = list(values(fold(0, 300).train_rows()))
    assert sample == list(values(fold(0, 300).train_rows()))
    assert len(sample) == pytest.approx(300, abs=50)
    assert set(sample) < set(values(fold(0).train_rows()))
