"""Moving lanes to and from arrays."""

import functools
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin
from numpy.typing import DTypeLike, NDArray

from fastenv.backend.simd import isa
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


def records(count: int, **fields: Any) -> NDArray[np.void]:
    """Zeroed records of (dtype, shape) fields, each field on cache lines of its own.

    A kernel reaches all of a record's fields from one register, and knows their shapes when it is compiled.
    """
    return aligned_zeros(count, _layout(tuple(fields.items())))


def record(**fields: Any) -> Any:
    return records(1, **fields)[0]


@functools.lru_cache
def _layout(fields: tuple[tuple[str, Any], ...]) -> np.dtype[Any]:
    formats = [np.dtype(field) for _, field in fields]
    *offsets, size = np.cumsum([0, *(-(-field.itemsize // CACHE_LINE) * CACHE_LINE for field in formats)]).tolist()
    layout: Any = {"names": [name for name, _ in fields], "formats": formats, "offsets": offsets, "itemsize": size}
    return np.dtype((np.record, np.dtype(layout, align=True)))


def element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int = 1) -> Any:
    """The first of `count` elements of a contiguous array. With NUMBA_BOUNDSCHECK, all must be inside it."""
    whole = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck and count:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, whole.nitems)
    return builder.gep(whole.data, [index])


def check_lanes(context: Any, builder: Any, array_type: Any, array: Any, start: Any, chosen: Any) -> None:
    """With NUMBA_BOUNDSCHECK, the lanes that a masked store writes must be inside the array."""
    for lane in range(chosen.type.count if context.enable_boundscheck else 0):
        with builder.if_then(builder.extract_element(chosen, I32(lane))):
            element_pointer(context, builder, array_type, array, builder.add(start, start.type(lane)))


def load_vector(builder: Any, pointer: Any, width: int) -> Any:
    vector = ir.VectorType(pointer.type.pointee, width)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=_alignment(vector))


def store_vector(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=_alignment(vector.type))


def _alignment(vector: Any) -> int:
    """That of an element. With less, a GPU would move a byte at a time."""
    return int(vector.element.intrinsic_name[1:]) // 8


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
    vector = load_vector(builder, element_pointer(context, builder, array, values[0], values[1], at.width), at.width)
    return as_lanes(context, builder, vector, LanesType(types.uint8, at.width), call.return_type)


@typing_rule(operator.setitem)
def _(array: Any, at: Any, _value: Any) -> Any:
    return types.none if _is_flat(array) and isinstance(at, SpanType) else None


@lower_builtin(operator.setitem, types.Buffer, SpanType, types.Any)
def _store(context: Any, builder: Any, call: Any, values: Any) -> Any:
    array, at, source = call.args
    vector = _as_stored(context, builder, values[2], source, array.dtype, at.width)
    store_vector(builder, element_pointer(context, builder, array, values[0], values[1], at.width), vector)
    return context.get_dummy_value()


def _store_what_fits(context: Any, builder: Any, array_type: Any, array: Any, start: Any, vector: Any) -> None:
    count = vector.type.count
    room = builder.sub(context.make_array(array_type)(context, builder, array).nitems, start)
    pointer = element_pointer(context, builder, array_type, array, start, 0)
    if context.enable_boundscheck:  # it may start past the end, but not before the beginning
        cgutils.do_boundscheck(context, builder, start, start.type(2**63 - 1))
    with builder.if_else(builder.icmp_signed(">=", room, room.type(count)), likely=True) as (whole, part):
        with whole:
            store_vector(builder, pointer, vector)
        with part:
            inside = builder.icmp_signed(
                "<", constant(I32, range(count)), splat(builder, builder.trunc(room, I32), count)
            )
            name = f"llvm.masked.store.v{count}{vector.type.element.intrinsic_name}.p0"
            call_llvm(
                builder, name, ir.VoidType(), vector, builder.bitcast(pointer, vector.type.as_pointer()), I32(1), inside
            )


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
        size = 1 if count <= 8 else 2 if count <= 16 else 4  # bytes of each word that hold bits
        narrowed = builder.trunc(values[2], ir.VectorType(ir.IntType(8 * size), at.width))
        source = builder.bitcast(narrowed, ir.VectorType(_BYTE, size * at.width))
        first = builder.mul(values[1], values[1].type(count))
        cells = [divmod(cell, count) for cell in range(at.width * count)]
        for offset in range(0, len(cells), 4 * isa.WIDTH):
            piece = cells[offset : offset + 4 * isa.WIDTH]
            spread = shuffle(builder, source, source, [size * lane + column // 8 for lane, column in piece])
            masked = builder.and_(spread, constant(_BYTE, [1 << column % 8 for _, column in piece]))
            flags = builder.zext(builder.icmp_unsigned("!=", masked, ir.Constant(masked.type, None)), masked.type)
            _store_what_fits(context, builder, array, values[0], builder.add(first, first.type(offset)), flags)

    return types.none(array, at, words, columns), emit


@primitive(_store_bits)
def store_bits(array: NDArray[np.int8], at: Lanes, words: Lanes, columns: int) -> None:
    """Spread the low bits of each uint32 lane over its row of an (n, columns) array, as far as the rows go."""
    inside = at < len(array)
    array[at[inside]] = words[inside, None] >> np.arange(columns) & 1


# For each byte, the positions of its set bits, packed from the low end.
_SET_BITS = [sum(bit << 8 * n for n, bit in enumerate(b for b in range(8) if byte >> b & 1)) for byte in range(256)]


def _positions(builder: Any, condition: Any) -> Any:
    """The numbers of the true lanes of one vector, followed by filler."""
    width = condition.type.count
    numbers = constant(I32, range(width))
    if width == 16 and isa.AVX512:
        return call_llvm(builder, "llvm.x86.avx512.mask.compress.v16i32", numbers.type, numbers, numbers, condition)
    word = ir.IntType(64)
    table = builder.module.globals.get("set_bits") or cgutils.global_constant(
        builder, "set_bits", ir.Constant(ir.ArrayType(word, 256), _SET_BITS)
    )
    byte = builder.zext(builder.bitcast(condition, ir.IntType(width)), word)
    packed = builder.bitcast(builder.gep(table, [word(0), byte]), _BYTE.as_pointer())
    return builder.zext(load_vector(builder, packed, width), numbers.type)


def _append_lanes(_typing: Any, queue: Any, _count: Any, condition: Any, _first: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        count, width = values[1], min(condition.width, isa.WIDTH)
        for offset in range(0, condition.width, width):
            part = shuffle(builder, values[2], values[2], range(offset, offset + width))
            first = splat(builder, builder.add(builder.trunc(values[3], I32), I32(offset)), width)
            end = element_pointer(context, builder, queue, values[0], count, width)
            store_vector(builder, end, builder.add(_positions(builder, part), first))
            count = builder.add(
                count, builder.ctpop(builder.zext(builder.bitcast(part, ir.IntType(width)), count.type))
            )
        return count

    return types.int64(queue, types.int64, condition, types.int64), emit


@primitive(_append_lanes)
def append_lanes(queue: NDArray[np.uint32], count: int, condition: Lanes, first: int) -> int:
    """Add `first + lane` to a queue of `count` items for each true lane, with no branch. Returns the new count.

    The queue needs room for all the lanes, true or not.
    """
    found = first + np.flatnonzero(condition)
    queue[count : count + len(found)] = found
    return count + len(found)
