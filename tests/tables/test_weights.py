"""Rows of weight 0 shape nothing."""

import numpy as np
import pandas as pd
import pytest

from danetune.tables import rows as rows_module
from danetune.tables.dataset import ROW
from danetune.tables.readers import parquet

RNG = np.random.default_rng(0)
X = RNG.normal(size=900).round(6)
OFF = (RNG.random(900) < 0.2) | (np.arange(900) < 150)


@pytest.mark.parametrize(
    ("labels", "placeholder"),
    [(X, -9999), (X, "unknown"), ((X > 0) * 1, -1), ((X > 0) * 1, 0.5), ((X > 1) * 1, 1)],
)
def test_the_table_is_as_if_they_were_deleted(prepared, csv_of, labels, placeholder):
    frame = pd.DataFrame({"id": range(900), "x": X, "same": 1, "w": 2, "y": labels}).astype(str)
    frame.loc[OFF, ["x", "same", "w", "y"]] = ["void", "2", "0.0", str(placeholder)]
    (info, rows), (wanted, wanted_rows) = (
        prepared(csv_of(part.to_dict("list")), weight="w", ignore="id")
        for part in (frame, frame[~OFF])
    )
    assert (info.target, info.features.columns) == (wanted.target, wanted.features.columns)
    assert rows.drop(ROW) == wanted_rows.drop(ROW)
    assert rows[ROW].to_pylist() == np.flatnonzero(~OFF).tolist()
    assert any(f"{OFF.sum()} rows" in notice and "weight 0" in notice for notice in info.notices)


def test_in_large_and_held_out_files_too(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PART_BYTES", 1)
    monkeypatch.setattr(rows_module, "LAZY_BYTES", 1)
    frame = pd.DataFrame({"n": range(900), "x": X, "w": ~OFF * 1.0, "y": np.where(OFF, 7, X > 0)})
    frame.to_parquet(path := tmp_path / "big.parquet", row_group_size=100)
    info, rows = prepared(path, test=frame.assign(x=X + 1e-3), weight="w")
    assert (info.target.classes, info.features.names()) == ((0, 1), ["x"])
    assert info.test_rows == (~OFF).sum() == len(rows) / 2
