"""gcForest against its paper's description of the cascade."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import FitJob
from danetune.families.gcforest.cascade import Cascade
from danetune.families.gcforest.level import Level
from danetune.families.gcforest.params import GCForestParams
from danetune.families.gcforest.rows import Rows, split_rows
from danetune.metrics import find_metric
from danetune.tables.dataset import GROUP
from danetune.tables.target import Target
from support.fits import even_steps, run_fit, valid_rows
from support.tables import make_fold, mixed_columns, mixed_fold

FAMILY = find_family("gcforest")
TARGET = Target(name="label", task="binary", classes=(0, 1), positive=1)
FOLDS = [slice(0, 200), slice(200, 400), slice(400, 600)]
X = np.random.default_rng(0).normal(size=(600, 9)).astype(np.float32)


def grown_level(labels, rounds):
    """Its validation rows are its training rows."""
    level = Level(GCForestParams(), TARGET, Rows(X, labels.astype(int), np.ones(600), FOLDS), X)
    with ThreadPoolExecutor(1) as pool:
        for seed in range(rounds):
            level.add(level.grow(np.random.default_rng(seed), pool), pool)
    return level


def mean_answer(trees, x, outputs=2):
    sums = np.zeros((len(x), outputs))
    for tree in trees:
        tree.add_to(sums, x)
    return sums / len(trees)


def test_the_next_level_gets_the_features_and_class_vectors_from_trees_that_never_saw_the_row():
    labels = np.random.default_rng(1).integers(2, size=600)
    level = grown_level(labels, rounds=4)
    vectors = [
        np.vstack([mean_answer(trees[place::3], X[fold]) for place, fold in enumerate(FOLDS)])
        for trees in level.trees
    ]
    np.testing.assert_allclose(level.next_level(9).rows.x, np.hstack([X, *vectors]), atol=1e-6)
    # The labels are noise, so only a tree that saw a row can know its label.
    assert (np.argmax(vectors, 2) == labels).mean() < 0.56
    assert (level.valid_vectors.argmax(2) == labels).mean() > 0.85


def test_a_random_forest_picks_among_root_d_features_and_a_completely_random_one_draws_one():
    forests = grown_level(X[:, 0] > 0, rounds=60).trees
    shares = [np.mean([tree.features[0] == 0 for tree in trees]) for trees in forests]
    assert shares == pytest.approx([3 / 9, 1 / 9], abs=0.08)
    assert all((tree.entries == 1).all() for trees in forests for tree in trees)


def test_each_level_reads_the_one_before_and_the_last_levels_mean_is_the_answer(tmp_path):
    fold = mixed_fold(tmp_path, "multiclass")
    outcome = run_fit(FAMILY, fold, {"levels": 3, "forests": 4}, steps=even_steps(6, 3), keep=True)
    cascade = Cascade.load(outcome.checkpoints[-1], fold.info.target, 1)
    assert [list(map(len, level)) for level in cascade.levels] == [[6] * 4] * 3
    x, vectors = cascade.encoder(valid_rows(fold)), []
    for level in cascade.levels:
        inputs = np.hstack([x, *vectors], dtype=np.float32)
        vectors = [mean_answer(list(forest), inputs, 3) for forest in level]
    expected = (24 * np.mean(vectors, axis=0) + 1 / 3) / 25
    np.testing.assert_allclose(cascade(valid_rows(fold)), expected)


def test_it_stops_at_the_first_level_that_gains_nothing_and_drops_it(tmp_path):
    x = np.tile([-1.0, 1.0], 300)
    outcome = run_fit(FAMILY, make_fold(tmp_path, {"x": x}, x > 0), {"levels": 9, "trees": 2})
    assert outcome.taken == ((2, 1 / 9), (4, 1.0))
    assert outcome.fitted.facts["levels"] == len(outcome.predictor().levels) == 1


def test_the_trees_stay_near_their_bound_in_size(tmp_path):
    params = {"trees": 500, "min_split": 2, "megabytes": 0.2}
    checkpoint = run_fit(FAMILY, mixed_fold(tmp_path), params, keep=True).checkpoints[-1]
    assert 0.05e6 < sum(map(len, checkpoint.values())) < 0.25e6


def test_a_groups_rows_share_a_fold(tmp_path):
    groups, (_, label) = np.arange(600) // 20, mixed_columns()
    fold, params = make_fold(tmp_path, {"g": groups}, label, roles={GROUP: groups}), FAMILY.params()
    rows = split_rows(FitJob({}, fold, find_metric("auc")), params, fold.encoded(params.encoding))
    assert [len(np.unique(rows.x[part])) for part in rows.folds] == [10, 10, 10]
    assert len(np.unique(rows.x)) == 30


def test_a_cascade_with_an_empty_level_is_refused(tmp_path):
    fold = mixed_fold(tmp_path)
    files = Cascade(fold.encoded(GCForestParams().encoding).encoder, TARGET, [[]]).files()
    with pytest.raises(InputError, match="a level with no forest"):
        FAMILY.load(files, TARGET, 1)
