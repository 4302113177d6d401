from importlib import import_module

import pytest

from support.commands import REPOSITORY


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_masks_find_the_features_of_the_first_formula(monkeypatch, task):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks/paper")
    masks = import_module("masks").learn_masks(1, task, epochs=10, seed=0)
    assert set(masks.sum(axis=0).argsort()[-4:]) == {2, 3, 4, 5}
    # Masks that had learned nothing would give them 4/11.
    assert masks[:, 2:6].sum(axis=1).min() > 0.8
