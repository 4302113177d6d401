"""A compressed DANet with its encoder: one safetensors file, served with no torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.danet.architecture import Architecture
from danetune.danet.compressed import CompressedDANet
from danetune.danet.graph import network_graph
from danetune.danet.inference import Runner
from danetune.families.contract import Files
from danetune.families.neural.outputs import predict_in_pieces, predictions_graph
from danetune.features.encoder import Encoder, json_tensor, tensor_json
from danetune.features.graph import Symbol
from danetune.features.inputs import Inputs
from danetune.tables.target import Target

_FILE = "weights.safetensors"
_NETWORK = "network."


@dataclass(frozen=True)
class DANetPredictor:
    """The encoder gives only what the network reads."""

    encoder: Encoder
    network: CompressedDANet
    threads: int = 1

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.network, self.threads)

    def __call__(self, rows: pa.Table) -> np.ndarray:
        return predict_in_pieces(self._runner, self.encoder, rows)

    def files(self) -> Files:
        tensors = {_NETWORK + name: tensor for name, tensor in self.network.tensors().items()}
        tensors["architecture"] = json_tensor(self.network.architecture.model_dump())
        return {_FILE: safetensors.numpy.save(tensors | self.encoder.tensors())}

    @classmethod
    def load(cls, files: Files, target: Target, threads: int) -> Self:
        return cls(*_read(files), threads)


def graph(files: Files, inputs: Inputs) -> Symbol:
    encoder, network = _read(files)
    outputs = network_graph(network, encoder.onnx(inputs))
    predicted = predictions_graph(outputs, network.architecture.outputs, encoder)
    return encoder.add_offsets_onnx(predicted, inputs)


def _read(files: Files) -> tuple[Encoder, CompressedDANet]:
    tensors = safetensors.numpy.load(files[_FILE])
    architecture = Architecture.model_validate(tensor_json(tensors["architecture"]))
    weights = {
        name.removeprefix(_NETWORK): tensor
        for name, tensor in tensors.items()
        if name.startswith(_NETWORK)
    }
    return Encoder.from_tensors(tensors), CompressedDANet.from_tensors(architecture, weights)
