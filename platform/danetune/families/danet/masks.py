"""Attribute the weight of each of a DANet's masks to the user's columns."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from danetune.danet.architecture import Role
from danetune.families.contract import Mask
from danetune.features.encoder import Encoder

# Tracing an input to its columns means pruning the encoder, so only the top inputs are traced.
_TRACED_INPUTS = 300
_COLUMNS_PER_MASK = 30


def column_masks(banks: Mapping[Role, np.ndarray], encoder: Encoder) -> list[Mask]:
    """The masks that act on the raw features. banks: each role's [layers, width, inputs]."""
    layers = {"Block 1, main path": banks["entry"][0]} | {
        f"Block {block}, shortcut": bank for block, bank in enumerate(banks.get("shortcut", ()), 1)
    }
    heaviest = np.concatenate(list(layers.values())).max(axis=0)
    traced = np.argsort(-heaviest)[: min(_TRACED_INPUTS, np.count_nonzero(heaviest))]
    free = tuple(block for block in encoder.blocks if block.role != "monotone")
    encoder = replace(encoder, blocks=free, trend=None)
    sources = [sorted(encoder.pruned(index[None]).columns) for index in traced]
    return [
        Mask(layer=layer, group=group, shares=_shares(weights[traced], sources))
        for layer, groups in layers.items()
        for group, weights in enumerate(groups, 1)
    ]


def _shares(weights: np.ndarray, sources: list[list[str]]) -> dict[str, float]:
    """An input derived from several columns splits its weight equally among them."""
    shares: defaultdict[str, float] = defaultdict(float)
    for index in np.flatnonzero(weights):
        for name in sources[index]:
            shares[name] += float(weights[index]) / len(sources[index])
    heaviest = sorted(shares, key=lambda name: -shares[name])[:_COLUMNS_PER_MASK]
    return {name: round(shares[name], 4) for name in heaviest}
