"""Shrink a fitted encoder's lookup tables, and leave its outputs as they are."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from danetune.features.encoder import Block, Encoder, chain
from danetune.features.primitives import Cross, Gather, Pick, Primitive, Recode


def with_one_lookup(encoder: Encoder) -> Encoder:
    """Look a level up once for its count and statistics, so that the pairs' keys are held once."""
    crossed = [b for b in encoder.blocks[-2:] if b.steps and isinstance(b.steps[0], Cross)]
    if len(crossed) < 2:
        return encoder
    counts, statistics = crossed
    tables = [np.hstack(own) for own in zip(_tables(counts), _tables(statistics), strict=True)]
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
        chain((own for step in scaling for own in step.pruned(places).steps), table)
        for table, places in zip(tables, outputs, strict=True)
    ]


def without_repeats(encoder: Encoder) -> Encoder:
    """Levels with equal rows share one. Most pairs are rare, and so alike in counts and classes."""
    blocks = tuple(
        replace(block, steps=tuple(own for step in block.steps for own in _shared(step)))
        for block in encoder.blocks
    )
    return replace(encoder, blocks=blocks)


def _shared(step: Primitive) -> tuple[Primitive, ...]:
    if not isinstance(step, Gather):
        return (step,)
    codes, rows = zip(*map(_distinct, np.split(step.table, step.starts[1:])), strict=True)
    recode, gather = Recode.of(list(codes)), Gather.of(list(rows))
    smaller = recode.table.nbytes + gather.table.nbytes < step.table.nbytes
    return (recode, gather) if smaller else (step,)


def _distinct(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct rows, and those rows. Arrow hashes where NumPy sorts."""
    buffers = [None, pa.py_buffer(table.tobytes())]
    rows = pa.Array.from_buffers(pa.binary(table[0].nbytes), len(table), buffers)
    places = rows.dictionary_encode().indices.to_numpy()
    distinct = np.empty_like(table[: places.max() + 1])
    distinct[places] = table
    return places, distinct
