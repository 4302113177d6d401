"""What the sdist holds, and the wheel that is built from it. check_install.sh installs them."""

import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

import danetune
from support.archives import build
from support.commands import REPOSITORY


def files(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path) for path in paths if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    work = tmp_path_factory.mktemp("sdist")
    with tarfile.open(build("sdist", REPOSITORY, work / "dist")) as archive:
        archive.extractall(work, filter="data")
    return work / f"danetune-{danetune.__version__}"


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    work = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(build("wheel", sdist, work / "dist")) as archive:
        archive.extractall(work / "site")
    return work / "site"


def test_the_sdist_has_the_jobs_the_pins_and_the_manual(sdist):
    wanted = {
        "README.md",
        "cluster.yaml",
        "constraints.txt",
        "docs/reference/runs.md",
        "jobs/tune_all.yaml",
        "runtime/pyproject.toml",
    }
    assert wanted <= files(sdist)
    assert os.access(sdist / "jobs/tune_all.py", os.X_OK)


def test_the_wheel_has_every_file_of_the_package_and_the_search_spaces(wheel):
    spaces = {f"search_spaces/{name}" for name in files(REPOSITORY / "search_spaces")}
    held = files(wheel / "danetune")
    assert held == files(REPOSITORY / "platform/danetune") | spaces
    assert {"py.typed", "search_spaces/danet.yaml", "report/pages/templates/page.html"} <= held
    (about,) = (path for path in wheel.iterdir() if path.name != "danetune")
    assert "danetune = danetune.cli:main" in (about / "entry_points.txt").read_text()


def test_the_wheel_finds_its_own_search_spaces(wheel):
    script = "from danetune.search.spaces import SHIPPED; print(SHIPPED)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=wheel, text=True)
    assert printed.strip() == str(wheel / "danetune/search_spaces")
