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

    @property
    def size(self) -> int:
        return math.prod(self.space.shape or ()) * np.dtype(self.space.dtype).itemsize


def parse(description: bytes) -> Any:
    """The observation's tree of leaves, and the action's."""
    return [_tree(node) for node in json.loads(description.decode(errors="replace"))]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if type(tree) is dict:
        return {key: mapped(function, item) for key, item in tree.items()}
    if type(tree) is tuple:
        return tuple([mapped(function, item) for item in tree])
    return function(tree)


def space_of(tree: Any) -> spaces.Space[Any]:
    if isinstance(tree, dict):
        return spaces.Dict({key: space_of(item) for key, item in tree.items()})
    return spaces.Tuple(map(space_of, tree)) if isinstance(tree, tuple) else tree.space


def in_batch(tree: Any, memory: Any, start: int, rows: int) -> Any:
    """Arrays over a batch, where each leaf's rows are contiguous."""
    return mapped(
        lambda leaf: np.ndarray((rows, *leaf.space.shape), leaf.space.dtype, memory, start + rows * leaf.offset), tree
    )


def in_records(tree: Any, records: NDArray[np.uint8]) -> Any:
    """Arrays over (rows, bytes) records."""

    def view(leaf: Leaf) -> NDArray[Any]:
        columns = records[:, leaf.offset : leaf.offset + leaf.size]
        return columns.view(leaf.space.dtype).reshape(len(records), *leaf.space.shape or ())

    return mapped(view, tree)


def reader(tree: Any, arrays: Any, row: int, copy: bool) -> Callable[[], Any]:
    """A function that returns one row as a value of the space."""
    if isinstance(tree, dict):
        named = [(key, reader(item, arrays[key], row, copy)) for key, item in tree.items()]
        return lambda: {key: read() for key, read in named}
    if isinstance(tree, tuple):
        readers = [reader(*pair, row, copy) for pair in zip(tree, arrays, strict=True)]
        return lambda: tuple([read() for read in readers])
    view = arrays[row, ...]
    if isinstance(tree.space, spaces.Discrete):
        return view.item
    return view.copy if copy else lambda: view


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
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        bounds = bounds.clip(least, most)
    with np.errstate(over="ignore"):
        return np.full(shape, bounds.astype(dtype).reshape(shape if len(texts) != 1 else ()))
