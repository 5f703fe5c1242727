"""The quick ways through the checks give what the general ones do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastenv import checks, conventions


def outcome(check, *arguments):
    try:
        return np.asarray(check(*arguments)).tolist()
    except (TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("number", [-1, 0, 1, 2, 2**63, -0.5, 0.5, 1.0, True, np.nan, np.inf, -np.inf])
def test_python_numbers_fare_as_numpys_do(number):
    for check, *limits in (
        (checks.whole_number, 0, 1),
        (checks.fraction,),
        (checks.real_number,),
        (checks.real_number, 0),
    ):
        assert outcome(check, "x", number, *limits) == outcome(check, "x", np.array(number), *limits)


@given(
    st.lists(st.integers(0, 4) | st.integers(-(2**63), 2**63 - 1), max_size=4),
    st.sampled_from(["i1", "u1", ">i4", "i8", ">i8", "u8"]),
    st.integers(1, 2),
)
def test_actions_of_any_integer_type(numbers, dtype, stride):
    actions = np.array(numbers, np.int64).astype(dtype).repeat(stride)[::stride]
    expected = actions.tolist() if all(0 <= action < 5 for action in actions.tolist()) else ValueError
    assert outcome(checks.action_array, "actions", actions, len(actions), 5) == expected


@pytest.mark.parametrize("seeds", [[3, 0], [3, -1], [2**64 - 1, 2**63], [1.0, 2.0], [[1], [2]], [1]])
def test_an_array_of_seeds_is_read_as_a_list_is(seeds):
    assert outcome(conventions.seeds, np.array(seeds), 2) == outcome(conventions.seeds, seeds, 2)
