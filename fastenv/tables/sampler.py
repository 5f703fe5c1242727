"""Drawing outcomes for many lanes at once, by inverting cumulative distributions.

Both layouts pick the outcome that `fastenv.model.rules` picks from the same bits. In a kernel,
`sampler.pick(sampler, source, bits)` gives the lanes' successors and rewards.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.simd import WIDTH, Lanes, Table, each_lane, lookup, register_table, where
from fastenv.model import random
from fastenv.tables.transitions import Transitions

_MOST_LEVELS = 4
_MOST_SOURCES = 1024
_OUTCOME = np.dtype([("least", np.uint32), ("successor", np.uint32), ("reward", np.float32)], align=True)


class Searchable(NamedTuple):
    """Tables of any size, searched one lane at a time."""

    pick: Callable[..., tuple[Lanes, ...]]
    ranges: NDArray[np.uint32]  # (sources, 2): the first outcome, and how many
    outcomes: NDArray[np.void]  # `least` is the lowest value of the bits that picks this outcome


class Tree(NamedTuple):
    """A binary search in registers. A node's children are itself and itself plus its level's size."""

    pick: Callable[..., tuple[Lanes, ...]]
    descend: Callable[..., Lanes]
    roots: Table  # sources with the same distribution share a root
    levels: Any  # (earlier levels, the highest bits that keep to the left, size), or None
    successor: Table
    reward: Table


Sampler = Searchable | Tree


def fastest(flat: Searchable) -> Sampler:
    """The best layout for many lanes that fits. A source with no outcomes gives some valid successor."""
    return _tree(flat) or flat


def merged(transitions: Transitions) -> Searchable:
    """A sampler in which neighbouring outcomes with the same successor and reward are one."""
    least, reachable = _thresholds(transitions)
    kept = np.flatnonzero(reachable)
    successor, reward = transitions.successor[kept], transitions.reward[kept]
    repeats = (least[kept][1:] > 0) & (successor[1:] == successor[:-1]) & (reward[1:] == reward[:-1])
    return _searchable(transitions, least, np.delete(kept, np.flatnonzero(repeats) + 1))


def searchable(transitions: Transitions) -> tuple[Searchable, NDArray[np.int64]]:
    """A sampler that merges no outcomes, and the position in `transitions` of each of its outcomes."""
    least, reachable = _thresholds(transitions)
    kept = np.flatnonzero(reachable)
    return _searchable(transitions, least, kept), kept


def search(sampler: Searchable, source: int, bits: int) -> Any:
    """The position in `sampler.outcomes` that the bits pick."""
    position, count = np.int64(sampler.ranges[source, 0]), np.int64(sampler.ranges[source, 1])
    while count > 1:
        half = count >> 1
        position += half * (bits >= sampler.outcomes[position + half]["least"])
        count -= half
    return position


def _thresholds(transitions: Transitions) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The lowest bits that pick each outcome, and whether any bits do."""
    before = np.zeros_like(transitions.probability)
    backend.call(_sum_before, transitions.first, transitions.probability, before)
    least = np.minimum(random.threshold(before), 2.0**32)
    following = np.append(least[1:], 0)
    following[transitions.first[1:][np.diff(transitions.first) > 0] - 1] = 2.0**32
    return least, least < following


def _sum_before(first: NDArray[np.int64], probability: NDArray[np.float64], before: NDArray[np.float64]) -> None:
    for source in range(len(first) - 1):
        for outcome in range(first[source] + 1, first[source + 1]):
            before[outcome] = before[outcome - 1] + probability[outcome - 1]


def _searchable(transitions: Transitions, least: NDArray[np.float64], kept: NDArray[np.int64]) -> Searchable:
    outcomes = np.zeros(len(kept), _OUTCOME)
    outcomes["least"] = least[kept]
    outcomes["successor"] = transitions.successor[kept]
    outcomes["reward"] = transitions.reward[kept]
    first = np.searchsorted(kept, transitions.first)
    counts = np.diff(first)
    ranges = np.stack([np.where(counts, first[:-1], 0), np.maximum(counts, 1)], axis=1)
    return Searchable(_pick_each, ranges.astype(np.uint32), outcomes)


def _tree(flat: Searchable) -> Tree | None:
    most = int(flat.ranges[:, 1].max())
    depth = (most - 1).bit_length()
    if depth > _MOST_LEVELS or len(flat.ranges) > _MOST_SOURCES:
        return None
    lists = [flat.outcomes[first : first + count].tobytes() for first, count in flat.ranges.tolist()]
    distinct = list(dict.fromkeys(lists))
    if len(lists) > WIDTH and len(distinct) < 0.75 * len(lists):
        roots = register_table(np.array([distinct.index(packed) for packed in lists], np.uint32))
    else:
        distinct, roots = lists, Table(None, None)
    # Leaf n is reached by going right at the levels of n's bits, so the leaves run in bit-reversed order.
    leaves = sorted(range(most), key=lambda leaf: f"{leaf:0{depth}b}"[::-1])
    nodes = np.zeros((2**depth, len(distinct)), _OUTCOME)
    nodes[:] = flat.outcomes[0]
    for root, packed in enumerate(distinct):
        outcomes = np.frombuffer(packed, _OUTCOME)
        nodes[leaves[: len(outcomes)], root] = outcomes
    levels: Any = None
    descend, tables = _stay, [roots]
    for level in range(depth):
        right = nodes[2**level : 2 ** (level + 1)]
        # An unused leaf has `least` 0, which wraps to the highest bits there are.
        tables.append(register_table(right["least"].ravel() - np.uint32(1)))
        levels, descend = (levels, tables[-1], np.uint32(right.size)), _DESCENTS[level]
    tables += [register_table(nodes[:most][field].ravel()) for field in ("successor", "reward")]
    fitting = [table for table in tables if table is not None]
    if len(fitting) < len(tables):
        return None
    return Tree(_pick_in_registers, descend, fitting[0], levels, fitting[-2], fitting[-1])


def _stay(levels: None, node: Lanes, bits: Lanes) -> Lanes:
    return node


def _one_level_more(descend_earlier: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Each level's table has its own type, so the loop over levels is a chain of calls."""

    def descend(levels: Any, node: Lanes, bits: Lanes) -> Lanes:
        earlier, highest_left, size = levels
        node = descend_earlier(earlier, node, bits)
        return where(bits > lookup(highest_left, node), node + size, node)

    return descend


_DESCENTS = [_one_level_more(_stay)]
while len(_DESCENTS) < _MOST_LEVELS:
    _DESCENTS.append(_one_level_more(_DESCENTS[-1]))


def _pick_in_registers(tree: Tree, source: Lanes, bits: Lanes) -> tuple[Lanes, Lanes]:
    leaf = tree.descend(tree.levels, lookup(tree.roots, source), bits)
    return lookup(tree.successor, leaf), lookup(tree.reward, leaf)


def _pick_each(sampler: Searchable, source: Lanes, bits: Lanes) -> tuple[Lanes, ...]:
    return each_lane(_pick_one, sampler, source, bits)


def _pick_one(sampler: Searchable, source: int, bits: int) -> tuple[int, float]:
    outcome = sampler.outcomes[search(sampler, source, bits)]
    return outcome["successor"], outcome["reward"]
