"""Moving lanes to and from arrays."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin
from numpy.typing import DTypeLike, NDArray

from fastenv.backend.simd.lanes import (
    I32,
    Lanes,
    LanesType,
    SpanType,
    as_lanes,
    call_llvm,
    constant,
    shuffle,
    splat,
    typing_rule,
)
from fastenv.backend.snapshot import primitive

CACHE_LINE = 64
_BYTE = ir.IntType(8)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike, slack: int = 0) -> NDArray[Any]:
    """Zeros that start on a cache line, with `slack` readable bytes after them."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE + slack, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % CACHE_LINE)


def record(**fields: Any) -> Any:
    """One zeroed record of (dtype, shape) fields, each on its own cache lines.

    A kernel reaches all of them from one register, and knows their shapes when it is compiled.
    """
    formats = [np.dtype(field) for field in fields.values()]
    sizes = [-(-field.itemsize // CACHE_LINE) * CACHE_LINE for field in formats]
    offsets = np.cumsum([0, *sizes]).tolist()
    layout = {"names": list(fields), "formats": formats, "offsets": offsets[:-1], "itemsize": offsets[-1]}
    return aligned_zeros(1, np.dtype((np.record, np.dtype(layout, align=True))))[0]  # type: ignore[call-overload]


def element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def load_vector(builder: Any, pointer: Any, width: int) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer()), align=1)


def store_vector(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.ndim == 1 and array.layout == "C"


def _as_stored(context: Any, builder: Any, value: Any, source: Any, dtype: Any, width: int) -> Any:
    vector = as_lanes(context, builder, value, source, LanesType(dtype, width))
    return builder.zext(vector, ir.VectorType(_BYTE, width)) if dtype == types.boolean else vector


@typing_rule(operator.getitem)
def _(array: Any, at: Any) -> Any:
    return LanesType(array.dtype, at.width) if _is_flat(array) and isinstance(at, SpanType) else None


@lower_builtin(operator.getitem, types.Buffer, SpanType)
def _load(context: Any, builder: Any, call: Any, values: Any) -> Any:
    array, at = call.args
    vector = load_vector(builder, element_pointer(context, builder, array, *values), at.width)
    return as_lanes(context, builder, vector, LanesType(types.uint8, at.width), call.return_type)


@typing_rule(operator.setitem)
def _(array: Any, at: Any, _value: Any) -> Any:
    return types.none if _is_flat(array) and isinstance(at, SpanType) else None


@lower_builtin(operator.setitem, types.Buffer, SpanType, types.Any)
def _store(context: Any, builder: Any, call: Any, values: Any) -> Any:
    array, at, source = call.args
    vector = _as_stored(context, builder, values[2], source, array.dtype, at.width)
    store_vector(builder, element_pointer(context, builder, array, *values[:2]), vector)
    return context.get_dummy_value()


def _store_what_fits(context: Any, builder: Any, array_type: Any, array: Any, start: Any, vector: Any) -> None:
    count = vector.type.count
    room = builder.sub(context.make_array(array_type)(context, builder, array).nitems, start)
    pointer = element_pointer(context, builder, array_type, array, start)
    with builder.if_else(builder.icmp_signed(">=", room, room.type(count)), likely=True) as (whole, part):
        with whole:
            store_vector(builder, pointer, vector)
        with part:
            inside = builder.icmp_signed("<", constant(I32, range(count)), splat(builder, builder.trunc(room, I32), count))
            name = f"llvm.masked.store.v{count}{vector.type.element.intrinsic_name}.p0"
            call_llvm(builder, name, ir.VoidType(), vector, builder.bitcast(pointer, vector.type.as_pointer()), I32(1), inside)


def _store_within(_typing: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        vector = _as_stored(context, builder, values[2], value, array.dtype, at.width)
        _store_what_fits(context, builder, array, values[0], values[1], vector)

    return types.none(array, at, value), emit


@primitive(_store_within)
def store_within(array: NDArray[Any], at: Lanes, value: Lanes) -> None:
    """`array[at] = value`, for a contiguous array that may end before the span does."""
    inside = at < len(array)
    array.reshape(-1)[at[inside]] = np.broadcast_to(value, at.shape)[inside]


def _store_bits(_typing: Any, array: Any, at: Any, words: Any, columns: Any) -> Any:
    if not isinstance(columns, types.IntegerLiteral):
        return None
    count = columns.literal_value

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        source = builder.bitcast(values[2], ir.VectorType(_BYTE, 4 * at.width))
        first = builder.mul(values[1], values[1].type(count))
        cells = [divmod(cell, count) for cell in range(at.width * count)]
        for offset in range(0, len(cells), 4 * at.width):
            piece = cells[offset : offset + 4 * at.width]
            spread = shuffle(builder, source, source, [4 * lane + column // 8 for lane, column in piece])
            masked = builder.and_(spread, constant(_BYTE, [1 << column % 8 for _, column in piece]))
            flags = builder.zext(builder.icmp_unsigned("!=", masked, ir.Constant(masked.type, None)), masked.type)
            _store_what_fits(context, builder, array, values[0], builder.add(first, first.type(offset)), flags)

    return types.none(array, at, words, columns), emit


@primitive(_store_bits)
def store_bits(array: NDArray[np.int8], at: Lanes, words: Lanes, columns: int) -> None:
    """Spread the low bits of each uint32 lane over its row of an (n, columns) array, as far as the rows go."""
    inside = at < len(array)
    array[at[inside]] = words[inside, None] >> np.arange(columns) & 1
