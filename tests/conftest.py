import os
import sys

import pytest
import torch

from danetune import families
from support.commands import write_line
from support.simulated_cluster import quiet_environment
from support.with_toys import NAMES, TOYS

# The manual's examples import onnxruntime themselves.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Triton reads this when it is first imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_collection_modifyitems(items):
    """The files that start Ray are the longest, so they go first and the others fill in."""
    slow = {item.path for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: item.path not in slow)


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
