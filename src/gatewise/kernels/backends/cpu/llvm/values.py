"""Typed wrappers of LLVM values. Each operator and method emits instructions at the builder's current position."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

FLOAT, VOID = ir.FloatType(), ir.VoidType()
INT1, INT8, INT32, INT64 = map(ir.IntType, (1, 8, 32, 64))
FLOAT_POINTER = FLOAT.as_pointer()

type IntLike = IntValue | int
type FloatLike = FloatVector | float


def call_intrinsic(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Emit a call to the intrinsic `name` with raw LLVM values, declaring it on first use."""
    function = builder.module.globals.get(name)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(return_type, [arg.type for arg in args]), name)
    return builder.call(function, args)


def unwrap_int(value: IntLike) -> Any:
    """Return `value` as a raw LLVM ``i64``."""
    return value.raw if isinstance(value, IntValue) else INT64(value)


def unwrap_floats(value: FloatLike, lane_count: int) -> Any:
    """Return `value` as a raw LLVM vector. A Python number is repeated in `lane_count` lanes."""
    return value.raw if isinstance(value, FloatVector) else _make_splat(FLOAT(float(value)), lane_count)


def _make_index_vector(indices: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(INT32, len(indices)), list(indices))


def _make_splat(constant: Any, lane_count: int) -> Any:
    return ir.Constant(ir.VectorType(constant.type, lane_count), [constant] * lane_count)


def _broadcast_scalar(builder: Any, scalar: Any, lane_count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, _make_splat(INT32(0), lane_count))


def _make_int_op(op: str) -> Callable[[IntValue, IntLike], IntValue]:
    return lambda x, y: IntValue(x.builder, getattr(x.builder, op)(x.raw, unwrap_int(y)))


def _make_int_comparison(op: str) -> Callable[[IntValue, IntLike], Predicate]:
    return lambda x, y: Predicate(x.builder, x.builder.icmp_signed(op, x.raw, unwrap_int(y)))


def _make_float_op(op: str) -> Callable[[FloatVector, FloatLike], FloatVector]:
    flags = ("contract",)
    return lambda x, y: FloatVector(
        x.builder, getattr(x.builder, op)(x.raw, unwrap_floats(y, x.lane_count), flags=flags)
    )


def _make_float_comparison(op: str) -> Callable[[FloatVector, FloatLike], Predicate]:
    return lambda x, y: Predicate(x.builder, x.builder.fcmp_ordered(op, x.raw, unwrap_floats(y, x.lane_count)))


@dataclass(frozen=True, eq=False)
class LlvmValue:
    """A raw llvmlite value, and the `IRBuilder` that emits the operations on it."""

    builder: Any
    raw: Any


class Predicate(LlvmValue):
    """An ``i1``, or a vector of them."""

    def __and__(self, other: Predicate) -> Predicate:
        return Predicate(self.builder, self.builder.and_(self.raw, other.raw))

    def __or__(self, other: Predicate) -> Predicate:
        return Predicate(self.builder, self.builder.or_(self.raw, other.raw))

    def select_int(self, if_true: IntLike, if_false: IntLike) -> IntValue:
        return IntValue(self.builder, self.builder.select(self.raw, unwrap_int(if_true), unwrap_int(if_false)))

    def select_lanes(self, if_true: FloatLike, if_false: FloatLike) -> FloatVector:
        operands = (unwrap_floats(value, self.raw.type.count) for value in (if_true, if_false))
        return FloatVector(self.builder, self.builder.select(self.raw, *operands))


