import sys

import pytest

from commands import write_line
from danetune import families
from simulated_cluster import quiet_environment
from with_toys import NAMES, TOYS


@pytest.fixture
def environment():
    with quiet_environment() as variables:
        yield variables


@pytest.fixture
def line(tmp_path):
    return write_line(tmp_path / "line.csv")


@pytest.fixture
def toys(monkeypatch):
    """Adds the toy families to this process."""
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(TOYS)])
    yield families.all_families()
    for name in NAMES:
        del sys.modules[name]
        delattr(families, name.rpartition(".")[2])
