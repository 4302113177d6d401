"""Where an axis starts and ends, and where labels go, in the cases that Plotly handles badly."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from danetune.report.pages.figures import GREY, INK, Spec

# The ticks of each decade, by the decades that an axis spans.
_TICKS = {0.75: (1, 1.5, 2, 3, 5, 7), 1.5: (1, 2, 5), 2.3: (1, 3), math.inf: (1,)}


def padded(values: ArrayLike, share: float = 0.08) -> list[float]:
    numbers = np.asarray(values, float)
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    margin = share * (high - low) or 0.01 * abs(high) or 1.0
    return [float(low - margin), float(high + margin)]


def near_best(scores: np.ndarray, kept: ArrayLike, higher_is_better: bool) -> list[float]:
    """A range that leaves out the worst tenth of the scores, but holds all that are `kept`."""
    finite = np.sort(scores[np.isfinite(scores)])
    dropped = len(finite) // 10
    inside = finite[dropped:] if higher_is_better else finite[: len(finite) - dropped]
    return padded(np.concatenate([inside, np.asarray(kept, float)]))


def log_axis(values: Sequence[float], write: Callable[[float], str]) -> Spec:
    """With a few round ticks, written in the caller's units."""
    low, high = math.log10(min(values)), math.log10(max(values))
    margin = max(0.1 * (high - low), (0.4 - (high - low)) / 2)
    low, high = low - margin, high + margin
    powers = range(math.floor(low), math.ceil(high))
    steps = next(steps for decades, steps in _TICKS.items() if high - low < decades)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return {
        "type": "log",
        "range": [low, high],
        "tickvals": ticks,
        "ticktext": list(map(write, ticks)),
    }


def labelled_points(
    points: Mapping[str, tuple[float, float]],
    span: Sequence[float],
    write: Callable[[float], str],
    letter: tuple[float, float],
) -> Spec:
    """A layout with a logarithmic x axis, and a label beside each point.

    `letter` is a character's approximate width and height, as fractions of the chart's.
    """
    xs, ys = zip(*points.values(), strict=True)
    across = log_axis(xs, write)
    lefts, heights = np.interp(np.log10(xs), across["range"], [0, 1]), np.interp(ys, span, [0, 1])
    taken = [
        _Box(x - letter[0] / 2, x + letter[0] / 2, y) for x, y in zip(lefts, heights, strict=True)
    ]
    labels = []
    for n, name in enumerate(points):
        box = _free_box(lefts[n], heights[n], len(name), letter, taken)
        taken.append(box)
        side = 1 if box.left > lefts[n] else -1
        labels.append(
            {"text": name, "x": math.log10(xs[n]), "y": ys[n], "font": {"color": INK}}
            | {"xanchor": "left" if side > 0 else "right", "ax": 9 * side, "standoff": 6}
            | {"ayref": "y", "ay": np.interp(box.height, [0, 1], span)}
            | {"arrowhead": 0, "arrowwidth": 0.7, "arrowcolor": GREY}
        )
    return {"xaxis": across, "yaxis": {"range": span}, "annotations": labels, "showlegend": False}


class _Box(NamedTuple):
    left: float
    right: float
    height: float


def _free_box(
    x: float, y: float, letters: int, letter: tuple[float, float], taken: Sequence[_Box]
) -> _Box:
    """The nearest place beside a point that is inside the chart and covers nothing, if any is."""
    gap, reach = 1.3 * letter[0], (1.3 + letters) * letter[0]
    boxes = [
        _Box(x + left, x + right, y + lines * letter[1] / 2)
        for lines in sorted(range(-12, 13), key=abs)
        for left, right in ((gap, reach), (-reach, -gap))
    ]

    def penalty(box: _Box) -> int:
        level = (other for other in taken if abs(other.height - box.height) < 0.95 * letter[1])
        outside = box.left < 0 or box.right > 1 or not 0.02 < box.height < 0.98
        return 2 * outside + sum(box.left < o.right and o.left < box.right for o in level)

    return min(boxes, key=penalty)
