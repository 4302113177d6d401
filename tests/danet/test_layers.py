import pytest
import torch

from danetune.danet.architecture import Architecture
from danetune.danet.network import DANet


def fresh_banks(**changes):
    torch.manual_seed(0)
    return DANet(Architecture(inputs=54, outputs=1, depth=4, width=5, **changes)).banks


@pytest.mark.parametrize(
    ("role", "m", "d"),
    [("entry", 54, 32), ("narrow", 64, 32), ("widen", 32, 64), ("shortcut", 54, 64)],
)
def test_initial_weights_have_the_authors_variance(role, m, d):
    variance = 2 * (5 / m) ** 0.5 * (m + 2 * d) / (m + 2 * 5 * d)
    assert fresh_banks()[role].weight.var().item() == pytest.approx(variance, rel=0.04)


def test_a_given_deviation_holds_for_every_layer():
    for bank in fresh_banks(weight_deviation=0.2).values():
        assert bank.weight.std().item() == pytest.approx(0.2, rel=0.02)


def test_fresh_masks_are_sparse_distributions_from_uniform_logits():
    for bank in fresh_banks().values():
        assert 0 <= bank.mask_logits.min() < 0.05
        assert 0.95 < bank.mask_logits.max() < 1
        masks = bank.masks()
        torch.testing.assert_close(masks.sum(-1), torch.ones(masks.shape[:2]))
        assert 0.5 < (masks > 0).float().mean() < 0.85
