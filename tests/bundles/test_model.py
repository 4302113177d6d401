import shutil

import numpy as np
import pyarrow as pa
import pytest

import danetune
from danetune import InputError
from danetune.bundles import scorer
from danetune.bundles.manifest import read_bundle
from danetune.bundles.output import Output
from danetune.bundles.predictions import prediction_tables
from danetune.bundles.writing import write_bundle
from danetune.storage import Folder
from support.runs import make_run, mixed_frame, saved

ROWS = mixed_frame(50, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made") / "run"
    return make_run(folder, mixed_frame(), families="danet,lightgbm")


def test_the_public_surface(run):
    names = [name for name in dir(danetune.load(run)) if not name.startswith("_")]
    assert names == [
        "classes_",
        "explain",
        "predict",
        "predict_proba",
        "predict_quantiles",
        "quantiles_",
        "save",
    ]


def test_a_path_a_frame_and_an_arrow_table_give_the_same(run, tmp_path):
    model = danetune.load(danetune.Run(run))
    chances = model.predict_proba(ROWS)
    assert np.array_equal(model.predict(ROWS), model.classes_[chances.argmax(axis=1)])
    for table in (pa.table(ROWS), saved(ROWS, tmp_path / "rows.csv")):
        assert np.array_equal(model.predict_proba(table), chances)


def test_no_rows_give_no_predictions(run):
    model = danetune.load(run)
    assert (model.predict(ROWS[:0]).shape, model.predict_proba(ROWS[:0]).shape) == ((0,), (0, 2))


def test_keywords_are_the_reading_settings(run, tmp_path):
    ROWS.to_csv(path := tmp_path / "wide.csv", encoding="utf-16", index=False)
    model = danetune.load(run)
    assert np.array_equal(model.predict(path, encoding="utf-16"), model.predict(ROWS))
    with pytest.raises(InputError, match="'encodng' is not a known key"):
        model.predict(path, encodng="utf-16")


def test_notices_are_warnings_at_the_callers_line(run):
    with pytest.warns(UserWarning, match="50 cells held a level that was unseen") as caught:
        danetune.load(run).predict(ROWS.assign(shop="new"))
    assert [warning.filename for warning in caught] == [__file__]


def test_a_regression_has_no_classes(tmp_path):
    model = danetune.load(make_run(tmp_path / "run", mixed_frame(task="regression")))
    assert (len(model.classes_), model.predict(ROWS).dtype) == (0, np.float64)
    with pytest.raises(InputError, match="no probabilities"):
        model.predict_proba(ROWS)


def test_a_batch_is_cut_to_bound_its_probabilities(run, monkeypatch):
    whole = danetune.load(run).predict_proba(ROWS)
    monkeypatch.setattr(scorer, "_MAX_PROBABILITIES", 40)
    loaded = scorer.Scorer(*read_bundle(Folder.at(run / "models/best")))
    options, input_warnings = scorer.ReadOptions(), scorer.PredictionWarnings()
    batches = list(prediction_tables(loaded, ROWS, options, input_warnings, ["id"]))
    assert list(map(len, batches)) == [20, 20, 10]
    rows = pa.concat_tables(batches).to_pandas()
    assert rows.id.tolist() == ROWS.id.tolist()
    np.testing.assert_allclose(rows.filter(like="p_"), whole, atol=1e-6)


def test_members_are_blended_by_weight_before_the_output_step(run, tmp_path):
    members, files, blend = [], {}, 0
    for name, weight in {"danet": 0.25, "lightgbm": 0.75}.items():
        manifest, (own,) = read_bundle(Folder.at(run / "models" / name))
        members.append(manifest.members[0].model_copy(update={"folder": name, "weight": weight}))
        files |= {f"{name}/{file}": content for file, content in own.items()}
        plain = danetune.Model(manifest.model_copy(update={"output": Output()}), [own])
        blend += weight * plain.predict_proba(ROWS)
    both = manifest.model_copy(update={"members": tuple(members), "output": Output(scale=2)})
    write_bundle(Folder.at(tmp_path), both, files)
    wanted = blend**2 / (blend**2).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(danetune.load(tmp_path).predict_proba(ROWS), wanted)


def test_a_run_without_its_models_loads_from_its_records(run, tmp_path):
    bare = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("models"))
    chances = danetune.load(bare).predict_proba(ROWS)
    assert np.array_equal(chances, danetune.load(run).predict_proba(ROWS))
    with pytest.raises(InputError, match="Did you mean 'danet'"):
        danetune.Run(bare).load("dannet")
