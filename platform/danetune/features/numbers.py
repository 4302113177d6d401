"""Fit the blocks that encode numbers, booleans and dates."""

from collections.abc import Callable
from functools import partial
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
from danetune.features.ranks import crowded, imprecise, to_ranks
from danetune.features.trend_fitting import clocks

Scaling = Literal["raw", "robust", "quantile", "standard"]
_KNOTS = 256
# Standardised values are clipped to this, so that no new row overflows float32 arithmetic.
_MAX_Z_SCORE = 1e4
# The largest float32, divided by this, can still be squared in float64.
_MIN_SPREAD = 1e-100


def number_blocks(
    names: list[str],
    x: np.ndarray,
    scaling: Scaling,
    *,
    dates: bool,
    min_rows: int,
    ranks: bool,
    times: np.ndarray | None,
) -> list[Block]:
    """x: training rows, [rows, len(names)]. times: theirs, if the rows are split by time.

    `raw` is for trees, and keeps NaN. Otherwise a missing value is imputed with the centre, and a
    column that has any gets a missing-value indicator. With `ranks`, a column whose values would
    merge in float32 is first replaced by its ranks.
    """
    first: tuple[Primitive, ...] = (DateParts(),) if dates else ()
    x = chain(first, x)
    ranked = imprecise(x) if ranks else np.zeros(x.shape[1], bool)

    def block(chosen: np.ndarray, role: Role, *steps: Primitive) -> Block:
        places = np.flatnonzero(chosen)
        if dates:
            return Block(tuple(names), (*first, Pick(places), *steps), role, len(places))
        return Block(tuple(names[place] for place in places), steps, role, len(places))

    if scaling == "raw":
        if not ranked.any():
            return [Block(tuple(names), first, "number", x.shape[1])]
        others = [] if ranked.all() else [block(~ranked, "number")]
        return [*others, block(ranked, "number", to_ranks(x[:, ranked]))]

    scalings: dict[Scaling, Callable[[np.ndarray, np.ndarray], list[Primitive]]] = {
        "robust": partial(_robust, min_rows=min_rows),
        "standard": _standard,
        "quantile": to_normal,
    }
    fit_scaling, ordered = scalings[scaling], np.sort(x, axis=0)
    present = (~np.isnan(x)).sum(axis=0)
    for place in np.flatnonzero(ranked):
        steps = fit_scaling(ordered[:, [place]], present[[place]])
        ranked[place] = crowded(ordered[:, place], partial(chain, steps))

    def scaled(chosen: np.ndarray, role: Role, *before: Primitive) -> Block:
        steps = fit_scaling(chain(before, ordered[:, chosen]), present[chosen])
        return block(chosen, role, *before, *steps, FillMissing())

    distinct = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
    # An embedding of a two-valued column would add inputs but no information.
    plain = distinct == 2
    if times is not None:
        # An embedding would learn the trend, and is flat or periodic where the new rows lie.
        plain |= clocks(x, times) & (distinct > 2) & ~ranked
    roles: dict[Role, np.ndarray] = {"number": (distinct > 2) & ~ranked & ~plain, "plain": plain}
    blocks = [scaled(chosen, role) for role, chosen in roles.items() if chosen.any()]
    if ranked.any():
        blocks.append(scaled(ranked, "number", to_ranks(x[:, ranked])))
    if (blank := present < len(x)).any():
        blocks.append(block(blank, "plain", IsMissing()))
    return blocks


def _quantiles(ordered: np.ndarray, present: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """ordered: sorted columns with their NaN last. Gives [len(shares), columns]."""
    places = np.rint(shares[:, None] * (present - 1)).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def _robust(ordered: np.ndarray, present: np.ndarray, min_rows: int) -> list[Primitive]:
    low, median, high = _quantiles(ordered, present, np.array([0.25, 0.5, 0.75]))
    # If most values are equal, the interquartile range is 0. Use half the median distance of the
    # other values from the median, which is robust to an outlier.
    spread = high - low
    for column in np.flatnonzero(spread == 0):
        distances = np.abs(ordered[: present[column], column] - median[column])
        spread[column] = np.median(distances[distances > 0]) / 2
    # A rare median would be one row's cell, so it moves halfway to the next smaller value.
    below = np.take_along_axis(ordered, np.maximum((ordered < median).sum(axis=0) - 1, 0)[None], 0)
    centre = np.where((ordered == median).sum(axis=0) < min_rows, (below[0] + median) / 2, median)
    return [Scale(centre, np.maximum(spread, _MIN_SPREAD)), SmoothClip()]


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
