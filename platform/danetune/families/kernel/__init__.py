"""Gaussian process regression for small tables, with learned kernel hyperparameters."""

from dataclasses import replace
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from danetune.families.similarity.family import similarity_family
from danetune.families.similarity.params import DistanceParams
from danetune.objective import Objective


class KernelParams(DistanceParams):
    """The kernel is a Matérn kernel plus a linear one, with a learned scale for each column.

    smoothness: the Matérn order, 1/2 (rough) or 3/2 (smooth).
    shrinkage: the L2 penalty that pulls each column's log scale toward the shared one.
    """

    batches: PositiveInt = 40
    smoothness: Literal["rough", "smooth"] = "smooth"
    shrinkage: NonNegativeFloat = 10.0


def _trains_on(objective: Objective) -> bool:
    """Its prediction is a normal distribution, whose mean is its median too."""
    return objective.loss != "tweedie" and not objective.quantiles


FAMILY = replace(similarity_family("kernel", KernelParams, time_weight=0.7), trains_on=_trains_on)
