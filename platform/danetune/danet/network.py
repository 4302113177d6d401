"""The trainable DANet."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from danetune.danet import kernels
from danetune.danet.architecture import MOMENTUM, Architecture, Role
from danetune.danet.folded import run_folded
from danetune.danet.ghost import ghosts
from danetune.danet.gpu import kernels_in_use
from danetune.danet.stack import Stack


def suits_kernels(*tensors: Tensor) -> bool:
    """Whether the CPU's kernels can run here, and on these tensors."""
    return all(t.is_cpu and t.dtype == torch.float32 for t in tensors) and not kernels.obstacle()


class DANet(nn.Module):
    """A stack of blocks of abstract layers, then a head of linear layers."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.stack = Stack(architecture)
        self.head = nn.ModuleList(nn.Linear(*sizes) for sizes in architecture.head)

    def masks(self) -> dict[Role, Tensor]:
        """M of Eq. 1, by role: [layers, width, inputs]."""
        return self.stack.masks()

    @torch.no_grad()
    def start_norms(self, x: Tensor) -> None:
        """Start the running statistics at those of some training rows.

        The products' variances are near 0.005. From the usual start at 1, evaluation would divide
        by far too much until some fifty ghost batches had passed.
        """
        running = self.stack.running_mean.zero_(), self.stack.running_var.zero_()
        self.train()(x)
        seen = 1 - (1 - MOMENTUM) ** len(ghosts(len(x), self.architecture.ghost_batch))
        for tensor in running:
            tensor /= seen

    def forward(self, x: Tensor) -> Tensor:
        """x: [rows, inputs]. Returns logits or values of [rows, outputs]."""
        if self.training and kernels_in_use():
            from danetune.danet.gpu.training import run_kernels

            features = run_kernels(self.stack, x)
        elif suits_kernels(x, self.stack.weight) and (self.training or not torch.is_grad_enabled()):
            from danetune.danet.fused import run_fused

            return run_fused(self.stack, list(self.head.parameters()), x)
        else:
            features = run_folded(self.stack, x)
        x = functional.dropout(features, self.architecture.head_dropout, self.training)
        *hidden, last = self.head
        for linear in hidden:
            x = linear(x).relu_()
        outputs: Tensor = last(x)
        return outputs
