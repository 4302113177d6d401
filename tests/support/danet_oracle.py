"""The paper's equations, written literally: masked copies, and loops over groups and ghosts."""

import torch
from entmax import entmax15
from torch.nn import functional

from danetune.danet.architecture import Architecture
from danetune.danet.network import DANet

SHORTCUTS = ["raw", "residual", "dense", "none"]


def small_network(seed=0, spread=1.0, **changes):
    """A network in float64 with every size different, and no tensor at a neutral value.

    The wider the `spread` of its mask logits, the fewer inputs are alive.
    """
    sizes = {"inputs": 7, "outputs": 2, "depth": 6, "width": 3, "hidden": 4, "features": 5}
    recipe = {"ghost_batch": 8, "shortcut_dropout": 0, "head_dropout": 0}
    torch.manual_seed(seed)
    network = DANet(Architecture(**sizes | recipe | changes)).double()
    with torch.no_grad():
        network.stack.mask_logits.normal_(std=spread)
        network.stack.gain.uniform_(0.5, 1.5)
        network.stack.running_var.uniform_(0.5, 1.5)
        network.stack.bias.normal_(std=0.5)
        network.stack.running_mean.normal_(std=0.5)
    return network


def ghost_sizes(rows, ghost_batch):
    sizes = [len(ghost) for ghost in torch.arange(rows).split(ghost_batch)]
    if sizes[-1] == 1:
        sizes[-2:] = [sizes[-2] + 1]
    return sizes


class Oracle:
    """Starts from a float64 copy of a network's tensors, and uses none of its code."""

    def __init__(self, network):
        self.architecture = network.architecture
        self.training = network.training
        state = network.state_dict().items()
        self.tensors = {name: tensor.to(torch.float64, copy=True) for name, tensor in state}
        for name, _ in network.named_parameters():
            self.tensors[name].requires_grad_()

    def __call__(self, x, dropout=None):
        """dropout: for each shortcut layer, the factors of its input, [rows, inputs].

        A further entry has those of the head's input.
        """
        kind = self.architecture.shortcut
        f, earlier = x, []
        for block in range(self.architecture.depth // 2):
            inner = self.layer("narrow", block - 1, f) if block else self.layer("entry", 0, f)
            main = self.layer("widen", block, inner)
            if kind == "none":
                shortcut = 0
            elif kind == "raw" or block == 0:
                shortcut = self.layer("shortcut", block, x * dropout[block] if dropout else x)
                earlier.append(shortcut)
            else:
                shortcut = f if kind == "residual" else torch.stack(earlier).mean(0)
            f = functional.leaky_relu(main + shortcut, 0.01)  # Eq. 7
            earlier.append(f)
        if dropout and len(dropout) > self.architecture.depth // 2:
            f = f * dropout[-1]
        return self.linear(2, self.linear(1, self.linear(0, f).relu()).relu())

    def linear(self, index, f):
        return f @ self.tensors[f"head.{index}.weight"].T + self.tensors[f"head.{index}.bias"]

    def bank(self, name, role):
        """[layers, width, ...] of one role, from a flat tensor that holds the roles in turn."""
        flat = self.tensors[f"stack.{name}"]
        for each, bank in self.architecture.banks.items():
            inner = {"mask_logits": [bank.inputs], "weight": [bank.inputs, 2, bank.outputs]}
            shape = torch.Size([bank.layers, self.architecture.width])
            shape += tuple(inner.get(name, [2, bank.outputs]))
            if each == role:
                return flat[: shape.numel()].view(shape)
            flat = flat[shape.numel() :]
        raise KeyError(role)

    def layer(self, role, index, f):
        fused = 0
        for k in range(self.architecture.width):
            selected = entmax15(self.bank("mask_logits", role)[index, k]) * f  # Eq. 1
            w2, w1 = self.bank("weight", role)[index, k].unbind(1)
            q = torch.sigmoid(self.norm(role, (index, k, 1), selected @ w1))  # Eq. 2
            fused = fused + torch.relu(q * self.norm(role, (index, k, 0), selected @ w2))  # Eq. 3
        return fused

    def norm(self, role, where, z):
        gamma, beta, mu, var = (
            self.bank(name, role)[where] for name in ("gain", "bias", "running_mean", "running_var")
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


def assert_near(found, expected, name="outputs"):
    """To the rounding of `found`'s type, measured against the tensor's largest entry."""
    share = {torch.float64: 1e-8, torch.float32: 5e-4}[found.dtype]
    found, expected = found.detach().cpu().double(), expected.detach()
    tolerance = share * expected.abs().max().item()
    torch.testing.assert_close(
        found, expected, rtol=0, atol=tolerance, msg=lambda m: f"{name}: {m}"
    )


def assert_trains_as_the_oracle(network, rows, cuts=(slice(None),), device="cpu", dropout=None):
    """Outputs, every gradient and the running statistics, after one batch taken in `cuts`.

    dropout: gives the oracle's factors, once the network has drawn its own.
    """
    oracle, architecture = Oracle(network), network.architecture
    x = (1 + torch.randn(rows, architecture.inputs)).double().requires_grad_()
    y = torch.randn(rows, architecture.outputs).double()

    network.to(device).zero_grad()
    ours = x.detach().to(network.stack.weight).requires_grad_()
    outputs = []
    for cut in cuts:
        outputs.append(network(ours[cut]).cpu())
        (functional.mse_loss(outputs[-1].double(), y[cut]) * len(y[cut]) / rows).backward()
    network.cpu()

    expected = oracle(x, dropout and dropout())
    functional.mse_loss(expected, y).backward()
    assert_near(torch.cat(outputs), expected)
    assert_near(ours.grad, x.grad, "the rows' gradient")
    for name, parameter in network.named_parameters():
        assert parameter.grad.any(), name
        assert_near(parameter.grad, oracle.tensors[name].grad, f"the gradient of {name}")
    for name, tensor in network.state_dict().items():
        assert_near(tensor, oracle.tensors[name], name)
