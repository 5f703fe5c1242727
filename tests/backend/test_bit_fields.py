"""Each operation, compiled and plain, beside the same on one long Python integer."""

import numpy as np
import pytest

from fastenv.backend import bit_fields as bits
from fastenv.backend.kernel import specialise

WORDS = np.array([0x89AB_CDEF, 0xFFFF_0001, 0x8123_4567], np.uint32)


@pytest.fixture(params=["compiled", "plain"])
def run(request):
    def call(kernel, *arguments):
        return (specialise(kernel, *arguments) if request.param == "compiled" else kernel)(*arguments)

    return call


def whole(words):
    return int.from_bytes(words.tobytes(), "little")


def reads(words, position):
    in_row = bits.bits_from(words, position) & (1 << min(32, 96 - position)) - 1
    wholes = bits.whole_field(words, position >> 3, 8), bits.whole_field(words, position >> 4, 16)
    return (
        bits.field(words, position & ~3, 15),
        in_row,
        wholes,
        bits.digit(position, 5, 7),
        bits.clamp(position - 9, 50),
    )


def test_reads(run):
    row = whole(WORDS)
    for at in range(96):
        wholes = row >> (at & ~7) & 255, row >> (at & ~15) & 65535
        expected = row >> (at & ~3) & 15, row >> at & 2**32 - 1, wholes, at // 5 % 7, min(max(at - 9, 0), 50)
        assert run(reads, WORDS, at) == expected


def test_a_second_write_must_agree_where_the_two_overlap(run):
    random = np.random.default_rng(0)
    for _ in range(300):
        words, written, row, marks = WORDS.copy(), np.zeros(3, np.uint32), whole(WORDS), 0
        for at, (mask, sparser, code) in zip(
            random.integers(96, size=2), random.integers(2**32, size=(2, 3)).tolist(), strict=True
        ):
            at = int(at)
            mask &= sparser & (1 << 96 - at) - 1
            agrees = (row ^ code << at) & mask << at & marks == 0
            assert run(bits.set_bits_once, words, written, at, mask, code - 2**32) == agrees
            row, marks = row & ~(mask << at) | (code & mask) << at, marks | mask << at
            assert (whole(words), whole(written)) == (row, marks)


@pytest.mark.parametrize("count", [1, 7, 31, 32])
def test_flags_are_noted_in_their_own_places(run, count):
    def kernel(flags, how, word):
        return bits.note_flags(flags, how, 27, word, count)

    word, flags = 0xD234_9ABD & (1 << count) - 1, np.full(64, 9, np.int8)
    assert (run(kernel, flags, bits.NOT_AT_ALL, word), run(kernel, flags, bits.NOT_AT_ALL, 0)) == (True, False)
    assert not run(kernel, flags, bits.AS_BYTES, word)
    assert flags.tolist() == [9] * 27 + [word >> bit & 1 for bit in range(count)] + [9] * (37 - count)
    packed = WORDS & 0x0101_0101
    assert not run(kernel, packed.view(np.int8), bits.AS_BITS, word)
    assert whole(packed) == whole(WORDS & 0x0101_0101) | word << 27


def test_plain_python_refuses_a_negative_index():
    with pytest.raises(IndexError):
        bits.entry(WORDS, -1)
