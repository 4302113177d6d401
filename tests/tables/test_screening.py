"""Very wide tables are screened, for each fold on its own training rows."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

import danetune
from danetune.features.cache import Cache
from danetune.features.encoding import Encoding
from danetune.features.fold import Fold
from danetune.settings import TableSettings
from danetune.tables import relevance, rows, screening
from danetune.tables.dataset import ALL_ROWS, FOLD, ROW, TEST
from danetune.tables.design import Design
from danetune.tables.prepare import prepare
from support import runs


def noise(count, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, columns)), rng.normal(size=count)


def frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def sparse_frame(count=250, seed=0):
    x, error = noise(count, 600, seed)
    return frame(x, x[:, [7, 300, 599]].sum(axis=1) + error / 3 > 0)


def dataset_of(table, **keys):
    return prepare(TableSettings(table=table, target="y"), seed=0, **keys)


def names(info, fold):
    return info.of_fold(fold).features.names()


def kept(x, y, *, categories=False, weights=None, units=None):
    cells = [pa.array(c).dictionary_encode() if categories else pa.array(c) for c in x.T]
    design = Design.of(pa.table(cells, [str(n) for n in range(len(cells))]))
    return set(
        relevance.relevant_columns(
            design,
            y.astype(float),
            np.ones(len(y)) if weights is None else weights,
            np.arange(len(y)) if units is None else units,
            classes=y.dtype.kind != "f",
        ).tolist()
    )


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(lambda x, e: x[:, :3].sum(axis=1) + e > 0, id="binary"),
        pytest.param(lambda x, e: x[:, :3].argmax(axis=1), id="multiclass"),
        pytest.param(lambda x, e: np.exp(2 * x[:, :3].sum(axis=1) + e), id="heavy tail"),
        pytest.param(lambda x, e: (x[:, :3] ** 2).sum(axis=1) + e > 2.4, id="U-shaped"),
        pytest.param(lambda x, e: np.sin(3 * x[:, :3]).sum(axis=1) + e, id="periodic"),
        pytest.param(lambda x, e: 20 * x[:, 0] + x[:, 1] + x[:, 2] + e, id="behind a strong one"),
        pytest.param(lambda x, e: x[:, 0] * (1 + x[:, 1]) + x[:, 2] + e, id="interaction"),
        pytest.param(lambda x, e: 2 * x[:, 0] * x[:, 1] + x[:, 2] + e, id="product"),
    ],
)
def test_the_few_columns_with_signal_are_found(rule):
    x, error = noise(600, 2500)
    assert {0, 1, 2} <= (found := kept(x, rule(x, error / 3)))
    assert len(found) < 12


def test_blanks_categories_and_rare_flags_count():
    x, error = noise(500, 1500)
    blank = np.random.default_rng(1).random(x.shape) < 0.3
    found = kept(np.where(blank, np.nan, x), x[:, 0] + 2 * blank[:, 1] + error / 3)
    assert {0, 1} <= found
    assert len(found) < 12
    levels = np.digitize(x, [-1, -0.3, 0.3, 1])
    found = kept(levels, (levels[:, :3] % 2).sum(axis=1) + error / 3, categories=True)
    assert {0, 1, 2} <= found
    assert len(found) < 12
    assert 9 in kept((x > 2) * 1.0, 5.0 * (x[:, 9] > 2) + error)


def test_dense_signal_keeps_every_column():
    x, error = noise(1000, 1100)
    assert len(kept(x, x.sum(axis=1) + error)) == 1100


def test_many_weak_columns_are_kept_though_few_are_significant():
    x, error = noise(300, 3000)
    x[:, :600] += 0.2 * (error > 0)[:, None]
    assert len(kept(x, error > 0) & set(range(600))) > 400


def test_columns_that_only_correlate_with_the_signal_go():
    x, error = noise(400, 2500)
    x += noise(400, 8, 1)[0] @ noise(8, 2500, 2)[0] / 4
    found = kept(x, x[:, :3].sum(axis=1) + error / 3)
    assert {0, 1, 2} <= found
    assert len(found) <= 100


def test_weights_and_groups_count():
    x, error = noise(300, 2500)
    # Each row comes with both labels, and only the weights say which is right.
    y = x[:, :2].sum(axis=1) + error / 3 > 0
    twice = np.tile(np.arange(300), 2)
    assert {0, 1} <= kept(x[twice], np.r_[y, ~y], weights=np.repeat([9.0, 1.0], 300), units=twice)
    found = kept(x[twice], y[twice], units=twice)
    assert {0, 1} <= found
    assert len(found) < 12


def shuffled_scores(seed, folder):
    """The AUC of a linear model on each fold's validation rows, and on the test rows."""
    x, error = noise(300, 600, seed)
    dataset = prepare(TableSettings(table=frame(x, error > 0), target="y", holdout=0.3), seed=0)
    for number in range(dataset.info.folds * dataset.info.repeats):
        fold = Fold(dataset.info, dataset.shards, Cache(folder), number)
        encoded, tested = fold.encoded(Encoding()), pa.concat_tables(fold.test_rows())
        model = RidgeClassifier().fit(encoded.train[:, :-2], encoded.train[:, -2])
        yield (
            roc_auc_score(encoded.labels.y, model.decision_function(encoded.valid)),
            roc_auc_score(
                fold.labels([tested]).y, model.decision_function(encoded.encoder(tested))
            ),
        )


