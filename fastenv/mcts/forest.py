"""The trees of many roots, in a few flat arrays.

A node has an edge for each legal action. Its edges are one block of `cells`: an array for each of the
fields below, end to end. Values are from the side of whoever moves at the node.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.mcts import workspace

VISITS, Q, PRIOR, LOGIT, CHILD, ACTION = range(FIELDS := 6)
NONE = -1  # in place of a node; or of a number of edges, for a node that has not been opened
MOST_CELLS = 2**31 - 1
MOST_SIMULATIONS = 2**24 - 2  # an edge counts its visits in a float32
SLACK = 128  # cells that a vector or a bundle may read past the last block
NO_STATES = np.zeros((0, 0), np.int8)  # of a search over a network
_ONE, _REAL = np.float32(1), np.dtype(np.float32)
_STRETCH = 64  # actions of a sparse mask that are skipped at once
_SURELY_FITS = 2**20  # bytes
_ADVICE = "search fewer roots at a time, or with fewer simulations"

NODE = np.dtype(
    [
        # A running mean in float32 would stall or drift after some 100,000 visits.
        ("total", np.float64),  # of its first estimate and of the returns that passed through
        ("edge_total", np.float64),  # of the returns of the parent's edge; its latest child keeps that up to date
        ("visits", np.int32),
        ("value", np.float32),  # the mean
        ("estimate", np.float32),
        ("reward", np.float32),  # of the step that leads here
        ("discount", np.float32),  # of that step; negative where the other player moves next
        ("first", np.int32),  # cell
        ("edges", np.int32),
        ("parent", np.int32),
        ("edge", np.int32),  # of the parent
        ("sibling", np.int32),  # another outcome of the same edge
        ("choice", np.int32),  # the edge that the next simulation takes
        ("next", np.int32),  # that edge's child
    ],
    align=True,
)


class Forest(NamedTuple):
    nodes: NDArray[np.void]
    states: NDArray[Any]  # (nodes, width)
    reals: NDArray[np.float32]  # the cells, seen as the first four fields are
    integers: NDArray[np.int32]  # and as the last two
    used: NDArray[np.int64]  # (2,): nodes and cells, on a cache line that no other thread writes

    def __reduce__(self) -> Any:
        """Copied one by one, the two views of the cells would come apart."""
        return _holding, _contents(self)


def require_room(nodes: int, cells: int, like: NDArray[Any]) -> None:
    """For so many nodes, with states like these."""
    if (size := _bytes(nodes, cells, like)) > _SURELY_FITS:
        checks.require_memory(size, f"a search with {nodes:,} nodes", _ADVICE)


def make_forest(nodes: int, cells: int, like: NDArray[Any]) -> Forest:
    require_room(nodes, cells, like)
    if max(nodes, cells) > MOST_CELLS:
        size = f"{_bytes(nodes, cells, like) / 1e9:,.1f} GB"
        raise MemoryError(f"a search with {nodes:,} nodes would take {size}, more than a tree can address: {_ADVICE}")
    reals = workspace.empty((cells + SLACK,), _REAL)
    states = workspace.empty((nodes, like.shape[1]), like.dtype)
    return Forest(workspace.empty((nodes,), NODE), states, reals, reals.view(np.int32), np.zeros(24, np.int64)[8:10])


def _bytes(nodes: int, cells: int, like: NDArray[Any]) -> int:
    return nodes * (NODE.itemsize + like.shape[1] * like.itemsize) + 4 * cells


def grown(forest: Forest, nodes: int, cells: int) -> Forest:
    """With room for at least so many more of each."""
    nodes_used, cells_used = forest.used.tolist()
    wanted = ((len(forest.nodes), nodes_used + nodes), (len(forest.reals) - SLACK, cells_used + cells))
    rooms = [room if needed <= room else max(needed, min(2 * room, MOST_CELLS)) for room, needed in wanted]
    return _holding(*_contents(forest), rooms[0], rooms[1])


def _contents(forest: Forest) -> tuple[NDArray[np.void], NDArray[Any], NDArray[np.int32]]:
    nodes, cells = forest.used.tolist()
    return forest.nodes[:nodes], forest.states[:nodes], forest.integers[:cells]


def _holding(nodes: Any, states: Any, cells: Any, room_for_nodes: int = 0, room_for_cells: int = 0) -> Forest:
    forest = make_forest(max(len(nodes), room_for_nodes), max(len(cells), room_for_cells), states)
    forest.nodes[: len(nodes)].view(np.uint8)[:] = nodes.view(np.uint8)  # NumPy copies records field by field
    forest.states[: len(nodes)], forest.integers[: len(cells)], forest.used[:] = states, cells, (len(nodes), len(cells))
    return forest


def has_room(forest: Forest, nodes: int, cells: int) -> bool:
    return forest.used[0] + nodes <= len(forest.nodes) and forest.used[1] + cells + SLACK <= len(forest.reals)


def node_at(forest: Forest, number: int) -> Any:
    return forest.nodes[np.uint32(number)]


def cell(node: Any, field: int, edge: int) -> Any:
    return np.uint32(node["first"] + field * node["edges"] + edge)


def attach(forest: Forest, number: int, parent: int, reward: float, discount: float) -> None:
    """Make a new node the child of its parent's chosen edge, or with no parent a root."""
    node = node_at(forest, number)
    node["visits"], node["value"], node["estimate"], node["reward"], node["discount"] = 0, 0, 0, reward, discount
    node["first"], node["edges"], node["choice"], node["next"] = 0, NONE, 0, NONE
    node["parent"], node["edge"], node["sibling"], node["total"], node["edge_total"] = parent, 0, NONE, 0, 0
    if parent != NONE:
        above = node_at(forest, parent)
        node["edge"], node["sibling"] = above["choice"], above["next"]
        if above["next"] != NONE:
            node["edge_total"] = node_at(forest, above["next"])["edge_total"]
        forest.integers[cell(above, CHILD, above["choice"])] = above["next"] = number


