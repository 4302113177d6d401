"""Notice a manifest whose output step was edited after `model.onnx` was made from it."""

import hashlib
import json
import re
import struct

from danetune.bundles.output import MIN_PROBABILITY, Output
from danetune.tables.target import Target

# A graph's constant of one float64: the protobuf fields data_type, name and raw_data.
_SCALAR = re.compile(rb"\x10\x0bB._+\d+J\x08(.{8})", re.DOTALL)


def output_checksum(output: Output, target: Target) -> str:
    """Of all that turns a blend into a prediction. It omits defaults, so a field can be added."""
    step = [output.model_dump(exclude_defaults=True), target.labels, target.positive]
    return hashlib.sha256(json.dumps(step, sort_keys=True).encode()).hexdigest()


def has_output(graph: bytes, output: Output, target: Target) -> bool:
    """Whether a classifier's graph of format 1, which has no such checksum, ends with `output`.

    Its last constants are the calibration's floor, scale and shift, and then the threshold. They
    are read from the bytes, since importing onnx takes longer than many a prediction.
    """
    scalars = [struct.unpack("<d", raw)[0] for raw in _SCALAR.findall(graph)]
    if MIN_PROBABILITY in scalars:
        after_floor = scalars[scalars.index(MIN_PROBABILITY) + 1]
        calibration = graph[graph.rfind(struct.pack("<d", MIN_PROBABILITY)) :]
        # Only two classes have a shift. It is in a raw_data of 16 bytes.
        shifts = b"J\x10" + struct.pack("<2d", 0.0, output.shift)
        has_shift = shifts in calibration if len(target.classes) == 2 else output.shift == 0
        if after_floor != output.scale or not has_shift:
            return False
    elif output.calibrates:
        return False
    if b"ArgMax" in graph:
        return output.threshold is None
    return scalars[-1:] == [output.threshold]
