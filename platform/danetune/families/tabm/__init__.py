"""TabM (Gorishniy et al., 2025): an ensemble of plain nets that share nearly all their weights."""

from dataclasses import replace

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from danetune.families.neural.family import rival_family
from danetune.families.neural.sizes import RivalParams, Shape, Size
from danetune.features.link import LinkChoice
from danetune.installation import IS_RUNTIME


class TabMParams(RivalParams):
    """Each number is embedded as `bin_outputs` piecewise-linear functions, unless `bins` is 0."""

    members: PositiveInt = 8
    layers: PositiveInt = 2
    width: PositiveInt = 128
    dropout: float = Field(default=0.0, ge=0, lt=1)
    bins: NonNegativeInt = 32
    bin_outputs: PositiveInt = 8
    learning_rate: PositiveFloat = 0.02
    link: LinkChoice = "auto"

    def embedded(self, shape: Shape) -> tuple[int, ...]:
        """The indices of the inputs that are embedded."""
        return shape.numbers if self.bins else ()

    def size(self, shape: Shape) -> Size:
        numbers, units = len(self.embedded(shape)), self.layers * self.width
        inputs = shape.inputs + numbers * (self.bin_outputs - 1)
        embedding = numbers * (self.bins + 1) * self.bin_outputs
        shared = self.width * (inputs + units - self.width)
        # A member scales each layer's inputs and outputs, and has its own biases and head.
        scales, head = inputs + 2 * units - self.width, self.width * shape.outputs
        member = 2 * (shared + head) + scales + 2 * units + 3 * shape.outputs
        return Size(
            weights=embedding + shared + self.members * (scales + units + head + shape.outputs),
            activations=numbers * self.bins
            + self.members * (inputs + (5 if self.dropout else 3) * units),
            operations=4 * numbers * self.bins + 2 * embedding + self.members * member,
        )


FAMILY = replace(
    rival_family("tabm", TabMParams, "tabm.network:TabM"),
    default=True,
    time_weight=0.5,
    scale_budget=TabMParams.scale_budget,
    refits=True,
)
if IS_RUNTIME:
    from danetune.families.tabm.in_numpy import NumpyPredictor

    FAMILY = replace(FAMILY, load=NumpyPredictor.load, extra=None)
