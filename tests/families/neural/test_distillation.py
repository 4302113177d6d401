"""A net that learns from a teacher."""

from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from danetune.families import contract, find_family
from danetune.families.contract import Deadline, FitJob, PoolShard, Teacher
from danetune.families.neural import labelling
from danetune.families.neural.augmentation import RowAugmenter
from danetune.families.neural.distillation import DistillationBatches
from danetune.families.neural.jitter import RankJitter
from danetune.families.neural.params import NetParams
from danetune.tables.dataset import WEIGHT
from danetune.tables.schema import Column, Schema
from support.fits import by_noise, even_steps, run_fit, valid_rows
from support.tables import make_fold, mixed_columns, mixed_fold

DANET = find_family("danet")
SMALL = {"depth": 2, "width": 2}


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("family", "params"), [("danet", SMALL), ("tabm", {})])
def test_a_student_learns_its_teachers_predictions(family, params, task, tmp_path):
    fold, teacher = make_fold(tmp_path, *mixed_columns(task=task), task), by_noise(task)
    job = {"work": 60, "teacher": teacher, "keeps_last": True}
    learned = run_fit(find_family(family), fold, params, **job).fitted.valid
    soft_targets = teacher.predict(valid_rows(fold))
    assert np.abs(learned - soft_targets).mean() < 0.1 * np.ptp(soft_targets)


def test_a_resumed_student_equals_an_uninterrupted_one(tmp_path):
    fold = mixed_fold(tmp_path)
    job = {"teacher": by_noise("binary"), "work": 12, "steps": even_steps(12), "keep": True}
    whole = run_fit(DANET, fold, SMALL, **job)
    resumed = run_fit(DANET, fold, SMALL, checkpoint=whole.checkpoints[0], **job)
    assert resumed.checkpoints == whole.checkpoints[1:]


@pytest.fixture
def numbered(tmp_path):
    """Both columns hold the row's number, and so does its weight."""
    numbers = np.arange(500.0)
    columns, roles = {"a": numbers, "b": numbers}, {WEIGHT: numbers}
    return make_fold(tmp_path, columns, np.zeros(500), "regression", roles=roles)


def make_batches(fold, *, window=2**30, rate=1e6, on_call=lambda: None, swap=0.2, **job):
    """Batches from a teacher that always predicts 7, and all the rows that it was shown."""
    shown, params = [], NetParams(batch_size=64, swap=swap)

    def predict(rows):
        shown.append(rows)
        on_call()
        return np.full(len(rows), 7.0)

    sharing = {name: job.pop(name) for name in ("pool", "share") if name in job}
    job = FitJob({}, fold, None, **job)
    stream = DistillationBatches(
        job, Teacher(predict, rate, **sharing), fold.encoded(params.encoding), params, window
    )
    return stream, pa.concat_tables(shown) if shown else ()


def test_the_teacher_is_shown_only_features_and_only_the_cells_of_training_rows(numbered):
    _, shown = make_batches(numbered, work=100)
    assert shown.column_names == ["a", "b"]
    assert all(set(column.to_numpy() % 5) == {0, 1, 2} for column in shown.columns)


def test_augmentation_swaps_the_requested_fraction_of_cells(numbered):
    augment = RowAugmenter(pa.concat_tables(numbered.train_rows()), numbered.info.features, 0.3)
    augmented = augment(np.zeros(4000, int), np.random.default_rng(0))
    assert (augmented["a"].to_numpy() != 0).mean() == pytest.approx(0.3, abs=0.03)


def test_real_and_augmented_rows_are_mixed_and_keep_their_weights(numbered):
    stream, _ = make_batches(numbered, work=100, swap=0)
    batches = list(islice(stream.starting_at(0), 20))
    for batch in batches:
        assert all(set(half.tolist()) == {0, 7} for half in batch.labels.chunk(2))
    x, weights = (
        torch.cat(part) for part in zip(*((b.x, b.weights) for b in batches), strict=True)
    )
    assert weights.std() > 0.5
    assert (weights[x[:, 0].argsort()].diff() > -1e-6).all()


def test_a_longer_fit_augments_more_rows_instead_of_repeating_real_ones(numbered):
    def uses(work):
        (batch,) = islice(make_batches(numbered, work=work)[0].starting_at(0), 1)
        return work * (batch.labels == 0).sum() / 300

    assert uses(500) < 1.5 * uses(50)


def test_the_augmented_rows_fit_the_memory_window(numbered):
    assert 300 < len(make_batches(numbered, work=10**6, window=8000)[1]) <= 8000 / 16


@pytest.mark.parametrize(("claimed", "rows"), [(100, 250), (10**6, 3 * 128)])
def test_labelling_takes_a_quarter_of_the_time_whatever_the_teacher_claims(
    claimed, rows, numbered, monkeypatch
):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(labelling, "time", clock)
    monkeypatch.setattr(contract, "time", clock)
    monkeypatch.setattr(labelling, "_CHUNK_ROWS", 128)
    job = {"work": 1000, "deadline": Deadline(10)}
    _, shown = make_batches(
        numbered, rate=claimed, on_call=lambda: setattr(clock, "now", clock.now + 1), **job
    )
    assert len(shown) == rows


def pool_of(fold, *labels, **job):
    """A shard for each of these labels, from fits with seeds of their own."""
    shared = []
    for seed in range(len(labels)):
        make_batches(fold, work=10, seed=seed, share=shared.append, **job)
    relabelled = (
        replace(rows, predictions=0 * rows.predictions + label)
        for rows, label in zip(shared, labels, strict=True)
    )
    return list(map(PoolShard.of, relabelled))


def labels_in(stream, first, count):
    return [batch.labels.tolist() for batch in islice(stream.starting_at(first), count)]


def test_a_student_labels_only_what_the_pool_lacks_of_its_own_augmentation(numbered):
    pool = pool_of(numbered, 1, 2)
    assert [shard.rows for shard in pool] == [320, 320]
    assert len(make_batches(numbered, work=20, pool=pool)[1]) == 0
    assert len(make_batches(numbered, work=30, pool=pool)[1]) == 320
    assert len(make_batches(numbered, work=20, pool=pool, swap=0.4)[1]) == 640


def test_a_pool_larger_than_the_memory_window_is_all_used_from_any_batch(numbered):
    pool = pool_of(numbered, 1, 2, 3)
    stream, shown = make_batches(numbered, work=1000, pool=pool, window=6000)
    batches = labels_in(stream, 0, 150)
    assert not shown
    assert {frozenset(labels) - {0} for labels in batches} == {frozenset([n]) for n in (1, 2, 3)}
    assert labels_in(stream, 47, 60) == batches[47:107]


def test_jitter_keeps_cells_near_their_rank_among_their_columns_own_values():
    rng, ranks = np.random.default_rng(0), np.arange(1000.0)
    columns = {"skewed": np.exp(ranks / 50), "flag": 1.0 * (ranks < 500), "gaps": ranks.copy()}
    columns["gaps"][::10] = np.nan
    rows = pa.table(columns | {"empty": np.nan * ranks})
    schema = Schema(columns=[Column(name=name, kind="number") for name in rows.column_names])
    moved = RankJitter(rows, schema, 0.05)(rows, rng).to_pandas()
    assert set(moved.skewed) <= set(columns["skewed"])
    assert 5 < np.abs(50 * np.log(moved.skewed) - ranks).mean() < 20
    assert 0 < (moved.flag != columns["flag"]).mean() < 0.03
    assert (moved.gaps.isna() == np.isnan(columns["gaps"])).all()
    assert RankJitter(rows, schema, 0)(rows, rng) is rows
