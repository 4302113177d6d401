"""A small language for kernels: Python that, when it runs, writes LLVM's code.

A `Value` stands for an integer, a float or a vector register of floats. `loop` and `when` write
control flow, while Python's own loops, lists and calls are unrolled, which is how a kernel keeps a
tile in registers. A number beside a vector fills a register, and Python's numbers are constants.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Self

from llvmlite import ir

INT, FLOAT, STORED_INT = ir.IntType(64), ir.FloatType(), ir.IntType(32)
# A product and a sum may fuse. Nothing else is relaxed, so NaN still spreads.
_FUSE = ("contract",)
_WRITING: ContextVar[tuple[Any, int]] = ContextVar("writing")


@contextmanager
def writing(function: Any, lanes: int) -> Iterator[None]:
    """The block writes the body of an LLVM function, for registers of so many floats."""
    token = _WRITING.set((ir.IRBuilder(function.append_basic_block()), lanes))
    try:
        yield
        builder().ret_void()
    finally:
        _WRITING.reset(token)


def builder() -> Any:
    return _WRITING.get()[0]


def lanes() -> int:
    return _WRITING.get()[1]


class Value:
    def __init__(self, code: Any) -> None:
        self._code = code

    @property
    def code(self) -> Any:
        return self._code

    def __add__(self, other: "Operand") -> "Value":
        return _arithmetic("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return _arithmetic("sub", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return _arithmetic("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return Value(builder().fdiv(*_alike(self, other)))

    def __floordiv__(self, other: "Operand") -> "Value":
        """Of integers that are not negative."""
        return Value(builder().udiv(*_alike(self, other)))

    def __rsub__(self, other: float) -> "Value":
        return _arithmetic("sub", other, self)

    def __rtruediv__(self, other: float) -> "Value":
        return Value(builder().fdiv(*_alike(other, self)))

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: "Operand") -> "Value":
        return _compare("<", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return _compare(">", self, other)

    def differs(self, other: "Operand") -> "Value":
        """True of NaN, where `<` and `>` are false."""
        return _compare("!=", self, other)

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known while it is written. Use `when`.")


Operand = Value | float


class Variable(Value):
    """A value that a loop may change. LLVM keeps it in a register."""

    def __init__(self, first: Operand) -> None:
        (code,) = _alike(first)
        with builder().goto_entry_block():
            self._place = builder().alloca(code.type)
        builder().store(code, self._place)

    @property
    def code(self) -> Any:
        return builder().load(self._place)

    def set(self, value: Operand) -> None:
        builder().store(_as(value, self._place.allocated_type), self._place)

    def __iadd__(self, other: Operand) -> Self:
        self.set(self + other)
        return self


class Pointer:
    """Into an array of float32 or of int32. Storing a vector fills its lanes' places."""

    def __init__(self, code: Any, element: Any) -> None:
        self._code, self._element = code, element

    @classmethod
    def into(cls, array: Any, element: Any) -> Self:
        """To the data of a NumPy array, read from its object as C's `PyArray_DATA` does."""
        field = builder().gep(array, [INT(object.__basicsize__)], source_etype=ir.IntType(8))
        return cls(builder().load(field, typ=ir.PointerType()), element)

    def __add__(self, offset: Operand) -> "Pointer":
        moved = builder().gep(self._code, [_as(offset, INT)], True, source_etype=self._element)
        return Pointer(moved, self._element)

    def __getitem__(self, offset: Operand) -> Value:
        loaded = builder().load((self + offset)._code, typ=self._element)
        return Value(loaded if self._element == FLOAT else builder().sext(loaded, INT))

    def vector(self, offset: Operand, count: int | None = None) -> Value:
        """A register's worth of floats, or `count` of them."""
        kind = ir.VectorType(FLOAT, count or lanes())
        return Value(builder().load((self + offset)._code, align=4, typ=kind))

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        (code,) = _alike(value)
        if self._element != FLOAT:
            code = builder().trunc(code, STORED_INT)
        elif code.type == INT:
            code = _as(value, FLOAT)
        builder().store(code, (self + offset)._code, align=4)


