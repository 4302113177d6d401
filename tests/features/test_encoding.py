"""Fitted encoders: what they give, what they learn from, and what survives saving."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.features import fold as folds
from danetune.features.encoder import Block, Encoder
from danetune.features.encoding import Encoding
from danetune.features.graph import Graph, OnnxExportError
from danetune.features.primitives import DateParts, Scale
from danetune.tables.dataset import FOLD, TRAIN, WEIGHT
from danetune.tables.schema import Column, Schema
from support.fits import valid_rows
from support.tables import make_fold, mixed_columns, mixed_fold, typed

SCALINGS = ["robust", "quantile", "standard"]
EVERYTHING = {"one_hot": 3, "counts": True, "codes": True, "pairs": 2, "permutations": 3}
ENCODINGS = {
    "raw": Encoding(codes=True),
    "robust": Encoding(numbers="robust", statistics="ordered", **EVERYTHING),
    "quantile": Encoding(numbers="quantile", statistics="leave_one_out", **EVERYTHING),
    "standard": Encoding(numbers="standard", one_hot=32),
}


def all_kinds():
    columns, label = mixed_columns(task="regression")
    rng = np.random.default_rng(1)
    columns["when"] = np.where(rng.random(600) < 0.1, np.nan, rng.uniform(1e9, 2e9, 600))
    columns["tiny"] = 1e-200 * rng.normal(size=600)
    columns["rare"] = (rng.random(600) < 0.05) * rng.random(600)
    odd = np.char.endswith(columns["shop"], "1") | np.char.endswith(columns["shop"], "2")
    return columns, label + 900 * (odd == (columns["colour"] == "red"))


def dated_fold(folder, columns, label):
    fold = make_fold(folder, columns, label, "regression")
    kinds = [
        Column(name="when", kind="date") if column.name == "when" else column
        for column in fold.info.features.columns
    ]
    return replace(fold, info=fold.info.model_copy(update={"features": Schema(columns=kinds)}))


@pytest.fixture(scope="module", params=ENCODINGS)
def encoding(request):
    return ENCODINGS[request.param]


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    return dated_fold(tmp_path_factory.mktemp("fold"), *all_kinds())


def test_held_out_rows_have_no_part_in_the_encoder_or_the_training_rows(encoding, fold, tmp_path):
    (columns, label), held = all_kinds(), np.arange(600) % 5 >= 3
    for name, values in columns.items():
        columns[name] = np.where(held, "new" if values.dtype.kind == "U" else 1e9, values)
    ours, other = (
        each.encoded(encoding)
        for each in (fold, dated_fold(tmp_path, columns, np.where(held, -1, label)))
    )
    assert ours.encoder.to_bytes() == other.encoder.to_bytes()
    np.testing.assert_array_equal(ours.train, other.train)


def test_a_loaded_encoder_gives_each_row_alone_what_the_fitted_one_gave(encoding, fold):
    encoded, rows = fold.encoded(encoding), valid_rows(fold)
    loaded = Encoder.from_bytes(encoded.encoder.to_bytes())
    np.testing.assert_array_equal(loaded(rows), encoded.valid)
    alone = [loaded(rows.slice(row, 1)) for row in range(10)]
    np.testing.assert_array_equal(np.concatenate(alone), encoded.valid[:10])
    assert loaded(rows[:0]).shape == (0, loaded.width)


def test_huge_values_blanks_and_unseen_levels_stay_within_bounds(encoding, fold):
    rows = {
        name: ["never seen"] * 3 if values.dtype.kind == "U" else [3e38, -3e38, np.nan]
        for name, values in all_kinds()[0].items()
    }
    matrix = fold.encoded(encoding).encoder(typed(rows))
    if encoding.numbers == "raw":
        assert np.isfinite(matrix[:2]).all()
        assert np.isnan(matrix[2, :-2]).all()
    else:
        assert np.abs(matrix).max() <= 1e4


def test_a_pruned_encoder_gives_its_outputs_from_the_columns_that_it_names(encoding, fold):
    encoded, rows = fold.encoded(encoding), valid_rows(fold)
    for share in (2, 7, encoded.encoder.width):
        outputs = np.arange(1, encoded.encoder.width, share)
        pruned = Encoder.from_bytes(encoded.encoder.pruned(outputs).to_bytes())
        np.testing.assert_array_equal(
            pruned(rows.select(pruned.columns)), encoded.valid[:, outputs]
        )
    assert (len(pruned.columns), pruned.levels) == (1, {})


def test_a_primitive_with_only_its_numpy_form_is_kept_whole_and_has_no_graph():
    class Reverse:
        def __call__(self, x):
            return x[:, ::-1]

    block = Block(("a", "b"), (Reverse(), Scale(np.zeros(2), np.array([1, 2]))), "plain", 2)
    pruned = Encoder({}, (block,)).pruned(np.array([1]))
    assert pruned(typed({"a": [6], "b": [1]})).tolist() == [[3]]
    with pytest.raises(OnnxExportError, match="Reverse, which encodes 'a' and 'b', has no"):
        block.onnx(Graph().input("a", float))


def test_date_parts():
    moments = [datetime(2024, 2, 29, 6, 30), datetime(1969, 12, 31, 23), datetime(9999, 12, 31)]
    for moment in moments:
        seconds = moment.replace(tzinfo=UTC).timestamp()
        year, month, day, hour, minute, _, weekday, day_of_year, _ = moment.timetuple()
        expected = [seconds, year, month, day, weekday, hour + minute / 60, day_of_year]
        assert DateParts()(np.array([[seconds]])).tolist() == [expected]
    assert np.isnan(DateParts()(np.array([[np.nan]]))).all()


def encoder_of(folder, values, keep_rare_levels=False, **encoding):
    """Fitted to all of the values."""
    split = np.array([*[TRAIN] * len(values), 0], np.int8)
    fold = make_fold(folder, {"x": [*values, values[0]]}, split == 0, roles={FOLD: split})
    encoded = replace(fold, keep_rare_levels=keep_rare_levels).encoded(Encoding(**encoding))
    return lambda *new: encoded.encoder(typed({"x": new})), encoded.train[:, :-2]


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [("robust", 0.5 / np.hypot(1, 0.5 / 3)), ("quantile", 0.674), ("standard", 0.865)],
)
def test_numbers_are_scaled_and_a_blank_is_imputed_with_an_indicator(scaling, expected, tmp_path):
    encode, _ = encoder_of(tmp_path, [*range(1001), np.nan], numbers=scaling)
    np.testing.assert_allclose(encode(500, 750, np.nan), [[0, 0], [expected, 0], [0, 1]], atol=0.01)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_column_that_is_constant_but_for_blanks_gives_only_its_indicator(scaling, tmp_path):
    encode, _ = encoder_of(tmp_path, [7, 7, np.nan, 7], numbers=scaling)
    assert encode(7, np.nan).tolist() == [[0], [1]]


def test_one_outlier_does_not_flatten_a_column_of_mostly_zeros(tmp_path):
    encode, _ = encoder_of(tmp_path, [*[0] * 90, *range(1, 9), 1e38], numbers="robust")
    assert np.diff(encode(0, 2, 4)[:, 0]).min() > 0.3


def test_one_hot_and_integer_codes(tmp_path):
    levels = ["b", "", "b", "None", "", "b"]
    flags, _ = encoder_of(tmp_path, levels, keep_rare_levels=True, one_hot=3)
    assert flags("b", "", "None", "new").tolist() == np.eye(4, 3).tolist()
    codes, _ = encoder_of(tmp_path, levels, keep_rare_levels=True, codes=True, min_count=2)
    assert codes("b", "", "None", "new")[:, 0].tolist() == [1, 2, 0, 0]


def test_a_count_means_the_same_for_a_training_row_as_for_a_new_one(tmp_path):
    encode, train = encoder_of(
        tmp_path, ["alone", "twice", "twice"], keep_rare_levels=True, counts=True
    )
    np.testing.assert_array_equal(encode("new", "alone"), train[:2])
    assert train[0] < train[1] < encode("twice")[0]


def test_a_count_that_never_varied_in_training_does_not_on_new_rows(tmp_path):
    encode, train = encoder_of(tmp_path, ["a", "b", "c"] * 3, counts=True)
    assert not train.any()
    assert not encode("a", "c", "new").any()


@pytest.mark.parametrize(
    "encoding",
    [{"one_hot": 4}, {"codes": True}, {"counts": True}, {"statistics": "leave_one_out"}],
    ids=str,
)
def test_a_rare_level_is_encoded_as_an_unseen_one_in_training_too(encoding, tmp_path):
    levels = ["once", "twice", "twice", *["thrice"] * 3, *["often"] * 9]
    encode, train = encoder_of(tmp_path, levels, **encoding)
    np.testing.assert_array_equal(train[:3], encode(*["new"] * 3))
    np.testing.assert_array_equal(train[:3], encode(*levels[:3]))
    if "statistics" not in encoding:
        assert (encode("thrice") != encode("new")).any()


def test_a_rare_pair_of_common_levels_is_not_stored(tmp_path):
    left, right = np.random.default_rng(0).integers(14, size=(2, 1500))
    fold = make_fold(tmp_path, {"a": left.astype(str), "b": right.astype(str)}, (left + right) % 2)
    counts = np.bincount((14 * left + right)[np.arange(1500) % 5 < 3])
    assert {1, 2, 3} < set(counts)
    # Both share a cache, whose key must tell them apart.
    for keep, min_rows in ((True, 1), (False, 3)):
        encoded = replace(fold, keep_rare_levels=keep).encoded(Encoding(counts=True, pairs=1))
        cross, _ = encoded.encoder.blocks[-1].steps
        assert len(cross.keys) == (counts >= min_rows).sum()


def test_a_category_of_only_rare_levels_is_not_read(encoding, tmp_path):
    columns, label = mixed_columns()
    ids = {"id": np.arange(600).astype(str)}
    assert make_fold(tmp_path, columns | ids, label).encoded(encoding).encoder.columns == {*columns}
    with pytest.raises(InputError, match="under 3 rows are used only with --keep-training-data"):
        make_fold(tmp_path, ids, label).encoded(encoding)


def test_a_table_in_which_nothing_varies_is_refused(tmp_path):
    with pytest.raises(InputError, match="No column of made varies"):
        encoder_of(tmp_path, [7, 7, 7], numbers="robust")


def test_permutations_differ_only_in_the_statistics(fold):
    encoded = fold.encoded(ENCODINGS["robust"])
    # The shop, and its pair with the colour.
    assert encoded.encoder.blocks[-1].width == 2
    first, second, again = (encoded.train[:, encoded.columns(order)] for order in (0, 1, 3))
    assert np.flatnonzero((first != second).any(axis=0)[::-1]).tolist() == [0, 1]
    np.testing.assert_array_equal(first, again)


def test_training_rows_end_with_a_standard_label_and_a_weight_of_about_one(tmp_path):
    columns, label = mixed_columns(task="regression")
    fold = make_fold(tmp_path, columns, label, "regression", roles={WEIGHT: np.arange(600.0)})
    encoded, trains = fold.encoded(Encoding()), np.flatnonzero(np.arange(600) % 5 < 3)
    labels, weights = encoded.train[:, -2:].T
    assert (labels.mean(), labels.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(encoded.encoder.restore_target(labels), label[trains], rtol=1e-6)
    np.testing.assert_allclose(weights, trains / trains.mean(), rtol=1e-6)


@pytest.mark.parametrize(
    ("bound", "value"), [("_SAMPLE_ROWS", 100), ("_SAMPLE_CELLS", 100), ("_HISTORY_CELLS", 300)]
)
def test_a_large_table_is_fitted_from_a_sample_of_every_shard_and_encoded_whole(
    bound, value, tmp_path, monkeypatch
):
    monkeypatch.setattr(folds, bound, value)
    monkeypatch.setattr(folds, "_PIECE_CELLS", 64)
    fold = make_fold(tmp_path, {"id": np.arange(1000).astype(str)}, np.arange(1000) % 2, shards=4)
    encoded = replace(fold, keep_rare_levels=True).encoded(Encoding(statistics="ordered"))
    sampled = encoded.encoder.levels["id"].cast(pa.int64()).to_numpy()
    assert 70 < len(sampled) < 130
    assert np.bincount(sampled // 250, minlength=4).min() > 10
    assert len(encoded.train) == 600


def test_a_fold_is_read_once_for_each_encoding(tmp_path):
    fold = mixed_fold(tmp_path)
    first = fold.encoded(Encoding(codes=True))
    np.testing.assert_array_equal(
        replace(fold, shards=[]).encoded(Encoding(codes=True)).train, first.train
    )
    assert fold.encoded(Encoding(one_hot=32)).encoder.width > first.encoder.width
