"""Short vectors of floats for numba kernels.

A vector has the length and the precision of a tuple such as `width(8)`, which numba knows when it compiles.
Arrays must be C-contiguous. They are indexed flat and unchecked, and may have another precision.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from hpc.jit import inlined

# An intrinsic is defined by its code generator, whose signature is not the one that kernels call.
intrinsic: Callable[..., Any] = extending.intrinsic

Width = tuple[Any, ...]
_CACHE_LINE = 64
LANES, MOST_LOCAL = 8, 512


def width(lanes: int, precision: type = float) -> Width:
    return (precision(),) * lanes


def vector_for(lanes: int) -> Width:
    """The vector that walks over `lanes`, which are one or a multiple of LANES."""
    return width(min(lanes, LANES))


def aligned(*shape: int, fill: Callable[..., np.ndarray] = np.zeros, precision: type = float) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = fill(size + _CACHE_LINE // 4, precision)
    start = -spare.__array_interface__["data"][0] % _CACHE_LINE // spare.itemsize
    return spare[start : start + size].reshape(shape)


class Vector(types.Type):
    def __init__(self, lanes: Any) -> None:
        self.lanes, self.dtype = len(lanes), lanes.dtype
        super().__init__(name=f"Vector{self.lanes}x{self.dtype}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `array.flat[index]`, where these are the first two arguments."""
    data = arguments[0]
    if isinstance(signature.args[0], types.Array):
        data = context.make_array(signature.args[0])(context, builder, data).data
    return builder.gep(data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.CPointer) or (isinstance(array, types.Array) and array.layout == "C")


def _converted(builder: Any, vector: Any, element: Any) -> Any:
    if vector.type.element == element:
        return vector
    convert = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return convert(vector, ir.VectorType(element, vector.type.count))


def _suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _call(builder: Any, name: str, arguments: Any) -> Any:
    kind = arguments[0].type
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{_suffix(kind)}")
    return builder.call(function, arguments)


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return (array.dtype(array, index), generate) if _is_flat(array) else None


@intrinsic
def is_single(_: Any, lanes: Any) -> Any:
    """Whether `lanes` have single precision, as a constant."""
    return types.boolean(lanes), lambda context, *_: context.get_constant(types.boolean, lanes.dtype == types.float32)


@intrinsic
def local(_: Any, lanes: Any) -> Any:
    """Room for MOST_LOCAL numbers on the stack. Where all indices are constant, LLVM keeps them in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_value_type(lanes.dtype)
        room = cgutils.alloca_once(builder, ir.ArrayType(element, MOST_LOCAL))
        room.align = _CACHE_LINE
        return builder.bitcast(room, element.as_pointer())

    return types.CPointer(lanes.dtype)(lanes), generate


@intrinsic
def opaque(_: Any, index: Any) -> Any:
    """`index`, hidden from LLVM, which then does not unroll a loop that counts by it. That pays for few trips."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", arguments, side_effect=False)

    return index(index), generate


@intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The vector that starts at `array.flat[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), len(lanes))
        address = builder.bitcast(_address(context, builder, signature, arguments), stored.as_pointer())
        return _converted(builder, builder.load(address, align=4), context.get_value_type(lanes.dtype))

    return (Vector(lanes)(array, index, lanes), generate) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array.flat[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        stored = _converted(builder, arguments[2], context.get_value_type(array.dtype))
        builder.store(stored, builder.bitcast(address, stored.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return (types.none(array, index, vector), generate) if _is_flat(array) else None


@intrinsic
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index = context.get_value_type(signature.return_type), ir.IntType(32)
        first = builder.insert_element(kind(ir.Undefined), arguments[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, kind.count)(None))

    return Vector(lanes)(lanes.dtype, lanes), generate


@intrinsic
def fma(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """first · second + addend."""
    return first(first, second, addend), lambda _, builder, __, values: _call(builder, "fmuladd", values)


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """The absolute value of each lane."""
    return vector(vector), lambda _, builder, __, values: _call(builder, "fabs", values)


@intrinsic
def larger(_: Any, first: Any, second: Any) -> Any:
    """The larger value in each lane; `second` where either is NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return first(first, second), generate


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest of the lanes, of which none is NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = values[0].type, f"llvm.vector.reduce.fmax.{_suffix(values[0].type)}"
        reduction = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind.element, [kind]), name)
        return builder.call(reduction, values, fastmath=["nnan"])

    return vector.dtype(vector), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = (builder.extract_element(values[0], ir.IntType(32)(lane)) for lane in range(vector.lanes))
        return reduce(builder.fadd, lanes)

    return vector.dtype(vector), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def lowered(_: Any, first: Any, second: Any) -> Any:
        return first(first, second), lambda _, builder, __, values: getattr(builder, instruction)(
            *values, flags=["contract"]
        )

    @overload(operation)
    def for_vectors(first, second):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(first, Vector) and first == second:
            return lambda first, second: lowered(first, second)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inlined
def load_shared(array: np.ndarray, entry: int, first: int, lanes: Width) -> Any:
    """The lanes from `first` on at `entry` of an array (..., lane), whose last axis has length 1 if all share it."""
    if array.shape[-1] == 1:
        return splat(at(array, entry), lanes)
    return load(array, entry * array.shape[-1] + first, lanes)
