"""Checking actions, and writing them into the records that go to the simulations.

A Box's bounds are not enforced: ns3-ai's own agents pass them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.ns3 import fields, native


class Column(NamedTuple):
    """One Discrete or Box in all the records, and the integers that it takes. `values.c` reads the first three."""

    rows: NDArray[Any]
    least: int
    most: int
    space: spaces.Discrete | spaces.Box


class Actions:
    """`records` has a row of bytes for each action of a send."""

    def __init__(self, tree: Any, count: int, size: int) -> None:
        self.records = np.zeros((count, size), np.uint8)
        self._columns = fields.mapped(self._column, tree)
        self._store = native.load().values.store

    def store(self, actions: Any, count: int | None) -> None:
        """Write `count` batched actions to the first records. None stands for one that is not batched."""
        if self._store(self._columns, actions, count) is not None:
            self._store_unusual(self._columns, actions, count, "the action" if count is None else "actions")

    def _column(self, leaf: fields.Leaf) -> Column:
        rows = leaf.in_records(self.records)
        if isinstance(leaf.space, spaces.Discrete):
            return Column(rows, 0, int(leaf.space.n) - 1, leaf.space)
        return Column(rows, *((0, 0) if rows.dtype.kind == "f" else fields.whole_range(rows.dtype)), leaf.space)

    def _store_unusual(self, tree: Any, actions: Any, count: int | None, name: str) -> None:
        """Convert what the C side does not know, such as a tensor, or else name what is wrong."""
        if type(tree) is Column:
            self._store_leaf(tree, actions, count, name)
        elif type(tree) is dict:
            if not isinstance(actions, Mapping) or actions.keys() != tree.keys():
                found = f"the keys {list(actions)}" if isinstance(actions, Mapping) else f"a {type(actions).__name__}"
                raise ValueError(f"{name} must be a dict with the keys {list(tree)}, not {found}")
            for key, item in tree.items():
                self._store_unusual(item, actions[key], count, f"{name}[{key!r}]")
        else:
            if not (actions.ndim if isinstance(actions, np.ndarray) else isinstance(actions, tuple | list)):
                raise ValueError(f"{name} must be a tuple of {len(tree)} items, not {actions!r}")
            if len(actions) != len(tree):
                raise ValueError(f"{name} must be a tuple of {len(tree)} items, not of {len(actions)}")
            for index, item in enumerate(tree):
                self._store_unusual(item, actions[index], count, f"{name}[{index}]")

    def _store_leaf(self, column: Column, actions: Any, count: int | None, name: str) -> None:
        array, rows = _numbers(name, actions, column.rows.dtype), () if count is None else (count,)
        if count == array.size == 0 or (place := self._store(column, array, count)) is None:
            return
        shape, width = (*rows, *column.rows.shape[1:]), column.rows[0].size
        if array.shape not in (shape, (*rows, width), rows if width == 1 else shape):
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}: the space is {column.space}")
        if isinstance(column.space, spaces.Discrete):
            need = f"from 0 to {column.most}" if float(array.flat[place]).is_integer() else "a whole number"
        else:
            need = f"a {'' if column.rows.dtype.kind == 'f' else 'whole '}number that {column.rows.dtype} can hold"
        wrong = np.arange(array.size).reshape(shape) == place
        checks.refuse_where(wrong, name, array.reshape(shape), f"it must be {need}")


def _numbers(name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """An aligned array, of a type that C has."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = None
    if array is None or array.dtype.kind not in "biuf":
        array = checks.numbers(name, values)
    if dtype.kind in "iu" and array.dtype.kind == "f" and isinstance(values, list | tuple):
        # NumPy makes floats of a list that mixes signed and large unsigned integers, and that would round them.
        return np.asarray(values, np.longdouble)
    return array.astype(np.float32 if array.dtype.char == "e" else array.dtype.char)
