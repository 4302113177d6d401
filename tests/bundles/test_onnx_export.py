"""`model.onnx`: onnxruntime alone gives what the bundle does, or there is no such file."""

import hashlib
import json
import shutil
from contextlib import nullcontext

import numpy as np
import onnx
import pandas as pd
import pytest
import torch

import danetune
from danetune.api.publisher import Publisher
from danetune.bundles import onnx_export, onnx_file
from danetune.bundles.manifest import read_bundle
from danetune.bundles.output import Output
from danetune.bundles.writing import write_bundle
from danetune.danet.compression import compress
from danetune.families.danet import train
from danetune.features.primitives import Scale
from danetune.runs.journal import Journal
from danetune.storage import Folder, StorageError
from danetune.worker.fit import FitUpdate
from support.runs import command, make_run, mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore:.* cells? (held|found) ")
ODD_NAME = "_7 fee[€]"


def frame(rows, task, seed=0):
    rng = np.random.default_rng(seed)
    return mixed_frame(rows, task, seed).assign(
        when=pd.to_datetime(rng.integers(1e9, 2e9, rows), unit="s").where(rng.random(rows) > 0.1),
        member=rng.random(rows) < 0.5,
        zone=rng.choice(["10", "20", "30", "true", "40", "50"], rows),
        prediction=rng.normal(size=rows),
        **{ODD_NAME: rng.normal(size=rows)},
    )


def new_rows():
    rows = frame(40, "binary", seed=1).drop(columns=["id", "label"])
    rows.loc[:3, "x"] = np.nan, np.inf, 1e300, -1e30
    rows.loc[4:5, "shop"] = "", "unseen"
    rows.loc[10:12, "shop"] = "  s1 ", " ", "s1 s2"
    rows.loc[6:7, "zone"] = "10.0", "True"
    rows.loc[8:9, "when"] = np.array(["9999-12-31", "1600-02-29"], "datetime64[s]")
    return rows


def served(bundle, rows):
    def cells(column):
        if column.dtype.kind == "M":
            return (column - pd.Timestamp(0).as_unit("s")).dt.total_seconds().to_numpy()
        return column.to_numpy(float if column.dtype.kind in "bf" else object)

    inputs = {name: cells(column)[:, None] for name, column in rows.items()}
    return onnx_file.run((bundle / "model.onnx").read_bytes(), inputs)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("made") / "run"
    return make_run(out, frame(400, "binary"), families="danet", set={"danet.embedding": 2})


@pytest.fixture
def saved(run):
    manifest, (files,) = read_bundle(Folder.at(run / "models/danet"))
    return manifest, files


@pytest.mark.parametrize(
    "output", [Output(), Output(scale=1.7, shift=-0.4), Output(scale=0.5, threshold=0.4)]
)
def test_raw_rows_get_the_bundles_classes_and_probabilities(saved, output, tmp_path):
    manifest, files = saved
    onnx_export.save_bundle(
        Folder.at(tmp_path), manifest.model_copy(update={"output": output}), files
    )
    model, rows = danetune.load(tmp_path), new_rows()
    chosen, probabilities = served(tmp_path, rows)
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-5)
    assert chosen.tolist() == model.predict(rows).tolist()
    blank = rows[4:5]
    np.testing.assert_allclose(served(tmp_path, blank)[1], model.predict_proba(blank), atol=1e-5)
    assert [part.shape for part in served(tmp_path, rows[:0])] == [(0,), (0, 2)]


def test_a_graph_of_format_1_is_told_from_any_other_output_step(saved, tmp_path):
    outputs = [
        Output(),
        Output(threshold=0.5),
        Output(threshold=0.4),
        Output(shift=0.3),
        Output(scale=1.7),
        Output(scale=1.7, shift=0.3),
        Output(scale=1.7, shift=0.3, threshold=0.5),
    ]
    (manifest, files), path = saved, tmp_path / "manifest.json"
    for made in outputs:
        made_with = manifest.model_copy(update={"output": made})
        onnx_export.save_bundle(Folder.at(tmp_path), made_with, files)
        keys = json.loads(path.read_text()) | {"format_version": 1}
        del keys["onnx"]["output_sha256"]
        for edited in outputs:
            path.write_text(json.dumps(keys | {"output": edited.model_dump()}))
            warning = pytest.warns(UserWarning, match="model.onnx still has the old ones")
            with nullcontext() if edited == made else warning:
                assert read_bundle(Folder.at(tmp_path))[0].output == edited


@pytest.mark.parametrize("classes", [(False, True), (-1, 1), (0.5, 2.5)])
def test_classes_keep_their_type(saved, classes, tmp_path):
    manifest, files = saved
    target = manifest.target.model_copy(update={"classes": classes})
    onnx_export.save_bundle(
        Folder.at(tmp_path), manifest.model_copy(update={"target": target}), files
    )
    chosen, _ = served(tmp_path, new_rows())
    np.testing.assert_array_equal(chosen, danetune.load(tmp_path).predict(new_rows()), strict=True)


