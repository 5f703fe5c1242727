"""Bit fields in a row of 32-bit words, for generated code.

These are primitives because Numba compiles an ordinary function anew for each literal that it is called with.
In plain Python they give Python's own numbers, which are several times faster there than NumPy's.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fastenv.backend.simd.memory import element_pointer, store_vector
from fastenv.backend.snapshot import primitive

Words = NDArray[np.uint32]
AS_BYTES, AS_BITS, NOT_AT_ALL = range(3)  # how `note_flags` writes
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _emitter(build: Callable[..., Any]) -> Callable[..., Any]:
    """`build` takes the builder, `element_pointer` for the leading array, and the other arguments."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return build(
            builder, functools.partial(element_pointer, context, builder, call.args[0], values[0]), *values[1:]
        )

    return emit


def _place(builder: Any, position: Any) -> tuple[Any, Any]:
    return builder.lshr(position, _I64(5)), builder.and_(position, _I64(31))


def _load(builder: Any, pointer: Any) -> Any:
    return builder.zext(builder.load(pointer), _I64)


def _entry(_typing: Any, table: Any, _index: Any) -> Any:
    return table.dtype(table, types.int64), _emitter(lambda builder, at, index: builder.load(at(index)))


@primitive(_entry)
def entry(table: NDArray[Any], index: Any) -> Any:
    """`table[index]`, for an index that is not negative."""
    if index < 0:
        raise IndexError(f"index {index} is negative")
    return table.item(index)


def _field(_typing: Any, words: Any, _position: Any, _mask: Any) -> Any:
    def build(builder: Any, at: Any, position: Any, mask: Any) -> Any:
        word, shift = _place(builder, position)
        return builder.and_(builder.lshr(_load(builder, at(word)), shift), mask)

    return types.int64(words, types.int64, types.int64), _emitter(build)


@primitive(_field)
def field(words: Words, position: Any, mask: Any) -> Any:
    return entry(words, position >> 5) >> (position & 31) & mask


