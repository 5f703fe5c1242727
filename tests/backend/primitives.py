"""Each SIMD primitive, compiled, against its plain-Python body. Other instruction sets run these too."""

import numpy as np

from fastenv import backend
from fastenv.backend import Constant, simd
from fastenv.backend.kernel import as_plain_python

COUNT = 256


def agree(kernel, *arguments):
    """Run the kernel both ways, on copies of the arrays that it may write."""
    results = []
    for run in (backend.specialise(kernel, *arguments), as_plain_python(kernel)):
        own = [each.copy() if type(each) is np.ndarray else each for each in arguments]
        results.append((run(*own), [each.tobytes() for each in own if type(each) is np.ndarray]))
    assert results[0] == results[1]


def samples(rng, dtype):
    """Random values, many of them equal, and the extremes."""
    if np.dtype(dtype).kind == "f":
        values, extremes = rng.normal(size=COUNT) * 100, [0, -np.inf, np.inf, np.nan, 1e-42, 1]
    else:
        limits = np.iinfo(dtype)
        values, extremes = rng.integers(limits.min, limits.max, COUNT, dtype, True), [0, 1, 3, limits.min, limits.max]
    return np.where(rng.random(COUNT) < 0.5, values.astype(dtype), rng.choice(np.array(extremes, dtype), COUNT))


def _any_numbers(width, first, second, out, flags):
    for group in range(COUNT // width):
        at = simd.span(group, width)
        a, b = first[at], second[at]
        out[0][at], out[1][at], out[2][at], out[3][at] = a + b, a - b, a * b, 3 - a * 5
        out[4][at], out[5][at], out[6][at] = simd.maximum(a, b), simd.where(a < b, a, 7), simd.where(a > 1, 2, b)
        flags[0][at], flags[1][at], flags[2][at], flags[3][at] = a == b, a != b, a <= b, a >= b
        flags[4][at] = ~(flags[0][at] | (a > b)) & (a != 1) ^ (b == 0)


def _integers(width, first, second, out):
    for group in range(COUNT // width):
        at = simd.span(group, width)
        a, b = first[at], second[at]
        out[0][at], out[1][at], out[2][at] = a & b | a >> 3, ~a ^ b << 2, a >> (b & 7)


def _division(width, first, second, out):
    for group in range(COUNT // width):
        at = simd.span(group, width)
        out[at] = first[at] / second[at]


def arithmetic(rng, width, dtype):
    first, second, out = samples(rng, dtype), samples(rng, dtype), np.zeros((7, COUNT), dtype)
    if out.dtype.kind == "f":
        second[np.isnan(second) & np.isnan(first)] = 1  # which of two NaNs survives is not defined
        agree(_division, Constant(width), first, second, out[0])
    else:
        agree(_integers, Constant(width), first, second, out)
    agree(_any_numbers, Constant(width), first, second, out, np.zeros((5, COUNT), bool))


def _conversions(width, words, signed, reals, wide, doubles, narrow, flags):
    for group in range(COUNT // width):
        at = simd.span(group, width)
        wide[0][at], wide[1][at] = simd.convert(words[at], np.int64), simd.convert(signed[at], np.int64)
        wide[2][at], wide[3][at] = simd.convert(reals[at], np.int32), simd.convert(words[at] > 5, np.uint32)
        doubles[0][at], doubles[1][at] = simd.convert(words[at], np.float32), simd.convert(signed[at], np.float64)
        doubles[2][at] = simd.convert(simd.convert(reals[at], np.float64) / 3, np.float32)
        narrow[at] = words[at]
        flags[0][at], flags[1][at] = simd.convert(words[at], np.bool_), simd.convert(reals[at], np.bool_)


def conversions(rng, width):
    reals = np.float32(rng.integers(-9, 9, COUNT) / 4)
    outs = np.zeros((4, COUNT), np.int64), np.zeros((3, COUNT)), np.zeros(COUNT, np.uint8), np.zeros((2, COUNT), bool)
    agree(_conversions, Constant(width), samples(rng, np.uint32), samples(rng, np.int8), reals, *outs)


def _lookups(width, table, indices, out):
    for group in range(len(indices) // width):
        at = simd.span(group, width)
        out[at] = simd.lookup(table, indices[at])


def lookups(rng, width):
    """Plain words, bytes and palettes, in one vector, in two, and in an odd and the largest number of them."""
    vector, most = 4 * simd.WIDTH, 1024 if simd.WIDTH == 16 else 256
    words = [rng.integers(2**32, size=size, dtype=np.uint32) for size in (3, vector // 2, 3 * vector // 4, most // 4)]
    codes = [rng.integers(256, size=size, dtype=np.uint32) for size in (vector, 3 * vector - 1, most)]
    for entries in (*words, *codes, rng.choice(np.float32([-0.0, 0.0, 0.1, 9]), 2 * vector)):
        table, indices = simd.register_table(entries), np.uint32(rng.permutation(1024) % len(entries))
        out = np.zeros(1024, entries.dtype)
        agree(_lookups, Constant(width), table, indices, out)
        backend.call(_lookups, Constant(width), table, indices, out)
        assert out.tobytes() == entries[indices].tobytes()
    assert simd.register_table(np.zeros(most + 1, np.uint32)) is None


def _rows(width, table, starts, holder):
    for group in range(COUNT // width):
        at, out = simd.span(group, width), holder[0]
        simd.load_rows(table, starts, at, out.one)
        simd.load_rows(table, starts, at, out.two)
        simd.load_rows(table, starts, at, out.seven)
        simd.load_rows(table, starts, at, out.many)


def rows(rng, width):
    columns = {"one": 1, "two": 2, "seven": 7, "many": 19}
    holder = simd.records(1, **{name: (np.float32, (count, COUNT)) for name, count in columns.items()})
    table, starts = rng.random(999, np.float32), rng.integers(900, size=COUNT, dtype=np.uint32)
    agree(_rows, Constant(width), table, starts, holder)


def _stores(width, columns, count, words, wide, flags, bits):
    for group in range(COUNT // width):
        at = simd.span(group, width)
        simd.store_within(wide[:count], at, words[at])
        simd.store_within(flags[:count], at, True)
        simd.store_bits(bits[:count], at, words[at], columns)


def stores(rng, width):
    for columns in (5, 16, 31):
        for count in (0, 1, 63, 65, 200, COUNT):
            outs = np.full(COUNT, -1), np.zeros(COUNT, bool), np.full((COUNT, columns), -1, np.int8)
            agree(_stores, Constant(width), Constant(columns), count, samples(rng, np.uint32), *outs)


def _queueing(width, flags, queue):
    count = 0
    for group in range(COUNT // width):
        count = simd.append_lanes(queue, count, flags[simd.span(group, width)], 1000 + group * width)
    queue[count:] = 0
    return count


def queueing(rng, width):
    for share in (0, 0.1, 0.5, 0.9, 1):
        agree(_queueing, Constant(width), rng.random(COUNT) < share, np.zeros(COUNT, np.uint32))


def _pair(table, first, second):
    return table[first & 7], np.float32(second) / np.float32(4)


def _each(width, table, first, second, reals):
    for group in range(COUNT // width):
        at = simd.span(group, width)
        first[at], reals[at] = simd.each_lane(_pair, table, first[at], second[at])


def each_lane(rng, width):
    words = [samples(rng, np.uint32) for _ in range(3)]
    agree(_each, Constant(width), *words, np.zeros(COUNT, np.float32))


CHECKS = [conversions, lookups, rows, stores, queueing, each_lane]
