"""How a family's error falls with rows and with training, fitted to recorded fits."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import least_squares

# What is assumed where the fits cannot tell: the two exponents, and the excess of a usual fit.
_PRIOR = 0.2, 0.5, 0.08
# Doubling one of those costs as much as a fit that is this far off, in log error.
_PRIOR_WEIGHT = 0.02
# A larger residual is put down to the fit's configuration, and counts for less.
_USUAL_RESIDUAL = 0.05


class Observation(NamedTuple):
    """`effort` is one core's seconds of training for each row. A direct fit has no teachers."""

    rows: int
    effort: float
    error: float
    teacher_error: float | None


class ScalingLaw(NamedTuple):
    """error = scale * rows ** -row_exponent * (1 + excess(effort)).

    For a student, its teachers' error takes the place of the rows' term, with a scale of its own.
    A wider net and a longer schedule are the same to it, if they take the same time.
    """

    row_exponent: float = _PRIOR[0]
    effort_exponent: float = _PRIOR[1]
    usual_excess: float = _PRIOR[2]
    usual_effort: float | None = None

    def excess(self, effort: float) -> float:
        """The share of the error that endless training would remove, over what it would leave."""
        relative = effort / self.usual_effort if self.usual_effort else 1.0
        return float(self.usual_excess * relative**-self.effort_exponent)

    @classmethod
    def fitted(cls, observations: Sequence[Observation]) -> Self:
        """By robust least squares on the log errors."""
        if not (usable := [seen for seen in observations if seen.error > 0 and seen.effort > 0]):
            return cls()
        rows, efforts, errors = np.array([seen[:3] for seen in usable]).T
        teachers = np.array([seen.teacher_error or 0 for seen in usable])
        taught, usual_effort = teachers > 0, float(np.median(efforts))

        def residuals(logs: np.ndarray) -> np.ndarray:
            row_exponent, effort_exponent, excess = np.exp(logs) * _PRIOR
            limits = np.where(taught, teachers, rows**-row_exponent)
            slack = 1 + excess * (efforts / usual_effort) ** -effort_exponent
            gaps = np.log(errors / (limits * slack))
            for group in filter(np.any, (taught, ~taught)):
                gaps[group] -= gaps[group].mean()
            return np.concatenate([gaps, _PRIOR_WEIGHT / np.log(2) * logs])

        options = {"loss": "soft_l1", "f_scale": _USUAL_RESIDUAL, "bounds": (-4, (2, 1, 4))}
        logs = least_squares(residuals, np.zeros(len(_PRIOR)), **options).x
        row_exponent, effort_exponent, excess = (np.exp(logs) * _PRIOR).tolist()
        return cls(row_exponent, effort_exponent, excess, usual_effort)
