"""Blocksworld's masks, by hand. `below[i, x]` is what block x stands on; the table is the last place."""

import numba
import numpy as np


def with_numpy(below):
    """Blocks first and states last, so that every operation runs over long contiguous rows."""
    count, blocks = below.shape
    on = np.ascontiguousarray(below.T)[:, None, :] == np.arange(blocks + 1, dtype=below.dtype)[:, None]
    clear = ~on.any(axis=0)
    clear[blocks] = True
    legal = clear[:blocks, None] & clear & ~on
    legal[np.arange(blocks), np.arange(blocks)] = False
    return np.ascontiguousarray(legal.reshape(-1, count).T)


# The eight bytes that each eight bits spread to.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").view(np.uint64).ravel()


@numba.njit(error_model="numpy")
def with_bitsets(packed):
    """For 8 blocks, with four bits for each in one word."""
    masks = np.empty((len(packed), 72), np.bool_)
    for state in range(len(packed)):
        word, covered = np.int64(packed[state]), 0
        for block in range(8):
            covered |= 1 << (word >> 4 * block & 15)
        clear = ~covered | 256
        for block in range(8):
            places = clear & ~(1 << block) & ~(1 << (word >> 4 * block & 15)) & -(clear >> block & 1)
            _store_word(masks, 72 * state + 9 * block, _SPREAD[places & 255])
            masks[state, 9 * block + 8] = places >> 8 & 1
    return masks


@numba.extending.intrinsic
def _store_word(_typing, array, _offset, _word):
    def emit(context, builder, _call, values):
        start = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        builder.store(values[2], builder.bitcast(start, values[2].type.as_pointer()), align=1)

    return numba.types.none(array, numba.types.int64, numba.types.uint64), emit
