import tarfile

import pytest

from support.make_fixture import FIXTURES


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    """The bundles and rows of both formats, in the folders `1` and `2`."""
    folder = tmp_path_factory.mktemp("kept")
    for version in "12":
        with tarfile.open(FIXTURES / f"run{version}-bundle{version}.tar.xz") as archive:
            archive.extractall(folder / version, filter="data")
    return folder
