"""The trees of many roots, in a few flat arrays.

A node has an edge for each legal action. Its edges are one block of `cells`: an array for each of the
fields below, end to end. Values are from the side of whoever moves at the node.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastenv import checks
from fastenv.backend.simd import aligned_zeros
from fastenv.mcts import workspace

VISITS, Q, PRIOR, LOGIT, CHILD, ACTION = range(FIELDS := 6)
NONE = -1  # in place of a node; or of a number of edges, for a node that has not been opened
MOST_CELLS = 2**31 - 1
_ONE = np.float32(1)
SLACK = 16  # cells that a vector may read past the last block

NODE = np.dtype(
    [
        ("visits", np.int32),
        ("value", np.float32),  # the mean of its first estimate and of the returns that passed through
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
    used: NDArray[np.int64]  # (2,): nodes and cells


def make_forest(nodes: int, cells: int, width: int, dtype: DTypeLike, what: str) -> Forest:
    size = nodes * (NODE.itemsize + width * np.dtype(dtype).itemsize) + 4 * cells
    advice = "search fewer roots at a time, or with fewer simulations"
    checks.require_memory(size, what, advice)
    if max(nodes, cells) > MOST_CELLS:
        raise MemoryError(f"{what} would take {size / 1e9:,.1f} GB, more than one tree can address: {advice}")
    reals = workspace.empty((int(cells) + SLACK,), np.float32)
    return Forest(
        workspace.empty((int(nodes),), NODE),
        np.empty((nodes, width), dtype),
        reals,
        reals.view(np.int32),
        aligned_zeros(2, np.int64),
    )


def make_forests(nodes: int, cells: list[int], what: str) -> list[Forest]:
    """Forests with cells of their own, and one array of nodes that have no states."""
    ends = np.cumsum([own + SLACK for own in cells])
    whole = make_forest(nodes, int(ends[-1]), 0, np.int8, what)
    return [
        whole._replace(reals=reals, integers=reals.view(np.int32), used=aligned_zeros(2, np.int64))
        for reals in np.split(whole.reals, ends[:-1])
    ]


def grown(forest: Forest, nodes: int, cells: int) -> Forest:
    """With room for at least so many more of each."""
    nodes_used, cells_used = forest.used.tolist()
    wanted = ((len(forest.nodes), nodes_used + nodes), (len(forest.reals) - SLACK, cells_used + cells))
    rooms = [room if needed <= room else max(needed, min(2 * room, MOST_CELLS)) for room, needed in wanted]
    larger = make_forest(
        rooms[0], rooms[1], forest.states.shape[1], forest.states.dtype, f"a tree of {nodes_used:,} nodes or more"
    )
    larger.nodes[:nodes_used], larger.states[:nodes_used] = forest.nodes[:nodes_used], forest.states[:nodes_used]
    larger.integers[:cells_used], larger.used[:] = forest.integers[:cells_used], forest.used
    return larger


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
    node["parent"], node["edge"], node["sibling"] = parent, 0, NONE
    if parent != NONE:
        above = node_at(forest, parent)
        node["edge"], node["sibling"] = above["choice"], above["next"]
        forest.integers[cell(above, CHILD, above["choice"])] = above["next"] = number


def add_edges(forest: Forest, node: Any, mask: NDArray[np.int8]) -> None:
    """One for each legal action. Only their actions are set."""
    edges = 0
    for legal in mask:
        edges += int(legal != 0)
    node["first"], node["edges"] = forest.used[1], edges
    forest.used[1] += FIELDS * edges
    place = cell(node, ACTION, 0)
    for action in range(len(mask)):  # past the last legal action, this writes to a cell that is still free
        forest.integers[place] = action
        place = np.uint32(place + np.uint32(mask[action] != 0))


def start_back_up(node: Any, value: Any) -> None:
    node["visits"], node["value"], node["estimate"] = node["visits"] + 1, value, value


def pass_up(forest: Forest, node: Any, value: Any, outcomes_vary: bool) -> Any:
    """Add the return from a node to the edge and the node above it. Gives the return from there."""
    above = node_at(forest, node["parent"])
    value, count = node["reward"] + node["discount"] * value, np.float32(above["visits"])
    above["visits"], above["value"] = above["visits"] + 1, (above["value"] * count + value) / (count + _ONE)
    visits, q = cell(above, VISITS, node["edge"]), cell(above, Q, node["edge"])
    if outcomes_vary:
        forest.reals[visits] += _ONE
        forest.reals[q] += (value - forest.reals[q]) / forest.reals[visits]
    else:
        forest.reals[visits], forest.reals[q] = node["visits"], node["reward"] + node["discount"] * node["value"]
    return value


def back_up(forest: Forest, leaf: int, value: Any, outcomes_vary: bool) -> tuple[Any, Any]:
    """Add a leaf's value to every node and edge above it. Returns the lowest and highest return on the way."""
    node, value = node_at(forest, leaf), np.float32(value)
    start_back_up(node, value)
    lowest, highest = np.float32(np.inf), np.float32(-np.inf)
    while node["parent"] != NONE:
        value = pass_up(forest, node, value, outcomes_vary)
        node, lowest, highest = node_at(forest, node["parent"]), min(lowest, value), max(highest, value)
    return lowest, highest