def loop(stop: Operand, step: int = 1, start: Operand = 0) -> Iterator[Value]:
    """As `range(start, stop, step)`. The Python loop's body runs once, to write the kernel's."""
    write, counter, end = builder(), Variable(start), _as(stop, INT)
    test, body, after = (write.append_basic_block() for _ in range(3))
    write.branch(test)
    write.position_at_end(test)
    index = Value(counter.code)
    write.cbranch((index < Value(end)).code, body, after)
    write.position_at_end(body)
    yield index
    counter.set(index + step)
    write.branch(test)
    write.position_at_end(after)


def sweep(count: Value) -> Iterator[tuple[Value, int]]:
    """Cover `count` floats by whole registers, and then one by one. Gives each start and size."""
    whole = count // lanes() * lanes()
    for start in loop(whole, lanes()):
        yield start, lanes()
    for start in loop(count, start=whole):
        yield start, 1


def when(condition: Value) -> AbstractContextManager[None]:
    block: AbstractContextManager[None] = builder().if_then(condition.code)
    return block


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    chosen = builder().select(condition.code, *_alike(then, otherwise))
    # Or LLVM may turn it into a branch.
    chosen.set_metadata("unpredictable", builder().module.add_metadata([]))
    return Value(chosen)


def at_most(value: Value, bound: Operand) -> Value:
    return where(value > bound, bound, value)


def at_least(value: Value, bound: Operand) -> Value:
    return where(value < bound, bound, value)


def sqrt(value: Value) -> Value:
    return Value(
        builder().call(builder().module.declare_intrinsic("llvm.sqrt", [FLOAT]), [value.code])
    )


def splat(value: Operand, count: int | None = None) -> Value:
    return Value(_as(value, ir.VectorType(FLOAT, count or lanes())))


def held(constant: float) -> Value:
    """A constant in a register. LLVM would otherwise load it anew in each turn of a loop."""
    write, kind = builder(), ir.VectorType(FLOAT, lanes())
    name, signature = f"llvm.arithmetic.fence.v{lanes()}f32", ir.FunctionType(kind, [kind])
    fence = write.module.declare_intrinsic(name, fnty=signature)
    with write.goto_entry_block():
        return Value(write.call(fence, [kind([constant] * lanes())]))


def _code(value: Operand) -> Any:
    if isinstance(value, Value):
        return value.code
    return INT(value) if isinstance(value, int) else FLOAT(value)


def _as(value: Operand, kind: Any) -> Any:
    """Widen an integer to a float, and a float to a vector."""
    code = _code(value)
    if code.type == INT and kind != INT:
        code = builder().sitofp(code, FLOAT)
    if code.type != kind:
        first = builder().insert_element(kind(None), code, STORED_INT(0))
        code = builder().shuffle_vector(first, first, ir.VectorType(STORED_INT, kind.count)(None))
    return code


def _alike(*values: Operand) -> list[Any]:
    codes = [_code(value) for value in values]
    kinds = [code.type for code in codes]
    widest = max(kinds, key=lambda kind: (isinstance(kind, ir.VectorType), kind == FLOAT))
    return [_as(Value(code), widest) for code in codes]


def _arithmetic(name: str, left: Operand, right: Operand) -> Value:
    codes = _alike(left, right)
    if codes[0].type == INT:
        return Value(getattr(builder(), name)(*codes, flags=("nsw",)))
    return Value(getattr(builder(), f"f{name}")(*codes, flags=_FUSE))


def _compare(sign: str, left: Operand, right: Operand) -> Value:
    codes = _alike(left, right)
    if codes[0].type == INT:
        return Value(builder().icmp_signed(sign, *codes))
    compare = builder().fcmp_unordered if sign == "!=" else builder().fcmp_ordered
    return Value(compare(sign, *codes))
