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
_MOST_LISTED = 2**12  # words on the stack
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


def is_sparse(bits: Node | None) -> bool:
    """Whether it is a table of words that average at most one bit."""
    return bits is not None and bits.op == "lookup" and sum(map(int.bit_count, bits.data)) <= len(bits.data)


def _span(node: Node) -> int:
    return node.high - node.low + 1


def _has_gaps(node: Node) -> bool:
    """Such as 100 × i: a table is smaller if it is indexed by the operands."""
    if node.op not in (*ir.ARITHMETIC, "lookup") or any(arg.real for arg in node.args):
        return False
    return node.real or math.prod(map(_span, node.args)) < _span(node)


class Bitsets:
    """Word `chunk` holds the values from 32 × chunk on."""

    def __init__(self, layout: Layout, each: Node, chunk: Node) -> None:
        self.layout, self.each, self.chunk = layout, each, chunk
        self.chunks = -(-each.size // WORD)
        self._done: dict[Node, Node | None] = {}
        self._within: list[Node] = []  # the variables of the quantifiers around the node at hand

    def in_range(self) -> Node:
        return ir.lookup([FULL] * (self.chunks - 1) + [FULL >> -self.each.size % WORD], self.chunk)

    def of(self, condition: Node) -> Node | None:
        """None if it has to be tested one value at a time."""
        if condition not in self._done:
            self._done[condition] = self._translate(condition)
        return self._done[condition]

    def _translate(self, node: Node) -> Node | None:
        if self.each not in node.free:
            return self._spread(node)
        if node.op == "any":
            self._within.append(node.args[0])
            body = self.of(node.args[1])
            self._within.pop()
            return body and word("union", node.args[0], body)
        if node.op in ("not", "and"):
            parts = list(filter(None, map(self.of, node.args)))
            return word("~" if node.op == "not" else "&", *parts) if len(parts) == len(node.args) else None
        if node.op == "read":
            first = self.side_by_side(node.data, node.args[0])
            return first and word("bits", first)
        tabulated = self._tabulated(node)
        if tabulated is None:
            return None
        outer, table = tabulated
        flags = np.zeros((len(table), self.chunks * WORD), np.uint8)
        flags[:, : self.each.size] = table
        words = np.packbits(flags, axis=1, bitorder="little").view("<u4")
        if self.chunk.is_constant:
            return ir.lookup(words[:, self.chunk.data].tolist(), outer)
        if not outer.free.isdisjoint(self._within):  # the inner loop should run along the table
            return ir.lookup(words.T.ravel().tolist(), ir.flat_index([self.chunk, outer], words.T.shape))
        return ir.lookup(words.ravel().tolist(), ir.flat_index([outer, self.chunk], words.shape))

    def _spread(self, node: Node) -> Node:
        """Within a quantifier, the words are listed once, and not computed again for each chunk."""
        inner, spread = [each for each in self._within if each in node.free], word("spread", node)
        if self.chunks == 1 or len(inner) != 1 or inner[0].size > _MOST_LISTED:
            return spread
        return word("recalled", word("listed", inner[0], spread), inner[0])

    def side_by_side(self, fluents: tuple[int, ...], index: Node) -> Node | None:
        """The position of the chunk's first `fluents[index]`, if the others are the bits that follow it."""
        tabulated = self._tabulated(index) if self.each in index.free else None
        if tabulated is None:
            return None
        outer, indices = tabulated
        positions = np.array([self.layout.positions[fluent] for fluent in fluents])[indices]
        if (np.diff(positions) != 1).any():
            return None
        return ir.add(ir.lookup(positions[:, 0].tolist(), outer), ir.multiply(self.chunk, ir.constant(WORD)))

    def _tabulated(self, root: Node) -> tuple[Node, Any] | None:
        """One index for the inputs other than the variable, and the (index, variable) table of values."""
        inner = dict.fromkeys(ir.bottom_up([root], lambda node: self.each not in node.free and not _has_gaps(node)))
        given = dict.fromkeys(arg for node in inner for arg in node.args if arg not in inner)
        inputs = [node for node in given if not node.is_constant]
        sizes = list(map(_span, inputs))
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
