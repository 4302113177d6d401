"""One step of training: the loss of a batch, its gradient, and the optimiser's update."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from danetune.families.neural.batches import Batch
from danetune.families.neural.optimisers import Optimiser

PLAIN = "plain"
# A tensor's kind, such as a weight or a moment, and the name of its parameter or buffer.
StateKey = tuple[str, str]


@dataclass(frozen=True)
class TrainingStep:
    """On a GPU it reads no value on the host, so that it can be captured as a graph.

    learn, passes: as in `trainer.Net`, but `learn` starts from the encoder's outputs.
    losses: each row's, from the outputs and the labels.
    """

    model: nn.Module
    optimiser: Optimiser
    learn: Callable[[Tensor], tuple[Tensor, Tensor | None]]
    passes: Callable[[int], list[slice]]
    losses: Callable[[Tensor, Tensor], Tensor]

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def __call__(self, batch: Batch, rate: float | Tensor) -> None:
        rows = len(batch.x)
        for part in self.passes(rows):
            outputs, penalty = self.learn(batch.x[part])
            if batch.temperatures is not None:
                outputs = outputs / batch.temperatures[part].view(-1, *[1] * (outputs.ndim - 1))
            loss = self.losses(outputs, batch.labels[part]) @ batch.weights[part]
            if penalty is not None:
                loss = loss + len(outputs) * penalty
            torch.autograd.backward(loss / rows)
        self.optimiser.update(rate)

    def state(self) -> dict[StateKey, Tensor]:
        """Every tensor that a step may change. These share their memory."""
        state = {("buffer", name): buffer for name, buffer in self.model.named_buffers()}
        for name, parameter in self.model.named_parameters():
            own = {"weight": parameter.detach(), **self.optimiser.state[parameter]}
            state |= {(kind, name): tensor for kind, tensor in own.items()}
        return state
