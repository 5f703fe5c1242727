"""One kernel that reaches memory in every way that ours do, for a process with bounds checks on."""

from typing import NamedTuple

import numpy as np
import pytest

from fastenv import backend
from fastenv.backend import bit_fields, scalars, simd
from fastenv.backend.simd import across
from fastenv.backend.unchecked import flat_row

WIDTH, SIZE = simd.WIDTH, 64
# For each way, the first and last index that it may be given.
WAYS = {
    "index": (-SIZE, SIZE - 1),
    "index in a helper": (-SIZE, SIZE - 1),
    "field of a record": (-3, 2),
    "flat_row": (0, 2),
    "load": (0, SIZE - WIDTH),
    "store": (0, SIZE - WIDTH),
    "store_where": (0, SIZE - 2),
    "store_within": (0, None),
    "append_lanes": (0, SIZE - WIDTH),
    "load_rows": (0, SIZE - 3),
    "lookup": (0, SIZE - 1),
    "add_to": (0, SIZE - 1),
    "note_flags": (0, SIZE - 11),
    "field": (0, 32 * SIZE - 1),
    "whole_field": (0, 4 * SIZE - 1),
}


class Memory(NamedTuple):
    words: np.ndarray
    reals: np.ndarray
    flags: np.ndarray
    rows: np.ndarray
    record: np.void
    table: simd.Table


def helper(words, index):
    words[index] = 1


def reach(way, index, memory):
    words, at, first = memory.words, across.span_from(index, WIDTH), simd.span(0, WIDTH)
    indices, two = across.repeated(np.uint32(index), WIDTH), across.lane_numbers(WIDTH) < 2
    if way == 0:
        words[index] = 1
    elif way == 1:
        helper(words, index)
    elif way == 2:
        memory.record.out[index, 0] = 1
    elif way == 3:
        flat_row(memory.rows, index)[0] = 1
    elif way == 4:
        words[first] = words[at]
    elif way == 5:
        words[at] = indices
    elif way == 6:
        across.store_where(words, at, two, indices)
    elif way == 7:
        simd.store_within(words, at, indices)
    elif way == 8:
        simd.append_lanes(words, index, two, 0)
    elif way == 9:
        words[first] = indices
        simd.load_rows(memory.reals, words, first, memory.record.out)
    elif way == 10:
        words[first] = simd.lookup(memory.table, indices)
    elif way == 11:
        scalars.add_to(words, index, 1)
    elif way == 12:
        bit_fields.note_flags(memory.flags, bit_fields.AS_BYTES, index, 5, 11)
    elif way == 13:
        bit_fields.field(words, index, 1)
    else:
        bit_fields.whole_field(words, index, 8)


def check():
    memory = Memory(
        np.zeros(SIZE, np.uint32),
        simd.aligned_zeros(SIZE, np.float32, simd.ROW_SLACK),
        np.zeros(SIZE, np.int8),
        np.zeros((3, 2, 2)),
        simd.record(out=(np.float32, (3, WIDTH))),
        simd.register_table(np.arange(SIZE, dtype=np.uint32) << 9),
    )
    for way, ends in enumerate(WAYS.values()):
        for end, outward in zip(ends, (-1, 1), strict=True):
            if end is not None:
                backend.call(reach, way, end, memory)
                with pytest.raises(IndexError):
                    backend.call(reach, way, end + outward, memory)
