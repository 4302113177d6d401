"""What the two families of a learned distance do beyond the contract."""

import numpy as np
import pytest

from danetune.families import find_family
from danetune.families.kernel import method as kernel
from danetune.families.kernel.process import distances, matern
from danetune.families.neighbours.method import likelihood_gradient
from danetune.families.similarity.rows import Rows, principal_axes
from danetune.runs.records import Fit
from danetune.tables.dataset import FOLD, GROUP, TRAIN
from danetune.worker import fit as worker
from support.fits import run_fit, valid_rows
from support.tables import make_fold, mixed_fold, typed


@pytest.fixture(params=["neighbours", "kernel"])
def family(request):
    return find_family(request.param)


def numerical_gradient(function, at):
    """By central differences."""
    nudges = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(function(at + d) - function(at - d)) / 2e-6 for d in nudges], at.shape)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_neighbours_gradient_is_that_of_their_objective(classes):
    rng = np.random.default_rng(0)
    points, weights, units = rng.normal(size=(12, 2)), rng.uniform(0.5, 2, 12), np.arange(12) // 2
    labels = np.arange(12) % 3 if classes else rng.normal(size=12)

    def objective(points):
        votes = np.exp(-(((points[:, None] - points) ** 2).sum(axis=2))) * weights
        votes *= units[:, None] != units
        votes /= votes.sum(axis=1, keepdims=True)
        if classes:
            return weights @ np.log((votes * (labels[:, None] == labels)).sum(axis=1) + 0.01)
        return -weights @ (votes @ labels - labels) ** 2 / 2

    batch = Rows(points, labels, weights, units, None, None, classes)
    gradient = 2 * likelihood_gradient(points, batch)
    np.testing.assert_allclose(gradient, numerical_gradient(objective, points), atol=1e-6)


@pytest.mark.parametrize("smooth", [True, False])
def test_the_kernels_gradients_are_those_of_the_marginal_likelihood(smooth):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(12, 3)), rng.normal(size=(12, 2)), rng.uniform(1, 2, 12)

    def evidence(logs):
        points, (matern_variance, linear_variance, noise) = x * np.exp(logs[:3]), np.exp(logs[3:])
        r = np.linalg.norm(points[:, None] - points, axis=2)
        covariance = (
            matern_variance * matern(r, smooth=smooth) + linear_variance * points @ points.T
        )
        covariance += np.diag(noise / weights)
        misfit = (y * np.linalg.solve(covariance, y)).sum(axis=0).mean()
        return -(misfit + np.linalg.slogdet(covariance)[1]) / 2

    logs = rng.normal(0, 0.5, 6)
    points, variances = x * np.exp(logs[:3]), np.exp(logs[3:])
    gradient = kernel.evidence_gradients(points, y, weights, variances, smooth=smooth)
    np.testing.assert_allclose(
        np.concatenate(gradient), numerical_gradient(evidence, logs), atol=1e-5
    )


def test_a_point_is_at_no_distance_from_itself_despite_rounding():
    points = np.random.default_rng(0).normal(size=(50, 7))
    np.testing.assert_allclose(np.diag(distances(points @ points.T, points, points)), 0, atol=1e-6)


def test_the_distance_learns_to_ignore_noise_columns(family, tmp_path):
    x = np.random.default_rng(0).normal(size=(12, 900))
    columns = {f"x{place}": column for place, column in enumerate(x)}
    fold = make_fold(tmp_path, columns, np.sin(3 * x[0]), "regression")
    unlearned = run_fit(family, fold, metric="r2", steps=((1, 1.0),))
    assert unlearned.score < 0.4
    assert run_fit(family, fold, metric="r2").score > 0.9


def test_neighbours_from_the_same_group_do_not_make_it_overconfident(tmp_path):
    """A group's rows are alike and share a label, which says nothing of another group's."""
    rng, group = np.random.default_rng(0), np.arange(1500) // 5
    x = rng.normal(size=(3, 300))[:, group] + rng.normal(0, 0.01, (3, 1500))
    roles = {GROUP: group, FOLD: np.where(group % 3, TRAIN, 0).astype(np.int8)}
    label = rng.integers(2, size=300)[group]
    fold = make_fold(tmp_path, dict(zip("abc", x, strict=True)), label, roles=roles)
    assert run_fit(find_family("neighbours"), fold, metric="log_loss").steps[-1].score < 0.8


def test_the_axes_of_a_wide_table_span_its_rows():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, 4)) @ rng.normal(size=(4, 60))).astype(np.float32)
    axes = principal_axes(x, 4)
    np.testing.assert_allclose(x @ axes @ axes.T, x, atol=1e-3)


def test_a_model_of_sampled_rows_and_reduced_columns_has_a_note_and_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel, "MAX_ROWS", 200)
    monkeypatch.setattr(kernel, "MAX_COLUMNS", 6)
    outcome = run_fit(find_family("kernel"), mixed_fold(tmp_path), steps=((5, 1.0),))
    assert outcome.fitted.facts["notes"] == ["Holds a sample of 200 of the 360 rows."]
    assert outcome.predictor().model.cells.shape == (200, 6)
    assert outcome.loaded_score() == pytest.approx(outcome.score)
    assert outcome.score > 0.85


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_no_rows_give_no_predictions(family, task, tmp_path):
    fold = mixed_fold(tmp_path, task)
    predictor, rows = run_fit(family, fold, steps=((1, 1.0),)).predictor(), valid_rows(fold)
    assert predictor(rows.slice(0, 0)).shape == predictor(rows)[:0].shape


def test_scale_budget_shortens_a_fit_and_never_lengthens_it(family):
    batches = [family.scale_budget({"batches": 100}, factor)["batches"] for factor in (0.1, 0.5, 4)]
    assert batches == [30, 50, 100]


def test_an_outlier_is_predicted_within_the_range_of_the_labels(family, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    fold = make_fold(tmp_path, {"x": x, "y": y}, x + y, "regression")
    predictor = run_fit(family, fold, {"scaling": "standard"}).predictor()
    wild = predictor(typed({"x": [9999, -9999], "y": [0, 0]}))
    assert np.abs(wild).max() < np.abs(x + y).max()


def test_the_final_model_is_sent_even_if_a_preview_scored_better(family, tmp_path):
    sent, better_previews = [], 0
    for seed in range(4):
        x, label = np.random.default_rng(seed).normal(size=(2, 100))
        fold = make_fold(tmp_path, {"x": x}, label, "regression")
        fit = Fit(number=0, family=family.name, params={"batches": 9}, seed=seed)
        worker.run_fit(worker.FitTask(0, fit, family, "rmse"), fold, "cpu", sent.append)
        fit = sent[-1].fit
        assert (fit.model.facts["best_work"], fit.valid) == (9, fit.curve[-1].score)
        better_previews += min(fit.rungs) < fit.valid
    assert better_previews
