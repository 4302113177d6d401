"""A model that ships stores no rare level, no statistic of one, and no row's own number."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from danetune.bundles.onnx_file import serialise
from danetune.families import all_families, find_family
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs
from danetune.features.rare import lower_rare_values
from support.fits import even_steps, run_fit
from support.stored import counter_rows, thresholds
from support.tables import make_fold, mixed_columns, typed

SHIPPED = [name for name, family in all_families().items() if not family.holds_training_rows]
TRAINS = np.flatnonzero(np.arange(600) % 5 < 3)
# By column, in one or two training rows each.
RARE = {"shop": ["rare once", "rare twice", "rare twice"], "customer": ["90417263", "90417263"]}
VARIANTS = [
    *((name, {}) for name in SHIPPED),
    ("danet", {"embedding": 2, "min_count": 1}),
    ("lightgbm", {"categories": "statistics", "pairs": 4}),
    ("xgboost", {"categories": "native", "min_count": 1}),
]


def planted(task="binary"):
    columns, label = mixed_columns(task=task)
    columns["customer"] = (10_000_000 + np.arange(600) % 31).astype(str)
    for name, levels in RARE.items():
        columns[name][TRAINS[: len(levels)]] = levels
    # A validation row and a test row, which do not count.
    columns["shop"][[3, 4]] = "rare twice"
    return columns, label


def fitted(name, fold, params=None):
    return run_fit(find_family(name), fold, params, steps=even_steps(8, 1))


def all_bytes(outcome):
    files = list(outcome.fitted.files.values())
    if outcome.family.graph:
        graph = Graph()
        y = outcome.family.graph(
            outcome.fitted.files, Inputs(graph, outcome.job.fold.info.features)
        )
        files.append(serialise(graph, {"y": (y, (2,))}))
    return files


@pytest.mark.parametrize(("name", "params"), VARIANTS, ids=str)
def test_a_rare_level_is_in_no_file_and_scores_as_an_unseen_one(name, params, tmp_path):
    columns, label = planted()
    outcome = fitted(name, make_fold(tmp_path, columns, label), params)
    for level in {*RARE["shop"], *RARE["customer"]}:
        assert not any(level.encode() in content for content in all_bytes(outcome))
    rows = {column: values[TRAINS[:2]] for column, values in columns.items()}
    unseen = rows | {"shop": ["new", "new"], "customer": ["1", "1"]}
    predictor = outcome.predictor()
    np.testing.assert_array_equal(predictor(typed(rows)), predictor(typed(unseen)))

    # Nor does any array depend on which rare level a row has, as a hash or a statistic would.
    columns["shop"][TRAINS[:3]] = ["other", "other", "another"]
    columns["customer"][TRAINS[:2]] = ["7", "8"]
    assert outcome.same_as(fitted(name, make_fold(tmp_path, columns, label), params))


@pytest.mark.parametrize("name", ["danet", "catboost", "crosses"])
def test_rare_levels_are_stored_on_request(name, tmp_path):
    fold = replace(make_fold(tmp_path, *planted()), keep_rare_levels=True)
    assert any(b"rare twice" in content for content in all_bytes(fitted(name, fold)))


def test_catboost_counts_the_labels_of_no_level_that_is_alone_in_the_pool(tmp_path):
    shop = np.arange(600) % 7
    levels = np.where(np.arange(600) == 0, "rare", shop.astype(str))
    fold = make_fold(tmp_path, {"shop": levels}, shop % 2)
    outcome = fitted("catboost", fold, {"one_hot_max_size": 2})
    assert counter_rows(outcome.fitted.files["model.cbm"]).min() >= 3


@pytest.mark.parametrize("keep", [False, True])
def test_catboost_learns_a_pair_and_counts_rare_combinations_only_on_request(keep, tmp_path):
    """Every level is common, but most combinations with `c` are rare."""
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(levels, size=2000) for levels in (8, 8, 60))
    columns = {"a": a.astype(str), "b": b.astype(str), "c": c.astype(str)}
    fold = replace(make_fold(tmp_path, columns, (a + b + (c == 0)) % 2), keep_rare_levels=keep)
    params = {"one_hot_max_size": 2, "max_ctr_complexity": 4}
    outcome = run_fit(find_family("catboost"), fold, params, steps=even_steps(80, 1))
    assert (counter_rows(outcome.fitted.files["model.cbm"]) < 3).any() == keep
    assert outcome.loaded_score() > 0.95


def test_crosses_has_no_weight_for_a_rare_combination(tmp_path):
    codes = np.random.default_rng(0).integers(7, size=(3, 900))
    columns = dict(zip("abc", codes.astype(str), strict=True))
    fold = make_fold(tmp_path, columns, codes.sum(axis=0) % 2)
    model = run_fit(find_family("crosses"), fold, metric="log_loss").predictor()
    rows = np.hstack([model.discretiser(model.encoder(piece)) for piece in fold.train_rows()])
    assert max(len(term.columns) for term in model.terms) == 3
    for term in model.terms:
        assert (
            np.bincount(term.cell_indices(rows, model.discretiser.sizes))[: len(term.keys)].min()
            >= 3
        )


def stored_numbers(name, content):
    """Every float in a file, as float32."""
    if name.endswith(".safetensors"):
        arrays = safetensors.numpy.load(content)
        floats = [
            a.ravel() for key, a in arrays.items() if a.dtype.kind == "f" and "knots" not in key
        ]
        return np.concatenate([[], *floats]).astype(np.float32)
    return thresholds(name, content)


@pytest.mark.parametrize("name", SHIPPED)
def test_no_threshold_edge_or_centre_is_a_rows_own_number(name, tmp_path):
    x = np.random.default_rng(0).uniform(5000, 6000, 600)
    outcome = fitted(name, make_fold(tmp_path, {"x": x}, x // 200 % 2))
    stored = np.concatenate([stored_numbers(*file) for file in outcome.fitted.files.items()])
    assert len(stored)
    assert not np.isin(np.sort(x[TRAINS])[1:-1].astype(np.float32), stored).any()


@pytest.mark.parametrize("keep", [False, True])
def test_a_leaf_of_gcforest_holds_a_rows_label_only_on_request(keep, tmp_path):
    fold = replace(make_fold(tmp_path, *planted("regression"), "regression"), keep_rare_levels=keep)
    outcome = fitted("gcforest", fold, {"min_split": 2})
    labels = fold.encoded(outcome.family.params().encoding).train[:, -2]
    leaves = np.concatenate([forest.values for forest in outcome.predictor().levels[0]])
    assert np.isin(labels, leaves).any() == keep


def test_only_rare_numbers_inside_the_range_move():
    column = np.array([8, 0, 4, 4, 4, np.nan, 2, 6, 6], np.float32)
    np.testing.assert_array_equal(lower_rare_values(column, 3), [8, 0, 4, 4, 4, np.nan, 1, 5, 5])
    neighbours = np.array([2**24, 2**24 + 2, 2**24 + 4], np.float32)
    np.testing.assert_array_equal(lower_rare_values(neighbours, 3), neighbours)
