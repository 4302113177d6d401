"""One step of training: the loss of a batch, its gradient, and the optimiser's update."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from danetune.families.neural.batches import Batch
from danetune.families.neural.optimisers import Optimiser

PLAIN = "plain"
# A tensor's kind, such as a weight or a moment, and the name of its parameter or buffer.
StateKey = tuple[str, str]


@dataclass(frozen=True)
class TrainingStep:
    """On a GPU it reads no value on the host, so that it can be captured as a graph.

    learn, passes: as in `trainer.Net`, but `learn` starts from the encoder's outputs.
    """

    model: nn.Module
    optimiser: Optimiser
    learn: Callable[[Tensor], tuple[Tensor, Tensor | None]]
    passes: Callable[[int], list[slice]]
    classes: int

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def __call__(self, batch: Batch, rate: float | Tensor) -> None:
        rows = len(batch.x)
        for part in self.passes(rows):
            outputs, penalty = self.learn(batch.x[part])
            if batch.temperatures is not None:
                outputs = outputs / batch.temperatures[part].view(-1, *[1] * (outputs.ndim - 1))
            loss = self._losses(outputs, batch.labels[part]) @ batch.weights[part]
            if penalty is not None:
                loss = loss + len(outputs) * penalty
            torch.autograd.backward(loss / rows)
        self.optimiser.update(rate)

    def _losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Each row's loss, as the mean over the heads if there are several."""
        if heads := outputs.shape[2:]:
            labels = labels[..., None].expand(*labels.shape, *heads)
        if self.classes:
            labels = labels if labels.ndim == outputs.ndim else labels.long()
            losses = functional.cross_entropy(outputs, labels, reduction="none")
        else:
            losses = (outputs[:, 0] - labels).square()
        return losses.mean(1) if heads else losses

    def state(self) -> dict[StateKey, Tensor]:
        """Every tensor that a step may change. These share their memory."""
        state = {("buffer", name): buffer for name, buffer in self.model.named_buffers()}
        for name, parameter in self.model.named_parameters():
            own = {"weight": parameter.detach(), **self.optimiser.state[parameter]}
            state |= {(kind, name): tensor for kind, tensor in own.items()}
        return state
