"""A fit that was cut off before it learned anything is no family's result."""

import numpy as np
import pyarrow as pa
import pytest

from danetune.metrics import find_metric
from danetune.report.omissions import omissions
from danetune.selection.baseline import Baseline
from danetune.selection.methods import methods_of
from danetune.selection.shipping import Shipping
from danetune.tables.dataset import FOLD, LABEL
from danetune.tables.target import Target
from support.records import modelled_fit
from support.scheduling import made_info

CUT = {"status": "stopped", "cause": "budget"}


@pytest.mark.parametrize(
    ("metric", "best", "score", "fields", "untrained"),
    [
        ("auc", 0.87, 0.28, CUT, True),
        ("auc", 0.87, 0.52, CUT, True),
        ("auc", 0.87, 0.28, {"status": "running"}, True),
        ("auc", 0.87, 0.28, {"status": "stopped", "cause": "asha"}, True),
        ("auc", 0.87, 0.28, {}, False),
        ("auc", 0.87, 0.6, CUT, False),
        ("auc", 0.52, 0.49, CUT, False),
        ("log_loss", 0.3, 0.56, CUT, True),
        ("log_loss", 0.56, 0.9, CUT, True),
        ("log_loss", 0.3, 0.5, CUT, False),
        ("accuracy", 0.9, 0.75, CUT, True),
        ("accuracy", 0.755, 0.75, CUT, False),
    ],
)
def test_it_was_cut_off_near_the_constant_where_another_fit_did_better(
    metric, best, score, fields, untrained
):
    held_out = pa.table({FOLD: np.zeros(4000, int), LABEL: np.tile([0.0, 0.0, 0.0, 1.0], 1000)})
    target = Target(name="y", task="binary", classes=("no", "yes"), positive=1)
    baseline = Baseline(made_info(target=target), held_out, find_metric(metric))
    fits = [modelled_fit(0, best), modelled_fit(1, score, **fields)]
    assert baseline.untrained(fits, Shipping()) == ({1} if untrained else set())


def useless(run, size=1.0):
    """The errors of a model that predicts the mean, or with a larger `size` of a worse one."""
    labels = run.journal.held_out[LABEL].to_numpy()
    return size * (labels.mean() - labels)


def test_its_family_is_named_but_not_listed_or_blended(staged):
    run = staged()
    # It would cancel the errors of the others, and so be blended.
    run.add(useless(run), "tabm", **CUT)
    for family in ("lightgbm", "xgboost"):
        run.add(run.noise(0.3 * useless(run).std()) + useless(run, -0.2), family, **CUT)
    board = run.board()
    assert set(board.models()) == {"best", "lightgbm", "xgboost"}
    assert set(run.weights()) == {1, 2}
    assert set(methods_of(run.journal)) == {"lightgbm", "xgboost"}
    (sentence,) = omissions(board)
    assert "no score and no bundle for tabm, which had too little time" in sentence
    run.journal.note(format_version=1)
    assert "tabm" in run.board().models()
    assert 0 in run.weights()


def test_a_later_fit_that_learns_brings_its_family_back(staged):
    run = staged()
    run.add(run.noise(0.1))
    run.add(useless(run), "tabm", **CUT)
    board = run.board()
    assert board.short_of_time() == ["tabm"]
    later = run.add(run.noise(0.2), "tabm", **CUT)
    assert (board.short_of_time(), board.models()["tabm"].fit.number) == ([], later)


@pytest.mark.parametrize("with_teacher", [False, True])
def test_the_run_keeps_a_model_although_none_that_ships_has_learned(staged, with_teacher):
    run = staged(families=())
    run.add(useless(run, 3), "tabm", **CUT)
    run.add(useless(run, 2), "danet", **CUT)
    if with_teacher:
        run.add(run.noise(0.1), "kernel")
    assert {name: entry.name for name, entry in run.board().models().items()} == {
        "best": "danet",
        "danet": "danet",
    }
