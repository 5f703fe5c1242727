import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastenv import backend
from fastenv.backend import actions
from fastenv.backend.arguments import Unchecked
from fastenv.backend.kernel import as_plain_python

KNOWN = actions.addresses(holds_gil=True)


@pytest.fixture(scope="module", params=["compiled", "plain"])
def read(request):
    """Gives the actions that the kernel reads, or None if it leaves them to NumPy."""
    kernel = as_plain_python(actions.read)
    if request.param == "compiled":
        kernel = backend.specialise(actions.read, Unchecked(), KNOWN, 0, np.empty(0, np.int64), hold_gil=True)

    def run(values, length, num_actions, known=KNOWN):
        out = np.empty(length, np.int64)
        return out.tolist() if kernel(values, known, num_actions, out) else None

    return run


@settings(max_examples=300)
@given(
    data=st.data(),
    dtype=st.sampled_from("bBhHiIlLqQ"),
    step=st.integers(1, 3),
    num_actions=st.sampled_from([1, 5, 128, 129, 256, 300, 40_000, 2**24]),
)
def test_arrays_are_read_if_and_only_if_every_action_is_in_range(read, data, dtype, step, num_actions):
    limits = np.iinfo(dtype)
    values = data.draw(st.lists(st.integers(0, min(limits.max, num_actions - 1)), min_size=1, max_size=200))
    edges = [n for n in (-1, limits.min, limits.max, num_actions, 256, 2**32) if limits.min <= n <= limits.max]
    if data.draw(st.booleans()):
        values[data.draw(st.integers(0, len(values) - 1))] = data.draw(st.sampled_from(edges))
    array = np.full(len(values) * step, limits.max, dtype)[::step]
    array[:] = values
    assert read(array, len(values), num_actions) == (values if 0 <= min(values) <= max(values) < num_actions else None)


@pytest.mark.parametrize(
    "values",
    [[0, 256, 3], list(np.int64([0, 299, 3])), np.broadcast_to(7, 3), pickle.loads(pickle.dumps(np.int16([1, 2, 3])))],
)
def test_other_forms_that_are_read(read, values):
    assert read(values, 3, 300) == list(values)


@pytest.mark.parametrize(
    "values",
    [
        *([0, 1, last] for last in (5, -1, 257, 2**64, True, 1.0, None, "1", [1], np.int64(1), np.int32(1))),
        *([np.int64(0), np.int64(1), last] for last in (np.int64(5), np.int64(-1), np.float64(0), 1)),
        *(np.zeros(3, dtype) for dtype in ("?", "f8", "O", "m8[s]", "S8", "V8", ">i4", np.dtypes.StringDType())),
        *(np.zeros(shape, int) for shape in ((), 2, 4, (3, 1), (1, 3))),
        np.zeros(3, int)[::-1],
        np.frombuffer(bytes(25), np.int64, offset=1),
        np.zeros(3, "i8,i4")["f0"],
        np.ma.zeros(3, int),
        [0, 0],
        [],
        (0, 0, 0),
        b"\0\0\0",
        None,
    ],
)
def test_the_rest_is_left_to_numpy(read, values):
    assert read(values, 3, 5) is None


def test_a_list_is_not_read_without_the_gil(read):
    assert read([0, 1, 2], 3, 5, actions.addresses(holds_gil=False)) is None


def test_what_is_left_to_numpy_is_converted_or_named():
    assert actions.checked("moves", (2, 1000), 2, 1001).tolist() == [2, 1000]
    for last in (4, 1000):
        assert actions.checked("moves", [3] * 999 + [last], 1000, 1001).tolist() == [3] * 999 + [last]
    assert actions.checked("moves", [], 0, 5).shape == (0,)
    with pytest.raises(ValueError, match=r"moves\[1\] is -1, but an action is from 0 to 299"):
        actions.checked("moves", np.int8([0, -1]), 2, 300)