def test_shuffled_labels_score_as_chance_on_the_folds_and_on_the_test_rows(tmp_path, monkeypatch):
    """One table's score varies by 0.04. One list of columns for all folds would score 0.7."""
    monkeypatch.setattr(relevance, "MAX_COLUMNS", 100)
    scores = [pair for seed in range(4) for pair in shuffled_scores(seed, tmp_path)]
    assert len(scores) == 40
    np.testing.assert_allclose(np.mean(scores, axis=0), 0.5, atol=0.07)


def test_a_fold_ignores_its_validation_labels_and_the_test_rows(monkeypatch):
    monkeypatch.setattr(relevance, "MAX_COLUMNS", 100)
    table = frame(*noise(200, 600))
    dataset = dataset_of(table)
    before, shard = dataset.info, dataset.shards[0]()
    row, fold = shard[ROW].to_numpy(), shard[FOLD].to_numpy()
    table.iloc[row[fold == TEST]] = noise(int((fold == TEST).sum()), 601, 1)[0]
    after = dataset_of(table).info
    assert (after.features.names(), after.fold_columns) == (
        before.features.names(),
        before.fold_columns,
    )
    table.loc[row[fold == 2], "y"] *= -1
    after = dataset_of(table).info
    assert names(after, 2) == names(before, 2)
    assert all(names(after, other) != names(before, other) for other in (0, 1, 7, ALL_ROWS))


def test_other_tables_are_left_alone():
    assert not any(screening.is_very_wide(*shape) for shape in [(500, 20), (900, 999), (3000, 1e5)])
    info = dataset_of(sparse_frame(), legacy=True).info
    assert (len(info.features.columns), info.fold_columns) == (600, ())


def test_a_large_parquet_file_with_times_and_its_own_validation_file(
    tmp_path, monkeypatch, prepared
):
    monkeypatch.setattr(rows, "LAZY_BYTES", 0)
    monkeypatch.setattr(rows, "SAMPLE_ROWS", 100)
    for name, seed in (("train", 0), ("valid", 1)):
        table = sparse_frame(seed=seed).assign(when=np.arange(250.0) + 250 * seed)
        table.to_parquet(tmp_path / name, row_group_size=100)
    info, typed = prepared(tmp_path / "train", valid=tmp_path / "valid", time="when")
    for fold in (0, ALL_ROWS):
        assert {"x7", "x300", "x599", "when"} <= set(names(info, fold))
    assert typed.num_columns < 20


def test_a_run_says_so_predicts_from_all_columns_and_resumes(tmp_path, monkeypatch, capfd):
    table = runs.saved(sparse_frame().round(3), tmp_path / "wide.csv")
    out = runs.make_run(tmp_path / "run", table, "y", families="danet")
    schema = json.loads((out / "run.json").read_text())["table"]["features"]
    count = len(schema["columns"])
    assert count + schema["screened_out"] == 600
    assert count < 20
    said = f"{count} are kept in all, and {600 - count} are screened out."
    assert said in (out / "report.html").read_text()
    assert said in runs.command(capfd, "inspect", table, "--target", "y").out

    fresh = sparse_frame(seed=1)
    predicted = danetune.load(out / "models/danet").predict_proba(fresh)
    assert roc_auc_score(fresh["y"], predicted[:, 1]) > 0.9
    session = onnxruntime.InferenceSession(out / "models/danet/model.onnx")
    inputs = {own.name: fresh[[own.name]].to_numpy() for own in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, inputs)[-1], predicted, atol=1e-4)

    monkeypatch.delattr(screening, "screen")
    run = danetune.resume(out, quiet=True)
    np.testing.assert_allclose(run.refit(0).predict_proba(fresh), run.load(0).predict_proba(fresh))


def test_an_estimator_screens_too():
    table, fresh = sparse_frame(), sparse_frame(seed=1)
    with pytest.warns(UserWarning, match="Screened 600 columns"):
        model = danetune.DANetClassifier(random_state=0).fit(table.drop(columns="y"), table["y"])
    assert roc_auc_score(fresh["y"], model.predict_proba(fresh.drop(columns="y"))[:, 1]) > 0.9
    assert set(model.feature_importances_.argsort()[-3:]) == {7, 300, 599}
