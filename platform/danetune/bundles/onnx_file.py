"""Serialise a graph as an ONNX file, and run such a file. Only an export imports this."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from danetune.features.graph import Graph, Node, OnnxExportError, Symbol

# The oldest opsets that can trim text.
_OPSETS = {"": 20, "ai.onnx.ml": 3}
_IR_VERSION = 9
_LISTS = {int: onnx.AttributeProto.INTS, str: onnx.AttributeProto.STRINGS}
_ROWS = "rows"

# Each output's symbol, and its shape after the rows.
Outputs = Mapping[str, tuple[Symbol, Sequence[int]]]


def serialise(graph: Graph, outputs: Outputs) -> bytes:
    """ONNX has one namespace, so an output whose name a column has taken gains an underscore."""
    names = {symbol.number: name for name, symbol in graph.inputs.items()}
    for name, (symbol, _) in outputs.items():
        while name in graph.inputs:
            name += "_"
        names[symbol.number] = name
    prefix = "_"
    while any(name.startswith(prefix) for name in graph.inputs):
        prefix += "_"
    names = {number: f"{prefix}{number}" for number in range(1, graph.symbols + 1)} | names

    def declared(symbol: Symbol, shape: Sequence[int]) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(symbol.dtype)
        return helper.make_tensor_value_info(names[symbol.number], kind, [_ROWS, *shape])

    body = helper.make_graph(
        [_node(node, names) for node in graph.nodes],
        "danetune",
        [declared(symbol, [1]) for symbol in graph.inputs.values()],
        [declared(*output) for output in outputs.values()],
        [numpy_helper.from_array(array, names[n]) for n, array in graph.constants.items()],
    )
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    model = helper.make_model(
        body, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="danetune"
    )
    return bytes(model.SerializeToString())


def _node(node: Node, names: Mapping[int, str]) -> onnx.NodeProto:
    proto = helper.make_node(
        node.operator,
        [names[number] for number in node.inputs],
        [names[number] for number in node.outputs],
        domain="ai.onnx.ml" if node.operator == "LabelEncoder" else None,
    )
    proto.attribute.extend(_attribute(*item) for item in node.attributes.items())
    return proto


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    if isinstance(value, np.dtype):
        return helper.make_attribute(name, helper.np_dtype_to_tensor_dtype(value))
    # Without a type, onnx inspects every item of a list to infer one.
    kind = _LISTS[type(value[0])] if isinstance(value, list) else None
    return helper.make_attribute(name, value, attr_type=kind)


def run(saved: bytes, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The outputs in order, from onnxruntime on one thread."""
    # onnxruntime's official builds otherwise send telemetry, starting at import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(saved, options, ["CPUExecutionProvider"])
        return list(session.run(None, dict(inputs)))
    except Exception as error:  # its exceptions share no narrower base class
        raise OnnxExportError(f"onnxruntime refuses it: {str(error).rstrip('. ')}") from error
