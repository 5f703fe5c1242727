"""Gymnasium's spaces in the forms that Stable-Baselines3's policies take.

Those know no Tuple, no nested Dict, no integers that start anywhere but 0, and no Box of integer actions.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import conventions

Path = tuple[str | int, ...]
_COUNTED = spaces.Discrete | spaces.MultiDiscrete
_ARRAYS = _COUNTED | spaces.Box | spaces.MultiBinary


class _Observed:
    """One array of the observations."""

    def __init__(self, path: Path, leaf: Any) -> None:
        self.path, self.space = path, _plain(leaf)
        self._dtype, self._shape = leaf.dtype, self.space.shape
        shifted = isinstance(leaf, _COUNTED) and np.any(leaf.start)
        self._start = np.ravel(leaf.start).astype(leaf.dtype) if shifted else None

    def within(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    def converted(self, batch: Any) -> NDArray[Any]:
        array = np.array(batch, self._dtype)
        if array.ndim != len(self._shape) + 1:
            array = array.reshape(len(array), *self._shape)
        return array if self._start is None else array - self._start


class Observations:
    """A Tuple or Dict becomes a flat Dict, with keys such as "0" or "queue/length"."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._nested = not isinstance(space, _ARRAYS)
        self._parts: dict[str, _Observed] = {}
        for path, leaf in _leaves("observations", space):
            key = "/".join(map(str, path)).replace(".", "/")  # it names a torch module, which cannot have a dot
            if key in self._parts:
                raise ValueError(f"two parts of the observations would both be called {key!r}: rename one")
            self._parts[key] = _Observed(path, leaf)
        shown = {key: part.space for key, part in self._parts.items()}
        self.space: spaces.Space[Any] = spaces.Dict(shown) if self._nested else shown[""]

    def converted(self, batch: Any) -> Any:
        """In new arrays."""
        if not self._nested:
            return self._parts[""].converted(batch)
        return {key: part.converted(part.within(batch)) for key, part in self._parts.items()}

    def each_of(self, batch: Any, rows: NDArray[np.intp]) -> list[Any]:
        """These rows, one by one. An array of objects holds one observation in each."""
        parts = self._parts.values()
        if isinstance(batch, np.ndarray) and batch.dtype == object:
            chosen = batch[rows].tolist()
            arrays = [part.converted(list(map(part.within, chosen)) if part.path else chosen) for part in parts]
        else:
            arrays = [part.converted(np.asarray(part.within(batch))[rows]) for part in parts]
        if not self._nested:
            return list(arrays[0])
        return [dict(zip(self._parts, values, strict=True)) for values in zip(*arrays, strict=True)]


class Actions:
    """The parts of a Tuple or Dict lie side by side: in a MultiDiscrete if all are counted, and otherwise in a Box."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        leaves = [leaf for _, leaf in _leaves("actions", space)]
        self._low, self._high = np.concatenate([_bounds(leaf) for leaf in leaves], axis=1)
        sizes = [math.prod(leaf.shape) for leaf in leaves]
        self._is_whole = np.repeat([leaf.dtype.kind != "f" for leaf in leaves], sizes)
        columns = itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0)))
        self._places = _places(space, columns)
        is_real = isinstance(space, spaces.Box) and space.shape and np.dtype(space.dtype).kind == "f"
        self._unchanged = bool(is_real) or (isinstance(space, spaces.Discrete) and space.start == 0)
        self._counted = not any(isinstance(leaf, spaces.Box) for leaf in leaves)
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
        return _assembled(self._places, np.rint(rows, out=rows, where=self._is_whole))


def _leaves(what: str, space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(what, part, (*path, key))
    elif isinstance(space, _ARRAYS):
        yield path, space
    else:
        raise TypeError(f"Stable-Baselines3 cannot take {what} of {space}: they must be arrays of one size")


class _Place(NamedTuple):
    columns: slice
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def _places(space: Any, columns: Iterator[slice]) -> Any:
    """The space as dicts and lists, whose leaves take `columns` in turn."""
    if isinstance(space, spaces.Dict):
        return {key: _places(part, columns) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [_places(part, columns) for part in space]
    return _Place(next(columns), space.dtype, space.shape)


def _assembled(places: Any, rows: NDArray[np.float64]) -> Any:
    if type(places) is _Place:
        return rows[:, places.columns].astype(places.dtype).reshape((len(rows), *places.shape))
    if type(places) is dict:
        return {key: _assembled(part, rows) for key, part in places.items()}
    return tuple([_assembled(part, rows) for part in places])


def _plain(leaf: Any) -> Any:
    if isinstance(leaf, spaces.Discrete):
        return spaces.Discrete(leaf.n) if leaf.start else leaf
    if isinstance(leaf, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(leaf.nvec.ravel(), leaf.dtype)
    if isinstance(leaf, spaces.Box) and not leaf.shape:
        return spaces.Box(leaf.low.ravel(), leaf.high.ravel(), dtype=leaf.dtype)
    return leaf


def _bounds(leaf: Any) -> NDArray[np.float64]:
    """(2, size), both inclusive."""
    bounds = np.array(conventions.bounds(leaf), np.float64)
    if leaf.dtype.kind in "iu":
        # As a float, the largest integer of 64 bits is one too large, and would wrap.
        bounds = bounds.clip(None, np.floor(np.nextafter(float(np.iinfo(leaf.dtype).max + 1), 0)))
    return bounds
