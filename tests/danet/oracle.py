"""The paper's equations, written literally: masked copies, and loops over groups and ghosts."""

import torch
from entmax import entmax15
from torch.nn import functional

from danetune.danet.architecture import Architecture
from danetune.danet.network import DANet

SHORTCUTS = ["raw", "residual", "dense", "none"]


def small_network(**changes):
    """A network in float64 with every size different, and no tensor at a neutral value."""
    sizes = {"inputs": 7, "outputs": 2, "depth": 6, "width": 3, "hidden": 4, "features": 5}
    recipe = {"ghost_batch": 8, "shortcut_dropout": 0, "head_dropout": 0}
    torch.manual_seed(0)
    network = DANet(Architecture(**sizes | recipe | changes)).double()
    with torch.no_grad():
        for bank in network.banks.values():
            bank.mask_logits.normal_()
            bank.gain.uniform_(0.5, 1.5)
            bank.running_var.uniform_(0.5, 1.5)
            bank.bias.normal_(std=0.5)
            bank.running_mean.normal_(std=0.5)
    return network


def ghost_sizes(rows, ghost_batch):
    sizes = [len(ghost) for ghost in torch.arange(rows).split(ghost_batch)]
    if sizes[-1] == 1:
        sizes[-2:] = [sizes[-2] + 1]
    return sizes


class Oracle:
    """Starts from a copy of a network's tensors, and uses none of its code."""

    def __init__(self, network):
        self.architecture = network.architecture
        self.training = network.training
        self.tensors = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        for name, _ in network.named_parameters():
            self.tensors[name].requires_grad_()

    def __call__(self, x):
        kind = self.architecture.shortcut
        f, earlier = x, []
        for block in range(self.architecture.depth // 2):
            inner = self.layer("narrow", block - 1, f) if block else self.layer("entry", 0, f)
            main = self.layer("widen", block, inner)
            if kind == "none":
                shortcut = 0
            elif kind == "raw" or block == 0:
                shortcut = self.layer("shortcut", block, x)
                earlier.append(shortcut)
            else:
                shortcut = f if kind == "residual" else torch.stack(earlier).mean(0)
            f = functional.leaky_relu(main + shortcut, 0.01)  # Eq. 7
            earlier.append(f)
        return self.linear(2, self.linear(1, self.linear(0, f).relu()).relu())

    def linear(self, index, f):
        return f @ self.tensors[f"head.{index}.weight"].T + self.tensors[f"head.{index}.bias"]

    def layer(self, role, index, f):
        fused = 0
        for k in range(self.architecture.width):
            selected = entmax15(self.tensors[f"{role}.mask_logits"][index, k]) * f  # Eq. 1
            w2, w1 = self.tensors[f"{role}.weight"][index, :, k]
            q = torch.sigmoid(self.norm(role, (index, 1, k), selected @ w1.T))  # Eq. 2
            fused = fused + torch.relu(q * self.norm(role, (index, 0, k), selected @ w2.T))  # Eq. 3
        return fused

    def norm(self, role, where, z):
        gamma, beta, mu, var = (
            self.tensors[f"{role}.{name}"].unflatten(1, (2, self.architecture.width, -1))[where]
            for name in ("gain", "bias", "running_mean", "running_var")
        )
        if not self.training:
            return gamma * (z - mu) / torch.sqrt(var + 1e-5) + beta
        normed = []
        for ghost in z.split(ghost_sizes(len(z), self.architecture.ghost_batch)):
            sigma = torch.sqrt(ghost.var(0, correction=0) + 1e-5)
            normed.append(gamma * (ghost - ghost.mean(0)) / sigma + beta)
            mu.copy_(0.9 * mu + 0.1 * ghost.detach().mean(0))
            var.copy_(0.9 * var + 0.1 * ghost.detach().var(0, correction=1))
        return torch.cat(normed)
