"""Fit the blocks that encode numbers, booleans and dates."""

from statistics import NormalDist
from typing import Literal

import numpy as np

from danetune.features.encoder import Block, Role, chain
from danetune.features.primitives import (
    Clip,
    DateParts,
    FillMissing,
    Interpolate,
    IsMissing,
    Pick,
    Primitive,
    Scale,
    SmoothClip,
)

Scaling = Literal["raw", "robust", "quantile", "standard"]
_KNOTS = 256
# Standardised values are clipped to this, so that no new row overflows float32 arithmetic.
_MAX_Z_SCORE = 1e4
# The largest float32, divided by this, can still be squared in float64.
_MIN_SPREAD = 1e-100


def number_blocks(names: list[str], x: np.ndarray, scaling: Scaling, *, dates: bool) -> list[Block]:
    """x: training rows, [rows, len(names)].

    `raw` is for trees, and keeps NaN. Otherwise a missing value is imputed with the centre, and a
    column that has any gets a missing-value indicator.
    """
    first: tuple[Primitive, ...] = (DateParts(),) if dates else ()
    x = chain(first, x)
    if scaling == "raw":
        return [Block(tuple(names), first, "number", x.shape[1])]

    def block(chosen: np.ndarray, role: Role, *steps: Primitive) -> Block:
        places = np.flatnonzero(chosen)
        if dates:
            return Block(tuple(names), (*first, Pick(places), *steps), role, len(places))
        return Block(tuple(names[place] for place in places), steps, role, len(places))

    ordered = np.sort(x, axis=0)
    present = (~np.isnan(x)).sum(axis=0)
    distinct = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
    # An embedding of a two-valued column would add inputs but no information.
    roles: list[tuple[Role, np.ndarray]] = [("number", distinct > 2), ("plain", distinct == 2)]
    blocks = [
        block(chosen, role, *_SCALINGS[scaling](ordered[:, chosen], present[chosen]), FillMissing())
        for role, chosen in roles
        if chosen.any()
    ]
    if (blank := present < len(x)).any():
        blocks.append(block(blank, "plain", IsMissing()))
    return blocks


def _quantiles(ordered: np.ndarray, present: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """ordered: sorted columns with their NaN last. Gives [len(shares), columns]."""
    places = np.rint(shares[:, None] * (present - 1)).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def _robust(ordered: np.ndarray, present: np.ndarray) -> list[Primitive]:
    low, median, high = _quantiles(ordered, present, np.array([0.25, 0.5, 0.75]))
    # If most values are equal, the interquartile range is 0. Use half the median distance of the
    # other values from the median, which is robust to an outlier.
    spread = high - low
    for column in np.flatnonzero(spread == 0):
        distances = np.abs(ordered[: present[column], column] - median[column])
        spread[column] = np.median(distances[distances > 0]) / 2
    return [Scale(median, np.maximum(spread, _MIN_SPREAD)), SmoothClip()]


def _standard(ordered: np.ndarray, _: np.ndarray) -> list[Primitive]:
    spread = np.maximum(np.nanstd(ordered, axis=0), _MIN_SPREAD)
    return [Scale(np.nanmean(ordered, axis=0), spread), Clip(np.array([_MAX_Z_SCORE]))]


def to_normal(ordered: np.ndarray, present: np.ndarray) -> list[Primitive]:
    """A quantile transform to the standard normal distribution, piecewise linear."""
    shares = (np.arange(_KNOTS) + 0.5) / _KNOTS
    shares[[0, -1]] = 0, 1
    knots = _quantiles(ordered, present, shares).T
    # Equal knots all take the middle of their ranks.
    ranks = np.stack([k.searchsorted(k, "left") + k.searchsorted(k, "right") for k in knots])
    normal = np.array([NormalDist().inv_cdf(rank / (2 * _KNOTS)) for rank in range(1, 2 * _KNOTS)])
    return [Interpolate(knots, normal[ranks - 1])]


_SCALINGS = {"robust": _robust, "standard": _standard, "quantile": to_normal}
