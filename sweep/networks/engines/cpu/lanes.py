"""A Numba type for a SIMD vector of LANE_COUNT float32 values, with arithmetic operators.

LLVM maps it onto the vector registers of the CPU. Every operation but `transpose_lanes` is elementwise, so a result
does not depend on its lane or on the other lanes. A lane array is any C-contiguous float32 array, indexed in units
of LANE_COUNT elements. The functions below are declarations: they can be called only from compiled code.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from sweep.networks import algebra
from sweep.networks.engines.cpu import LANE_COUNT

Lanes = Any
FLOAT, INT32 = ir.FloatType(), ir.IntType(32)
INTEGER_VECTOR = ir.VectorType(INT32, LANE_COUNT)
FMA_FLAGS = ["contract"]  # allows fused multiply-add, but no reassociation


class LanesType(types.Type):
    def __init__(self, element: ir.Type) -> None:
        self.llvm_type = ir.VectorType(element, LANE_COUNT)
        super().__init__(f"Lanes({element})")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        super().__init__(manager, lanes_type, lanes_type.llvm_type)


FLOAT_LANES, BOOLEAN_LANES = LanesType(FLOAT), LanesType(ir.IntType(1))


def zeros() -> Lanes:
    """Return zero in every lane."""


def zeros_tile(size: int) -> Any:
    """Return a tile: a tuple of `size` vectors, held in registers. `size` must be a compile-time constant."""


def add_to_tile(tile: Any, factor: float, array: Any, index: Any) -> Any:
    """Return `tile + factor * array[index : index + len(tile)]`."""


def store_tile(array: Any, index: int, tile: Any) -> None:
    """Write `tile` to `array[index : index + len(tile)]`."""


def transpose_lanes(a: Lanes, b: Lanes, stride: int) -> Any:
    """Transpose the 2 × 2 matrices that `a` and `b` form with each pair of lanes `stride` apart.

    With `stride` 1, return (a0, b0, a2, b2, …) and (a1, b1, a3, b3, …). `stride` must be a constant power of two.
    """


def exp2_integer(exponent: Lanes) -> Lanes:
    """Return 2 ** `exponent`, for integers from -126 to 127."""


def rint(value: Lanes) -> Lanes:
    """Round to the nearest integer."""


def swap_float_mode(mode: int) -> Any:
    """Set the x86 MXCSR register to `mode` and return its old value. A no-op on other architectures."""


def _define_operation(function: Callable, typer: Callable, emit: Callable, *patterns: tuple) -> None:
    """Register `function` for the argument type `patterns`. Number operands are broadcast to every lane.

    `typer` returns the result type, or None. `emit` takes the IR builder and the operands, and returns the result.
    """
    type_callable(function)(lambda _: typer)

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _emit_broadcast(context, builder, value, value_type) if isinstance(value_type, types.Number) else value
            for value, value_type in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    for pattern in patterns:
        lower_builtin(function, *pattern)(lower_call)


def _define_unary(function: Callable, emit: Callable, result_type: Any = None) -> None:
    def infer_type(a: Any) -> Any:
        return (result_type or a) if isinstance(a, LanesType) else None

    _define_operation(function, infer_type, emit, (LanesType,))


def _define_binary(function: Callable, emit: Callable, result_type: Any = None) -> None:
    def infer_type(a: Any, b: Any) -> Any:
        return next((result_type or operand for operand in (a, b) if isinstance(operand, LanesType)), None)

    patterns = (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)
    _define_operation(function, infer_type, emit, *patterns)


def _make_intrinsic_emitter(name: str) -> Callable:
    def emit_call(builder: Any, a: Any) -> Any:
        function_type = ir.FunctionType(a.type, [a.type])
        intrinsic = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANE_COUNT}f32")
        return builder.call(intrinsic, [a])

    return emit_call


def _emit_broadcast(context: Any, builder: Any, number: Any, number_type: Any) -> Any:
    number = context.cast(builder, number, number_type, types.float32)
    vector = builder.insert_element(FLOAT_LANES.llvm_type(ir.Undefined), number, INT32(0))
    return builder.shuffle_vector(vector, vector, INTEGER_VECTOR(None))


def _emit_exp2_integer(builder: Any, exponent: Any) -> Any:
    biased_exponent = builder.add(builder.fptosi(exponent, INTEGER_VECTOR), INTEGER_VECTOR([127] * LANE_COUNT))
    return builder.bitcast(builder.shl(biased_exponent, INTEGER_VECTOR([23] * LANE_COUNT)), exponent.type)


def _emit_any_true(builder: Any, condition: Any) -> Any:
    bits = ir.IntType(LANE_COUNT)
    return builder.icmp_unsigned("!=", builder.bitcast(condition, bits), bits(0))


def _emit_address(context: Any, builder: Any, value_types: Any, values: Any, offset: int = 0) -> Any:
    """Return the address of `array[index + offset]`, where `values` starts with `array` and `index`."""
    data = context.make_array(value_types[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], value_types[1], types.intp)
    base = builder.gep(data, [builder.mul(index, index.type(LANE_COUNT))])
    return builder.bitcast(builder.gep(base, [index.type(LANE_COUNT * offset)]), FLOAT_LANES.llvm_type.as_pointer())


_ARITHMETIC = {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}
for _function, _name in _ARITHMETIC.items():
    _define_binary(_function, lambda builder, a, b, *, name=_name: getattr(builder, name)(a, b, flags=FMA_FLAGS))
for _function, _name in _COMPARISONS.items():
    _define_binary(_function, lambda builder, a, b, *, name=_name: builder.fcmp_ordered(name, a, b), BOOLEAN_LANES)
_define_binary(operator.and_, lambda builder, a, b: builder.and_(a, b))
_define_binary(operator.or_, lambda builder, a, b: builder.or_(a, b))
_define_binary(algebra.full_like, lambda builder, template, value: value)
_define_unary(operator.invert, lambda builder, a: builder.not_(a))
_define_unary(operator.neg, lambda builder, a: builder.fneg(a))
_define_unary(abs, _make_intrinsic_emitter("fabs"))
_define_unary(algebra.sqrt, _make_intrinsic_emitter("sqrt"))
_define_unary(rint, _make_intrinsic_emitter("rint"))
_define_unary(exp2_integer, _emit_exp2_integer)
_define_unary(algebra.any_true, _emit_any_true, types.boolean)
_define_unary(algebra.may_be_true, _emit_any_true, types.boolean)
_define_operation(
    algebra.where,
    lambda condition, a, b: FLOAT_LANES if condition == BOOLEAN_LANES else None,
    lambda builder, condition, a, b: builder.select(condition, a, b),
    (LanesType, types.Any, types.Any),
)

type_callable(zeros)(lambda _: lambda: FLOAT_LANES)
type_callable(algebra.get_vector)(lambda _: lambda vectors, index: vectors.copy(ndim=vectors.ndim - 1))
type_callable(algebra.load)(lambda _: lambda array, index: FLOAT_LANES)
type_callable(algebra.store)(lambda _: lambda array, index, value: types.none)
type_callable(zeros_tile)(
    lambda _: lambda size: types.UniTuple(FLOAT_LANES, size.literal_value) if isinstance(size, types.Literal) else None
)
type_callable(add_to_tile)(lambda _: lambda tile, factor, array, index: tile)
type_callable(store_tile)(lambda _: lambda array, index, tile: types.none)
type_callable(transpose_lanes)(
    lambda _: lambda a, b, stride: types.UniTuple(FLOAT_LANES, 2) if isinstance(stride, types.Literal) else None
)
type_callable(swap_float_mode)(lambda _: lambda mode: types.int32)


@lower_builtin(zeros)
@lower_builtin(zeros_tile, types.IntegerLiteral)
def _lower_zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_constant_null(signature.return_type)


@lower_builtin(algebra.get_vector, types.Array, types.Integer)
def _lower_get_vector(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # Without reference counting, a compiled function cannot return a view, so the indexing is emitted inline.
    return context.get_function(operator.getitem, signature)(builder, values)


@lower_builtin(algebra.load, types.Array, types.Integer)
def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_emit_address(context, builder, signature.args, values), align=4)


@lower_builtin(algebra.store, types.Array, types.Integer, LanesType)
def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _emit_address(context, builder, signature.args, values), align=4)
    return context.get_dummy_value()


@lower_builtin(add_to_tile, types.UniTuple, types.Number, types.Array, types.Integer)
def _lower_add_to_tile(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    factor, totals = _emit_broadcast(context, builder, values[1], signature.args[1]), []
    for offset, total in enumerate(cgutils.unpack_tuple(builder, values[0])):
        term = builder.load(_emit_address(context, builder, signature.args[2:], values[2:], offset), align=4)
        totals.append(builder.fadd(total, builder.fmul(factor, term, flags=FMA_FLAGS), flags=FMA_FLAGS))
    return context.make_tuple(builder, signature.return_type, totals)


@lower_builtin(store_tile, types.Array, types.Integer, types.UniTuple)
def _lower_store_tile(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    for offset, vector in enumerate(cgutils.unpack_tuple(builder, values[2])):
        builder.store(vector, _emit_address(context, builder, signature.args, values, offset), align=4)
    return context.get_dummy_value()


@lower_builtin(transpose_lanes, LanesType, LanesType, types.IntegerLiteral)
def _lower_transpose_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stride = signature.args[2].literal_value
    lower_indices = [LANE_COUNT + lane - stride if lane & stride else lane for lane in range(LANE_COUNT)]
    upper_indices = [index + stride for index in lower_indices]
    vectors = [builder.shuffle_vector(*values[:2], INTEGER_VECTOR(mask)) for mask in (lower_indices, upper_indices)]
    return context.make_tuple(builder, signature.return_type, vectors)


@lower_builtin(swap_float_mode, types.Integer)
def _lower_swap_float_mode(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return INT32(0)
    slot = cgutils.alloca_once(builder, INT32)
    function_type = ir.FunctionType(ir.VoidType(), [slot.type])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.sse.stmxcsr"), [slot])
    old_mode = builder.load(slot)
    builder.store(context.cast(builder, values[0], signature.args[0], types.int32), slot)
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.sse.ldmxcsr"), [slot])
    return old_mode
