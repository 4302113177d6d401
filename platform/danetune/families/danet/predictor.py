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
from danetune.families.danet.monotone_head import MonotoneHead
from danetune.families.neural.outputs import predict_in_pieces, predictions_graph
from danetune.features.encoder import Encoder, json_tensor, tensor_json
from danetune.features.graph import Symbol
from danetune.features.inputs import Inputs
from danetune.tables.target import Target

_FILE = "weights.safetensors"
_NETWORK = "network."


@dataclass(frozen=True)
class DANetPredictor:
    """The encoder gives the inputs of the `monotone` head, and then what the network reads."""

    encoder: Encoder
    network: CompressedDANet
    monotone: MonotoneHead | None = None
    threads: int = 1

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.network, self.threads)

    def __call__(self, rows: pa.Table) -> np.ndarray:
        return predict_in_pieces(self._outputs, self.encoder, rows)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        if not (head := self.monotone):
            return self._runner(x)
        return head(x[:, : head.inputs], self._runner(np.ascontiguousarray(x[:, head.inputs :])))

    def files(self) -> Files:
        tensors = {_NETWORK + name: tensor for name, tensor in self.network.tensors().items()}
        tensors["architecture"] = json_tensor(self.network.architecture.model_dump())
        tensors |= self.monotone.tensors() if self.monotone else {}
        return {_FILE: safetensors.numpy.save(tensors | self.encoder.tensors())}

    @classmethod
    def load(cls, files: Files, target: Target, threads: int) -> Self:
        return cls(*_read(files), threads)


def graph(files: Files, inputs: Inputs) -> Symbol:
    encoder, network, head = _read(files)
    x = encoder.onnx(inputs)
    if head:
        constrained, free = x.split([head.inputs, len(network.reads)])
        outputs, width = head.onnx(constrained, network_graph(network, free)), head.outputs
    else:
        outputs, width = network_graph(network, x), network.architecture.outputs
    return encoder.add_offsets_onnx(predictions_graph(outputs, width, encoder), inputs)


def _read(files: Files) -> tuple[Encoder, CompressedDANet, MonotoneHead | None]:
    tensors = safetensors.numpy.load(files[_FILE])
    architecture = Architecture.model_validate(tensor_json(tensors["architecture"]))
    weights = {
        name.removeprefix(_NETWORK): tensor
        for name, tensor in tensors.items()
        if name.startswith(_NETWORK)
    }
    network = CompressedDANet.from_tensors(architecture, weights)
    return Encoder.from_tensors(tensors), network, MonotoneHead.from_tensors(tensors)
