"""The arrays give what scikit-learn's own trees do, and damaged ones are refused."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from danetune.errors import InputError
from danetune.families.forests.forest import Forest

COLUMNS, CLASSES = 4, 5


def answers(forest, x, outputs=CLASSES):
    forest.add_to(sums := np.zeros((len(x), outputs)), x)
    return sums


def table(rows, seed):
    return np.random.default_rng(seed).normal(size=(rows, COLUMNS)).astype(np.float32)


@pytest.fixture(scope="module")
def trees():
    """With pure leaves, with no split, and with mixed leaves. None has seen class 0."""
    x = table(300, 0)
    labels = 1 + np.digitize(x[:, 0] + x[:, 1] * x[:, 2], [-1, 0, 1])
    return [
        DecisionTreeClassifier(min_samples_split=least, random_state=0).fit(x, labels)
        for least in (2, 1000, 40, 5)
    ]


@pytest.fixture(scope="module")
def forest(trees):
    return Forest.joined([Forest.from_sklearn(tree) for tree in trees])


@pytest.mark.parametrize("rows", [1, 500, 6000])
def test_a_forest_adds_up_its_trees_class_shares(trees, forest, rows):
    x = table(rows, 1)
    expected = np.pad(sum(tree.predict_proba(x) for tree in trees), [(0, 0), (1, 0)])
    np.testing.assert_allclose(answers(forest, x), expected, atol=1e-6)


def test_no_rows_give_no_predictions(forest):
    assert answers(forest, table(0, 1)).shape == (0, CLASSES)


def test_adjacent_floats_are_split_as_in_training():
    """Halfway between two of them is no float32, and rounds up every other time."""
    x = (1024 + np.arange(8, dtype=np.float32) * np.spacing(np.float32(1024)))[:, None]
    tree = DecisionTreeRegressor().fit(x, values := np.arange(-3.0, 5))
    assert answers(Forest.from_sklearn(tree), x, 1)[:, 0].tolist() == values.tolist()


def test_a_saved_forest_gives_the_same_bits_whole_as_tree_by_tree(forest):
    loaded = Forest.from_tensors(forest.tensors("a."), "a.", COLUMNS, CLASSES)
    x, sums = table(200, 2), np.zeros((200, CLASSES))
    for tree in loaded:
        tree.add_to(sums, x)
    assert np.array_equal(sums, answers(forest, x))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("values", lambda array: array.astype(np.float64), "lacks its values"),
        ("thresholds", lambda array: array[1:], "sizes of its arrays disagree"),
        ("entries", lambda array: array + 1, "sizes of its arrays disagree"),
        ("children", np.zeros_like, "points outside"),
        ("children", lambda array: array - 1000, "points outside"),
        ("features", lambda array: array + 1, "points outside"),
        ("outputs", lambda array: array + 1, "points outside"),
    ],
)
def test_damaged_arrays_are_refused(forest, name, damage, message):
    tensors = forest.tensors()
    with pytest.raises(InputError, match=message):
        Forest.from_tensors(tensors | {name: damage(tensors[name])}, "", COLUMNS, CLASSES)
