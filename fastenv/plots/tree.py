"""The most visited part of a search tree, growing from left to right."""

import dataclasses
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fastenv import checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastenv.mcts import Node

MOST_NODES = 200
_LONGEST_NAME = 32
_ROW, _GAP, _LETTER, _ABOVE, _BELOW, _SIDE = 0.62, 0.55, 0.072, 0.45, 0.4, 0.2  # inches
_LEAST_WIDTH = 6.0
_PRINCIPAL, _OTHER = ("#0072b2", "#dcedf7"), ("#999999", "#ffffff")  # line, fill


@dataclasses.dataclass(eq=False)
class _Box:
    node: "Node"
    depth: int
    principal: bool
    children: list["_Box"] = dataclasses.field(default_factory=list)
    row: float = 0.0

    def walk(self) -> Iterator["_Box"]:
        """Children before their parent."""
        for child in self.children:
            yield from child.walk()
        yield self


def search_tree(
    node: "Node",
    action_names: Sequence[str] | None = None,
    *,
    max_nodes: int = 24,
    max_depth: int = 4,
    max_children: int = 4,
    title: str = "",
) -> "Figure":
    """A tree from `search(..., keep_trees=True).trees`, or a subtree of one. Unnamed actions show their numbers."""
    from matplotlib.figure import Figure
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    from fastenv.mcts import Node

    if not isinstance(node, Node):
        raise TypeError(f"node must be one of search(..., keep_trees=True).trees, not a {type(node).__name__}")
    root = _pruned(
        node,
        checks.whole_number("max_nodes", max_nodes, 1, MOST_NODES),
        checks.whole_number("max_depth", max_depth, 1),
        checks.whole_number("max_children", max_children, 1),
    )
    boxes, rows = list(root.walk()), itertools.count()
    for box in boxes:
        box.row = (box.children[0].row + box.children[-1].row) / 2 if box.children else next(rows)
    labels = {box: _label(box, action_names) for box in boxes}
    column = _GAP + _LETTER * max(len(line) for label in labels.values() for line in label.splitlines())
    width = max(_LEAST_WIDTH, 2 * _SIDE + column * (1 + max(box.depth for box in boxes)))
    height = _ABOVE + _BELOW + _ROW * next(rows)

    def centre(box: _Box) -> tuple[float, float]:
        return _SIDE + column * (box.depth + 0.5), _ABOVE + _ROW * (box.row + 0.5)

    figure = Figure(figsize=(width, height), dpi=100)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for box in boxes:
        (x, y), (line, fill) = centre(box), _PRINCIPAL if box.principal else _OTHER
        frame = {"boxstyle": "round,pad=0.35", "edgecolor": line, "facecolor": fill}
        axes.text(x, y, labels[box], ha="center", va="center", fontsize=8.5, bbox=frame, parse_math=False)
        for child in box.children:
            end, middle = centre(child), x + column / 2
            corners: Any = [(x, y), (middle, y), (middle, end[1]), end]
            thickness = 0.6 + 6 * child.node.visits / max(node.visits, 1)
            colour = (_PRINCIPAL if child.principal else _OTHER)[0]
            axes.add_patch(PathPatch(Path(corners), fill=False, color=colour, lw=thickness, zorder=1 + child.principal))
    axes.text(width / 2, _ABOVE / 2, title, ha="center", va="center", weight="bold", parse_math=False)
    key = "N: visits.  Q: the action's value for whoever took it.  Blue: the most visited line."
    axes.text(_SIDE, height - _BELOW / 2, key, va="center", fontsize=8, color="#555555")
    return figure


def _pruned(node: "Node", max_nodes: int, max_depth: int, max_children: int) -> _Box:
    root, order = _Box(node, 0, True), itertools.count()
    waiting: list[tuple[int, int, _Box, _Box]] = []
    box = root
    for _ in range(max_nodes - 1):
        for rank, child in enumerate(box.node.children[:max_children] if box.depth < max_depth else ()):
            below = _Box(child, box.depth + 1, box.principal and rank == 0)
            heapq.heappush(waiting, (-child.visits, next(order), box, below))
        if not waiting:
            break
        *_rank, parent, box = heapq.heappop(waiting)
        parent.children.append(box)
    return root


def _label(box: _Box, action_names: Sequence[str] | None) -> str:
    node, hidden = box.node, len(box.node.children) - len(box.children)
    more = f"\n+{hidden} not shown" if hidden and box.children else ""
    if box.depth == 0:
        return f"root\nN {node.visits:,}   value {_number(node.value)}{more}"
    if action_names is not None and node.action >= len(action_names):
        raise ValueError(f"the tree has action {node.action}, but there are {len(action_names)} action_names")
    name = str(node.action if action_names is None else action_names[node.action])
    name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
    return f"{name}\nN {node.visits:,}   Q {_number(node.q)}{more}"


def _number(value: float) -> str:
    return f"{value:z,.0f}" if 100 <= abs(value) < 1e7 else f"{value:z.3g}"
