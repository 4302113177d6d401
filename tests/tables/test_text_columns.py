"""Which columns are text, and a text's way from a file to a prediction."""

import hashlib
import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import danetune
from danetune.bundles.onnx_file import run
from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.inspection import inspect_table
from danetune.tables.prepare import prepare
from support.scheduled_runs import scheduled_run
from support.tables import reviews

ROWS = 600
RNG = np.random.default_rng(0)
JOBS = ["Nurse", "Driver", "Analyst", "Clerk", "Officer", "Chef", "Judge", "Pilot"]
RANKS = ["Senior", "Junior", "Chief", "Deputy", "Acting", "Trainee", "Lead", "Night"]


def joined(joint, *choices):
    return [joint.join(RNG.choice(own) for own in choices) for _ in range(ROWS)]


def unspaced(length):
    return ["".join(map(chr, p)) for p in RNG.integers(0x4E00, 0x4E08, (ROWS, length))]


COLUMNS = {
    "sentences": (reviews(ROWS)[0], "text"),
    "canned sentences": ([f"we could not reach the {JOBS[n % 8]}" for n in range(ROWS)], "text"),
    "with addresses": (
        [f"{t} to a{n}@example.org" for n, t in enumerate(reviews(ROWS)[0])],
        "text",
    ),
    "sentences among numbers": (
        [n if n % 5 < 3 else f"{t} {t}" for n, t in enumerate(reviews(ROWS)[0])],
        "text",
    ),
    "job titles": (joined(" ", RANKS, JOBS), "text"),
    "tags": (joined("|", RANKS, JOBS, JOBS), "text"),
    "no spaces": (unspaced(20), "text"),
    "short names with no spaces": (unspaced(2), "category"),
    "few levels": (joined(" ", RANKS[:3], JOBS), "category"),
    "numbered": ([f"Store {n % 100}" for n in range(ROWS)], "category"),
    "digits": ([f"{n % 90} {n % 9} {n % 10}" for n in range(ROWS)], "category"),
    "uuids": ([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(ROWS)], None),
    "hashes": ([hashlib.sha256(bytes(n)).hexdigest() for n in range(ROWS)], None),
    "plates": ([f"{JOBS[n % 8][:2]}-{n:03}-{RANKS[n % 7][:2]}" for n in range(ROWS)], None),
    "addresses": ([f"{name}@example.org" for name in joined(".", RANKS, JOBS)], None),
}


def settings_of(cells, **keys):
    frame = pd.DataFrame({"c": cells, "x": RNG.random(ROWS), "y": np.arange(ROWS) % 2})
    return TableSettings(table=frame, target="y", **keys)


def kind_of(cells, legacy=False, **keys):
    schema = prepare(settings_of(cells, **keys), seed=0, legacy=legacy).info.features
    return next((column.read_as for column in schema.columns if column.name == "c"), None)


@pytest.mark.parametrize("name", COLUMNS)
def test_text_is_found_and_ids_stay_what_they_are(name):
    cells, kind = COLUMNS[name]
    assert kind_of(cells) == kind


def test_products_among_bare_amounts_are_text_with_a_notice():
    names = COLUMNS["job titles"][0]
    cells = [f"{n} oz {name}" if n % 2 else f"{n} kg" for n, name in enumerate(names)]
    cells[::10] = [f"{n} lb" for n in range(ROWS // 10)]
    info = prepare(settings_of(cells), seed=0).info
    assert info.features.names("text") == ["c"]
    assert any("'c' as text" in notice and "other units" in notice for notice in info.notices)


def test_flags_outrank_what_is_found():
    assert kind_of(COLUMNS["numbered"][0], text="c") == "text"
    assert kind_of(np.arange(ROWS) % 7, text="c") == "text"
    assert kind_of(COLUMNS["job titles"][0], categorical="c") == "category"
    for keys in ({"text": "y"}, {"text": "c", "ignore": "c"}, {"text": "c", "group": "c"}):
        with pytest.raises(InputError, match="--text cannot name"):
            kind_of(COLUMNS["tags"][0], **keys)
    with pytest.raises(InputError, match="no column 'cc'"):
        kind_of(COLUMNS["tags"][0], text="cc")


def test_a_run_of_format_1_has_no_text():
    assert kind_of(COLUMNS["sentences"][0], legacy=True) is None
    assert kind_of(COLUMNS["job titles"][0], legacy=True) == "category"


def test_screening_a_very_wide_table_keeps_its_text():
    frame = pd.DataFrame(RNG.random((100, 2500))).add_prefix("x")
    frame = frame.assign(c=COLUMNS["sentences"][0][:100], y=np.arange(100) % 2)
    schema = prepare(TableSettings(table=frame, target="y"), seed=0).info.features
    assert schema.screened_out
    assert schema.names("text") == ["c"]


def test_inspect_counts_a_texts_blanks():
    cells = [None, "", *COLUMNS["sentences"][0][2:]]
    inspection = inspect_table(settings_of(cells), seed=0)
    assert inspection.missing == {"c": 2, "x": 0}
    assert not inspection.cautions


def test_a_run_learns_from_a_table_of_text_alone(tmp_path):
    (texts, label), (new, truth) = reviews(900), reviews(200, seed=1)
    pd.DataFrame({"review": texts, "label": label}).to_csv(path := tmp_path / "r.csv", index=False)
    scheduled_run(tmp_path / "run", path, folds=2)
    new = pd.DataFrame({"review": [*new, None]})
    for name in ("best", "danet"):
        model = danetune.load(tmp_path / "run/models" / name)
        probabilities = np.asarray(model.predict_proba(new))
        assert roc_auc_score(truth, probabilities[:-1, 1]) > 0.95
    raw = {"review": new.fillna("").to_numpy(object)}
    graph = (tmp_path / "run/models/danet/model.onnx").read_bytes()
    np.testing.assert_allclose(run(graph, raw)[1], probabilities, atol=1e-4)
    effects, baseline = model.explain(new[:5])
    assert list(effects.columns) == ["review"]
    explained = probabilities[:5, int(label.mean() <= 0.5)]
    np.testing.assert_allclose(effects.review + baseline, explained, atol=1e-6)


def test_an_estimator_takes_text_features():
    y = np.arange(900) % 2
    x = pd.DataFrame({"note": [f"{'late' if late else 'paid'} {n}" for n, late in enumerate(y)]})
    with pytest.raises(InputError, match="an id"):
        danetune.DANetClassifier().fit(x, y)
    fitted = danetune.DANetClassifier(text_features=[0], depth=2, epochs=4, random_state=0)
    assert fitted.fit(x[:700], y[:700]).score(x[700:], y[700:]) > 0.95
