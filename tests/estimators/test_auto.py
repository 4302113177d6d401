"""The search as an estimator. One test starts Ray. In the others, a search is one small fit."""

import pickle
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import danetune
from danetune import AutoClassifier, AutoRegressor, InputError
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.commands import run
from support.searches import without_ray
from support.tables import mixed_columns

ESTIMATORS = [AutoClassifier(), AutoRegressor()]
WAIVED = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Repeated rows are split differently from weighted ones, so the models are only alike."
    )
}


@pytest.fixture(autouse=True)
def searches():
    # An estimator with no `random_state` draws its seed from here.
    np.random.seed(0)
    with without_ray() as searches:
        yield searches


def mixed(task="binary", rows=300):
    """With two shops, so that neither is rare."""
    columns, label = mixed_columns(rows, task)
    shops = [("even", "odd")[int(shop[1:]) % 2] for shop in columns["shop"]]
    return pd.DataFrame(columns | {"shop": shops}), label


def numbers(rows=240):
    return np.random.default_rng(0).normal(size=(rows, 2))


def table_of(estimator):
    return Journal(Folder.at(estimator.run_path_)).table


# The checks' tiny tables have rare classes, copies and leaks.
@pytest.mark.filterwarnings("ignore::UserWarning")
@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: WAIVED)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["classifier", "regressor"])
def test_column_names_are_checked_as_in_scikit_learns_own_estimators(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    ("classes", "as_written"),
    [
        (["no", "None", "yes"], True),
        (["1", "10", "2"], True),
        ([-7, 100, 3], True),
        ([0.0, 2.0, 1.0], True),
        ([True, False], True),
        (["a", "a ", ""], False),
        (["1", "2", "NA"], False),
        (["\u00e9", "e\u0301", "f"], False),
        ([2**60, 2**60 + 1, 5], False),
    ],
    ids=ascii,
)
def test_labels_come_back_exactly_as_given(classes, as_written):
    x, places = mixed("binary" if len(classes) == 2 else "multiclass")
    y = np.array(classes)[places]
    model = AutoClassifier(random_state=0).fit(x, y)
    predicted = model.predict(x)
    assert (model.classes_.tolist(), predicted.dtype) == (sorted(classes), y.dtype)
    assert (predicted == y).mean() > 0.7
    assert (model.classes_[model.predict_proba(x).argmax(axis=1)] == predicted).all()
    known = sorted(classes) if as_written else list(range(len(classes)))
    assert model.model_.classes_.tolist() == known


def test_an_array_of_text_is_read_as_a_csv_but_its_labels_are_not():
    x, places = mixed("multiclass")
    y, cells = np.array(["1", "10", "2"])[places], x.fillna(0).to_numpy(str)
    model = AutoClassifier(random_state=0).fit(cells, y)
    assert model.classes_.tolist() == ["1", "10", "2"]
    assert model.score(cells, y) > 0.7


def test_a_class_of_one_row_keeps_its_column():
    x, y = mixed()
    y[0] = -1
    with pytest.warns(UserWarning, match="Rare classes"):
        model = AutoClassifier(random_state=0).fit(x, y)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert model.predict_proba(x).shape == (300, 3)


def test_the_positive_class_is_named_as_in_y():
    x, places = mixed()
    y = np.array(["a", "a "])[places]
    settings = {"positive": "a", "costs": "fn=20,fp=1"}
    assert (AutoClassifier(settings=settings).fit(x, y).predict(x) == "a").mean() > 0.55


@pytest.mark.parametrize("values", [2, 4])
def test_a_regressor_of_a_few_integers_predicts_numbers(values):
    x, y = mixed("regression")
    y = pd.qcut(y, values, labels=False)
    predicted = AutoRegressor().fit(x, y).predict(x)
    assert len(set(predicted)) > 20
    assert np.corrcoef(predicted, y)[0, 1] > 0.7


def test_features_may_have_the_names_of_the_added_columns(tmp_path):
    x, y = mixed("regression")
    x = x.rename(columns={"x": "price", "y": "sample_weight", "noise": "groups"})
    model = AutoRegressor(runs_folder=tmp_path, random_state=0)
    model.fit(x, pd.Series(y, name="price"), np.ones(300), np.arange(300) // 3)
    assert table_of(model).features.names() == list(x)
    assert model.score(x, y) > 0.7


def test_weights_and_groups_reach_the_search_and_no_row_is_held_out(tmp_path):
    x, y = mixed("regression")
    weights, groups = np.r_[np.zeros(20), 1 + np.arange(280) % 3], np.arange(300) // 10
    y[:20] = np.nan
    model = AutoRegressor(runs_folder=tmp_path, random_state=0)
    model.fit(x, y, weights, [f"shop {group}" for group in groups])
    table = table_of(model)
    assert (table.train_rows + table.valid_rows, table.test_rows) == (280, 0)
    assert (table.features.weight.name, table.features.group) == ("sample_weight", "groups")
    assert table.valid_rows % 10 == 0

    feature = numbers(400)
    light = np.arange(400) % 2 == 0
    target = feature[:, 0] + 10 * light
    weighted = AutoRegressor(random_state=0).fit(feature, target, np.where(light, 0.01, 1))
    assert abs(weighted.predict(feature).mean()) < 1


def test_a_second_fit_forgets_the_first_and_each_keeps_its_own_run(tmp_path):
    x, y = mixed("multiclass")
    model = AutoClassifier(runs_folder=tmp_path, random_state=0)
    first = model.fit(x, y).run_path_
    model.fit(x[["x", "noise"]].to_numpy(), np.where(y == 0, "low", "high"))
    assert {Path(first), Path(model.run_path_)} == set(tmp_path.iterdir())
    assert (model.classes_.tolist(), model.n_features_in_) == (["high", "low"], 2)
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(InputError, match="only one class"):
        model.fit(x, np.zeros(300))
    with pytest.raises(NotFittedError):
        model.predict(x)


def test_it_leaves_no_file_and_its_pickle_and_bundle_need_none(tmp_path, monkeypatch, capfd):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setattr(tempfile, "tempdir", str(here))
    x, y = mixed()
    model = AutoClassifier().fit(x, y)
    assert (list(here.iterdir()), model.run_path_, capfd.readouterr()) == ([], None, ("", ""))
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(x), model.predict_proba(x))
    assert copy.leaderboard_.model.tolist() == ["lightgbm", "constant"]
    copy.save(tmp_path / "bundle")
    np.testing.assert_array_equal(danetune.load(tmp_path / "bundle").predict(x), model.predict(x))


