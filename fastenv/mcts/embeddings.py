"""The embedding of every node of a search over a network. Node `round × roots + i` is root i's of that round."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.mcts import workspace

_SEQUENCES, _CONTAINERS = (tuple, list), (tuple, list, dict)


class Embeddings:
    """An embedding is an array, None, or a tuple, list or dict of embeddings."""

    def __init__(self, first: Any, roots: int, rounds: int) -> None:
        self._is_array = type(first) is np.ndarray
        self._structure, arrays = first, [first]
        if not self._is_array:
            self._structure = _rebuilt(first, _leaves(first, first))  # the caller may go on to change its own
            arrays = [np.asarray(leaf) for leaf in _leaves(first, first)]
        for array in arrays:
            if array.shape[:1] != (roots,):
                raise ValueError(
                    f"the root's embedding must have {roots:,} rows, one for each root, not shape {array.shape}"
                )
        size = rounds * sum(array.nbytes for array in arrays)
        checks.require_memory(size, f"the embeddings of {roots * rounds:,} nodes", "search fewer roots at a time")
        self._rounds = [workspace.empty((rounds, *array.shape), array.dtype) for array in arrays]
        self._nodes = [store.reshape(rounds * roots, *store.shape[2:]) for store in self._rounds]
        self.put(0, first)

    def take(self, nodes: NDArray[np.int64]) -> Any:
        if self._is_array:
            return self._nodes[0].take(nodes, 0)
        return _rebuilt(self._structure, (store.take(nodes, 0) for store in self._nodes))

    def put(self, round_: int, embedding: Any) -> None:
        if self._is_array:
            _copy(embedding, self._rounds[0][round_])
            return
        for store, leaf in zip(self._rounds, _leaves(self._structure, embedding), strict=True):
            _copy(leaf, store[round_])


def _copy(leaf: Any, target: NDArray[Any]) -> None:
    array = np.asarray(leaf)
    if array.shape != target.shape:
        raise ValueError(f"recurrent's embedding must have the root's shape, {target.shape}, not {array.shape}")
    if array.dtype is not target.dtype and not _fits(array, target.dtype):
        raise TypeError(f"recurrent's embedding is {array.dtype}, which does not fit the root's {target.dtype}")
    target[...] = array


def _fits(array: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    return np.can_cast(array.dtype, dtype, "same_kind") and (
        dtype.kind == "f" or bool((array.astype(dtype) == array).all())
    )


def _leaves(structure: Any, embedding: Any) -> Iterator[Any]:
    if not _alike(structure, embedding):
        raise TypeError(
            f"recurrent's embedding must be built as the root's is, with {_layout(structure)} "
            f"where it has {_layout(embedding)}"
        )
    if isinstance(structure, _CONTAINERS):
        for key in structure if isinstance(structure, dict) else range(len(structure)):
            yield from _leaves(structure[key], embedding[key])
    elif structure is not None:
        yield embedding


def _alike(structure: Any, embedding: Any) -> bool:
    if isinstance(structure, dict):
        return isinstance(embedding, dict) and embedding.keys() == structure.keys()
    if isinstance(structure, _SEQUENCES):
        return isinstance(embedding, _SEQUENCES) and len(embedding) == len(structure)
    return (embedding is None) == (structure is None) and not isinstance(embedding, _CONTAINERS)


def _layout(embedding: Any) -> str:
    if isinstance(embedding, dict):
        return f"the keys {', '.join(sorted(map(repr, embedding)))}"
    if isinstance(embedding, _SEQUENCES):
        return f"a sequence of {len(embedding)}"
    return "None" if embedding is None else "an array"


def _rebuilt(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, dict):
        return {key: _rebuilt(value, leaves) for key, value in structure.items()}
    if isinstance(structure, _SEQUENCES):
        return getattr(type(structure), "_make", type(structure))([_rebuilt(value, leaves) for value in structure])
    return None if structure is None else next(leaves)
