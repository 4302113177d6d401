from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from danetune.metrics import find_metric
from danetune.tables.dataset import GROUP
from danetune.worker.importance import measure_importance
from support.tables import make_fold

MSE = find_metric("mse")


class Linear:
    """A model with known weights, which counts the rows that it is asked for."""

    def __init__(self, weights, read, classes=False):
        self.weights, self.classes, self.asked = weights, classes, 0
        self.encoder = SimpleNamespace(columns=set(read))

    def __call__(self, rows):
        self.asked += len(rows)
        value = sum(weight * rows[name].to_numpy() for name, weight in self.weights.items())
        return expit(np.stack([-value, value], axis=1)) if self.classes else value


def normal_columns(width, rows):
    return {f"c{n}": c for n, c in enumerate(np.random.default_rng(1).normal(size=(width, rows)))}


def test_a_column_costs_twice_the_variance_that_it_explains(tmp_path):
    columns = normal_columns(4, 15_000)
    fold = make_fold(tmp_path, columns, 2 * columns["c1"] + columns["c2"], "regression")
    model = Linear({"c1": 2, "c2": 1}, read=["c0", "c1", "c2"])
    importance = measure_importance(model, fold, MSE, 20_000)
    assert list(importance.losses) == ["c1", "c2", "c0"]
    assert list(importance.losses.values()) == pytest.approx([8, 2, 0], rel=0.1)
    assert (importance.columns, importance.rows, importance.shuffles) == (3, 2000, 3)
    assert model.asked <= 20_000


@pytest.mark.parametrize("predictions", [4096, 20_000])
def test_screening_finds_the_important_columns_among_1600_within_budget(tmp_path, predictions):
    columns, weights = normal_columns(1600, 1500), {"c7": 3, "c800": 2, "c1599": 1.5}
    label = sum(weight * columns[name] for name, weight in weights.items())
    model = Linear(weights, read=columns)
    fold = make_fold(tmp_path, columns, label, "regression")
    importance = measure_importance(model, fold, MSE, predictions)
    assert list(importance.losses)[:3] == list(weights)
    assert len(importance.losses) < importance.columns == 1600
    assert model.asked <= predictions


def test_a_rare_class_is_sampled_whole_and_weighted_back(tmp_path):
    columns = normal_columns(2, 50_000)
    model = Linear({"c0": 1}, read=columns, classes=True)
    fold = make_fold(tmp_path, columns, columns["c0"] > 2.7)
    importance = measure_importance(model, fold, find_metric("auc"), 750)
    assert importance.rows == 250
    assert importance.losses == pytest.approx({"c0": 0.5, "c1": 0}, abs=0.12)


def test_a_ranking_is_scored_on_whole_groups(tmp_path):
    columns = normal_columns(2, 30_000)
    roles = {GROUP: np.arange(30_000) // 50}
    fold = make_fold(tmp_path, columns, 3 * (columns["c0"] > 1), "regression", roles=roles)
    importance = measure_importance(Linear({"c0": 1}, columns), fold, find_metric("ndcg@1"), 750)
    # Alone in its group, a row would be ranked first whatever was predicted.
    assert importance.losses["c0"] > 0.5


def test_rows_of_one_class_give_none(tmp_path):
    columns = normal_columns(2, 100)
    fold = make_fold(tmp_path, columns, np.arange(100) % 5 == 0)
    model = Linear({"c0": 1}, read=columns, classes=True)
    assert measure_importance(model, fold, find_metric("auc"), 4096) is None
