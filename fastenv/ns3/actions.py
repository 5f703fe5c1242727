"""Checking actions, and writing them into the records that go to the simulations.

A Box's bounds are not enforced: ns3-ai's own agents pass them.
"""

import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.ns3.fields import Leaf

_MOST_PACKED = 32  # elements; NumPy is faster for more


def store(tree: Any, arrays: Any, actions: Any, count: int | None, name: str) -> None:
    """Write `count` batched actions to the first rows of `arrays`. None stands for one that is not batched."""
    if type(tree) is Leaf:
        _store_leaf(tree.space, arrays[0, ...] if count is None else arrays[:count], actions, count is not None, name)
    elif type(tree) is dict:
        if not isinstance(actions, Mapping) or actions.keys() != tree.keys():
            found = f"the keys {list(actions)}" if isinstance(actions, Mapping) else f"a {type(actions).__name__}"
            raise ValueError(f"{name} must be a dict with the keys {list(tree)}, not {found}")
        for key, item in tree.items():
            store(item, arrays[key], actions[key], count, f"{name}[{key!r}]")
    else:
        if not (actions.ndim if isinstance(actions, np.ndarray) else isinstance(actions, tuple | list)):
            raise ValueError(f"{name} must be a tuple of {len(tree)} items, not {actions!r}")
        if len(actions) != len(tree):
            raise ValueError(f"{name} must be a tuple of {len(tree)} items, not of {len(actions)}")
        for index, item in enumerate(tree):
            store(item, arrays[index], actions[index], count, f"{name}[{index}]")


def writer(tree: Any, arrays: Any) -> Callable[[Any], None]:
    """A function that stores one action. Plain values skip NumPy, whose calls take longer than the exchange."""

    def write(action: Any) -> None:
        store(tree, arrays, action, None, "the action")

    if not isinstance(tree, Leaf):
        return write
    if isinstance(tree.space, spaces.Discrete):
        return _discrete_writer(int(tree.space.n), memoryview(arrays[:1]), write)
    dtype, shape = arrays.dtype, tree.space.shape
    if len(shape) != 1 or not 0 < shape[0] <= _MOST_PACKED or dtype.char in "?g":
        return write
    return _box_writer(struct.Struct(f"{shape[0]}{dtype.char}"), memoryview(arrays[0]), dtype.kind == "f", write)


def _discrete_writer(n: int, cell: memoryview, otherwise: Callable[[Any], None]) -> Callable[[Any], None]:
    def write(action: Any) -> None:
        if (type(action) is int or type(action) is np.int64) and 0 <= action < n:
            cell[0] = action  # type: ignore[assignment]
        else:
            otherwise(action)

    return write


def _box_writer(
    layout: struct.Struct, record: memoryview, floating: bool, otherwise: Callable[[Any], None]
) -> Callable[[Any], None]:
    pack, array = layout.pack_into, np.ndarray

    def write(action: Any) -> None:
        values = action.tolist() if type(action) is array else action
        if type(values) is list:
            try:
                pack(record, 0, *values)
                if not floating or math.isfinite(sum(record)):
                    return
            except (struct.error, TypeError, OverflowError):
                pass
        otherwise(action)

    return write


def _store_leaf(space: spaces.Discrete | spaces.Box, out: NDArray[Any], actions: Any, batched: bool, name: str) -> None:
    array = (
        actions if type(actions) is np.ndarray and actions.dtype == out.dtype else _numbers(name, actions, out.dtype)
    )
    if array.shape != out.shape:
        # ns3-ai flattens a Box, so its agents send flat lists.
        rows = out.shape[:batched]
        if array.size != out.size or array.ndim > batched + 1 or array.shape[:batched] != rows:
            raise ValueError(f"{name} must have shape {out.shape}, not {array.shape}: the space is {space}")
        array = array.reshape(out.shape)
    if type(space) is spaces.Discrete:
        wrong = (array < 0) | (array >= space.n)
        if np.count_nonzero(wrong):
            checks.refuse_where(wrong, name, array, f"it must be from 0 to {space.n - 1}")
    floating = out.dtype.kind == "f"
    if array.dtype == out.dtype or (array.dtype.kind in "iu" and not floating):
        out[...] = array
        if array.dtype == out.dtype and not floating:
            return
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            out[...] = array
    wrong = ~np.isfinite(out) & (out != array) if floating else out != array
    if np.count_nonzero(wrong):
        need = "a number" if floating else "a whole number"
        checks.refuse_where(wrong, name, array, f"it must be {need} that {out.dtype} can hold")


def _numbers(name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        array = None
    if array is None or array.dtype.kind not in "biuf":
        return checks.numbers(name, values)
    if dtype.kind in "iu" and array.dtype.kind == "f" and not isinstance(values, np.ndarray):
        # NumPy makes floats of a list that mixes signed and large unsigned integers, and that would round them.
        return np.asarray(values, np.longdouble)
    return array
