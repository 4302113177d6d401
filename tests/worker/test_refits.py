"""When a regression's refit is trusted."""

import numpy as np
import pytest

from danetune.families import find_family
from danetune.runs.records import Fit
from danetune.worker.fit import FitTask, run_fit
from support.tables import make_fold


@pytest.mark.parametrize(
    ("tail", "parent_share", "kept"), [(0, 0.95, False), (2, 0.95, True), (2, 0.3, False)]
)
def test_a_few_rows_of_a_heavy_tail_cannot_discard_it(tail, parent_share, kept, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    fold = make_fold(tmp_path, {"x": x}, x + noise * np.exp(tail * noise / 2), "regression")
    fit = Fit(number=0, kind="refit", family="lightgbm", params={"rounds": 10}, seed=0, work=10)

    def last(parent_score):
        updates, family = [], find_family("lightgbm")
        run_fit(
            FitTask(0, fit, family, "rmse", parent_score=parent_score), fold, "cpu", updates.append
        )
        return updates[-1].fit

    assert (last(parent_share * last(None).valid).model is not None) == kept
