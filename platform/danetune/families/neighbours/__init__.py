"""Nearest neighbours, under a distance that is learned for the target."""

from pydantic import PositiveInt

from danetune.families.similarity.family import similarity_family
from danetune.families.similarity.params import DistanceParams


class NeighboursParams(DistanceParams):
    """k-NN with k = `neighbours`, in the top `dimensions` principal axes of the learned space.

    A training batch predicts 256 rows from `candidates` rows.
    """

    neighbours: PositiveInt = 32
    dimensions: PositiveInt = 16
    candidates: PositiveInt = 2048


FAMILY = similarity_family("neighbours", NeighboursParams, time_weight=0.7)
