from danetune.cluster.asha import AshaPruner
from danetune.metrics import find_metric
from danetune.runs.records import Fit

AUC = find_metric("auc")


def fit(number, *rungs, family="toy", kind="search"):
    return Fit(number=number, family=family, kind=kind, params={}, seed=0, rungs=rungs)


def test_a_fit_is_compared_at_each_rung_with_those_of_its_family_and_table():
    pruner = AshaPruner()
    # A fit that converged early gives both rungs at once.
    assert pruner.passes(0, fit(0, 0.8, 0.8), AUC)
    assert not pruner.passes(0, fit(1, 0.6), AUC)
    assert pruner.passes(0, fit(2, 0.6, family="other"), AUC)
    assert pruner.passes(1, fit(1, 0.6), AUC)
    assert pruner.passes(0, fit(3, 0.79), AUC)
    assert pruner.passes(0, fit(3, 0.79), AUC)
    assert not pruner.passes(0, fit(3, 0.79, 0.79), AUC)


def test_a_sweeps_cell_is_never_stopped():
    pruner = AshaPruner()
    assert pruner.passes(0, fit(0, 0.9, kind="cell"), AUC)
    assert pruner.passes(0, fit(1, 0.1, kind="cell"), AUC)
