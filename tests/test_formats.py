"""Runs and bundles of every format version still open, and predict what they did when written."""

import json
import re
import shutil
import tarfile
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import danetune
from danetune.api.retraining import retraining
from danetune.bundles import manifest
from danetune.features.encoder import Encoder
from danetune.features.primitives import Primitive
from danetune.runs import records
from danetune.runs.origin import read_origin
from danetune.storage import Folder
from support.make_fixture import FIXTURES
from support.manual import examples
from support.runs import command

ARCHIVES = sorted(FIXTURES.glob("*.tar.xz"))
# Another CPU rounds float32 differently.
CLOSE = {"rtol": 0, "atol": 1e-4}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def kept(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(kept):
    return json.loads((kept / "expected.json").read_text())


def assert_predicts(model, rows, wanted):
    np.testing.assert_allclose(model.predict_proba(rows), wanted["probabilities"], **CLOSE)
    assert model.predict(rows).tolist() == wanted["prediction"]


@pytest.mark.parametrize(
    ("name", "newest"),
    [
        ("run/run.json", records.FORMAT_VERSION),
        ("run/models/best/manifest.json", manifest.FORMAT_VERSION),
    ],
)
def test_every_version_has_a_fixture(name, newest):
    versions = set()
    for path in ARCHIVES:
        with tarfile.open(path) as archive:
            versions.add(json.load(archive.extractfile(name))["format_version"])
    assert versions == set(range(1, newest + 1)), "Run cd tests && python -m support.make_fixture"


def test_it_names_no_folder_of_the_machine_that_wrote_it(kept):
    files = [path for path in kept.rglob("*") if path.is_file()]
    assert len(files) > 50
    assert [f for f in files if re.search(rb"/(tmp|home|root|Users|var)/", f.read_bytes())] == []


def test_each_bundle_predicts_and_explains_away_from_its_run(kept, expected):
    assert {"best", "danet"} < expected.keys()
    for name, wanted in expected.items():
        model = danetune.load((kept / "run/models" / name).rename(kept / name))
        assert_predicts(model, kept / "rows.csv", wanted)
        effects, _ = model.explain(kept / "rows.csv")
        pd.testing.assert_frame_equal(effects, pd.DataFrame(wanted["effects"]), **CLOSE)


@pytest.mark.parametrize("kept", ARCHIVES[1:], ids=lambda path: path.name[:12], indirect=True)
def test_from_version_2_the_danets_have_every_encoder_step_and_a_trend(kept):
    encoders = []
    for folder in (kept / "run/models/danet", kept / "trend"):
        (weights,) = folder.rglob("*.safetensors")
        encoders.append(Encoder.from_tensors(safetensors.numpy.load_file(weights)))
    steps = {type(step) for e in encoders for block in e.blocks for step in block.steps}
    assert steps == set(get_args(Primitive))
    assert encoders[1].trend
    predicted = danetune.load(kept / "trend").predict(kept / "trend.csv")
    np.testing.assert_allclose(predicted, pd.read_csv(kept / "trend.csv").predicted, rtol=1e-4)


@pytest.mark.parametrize("kept", ARCHIVES[1:], ids=lambda path: path.name[:12], indirect=True)
@pytest.mark.parametrize("name", ["danet", "lightgbm", "xgboost"])
def test_from_version_2_a_bundle_may_have_quantiles_an_exposure_and_a_constraint(kept, name):
    predicted = danetune.load(kept / "ranges" / name).predict_quantiles(kept / "ranges.csv")
    written = pd.read_csv(kept / "ranges.csv").filter(like=f"{name}_")
    np.testing.assert_allclose(predicted, written, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kept", ARCHIVES[1:], ids=lambda path: path.name[:12], indirect=True)
def test_from_version_2_a_run_may_have_a_plan_bounds_and_summaries(kept, capfd):
    # One of its levels is the word None.
    rows = pd.read_csv(kept / "later.csv", keep_default_na=False, na_values=[""])
    run = kept / "retrained"
    assert danetune.drift(run, rows).verdict == "ok"
    assert danetune.drift(run, rows.assign(x=1000 * rows.x)).drifted[0] == "x"
    columns = ["model", "bundle_bytes", "latency_ms"]
    written = pd.read_csv(run / "leaderboard.csv")[columns]
    pd.testing.assert_frame_equal(
        danetune.Run(run).leaderboard[columns], written, check_dtype=False
    )
    shutil.rmtree(run / "models")
    assert command(capfd, "report", run).status == 0
    np.testing.assert_allclose(danetune.load(run).predict_proba(rows)[:, 0], rows.p, **CLOSE)
    settings, origin = retraining(str(run), rows, {})
    assert settings.max_size == 1e6
    assert origin.search == read_origin(Folder.at(run)).search


def test_the_onnx_file_predicts_as_the_manual_says(kept, expected, monkeypatch):
    monkeypatch.chdir(kept)
    shutil.copytree("run", "runs/churn")
    shutil.copy("rows.csv", "new.csv")
    exec(examples("docs/guides/deploying.md", "python")[-1], found := {})
    prediction, probabilities = found["outputs"]
    np.testing.assert_allclose(probabilities, expected["danet"]["probabilities"], **CLOSE)
    assert prediction.tolist() == expected["danet"]["prediction"]


def test_the_records_give_the_leaderboard_and_the_trials_that_were_written(kept):
    run = danetune.Run(kept / "run")
    for name, now, columns in [
        ("leaderboard.csv", run.leaderboard, ["model", "valid", "test"]),
        ("trials.csv", run.trials, ["trial", "family", "status", "valid"]),
    ]:
        written = pd.read_csv(kept / "run" / name)
        pd.testing.assert_frame_equal(now[columns], written[columns], check_dtype=False, **CLOSE)


def test_the_report_and_the_models_are_written_again_from_the_records(kept, expected, capfd):
    shutil.rmtree(kept / "run/models")
    assert command(capfd, "report", kept / "run").status == 0
    assert "Ship the " in (kept / "run/report.html").read_text("utf-8")
    assert (kept / "run/models/danet/model.onnx").exists()
    for name, wanted in expected.items():
        assert_predicts(danetune.load(kept / "run/models" / name), kept / "rows.csv", wanted)
