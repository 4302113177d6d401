"""From a trained network to its compressed form (Eqs. 4 to 6)."""

import torch
from torch import Tensor

from danetune.danet.inference import CompressedDANet
from danetune.danet.layers import LayerBank
from danetune.danet.network import DANet
from danetune.danet.norm import EPS


def compress(network: DANet) -> CompressedDANet:
    """The function that the network computes in evaluation mode, sharing no memory with it."""
    tensors = {f"head.{name}": tensor for name, tensor in network.head.state_dict().items()}
    for role, bank in network.banks.items():
        for index, (weight, bias) in enumerate(zip(*_fold_norm(bank), strict=True)):
            tensors[f"{role}.{index}.weight"] = weight
            tensors[f"{role}.{index}.bias"] = bias
    arrays = {name: tensor.float().cpu().numpy().copy() for name, tensor in tensors.items()}
    return CompressedDANet(network.architecture, arrays)


@torch.no_grad()
def _fold_norm(bank: LayerBank) -> tuple[Tensor, Tensor]:
    """Merge each trained norm into the masked product before it (Eq. 5).

    Returns weights of [layers, 2, width, outputs, inputs], and biases without the last axis.
    """
    scale = bank.gain * torch.rsqrt(bank.running_var + EPS)
    weight = bank.folded_weight() * scale[..., None]
    bias = bank.bias - bank.running_mean * scale
    return weight.view_as(bank.weight), bias.view(bank.weight.shape[:-1])
