"""A target that is never negative is never predicted so, and is scored as it is predicted."""

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.bundles import onnx_file
from danetune.estimators import DANetRegressor
from danetune.settings import TableSettings
from danetune.tables.prepare import prepare
from support.runs import make_run


def counts(rows, seed):
    """Half are 0. They have no long tail, so a net has no log link and needs the floor."""
    x, y = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": y, "label": 100 * np.clip(x + y, 0, 1)})


TRAIN, TEST = counts(400, 0), counts(200, 1)


def served(bundle):
    inputs = {name: TEST[[name]].to_numpy() for name in "xy"}
    return onnx_file.run((bundle / "model.onnx").read_bytes(), inputs)[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("made") / "run"
    return make_run(out, TRAIN, test=TEST, families="danet,lightgbm", folds=2, refined=True)


def rmse(predicted):
    return pytest.approx(np.sqrt(np.mean((predicted - TEST.label) ** 2)), rel=1e-5)


def test_python_and_onnx_stop_at_0(run):
    predicted = danetune.load(run / "models/danet").predict(TEST)
    assert predicted.min() == served(run / "models/danet").min() == 0
    np.testing.assert_allclose(served(run / "models/danet"), predicted, atol=1e-2)


def test_the_listed_scores_are_those_of_the_delivered_predictions(run):
    run = danetune.Run(run)
    for entry in run.leaderboard.query("model != 'constant'").itertuples():
        predicted = run.load(entry.model).predict(TEST)
        assert (predicted.min() >= 0, entry.test) == (True, rmse(predicted))
    trial = run.trials.query("family == 'danet'").iloc[0]
    assert trial.valid == pytest.approx(run.leaderboard.set_index("model").valid["danet"])
    kept, again = run.load(int(trial.trial)), run.refit(int(trial.trial), TRAIN, test=TEST)
    assert kept.predict(TEST).min() == 0
    np.testing.assert_allclose(again.predict(TEST), kept.predict(TEST), atol=1e-3)


@pytest.mark.parametrize(
    ("side", "weight", "wanted"),
    [("table", 1, False), ("valid", 1, False), ("test", 1, True), ("table", 0, True)],
)
def test_one_negative_label_counts_unless_it_tests_or_has_no_weight(side, weight, wanted):
    tables = {n: counts(100, k).assign(w=1) for k, n in enumerate(["table", "valid", "test"])}
    tables[side].loc[7, ["label", "w"]] = -1, weight
    info = prepare(TableSettings(**tables, target="label", weight="w"), seed=0).info
    assert info.target.non_negative == wanted


@pytest.mark.parametrize("validation_fraction", [0, 0.2])
def test_an_estimator_stops_at_0_only_if_its_target_does(validation_fraction, tmp_path):
    model = DANetRegressor(
        depth=2, width=2, epochs=20, validation_fraction=validation_fraction, random_state=0
    )
    model.fit(TRAIN[["x", "y"]], TRAIN.label).save(tmp_path)
    assert model.predict(TEST[["x", "y"]]).min() == served(tmp_path).min() == 0
    (tmp_path / "notes.txt").write_text("mine")
    model.fit(TRAIN[["x", "y"]], TRAIN.label - 50).save(tmp_path)
    assert max(model.predict(TEST[["x", "y"]]).min(), served(tmp_path).min()) < 0
    assert (tmp_path / "notes.txt").read_text() == "mine"
