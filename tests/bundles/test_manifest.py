"""A damaged or newer bundle gets one message, and a bundle reaches nothing outside its folder."""

import hashlib
import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.runs.journal import read_info, write_info
from danetune.storage import Folder
from support.runs import command, make_run, mixed_frame, saved

ROWS = mixed_frame(20, seed=1)
MANIFEST, WEIGHTS, GRAPH = "manifest.json", "weights.safetensors", "model.onnx"
BACKGROUND = "background.parquet"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("made") / "run", mixed_frame(200), families="danet")


@pytest.fixture
def bundle(run, tmp_path):
    return shutil.copytree(run / "models/danet", tmp_path / "my model [1]")


@pytest.fixture
def refusal(bundle, tmp_path, capfd):
    def refused(*flags, model=bundle, verb="predict"):
        said = command(capfd, verb, model, saved(ROWS, tmp_path / "rows.csv"), *flags)
        assert (said.status, said.out, said.err.count("\n")) == (2, "", 1)
        return said.err

    return refused


def rewrite(bundle, part, changes):
    keys = json.loads((bundle / MANIFEST).read_text())
    parts = {"top": keys, "member": keys["members"][0], "column": keys["features"]["columns"][0]}
    (parts | keys)[part].update(changes)
    (bundle / MANIFEST).write_text(json.dumps(keys))


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("name", [WEIGHTS, GRAPH, BACKGROUND])
@pytest.mark.parametrize("ending", [b"", b"12345678"])
def test_a_file_that_was_cut_or_changed_is_named(bundle, refusal, name, ending):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-8] + ending)
    assert refusal() == f"{bundle} is damaged: {name} is not the file that was saved.\n"


@pytest.mark.parametrize(
    ("name", "message"), [(WEIGHTS, f"{WEIGHTS} is missing"), (MANIFEST, "neither a model nor")]
)
def test_a_missing_file_is_named(bundle, refusal, name, message):
    (bundle / name).unlink()
    assert message in refusal(verb="evaluate")
    os.mkfifo(bundle / name)
    assert message in refusal()


@pytest.mark.parametrize(
    "text", [b"", b'{"format_version": 1, "feat', b"[]", b"\xff\xfe\xfd", b"[" * 10**5], ids=len
)
def test_a_manifest_that_is_not_one(bundle, refusal, text):
    (bundle / MANIFEST).write_bytes(text)
    assert "manifest.json cannot be read" in refusal()


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("top", {"format_version": 99, "novel": 1}, "version 99, and this danetune reads up to 2"),
        ("top", {"members": []}, "not a bundle's manifest (members: "),
        ("top", {"metric": "rmse"}, "the metric rmse does not suit the task binary"),
        ("top", {"metric": "fame"}, "no metric 'fame'"),
        ("target", {"positive": 2}, "classes do not suit the task binary"),
        ("target", {"classes": ["a", "b", "c"]}, "classes do not suit the task binary"),
        ("target", {"classes": ["a", 1]}, "of several types"),
        ("output", {"scale": -1}, "output.scale: Input should be greater than 0"),
        ("output", {"non_negative": True}, "non_negative is for a regression"),
        ("output", {"threshold": 0.2}, "model.onnx still has the old ones"),
        ("output", {"scale": 3}, "model.onnx still has the old ones"),
        ("output", {"shift": 1}, "model.onnx still has the old ones"),
        ("target", {"classes": ["a", "b"]}, "model.onnx still has the old ones"),
        ("member", {"weight": 0.5}, "weights do not add up to 1"),
        ("member", {"files": {}}, "danet files do not fit its manifest"),
        ("member", {"predictor": "lightgbm"}, "lightgbm files do not fit its manifest"),
        ("column", {"name": "renamed"}, "danet files do not fit its manifest"),
        ("column", {"name": "y"}, "two features have one name"),
    ],
)
def test_a_newer_or_edited_manifest(bundle, refusal, part, changes, message):
    rewrite(bundle, part, changes)
    assert message in refusal()


def test_a_manifest_with_more_classes_than_the_model(bundle, refusal):
    (bundle / GRAPH).unlink()
    rewrite(bundle, "top", {"metric": "log_loss"})
    rewrite(bundle, "target", {"task": "multiclass", "classes": [1, 2, 3], "positive": None})
    assert "it gives 2 outputs, not 3" in refusal()


