"""Pairs of categories: their codes, and which are chosen."""

import numpy as np
import pyarrow as pa
import pytest

from danetune.features.pairs import choose_pairs
from danetune.features.primitives import Cross
from danetune.tables.dataset import GROUP, LABEL, ROW

CODES = np.random.default_rng(0).integers(1, 9, (2000, 5))
ODD = CODES.T % 2


def chosen(labels, most=8, classes=0, codes=CODES, **roles):
    rows = pa.table({ROW: np.arange(len(codes)), LABEL: labels * 1.0} | roles)
    return choose_pairs(rows, codes, classes, most).tolist()


def test_each_known_combination_has_its_own_code_and_any_other_has_zero():
    seen = np.array([[1, 1, 1], [1, 2, 1], [2, 1, 3]])
    cross = Cross.of(seen, [2], np.array([[0, 1], [1, 2]]))
    assert cross(seen).tolist() == [[1, 1, 1], [1, 2, 3], [3, 3, 2]]
    assert cross(np.array([[2, 2, 3], [0, 1, 1]])).tolist() == [[3, 0, 0], [1, 0, 1]]


def test_a_pair_whose_combinations_are_all_rare_is_dropped():
    seen = np.array([[1, 1, 1], [2, 1, 1], [3, 1, 1], [4, 1, 2]])
    cross = Cross.of(seen, [], np.array([[0, 1], [1, 2]]), min_rows=3)
    assert (cross.pairs.tolist(), cross(seen).tolist()) == ([[1, 2]], [[1], [1], [1], [0]])
    rows = pa.table({ROW: np.arange(4), LABEL: np.arange(4.0)})
    assert choose_pairs(rows, seen[:, :2], 0, 1, min_rows=3).shape == (0, 2)


@pytest.mark.parametrize("classes", [0, 4])
def test_interacting_pairs_come_first_and_their_number_is_bounded(classes):
    labels = 2 * (ODD[1] ^ ODD[3]) + (ODD[0] ^ ODD[4])
    assert sorted(chosen(labels, 2, classes)) == [[0, 4], [1, 3]]
    assert len(chosen(labels, 1, classes)) == 1


def test_no_pair_is_chosen_where_the_effects_only_add():
    assert chosen(ODD[0] + ODD[1] + np.random.default_rng(1).normal(size=2000)) == []


def test_no_pair_is_chosen_for_identifying_a_group():
    codes = np.random.default_rng(0).integers(1, 30, (200, 2)).repeat(10, axis=0)
    labels = np.random.default_rng(1).normal(size=200).repeat(10)
    assert chosen(labels, codes=codes) == [[0, 1]]
    assert chosen(labels, codes=codes, **{GROUP: np.arange(2000) // 10}) == []
