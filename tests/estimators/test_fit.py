"""What the estimators learn from, and what they give."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError

import danetune
from danetune import DANetClassifier, DANetRegressor, InputError
from danetune.bundles.onnx_file import run
from danetune.families import find_family
from danetune.families.contract import Family
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.settings import TableSettings
from danetune.tables.prepare import prepare
from support.fits import run_fit, valid_rows
from support.manual import run_python
from support.searches import without_ray
from support.tables import mixed_columns

classifier = partial(DANetClassifier, depth=2, width=2, epochs=10, random_state=0)
regressor = partial(DANetRegressor, depth=2, width=2, epochs=10, random_state=0)


def mixed(task="binary", rows=500, seed=0):
    columns, label = mixed_columns(rows, task, seed)
    if task != "regression":
        label = np.array(["low", "mid", "top"])[label]
    return pd.DataFrame(columns), pd.Series(label, name="level")


def kinds(model, folder):
    model.save(folder)
    return {c["name"]: c["kind"] for c in manifest(folder)["features"]["columns"]}


def manifest(folder):
    return pd.read_json(folder / "manifest.json", typ="series").to_dict()


@pytest.fixture(scope="module")
def fitted():
    x, y = mixed("multiclass", 1000)
    return classifier().fit(x.assign(same=7), y)


def test_it_learns_from_categories_and_blanks_and_credits_the_right_columns(fitted):
    x, y = mixed("multiclass", seed=1)
    assert fitted.score(x.assign(same=7), y) > 0.75
    shares = pd.Series(fitted.feature_importances_, fitted.feature_names_in_)
    assert shares.sum() == pytest.approx(1)
    assert shares.idxmax() == "x"
    assert shares["same"] == 0
    assert shares["noise"] < shares[["y", "colour", "shop"]].min() / 2


def test_the_saved_bundle_and_its_graph_predict_as_the_estimator_does(fitted, tmp_path):
    x = mixed(seed=1)[0].assign(same=7.0)
    fitted.save(tmp_path)
    fitted.save(tmp_path)
    model = danetune.load(tmp_path)
    np.testing.assert_array_equal(model.predict_proba(x[x.columns[::-1]]), fitted.predict_proba(x))
    assert manifest(tmp_path)["target"]["name"] == "level"
    effects, _ = model.explain(x[:3])
    assert effects["x"].all()
    inputs = {name: x[[name]].to_numpy() for name in x}
    chosen, probabilities = run((tmp_path / "model.onnx").read_bytes(), inputs)
    np.testing.assert_allclose(probabilities, fitted.predict_proba(x), atol=1e-4)
    assert list(chosen) == list(model.predict(x)) == list(fitted.predict(x))


def test_saving_leaves_a_folder_of_other_files_alone(fitted, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds notes\.txt"):
        fitted.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_it_is_the_fit_of_a_trial_with_the_same_seed(tmp_path):
    x, y = mixed("regression")
    model = regressor(random_state=3).fit(x, y)
    dataset = prepare(TableSettings(table=x.assign(level=y), target="level", holdout=0), seed=3)
    fold = Fold(dataset.info, dataset.shards, Cache(tmp_path))
    trial = run_fit(find_family("danet"), fold, model.params_, seed=3)
    valid = x.iloc[valid_rows(fold)[" row"].to_numpy()]
    np.testing.assert_allclose(model.predict(valid), trial.fitted.valid, rtol=1e-5)


def test_with_no_validation_all_rows_train_to_the_last_epoch(monkeypatch):
    trained, fit = [], Family.fit_to_end
    monkeypatch.setattr(Family, "fit_to_end", lambda own, job: trained.append(job) or fit(own, job))
    x, y = mixed("regression", 200)
    noise = np.random.default_rng(0).permutation(y)
    assert regressor(epochs=30).fit(x, noise).best_epoch_ < 30
    assert regressor(epochs=30, validation_fraction=0).fit(x, noise).best_epoch_ == 30
    assert [job.fold.info.train_rows for job in trained] == [160, 200]
    assert [job.keeps_last for job in trained] == [False, True]


def test_weights_move_the_probabilities_and_a_row_of_no_weight_is_left_out():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 2)), np.arange(400) % 2
    heavy = classifier().fit(x, y, sample_weight=1 + 8 * y)
    assert heavy.predict_proba(x)[:, 1].mean() == pytest.approx(0.9, abs=0.07)
    some = classifier().fit(x, y, sample_weight=np.arange(400) < 100)
    np.testing.assert_array_equal(
        some.predict_proba(x), classifier().fit(x[:100], y[:100]).predict_proba(x)
    )


@pytest.mark.parametrize("placeholder", [-9999, np.nan])
@pytest.mark.parametrize("make", [classifier, regressor])
def test_rows_of_no_weight_add_no_class_and_change_no_type(make, placeholder):
    x = np.random.default_rng(0).normal(size=(120, 2)).astype(object)
    y, kept = (x[:, 0] > 0).astype(float), np.arange(120) % 4 > 0
    x[~kept, 1], y[~kept] = "void", placeholder
    x = x.astype(str)
    some, wanted = make(epochs=1).fit(x, y, kept), make(epochs=1).fit(x[kept], y[kept])
    np.testing.assert_array_equal(some.predict(x[kept]), wanted.predict(x[kept]))
    assert list(getattr(some, "classes_", [0, 1])) == [0, 1]


def test_wild_targets_and_card_numbers_are_left_out():
    x, y = mixed("regression")
    x["card"] = np.resize([4111111111111111, 5555555555554444, 378282246310005], len(x))
    with pytest.warns(UserWarning, match="Left out") as caught:
        model = regressor().fit(x, y.mask(y.index == 6, 1e9))
    assert "'card' (card numbers)" in str(caught[0].message)
    assert "row 7 " in str(caught[1].message)
    assert model.score(x, y) > 0.5
    whole = regressor(epochs=1, keep_outliers=True).fit(x[["x"]], y.mask(y.index < 4, 1e9))
    assert whole.score(x[["x"]], y) < 0


def test_no_validation_row_has_a_copy_in_training(monkeypatch):
    folds, fit = [], Family.fit_to_end
    monkeypatch.setattr(
        Family, "fit_to_end", lambda own, job: folds.append(job.fold) or fit(own, job)
    )
    x, y = mixed(rows=150)
    classifier(epochs=1).fit(pd.concat([x] * 3), pd.concat([y] * 3))
    trained, validated = (set(shard()["x"].to_pylist()) for shard in folds[0].shards)
    assert (len(trained), len(validated)) == (120, 30)


@pytest.mark.parametrize(
    "classes",
    [[False, True], [-1, 1], ["", "NA", " a", "a"], np.array(["2020", "2021"], "datetime64[D]")],
    ids=str,
)
def test_classes_come_back_as_they_were_given(classes, tmp_path):
    codes = np.arange(200) % len(classes)
    x, y = codes[:, None], np.array(classes)[codes]
    model = classifier().fit(x, y)
    assert model.predict(x).dtype == y.dtype
    np.testing.assert_array_equal(model.predict(x), y)
    model.save(tmp_path)
    found = danetune.load(tmp_path).predict(pd.DataFrame({"column_1": codes}))
    assert list(map(str, found)) == list(map(str, y))


@pytest.mark.parametrize("chosen", [["code"], "code", [1], [-4], np.arange(5) == 1], ids=str)
def test_each_column_of_a_frame_has_its_kind(chosen, tmp_path):
    count = np.arange(60)
    x = pd.DataFrame(
        {
            "id": count,
            "code": count % 3,
            "typed": pd.Categorical(count % 4),
            "flag": pd.array([True, False, None] * 20),
            "when": pd.date_range("2026-01-01", periods=60),
        }
    ).rename_axis("row")
    model = regressor(epochs=1, categorical_features=chosen).fit(x, count)
    wanted = ["number", "category", "category", "boolean", "date"]
    assert kinds(model, tmp_path) == dict(zip(x, wanted, strict=True))


def test_arrays_lists_and_arrow_tables_give_the_model_of_the_frame():
    x, y = mixed(rows=300)
    wanted = classifier(epochs=2).fit(x, y).predict_proba(x)
    for other in (x.to_numpy(), x.to_numpy().tolist(), pa.table(x)):
        found = classifier(epochs=2).fit(other, list(y)).predict_proba(other)
        np.testing.assert_array_equal(found, wanted)


def test_what_cannot_be_used_is_a_warning():
    x, y = mixed(rows=100)
    x = x.assign(key=[f"k{n}" for n in range(100)])
    with pytest.warns(UserWarning, match=r"Left out 'key' \(an id"):
        model = classifier(epochs=1).fit(x, y)
    assert model.feature_importances_[-1] == 0
    with pytest.warns(
        UserWarning, match="100 cells held a level that was unseen or rare in training"
    ):
        assert np.isfinite(model.predict_proba(x.assign(shop="new"))).all()


def test_the_preset_gives_what_is_not_set():
    x, y = mixed(rows=60)
    used = DANetClassifier(preset="paper", epochs=1, params={"hidden": 8}).fit(x, y).params_
    assert (used["depth"], used["optimizer"], used["hidden"]) == (20, "qhadam", 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 3}, "depth cannot be 3"),
        ({"params": {"learnig_rate": 1}}, "Did you mean 'learning_rate'"),
        ({"params": {"depth": 4}}, "depth is given both"),
        ({"params": ["depth"]}, "params cannot be"),
        ({"preset": "best"}, "preset cannot be 'best'"),
        ({"device": "gpu"}, "give cpu, cuda or cuda:N"),
        ({"n_jobs": 0}, "n_jobs cannot be 0"),
        ({"random_state": -1}, "random_state cannot be -1"),
        ({"validation_fraction": 1}, "validation_fraction cannot be 1"),
        ({"categorical_features": ["shpo"]}, "Did you mean 'shop'"),
        ({"categorical_features": [5]}, "some of the 5 columns"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(InputError, match=message):
        classifier(**options).fit(*mixed(rows=40))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1], [2], [3]], ["a", None, "b"], "y has 1 blank"),
        ([[1], [2], [3]], ["a", "b"], "X has 3 rows, but y"),
        ([[1], [2]], ["a", "b"], "too few with validation_fraction=0.2"),
        ([[1]] * 6, ["a", "b"] * 3, "No column of X varies"),
        ([["a"]] * 6, ["a", "b"] * 3, "no column to learn from"),
    ],
)
def test_bad_rows_are_named_and_leave_no_model(x, y, message):
    model = classifier(epochs=1).fit(np.arange(10)[:, None], ["c", "d"] * 5)
    with pytest.raises(InputError, match=message):
        model.fit(x, y)
    with pytest.raises(NotFittedError):
        model.predict(x)


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_ray():
        names = run_python("docs/guides/estimators.md")
    assert min(names["scores"]) > 0.8
    assert names["ranges"].shape == (442, 2)
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.9
    assert names["search"].best_score_ > 0.3
    assert (tmp_path / "wine-model" / "model.onnx").exists()