def test_an_edited_threshold_holds_once_the_graph_is_gone(bundle):
    (bundle / GRAPH).unlink()
    positive = json.loads((bundle / MANIFEST).read_text())["target"]["positive"]
    threshold = np.median(danetune.load(bundle).predict_proba(ROWS)[:, positive])
    rewrite(bundle, "output", {"threshold": threshold})
    model = danetune.load(bundle)
    assert (model.predict(ROWS) == model.classes_[positive]).mean() == 0.5


def test_files_that_were_damaged_before_their_checksums_were_made(bundle, refusal):
    pd.DataFrame({"other": [1.0]}).to_parquet(bundle / BACKGROUND)
    rewrite(bundle, "top", {"background_sha256": digest(bundle / BACKGROUND)})
    assert "its background does not fit it" in refusal("--explain", 1)
    (bundle / WEIGHTS).write_bytes(b"no tensors")
    rewrite(bundle, "member", {"files": {WEIGHTS: digest(bundle / WEIGHTS)}})
    assert "danet files do not fit its manifest" in refusal()


def test_a_bundle_predicts_without_its_graph_and_background(run, bundle, refusal):
    (bundle / GRAPH).unlink()
    (bundle / BACKGROUND).unlink()
    wanted = danetune.load(run).predict_proba(ROWS)
    assert np.array_equal(danetune.load(bundle).predict_proba(ROWS), wanted)
    assert json.loads((bundle / MANIFEST).read_text())["features"].get("background") is None
    assert f"has no {BACKGROUND}, and cannot give reasons" in refusal("--explain", 2)


@pytest.mark.parametrize(
    "name", ["extra", "extra:load", "danetune.families.danet", "..cli", "step_schedule"]
)
def test_a_predictor_is_a_familys_name_and_never_an_import(bundle, refusal, monkeypatch, name):
    (bundle / "extra.py").write_text("def load(*_): ...\n")
    monkeypatch.syspath_prepend(bundle)
    rewrite(bundle, "member", {"predictor": name})
    assert f"needs the predictor {name!r}, which this danetune does not have" in refusal()
    assert "extra" not in sys.modules


@pytest.mark.parametrize("way", ["file above", "absolute file", "folder above", "absolute folder"])
def test_a_manifest_cannot_name_a_file_outside(bundle, refusal, tmp_path, way):
    outside = shutil.copy(bundle / WEIGHTS, tmp_path / WEIGHTS)
    changes = {
        "file above": {"files": {f"../{WEIGHTS}": digest(outside)}},
        "absolute file": {"files": {str(outside): digest(outside)}},
        "folder above": {"folder": ".."},
        "absolute folder": {"folder": str(tmp_path)},
    }
    rewrite(bundle, "member", changes[way])
    assert "not a bundle's manifest (members.0.f" in refusal()


@pytest.mark.parametrize("name", [MANIFEST, WEIGHTS, GRAPH, BACKGROUND])
def test_a_link_cannot_lead_outside(bundle, refusal, tmp_path, name):
    (bundle / name).symlink_to((bundle / name).rename(tmp_path / name))
    assert f"{name} is a link to a place outside it" in refusal()


def test_a_members_folder_cannot_be_a_link_to_the_outside(run, bundle, refusal):
    (bundle / "member").symlink_to(run / "models/danet")
    rewrite(bundle, "member", {"folder": "member"})
    assert f"member/{WEIGHTS} is a link to a place outside it" in refusal()


def test_links_to_the_bundle_and_within_it_are_followed(run, bundle, tmp_path):
    (bundle / "..data").mkdir()
    for name in (MANIFEST, WEIGHTS):
        (bundle / name).symlink_to((bundle / name).rename(bundle / "..data" / name))
    (tmp_path / "current").symlink_to(bundle)
    found = danetune.load(tmp_path / "current").predict_proba(ROWS)
    assert np.array_equal(found, danetune.load(run).predict_proba(ROWS))


def test_a_finished_runs_damaged_bundle_is_refused_but_the_run_still_predicts(
    run, refusal, tmp_path
):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "models/best" / WEIGHTS).write_bytes(b"")
    assert "is not the file that was saved" in refusal(model=copy / "models/best")
    wanted = danetune.load(run).predict_proba(ROWS)
    assert np.array_equal(danetune.load(copy).predict_proba(ROWS), wanted)
    # A run that is going may be halfway through replacing the bundle.
    write_info(Folder.at(copy), read_info(Folder.at(copy)).model_copy(update={"status": "running"}))
    assert np.array_equal(danetune.load(copy / "models/best").predict_proba(ROWS), wanted)
