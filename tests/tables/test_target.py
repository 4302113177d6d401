import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from danetune.errors import InputError
from danetune.tables.dataset import FOLD, LABEL, ROW, TEST, TRAIN
from danetune.tables.target import Target


def labelled(labels):
    return {"x": np.arange(len(labels)) % 11, "y": labels}


@pytest.mark.parametrize(
    ("labels", "classes", "names"),
    [
        ([True, False], (False, True), ("false", "true")),
        ([1, -1], (-1, 1), ("-1", "1")),
        ([1.0, 0.0], (0.0, 1.0), ("0.0", "1.0")),
        ([10, 9, 2], (2, 9, 10), ("2", "9", "10")),
        (["None", "NA", "Minor"], ("Minor", "NA", "None"), ("Minor", "NA", "None")),
        (["007", "07", "7"], ("007", "07", "7"), ("007", "07", "7")),
        (["TRUE", "FALSE"], ("FALSE", "TRUE"), ("FALSE", "TRUE")),
    ],
)
def test_labels_come_back_as_they_were(csv_of, prepared, labels, classes, names):
    cells = [str(label).lower() if isinstance(label, bool) else label for label in labels]
    for table in (pa.table(labelled(labels * 20)), csv_of(labelled(cells * 20))):
        info, rows = prepared(table)
        target = Target.model_validate_json(info.target.model_dump_json())
        assert (repr(target.classes), target.labels) == (repr(classes), names)
        assert target.decode(rows[LABEL].to_numpy()).equals(pa.array(labels * 20))
        assert_array_equal(target.encode(pa.array(map(str, cells))), rows[LABEL][: len(cells)])


@pytest.mark.parametrize(
    ("classes", "cells"),
    [
        ((3, 10), ["10.0", " 3", "", "4"]),
        (("10", "3"), [3.0, 10.0, None, 4.0]),
        ((False, True), ["TRUE", "0", "", "maybe"]),
        (("False", "True"), [True, False, None, None]),
    ],
)
def test_another_export_gives_the_same_classes(classes, cells):
    target = Target(name="y", task="binary", classes=classes)
    assert_array_equal(target.encode(pa.chunked_array([cells])), [1, 0, np.nan, np.nan])


@pytest.mark.parametrize(
    ("labels", "keys", "task", "reason"),
    [
        ([1, 2, 3, 4, 5], {}, "multiclass", "from 1 to 5; give --task regression"),
        ([1, 2, 3, 4, 5], {"task_hint": "regression"}, "regression", "--metric"),
        ([1, 2, 3], {"task": "regression", "task_hint": "classes"}, "regression", "--task"),
        ([1, 2, 3, 4, 5], {"group": "g"}, "multiclass", "5 whole numbers"),
        ([0.5, 1, 2], {}, "regression", "fractions"),
        (list(range(30)), {}, "regression", "more than 20"),
        (list(range(30)), {"task_hint": "classes"}, "multiclass", "30 values"),
        (list(range(30)), {"categorical": "y"}, "multiclass", "30 values"),
        ([0, 1], {"task_hint": "classes"}, "binary", "2 values"),
        (["1.5", "2", "4"], {"task": "regression"}, "regression", "--task"),
    ],
)
def test_the_task_and_its_reason(prepared, labels, keys, task, reason):
    columns = labelled(labels * 20) | {"g": np.arange(20 * len(labels)) // 4}
    target = prepared(pa.table(columns), **keys)[0].target
    assert target.task == task
    assert reason in target.reason


def test_a_rare_word_beside_a_few_numbers_is_a_class(csv_of, prepared):
    info, _ = prepared(csv_of(labelled([0, 1, 2] * 40 + ["3+"] * 3 + ["NA"])))
    assert info.target.classes == ("0", "1", "2", "3+")


def test_long_codes_stay_apart(prepared):
    info, _ = prepared(pa.table(labelled([2**60, 2**60 + 1] * 10)))
    assert (info.target.labels, info.target.counts) == ((str(2**60), str(2**60 + 1)), (10, 10))


def test_blank_labels_are_left_out_with_a_count(csv_of, prepared):
    labels = [n / 7 for n in range(500)]
    labels[3:6] = "", "NA", " "
    info, rows = prepared(csv_of(labelled(labels), name="t.csv"))
    assert rows[ROW][:5].to_pylist() == [0, 1, 2, 6, 7]
    assert info.train_rows + info.valid_rows + info.test_rows == len(rows) == 497
    assert "Left out 3 rows of t.csv with no label." in info.notices


def test_the_positive_class_is_the_minority_unless_given(prepared):
    table = pa.table(labelled(["churned"] * 6 + ["stayed"] * 194))
    assert prepared(table)[0].target.positive == 0
    assert prepared(table, positive="stayed")[0].target.positive == 1
    assert prepared(pa.table(labelled([0, 1] * 10)))[0].target.positive == 1
    assert prepared(pa.table(labelled([0, 1] * 10)), positive="0")[0].target.positive == 0


def test_a_class_of_one_row_trains_and_warns(prepared):
    info, rows = prepared(pa.table(labelled(["a"] * 200 + ["b"] * 200 + ["c"])))
    assert (info.target.classes, info.target.counts) == (("a", "b", "c"), (200, 200, 1))
    assert rows[FOLD][-1].as_py() == TRAIN
    assert any("Rare" in notice and "'c' (1 row)" in notice for notice in info.notices)


def test_labels_that_training_never_saw_are_left_out(csv_of, prepared):
    test = csv_of(labelled(["a", "z", "b"]))
    info, rows = prepared(csv_of(labelled(["a", "b"] * 20)), test=test)
    assert rows[ROW].to_numpy()[rows[FOLD].to_numpy() == TEST].tolist() == [0, 2]
    assert any("training never saw: 'z'" in notice for notice in info.notices)


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        ([1, ""] * 10, {}, "only one value, 1"),
        ([""] * 20, {}, "has no values"),
        (list("abc") * 10, {"task_hint": "binary"}, "3 values .* need two"),
        (list("abc") * 10, {"task": "regression"}, "does not hold numbers"),
        (list("abc") * 10, {"positive": "a"}, "--positive is for a binary task"),
        (list("ab") * 10, {"positive": "c"}, "can be 'a' or 'b'"),
        ([f"c{n}" for n in range(1001)] * 2, {}, "more than 1,000 values"),
        ([f"c{n}" for n in range(100)], {}, "nearly every row"),
        (list("ab") * 10, {"weight": "y"}, "both the target and --weight"),
        (list("ab") * 10, {"ignore": "y"}, "is the target"),
    ],
)
def test_an_unusable_target_is_refused(csv_of, prepared, labels, keys, message):
    with pytest.raises(InputError, match=message):
        prepared(csv_of(labelled(labels)), **keys)


def test_a_wrong_name_gets_a_suggestion(csv_of, prepared):
    path = csv_of({"age": [30, 40] * 10, "churn": [0, 1] * 10}, name="churn.csv")
    with pytest.raises(InputError) as error:
        prepared(path, target="chrun")
    assert str(error.value) == "churn.csv has no column 'chrun'. Did you mean 'churn'?"
