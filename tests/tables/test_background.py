from base64 import b64decode

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from danetune.settings import TableSettings
from danetune.tables.prepare import prepare


def background_of(frame, **settings):
    dataset = prepare(TableSettings(table=frame, target="label", **settings), seed=0)
    saved = pa.BufferReader(b64decode(dataset.info.features.background))
    return parquet.read_table(saved).to_pandas(), dataset


def frame(rows):
    x = np.random.default_rng(0).permutation(rows) + 0.5
    return pd.DataFrame({"x": x, "kind": np.where(x % 2 < 1, "a", "b"), "label": x < rows / 16})


def test_it_holds_features_of_training_rows_with_each_class_in_its_share():
    table = frame(800)
    background, dataset = background_of(table)
    assert (list(background), background.x.nunique()) == (["x", "kind"], 64)
    scored = dataset.held_out.to_pandas().query("` fold` <= 0")[" row"]
    assert not background.x.isin(table.x[scored]).any()
    assert background.merge(table).label.value_counts().to_dict() == {False: 60, True: 4}


def test_rows_are_taken_by_weight():
    table = frame(800).assign(w=lambda rows: (rows.kind == "a") * 2.5)
    assert set(background_of(table, weight="w")[0].kind) == {"a"}


def test_a_small_table_gives_each_training_row_once():
    background, dataset = background_of(frame(60))
    assert len(background) == background.x.nunique() == dataset.info.train_rows
