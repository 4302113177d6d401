"""Net-DNF (Katzir et al., 2021): soft Boolean formulas in disjunctive normal form."""

from dataclasses import replace

from pydantic import Field, NonNegativeFloat, PositiveFloat

from danetune.families.neural.family import rival_family
from danetune.families.neural.sizes import RivalParams, Shape, Size

# Equal shares of the formulas have each number of conjunctions, and equal shares of a formula's
# conjunctions have each number of literals.
CONJUNCTIONS = (6, 9, 12, 15)
LITERALS = (2, 4, 6)


class NetDNFParams(RivalParams):
    formulas: int = Field(default=32, gt=0, multiple_of=len(CONJUNCTIONS))
    beta: PositiveFloat = 1.6
    head_rate: PositiveFloat = 20.0
    batch_size: int = Field(default=512, ge=2)
    learning_rate: PositiveFloat = 0.05
    weight_decay: NonNegativeFloat = 0.0

    def size(self, shape: Shape) -> Size:
        formulas, inputs = self.formulas, shape.inputs
        conjunctions = formulas * sum(CONJUNCTIONS) // len(CONJUNCTIONS)
        literals = conjunctions * sum(LITERALS) // len(LITERALS)
        gates = 2 * literals + 2 * conjunctions + formulas
        locality = inputs + formulas * (4 * inputs + 8)
        return Size(
            weights=(inputs + 1) * literals + (3 * inputs + shape.outputs) * formulas,
            activations=2 * inputs + literals + conjunctions + 7 * formulas,
            operations=2 * inputs * literals + gates + locality + 2 * formulas * shape.outputs,
        )


FAMILY = replace(
    rival_family("netdnf", NetDNFParams, "netdnf.network:NetDNF"), tasks=("binary", "multiclass")
)
