"""The trainable DANet."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from danetune.danet.architecture import Architecture, Role
from danetune.danet.blocks import run_blocks
from danetune.danet.ghost import ghost_runs
from danetune.danet.layers import LayerBank


class DANet(nn.Module):
    """A stack of blocks of abstract layers, then a head of three linear layers."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.banks: dict[Role, LayerBank] = {}
        for role, shape in architecture.banks.items():
            dropout = architecture.shortcut_dropout if role == "shortcut" else 0.0
            bank = LayerBank(shape, architecture.width, architecture.weight_deviation, dropout)
            self.banks[role] = bank
            self.add_module(role, bank)
        self.head = nn.ModuleList(nn.Linear(*sizes) for sizes in architecture.head)

    def mask_parameters(self) -> list[nn.Parameter]:
        """The mask logits, which a recipe may train at their own rate and without decay."""
        return [bank.mask_logits for bank in self.banks.values()]

    def forward(self, x: Tensor) -> Tensor:
        """x: [rows, inputs]. Returns logits or values of [rows, outputs]."""
        x = functional.dropout(self._abstract(x), self.architecture.head_dropout, self.training)
        *hidden, last = self.head
        for linear in hidden:
            x = linear(x).relu_()
        outputs: Tensor = last(x)
        return outputs

    def _abstract(self, x: Tensor) -> Tensor:
        """The stack of blocks: [rows, inputs] to [rows, features]."""
        layers = {role: bank.layers() for role, bank in self.banks.items()}
        if not self.training:
            return run_blocks(self.architecture, layers, x[:, None])[:, 0]
        parts = []
        for run, ghosts in ghost_runs(len(x), self.architecture.ghost_batch):
            # Ghost batches go side by side once, here, so that no layer has to move its data.
            abreast = torch.unflatten(x[run], 0, (ghosts, -1)).transpose(0, 1).contiguous()
            features = run_blocks(self.architecture, layers, abreast)
            parts.append(features.transpose(0, 1).flatten(0, 1))
        return torch.cat(parts)
