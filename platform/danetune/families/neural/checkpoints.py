"""A net's training state as one safetensors file."""

from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from danetune.families.contract import Files
from danetune.families.neural.optimisers import State
from danetune.features.encoder import json_tensor, tensor_json

_FILE = "state.safetensors"


@dataclass
class Best:
    """The best step so far."""

    score: float = float("nan")
    work: int = 0
    valid: np.ndarray = field(default_factory=lambda: np.empty(0))
    weights: dict[str, Tensor] = field(default_factory=dict)


def save_state(
    model: nn.Module, optimiser_state: State, best: Best, work: int, progress: float
) -> Files:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    tensors |= {f"best/{name}": tensor for name, tensor in best.weights.items()}
    for index, parameter in enumerate(model.parameters()):
        tensors |= {f"{index}/{key}": tensor for key, tensor in optimiser_state[parameter].items()}
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}
    scalars = json_tensor([work, progress, best.score, best.work])
    return {_FILE: safetensors.numpy.save(arrays | {"valid": best.valid, "scalars": scalars})}


def load_state(files: Files, model: nn.Module, optimiser_state: State) -> tuple[Best, int, float]:
    """Restore the model and the optimiser. Returns the best step, the work and the progress."""
    arrays = safetensors.numpy.load(files[_FILE])
    device = next(model.parameters()).device

    def with_prefix(prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): torch.tensor(array, device=device)
            for name, array in arrays.items()
            if name.startswith(prefix)
        }

    work, progress, best_score, best_work, *floats = tensor_json(arrays["scalars"])
    model.load_state_dict(with_prefix("model/"))
    for index, parameter in enumerate(model.parameters()):
        # Format 1 kept QHAdam's counters apart, as numbers.
        for key, saved in (with_prefix(f"{index}/") | (floats[0][index] if floats else {})).items():
            optimiser_state[parameter][key].copy_(saved)
    return Best(best_score, best_work, arrays["valid"], with_prefix("best/")), work, progress