def _whole_field(_typing: Any, words: Any, _index: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None

    def build(builder: Any, at: Any, index: Any, bits: Any) -> Any:
        at(_place(builder, builder.mul(index, bits))[0])  # only for its check of bounds
        fields = builder.bitcast(at(_I64(0)), ir.IntType(width.literal_value).as_pointer())
        return _load(builder, builder.gep(fields, [index]))

    return types.int64(words, types.int64, width), _emitter(build)


@primitive(_whole_field)
def whole_field(words: Words, index: Any, width: int) -> Any:
    """The row read as numbers of `width` bits, a literal 8, 16 or 32. LLVM can vectorise a loop over these."""
    return field(words, index * width, (1 << width) - 1)


def _set_field(_typing: Any, words: Any, _position: Any, _mask: Any, _code: Any) -> Any:
    def build(builder: Any, at: Any, position: Any, mask: Any, code: Any) -> None:
        word, shift = _place(builder, position)
        kept = builder.and_(_load(builder, at(word)), builder.not_(builder.shl(mask, shift)))
        builder.store(builder.trunc(builder.or_(kept, builder.shl(code, shift)), _I32), at(word))

    return types.none(words, types.int64, types.int64, types.int64), _emitter(build)


@primitive(_set_field)
def set_field(words: Words, position: Any, mask: Any, code: Any) -> None:
    """The mask may cover several fields of a word."""
    shift = position & 31
    words[position >> 5] = entry(words, position >> 5) & ~(mask << shift) | code << shift


def _bits_from(_typing: Any, words: Any, _position: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        word, shift = _place(builder, values[1])
        last = builder.sub(context.make_array(words)(context, builder, values[0]).nitems, _I64(1))
        following = builder.add(word, builder.zext(builder.icmp_signed("<", word, last), _I64))
        low, high = (_load(builder, element_pointer(context, builder, words, values[0], n)) for n in (word, following))
        return builder.lshr(builder.or_(low, builder.shl(high, _I64(32))), shift)

    return types.int64(words, types.int64), emit


@primitive(_bits_from)
def bits_from(words: Words, position: Any) -> Any:
    """32 bits from a position on, under garbage. Those past the end of the row are garbage too."""
    following = entry(words, min((position >> 5) + 1, len(words) - 1)) & 2**31 - 1
    return (entry(words, position >> 5) | following << 32) >> (position & 31)


def _note_flags(_typing: Any, flags: Any, _how: Any, _first: Any, _word: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None

    def build(builder: Any, at: Any, how: Any, first: Any, word: Any, _count: Any) -> Any:
        with builder.if_then(builder.icmp_signed("==", how, _I64(AS_BYTES))):
            _spread(builder, at(first, count.literal_value), word, count.literal_value)
        with builder.if_then(builder.icmp_signed("==", how, _I64(AS_BITS))):
            number, shift = _place(builder, first)
            pair = builder.bitcast(at(builder.mul(number, _I64(4)), 8), _I32.as_pointer())
            for half in range(1 + (count.literal_value > 1)):
                part, target = builder.lshr(builder.shl(word, shift), _I64(32 * half)), builder.gep(pair, [_I64(half)])
                builder.store(builder.or_(builder.load(target), builder.trunc(part, _I32)), target)
        return builder.and_(builder.icmp_signed("==", how, _I64(NOT_AT_ALL)), builder.icmp_signed("!=", word, _I64(0)))

    return types.boolean(flags, types.int64, types.int64, types.int64, count), _emitter(build)


def _spread(builder: Any, start: Any, word: Any, count: int) -> None:
    done = 0
    while done < count:  # in powers of two, which are single stores
        size = 1 << (count - done).bit_length() - 1
        piece = builder.trunc(builder.lshr(word, _I64(done)), ir.IntType(size))
        bits = builder.bitcast(piece, ir.VectorType(ir.IntType(1), size))
        store_vector(builder, builder.gep(start, [_I64(done)]), builder.zext(bits, ir.VectorType(ir.IntType(8), size)))
        done += size


@primitive(_note_flags)
def note_flags(flags: NDArray[np.int8], how: int, first: int, word: int, count: int) -> bool:
    """Write a word of `count` bits, a literal of at most 32, as flags from `first` on.

    AS_BITS takes the bytes of zeroed words, with one to spare. NOT_AT_ALL returns whether any bit is set.
    """
    if how == AS_BYTES:
        flags[first : first + count] = word >> np.arange(count) & 1
    elif how == AS_BITS:
        flags.view(np.uint32)[first >> 5 :][:2] |= np.array(
            divmod(int(word) << (int(first) & 31), 2**32)[::-1], np.uint32
        )
    return bool(how == NOT_AT_ALL and word != 0)


def _digit(_typing: Any, _number: Any, _stride: Any, _base: Any) -> Any:
    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        number, stride, base = (builder.trunc(value, _I32) for value in values)
        return builder.zext(builder.urem(builder.udiv(number, stride), base), _I64)

    return types.int64(types.int64, types.int64, types.int64), emit


@primitive(_digit)
def digit(number: int, stride: int, base: int) -> int:
    """For numbers of 32 bits and no sign, whose division is cheaper."""
    return int(number) // stride % base


def _clamp(_typing: Any, _number: Any, _most: Any) -> Any:
    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        number = builder.select(builder.icmp_signed("<", values[0], _I64(0)), _I64(0), values[0])
        return builder.select(builder.icmp_signed(">", number, values[1]), values[1], number)

    return types.int64(types.int64, types.int64), emit


@primitive(_clamp)
def clamp(number: int, most: int) -> int:
    return min(max(number, 0), most)


def set_once(words: Words, written: Words, position: Any, mask: Any, code: Any) -> bool:
    """False if one of the mask's bits was set otherwise before. `written` marks the bits that have been set."""
    agrees = (field(words, position, mask) ^ code) & field(written, position, mask) == 0
    set_field(written, position, mask, mask)
    set_field(words, position, mask, code)
    return agrees


def set_bits_once(words: Words, written: Words, position: Any, mask: Any, bits: Any) -> bool:
    """`set_once` for a mask of up to 32 bits, which may run into the next word."""
    room, bits = 32 - (position & 31), bits & mask
    here, following = (1 << room) - 1, min(position + room, 32 * (len(words) - 1))
    agrees = set_once(words, written, position, mask & here, bits & here)
    return set_once(words, written, following, mask >> room, bits >> room) & agrees
