"""Encode the columns that --monotone names, so that every output keeps its column's order."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from danetune.features.encoder import Block
from danetune.features.primitives import Clip, IsMissing, Scale
from danetune.tables.dataset import TableInfo
from danetune.tables.monotone import rises_with


def oriented(
    blocks: Iterable[Block], x: np.ndarray, names: list[str], info: TableInfo
) -> list[Block]:
    """From the `number_blocks` of constrained columns, whose training values are x.

    A column's sign is flipped if need be, so that a model must rise with each output. Blanks have
    no order, so they get flags that are free.
    """
    signs = {c.name: 1.0 if rises_with(c, info.target) else -1.0 for c in info.features.columns}

    def flipped(block: Block) -> Block:
        flip = Scale(np.zeros(block.width), np.array([signs[name] for name in block.columns]))
        return replace(block, steps=(*block.steps, flip), role="monotone")

    constrained = [flipped(block) for block in blocks if IsMissing() not in block.steps]
    blank = tuple(names[place] for place in np.flatnonzero(np.isnan(x).any(axis=0)))
    return constrained + ([Block(blank, (IsMissing(),), "plain", len(blank))] if blank else [])


def zero_block(column: str) -> Block:
    """One input that is always 0, for a net that has no free column to read."""
    return Block((column,), (IsMissing(), Clip(np.zeros(1))), "plain", 1)