@pytest.mark.parametrize(
    ("task", "scaling"), [("regression", "quantile"), ("multiclass", "standard")]
)
def test_other_tasks_and_scalings(task, scaling, tmp_path):
    chosen = {"danet.scaling": scaling}
    run = make_run(tmp_path / "run", frame(300, task), families="danet", set=chosen)
    model, rows = danetune.load(run), new_rows()
    expected = model.predict(rows) if task == "regression" else model.predict_proba(rows)
    np.testing.assert_allclose(
        served(run / "models/best", rows)[-1], expected, rtol=1e-5, atol=1e-5
    )


def test_the_file_is_standard_onnx_with_an_input_for_each_column(run, saved):
    content = (run / "models/best/model.onnx").read_bytes()
    onnx.checker.check_model(model := onnx.load_from_string(content), full_check=True)
    assert {node.domain for node in model.graph.node} == {"", "ai.onnx.ml"}
    # The newest that onnxruntime 1.17 loads, which is the version that the manual names.
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (9, [20, 3])
    assert [each.name for each in model.graph.input] == list(new_rows())
    # A column has taken the first one's name.
    assert [each.name for each in model.graph.output] == ["prediction_", "probabilities"]
    assert saved[0].onnx.sha256 == hashlib.sha256(content).hexdigest()


def test_members_are_blended(saved, tmp_path):
    manifest, files = saved
    members = tuple(manifest.members[0].model_copy(update={"weight": w}) for w in (0.25, 0.75))
    both = manifest.model_copy(update={"members": members, "output": Output()})
    onnx_export.save_bundle(Folder.at(tmp_path), both, files)
    expected = danetune.load(tmp_path).predict_proba(new_rows())
    np.testing.assert_allclose(served(tmp_path, new_rows())[1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        (lambda self, x: x / self.spread, "on synthetic rows it differs from the bundle by"),
        (lambda _, x: x.op("Unheard"), "onnxruntime refuses it"),
    ],
)
def test_a_graph_that_cannot_match_is_left_out_with_the_reason(
    run, tmp_path, monkeypatch, capfd, form, reason
):
    run = shutil.copytree(run, tmp_path / "run")
    monkeypatch.setattr(Scale, "onnx", form)
    assert f"danet has no model.onnx: {reason}" in command(capfd, "report", run).out
    assert not list(run.glob("models/*/model.onnx"))
    assert reason in json.loads((run / "models/danet/manifest.json").read_text())["onnx"]["refused"]


def test_a_write_cut_short_leaves_no_earlier_graph(run, saved, tmp_path, monkeypatch):
    bundle = shutil.copytree(run / "models/danet", tmp_path / "model")

    def full(*_):
        raise StorageError("No space left on device.")

    monkeypatch.setattr(Folder, "write", full)
    with pytest.raises(StorageError):
        write_bundle(Folder.at(bundle), *saved)
    assert not (bundle / "model.onnx").exists()


def test_a_column_that_no_mask_reads_is_not_needed_but_is_declared(tmp_path, monkeypatch):
    def without_noise(network):
        masks = network.stack.banks(network.stack.mask_logits, "mask")
        with torch.no_grad():
            for role in ("entry", "shortcut"):
                # The third number, and its three mixtures.
                masks[role][..., 8:12] = -1e4
        return compress(network)

    monkeypatch.setattr(train, "compress", without_noise)
    monkeypatch.setattr(train, "_TOLERANCE", 1)
    run = make_run(tmp_path / "run", mixed_frame(200), families="danet")
    model, rows = danetune.load(run), mixed_frame(20, seed=1).drop(columns=["id", "label"])
    probabilities = model.predict_proba(rows.drop(columns="noise"))
    np.testing.assert_allclose(served(run / "models/danet", rows)[1], probabilities, atol=1e-5)
    effects, _ = model.explain(rows.drop(columns="noise"))
    assert effects.any().to_dict() == {name: name != "noise" for name in rows}
    with pytest.raises(danetune.InputError, match=r"has no columns 'x' and 'shop'\.$"):
        model.predict(rows.drop(columns=["x", "noise", "shop"]))


def test_time_is_reserved_for_a_first_export_only_if_a_family_at_work_has_a_graph(run):
    journal = Journal(Folder.at(run))
    publisher, fit = Publisher(journal.folder, [journal]), journal.fits[0]
    publisher.notify(FitUpdate(0, fit.model_copy(update={"family": "lightgbm"}), {}))
    assert publisher.seconds == 0
    publisher.notify(FitUpdate(0, fit, {}))
    assert publisher.seconds > 0
