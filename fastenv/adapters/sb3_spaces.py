"""Gymnasium's spaces in the forms that Stable-Baselines3's policies take.

Those know no Tuple, no nested Dict, no integers that start anywhere but 0, and no Box of integer actions.
"""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Path = tuple[str | int, ...]
_COUNTED = spaces.Discrete | spaces.MultiDiscrete
_ARRAYS = _COUNTED | spaces.Box | spaces.MultiBinary


class Observations:
    """A Tuple or Dict becomes a flat Dict, with keys such as "0" or "queue/length"."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._nested = not isinstance(space, _ARRAYS)
        self._parts: dict[str, tuple[Path, Any, Any]] = {}
        for path, leaf in _leaves("observations", space):
            key = "/".join(map(str, path)).replace(".", "/")  # it names a torch module, which cannot have a dot
            if key in self._parts:
                raise ValueError(f"two parts of the observations would both be called {key!r}: rename one")
            start = np.ravel(leaf.start) if isinstance(leaf, _COUNTED) and np.any(leaf.start) else None
            self._parts[key] = path, _plain(leaf), start
        shown = {key: part for key, (_, part, _) in self._parts.items()}
        self.space: spaces.Space[Any] = spaces.Dict(shown) if self._nested else shown[""]

    def converted(self, observations: Any, rows: NDArray[np.intp] | None = None) -> Any:
        """A batch, or some of its rows, in new arrays. An array of objects holds one observation in each."""
        arrays = {}
        for key, (path, part, start) in self._parts.items():
            if isinstance(observations, np.ndarray) and observations.dtype == object:
                array = np.array([_at(each, path) for each in observations[rows]], part.dtype)
            elif rows is None:
                array = np.array(_at(observations, path), part.dtype)
            else:
                array = np.asarray(_at(observations, path), part.dtype)[rows]
            array = array.reshape(len(array), *part.shape)
            arrays[key] = array if start is None else array - start.astype(part.dtype)
        return arrays if self._nested else arrays[""]


class Actions:
    """The parts of a Tuple or Dict lie side by side: in a MultiDiscrete if all are counted, and otherwise in a Box."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._original, self._parts = space, dict(_leaves("actions", space))
        self._low, self._high = np.concatenate([_bounds(leaf) for leaf in self._parts.values()], axis=1)
        is_real = isinstance(space, spaces.Box) and space.shape and np.dtype(space.dtype).kind == "f"
        self._unchanged = bool(is_real) or (isinstance(space, spaces.Discrete) and space.start == 0)
        self._counted = not any(isinstance(leaf, spaces.Box) for leaf in self._parts.values())
        self.space: spaces.Space[Any]
        if self._unchanged:
            self.space = space
        elif isinstance(space, spaces.Discrete):
            self.space = spaces.Discrete(space.n)
        elif isinstance(space, spaces.MultiBinary):
            self.space = spaces.MultiBinary(len(self._low))
        elif self._counted:
            self.space = spaces.MultiDiscrete((self._high - self._low + 1).astype(np.int64))
        else:
            self.space = spaces.Box(self._low.astype(np.float32), self._high.astype(np.float32))

    def converted(self, actions: Any) -> Any:
        """A batch of the original space. Reals are rounded where it has integers."""
        if self._unchanged:
            return actions
        rows = np.asarray(actions, np.float64).reshape(len(actions), -1)
        if rows.shape[1] != len(self._low) or not np.isfinite(rows).all():
            raise ValueError(f"each action must be in {self.space}, not {np.asarray(actions)!r}")
        rows = rows + self._low if self._counted else rows.clip(self._low, self._high)
        parts, first = {}, 0
        for path, leaf in self._parts.items():
            last = first + math.prod(leaf.shape)
            values = rows[:, first:last] if leaf.dtype.kind == "f" else np.rint(rows[:, first:last])
            parts[path], first = values.astype(leaf.dtype).reshape(len(rows), *leaf.shape), last
        return _assembled(self._original, parts)


def _leaves(what: str, space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(what, part, (*path, key))
    elif isinstance(space, _ARRAYS):
        yield path, space
    else:
        raise TypeError(f"Stable-Baselines3 cannot take {what} of {space}: they must be arrays of one size")


def _assembled(space: Any, parts: dict[Path, Any], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, parts, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, parts, (*path, place)) for place, part in enumerate(space))
    return parts[path]


def _at(value: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, value)


def _plain(leaf: Any) -> spaces.Space[Any]:
    if isinstance(leaf, spaces.Discrete):
        return spaces.Discrete(leaf.n) if leaf.start else leaf
    if isinstance(leaf, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(leaf.nvec.ravel(), leaf.dtype)
    if isinstance(leaf, spaces.Box) and not leaf.shape:
        return spaces.Box(leaf.low.ravel(), leaf.high.ravel(), dtype=leaf.dtype)
    return leaf


def _bounds(leaf: Any) -> NDArray[np.float64]:
    """(2, size), both inclusive."""
    if isinstance(leaf, spaces.Box):
        low, high = leaf.low, leaf.high
    elif isinstance(leaf, spaces.MultiBinary):
        low, high = np.zeros(leaf.shape), np.ones(leaf.shape)
    else:
        low, high = leaf.start, leaf.start + (leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec) - 1
    return np.array([np.ravel(low), np.ravel(high)], np.float64)
