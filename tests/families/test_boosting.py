"""What the three boosters do beyond the contract."""

import subprocess
import sys

import numpy as np
import pytest

from danetune.families import find_family
from danetune.families.boosting import rows as booster_rows
from danetune.families.boosting.layout import to_library_matrix
from danetune.families.boosting.params import BoosterParams
from danetune.families.boosting.predictor import ENCODER_FILE
from danetune.families.contract import RUNGS, DivergedError
from danetune.features.encoding import Encoding
from danetune.tables.dataset import FOLD, TRAIN
from support.fits import even_steps, run_fit, valid_rows
from support.tables import make_fold, mixed_columns, mixed_fold, typed

CODED = pytest.mark.parametrize("name", ["xgboost", "lightgbm"])


@pytest.fixture(params=["xgboost", "lightgbm", "catboost"])
def family(request):
    return find_family(request.param)


def test_the_plan_follows_the_rate_unless_rounds_are_set():
    assert BoosterParams(learning_rate=0.1).planned == 1000
    assert BoosterParams(learning_rate=0.01).planned == 10_000
    assert BoosterParams(learning_rate=0.01, rounds=2048).planned == 2048


@pytest.mark.parametrize(
    ("given", "factor", "rate", "rounds"),
    [
        ({"learning_rate": 0.1}, 2, 0.05, None),
        ({"learning_rate": 0.1, "rounds": 100}, 0.5, 0.2, 50),
        ({"learning_rate": 0.1}, 0.1, 0.35, None),
        ({"learning_rate": 0.02, "rounds": 100}, 8, 0.01, 200),
        ({"learning_rate": 0.8}, 0.5, 0.8, None),
    ],
)
def test_scale_budget_moves_the_rate_within_bounds(family, given, factor, rate, rounds):
    scale_budget = family.scale_budget(given, factor)
    assert (scale_budget["learning_rate"], scale_budget.get("rounds")) == (
        pytest.approx(rate),
        rounds,
    )


def test_steps_fall_on_the_rungs_and_end_at_the_rounds_set(family, tmp_path):
    outcome = run_fit(family, mixed_fold(tmp_path), {"rounds": 27, "learning_rate": 0.01})
    progress = dict(outcome.taken)
    assert [progress[3], progress[9], progress[27]] == pytest.approx([*RUNGS, 1])
    assert max(progress) == 27


def test_an_overfitting_fit_stops_and_saves_its_best_round(family, tmp_path):
    columns, label = mixed_columns()
    noisy = np.where(np.random.default_rng(1).random(len(label)) < 0.3, 1 - label, label)
    fold, params = make_fold(tmp_path, columns, noisy), {"learning_rate": 0.3}
    outcome = run_fit(family, fold, params, metric="log_loss")
    last, best = outcome.steps[-1], outcome.fitted.facts["best_work"]
    assert (last.progress, last.shortened) == (1, False)
    assert best + 20 <= last.work < 150
    assert outcome.loaded_score() == pytest.approx(outcome.score)
    assert outcome.score < last.score
    shorter = run_fit(family, fold, params, metric="log_loss", steps=((best, 1.0),))
    assert shorter.steps[-1].score == pytest.approx(outcome.score)


@CODED
@pytest.mark.parametrize("categories", ["native", "one_hot", "statistics"])
def test_each_category_encoding_learns_loads_and_resumes(name, categories, tmp_path):
    shop = np.random.default_rng(0).integers(12, size=900)
    fold = make_fold(tmp_path, {"shop": shop.astype(str)}, shop % 3, "multiclass")
    family, params = find_family(name), {"categories": categories, "learning_rate": 0.15}
    outcome = run_fit(family, fold, params, steps=even_steps(40), keep=True)
    assert outcome.loaded_score() == pytest.approx(outcome.score)
    assert outcome.score < 0.2
    resumed = run_fit(family, fold, params, steps=outcome.taken, checkpoint=outcome.checkpoints[0])
    assert resumed.loaded_score() == pytest.approx(resumed.score)
    assert resumed.score == pytest.approx(outcome.score, abs=0.02)


@CODED
def test_sparse_flags_keep_a_zero_distinct_from_a_blank(name, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 0, 1, np.nan], 600)
    fold = make_fold(tmp_path, {"x": x, "kind": rng.choice(["a", "b", "c"], 600)}, np.isnan(x))
    outcome = run_fit(
        find_family(name), fold, {"categories": "one_hot"}, metric="log_loss", steps=even_steps(90)
    )
    zero, blank = outcome.predictor()(typed({"x": [0, np.nan], "kind": ["a", "a"]}))[:, 1]
    assert zero < 0.1 < 0.9 < blank


