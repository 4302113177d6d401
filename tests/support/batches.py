"""Tables for `jobs/predict.py`, and what `danetune predict` gives for them."""

import numpy as np
import pandas as pd
from pyarrow import parquet

from support.runs import command, make_run, mixed_frame, saved


def dated_frame(rows, seed=0, task="binary"):
    """Its `price` is text with a decimal comma, and its `day` is a date. Both predict the label."""
    frame = mixed_frame(rows, task, seed).rename(columns={"x": "price"})
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta((50 * frame.y.fillna(2)).round(), "D")
    return frame.drop(columns="y").assign(price=(frame.price + 5).round(3), day=days)


def as_text(frame):
    """Alone, a price such as 5,125 would be read as thousands. Only the last rows show the mark."""
    prices = frame.price.clip(1, 9).map("{:.3f}".format).str.replace(".", ",")
    return frame.assign(price=np.where(frame.index < len(frame) - 20, prices, "4,5"))


def dated_run(folder, families="lightgbm", task="binary", **keys):
    table = saved(dated_frame(400, task=task), folder / "train.csv")
    return make_run(folder / "run", table, families=families, **keys)


def predicted(capture, folder, *arguments):
    """The table and the notices of `danetune predict`."""
    said = command(capture, "predict", *arguments, "--out", folder / "wanted.parquet")
    assert said.status == 0, said.err
    return parquet.read_table(folder / "wanted.parquet"), said.err.splitlines()


def assert_same(found, wanted):
    """float32 may round a row differently in another batch."""
    assert found.schema == wanted.schema
    pd.testing.assert_frame_equal(found.to_pandas(), wanted.to_pandas(), rtol=1e-5, atol=1e-6)
