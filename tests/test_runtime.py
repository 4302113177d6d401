"""The wheel of danetune-runtime, in processes that can import only what it declares.

check_install.sh installs it for real.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement

import danetune
from danetune.cli.runtime import COMMANDS
from danetune.families import all_families
from support import manual
from support.archives import build
from support.commands import REPOSITORY
from support.make_fixture import FIXTURES
from support.runs import command, make_run, mixed_frame

ARCHIVES = sorted(FIXTURES.glob("*.tar.xz"))
PREDICT = """
import json, sys, danetune
models = {name: danetune.load(f"run/models/{name}") for name in sys.argv[1:]}
print(json.dumps({name: m.predict_proba("rows.csv").tolist() for name, m in models.items()}))
"""
WHICH = "import danetune.cli as cli, danetune.installation as i; print(cli.__file__, i.IS_RUNTIME)"


class Runtime:
    """The unpacked wheel, and for each extra a folder of links to the distributions it needs."""

    def __init__(self, work):
        self.site, self._work = work / "site", work
        with zipfile.ZipFile(build("wheel", REPOSITORY / "runtime", work / "dist")) as archive:
            archive.extractall(self.site)
        (self.distribution,) = metadata.distributions(path=[str(self.site)])

    def needed(self, extra=""):
        found, waiting = {}, [(self.distribution, extra)]
        while waiting:
            distribution, extra = waiting.pop()
            for wanted in map(Requirement, distribution.requires or ()):
                applies = not wanted.marker or wanted.marker.evaluate({"extra": extra})
                if applies and wanted.name not in found:
                    found[wanted.name] = own = metadata.distribution(wanted.name)
                    waiting += [(own, name) for name in ("", *wanted.extras)]
        return found

    def libraries(self, extra=""):
        if not (folder := self._work / f"with-{extra}").exists():
            folder.mkdir()
            for own in self.needed(extra).values():
                for top in {file.parts[0] for file in own.files} - {"..", "__pycache__"}:
                    if not (folder / top).exists():
                        (folder / top).symlink_to(own.locate_file(top))
        return folder

    def python(self, *arguments, status=0, extra="", later=()):
        """Without `site`, Python sees nothing of this environment."""
        path = os.pathsep.join(map(str, [self.site, self.libraries(extra), *later]))
        python = [sys.executable, "-S", "-W", "error:DANet predicts in NumPy"]
        variables = os.environ | {"PYTHONPATH": path}
        done = subprocess.run([*python, *arguments], env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    def danetune(self, *arguments, **options):
        return self.python("-m", "danetune", *arguments, **options)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return Runtime(tmp_path_factory.mktemp("runtime"))


@pytest.fixture(autouse=True)
def expected(request, tmp_path, monkeypatch):
    """The working directory has a run of every family. Returns what its models predict."""
    with tarfile.open(getattr(request, "param", ARCHIVES[-1])) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def assert_predict(runtime, expected, extra, *names):
    names = names or [name for name, own in all_families().items() if own.extra == extra]
    predicted = json.loads(runtime.python("-c", PREDICT, *names, extra=extra).stdout)
    assert predicted
    for name in names:
        np.testing.assert_allclose(predicted[name], expected[name]["probabilities"], atol=1e-4)


def test_it_has_the_packages_version_and_none_of_its_heavy_dependencies(runtime):
    assert runtime.distribution.version == danetune.__version__
    heavy = {"llvmlite", "pandas", "ray", "scikit-learn", "torch"}
    assert heavy.isdisjoint(runtime.needed())
    assert heavy - runtime.needed("all").keys() == {"ray"}


@pytest.mark.parametrize("expected", ARCHIVES, ids=lambda path: path.name[:12], indirect=True)
def test_these_families_need_no_extra(runtime, expected):
    names = [name for name, family in all_families().items() if not family.extra]
    assert "danet" in names
    assert_predict(runtime, expected, "", *names, "tabm")


@pytest.mark.parametrize("extra", sorted({f.extra for f in all_families().values()} - {None}))
def test_an_extra_is_enough_for_its_families(runtime, expected, extra):
    assert_predict(runtime, expected, extra)


def test_one_message_names_every_missing_extra(runtime, tmp_path):
    manifest = json.loads((tmp_path / "run/models/danet/manifest.json").read_text())
    manifest |= {"members": [], "onnx": None, "background_sha256": None}
    for name in ("danet", "xgboost", "node", "fcnn"):
        folder = shutil.copytree(tmp_path / "run/models" / name, tmp_path / "mixed" / name)
        (member,) = json.loads((folder / "manifest.json").read_text())["members"]
        manifest["members"].append(member | {"folder": name, "weight": 0.25})
    (tmp_path / "mixed/manifest.json").write_text(json.dumps(manifest))
    assert runtime.danetune("predict", "mixed", "rows.csv", status=2).stderr == (
        "This model has members whose libraries are not installed: fcnn, node and xgboost. "
        "Run: pip install 'danetune-runtime[nets,xgboost]'\n"
    )


def test_a_library_that_cannot_be_loaded_is_named(runtime, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: no such file')")
    printed = runtime.danetune("predict", "run/models/lightgbm", "rows.csv", status=2).stderr
    assert printed.startswith("This model needs lightgbm, which cannot be loaded: libgomp.so.1")
    assert "apt-get install libgomp1" in printed


def test_predict_explains_a_workbook_with_a_model_from_a_runs_records(runtime, expected):
    shutil.rmtree("run/models")
    pd.read_csv("rows.csv", keep_default_na=False).to_excel("rows.xlsx", index=False)
    done = runtime.danetune("predict", "run/models/danet", "rows.xlsx", "--explain", "1")
    scores = pd.read_csv(io.StringIO(done.stdout))
    np.testing.assert_allclose(
        scores.filter(regex="^p_"), expected["danet"]["probabilities"], atol=1e-4
    )
    assert scores.reason_1.notna().all()


def test_evaluate_takes_a_users_metric(runtime, tmp_path):
    (tmp_path / "own.py").write_text("def rows(y_true, y_pred):\n    return len(y_true) + 0.125")
    done = runtime.danetune("evaluate", "run/models/danet", "rows.csv", "--metric", "own:rows")
    assert "12.1" in done.stdout


def test_serve(runtime):
    script = REPOSITORY / "tests/support/check_served.py"
    assert "served" in runtime.python("-P", script, ".", "danet").stdout


def test_drift_and_compare_print_what_the_full_package_does(runtime, capfd):
    make_run("new", mixed_frame(300), families="crosses")
    mixed_frame(200, seed=1).to_csv("later.csv", index=False)
    model = "new/models/crosses"
    for arguments in (["drift", model, "later.csv"], ["compare", model, model, "later.csv"]):
        capfd.readouterr()
        wanted = command(capfd, *arguments)
        assert wanted.status == 0
        assert runtime.danetune(*arguments).stdout.split() == wanted.out.split()


def test_python_predicts_for_dicts_and_says_what_else_needs(runtime):
    script = """