def test_a_derived_ratio_is_found_saved_and_blank_where_it_is_infinite(family, tmp_path):
    rng = np.random.default_rng(0)
    above, below, noise = np.exp(rng.normal(0, 2, (3, 900)))
    columns = {"noise": noise, "above": above, "below": below, "kind": rng.choice(["a", "b"], 900)}
    fold = make_fold(tmp_path, columns, np.sin(2 * np.log(above / below)), "regression")
    plain, derived = (
        run_fit(family, fold, {"derived": count}, steps=even_steps(60)) for count in (0, 1)
    )
    (formula,) = derived.predictor().derived.formulas
    assert (formula.left, formula.operation, formula.right) == (1, "/", 2)
    assert derived.loaded_score() == pytest.approx(derived.score)
    assert derived.score < 0.7 * plain.score
    row = {"noise": [1], "above": [1], "below": [0], "kind": ["a"]}
    assert np.isnan(formula(derived.predictor().encoder(typed(row)), {}))
    assert np.isfinite(derived.predictor()(typed(row)))


@CODED
def test_statistics_of_pairs_show_what_no_category_does_alone(name, tmp_path):
    rng = np.random.default_rng(0)
    left, right = rng.integers(10, size=(2, 1500))
    columns = {"left": left.astype(str), "right": right.astype(str)}
    fold, params = make_fold(tmp_path, columns, (left + right) % 2), {"categories": "statistics"}
    alone, paired = (
        run_fit(find_family(name), fold, params | {"pairs": pairs}, steps=even_steps(4))
        for pairs in (0, 1)
    )
    assert alone.score < 0.9 < 0.98 < paired.score


def test_only_numbers_and_the_flags_that_are_on_are_stored():
    matrix = np.array([[0, 2, np.nan], [5, 0, 0]], np.float32)
    flags = to_library_matrix(matrix, np.array([0, 3, 0]), one_hot=True)
    np.testing.assert_array_equal(flags.toarray(), [[0, 0, 0, 1, np.nan], [5, 1, 0, 0, 0]])
    assert flags.nnz == matrix.size


def test_a_sample_is_seeded_and_drawn_from_every_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(booster_rows, "MAX_CELLS", 400)
    monkeypatch.setattr(booster_rows, "_PIECE_CELLS", 90)
    x = np.arange(1000)
    fold = make_fold(tmp_path, {"x": x}, x % 2)
    encoded = fold.encoded(Encoding())
    first, same, other = (booster_rows.load_rows(encoded, fold.info.target, s) for s in (0, 0, 1))
    assert len(np.unique(first.train)) == 100
    assert np.histogram(first.train, 4, (0, 1000))[0].min() > 15
    np.testing.assert_array_equal(first.labels, first.train[:, 0] % 2)
    assert np.array_equal(first.train, same.train)
    assert not np.array_equal(first.train, other.train)


def test_a_fit_on_a_sample_has_a_note(family, tmp_path, monkeypatch):
    monkeypatch.setattr(booster_rows, "MAX_CELLS", 800)
    x = np.arange(600)
    outcome = run_fit(family, make_fold(tmp_path, {"x": x}, x > 300), steps=even_steps(4))
    assert outcome.fitted.facts["notes"] == ["Trained on a sample of 200 of the 360 rows."]
    assert outcome.score > 0.85


def test_a_score_that_is_not_finite_is_a_divergence(family, tmp_path):
    columns, label = mixed_columns()
    one_class = np.where((label == 1) & (columns["noise"] > 0), 0, TRAIN).astype(np.int8)
    with pytest.raises(DivergedError, match="auc is nan"):
        run_fit(family, make_fold(tmp_path, columns, label, roles={FOLD: one_class}))


def test_lightgbm_ends_when_it_finds_no_split(tmp_path):
    outcome = run_fit(find_family("lightgbm"), mixed_fold(tmp_path), {"min_data_in_leaf": 1000})
    assert (outcome.score, outcome.fitted.facts["best_work"]) == (0.5, 1)
    assert outcome.loaded_score() == 0.5


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_no_rows_give_no_predictions(family, task, tmp_path):
    fold = mixed_fold(tmp_path, task)
    predictor, rows = run_fit(family, fold, steps=even_steps(2)).predictor(), valid_rows(fold)
    assert predictor(rows.slice(0, 0)).shape == predictor(rows)[:0].shape


_PREDICT = """
import sys
from pathlib import Path
import pyarrow as pa
from danetune.families import find_family
from danetune.tables.target import Target

for folder in Path(sys.argv[1]).iterdir():
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    predictor = find_family(folder.name).load(files, Target(name="y", task="regression"), 1)
    predictor(pa.table({"x": [1.0]}))
print(*sys.modules)
"""


def test_predicting_imports_neither_ray_nor_torch(tmp_path):
    x = np.arange(100)
    fold = make_fold(tmp_path, {"x": x}, x, "regression")
    models = {"xgboost": "model.ubj", "lightgbm": "model.txt", "catboost": "model.cbm"}
    for name, model in models.items():
        files = run_fit(find_family(name), fold, steps=even_steps(2)).fitted.files
        assert set(files) == {model, ENCODER_FILE}
        (folder := tmp_path / "models" / name).mkdir(parents=True)
        for file, content in files.items():
            (folder / file).write_bytes(content)
    command = [sys.executable, "-c", _PREDICT, tmp_path / "models"]
    imported = set(subprocess.check_output(command, text=True).split())
    assert imported & {"ray", "torch", *models} == set(models)
