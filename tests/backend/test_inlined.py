import numpy as np

from fastenv import backend
from fastenv.backend.snapshot import Snapshot


def call(function, *arguments):
    return backend.call(_apply, Snapshot(function), arguments)


def _apply(function, arguments):
    return function(*arguments)


def _say(number):
    print("the number is", number)


def test_a_helper_can_print(capsys):
    call(lambda number: _say(number + 1), 2)
    assert capsys.readouterr().out == "the number is 3\n"


def _is_even(number):
    if number == 0:
        return True
    return _is_odd(number - 1)


def _is_odd(number):
    if number == 0:
        return False
    return _is_even(number - 1)


def test_helpers_can_call_each_other():
    assert [call(_is_even, number) for number in range(5)] == [True, False, True, False, True]


def _sorted_middle(values):
    return np.sort(values * 2)[len(values) // 2]


def test_a_helper_can_allocate():
    assert call(lambda values: _sorted_middle(values), np.array([9, 1, 4])) == 8
