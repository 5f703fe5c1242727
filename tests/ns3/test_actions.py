"""The C side's conversions, against exact arithmetic. No simulation is needed."""

import collections
import math
import sys

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from fastenv.ns3 import native
from fastenv.ns3.actions import Actions
from fastenv.ns3.fields import Leaf

TARGETS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "g"]
SOURCES = [*TARGETS, "q", "Q", "f2", ">i4", ">f8"]
EDGES = [sign * 2**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1) for step in (-1, 0, 1)]
REALS = [0.5, -0.5, 0.1, 1e39, -1e39, math.inf, -math.inf, math.nan]
FORMS = {
    "array": lambda array: array,
    "list": lambda array: array.tolist(),
    "rows": list,
    "scalars": lambda array: tuple(tuple(row.flat) for row in array),
    "flat": lambda array: array.reshape(len(array), -1),
    "backwards": lambda array: array[::-1].copy()[::-1],
    "transposed": np.asfortranarray,
    "unaligned": lambda array: np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape),
    "subclass": np.ma.array,
}


def box(dtype, shape, rows):
    """The actions of one Box that lies between others' bytes, and a function that reads it."""
    leaf, size = Leaf(spaces.Box(0, 1, shape, np.dtype(dtype).type), 16), math.prod(shape) * np.dtype(dtype).itemsize
    actions = Actions(leaf, rows, 32 + 16 * math.ceil(size / 16))

    def stored():
        assert not actions.records[:, :16].any() and not actions.records[:, 16 + size :].any()
        return leaf.in_records(actions.records)

    return actions, stored


def holds(dtype, value):
    if np.dtype(dtype).kind == "f":
        return math.isinf(value) or abs(value) <= int(np.finfo(dtype).max if dtype == "f4" else sys.float_info.max)
    least, most = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return math.isfinite(value) and value == int(value) and least <= int(value) <= most


def candidates(dtype):
    if np.dtype(dtype).kind != "f":
        return np.array([value for value in EDGES if holds(dtype, value)], dtype)
    with np.errstate(over="ignore"):
        return np.array([*map(np.longdouble, EDGES + REALS)]).astype(dtype)


@pytest.mark.parametrize("target", TARGETS)
def test_each_edge_is_stored_exactly_or_refused(target):
    actions, stored = box(target, (1,), 1)
    arrays = [candidates(source) for source in SOURCES]
    forms = [form for array in arrays for n in range(len(array)) for form in (array[n : n + 1], [array[n]])]
    for action in forms + [[value] for value in EDGES + REALS]:
        value = action[0].item() if isinstance(action[0], np.generic) else action[0]
        value = float(value) if type(value) is int and target == "g" and not -(2**63) <= value < 2**64 else value
        if holds(target, value):
            actions.store(action, None)
            expected = np.longdouble(value).astype(target) if np.dtype(target).kind == "f" else int(value)
            assert stored()[0, 0].item() == expected, action
        else:
            with pytest.raises((ValueError, TypeError), match=r"can hold|numeric"):
                actions.store(action, None)


@settings(max_examples=300)
@given(
    st.sampled_from(TARGETS),
    st.sampled_from(SOURCES),
    st.sampled_from(list(FORMS)),
    st.lists(st.integers(1, 3), min_size=1, max_size=4),
    st.randoms(),
)
def test_any_form_lands_in_its_place_and_the_first_misfit_is_named(target, source, form, shape, luck):
    actions, stored = box(target, tuple(shape[1:]), 3)
    fitting = [value for value in candidates(source) if holds(target, value.item()) and not abs(value.item()) > 2**24]
    array = np.array(luck.choices(fitting, k=math.prod(shape)), source).reshape(shape)
    actions.store(FORMS[form](array), len(array))
    assert np.array_equal(stored()[: len(array)], array.astype(target)) and not stored()[len(array) :].any()
    if misfits := [value for value in candidates(source) if not holds(target, value.item())]:
        array.flat[(place := luck.randrange(array.size)) :] = luck.choice(misfits)
        with pytest.raises(ValueError, match=rf"actions\[{', '.join(map(str, np.unravel_index(place, shape)))}\] is"):
            actions.store(FORMS[form](array), len(array))


@pytest.mark.parametrize(
    "action", [[[1, 2], [3]], [[1, 2], 3], [[1, 2], [3, "4"]], np.zeros((2, 2), complex), np.zeros(4), [[1, 2]], {}]
)
def test_what_is_no_batch_of_numbers_is_refused(action):
    with pytest.raises((ValueError, TypeError), match="actions must"):
        box("f4", (2,), 2)[0].store(action, 2)


def test_no_actions_need_no_shape():
    actions, stored = box("f4", (2,), 2)
    actions.store(np.array([]), 0)
    assert not stored().any()


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict, collections.UserDict])
def test_a_dict_is_read_by_its_keys(kind):
    one, two, three = (Leaf(spaces.Discrete(9), offset) for offset in (0, 8, 16))
    actions = Actions({"a": one, "b": (two, three)}, 1, 24)
    for pair in ([2, 3], (2, 3), np.array([2, 3])):
        actions.records[:] = 0
        actions.store(kind(b=pair, a=1), None)
        assert actions.records.view(np.int64).tolist() == [[1, 2, 3]]
    for wrong in (kind(a=1), kind(a=1, c=(2, 3)), kind(a=1, b=(2, 3), c=4)):
        with pytest.raises(ValueError, match="must be a dict with the keys"):
            actions.store(wrong, None)


def test_copies_hold_their_own_references():
    mark = object()
    tree, before = ({"a": np.array([mark, None]), "b": lambda: mark}, np.arange(6).reshape(2, 3)), sys.getrefcount(mark)
    (named, rows), whole = native.load().values.take(tree, np.array([1, 0, 0])), native.load().values.take(tree)
    assert named["a"].tolist() == [None, mark, mark] and named["b"] is mark and rows[:, 0].tolist() == [3, 0, 0]
    assert whole[1].tolist() == tree[1].tolist() and whole[1].flags.owndata
    del named, whole
    assert sys.getrefcount(mark) == before
