"""NODE (Popov et al., 2019): densely connected layers of soft oblivious trees."""

from dataclasses import dataclass

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from danetune.families.neural.family import rival_family
from danetune.families.neural.sizes import RivalParams, Shape, Size

# Clamp (two), square, subtract, root, scale, multiply and add.
_GATE_OPERATIONS = 8


@dataclass(frozen=True)
class Forest:
    """One layer's sizes. `outputs` is each tree's."""

    inputs: int
    trees: int
    depth: int
    outputs: int

    @property
    def far_splits(self) -> int:
        """How many splits to apply after the responses, so that a row needs the fewest numbers."""
        return min(
            range(self.depth), key=lambda far: 2 ** (self.depth - far) + (1 + self.outputs) * 2**far
        )


class NODEParams(RivalParams):
    """`trees` is the total of all layers. A tree gives `extra_outputs` for later layers alone."""

    layers: PositiveInt = 1
    trees: PositiveInt = 64
    depth: int = Field(default=4, ge=1, le=12)
    extra_outputs: NonNegativeInt = 0
    choice_rate: PositiveFloat = 4.0
    response_rate: PositiveFloat = 30.0
    learning_rate: PositiveFloat = 0.06
    weight_decay: NonNegativeFloat = 0.0

    def forests(self, shape: Shape) -> list[Forest]:
        trees, outputs = -(-self.trees // self.layers), shape.outputs + self.extra_outputs
        widths = [outputs] * (self.layers - 1) + [shape.outputs]
        return [
            Forest(shape.inputs + layer * trees * outputs, trees, self.depth, width)
            for layer, width in enumerate(widths)
        ]

    def size(self, shape: Shape) -> Size:
        weights = activations = operations = 0
        for forest in self.forests(shape):
            splits, responses = forest.trees * self.depth, forest.trees * forest.outputs
            near, far = 2 ** (self.depth - forest.far_splits), 2**forest.far_splits
            paths, partial = 2 * forest.trees * (near + far), responses * far
            weights += splits * (forest.inputs + 2) + responses * 2**self.depth
            activations += forest.inputs + 4 * splits + paths + partial
            operations += splits * (2 * forest.inputs + _GATE_OPERATIONS) + paths
            operations += 2 * partial * near + 2 * partial
        return Size(weights, activations, operations)


FAMILY = rival_family("node", NODEParams, "node.network:NODE")
