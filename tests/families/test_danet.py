"""DANet as a family: its inputs survive compression, and its exports are checked."""

from dataclasses import replace

import numpy as np
import pytest

from danetune.families import find_family
from danetune.families.danet import train
from danetune.families.danet.params import DANetParams
from danetune.families.danet.predictor import DANetPredictor
from support.fits import run_fit, shipped_space, valid_rows
from support.tables import make_fold, mixed_columns, mixed_fold, typed

DANET = find_family("danet")
SMALL, BRIEF = {"depth": 2, "width": 2}, ((3, 1.0),)
NOTHING = {"statistics": "none", "one_hot": 0, "counts": False, "embedding": 0, "pairs": 0}
METHODS = {
    "ordered": {"statistics": "ordered", "permutations": 3},
    "leave_one_out": {"statistics": "leave_one_out"},
    "one_hot": {"one_hot": 16},
    "counts": {"counts": True},
    "embedding": {"embedding": 4},
}


def learned(folder, columns, label, params):
    """The saved model's AUC, which must be the trained one's."""
    fold = make_fold(folder, columns, label)
    outcome = run_fit(DANET, fold, SMALL | NOTHING | params, steps=((40, 1.0),))
    np.testing.assert_allclose(
        outcome.predictor()(valid_rows(fold)), outcome.fitted.valid, atol=1e-5
    )
    return outcome.loaded_score()


@pytest.mark.parametrize("method", METHODS)
def test_each_way_to_encode_a_category_is_learned_from_and_survives_compression(method, tmp_path):
    level = np.random.default_rng(0).choice(12, 600, p=[1 / 8, 1 / 24] * 6)
    assert learned(tmp_path, {"level": level.astype(str)}, level % 2, METHODS[method]) > 0.97


def test_a_pair_of_categories_is_learned_from_and_survives_compression(tmp_path):
    first, second = np.random.default_rng(0).integers(6, size=(2, 600))
    columns = {"first": first.astype(str), "second": second.astype(str)}
    label, ordered = (first + second) % 2, METHODS["ordered"]
    assert learned(tmp_path, columns, label, ordered) < 0.8
    assert learned(tmp_path, columns, label, ordered | {"pairs": 1}) > 0.97


def test_that_a_value_is_missing_can_be_learned_from(tmp_path):
    blank = np.random.default_rng(0).random(600) < 0.2
    assert learned(tmp_path, {"seven": np.where(blank, np.nan, 7)}, blank, {}) == 1


@pytest.mark.parametrize("scaling", ["robust", "quantile", "standard"])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_huge_values_give_finite_predictions(task, scaling, tmp_path):
    columns, label = mixed_columns(task=task)
    columns["noise"][0] = 1e38
    fold = make_fold(tmp_path, columns, label, task)
    predictor = run_fit(DANET, fold, SMALL | {"scaling": scaling}, steps=BRIEF).predictor()
    rows = {name: values[:2] for name, values in columns.items()}
    assert np.isfinite(predictor(typed(rows | {"x": [1e38, -1e38], "y": [-1e38, 1e38]}))).all()


def test_the_papers_recipe_trains_and_its_compression_is_recorded(tmp_path):
    fold = mixed_fold(tmp_path)
    paper = shipped_space(DANET, fold, "paper").portfolio[0]
    assert DANetParams(**paper).architecture(5, 2).weight_deviation is None
    fitted = run_fit(DANET, fold, paper, steps=BRIEF).fitted
    facts = fitted.facts["compression"]
    assert facts["checked_rows"] == 120
    assert facts["largest_difference"] < 1e-4
    assert fitted.facts["flops"] == facts["operations_after"] < facts["operations_before"]
    assert facts["bytes_after"] < facts["bytes_before"]


def test_a_large_batch_is_charged_far_less_memory_on_a_cpu(tmp_path):
    info = mixed_fold(tmp_path).info.model_copy(update={"train_rows": 10**6})
    params = {"depth": 20, "batch_size": 8192}
    assert (
        0
        < 10 * DANET.memory_bytes(params, info, gpu=False)
        < DANET.memory_bytes(params, info, gpu=True)
    )


def test_the_export_tolerance_grows_with_extreme_predictions(tmp_path, monkeypatch):
    export = train.export

    def magnified(job, network, encoder, valid):
        *_, weight, bias = network.head.parameters()
        weight.data *= 1e6
        bias.data *= 1e6
        return export(
            job, network, encoder, encoder.target_centre + 1e6 * (valid - encoder.target_centre)
        )

    monkeypatch.setattr(train, "export", magnified)
    fold = mixed_fold(tmp_path, "regression")
    outcome = run_fit(DANET, fold, SMALL, steps=BRIEF)
    difference = outcome.fitted.facts["compression"]["largest_difference"]
    assert difference > 1e-3 * outcome.predictor().encoder.target_spread


@pytest.mark.parametrize("factor", [1.5, np.nan])
@pytest.mark.parametrize("part", ["network", "encoder"])
def test_a_tampered_export_is_refused(part, factor, tmp_path, monkeypatch):
    class Tampered(DANetPredictor):
        def files(self):
            if part == "network":
                head = tuple((factor * weight, bias) for weight, bias in self.network.head)
                network = replace(self.network, head=head)
                return DANetPredictor(self.encoder, network).files()
            encoder = replace(self.encoder, target_centre=factor * self.encoder.target_centre)
            return DANetPredictor(encoder, self.network).files()

    monkeypatch.setattr(train, "DANetPredictor", Tampered)
    with pytest.raises(ArithmeticError, match="differs from the trained"):
        run_fit(DANET, mixed_fold(tmp_path, "regression"), SMALL, steps=BRIEF)
