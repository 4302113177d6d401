"""`danetune export` and `Model.save`."""

import gzip
import json
import pickle
import shutil

import numpy as np
import pytest

import danetune
from support.records import journal_of
from support.runs import command, make_run, mixed_frame, saved
from support.scheduled_runs import scheduled_run

RARE = "only-one-row-has-this"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    frame = mixed_frame()
    frame.loc[:19, "shop"] = [f"{RARE}-{n}" for n in range(20)]
    return saved(frame, tmp_path_factory.mktemp("export") / "t.csv")


@pytest.fixture(scope="module")
def run(table):
    """Trials 0 to 4 are LightGBM's, and their models are all still stored. Trial 5 only teaches."""
    fixed = {"lightgbm": {f"={n}": {"rounds": n} for n in (2, 4, 8, 16, 32)}, "kernel": {"k": {}}}
    out = make_run(
        table.parent / "run", table, families="lightgbm,kernel", fixed=fixed, metric="f1"
    )
    journal = journal_of(out)
    journal.note(settings=journal.info.settings.model_copy(update={"families": ()}))
    return out


def export(capfd, run, trial, out, *flags):
    return command(capfd, "export", run, "--trial", trial, "--out", out, *flags)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def without_importances(files):
    """They are sampled for a set time, so a trial that is fitted again takes the run's."""
    manifest = json.loads(files["manifest.json"])
    summaries = json.loads(gzip.decompress(files["summaries.json.gz"]))
    assert summaries.pop("importances")
    del manifest["summaries_sha256"]
    return files | {"manifest.json": manifest, "summaries.json.gz": summaries}


def dropped(run):
    return min({*range(5)} - journal_of(run).kept().keys())


def test_a_refitted_trial_gives_the_bundle_that_its_stored_model_would(
    run, tmp_path, capfd, monkeypatch
):
    trial = dropped(run)
    assert "fitted again" in export(capfd, run, trial, tmp_path / "again").out
    monkeypatch.setattr("danetune.runs.retention.KEPT_PER_FAMILY", 5)
    assert "fitted again" not in export(capfd, run, trial, tmp_path / "stored").out
    again = contents(tmp_path / "again")
    assert without_importances(again) == without_importances(contents(tmp_path / "stored"))
    assert json.loads(again["manifest.json"])["output"]["threshold"] is not None
    assert not any(RARE.encode() in content for content in again.values())


def test_a_table_that_has_moved_is_named_again(run, table, tmp_path, capfd):
    copy = shutil.copytree(run, tmp_path / "run")
    keys = (copy / "run.json").read_text()
    (copy / "run.json").write_text(keys.replace(str(table), str(tmp_path / "t.csv")))
    assert export(capfd, copy, dropped(run), tmp_path / "out").status == 2
    assert export(capfd, copy, dropped(run), tmp_path / "out", "--table", table).status == 0


def test_a_model_that_only_teaches_is_not_written(run, tmp_path, capfd):
    said = export(capfd, run, 5, tmp_path / "out")
    assert (said.status, "--keep-training-data" in said.err) == (2, True)
    shutil.rmtree(run / "models/kernel")
    opened = danetune.Run(run)
    models = [
        opened.load("kernel"),
        opened.load(5),
        opened.refit(5),
        danetune.load(run / "models/kernel"),
    ]
    for model in [*models, pickle.loads(pickle.dumps(models[0]))]:
        with pytest.raises(danetune.InputError, match="holds training rows"):
            model.save(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_with_keep_training_data_it_is_written_with_a_caution(table, tmp_path, capfd):
    run = make_run(tmp_path / "run", table, families="kernel", keep_training_data=True)
    assert "Caution: The bundle holds training rows" in export(capfd, run, 0, tmp_path / "a").out
    danetune.Run(run).load(0).save(tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_only_danetunes_own_files_are_replaced(run, tmp_path, capfd):
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").write_text("mine")
    trial = max(journal_of(run).kept().keys() - {5})
    assert "notes.txt, which is not part of a bundle" in export(capfd, run, trial, out).err
    assert "is a file" in export(capfd, run, trial, out / "notes.txt").err
    assert contents(out) == {"notes.txt": b"mine"}
    danetune.Run(run).load(trial).save(bundle := tmp_path / "bundle")
    (bundle / "notes.txt").write_text("mine")
    assert export(capfd, run, trial, bundle).status == 0
    assert (bundle / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "--trial", 99, "--out", "out"], "lists no score for a trial 99"),
        (["resume", "--depth", 8], "--depth extends a sweep"),
    ],
)
def test_bad_input(run, capfd, arguments, message):
    said = command(capfd, arguments[0], run, *arguments[1:])
    assert (said.status, said.err.count("\n")) == (2, 1)
    assert message in said.err


def test_a_saved_model_is_the_bundle_that_it_was_loaded_from(table, tmp_path):
    scheduled_run(tmp_path / "run", table, refine=False, families="danet,lightgbm,xgboost")
    for bundle in (tmp_path / "run/models").iterdir():
        (model := danetune.load(bundle)).save(copy := tmp_path / bundle.name)
        assert {p.relative_to(copy) for p in copy.rglob("*")} == {
            p.relative_to(bundle) for p in bundle.rglob("*")
        }
        rows = mixed_frame(50, seed=1)
        np.testing.assert_array_equal(
            danetune.load(copy).predict_proba(rows), model.predict_proba(rows)
        )
    assert (tmp_path / "danet/model.onnx").exists()
    assert len(json.loads((tmp_path / "best/manifest.json").read_text())["members"]) > 1
