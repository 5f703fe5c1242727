"""Drawing one of the legal actions in a mask."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fastenv.backend.scalars import select
from fastenv.backend.simd.memory import element_pointer, load_vector
from fastenv.backend.snapshot import primitive

Mask = NDArray[np.int8]
_WORD = 32


def uniform_legal(mask: Mask, bits: int) -> int:
    """The action whose rank among the legal ones is the 32 bits' share of them, or −1 if there are none."""
    return _by_bytes(mask, int(bits)) if len(mask) < _WORD else _by_words(mask, int(bits))


def _by_bytes(mask: Mask, bits: int) -> int:
    legal = 0
    for allowed in mask:
        legal += int(allowed != 0)
    if legal == 0:
        return -1
    rank, seen, action = bits * legal >> 32, 0, 0
    if legal == len(mask):
        return rank
    for allowed in mask:  # counting to the end beats a mispredicted exit
        seen += int(allowed != 0)
        action += int(seen <= rank)
    return action


def _by_words(mask: Mask, bits: int) -> int:
    words, legal = (len(mask) + _WORD - 1) // _WORD, 0
    for index in range(words):
        legal += _bit_count(_word_at(mask, index * _WORD))
    if legal == 0:
        return -1
    left, action, chosen, rank = bits * legal >> 32, 0, 0, 0
    for index in range(words):
        word, reached = _word_at(mask, index * _WORD), left >= 0
        action, chosen = select(reached, index * _WORD, action), select(reached, word, chosen)
        rank, left = select(reached, left, rank), left - _bit_count(word)
    for halving in range(5):
        half = _WORD // 2 >> halving
        below = _bit_count(chosen & (1 << half) - 1)
        above = rank >= below
        action, chosen, rank = action + half * above, select(above, chosen >> half, chosen), rank - below * above
    return action


def _word_at(mask: Mask, first: int) -> int:
    start = min(first, len(mask) - _WORD)
    return _packed(mask, start) >> first - start


def _native_packed(_typing: Any, mask: Any, _first: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        flags = load_vector(builder, element_pointer(context, builder, mask, *values, _WORD), _WORD)
        word = builder.bitcast(builder.icmp_unsigned("!=", flags, flags.type(None)), ir.IntType(_WORD))
        return builder.zext(word, ir.IntType(64))

    return types.int64(mask, types.int64), emit


@primitive(_native_packed)
def _packed(mask: Mask, first: int) -> int:
    return int.from_bytes(np.packbits(mask[first : first + _WORD] != 0, bitorder="little").tobytes(), "little")


@primitive(lambda _typing, _word: (types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])))
def _bit_count(word: int) -> int:
    return word.bit_count()
