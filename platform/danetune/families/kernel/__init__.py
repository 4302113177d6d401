"""Gaussian process regression for small tables, with learned kernel hyperparameters."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from danetune.families.similarity.family import similarity_family
from danetune.families.similarity.params import DistanceParams


class KernelParams(DistanceParams):
    """The kernel is a Matérn kernel plus a linear one, with a learned scale for each column.

    smoothness: the Matérn order, 1/2 (rough) or 3/2 (smooth).
    shrinkage: the L2 penalty that pulls each column's log scale toward the shared one.
    """

    batches: PositiveInt = 40
    smoothness: Literal["rough", "smooth"] = "smooth"
    shrinkage: NonNegativeFloat = 10.0


FAMILY = similarity_family("kernel", KernelParams, time_weight=0.7)
