import numpy as np
import pytest

from fastenv.backend.kernel import specialise
from fastenv.backend.scalars import bits_of, lowest_bit, scratch, select


@pytest.fixture(params=["compiled", "plain"])
def run(request):
    def call(kernel, *arguments):
        return (specialise(kernel, *arguments) if request.param == "compiled" else kernel)(*arguments)

    return call


def test_select_keeps_whole_numbers_exact_and_fractions_whole(run):
    def kernel(flag):
        return select(flag, 2**62 + 1, -1), select(flag, 1, 0.5)

    assert (run(kernel, True), run(kernel, False)) == ((2**62 + 1, 1), (-1, 0.5))


def test_lowest_bit(run):
    def kernel(words, found):
        for index in range(len(words)):
            found[index] = lowest_bit(words[index])

    found = np.zeros(64, np.int64)
    run(kernel, np.array([-1 << bit for bit in range(64)]), found)
    assert found.tolist() == list(range(64))


def test_scratch_is_zeroed_each_time_and_separate(run):
    def kernel(rounds):
        total = 0
        for index in range(rounds):
            first, second = scratch(700), scratch(700)
            first[index] += 1
            second[index] += 2
            for place in range(700):
                total += np.int64(first[place]) + 10 * np.int64(second[place])
        return total

    assert run(kernel, 5) == 5 * 21


def first_bits(values):
    return bits_of(values[0])


@pytest.mark.parametrize(
    ("number", "bits"),
    [
        (np.int8(-3), -3),
        (np.uint32(2**32 - 1), 2**32 - 1),
        (np.uint64(2**64 - 1), -1),
        (np.float32(1), 0x3FF << 52),
        (np.float64(-0.0), 0),
    ],
)
def test_bits_of_a_number(run, number, bits):
    assert run(first_bits, np.array([number])) == bits
