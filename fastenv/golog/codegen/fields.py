"""Reading and writing the bit fields of a state. Generated code calls these."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

State = NDArray[np.uint32]


def field(state: State, position: Any, mask: Any) -> Any:
    return np.int64(state[np.uint64(position) >> np.uint64(5)]) >> (position & 31) & mask


def set_field(state: State, position: Any, mask: Any, code: Any) -> None:
    """The mask may cover several fields of a word."""
    word, shift = np.uint64(position) >> np.uint64(5), position & 31
    state[word] = np.int64(state[word]) & ~(mask << shift) | code << shift


def set_once(state: State, written: State, position: Any, mask: Any, code: Any) -> bool:
    """False if the field was set to another code before. `written` marks the fields that have been set."""
    agrees = (field(written, position, mask) == 0) | (field(state, position, mask) == code)
    set_field(written, position, mask, mask)
    set_field(state, position, mask, code)
    return agrees


def bits_from(state: State, position: Any) -> Any:
    """32 bits from a position on, under garbage. Those past the end of the state are garbage too."""
    word = position >> 5
    following = np.int64(state[np.uint64(min(word + 1, len(state) - 1))])
    return (np.int64(state[np.uint64(word)]) | following << 32) >> (position & 31)


def entry(table: NDArray[Any], index: Any) -> Any:
    """`table[index]`, with no test for a negative index."""
    return table[np.uint64(index)]
