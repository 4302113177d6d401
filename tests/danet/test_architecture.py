import pytest
from pydantic import ValidationError

from danetune.danet.architecture import Architecture

SIZES = {"inputs": 3, "outputs": 1, "depth": 20, "width": 5}


@pytest.mark.parametrize(
    ("shortcut", "layers"), [("raw", 30), ("residual", 21), ("dense", 21), ("none", 20)]
)
def test_depth_counts_the_main_path_only(shortcut, layers):
    banks = Architecture(**SIZES, shortcut=shortcut).banks
    assert sum(shape.layers for shape in banks.values()) == layers


@pytest.mark.parametrize(
    ("name", "value"),
    [("depth", 0), ("depth", 7), ("ghost_batch", 1), ("head_dropout", 1), ("weight_deviation", 0)],
)
def test_a_network_that_cannot_train_is_refused(name, value):
    with pytest.raises(ValidationError, match=name):
        Architecture(**SIZES | {name: value})
