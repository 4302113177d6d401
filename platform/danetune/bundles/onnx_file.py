"""Serialise a graph as an ONNX file, and run such a file. Only an export imports this."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from danetune.features.graph import Graph, LoopBody, Node, OnnxExportError, Symbol

# The oldest opsets that can split text.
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

    body = helper.make_graph(
        [_node(node, names) for node in graph.nodes],
        "danetune",
        [_declared(symbol, [_ROWS, 1], names) for symbol in graph.inputs.values()],
        [_declared(symbol, [_ROWS, *shape], names) for symbol, shape in outputs.values()],
        [numpy_helper.from_array(array, names[n]) for n, array in graph.constants.items()],
    )
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    model = helper.make_model(
        body, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="danetune"
    )
    return bytes(model.SerializeToString())


def _declared(
    symbol: Symbol, shape: Sequence[int | str], names: Mapping[int, str]
) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(symbol.dtype)
    return helper.make_tensor_value_info(names[symbol.number], kind, shape)


def _loop_values(
    symbols: Sequence[Symbol], scalars: int, names: Mapping[int, str]
) -> list[onnx.ValueInfoProto]:
    """So many scalars, and then sequences."""
    return [_declared(symbol, [], names) for symbol in symbols[:scalars]] + [
        helper.make_tensor_sequence_value_info(
            names[symbol.number], helper.np_dtype_to_tensor_dtype(symbol.dtype), None
        )
        for symbol in symbols[scalars:]
    ]


def _node(node: Node, names: Mapping[int, str]) -> onnx.NodeProto:
    proto = helper.make_node(
        node.operator,
        [names[number] for number in node.inputs],
        [names[number] for number in node.outputs],
        domain="ai.onnx.ml" if node.operator == "LabelEncoder" else None,
    )
    proto.attribute.extend(_attribute(*item, names) for item in node.attributes.items())
    return proto


def _attribute(name: str, value: Any, names: Mapping[int, str]) -> onnx.AttributeProto:
    if isinstance(value, LoopBody):
        inputs = _loop_values(value.inputs, 2, names)
        outputs = _loop_values(value.outputs, 1, names)
        nodes = [_node(node, names) for node in value.nodes]
        return helper.make_attribute(name, helper.make_graph(nodes, name, inputs, outputs))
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
