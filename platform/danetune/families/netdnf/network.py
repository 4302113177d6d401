"""Net-DNF's formulas, their choice of features, and their locality.

A quartet is one formula of each size, and a triple is one conjunction of each length. Literals lie
as [a triple's 12, a quartet's 14 triples, quartets, rows], so every AND is one small product over
the first axis and every OR is another, with no gather.

The paper's truths t are tanh(z), in (-1, 1). Here they are s = (t + 1) / 2 = sigmoid(2z), because
torch's sigmoid is three times as fast on a CPU.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from danetune.families.netdnf import CONJUNCTIONS, LITERALS, NetDNFParams
from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import Shape

# The fraction of the inputs in a formula's fixed mask. The quartets cycle through these.
_SEEN_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
# Keeps the gradient of a distance finite at its centre.
_MIN_SQUARE = 1e-6


def _members(sizes: list[int]) -> Tensor:
    """Flags of [groups, members], for groups that lie end to end."""
    return torch.eye(len(sizes)).repeat_interleave(torch.tensor(sizes), dim=1)


def _conjoin(members: Tensor, s: Tensor) -> Tensor:
    """AND of d terms, tanh(sum(t) - d + 1.5). members: [gates, terms]. s: [terms, n]."""
    return torch.addmm(3 - 4 * members.sum(1, keepdim=True), 4 * members, s).sigmoid_()


def _disjoin(members: Tensor, s: Tensor) -> Tensor:
    """OR of d terms, tanh(sum(t) + d - 1.5). Shapes are as in `_conjoin`."""
    return (4 * members @ s - 3).sigmoid_()


class Selection(nn.Module):
    """Which inputs each formula reads: a fixed random mask, and a learned one within it."""

    seen: Tensor

    def __init__(self, formulas: int, inputs: int) -> None:
        super().__init__()
        quartet = torch.arange(formulas) % (formulas // len(CONJUNCTIONS))
        shares = torch.tensor(_SEEN_SHARES)[quartet % len(_SEEN_SHARES), None]
        draws = torch.rand(formulas, inputs)
        # Every formula gets at least the input with its smallest random number.
        self.register_buffer("seen", (draws <= shares.maximum(draws.amin(1, True))).float())
        self.strengths = nn.Parameter(torch.full((formulas, inputs), 1.5))
        self.balance = nn.Parameter(torch.zeros(()))

    def forward(self) -> Tensor:
        """[formulas, inputs]: a step at |strength| = 1, with tanh's gradient (straight-through)."""
        margins = self.strengths.abs() - 1
        soft = margins.tanh()
        return self.seen * (margins.sign().detach() + (soft - soft.detach()) + 1) / 2

    def penalty(self, beta: float) -> Tensor:
        """An elastic net that pulls each formula's mean |strength| and mean square toward beta."""
        strengths, counts = self.strengths * self.seen, self.seen.sum(1)
        l1 = (strengths.abs().sum(1) / counts - beta).abs()
        l2 = (strengths.square().sum(1) / counts - beta).abs()
        return torch.lerp(l2 / 2, l1, self.balance.sigmoid()).mean()


class Locality(nn.Module):
    """How much each formula counts for a row."""

    def __init__(self, formulas: int, inputs: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.randn(formulas, inputs))
        self.scales = nn.Parameter(torch.randn(formulas, inputs))
        self.temperature = nn.Parameter(torch.tensor(2.0))

    def forward(self, x: Tensor) -> Tensor:
        """softmax(sigmoid(temperature) exp(-|scales (x - centres)|)): [rows, formulas].

        The square is multiplied out, so that no tensor is [rows, formulas, inputs].
        """
        weights = self.scales.square()
        weighted_centres = weights * self.centres
        squares = torch.addmm((weighted_centres * self.centres).sum(1), x.square(), weights.T)
        distances = squares.addmm_(x, weighted_centres.T, alpha=-2).clamp_min(_MIN_SQUARE).sqrt()
        return torch.softmax(self.temperature.sigmoid() * torch.exp(-distances), 1)


class NetDNF(Rival[NetDNFParams]):
    ands: Tensor
    ors: Tensor
    owners: Tensor

    def __init__(self, params: NetDNFParams, shape: Shape) -> None:
        super().__init__(params, shape)
        triples = _members([count // len(LITERALS) for count in CONJUNCTIONS])
        self.register_buffer("ands", _members(list(LITERALS)))
        self.register_buffer("ors", triples.repeat(1, len(LITERALS)))
        self.register_buffer("owners", triples.T.contiguous())
        literals = sum(LITERALS) * triples.shape[1] * params.formulas // len(CONJUNCTIONS)
        self.literals = nn.Linear(shape.inputs, literals)
        self.head = nn.Linear(params.formulas, shape.outputs)
        for layer in self.literals, self.head:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.selection = Selection(params.formulas, shape.inputs)
        self.locality = Locality(params.formulas, shape.inputs)

    def _masked_weights(self) -> Tensor:
        """[literals, inputs]: each literal's weights, under its formula's mask."""
        masks: Tensor = self.owners @ self.selection().view(len(CONJUNCTIONS), -1)
        return (self.literals.weight.view(-1, *masks.shape) * masks).view_as(self.literals.weight)

    def formulas(self, x: Tensor) -> Tensor:
        """[rows, inputs] to each formula's truth in (-1, 1), [rows, formulas]."""
        bias, weights = self.literals.bias[:, None], self._masked_weights()
        literals = torch.addmm(2 * bias, weights, 2 * x.T).sigmoid_()
        conjunctions = _conjoin(self.ands, literals.view(self.ands.shape[1], -1))
        truths = _disjoin(self.ors, conjunctions.view(self.ors.shape[1], -1))
        return 2 * truths.view(self.params.formulas, len(x)).T - 1

    def predict(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.formulas(x) * self.locality(x))
        return logits

    def learn(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.predict(x), self.selection.penalty(self.params.beta)

    def zero_weights(self) -> int:
        return int((self._masked_weights() == 0).sum())

    def rates(self) -> Mapping[nn.Parameter, float]:
        return {self.head.get_parameter("weight"): self.params.head_rate}
