"""TabNet (Arik and Pfister, 2019): steps that each attend to a few of the features."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from danetune.families.neural.family import rival_family
from danetune.families.neural.sizes import RivalParams, Shape, Size

# A feature transformer's gated layers: those that all steps share, and those of its own.
SHARED_LAYERS, OWN_LAYERS = 2, 2


class TabNetParams(RivalParams):
    """`width` is both the paper's N_d and its N_a. `momentum` is the newest batch's share."""

    width: PositiveInt = 16
    steps: PositiveInt = 3
    gamma: float = Field(default=1.5, ge=1)
    sparsity: NonNegativeFloat = 1e-4
    ghost_batch: int = Field(default=512, ge=4)
    momentum: float = Field(default=0.2, gt=0, le=1)
    batch_size: int = Field(default=512, ge=2)
    learning_rate: PositiveFloat = 0.06

    @property
    def norm_batch_size(self) -> int:
        return self.ghost_batch

    def size(self, shape: Shape) -> Size:
        inputs, units, transformers = shape.inputs, 4 * self.width, self.steps + 1
        layers, square = SHARED_LAYERS + OWN_LAYERS, units * 2 * self.width
        shared, own = units * inputs + (SHARED_LAYERS - 1) * square, OWN_LAYERS * square
        normed = transformers * layers * units + transformers * inputs
        others = self.width * (self.steps * inputs + shape.outputs)
        # Beside the norms' two: a gate and its residual take two for each unit, and sparsemax,
        # the prior and the mask about eight for each input.
        elementwise = 2 * transformers * layers * units + 8 * self.steps * inputs
        return Size(
            weights=shared + transformers * own + others + 2 * normed,
            activations=3 * transformers * layers * units + 8 * transformers * inputs,
            operations=2 * (transformers * (shared + own) + others + normed) + elementwise,
        )


FAMILY = rival_family("tabnet", TabNetParams, "tabnet.network:TabNet")
