"""Only the files that danetune wrote are replaced or removed, and all its stale ones are."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from danetune import InputError
from danetune.bundles.manifest import read_bundle
from danetune.bundles.onnx_export import save_bundle
from danetune.bundles.writing import remove_bundle, write_bundle
from danetune.export.models import ModelWriter
from danetune.runs.journal import Journal
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder
from support.runs import command, make_run, mixed_frame

USERS = {"notes.txt", ".gitignore", "serving/app.py"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    out = tmp_path_factory.mktemp("made") / "run"
    return make_run(out, mixed_frame(200), families="danet,lightgbm")


@pytest.fixture
def run(made, tmp_path):
    return shutil.copytree(made, tmp_path / "run")


def plant(folder, paths=USERS):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("mine")


def contents(folder):
    """Every file's bytes by path, and None for an empty folder."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
        if path.is_file() or not any(path.iterdir())
    }


def bundle_of(run, family, member_folder=None):
    manifest, (files,) = read_bundle(Folder.at(run / "models" / family))
    if not member_folder:
        graph = run / "models" / family / "model.onnx"
        return manifest, files | ({graph.name: graph.read_bytes()} if graph.exists() else {})
    member = manifest.members[0].model_copy(update={"folder": member_folder})
    manifest = manifest.model_copy(update={"members": (member,), "onnx": None})
    return manifest, {member.path(name): content for name, content in files.items()}


def test_a_users_files_survive_a_report(run, capfd):
    plant(run / "models/danet")
    plant(run / "models/lightgbm", ["model.onnx"])
    before = contents(run / "models")
    assert command(capfd, "report", run).status == 0
    assert contents(run / "models") == before


@pytest.mark.parametrize("users", [USERS, set()])
def test_a_dropped_bundle_leaves_only_the_users_files(run, users):
    journal = Journal(Folder.at(run))
    writer = ModelWriter(Leaderboard(journal))
    writer.write()
    plant(run / "models/danet", users)
    plant(run / "models/best", users)
    (fit,) = (fit for fit in journal.fits.values() if fit.family == "danet")
    journal.fits[fit.number] = fit.replace(status="failed")
    assert writer.write()
    assert not writer.write()
    assert set(contents(run / "models/danet")) == users
    assert (run / "models/danet").exists() == bool(users)
    assert set(contents(run / "models/best")) == {*contents(run / "models/lightgbm"), *users}


def test_a_members_folder_goes_even_if_the_manifest_is_lost(run, capfd):
    before, fit = contents(run / "models"), Journal(Folder.at(run)).fits[0]
    plant(run / "models/lightgbm", [f"{fit.family}-0/{name}" for name in fit.model.files])
    (run / "models/lightgbm/manifest.json").write_text("{")
    assert command(capfd, "report", run).status == 0
    assert contents(run / "models") == before


def test_a_users_file_is_set_aside_if_the_bundle_comes_to_need_its_name(made, tmp_path):
    write_bundle(Folder.at(tmp_path), *bundle_of(made, "lightgbm"))
    plant(tmp_path, ["model.onnx", "model.onnx.1"])
    with pytest.warns(UserWarning, match=r"is now model\.onnx\.2"):
        write_bundle(Folder.at(tmp_path), *bundle_of(made, "danet"))
    mine = dict.fromkeys(["model.onnx.1", "model.onnx.2"], b"mine")
    assert contents(tmp_path) == contents(made / "models/danet") | mine


class Killed(BaseException):
    pass


def kill_at(patch, moment):
    """Stop at this change to a folder, and leave the draft that a kill would."""
    changes, write, remove = count(), Folder.write, Folder.remove

    def writing(folder, name, content):
        if next(changes) == moment:
            path = Path(folder.path, name)
            plant(path.parent, [f".{path.name}.draft"])
            raise Killed
        write(folder, name, content)

    def removing(folder, name):
        if next(changes) == moment:
            raise Killed
        remove(folder, name)

    patch.setattr(Folder, "write", writing)
    patch.setattr(Folder, "remove", removing)


@pytest.mark.parametrize("interrupted", ["write", "removal"])
@pytest.mark.parametrize("then", ["write", "removal"])
def test_a_crash_at_any_moment_leaves_nothing_stale(made, tmp_path, monkeypatch, interrupted, then):
    first, second = bundle_of(made, "danet", "danet-0"), bundle_of(made, "danet")
    users = {*USERS, "danet-0/notes.txt"}
    for moment in count():
        folder = Folder.at(path := tmp_path / str(moment))
        write_bundle(folder, *first)
        plant(path, users)
        with monkeypatch.context() as patch:
            kill_at(patch, moment)
            try:
                if interrupted == "write":
                    write_bundle(folder, *second)
                else:
                    remove_bundle(folder.parent, path.name)
                break
            except Killed:
                pass
        wanted = dict.fromkeys(users, b"mine")
        if then == "write":
            write_bundle(folder, *bundle_of(made, "lightgbm"))
            wanted |= contents(made / "models/lightgbm")
        else:
            remove_bundle(folder.parent, path.name)
        assert contents(path) == wanted
    assert moment >= 3


def test_the_list_of_a_write_cannot_name_a_file_outside(made, tmp_path):
    plant(tmp_path, ["outside.txt", "model/.writing.json"])
    (tmp_path / "model/.writing.json").write_text(json.dumps(["../outside.txt"]))
    write_bundle(Folder.at(tmp_path / "model"), *bundle_of(made, "lightgbm"))
    assert (tmp_path / "outside.txt").exists()


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "model.onnx"])
def test_saving_refuses_a_folder_that_holds_something_else(made, tmp_path, name):
    plant(tmp_path, [name])
    with pytest.raises(InputError, match=f"holds {name}, which is not part of a bundle"):
        save_bundle(Folder.at(tmp_path), *bundle_of(made, "lightgbm"))
    assert contents(tmp_path) == {name: b"mine"}
