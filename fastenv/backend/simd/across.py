"""Operations across the lanes of one vector, for rows of any length at any place in an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastenv.backend.simd.lanes import (
    I32,
    Lanes,
    LanesType,
    SpanType,
    as_lanes,
    call_llvm,
    constant,
    convert,
    shuffle,
    where,
)
from fastenv.backend.simd.memory import check_lanes, element_pointer
from fastenv.backend.snapshot import primitive


def _span_from(_typing: Any, _first: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    return SpanType(width.literal_value)(types.int64, width), lambda _context, _builder, _call, values: values[0]


@primitive(_span_from)
def span_from(first: int, width: int) -> Lanes:
    return np.arange(first, first + width)


def _lane_numbers(_typing: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    return LanesType(types.int32, width.literal_value)(width), lambda *_: constant(I32, range(width.literal_value))


@primitive(_lane_numbers)
def lane_numbers(width: int) -> Lanes:
    return np.arange(width, dtype=np.int32)


def _folding(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def native(_typing: Any, lanes: Any) -> Any:
        def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
            vector = values[0]
            while vector.type.count > 1:
                half = vector.type.count // 2
                vector = combine(builder, *(shuffle(builder, vector, vector, range(n, n + half)) for n in (0, half)))
            return builder.extract_element(vector, I32(0))

        return lanes.dtype(lanes), emit

    return native


def _folded(lanes: Lanes, combine: Callable[[Any, Any], Any]) -> Any:
    """Halves, then halves again: the order of the additions is the same on every processor."""
    while len(lanes) > 1:
        lanes = combine(*np.split(lanes, 2))
    return lanes[0]


@primitive(_folding(lambda builder, first, second: builder.fadd(first, second)))
def lane_sum(lanes: Lanes) -> Any:
    return _folded(lanes, np.add)


@primitive(
    _folding(lambda builder, first, second: builder.select(builder.fcmp_ordered(">", first, second), first, second))
)
def lane_max(lanes: Lanes) -> Any:
    return _folded(lanes, lambda first, second: np.where(first > second, first, second))


@primitive(
    _folding(lambda builder, first, second: builder.select(builder.fcmp_ordered("<", first, second), first, second))
)
def lane_min(lanes: Lanes) -> Any:
    return _folded(lanes, lambda first, second: np.where(first < second, first, second))


def _first_true(_typing: Any, condition: Any) -> Any:
    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        bits = builder.zext(builder.bitcast(values[0], ir.IntType(condition.width)), ir.IntType(64))
        return builder.and_(builder.cttz(bits, cgutils.false_bit), ir.IntType(64)(63))

    return types.int64(condition), emit


@primitive(_first_true)
def first_true(condition: Lanes) -> int:
    """0 if no lane is true."""
    return int(condition.argmax())


def _store_where(_typing: Any, array: Any, at: Any, condition: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        vector = as_lanes(context, builder, values[3], value, LanesType(array.dtype, at.width))
        check_lanes(context, builder, array, *values[:3])
        start = builder.bitcast(
            element_pointer(context, builder, array, values[0], values[1], 0), vector.type.as_pointer()
        )
        name = f"llvm.masked.store.v{at.width}{vector.type.element.intrinsic_name}.p0"
        call_llvm(builder, name, ir.VoidType(), vector, start, I32(1), values[2])

    return types.none(array, at, condition, value), emit


@primitive(_store_where)
def store_where(array: NDArray[Any], at: Lanes, condition: Lanes, value: Lanes) -> None:
    array[at[condition]] = np.broadcast_to(value, at.shape)[condition]


def _as_float(_typing: Any, words: Any) -> Any:
    result = LanesType(types.float32, words.width)
    return result(words), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(result))


@primitive(_as_float)
def as_float(words: Lanes) -> Lanes:
    """The float32 lanes with the bits of these int32 ones."""
    return words.view(np.float32)


def exp(x: Lanes) -> Lanes:
    """e**x for float32 lanes up to 0, within 2 units in the last place. Below −60 it stays at e**−60."""
    x = where(x > -60, x, -60)
    halvings = convert(x * 1.44269504 - 0.5, np.int32)
    rounded = convert(halvings, np.float32)
    rest = x - rounded * 0.693359375 + rounded * 2.12194440e-4  # ln 2 in two parts, the first exact in products
    square = rest * rest
    # The Taylor series, in pairs of terms so that they do not wait for each other.
    tail = (rest * (1 / 6) + 0.5) + square * ((rest * (1 / 120) + 1 / 24) + square * (rest * (1 / 5040) + 1 / 720))
    return (1 + (rest + square * tail)) * as_float(halvings + 127 << 23)


def _repeated(_typing: Any, value: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    result = LanesType(value, width.literal_value)
    return result(value, width), lambda context, builder, _, values: as_lanes(
        context, builder, values[0], value, result
    )


@primitive(_repeated)
def repeated(value: Any, width: int) -> Lanes:
    """Lanes that all hold one NumPy scalar."""
    return np.full(width, value)


def _sqrt(_typing: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.sqrt.v{lanes.width}f32", values[0].type, values[0])

    return lanes(lanes), emit


@primitive(_sqrt)
def sqrt(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)