def count_legal(mask: NDArray[np.int8]) -> int:
    flags, legal = mask.flat, 0
    for index in range(mask.size):
        legal += int(flags[np.uint64(index)] != 0)
    return legal


def add_edges(forest: Forest, node: Any, mask: NDArray[np.int8]) -> None:
    """One for each legal action. Only their actions are set."""
    edges = count_legal(mask)
    node["first"], node["edges"] = forest.used[1], edges
    forest.used[1] += FIELDS * edges
    place = cell(node, ACTION, 0)
    for first in range(0, len(mask), _STRETCH):
        if first + _STRETCH <= len(mask) and not _any_legal(mask, first):
            continue
        # Past the last legal action, this writes to a cell that is still free.
        for action in range(first, min(first + _STRETCH, len(mask))):
            forest.integers[place] = action
            place = np.uint32(place + np.uint32(mask[np.uint64(action)] != 0))


def _any_legal(mask: NDArray[np.int8], first: int) -> bool:
    flags = 0
    for offset in range(_STRETCH):
        flags |= mask[np.uint64(first + offset)]
    return flags != 0


def start_back_up(node: Any, value: Any) -> None:
    """A leaf at the depth limit is valued on every visit, and its estimate is the mean of those values."""
    _add_return(node, value)
    node["estimate"] = node["value"]


def pass_up(forest: Forest, node: Any, value: Any, outcomes_vary: bool) -> Any:
    """Add the return from a node to the edge and the node above it. Gives the return from there."""
    above, value = node_at(forest, node["parent"]), node["reward"] + node["discount"] * value
    _add_return(above, value)
    visits, q = cell(above, VISITS, node["edge"]), cell(above, Q, node["edge"])
    if outcomes_vary:
        latest = node_at(forest, above["next"])
        latest["edge_total"] += value
        forest.reals[visits] += _ONE
        forest.reals[q] = latest["edge_total"] / forest.reals[visits]
    else:
        forest.reals[visits], forest.reals[q] = node["visits"], node["reward"] + node["discount"] * node["value"]
    return value


def _add_return(node: Any, value: Any) -> None:
    node["visits"], node["total"] = node["visits"] + 1, node["total"] + value
    node["value"] = node["total"] / node["visits"]


def back_up(forest: Forest, leaf: int, value: Any, outcomes_vary: bool) -> tuple[Any, Any]:
    """Add a leaf's value to every node and edge above it. Returns the lowest and highest return on the way."""
    node, value = node_at(forest, leaf), np.float32(value)
    start_back_up(node, value)
    lowest, highest = np.float32(np.inf), np.float32(-np.inf)
    while node["parent"] != NONE:
        value = pass_up(forest, node, value, outcomes_vary)
        node, lowest, highest = node_at(forest, node["parent"]), min(lowest, value), max(highest, value)
    return lowest, highest
