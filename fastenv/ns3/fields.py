"""The spaces as a simulation describes them, and their values as arrays over its memory."""

import dataclasses
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True)
class Leaf:
    """A Discrete or Box, at `offset` in a record. Tuples and dicts of leaves stand for the other spaces."""

    space: spaces.Discrete | spaces.Box
    offset: int

    def in_records(self, records: NDArray[np.uint8]) -> NDArray[Any]:
        """An array over (rows, bytes) records."""
        shape, dtype = self.space.shape or (), np.dtype(self.space.dtype)
        columns = records[:, self.offset : self.offset + math.prod(shape) * dtype.itemsize]
        return columns.view(dtype).reshape(len(records), *shape)


def parse(description: bytes) -> Any:
    """The observation's tree of leaves, and the action's."""
    return [_tree(node) for node in json.loads(description.decode(errors="replace"))]


def mapped(function: Callable[..., Any], *trees: Any) -> Any:
    """`function` of the leaves in each place."""
    if type(trees[0]) is dict:
        return {key: mapped(function, *(tree[key] for tree in trees)) for key in trees[0]}
    if type(trees[0]) is tuple:
        return tuple([mapped(function, *items) for items in zip(*trees, strict=True)])
    return function(*trees)


def count_leaves(tree: Any) -> int:
    return 1 if isinstance(tree, Leaf) else sum(map(count_leaves, tree.values() if isinstance(tree, dict) else tree))


def space_of(tree: Any) -> spaces.Space[Any]:
    if isinstance(tree, dict):
        return spaces.Dict({key: space_of(item) for key, item in tree.items()})
    return spaces.Tuple(map(space_of, tree)) if isinstance(tree, tuple) else tree.space


def in_batch(tree: Any, memory: Any, start: int, rows: int) -> Any:
    """Arrays over a batch, where each leaf's rows are contiguous."""
    return mapped(
        lambda leaf: np.ndarray((rows, *leaf.space.shape), leaf.space.dtype, memory, start + rows * leaf.offset), tree
    )


def row_of(tree: Any, arrays: Any, row: int, copy: bool) -> Any:
    """What `values.take` turns into one row's present value."""

    def source(leaf: Leaf, array: NDArray[Any]) -> Any:
        view = array[row, ...]
        return view.item if isinstance(leaf.space, spaces.Discrete) else view if copy else uncopied(view)

    return mapped(source, tree, arrays)


def uncopied(array: NDArray[Any]) -> Callable[[], NDArray[Any]]:
    """What `values.take` turns into the array itself."""
    return lambda: array


def whole_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _tree(node: dict[str, Any]) -> Any:
    if isinstance(items := node.get("items"), dict):
        return {key: _tree(item) for key, item in items.items()}
    if items is not None:
        return tuple(map(_tree, items))
    if "n" in node:
        return Leaf(spaces.Discrete(node["n"], dtype=np.dtype(node["dtype"]).type), node["offset"])
    dtype, shape = np.dtype(node["dtype"]), tuple(node["shape"])
    low, high = (_bounds(node[name], dtype, shape) for name in ("low", "high"))
    return Leaf(spaces.Box(low, high, shape, dtype.type), node["offset"])


def _bounds(texts: list[str], dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Scenarios give bounds as floats, often past what the type holds."""
    bounds = np.array(texts, np.longdouble)
    if dtype.kind != "f":
        bounds = bounds.clip(*whole_range(dtype))
    with np.errstate(over="ignore"):
        return np.full(shape, bounds.astype(dtype).reshape(shape if len(texts) != 1 else ()))
