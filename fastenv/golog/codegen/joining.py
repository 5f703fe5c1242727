"""Nested loops as one. A word then holds 32 cells of a grid, and not just one short row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fastenv.golog.codegen.bitsets import Bitsets
from fastenv.golog.codegen.layout import WORD, Layout
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.domain import Rewrite
from fastenv.golog.ir.expressions import FALSE, Node

MOST_UNROLLED_CHUNKS = 8
_JOINED_VARIABLES = 5_000  # added to the innermost variable's number


class Joined(NamedTuple):
    variable: Node
    rewrite: Rewrite


def joined(layout: Layout, variables: Sequence[Node], roots: Sequence[Node]) -> Joined | None:
    """One variable that counts through these, the last fastest, and a function that puts `roots` in terms of it.

    None unless the first root, a condition, then becomes a few words with no loop.
    """
    count = math.prod(variable.size for variable in variables)
    if len(variables) < 2 or count > MOST_UNROLLED_CHUNKS * WORD:
        return None
    if any(node.op in ir.LOOPS for node in ir.bottom_up(roots)):  # it could bind one of the variables anew
        return None
    each = ir.variable(variables[-1].data + _JOINED_VARIABLES, count)
    rewrite = ir.as_digits_of(each, variables)
    return Joined(each, rewrite) if Bitsets(layout, each, FALSE).of(rewrite(roots[0])) else None


def bit_by_bit(term: Node) -> list[Node]:
    """The term's conjuncts, if it says that a short row of bits is all set or all clear. Rows can then share a test."""
    if term.op != "not" or term.args[0].op != "any":
        return [term]
    each, body = term.args[0].args
    read = body.args[0] if body.op == "not" else body
    if read.op != "read" or read.args[0] is not each or each.size >= WORD:
        return [term]
    bits = [ir.read(read.data, ir.constant(value), read.size) for value in range(each.size)]
    return [ir.not_(bit) for bit in bits] if body is read else bits
