import numpy as np
import pytest

from danetune.metrics import find_metric
from danetune.selection.influence import influences
from support.records import made_fit


def trials(count, sign=1):
    """The score peaks at a rate of a half, and likes the kind `b`."""
    rng = np.random.default_rng(0)
    for number in range(count):
        rate, kind = rng.random(), str(rng.choice(["a", "b", "c"]))
        params = {"rate": rate, "kind": kind, "idle": rng.random(), "fixed": 3}
        yield made_fit(number, sign * (0.2 * (kind == "b") - abs(rate - 0.5)), params=params)


@pytest.mark.parametrize(("metric", "sign"), [("auc", 1), ("rmse", -1)])
def test_the_most_influential_parameter_comes_first_with_its_best_values(metric, sign):
    rate, kind, idle = influences(list(trials(200, sign)), find_metric(metric))
    assert [(influence.parameter, influence.significant) for influence in (rate, kind, idle)] == [
        ("rate", True),
        ("kind", True),
        ("idle", False),
    ]
    assert rate.best == pytest.approx((0.4, 0.6), abs=0.1)
    assert kind.best == ("b",)
    assert rate.share > 0.5 > kind.share > 0.1 > idle.share


def test_a_few_trials_or_equal_scores_give_no_influences():
    assert influences(list(trials(9)), find_metric("auc")) == []
    assert influences([fit.replace(valid=1.0) for fit in trials(50)], find_metric("auc")) == []
