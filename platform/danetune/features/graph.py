"""An ONNX graph under construction, written with operators as NumPy code is. It needs no `onnx`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Union

import numpy as np
from numpy.typing import DTypeLike

Operand = Union["Symbol", np.ndarray, float]


class OnnxExportError(Exception):
    """A model that cannot be exported to ONNX. The message says which part of it, and why."""


@dataclass(frozen=True)
class Node:
    """`inputs` and `outputs` are the numbers of symbols."""

    operator: str
    inputs: list[int]
    outputs: list[int]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class LoopBody:
    """From the iteration's number, the condition and some sequences, to the last two.

    It may read the symbols of the graph around it too.
    """

    nodes: list[Node]
    inputs: list["Symbol"]
    outputs: list["Symbol"]


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    constants: dict[int, np.ndarray] = field(default_factory=dict)
    inputs: dict[str, "Symbol"] = field(default_factory=dict)
    symbols: int = 0

    def symbol(self, dtype: DTypeLike) -> "Symbol":
        self.symbols += 1
        return Symbol(self, self.symbols, np.dtype(dtype))

    def input(self, name: str, dtype: DTypeLike) -> "Symbol":
        """Of [rows, 1]. Text has the type `object`."""
        self.inputs[name] = self.symbol(dtype)
        return self.inputs[name]

    def add(
        self,
        operator: str,
        operands: Sequence[Operand],
        dtypes: Sequence[DTypeLike],
        **attributes: Any,
    ) -> list["Symbol"]:
        """A node, with an output of each of `dtypes`."""
        inputs = [self.as_symbol(operand).number for operand in operands]
        outputs = [self.symbol(dtype) for dtype in dtypes]
        self.nodes.append(Node(operator, inputs, [each.number for each in outputs], attributes))
        return outputs

    def map_batches(
        self, body: Callable[..., list["Symbol"]], operands: Sequence["Symbol"], size: int
    ) -> list["Symbol"]:
        """Run `body` on `size` rows of the operands at a time, and concatenate its results."""
        # A Loop, since onnxruntime cannot load one SequenceMap inside another.
        count = (operands[0].op("Shape", dtype=np.int64).op("Squeeze") + (size - 1)) / size
        outer, self.nodes = self.nodes, []
        number, going = self.symbol(np.int64), self.symbol(bool)
        start = number.unsqueeze(0) * size
        outputs = body(*(operand.op("Slice", start, start + size) for operand in operands))
        before = [self.symbol(output.dtype) for output in outputs]
        after = [own.op("SequenceInsert", new) for own, new in zip(before, outputs, strict=True)]
        loop = LoopBody(self.nodes, [number, going, *before], [going.op("Identity"), *after])
        self.nodes, dtypes = outer, [output.dtype for output in outputs]
        empty = [self.add("SequenceEmpty", [], [dtype], dtype=dtype)[0] for dtype in dtypes]
        results = self.add("Loop", [count, np.array(True), *empty], dtypes, body=loop)
        return [result.op("ConcatFromSequence", axis=0) for result in results]

    def as_symbol(self, operand: Operand, dtype: DTypeLike | None = None) -> "Symbol":
        """The operand as a symbol, of `dtype` if that is given."""
        if isinstance(operand, Symbol):
            return operand if dtype is None else operand.astype(dtype)
        array = np.asarray(operand, dtype)
        symbol = self.symbol(array.dtype)
        self.constants[symbol.number] = array
        return symbol


@dataclass(frozen=True)
class Symbol:
    """A tensor of a graph. Types are promoted by NumPy's rules, so that both forms round alike."""

    graph: Graph
    number: int
    dtype: np.dtype[Any]

    def op(
        self, operator: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Symbol":
        """Any operator of one output, which has this symbol's type unless `dtype` is given."""
        dtypes = [self.dtype if dtype is None else dtype]
        return self.graph.add(operator, [self, *others], dtypes, **attributes)[0]

    def split(self, widths: Sequence[int]) -> list["Symbol"]:
        """[rows, sum(widths)] to consecutive runs of its columns."""
        return self.graph.add("Split", [self, np.array(widths)], [self.dtype] * len(widths), axis=1)

    def between(self, start: int, stop: int = np.iinfo(np.int64).max, *, axis: int) -> "Symbol":
        return self.op("Slice", *np.array([[start], [stop], [axis]]))

    def astype(self, dtype: DTypeLike) -> "Symbol":
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=np.dtype(dtype))

    def take(self, columns: np.ndarray) -> "Symbol":
        return self.op("Gather", columns.astype(np.int64), axis=1)

    def index(self, table: np.ndarray) -> "Symbol":
        """table[self]."""
        return self.graph.as_symbol(table).op("Gather", self, axis=0)

    def look_up(self, keys: list[str] | list[int], values: np.ndarray) -> "Symbol":
        """The integer of each key, and 0 for anything else."""
        if not keys:
            return self.full(np.array(0))
        table = {"keys_strings" if self.dtype == object else "keys_int64s": keys}
        return self.op(
            "LabelEncoder", dtype=np.int64, values_int64s=values.tolist(), default_int64=0, **table
        )

    def full(self, value: np.ndarray) -> "Symbol":
        """A scalar, repeated to this symbol's shape."""
        return self.graph.as_symbol(value).op("Expand", self.op("Shape", dtype=np.int64))

    def compress(self, mask: "Symbol") -> "Symbol":
        """self.ravel()[mask]."""
        return self.op("Compress", mask)

    def sum_by(self, rows: "Symbol", shape: "Symbol") -> "Symbol":
        """Zeros of `shape`, with each value added to its row. `rows` has this symbol's shape."""
        zeros = self.graph.as_symbol(np.zeros((), self.dtype)).op("Expand", shape)
        return zeros.op("ScatterElements", rows, self, reduction="add")

    def unsqueeze(self, axis: int) -> "Symbol":
        return self.op("Unsqueeze", np.array([axis], np.int64))

    def is_nan(self) -> "Symbol":
        return self.op("IsNaN", dtype=bool)

    def equals(self, other: Operand) -> "Symbol":
        return self._binary_op("Equal", other, bool)

    def below(self, other: Operand) -> "Symbol":
        return self._binary_op("Less", other, bool)

    def above(self, other: Operand) -> "Symbol":
        return self._binary_op("Greater", other, bool)

    def clip(self, low: Operand, high: Operand) -> "Symbol":
        # ONNX does not say how its own Clip treats NaN.
        return self.below(low).where(low, self.above(high).where(high, self))

    def where(self, true: Operand, false: Operand) -> "Symbol":
        dtype = _promoted(true, false)
        choices = (self.graph.as_symbol(choice, dtype) for choice in (true, false))
        return self.op("Where", *choices, dtype=dtype)

    def __add__(self, other: Operand) -> "Symbol":
        return self._binary_op("Add", other)

    def __sub__(self, other: Operand) -> "Symbol":
        return self._binary_op("Sub", other)

    def __mul__(self, other: Operand) -> "Symbol":
        return self._binary_op("Mul", other)

    def __truediv__(self, other: Operand) -> "Symbol":
        return self._binary_op("Div", other)

    def __floordiv__(self, other: Operand) -> "Symbol":
        """For floats."""
        return (self / other).op("Floor")

    def __mod__(self, other: Operand) -> "Symbol":
        """For floats."""
        return self - self // other * other

    def __matmul__(self, other: Operand) -> "Symbol":
        return self._binary_op("MatMul", other)

    def __or__(self, other: Operand) -> "Symbol":
        return self._binary_op("Or", other)

    def _binary_op(
        self, operator: str, other: Operand, result: DTypeLike | None = None
    ) -> "Symbol":
        dtype = _promoted(self, other)
        return self.astype(dtype).op(operator, self.graph.as_symbol(other, dtype), dtype=result)


def concatenate(symbols: Sequence[Symbol], axis: int = 1) -> Symbol:
    first, *others = symbols
    return first.op("Concat", *others, axis=axis) if others else first


def _promoted(*operands: Operand) -> np.dtype[Any]:
    return np.result_type(*(o.dtype if isinstance(o, Symbol) else o for o in operands))
