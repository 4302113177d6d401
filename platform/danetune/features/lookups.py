"""Shrink a fitted encoder's lookup tables, and leave its outputs as they are."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Block, Encoder, chain
from danetune.features.primitives import Cross, Gather, Pick, Primitive, Recode


def merge_lookups(encoder: Encoder) -> Encoder:
    """Merge the count and statistics blocks into one lookup, so the pairs' keys are stored once."""
    crossed = [b for b in encoder.blocks[-2:] if b.steps and isinstance(b.steps[0], Cross)]
    if len(crossed) < 2:
        return encoder
    counts, statistics = crossed
    tables = [np.hstack(pair) for pair in zip(_tables(counts), _tables(statistics), strict=True)]
    places = np.arange(counts.width + statistics.width).reshape(len(tables), -1)
    steps = counts.steps[0], Gather.of(tables), Pick(np.append(places[:, 0], places[:, 1:]))
    joined = Block(counts.columns, steps, "plain", places.size)
    return replace(encoder, blocks=(*encoder.blocks[:-2], joined))


def _tables(block: Block) -> list[np.ndarray]:
    """The block's outputs for each crossed column, by its code: [codes, k]."""
    _, gather, *scaling = block.steps
    assert isinstance(gather, Gather)
    tables, width = np.split(gather.table, gather.starts[1:]), gather.table.shape[1]
    outputs = np.arange(block.width).reshape(-1, width)
    return [
        chain((pruned for step in scaling for pruned in step.pruned(places).steps), table)
        for table, places in zip(tables, outputs, strict=True)
    ]


def deduplicate_lookups(encoder: Encoder) -> Encoder:
    """Deduplicate the rows of lookup tables. Most pairs are rare, so many rows are equal."""
    blocks = tuple(
        replace(
            block, steps=tuple(new_step for step in block.steps for new_step in _deduplicated(step))
        )
        for block in encoder.blocks
    )
    return replace(encoder, blocks=blocks)


def _deduplicated(step: Primitive) -> tuple[Primitive, ...]:
    if not isinstance(step, Gather):
        return (step,)
    codes, rows = zip(*map(_distinct, np.split(step.table, step.starts[1:])), strict=True)
    recode, gather = Recode.of(list(codes)), Gather.of(list(rows))
    smaller = recode.table.nbytes + gather.table.nbytes < step.table.nbytes
    return (recode, gather) if smaller else (step,)


def _distinct(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the distinct rows, and those rows. Arrow hashes where NumPy sorts."""
    buffers = [None, pa.py_buffer(table.tobytes())]
    rows = pa.Array.from_buffers(pa.binary(table[0].nbytes), len(table), buffers)
    places = rows.dictionary_encode().indices.to_numpy()
    distinct = np.empty_like(table[: places.max() + 1])
    distinct[places] = table
    return places, distinct
