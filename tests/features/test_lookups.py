"""Smaller lookup tables that give the same outputs."""

import numpy as np
import pytest

from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.features.lookups import deduplicate_lookups, merge_lookups
from support.fits import valid_rows
from support.tables import make_fold


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("numbers", ["robust", "quantile"])
def test_the_outputs_are_the_same_in_fewer_bytes_and_can_still_be_pruned(
    numbers, classes, tmp_path
):
    first, second = np.random.default_rng(0).integers(20, size=(2, 2000))
    columns = {"x": first * 1.0, "first": first.astype(str), "second": second.astype(str)}
    task = "binary" if classes == 2 else "multiclass"
    fold = make_fold(tmp_path, columns, (first + second) % classes, task)
    encoding = Encoding(numbers=numbers, statistics="ordered", counts=True, pairs=1)
    encoder, rows = fold.encoded(encoding).encoder, valid_rows(fold)
    joined, some = merge_lookups(encoder), np.array([0, 1, 3, encoder.width - 1])
    np.testing.assert_allclose(joined(rows), encoder(rows), atol=1e-6)
    np.testing.assert_allclose(joined.pruned(some)(rows), encoder(rows)[:, some], atol=1e-6)
    assert len(joined.to_bytes()) < len(encoder.to_bytes()) - 8 * 300


def encoder_of_many_levels(tmp_path, task):
    rng = np.random.default_rng(0)
    levels = rng.integers(3000, size=6000)
    target = rng.integers(2, size=6000) if task == "binary" else rng.normal(size=6000)
    fold = make_fold(tmp_path, {"level": np.char.add("l", levels.astype(str))}, target, task)
    encoding = Encoding(statistics="ordered", counts=True)
    return merge_lookups(fold.encoded(encoding).encoder), valid_rows(fold)


def test_levels_with_equal_rows_share_one_and_no_output_changes(tmp_path):
    encoder, rows = encoder_of_many_levels(tmp_path, "binary")
    saved = deduplicate_lookups(encoder).to_bytes()
    np.testing.assert_array_equal(Encoder.from_bytes(saved)(rows), encoder(rows))
    assert len(saved) < len(encoder.to_bytes()) - 5 * len(encoder.levels["level"])


def test_a_table_whose_rows_all_differ_does_not_grow(tmp_path):
    encoder, _ = encoder_of_many_levels(tmp_path, "regression")
    assert deduplicate_lookups(encoder).to_bytes() == encoder.to_bytes()
