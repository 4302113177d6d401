"""The log link of a skewed target that is never negative."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from danetune.bundles.onnx_file import run, serialise
from danetune.families import find_family
from danetune.families.contract import Teacher
from danetune.families.neural.losses import point_losses
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs
from danetune.features.link import LogLink
from danetune.objective import Objective
from danetune.tables.dataset import FOLD, LABEL, TEST, TIME, TRAIN
from support.fits import run_fit, shipped_space, valid_rows
from support.tables import make_fold, typed

DANET, ROWS = find_family("danet"), 3000
X, Z, NOISE = np.random.default_rng(0).normal(size=(3, ROWS))
UNIFORM = np.random.default_rng(1).random(ROWS)


def mean_price(rows):
    return 100 * np.exp(0.7 * np.asarray(rows["x"]) + 0.4 * np.asarray(rows["z"]))


MEANS = mean_price({"x": X, "z": Z})
# The noise has a mean of 1, and a median of 0.78.
PRICES = MEANS * np.exp(0.7 * NOISE - 0.7**2 / 2)


def fold_of(folder, label, *, non_negative=True, roles=None, **columns):
    fold = make_fold(folder, {"x": X, "z": Z, **columns}, label, "regression", roles=roles)
    target = fold.info.target.model_copy(update={"non_negative": non_negative})
    return replace(fold, info=fold.info.model_copy(update={"target": target}))


def encoder_of(fold, link="auto"):
    return fold.encoded(Encoding(link=link)).encoder


@pytest.mark.parametrize(
    ("label", "linked"),
    [
        (PRICES, True),
        (PRICES * (UNIFORM < 0.1), True),
        (UNIFORM, False),
        (10_000 + PRICES, False),
        (1.0 * (UNIFORM < 0.6), False),
        (np.zeros(ROWS), False),
    ],
    ids=["prices", "claims", "even", "far from 0", "left tail", "constant"],
)
def test_auto_needs_a_long_right_tail_and_a_wide_spread(label, linked, tmp_path):
    assert bool(encoder_of(fold_of(tmp_path, label)).link) == linked


def test_a_target_that_may_be_negative_has_the_link_only_on_request(tmp_path):
    fold = fold_of(tmp_path, PRICES - 50, non_negative=False)
    assert encoder_of(fold).link is None
    encoded = fold.encoded(Encoding(link="log"))
    assert encoded.encoder.link
    assert encoded.train[:, -2].min() == 0


@pytest.mark.parametrize("name", ["danet", "tabm"])
def test_the_paper_preset_has_no_link(name, tmp_path):
    space = shipped_space(find_family(name), fold_of(tmp_path, PRICES), "paper")
    assert space.complete(dict(space.portfolio[0]))["link"] == "identity"


def test_a_saved_encoder_keeps_its_link_but_not_the_largest_label(tmp_path):
    encoder = encoder_of(fold_of(tmp_path, PRICES))
    saved = Encoder.from_bytes(encoder.pruned(np.array([0])).to_bytes())
    assert saved.link == encoder.link
    largest = PRICES[np.arange(ROWS) % 5 < 3].max()
    assert 1.001 * largest < saved.restore_target(np.array([1e4]))[0] < 1.3 * largest


def test_the_loss_is_least_at_the_mean_and_leads_back_from_any_output():
    labels = torch.tensor([-1.0, 0.0, 0.5, 7.5])
    outputs = torch.tensor([[-1e3], [np.log(2)], [1e3]], dtype=torch.float32, requires_grad=True)
    point_losses(outputs, labels, LogLink(3.0), Objective(loss="tweedie")).mean(1).sum().backward()
    assert outputs.grad[:, 0].tolist() == pytest.approx([-4, 0, 2 * np.exp(3) - 4], abs=1e-4)


@pytest.mark.parametrize("name", ["danet", "tabm"])
def test_by_default_a_net_learns_the_mean_of_prices_better_than_without(name, tmp_path):
    fold = fold_of(tmp_path, PRICES)
    mean, errors = mean_price(valid_rows(fold)), []
    for params in ({"link": "identity"}, {}):
        outcome = run_fit(find_family(name), fold, params, work=80, keeps_last=True)
        predicted = outcome.predictor()(valid_rows(fold))
        errors.append(np.abs(predicted / mean - 1).mean())
    assert predicted.mean() == pytest.approx(mean.mean(), rel=0.08)
    assert errors[1] < 0.8 * errors[0]


def test_a_student_follows_its_teacher_and_is_capped_in_python_and_in_onnx(tmp_path):
    fold = fold_of(tmp_path, MEANS)
    params = {"scaling": "standard", "weight_decay": 0.05}
    student = run_fit(DANET, fold, params, teacher=Teacher(mean_price, 1e6), work=80)
    assert np.median(np.abs(student.fitted.valid / mean_price(valid_rows(fold)) - 1)) < 0.1

    rows = {"x": np.array([0, 1e3, 1e30, -1e30, np.nan]), "z": np.array([0, 1e3, 0, 0, 0])}
    graph = Graph()
    y = DANET.graph(student.fitted.files, Inputs(graph, fold.info.features))
    (served,) = run(serialise(graph, {"y": (y, ())}), {n: x[:, None] for n, x in rows.items()})
    np.testing.assert_allclose(served, student.predictor()(typed(rows)), rtol=1e-3, atol=1e-3)
    assert 0 <= served.min() < 0.5 * MEANS.max() < served.max() < 1.3 * MEANS.max()


@pytest.mark.parametrize("growth", [3, 0], ids=["multiplicative", "additive"])
def test_a_trend_goes_on_under_the_link(growth, tmp_path):
    t = np.arange(ROWS) / ROWS
    split = np.select([t < 0.7, t < 0.8], [TRAIN, 0], TEST).astype(np.int8)
    label = MEANS * (1 + 3 * t) if growth else MEANS + 200 * t
    fold = fold_of(tmp_path, label, roles={TIME: t, FOLD: split}, when=t)
    predictor = run_fit(DANET, fold, work=100).predictor()
    assert predictor.encoder.link
    assert predictor.encoder.trend
    future = pa.concat_tables(fold.test_rows())
    assert predictor(future).mean() == pytest.approx(future[LABEL].to_numpy().mean(), rel=0.08)