class IntValue(LlvmValue):
    """An ``i64``. Comparisons are signed; ``//`` and ``%`` are unsigned."""

    __add__, __sub__, __mul__, __floordiv__, __mod__ = map(_make_int_op, ("add", "sub", "mul", "udiv", "urem"))
    __radd__, __rmul__ = __add__, __mul__
    __lt__, __gt__, __ge__, is_equal, is_unequal = map(_make_int_comparison, ("<", ">", ">=", "==", "!="))

    def __rsub__(self, other: int) -> IntValue:
        return IntValue(self.builder, INT64(other)) - self

    def is_nonzero(self) -> Predicate:
        return self.is_unequal(0)

    def clamp_max(self, maximum: IntLike) -> IntValue:
        return (self < maximum).select_int(self, maximum)

    def clamp_min(self, minimum: IntLike) -> IntValue:
        return (self > minimum).select_int(self, minimum)

    def make_lane_mask(self, lane_count: int) -> Predicate:
        """Return a mask that is true in the lanes whose index is less than this value."""
        limit = self.builder.trunc(self.clamp_max(lane_count).clamp_min(0).raw, INT32)
        limits = _broadcast_scalar(self.builder, limit, lane_count)
        return Predicate(self.builder, self.builder.icmp_signed("<", _make_index_vector(range(lane_count)), limits))

    def as_floats(self, lane_count: int) -> FloatVector:
        scalar = self.builder.sitofp(self.raw, FLOAT)
        return FloatVector(self.builder, _broadcast_scalar(self.builder, scalar, lane_count))

    def as_pointer(self) -> FloatPointer:
        return FloatPointer(self.builder, self.builder.inttoptr(self.raw, FLOAT_POINTER))

    def as_int_array(self) -> IntArray:
        return self.as_pointer().as_int_array()


class FloatVector(LlvmValue):
    """A vector of float32. Arithmetic follows IEEE 754, except that a multiply and an add may contract to an FMA."""

    __add__, __sub__, __mul__, __truediv__ = map(_make_float_op, ("fadd", "fsub", "fmul", "fdiv"))
    __lt__, __le__, __gt__, is_equal = map(_make_float_comparison, ("<", "<=", ">", "=="))

    @property
    def lane_count(self) -> int:
        return int(self.raw.type.count)

    def make_constant(self, value: float) -> FloatVector:
        """Return a vector of the same width with `value` in every lane."""
        return FloatVector(self.builder, unwrap_floats(value, self.lane_count))

    def __neg__(self) -> FloatVector:
        return FloatVector(self.builder, self.builder.fneg(self.raw))

    def __abs__(self) -> FloatVector:
        return self.apply_intrinsic("fabs")

    def apply_intrinsic(self, name: str, *others: FloatLike) -> FloatVector:
        """Return ``llvm.<name>(self, *others)``."""
        args = [unwrap_floats(value, self.lane_count) for value in (self, *others)]
        result = call_intrinsic(self.builder, f"llvm.{name}.v{self.lane_count}f32", self.raw.type, *args)
        return FloatVector(self.builder, result)

    def multiply_add(self, factor: FloatLike, addend: FloatLike) -> FloatVector:
        """Return ``self * factor + addend``."""
        return self.apply_intrinsic("fmuladd", factor, addend)

    def apply_bit_ops(self, *ops: tuple[str, int]) -> FloatVector:
        """Apply integer instructions, as (`IRBuilder` method, constant operand) pairs, to the bits of each lane."""
        bits = self.builder.bitcast(self.raw, ir.VectorType(INT32, self.lane_count))
        for op, operand in ops:
            bits = getattr(self.builder, op)(bits, _make_splat(INT32(operand), self.lane_count))
        return FloatVector(self.builder, self.builder.bitcast(bits, self.raw.type))

    def shuffle_lanes(self, other: FloatVector, indices: Sequence[int]) -> FloatVector:
        """Return the lanes at `indices` of the concatenation of this vector and `other`."""
        return FloatVector(self.builder, self.builder.shuffle_vector(self.raw, other.raw, _make_index_vector(indices)))


class _LlvmPointer(LlvmValue):
    def as_int(self) -> IntValue:
        return IntValue(self.builder, self.builder.ptrtoint(self.raw, INT64))


