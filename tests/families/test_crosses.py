import numpy as np

from danetune.families.crosses import FAMILY
from support.fits import run_fit
from support.tables import make_fold, typed


def test_it_finds_the_three_columns_that_only_act_together(tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(4, 3000))
    columns = {"a": codes[0].astype(str), "b": codes[1], "c": codes[2], "d": codes[3].astype(str)}
    fold = make_fold(tmp_path, columns, codes[:3].sum(axis=0) % 3 == 0)
    assert run_fit(FAMILY, fold, {"triples": 0}).score < 0.6
    outcome = run_fit(FAMILY, fold, {"triples": 1})
    assert outcome.loaded_score() > 0.99
    # The encoder puts the numbers first.
    assert outcome.predictor().terms[-1].columns == (0, 1, 2)


def test_a_blank_has_its_own_weight_and_an_unseen_level_has_none(tmp_path):
    rng = np.random.default_rng(0)
    x, kind = rng.choice([0, 1, np.nan], 900), rng.choice(["good", "bad"], 900)
    fold = make_fold(tmp_path, {"x": x, "kind": kind}, np.isnan(x) & (kind == "good"))
    rows = typed({"x": [np.nan, np.nan, np.nan, 1], "kind": ["good", "new", "bad", "good"]})
    good, new, bad, present = run_fit(FAMILY, fold, metric="log_loss").predictor()(rows)[:, 1]
    assert max(bad, present) < new < good
