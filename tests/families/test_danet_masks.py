import numpy as np

from danetune.families.danet.masks import column_masks
from danetune.features.encoding import Encoding
from support.tables import mixed_fold


def test_a_masks_weight_goes_to_the_columns_behind_its_inputs(tmp_path):
    encoder = mixed_fold(tmp_path).encoded(Encoding(one_hot=4, counts=True)).encoder
    behind = [encoder.pruned(np.array([place])).columns for place in range(encoder.width)]
    colours = [place for place, names in enumerate(behind) if names == {"colour"}]
    entry, shortcut = np.zeros((2, 1, 1, encoder.width))
    entry[..., colours] = 0.75 / len(colours)
    entry[..., behind.index({"x"})] = 0.25
    shortcut[..., behind.index({"shop"})] = 1
    first, second = column_masks({"entry": entry, "shortcut": shortcut}, encoder)
    assert len(colours) > 1
    assert (first.layer, first.shares) == ("Block 1, main path", {"colour": 0.75, "x": 0.25})
    assert (second.layer, second.shares) == ("Block 1, shortcut", {"shop": 1})
