"""A dict gives what its row gives in a table: the same numbers, warnings and errors."""

import pickle
import random
import tarfile
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.bundles.scorer import Scorer
from support.cells import cell
from support.make_fixture import FIXTURES
from support.runs import FAMILIES

RUNS = ("run1-bundle1", "run2-bundle2")
# Each bundle, its rows, and how many random calls it gets.
BUNDLES = [
    *((f"{run}/run/models/{name}", f"{run}/rows.csv", 6) for run in RUNS for name in FAMILIES),
    *((f"{run}/run/models/best", f"{run}/rows.csv", 12) for run in RUNS),
    (f"{RUNS[1]}/trend", f"{RUNS[1]}/trend.csv", 60),
    *(
        (f"{RUNS[1]}/ranges/{name}", f"{RUNS[1]}/ranges.csv", 30)
        for name in ("danet", "lightgbm", "xgboost")
    ),
]
READING = [*[{}] * 5, {"decimal": ","}, {"day_first": True}, {"timezone": "Asia/Tokyo"}, {"x": 1}]
# torch and BLAS round a product of one row in another way than one of many.
ROUNDING = {"rtol": 1e-5, "atol": 1e-6}


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    for name in RUNS:
        with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
            archive.extractall(folder / name, filter="data")
    return folder


@pytest.fixture(scope="module")
def danet(kept):
    rows = pd.read_csv(kept / RUNS[1] / "rows.csv").to_dict("records")
    return danetune.load(kept / RUNS[1] / "run/models/danet"), rows


def numbers(model):
    if len(model.classes_):
        return model.predict_proba
    return model.predict_quantiles if len(model.quantiles_) else model.predict


def outcome(predict, table, reading):
    """The predictions or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = predict(table, **reading)
        except danetune.InputError as error:
            result = str(error)
    return result, [(str(warning.message), warning.filename) for warning in caught]


def changed(rng, row, columns):
    row = row | {column.name: cell(rng, column) for column in rng.sample(columns, 2)}
    name = rng.choice(columns).name
    match rng.randrange(12):
        case 0:
            del row[name]
        case 1:
            row[name.upper()] = row.pop(name)
        case 2:
            row[f" {name} "] = row.pop(name)
        case 3:
            row[rng.choice([name.upper(), f"{name} ", "", 7, "extra"])] = rng.choice([1, "a"])
    return dict(rng.sample(list(row.items()), len(row)))


@pytest.mark.parametrize(("bundle", "table", "calls"), BUNDLES, ids=[each[0] for each in BUNDLES])
def test_the_short_path_and_a_table_agree(kept, bundle, table, calls, monkeypatch):
    model, rows = danetune.load(kept / bundle), pd.read_csv(kept / table).to_dict("records")
    columns, rng = model._scorer.manifest.features.columns, random.Random(bundle)
    by_column = {name: [row[name] for row in rows[:2]] for name in rows[0]}
    cases = [(rows[0], {}), (rows * 2, {}), (by_column, {})]
    for _ in range(60 if bundle.endswith("danet") else calls):
        few = [changed(rng, row, columns) for row in rng.sample(rows, rng.choice([1, 1, 1, 3]))]
        cases.append((few[0] if len(few) == 1 else few, rng.choice(READING)))
    short = [outcome(numbers(model), *case) for case in cases]
    monkeypatch.setattr(Scorer, "typed_records", lambda *_: None)
    for case, found in zip(cases, short, strict=True):
        np.testing.assert_equal(found, outcome(numbers(model), *case), err_msg=str(case))


@pytest.mark.filterwarnings("ignore:.*unseen or rare")
@pytest.mark.parametrize(("bundle", "table", "_"), BUNDLES, ids=[each[0] for each in BUNDLES])
def test_a_row_alone_opens_no_table_and_scores_as_in_its_file(kept, bundle, table, _, monkeypatch):
    model = danetune.load(kept / bundle)
    wanted, chosen = numbers(model)(kept / table), model.predict(kept / table)
    monkeypatch.delattr(Scorer, "open")
    as_text = pd.read_csv(kept / table, dtype=str, keep_default_na=False).to_dict("records")
    alone = np.concatenate([numbers(model)(row) for row in as_text])
    np.testing.assert_allclose(alone, wanted, **ROUNDING)
    first = model.predict(as_text[0])
    assert (first.dtype, first.shape) == (chosen.dtype, (1,))
    assert first[0] == (chosen[0] if len(model.classes_) else pytest.approx(chosen[0], rel=1e-5))


def test_a_column_that_is_blank_in_many_dicts_gets_its_notice(danet):
    model, rows = danet
    _, notices = outcome(model.predict, [row | {"x": None} for row in rows * 2], {})
    assert "No row has a value for 'x'" in notices[-1][0]


def test_a_list_in_a_column_that_is_not_read_does_not_repeat_or_drop_the_row(danet):
    model, rows = danet
    for row in (rows[0], rows[0] | {"x": "unreadable"}):
        wanted = outcome(model.predict_proba, row, {})
        for tags in ([], ["a", "b"], {"a": 1}):
            np.testing.assert_equal(outcome(model.predict_proba, row | {"tags": tags}, {}), wanted)


@pytest.mark.filterwarnings("ignore:.*unseen or rare")
def test_threads_and_a_pickled_copy_get_the_same(danet):
    model, rows = danet
    wanted = [model.predict_proba(row) for row in rows] * 20
    copy = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(copy.predict_proba, rows * 20)), wanted)
