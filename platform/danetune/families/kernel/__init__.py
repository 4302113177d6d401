"""A Gaussian process, for small tables: kernel ridge regression that learns its own settings."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from danetune.families.similarity.family import similarity_family
from danetune.families.similarity.params import DistanceParams


class KernelParams(DistanceParams):
    """smoothness: of the Matérn kernel.
    shrinkage: how strongly each column's scale is drawn toward the one that they share.
    """

    batches: PositiveInt = 40
    smoothness: Literal["rough", "smooth"] = "smooth"
    shrinkage: NonNegativeFloat = 10.0


FAMILY = similarity_family("kernel", KernelParams, time_weight=0.7)