def test_parameters_become_settings_and_model_chooses_among_the_families(searches, tmp_path):
    x, y = mixed("regression")
    x["code"], x["kind"] = np.arange(300) % 4, pd.Categorical(np.arange(300) % 3)
    model = AutoRegressor(trials=np.int64(2), metric="mae", families="lightgbm,xgboost")
    model.set_params(settings__folds=3, random_state=7, categorical_features=["code"])
    predicted = []
    for name in ("lightgbm", "xgboost"):
        fitted = clone(model).set_params(model=name, runs_folder=tmp_path).fit(x, y)
        predicted.append(fitted.predict(x))
        kept = danetune.Run(fitted.run_path_).load(name)
        np.testing.assert_array_equal(predicted[-1], kept.predict(x))
    assert not np.array_equal(*predicted)
    wanted = {"trials": 2, "metric": "mae", "folds": 3, "seed": 7, "categorical": ["code", "kind"]}
    assert {key: searches[0][key] for key in wanted} == wanted


def test_a_model_that_is_over_a_bound_never_predicts():
    x, y = mixed("regression")
    keys = {"families": "danet,lightgbm", "settings": {"max_size": "60kB"}, "random_state": 0}
    assert len(AutoRegressor(**keys).fit(x, y).predict(x)) == len(x)
    with pytest.raises(InputError, match=r"no danet model within its bounds.*--max-size 60kB"):
        AutoRegressor(model="danet", **keys).fit(x, y)


def test_quantiles_need_the_setting():
    x, y = mixed("regression")
    low, high = AutoRegressor(settings={"quantiles": [0.9, 0.1]}).fit(x, y).predict_quantiles(x).T
    assert 0.65 < ((low <= y) & (y <= high)).mean() < 0.99
    with pytest.raises(InputError, match="settings="):
        AutoRegressor().fit(x, y).predict_quantiles(x)


@pytest.mark.parametrize("constant", [False, True])
def test_it_warns_of_a_column_that_is_left_out(constant):
    x, y = mixed()
    with pytest.warns(UserWarning, match="Left out 'same'") if constant else nullcontext():
        AutoClassifier().fit(x.assign(same=1) if constant else x, y, np.ones(300))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model": "danet", "families": ["lightgbm"]}, "no such family is searched"),
        ({"model": "dannet"}, "Did you mean 'danet'"),
        ({"settings": {"seed": 1}}, "random_state gives it"),
        ({"trials": 2, "settings": {"trials": 3}}, "Give it once"),
        ({"settings": {"positive": 7}}, "y has no class 7"),
        ({"settings": "folds=3"}, "give a dict"),
    ],
)
def test_bad_parameters_are_refused_before_the_search(params, message, searches):
    with pytest.raises(InputError, match=message):
        AutoClassifier(**params).fit(*mixed())
    assert not searches


def test_groups_pass_through_a_pipeline_in_cross_validation(searches):
    x, groups = numbers(), np.arange(240) // 6
    y = x[:, 0] + x[:, 1]
    pipeline = make_pipeline(StandardScaler(), AutoRegressor(random_state=0))
    params = {"autoregressor__groups": groups}
    scores = cross_val_score(pipeline, x, y, groups=groups, cv=GroupKFold(2), params=params)
    assert min(scores) > 0.5
    assert [search["group"] for search in searches] == ["groups"] * 2


REAL_SEARCHES = """
import sys
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from danetune import AutoClassifier

x, y = load_wine(return_X_y=True)
auto = AutoClassifier(trials=1, families="lightgbm", settings={"refine": False}, random_state=0)
pipeline = make_pipeline(StandardScaler(), auto)
done = cross_validate(pipeline, x, y, cv=2, n_jobs=2, return_estimator=True, error_score="raise")
assert min(done["test_score"]) > 0.8, done
assert done["estimator"][0].score(x, y) > 0.8
assert "ray" not in sys.modules
"""


@pytest.mark.ray
@pytest.mark.slow
def test_real_searches_run_side_by_side_in_silence(tmp_path, environment):
    printed = run([sys.executable, "-c", REAL_SEARCHES], environment, cwd=tmp_path)
    assert (printed.stdout, printed.stderr, list(tmp_path.iterdir())) == ("", "", [])
