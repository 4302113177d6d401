"""A run of format 1 keeps the schema and the splits that it began with."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.runs.journal import read_info
from danetune.storage import Folder
from support import runs

# What the release that wrote format 1 gives for `awkward()`.
FINGERPRINT = "8e25b1290f6938e450fd43d8a94ed79a"


def awkward():
    """Addresses, copies, rows of weight 0 and a wild target."""
    n = np.arange(600) % 500
    y = np.where(n == 8, 1e9, n * 37 % 101 / 4)
    mail = [f"p{k % 40}@example.com" for k in n]
    return pd.DataFrame({"x": n / 8, "z": n * 7 % 97 / 2, "mail": mail, "w": n % 5, "y": y})


@pytest.fixture
def old_run(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "prepare_table", partial(runs.prepare_table, legacy=True))
    table = runs.saved(awkward(), tmp_path / "table.csv")
    run = runs.make_run(tmp_path / "run", table, "y", weight="w")
    path = run / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 1}))
    return run


def test_it_resumes_and_refits_as_it_began(old_run, prepared):
    run = danetune.resume(old_run, quiet=True)
    info = read_info(Folder.at(old_run))
    assert (info.format_version, info.fingerprint) == (1, FINGERPRINT)
    assert info.table.features.names() == ["x", "z", "mail"]
    np.testing.assert_allclose(run.refit(0).predict(awkward()), run.load(0).predict(awkward()))
    assert prepared(awkward(), weight="w")[0].fingerprint != FINGERPRINT
