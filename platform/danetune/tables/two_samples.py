"""Tell whether two samples differ by more than chance."""

import numpy as np

from danetune.tables.cells.text import Floats

SIGNIFICANCE = 1e-3


def evidence(first: Floats, first_size: float, second: Floats, second_size: float) -> Floats:
    """Half the G statistic for each pair of shares, in two samples of these effective sizes.

    By Chernoff's bound, chance exceeds `t` with a probability of about exp(-t) at most. That holds
    for rare events and few rows too.
    """
    pooled = (first_size * first + second_size * second) / (first_size + second_size)
    return first_size * _divergence(first, pooled) + second_size * _divergence(second, pooled)


def _divergence(shares: Floats, reference: Floats) -> Floats:
    """The Kullback-Leibler divergence of Bernoulli distributions."""
    p, q = (np.clip(values, 1e-12, 1 - 1e-12) for values in (shares, reference))
    return np.asarray(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


def noise(first_size: float, second_size: float, tests: int = 1) -> float:
    """The Kolmogorov-Smirnov distance that chance exceeds with probability SIGNIFICANCE."""
    return float(np.sqrt(np.log(2 * tests / SIGNIFICANCE) / 2 * (1 / first_size + 1 / second_size)))