import csv, pickle, pydoc, danetune, numpy as np
model, rows = danetune.load("run/models/danet"), list(csv.DictReader(open("rows.csv")))
wanted = model.predict_proba("rows.csv")
assert (model.predict_proba(rows) == wanted).all()
assert (model.predict_proba({n: np.array([r[n] for r in rows]) for n in rows[0]}) == wanted).all()
np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(rows[0]), wanted[:1])
assert danetune.load("ranges/danet").predict_quantiles("ranges.csv").size
assert danetune.load("trend").predict("trend.csv").size
pydoc.render_doc(danetune)
open("rows.svm", "w").write("1 1:0.5 2:1\\n")
open("rows.sav", "wb").write(b"$FL2@(#) SPSS")
for call in (
    lambda: model.explain(rows),
    lambda: danetune.Run("run").leaderboard,
    lambda: model.predict("rows.svm"),
    lambda: model.predict("sklearn:wine"),
    lambda: model.predict("rows.sav"),
    lambda: model.save("copy"),
    lambda: danetune.Run("run").refit(0),
    lambda: danetune.tune("rows.csv", "label"),
    lambda: danetune.resume("run"),
    lambda: danetune.DANetClassifier,
):
    try:
        call()
    except danetune.InputError as error:
        print(str(error).split("pip install ")[1])
"""
    extras = ["pandas", "pandas", "sklearn", "sklearn", "readstat"]
    wanted = [f"'danetune-runtime[{extra}]'" for extra in extras] + ["danetune"] * 5
    assert runtime.python("-c", script).stdout.splitlines() == wanted


def test_help_lists_what_it_can_do_and_the_rest_says_what_to_install(runtime):
    rows = [line.strip("│| ") for line in runtime.danetune("--help").stdout.splitlines()]
    listed = {row.split("  ")[0] for row in rows} & set(manual.COMMANDS)
    assert listed == set(COMMANDS)
    for arguments in (["tune", "rows.csv", "--target", "label"], ["report", "--help"]):
        assert runtime.danetune(*arguments, status=2).stderr == (
            f"`danetune {arguments[0]}` needs the full package, and only danetune-runtime is "
            "installed. Run: pip install danetune\n"
        )


def test_it_shares_no_file_with_the_full_package_and_gives_way_to_it(runtime):
    about = f"danetune_runtime-{danetune.__version__}.dist-info"
    assert {p.name for p in runtime.site.iterdir()} - {"__pycache__"} == {
        "danetune.py",
        "danetune_runtime",
        about,
    }
    own, full = runtime.site / "danetune_runtime", REPOSITORY / "platform"
    assert runtime.python("-c", WHICH).stdout == f"{own}/danetune/cli/__init__.py True\n"
    printed = runtime.python("-c", WHICH, later=[full]).stdout
    assert printed == f"{full}/danetune/cli/__init__.py False\n"
