from base64 import b64decode

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from danetune.settings import TableSettings
from danetune.tables.background import RARE_LEVEL, read_background, with_background
from danetune.tables.dataset import FOLD, LABEL, TEST, TRAIN, WEIGHT
from danetune.tables.prepare import prepare
from danetune.tables.schema import Column, Schema

KINDS = {"f": "number", "i": "number", "b": "boolean"}


def background_of(frame, roles=None):
    """All rows train, unless `roles` says otherwise."""
    kinds = {name: KINDS.get(cells.dtype.kind, "category") for name, cells in frame.items()}
    schema = Schema(columns=tuple(Column(name=n, kind=kind) for n, kind in kinds.items()))
    typed = {
        name: pa.array(list(cells)).dictionary_encode()
        if kinds[name] == "category"
        else cells.to_numpy(float)
        for name, cells in frame.items()
    }
    defaults = {LABEL: np.arange(len(frame)) % 2.0, FOLD: np.full(len(frame), TRAIN)}
    schema = with_background(schema, pa.table(typed | defaults | (roles or {})))
    return read_background(schema, schema.names()).to_pandas()


def mixed(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "skewed": rng.lognormal(size=rows),
            "serial": rng.permutation(rows),
            "pairs": rng.permutation(rows) // 2,
            "mostly_zero": rng.normal(size=rows) * (rng.random(rows) < 0.3),
            "gappy": np.where(rng.random(rows) < 0.25, np.nan, rng.normal(size=rows)),
            "flag": rng.random(rows) < 0.25,
            "name": [f"n{n}" if n % 2 else "ab"[n % 4 // 2] for n in range(rows)],
        }
    )


@pytest.mark.parametrize("rows", [2, 3, 7, 40, 64, 200, 5000])
def test_no_rare_value_is_written_nor_any_that_rounds_to_one(rows):
    frame = mixed(rows)
    background = background_of(frame)
    assert 0 < len(background) <= 64
    for name, cells in frame.items():
        counts = cells.value_counts()
        rare = counts.index[counts < 3]
        if name == "name":
            assert not background[name].isin(rare).any()
        else:
            written = background[name].to_numpy(np.float32)
            assert not np.isin(written, rare.to_numpy(np.float32)).any(), name
    assert background.flag.dropna().isin([0, 1]).all()


def test_each_column_keeps_its_distribution():
    frame = mixed(5000)
    background, shares = background_of(frame), [0.1, 0.5, 0.9]
    assert (list(background), len(background)) == (list(frame), 64)
    for name in ("skewed", "serial", "gappy"):
        below = [(frame[name].dropna() < q).mean() for q in background[name].quantile(shares)]
        assert below == pytest.approx(shares, abs=0.02)
    assert (background.mostly_zero == 0).mean() == pytest.approx(0.7, abs=0.03)
    assert background.gappy.isna().mean() == pytest.approx(0.25, abs=0.03)
    assert background.flag.mean() == pytest.approx(0.25, abs=0.03)
    assert background.name.value_counts().to_dict() == {RARE_LEVEL: 32, "a": 16, "b": 16}


def test_a_level_needs_three_rows_and_a_blank_does_not():
    background = background_of(pd.DataFrame({"c": [*"aaabbc", ""], "x": np.arange(7.0)}))
    assert background.c.value_counts().to_dict() == {"a": 3, RARE_LEVEL: 3, "": 1}


def test_columns_keep_their_correlations():
    x, other, noise = np.random.default_rng(0).normal(size=(3, 3000))
    side = np.where(x > 0, "high", "low")
    frame = pd.DataFrame({"x": x, "opposite": 0.2 * noise - x, "other": other, "side": side})
    background = background_of(frame, {LABEL: x + other})
    assert background.x.corr(background.opposite) < -0.85
    assert abs(background.x.corr(background.other)) < 0.3
    assert background.x.corr(background.side == "high") > 0.5


def test_no_row_equals_a_rare_training_row_even_by_chance():
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(400, 5)), columns=[*"abcde"])
    background, counts = background_of(frame), frame.value_counts()
    assert len(background) == 64
    assert background.merge(counts[counts < 3].reset_index().astype(float)).empty


def test_a_table_of_every_combination_still_has_a_background():
    grid = pd.MultiIndex.from_product([range(4)] * 3, names=[*"abc"]).to_frame(index=False)
    assert len(background_of(grid)) == 64


def test_rows_count_by_weight():
    frame = pd.DataFrame({"kind": ["a", "b"] * 200, "x": np.arange(400.0)})
    background = background_of(frame, {WEIGHT: np.tile([3.0, 1.0], 200)})
    assert background.kind.value_counts().to_dict() == {"a": 48, "b": 16}


@pytest.mark.parametrize(("role", "values"), [(FOLD, [TRAIN, TEST]), (WEIGHT, [1.0, 0.0])])
def test_test_rows_and_rows_of_weight_0_shape_nothing(role, values):
    frame = mixed(300)
    both = pd.concat([frame, frame, mixed(300, seed=1)], ignore_index=True)
    roles = {role: np.repeat(values, [300, 600])}
    pd.testing.assert_frame_equal(background_of(both, roles), background_of(frame))


def test_a_prepared_table_has_a_background_with_no_real_date_and_no_label():
    frame = mixed(300)[["skewed", "flag"]].assign(day=pd.date_range("2024-01-01", periods=300))
    info = prepare(TableSettings(table=frame, target="flag"), seed=0).info
    saved = parquet.read_table(pa.BufferReader(b64decode(info.features.background))).to_pandas()
    assert list(saved) == ["skewed", "day"]
    days = pd.to_datetime(saved.day, unit="s")
    assert days.between(frame.day.min(), frame.day.max()).all()
    assert not days.isin(frame.day).any()
