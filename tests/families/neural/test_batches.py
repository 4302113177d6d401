"""The stream of batches, whole and in windows."""

from itertools import islice

import numpy as np
import pytest
import torch

from danetune.families.neural import batches
from danetune.families.neural.batches import Batches, batch_ends
from danetune.families.neural.params import NetParams
from danetune.features.encoding import Encoding
from danetune.tables.dataset import FOLD, TRAIN, WEIGHT
from support.tables import make_fold

ROWS, ROW_BYTES = 2085, 12
ENDS = batch_ends(ROWS, 64, 256)


@pytest.mark.parametrize(
    ("rows", "size", "ends"),
    [
        (257, 256, [257]),
        (513, 256, [256, 513]),
        (300, 256, [256, 300]),
        (515, 256, [256, 512]),
        (300, 300, [300]),
        (260, 260, [256]),
        (600, 258, [256, 512, 600]),
        (20, 20, [20]),
        (32, 16, [16, 32]),
        (2, 2, [2]),
    ],
)
def test_no_batch_ends_in_a_tiny_ghost_batch(rows, size, ends):
    assert batch_ends(rows, size, 256) == ends


def test_the_batch_fits_the_table():
    assert NetParams(batch_size=8192, min_batches=1).batch_rows(300) == 300
    assert [NetParams().batch_rows(rows) for rows in (10, 100, 800, 10**6)] == [10, 32, 100, 256]


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """A table sorted by its label, whose one column is the row's number."""
    numbers = np.arange(ROWS + 1)
    roles = {FOLD: np.where(numbers < ROWS, TRAIN, 0).astype(np.int8), WEIGHT: numbers * 1.0}
    folder = tmp_path_factory.mktemp("sorted")
    return make_fold(folder, {"row": numbers}, numbers >= 1000, roles=roles).encoded(Encoding())


@pytest.fixture(params=[ROWS * 2, 64 * 8, 64 * 32], ids=["whole", "windows", "nearly whole"])
def stream(request, encoded, monkeypatch):
    monkeypatch.setattr(batches, "_RUN_BYTES", 16 * ROW_BYTES)

    def take(start, count, seed=0):
        source = Batches(encoded, ENDS, seed, "cpu", request.param * ROW_BYTES)
        return list(islice(source.starting_at(start), count))

    return take


def numbers(taken):
    return torch.cat([batch.x[:, 0] for batch in taken]).int().tolist()


def test_an_epoch_gives_every_row_once_in_its_own_order(stream):
    epochs = [stream(0, len(ENDS)), stream(len(ENDS), len(ENDS)), stream(0, len(ENDS), seed=1)]
    for epoch in epochs:
        assert np.cumsum([len(batch.x) for batch in epoch]).tolist() == ENDS
        assert sorted(numbers(epoch)) == list(range(ROWS))
    assert len({tuple(numbers(epoch)) for epoch in epochs}) == 3


def test_a_sorted_table_gives_mixed_batches(stream):
    assert all(0.15 < batch.labels.mean() < 0.85 for batch in stream(0, 2 * len(ENDS)))


def test_the_stream_is_the_same_from_any_batch(stream):
    whole = stream(0, 50)
    for start in range(40):
        assert numbers(stream(start, 10)) == numbers(whole[start : start + 10])


def test_labels_and_weights_stay_with_their_rows(stream):
    for batch in stream(0, len(ENDS)):
        assert torch.equal(batch.labels.bool(), batch.x[:, 0] >= 1000)
        np.testing.assert_allclose(
            batch.weights.numpy() * (ROWS - 1) / 2, batch.x[:, 0].numpy(), 1e-6
        )
