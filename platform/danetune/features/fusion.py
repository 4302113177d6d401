"""Merge the equal steps of an encoder's blocks. For a few rows, the time goes by NumPy's calls.

Most blocks end in Scale, SmoothClip and perhaps FillMissing, Pick and Interpolate. Each of those
then runs once for all of them, with the same arithmetic.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from danetune.features.primitives import FillMissing, Interpolate, Pick, Project, Scale, SmoothClip

if TYPE_CHECKING:
    from danetune.features.encoder import Block

_SMOOTH_CLIP, _FILL_MISSING = SmoothClip(), FillMissing()


@dataclass(frozen=True)
class _Split:
    """A block as `head`, `scale`, SmoothClip, FillMissing if it `fills`, `picks` and `curves`."""

    head: "Block"
    scale: Scale
    fills: bool
    picks: np.ndarray
    curves: Interpolate | None

    @classmethod
    def of(cls, block: "Block") -> "_Split | None":
        steps = list(block.steps)
        curves, pick, fill, clip, scale = (
            steps.pop() if steps and isinstance(steps[-1], kind) else None
            for kind in (Interpolate, Pick, FillMissing, SmoothClip, Scale)
        )
        if not (clip and isinstance(scale, Scale)):
            return None
        head = replace(block, steps=tuple(steps), width=len(scale.centre))
        picks = pick.places if isinstance(pick, Pick) else np.arange(head.width)
        own = curves if isinstance(curves, Interpolate) else None
        return cls(head, scale, bool(fill), picks, own)


class FusedBlocks:
    """Its parts are laid side by side: the scaled numbers, the curves, then the other blocks."""

    def __init__(self, blocks: Sequence["Block"]) -> None:
        splits = {b: split for b, block in enumerate(blocks) if (split := _Split.of(block))}
        groups, by_knots = defaultdict(list), defaultdict(list)
        for b, split in splits.items():
            groups[split.head.reads_text, split.scale.centre.dtype, split.fills].append(b)
            if split.curves:
                by_knots[split.curves.knots.shape[1]].append((b, split.curves))
        self._scaled = [
            (_merged([splits[b].head for b in own]), _joined([splits[b].scale for b in own]), fills)
            for (_, _, fills), own in groups.items()
        ]
        scaled = [b for own in groups.values() for b in own]
        *starts, width = accumulate((splits[b].head.width for b in scaled), initial=0)
        places = {b: start + splits[b].picks for b, start in zip(scaled, starts, strict=True)}
        self._curves = []
        for pairs in by_knots.values():
            knots, values = zip(
                *((curves.knots, curves.values) for _, curves in pairs), strict=True
            )
            picks = np.concatenate([places[b] for b, _ in pairs])
            self._curves.append((picks, Interpolate(np.vstack(knots), np.vstack(values))))
        others = [b for b in range(len(blocks)) if b not in splits]
        self._others = [blocks[b] for b in others]
        for b in [*(b for pairs in by_knots.values() for b, _ in pairs), *others]:
            places[b], width = np.arange(width, width + blocks[b].width), width + blocks[b].width
        self._places = np.concatenate([places[b] for b in range(len(blocks))])

    def __call__(self, run: Callable[["Block"], np.ndarray]) -> np.ndarray:
        """`run` gives a block's outputs. Returns those of all the blocks, as float32."""
        parts = []
        for heads, scale, fills in self._scaled:
            x = _SMOOTH_CLIP(scale(_side_by_side([*map(run, heads)])))
            parts.append(_FILL_MISSING(x) if fills else x)
        if self._curves:
            x = _side_by_side(parts)
            parts = [x, *(curves(x.take(picks, axis=1)) for picks, curves in self._curves)]
        parts += map(run, self._others)
        return np.concatenate(parts, axis=1, dtype=np.float32).take(self._places, axis=1)


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _joined(scales: list[Scale]) -> Scale:
    return Scale(np.hstack([s.centre for s in scales]), np.hstack([s.spread for s in scales]))


def _merged(heads: list["Block"]) -> list["Block"]:
    """Neighbouring projections of one text become one, unless their padding would double them."""
    merged = heads[:1]
    for head in heads[1:]:
        last = merged[-1]
        weights = [step.weights for step in (*last.steps, *head.steps) if isinstance(step, Project)]
        terms, width = max(map(len, weights), default=0), last.width + head.width
        is_pair = last.columns == head.columns and len(weights) == len(last.steps + head.steps) == 2
        if is_pair and terms * width <= 2 * sum(w.size for w in weights):
            padded = np.hstack([np.pad(w, ((0, terms - len(w)), (0, 0))) for w in weights])
            merged[-1] = replace(last, steps=(Project(padded),), width=width)
        else:
            merged.append(head)
    return merged
