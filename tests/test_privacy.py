"""Rare cells of the training rows are in no file that a user would share."""

import gzip
import json
import re
from base64 import b64decode

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import numpy_helper
from pyarrow import BufferReader, parquet

from danetune.families import all_families
from danetune.report.reporter import Reporter
from support.runs import mixed_frame
from support.scheduled_runs import SMALL, scheduled_run
from support.stored import counter_rows, thresholds
from support.tables import reviews

DEFAULTS = {name for name, family in all_families().items() if family.default}
# Enough of each that some are training rows of every fit. No weight is this large.
LEVELS = [f"planted{n}x" for n in range(12)]
NUMBERS = np.linspace(4900, 5100, 12) + 0.123457
# Words of two rows each, and cells of many rows, in a text and in one that is a category too.
WORDS = [f"{first}{second}qzv" for first in "jkw" for second in "jkwx"]
SENTENCE, TITLE, ADDRESS = "my phone is not on the app", "use the game", "jo.quuxley@example.org"
LABELS = np.linspace(1040, 1100, 12) + 0.0987654


def planted_frame(task="regression"):
    """Long enough for `neighbours`, and short enough for `kernel`. Other numbers are round."""
    frame = mixed_frame(2400, task).round({"x": 1, "y": 1, "noise": 1, "label": 0})
    frame["x"] = (5000 + 100 * frame.x).round()
    rows = np.arange(12) * 47
    frame.loc[rows, "shop"], frame.loc[rows, "x"] = LEVELS, NUMBERS
    frame["review"] = reviews(len(frame))[0]
    frame["title"] = [" ".join(text.split()[:2]) for text in frame.review]
    for column in ("review", "title"):
        frame.loc[[*rows, *(rows + 1)], column] += [f" {word}{column}" for word in WORDS * 2]
    frame.loc[rows + 2, ["review", "title"]] = SENTENCE, TITLE
    frame.loc[rows + 3, "review"] += f" {ADDRESS}"
    if task == "regression":
        frame.loc[rows, "label"] = LABELS
    return frame


def cells_of(table):
    frame = parquet.read_table(BufferReader(table)).to_pandas()
    return frame.to_csv().encode(), frame.select_dtypes("number").to_numpy(float).ravel()


def decoded(path):
    """A file's bytes, and the numbers in its text and in its arrays, but for quantile knots."""
    content, arrays = path.read_bytes(), []
    if path.suffix == ".safetensors":
        tensors = safetensors.numpy.load(content)
        arrays = [array for name, array in tensors.items() if not name.endswith(".knots")]
        content = b"".join(array.tobytes() for array in arrays)
    elif path.suffix == ".onnx":
        arrays = [
            numpy_helper.to_array(a) for a in onnx.load_from_string(content).graph.initializer
        ]
    elif path.name in ("model.cbm", "model.ubj", "model.txt"):
        arrays = [thresholds(path.name, content)]
    elif path.suffix == ".gz":
        content = gzip.decompress(content)
    elif path.suffix == ".parquet":
        content, *arrays = cells_of(content)
    elif path.name == "run.json":
        text, *arrays = cells_of(b64decode(json.loads(content)["table"]["features"]["background"]))
        content += text
    arrays.append(np.array(re.findall(rb"(?<!\d)\d+\.\d{4,}", content), float))
    return content, [array.ravel() for array in arrays if array.dtype.kind == "f"]


def leaks_of(path):
    content, arrays = decoded(path)
    yield from (level for level in LEVELS if level.encode() in content)
    texts = (*WORDS, SENTENCE, TITLE, "quuxley")
    yield from (text for text in texts if text.encode() in content.lower())
    for number in (*NUMBERS, *LABELS):
        forms = np.float64(number), np.float32(number)
        if forms[0].tobytes() in content or any(np.isin(forms, array).any() for array in arrays):
            yield float(number)
    if path.name == "model.cbm" and (counter_rows(content) < 3).any():
        yield "a counter of under 3 rows"
    # These store their rows scaled and rotated, where no planted number can be recognised.
    if path.name == "manifest.json":
        members = {member["predictor"] for member in json.loads(content)["members"]}
        yield from (name for name in members if all_families()[name].holds_training_rows)


def run_and_search(out, task="regression", **keys):
    """The fits that gave a model, and each file with what it leaks."""
    board = scheduled_run(out, planted_frame(task), folds=2, **keys)
    Reporter(board.journal.folder, [board]).write()
    shared = [out / "run.json", out / "report.html", *out.glob("models/**/*.*")]
    found = {(str(path.relative_to(out)), value) for path in shared for value in leaks_of(path)}
    return [fit for fit in board.journal.fits.values() if fit.model], found


def test_a_default_run_shares_no_planted_value(tmp_path):
    fits, found = run_and_search(tmp_path, families=(), trials=None, trials_per_family=1, set={})
    assert {fit.family for fit in fits} == DEFAULTS - {"crosses"}
    assert {"student", "refit"} <= {fit.kind for fit in fits}
    assert (tmp_path / "models/danet/model.onnx").exists()
    assert found == set()
    features = json.loads((tmp_path / "run.json").read_text())["table"]["features"]["columns"]
    assert [column["name"] for column in features if column["text"]] == [
        "review",
        "title",
    ]
    # The search would find a word: a common one is there.
    assert b"awful" in decoded(tmp_path / "models/danet/weights.safetensors")[0]
    assert b'"phone"' in decoded(tmp_path / "models/danet/summaries.json.gz")[0]


def test_nor_do_the_defaults_of_a_long_binary_table(tmp_path):
    """`crosses` and CatBoost's combinations run by default only there."""
    keys = {"families": "crosses,catboost", "set": {"catboost.max_ctr_complexity": 4}}
    fits, found = run_and_search(tmp_path, "binary", **keys)
    assert {fit.family for fit in fits} == {"crosses", "catboost"}
    assert found == set()


def test_with_keep_training_data_they_are_shared(tmp_path):
    keys = {"families": (), "trials": None, "trials_per_family": 1, "refine": False}
    sizes = SMALL | {"tabm.epochs": 2, "catboost.rounds": 30, "xgboost.rounds": 30}
    _, found = run_and_search(tmp_path, keep_training_data=True, set=sizes, **keys)
    files, values = map(set, zip(*found, strict=True))
    assert "models/danet/model.onnx" in files
    assert {"neighbours", "kernel", "a counter of under 3 rows"} <= values
    assert values & set(LEVELS)
    assert values & set(NUMBERS)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_search_finds_a_number_in_an_array(tmp_path, kind):
    path = tmp_path / "weights.safetensors"
    path.write_bytes(safetensors.numpy.save({"cells": LABELS.astype(kind)}))
    assert list(leaks_of(path)) == list(LABELS)
