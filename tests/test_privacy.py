"""Rare cells of the training rows are in no file that a user would share."""

import json
import re
from base64 import b64decode

import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.numpy
from onnx import numpy_helper
from pyarrow import BufferReader, parquet

from danetune.report.reporter import Reporter
from support.runs import mixed_frame
from support.scheduled_runs import SMALL, scheduled_run

# Enough of each that some are training rows of every fit.
LEVELS = [f"planted{n}x" for n in range(12)]
NUMBERS = np.linspace(0.3, 0.7, 12) + 0.000123457
LABELS = np.linspace(1040, 1100, 12) + 0.0987654


def planted_frame():
    """All other numbers have one decimal or none, so a quantile knot is seldom a planted one."""
    frame = mixed_frame(600, "regression").round({"x": 1, "y": 1, "noise": 1, "label": 0})
    rows = np.arange(12) * 47
    frame.loc[rows, "shop"], frame.loc[rows, "x"], frame.loc[rows, "label"] = (
        LEVELS,
        NUMBERS,
        LABELS,
    )
    return frame


def cells_of(table):
    frame = parquet.read_table(BufferReader(table)).to_pandas()
    return frame.to_csv().encode(), frame.select_dtypes("number").to_numpy(float).ravel()


def decoded(path):
    """A file's bytes, and the numbers in its text and in its arrays."""
    content, arrays = path.read_bytes(), []
    if path.suffix == ".safetensors":
        arrays = list(safetensors.numpy.load(content).values())
    elif path.suffix == ".onnx":
        arrays = [
            numpy_helper.to_array(a) for a in onnx.load_from_string(content).graph.initializer
        ]
    elif path.suffix == ".parquet":
        content, *arrays = cells_of(content)
    elif path.name == "run.json":
        text, *arrays = cells_of(b64decode(json.loads(content)["table"]["features"]["background"]))
        content += text
    arrays.append(np.array(re.findall(rb"\d+\.\d{4,}", content), float))
    return content, [array.ravel() for array in arrays if array.dtype.kind == "f"]


def leaks(tmp_path, **keys):
    keys = {"families": (), "trials": 7, "folds": 2, "set": SMALL | {"danet.curves": 0}} | keys
    board = scheduled_run(tmp_path, planted_frame(), **keys)
    Reporter(board.journal.folder, [board]).write()
    assert {"danet", "lightgbm", "xgboost", "catboost", "kernel"} <= {
        fit.family for fit in board.journal.fits.values() if fit.model
    }
    shared = [tmp_path / "run.json", tmp_path / "report.html", *tmp_path.glob("models/**/*.*")]
    found = set()
    for path in shared:
        content, arrays = decoded(path)
        name = str(path.relative_to(tmp_path))
        found |= {(name, level) for level in LEVELS if level.encode() in content}
        for number in (*NUMBERS, *LABELS):
            forms = np.float64(number), np.float32(number)
            if forms[0].tobytes() in content or any(
                np.isin(forms, array).any() for array in arrays
            ):
                found.add((name, float(number)))
    return pd.DataFrame(sorted(found, key=str), columns=["file", "value"])


def test_by_default_no_planted_value_is_shared(tmp_path):
    assert leaks(tmp_path).to_dict("records") == []


def test_with_keep_training_data_they_are(tmp_path):
    found = leaks(tmp_path, keep_training_data=True)
    assert "models/danet/model.onnx" in set(found.file)
    assert set(found.value) & set(LEVELS)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_search_finds_a_number_in_an_array(tmp_path, kind):
    path = tmp_path / "weights.safetensors"
    path.write_bytes(safetensors.numpy.save({"cells": NUMBERS.astype(kind)}))
    assert any(np.isin(kind(NUMBERS[0]), array) for array in decoded(path)[1])
