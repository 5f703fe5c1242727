"""Drawing one of the legal actions in a mask."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fastenv.backend.bit_fields import entry, field
from fastenv.backend.scalars import select
from fastenv.backend.simd.memory import element_pointer, load_vector
from fastenv.backend.snapshot import primitive
from fastenv.model import rules as contract
from fastenv.model.rules import Row, Rules

Mask = NDArray[np.int8]
_WORD = 32
_BLOCK = 8  # words that are passed over together
# Eight entries for each byte: the positions of the bits that it has set, and then of the others.
_NTH_OF_BYTE = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), kind="stable").astype(np.uint8).ravel()


def random_action(rules: Rules, state: Row, mask: Mask, bits: int) -> int:
    """`uniform_legal` for a state that is not terminal. The mask is only room to work in."""
    if rules.has_shortcuts:
        return rules.draw(rules.params, state, int(bits))
    contract.write_live_mask(rules, state, mask)
    return uniform_legal(mask, bits)


def uniform_legal(mask: Mask, bits: int) -> int:
    """The action whose rank among the legal ones is the 32 bits' share of them, or −1 if there are none."""
    if len(mask) < _WORD:
        return _by_bytes(mask, int(bits))
    return _by_words(mask, (len(mask) + _WORD - 1) // _WORD, _packed_word, int(bits))


def uniform_bit(flags: NDArray[np.uint32], words: int, bits: int) -> int:
    """`uniform_legal` for a bit for each action. If `words` is a small literal, they can stay in registers."""
    return _by_words(flags, words, _stored_word, int(bits))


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


def _by_words(source: Any, words: int, word_at: Callable[[Any, int], int], bits: int) -> int:
    legal = 0
    for index in range(words):
        legal += _bit_count(word_at(source, index))
    if legal == 0:
        return -1
    rank, first, passed = bits * legal >> 32, 0, 0
    while first + _BLOCK < words:
        count = 0
        for index in range(first, first + _BLOCK):
            count += _bit_count(word_at(source, index))
        if rank < count:
            break
        first, rank = first + _BLOCK, rank - count
    number, chosen, left = first, word_at(source, first), rank
    for index in range(first + 1, min(first + _BLOCK, words)):  # to the end, with no branch
        passed += _bit_count(word_at(source, index - 1))
        reached = passed <= rank
        number, chosen = number + reached, select(reached, word_at(source, index), chosen)
        left = select(reached, rank - passed, left)
    return _WORD * number + _nth_bit(chosen, left)


def _nth_bit(word: int, rank: int) -> int:
    shift = 0
    for byte in range(1, 4):
        shift += 8 * (_bit_count(word & (1 << 8 * byte) - 1) <= rank)
    return shift + int(entry(_NTH_OF_BYTE, 8 * (word >> shift & 255) + rank - _bit_count(word & (1 << shift) - 1)))


def _stored_word(words: NDArray[np.uint32], index: int) -> int:
    return field(words, _WORD * index, 2**_WORD - 1)


def _packed_word(mask: Mask, index: int) -> int:
    start = min(_WORD * index, len(mask) - _WORD)
    return _packed(mask, start) >> _WORD * index - start


def _native_packed(_typing: Any, mask: Any, _first: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        flags = load_vector(builder, element_pointer(context, builder, mask, values[0], values[1], _WORD), _WORD)
        word = builder.bitcast(builder.icmp_unsigned("!=", flags, flags.type(None)), ir.IntType(_WORD))
        return builder.zext(word, ir.IntType(64))

    return types.int64(mask, types.int64), emit


@primitive(_native_packed)
def _packed(mask: Mask, first: int) -> int:
    return int.from_bytes(np.packbits(mask[first : first + _WORD] != 0, bitorder="little").tobytes(), "little")


@primitive(lambda _typing, _word: (types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])))
def _bit_count(word: int) -> int:
    return word.bit_count()
