"""A fully connected network, as the NODE paper (Popov et al., 2019) has it for a baseline."""

from pydantic import Field, PositiveFloat, PositiveInt

from danetune.families.neural.family import rival_family
from danetune.families.neural.sizes import RivalParams, Shape, Size


class FCNNParams(RivalParams):
    layers: PositiveInt = 3
    width: PositiveInt = 256
    dropout: float = Field(default=0.0, ge=0, lt=1)
    learning_rate: PositiveFloat = 0.004

    def size(self, shape: Shape) -> Size:
        units = self.layers * self.width
        products = self.width * (shape.inputs + units - self.width + shape.outputs)
        return Size(
            weights=products + units + shape.outputs,
            activations=shape.inputs + (3 if self.dropout else 1) * units,
            operations=2 * products + units,
        )


FAMILY = rival_family("fcnn", FCNNParams, "fcnn.network:FCNN")
