"""A condition for 32 values of one variable at once, as the bits of a word.

Logic becomes bitwise logic. A comparison with the variable becomes a table of words, indexed by whatever it
is compared with. Fluents of one bit that lie side by side are read together.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastenv.golog.codegen.layout import WORD, Layout
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.expressions import FALSE, Node

FULL = 2**WORD - 1
_MOST_WORDS, _MOST_BITS = 2**16, 2**22  # in one table
_PURE: dict[str, Callable[..., Any]] = {
    **ir.ARITHMETIC,
    **ir.COMPARISONS,
    "not": lambda value: value == 0,
    "and": lambda *values: functools.reduce(np.logical_and, values),
    "select": np.where,
}


def word(op: str, *args: Node) -> Node:
    """Bits past the variable's last value may be anything."""
    return ir.make(op, args, (), (-ir.LARGEST, ir.LARGEST))


class Bitsets:
    """Word `chunk` holds the values from 32 × chunk on."""

    def __init__(self, layout: Layout, each: Node, chunk: Node) -> None:
        self.layout, self.each, self.chunk = layout, each, chunk
        self.chunks = -(-each.size // WORD)
        self._done: dict[Node, Node | None] = {}

    def in_range(self) -> Node:
        return ir.lookup([FULL] * (self.chunks - 1) + [FULL >> -self.each.size % WORD], self.chunk)

    def of(self, condition: Node) -> Node | None:
        """None if it has to be tested one value at a time."""
        if condition not in self._done:
            self._done[condition] = self._translate(condition)
        return self._done[condition]

    def _translate(self, node: Node) -> Node | None:
        if self.each not in node.free:
            return word("spread", node)
        if node.op in ("not", "and", "any"):
            parts = [self.of(arg) for arg in (node.args[1:] if node.op == "any" else node.args)]
            found = [part for part in parts if part is not None]
            if len(found) < len(parts):
                return None
            return (
                word("union", node.args[0], *found)
                if node.op == "any"
                else word("~" if node.op == "not" else "&", *found)
            )
        tabulated = self._tabulated(node.args[0] if node.op == "read" else node)
        if tabulated is None:
            return None
        outer, table = tabulated
        if node.op == "read":
            return self._side_by_side(node, outer, table)
        flags = np.zeros((len(table), self.chunks * WORD), np.uint8)
        flags[:, : self.each.size] = table
        words = np.packbits(flags, axis=1, bitorder="little").view("<u4")
        if self.chunk.is_constant:
            return ir.lookup(words[:, self.chunk.data].tolist(), outer)
        return ir.lookup(words.ravel().tolist(), ir.flat_index([outer, self.chunk], words.shape))

    def _side_by_side(self, node: Node, outer: Node, indices: Any) -> Node | None:
        positions = np.array([self.layout.positions[fluent] for fluent in node.data])[indices]
        if (np.diff(positions) != 1).any():
            return None
        first = ir.add(ir.lookup(positions[:, 0].tolist(), outer), ir.multiply(self.chunk, ir.constant(WORD)))
        return word("bits", first)

    def _tabulated(self, root: Node) -> tuple[Node, Any] | None:
        """One index for the inputs other than the variable, and the (index, variable) table of values."""
        inner = list(ir.bottom_up([root], lambda node: self.each not in node.free))
        given = dict.fromkeys(arg for node in inner for arg in node.args if self.each not in arg.free)
        inputs = [node for node in given if not node.is_constant]
        sizes = [node.high - node.low + 1 for node in inputs]
        rows = math.prod(sizes)
        if any(node.op not in (*_PURE, "variable", "lookup", "clamp") for node in inner) or any(n.real for n in inputs):
            return None
        if rows * self.chunks > _MOST_WORDS or rows * self.each.size > _MOST_BITS:
            return None
        known: dict[Node, Any] = {node: np.array(node.data) for node in given if node.is_constant}
        grid = np.indices(sizes).reshape(len(sizes), rows, 1)
        known.update({node: offsets + node.low for node, offsets in zip(inputs, grid, strict=True)})
        with np.errstate(all="ignore"):
            for node in inner:
                known[node] = self._evaluate(node, [known[arg] for arg in node.args])
        outer = ir.flat_index([ir.subtract(node, ir.constant(node.low)) for node in inputs], sizes) if inputs else FALSE
        return outer, np.broadcast_to(known[root], (rows, self.each.size))

    def _evaluate(self, node: Node, args: list[Any]) -> Any:
        if node.op == "variable":
            return np.arange(node.size)
        if node.op == "lookup":
            return np.array(node.data)[args[0]]
        if node.op == "clamp":
            return np.clip(args[0], 0, node.data - 1)
        return _PURE[node.op](*args).astype(np.float64 if node.real else np.int64)