class FloatPointer(_LlvmPointer):
    """A ``float*``. An access with a `valid_count` is masked: only the first `valid_count` lanes touch memory."""

    def __add__(self, offset: IntLike) -> FloatPointer:
        if isinstance(offset, int) and offset == 0:
            return self
        return FloatPointer(self.builder, self.builder.gep(self.raw, [unwrap_int(offset)]))

    def _cast_to(self, element_type: Any) -> Any:
        return self.builder.bitcast(self.raw, element_type.as_pointer())

    def load_vector(self, lane_count: int, valid_count: IntValue | None = None) -> FloatVector:
        """Load `lane_count` values. Masked lanes are zero."""
        vector_type = ir.VectorType(FLOAT, lane_count)
        pointer = self._cast_to(vector_type)
        if valid_count is None:
            return FloatVector(self.builder, self.builder.load(pointer, align=4))
        args = pointer, INT32(4), valid_count.make_lane_mask(lane_count).raw, unwrap_floats(0, lane_count)
        result = call_intrinsic(self.builder, f"llvm.masked.load.v{lane_count}f32.p0", vector_type, *args)
        return FloatVector(self.builder, result)

    def load_broadcast(self, lane_count: int) -> FloatVector:
        """Load one value into every lane."""
        scalar = self.builder.load(self.raw, align=4)
        return FloatVector(self.builder, _broadcast_scalar(self.builder, scalar, lane_count))

    def store_vector(self, value: FloatVector, valid_count: IntValue | None = None) -> None:
        pointer = self._cast_to(value.raw.type)
        if valid_count is None:
            self.builder.store(value.raw, pointer, align=4)
        else:
            args = value.raw, pointer, INT32(4), valid_count.make_lane_mask(value.lane_count).raw
            call_intrinsic(self.builder, f"llvm.masked.store.v{value.lane_count}f32.p0", VOID, *args)

    def accumulate_vector(self, value: FloatVector, valid_count: IntValue | None = None) -> None:
        """Add `value` to the vector in memory."""
        self.store_vector(self.load_vector(value.lane_count, valid_count) + value, valid_count)

    def copy_from(self, source: FloatPointer, float_count: IntLike) -> None:
        args = self._cast_to(INT8), source._cast_to(INT8), unwrap_int(float_count * 4), INT1(0)
        call_intrinsic(self.builder, "llvm.memcpy.p0.p0.i64", VOID, *args)

    def fill_zeros(self, float_count: IntLike) -> None:
        args = self._cast_to(INT8), INT8(0), unwrap_int(float_count * 4), INT1(0)
        call_intrinsic(self.builder, "llvm.memset.p0.i64", VOID, *args)

    def emit_prefetch(self, *, for_write: bool = False) -> None:
        """Prefetch the cache line. A prefetch never faults, so the address may be invalid."""
        args = self._cast_to(INT8), INT32(int(for_write)), INT32(3), INT32(1)
        call_intrinsic(self.builder, "llvm.prefetch.p0", VOID, *args)

    def as_int_array(self) -> IntArray:
        return IntArray(self.builder, self._cast_to(INT64))


class IntArray(_LlvmPointer):
    """An ``i64*``. Indexing emits a load or a store."""

    def get_element_pointer(self, index: IntLike) -> Any:
        return self.builder.gep(self.raw, [unwrap_int(index)])

    def __getitem__(self, index: IntLike) -> IntValue:
        return IntValue(self.builder, self.builder.load(self.get_element_pointer(index), align=8))

    def __setitem__(self, index: IntLike, value: IntLike) -> None:
        self.builder.store(unwrap_int(value), self.get_element_pointer(index), align=8)


class IntVariable(IntArray):
    """A mutable ``i64`` on the stack, for a value that changes across branches and loop iterations."""

    @property
    def value(self) -> IntValue:
        return self[0]

    @value.setter
    def value(self, value: IntValue) -> None:
        self[0] = value
