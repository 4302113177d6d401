"""A rival net with its encoder: one safetensors file, served by torch on a CPU."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch
from torch import Tensor, nn

from danetune.families.contract import Files
from danetune.families.neural.outputs import predict_in_pieces
from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import RivalParams, Shape
from danetune.features.encoder import Encoder, json_tensor, tensor_json

_FILE = "weights.safetensors"


@dataclass(frozen=True)
class RivalPredictor:
    encoder: Encoder
    network: Rival[Any]
    threads: int

    @torch.no_grad()
    def __call__(self, rows: pa.Table) -> np.ndarray:
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            return predict_in_pieces(self._outputs, self.encoder, rows)
        finally:
            torch.set_num_threads(threads)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self.network.forward(torch.from_numpy(x)).numpy()


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    """Unlike `state_dict`, this names a shared weight once."""
    named = chain(network.named_parameters("network"), network.named_buffers("network"))
    return {name: tensor.detach() for name, tensor in named}


def save(network: Rival[Any], encoder: Encoder) -> Files:
    arrays = {name: t.cpu().contiguous().numpy() for name, t in _tensors(network).items()}
    arrays["params"] = json_tensor(network.params.model_dump())
    return {_FILE: safetensors.numpy.save(arrays | encoder.tensors())}


def load(
    network_class: type[Rival[Any]],
    params: type[RivalParams],
    files: Files,
    outputs: int,
    threads: int,
) -> RivalPredictor:
    arrays = safetensors.numpy.load(files[_FILE])
    encoder = Encoder.from_tensors(arrays)
    # Building samples initial weights, which must not advance the caller's random generator.
    with torch.random.fork_rng(devices=[]):
        saved = params.model_validate(tensor_json(arrays["params"]))
        network = network_class(saved, Shape.of(encoder, outputs))
    for name, tensor in _tensors(network).items():
        tensor.copy_(torch.tensor(arrays[name]))
    return RivalPredictor(encoder, network.eval(), threads)
