"""Expressions over the state and finite variables, as a graph in which equal expressions are one node.

Every operation is total, so a node may be computed anywhere that its variables are known. A condition is
an integer node that is 0 or 1. The constructors fold what they can.
"""

import functools
import math
import operator
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fastenv.golog.errors import TooLarge

LARGEST = 2**53  # up to here, integers and floats agree


class Node:
    """`low` and `high` bound an integer node. `free` holds its variables, and `digest` orders nodes repeatably."""

    __slots__ = ("__weakref__", "args", "data", "digest", "free", "high", "low", "op", "real")
    op: str
    args: tuple["Node", ...]
    data: Any
    low: int
    high: int
    real: bool
    free: frozenset["Node"]
    digest: int

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_condition(self) -> bool:
        return not self.real and self.low >= 0 and self.high <= 1

    @property
    def size(self) -> int:
        """How many entries a table needs for this node to index it."""
        return self.high + 1


_nodes: "weakref.WeakValueDictionary[Any, Node]" = weakref.WeakValueDictionary()


def make(op: str, args: Sequence[Node], data: Any = (), bounds: tuple[int, int] | None = None) -> Node:
    """A node as given, with no folding. Without bounds it is real."""
    if bounds is not None:
        if max(-bounds[0], bounds[1]) > LARGEST:
            bits = max(-bounds[0], bounds[1]).bit_length()
            raise TooLarge(f"an integer may reach about 2^{bits}, and the limit is 2^53", advice="Use smaller numbers.")
        if bounds[0] == bounds[1] and op not in ("constant", "variable"):
            return constant(bounds[0])
    key = op, tuple(args), data, bounds
    node = _nodes.get(key)
    if node is None:
        node = Node()
        node.op, node.args, node.data, node.real = op, key[1], data, bounds is None
        node.low, node.high = bounds or (0, 0)
        node.free = frozenset([node]) if op == "variable" else frozenset().union(*(arg.free for arg in args))
        node.free -= {args[0]} if op in LOOPS else set()
        node.digest = hash((zlib.crc32(op.encode()), data, *(arg.digest for arg in args)))
        node = _nodes.setdefault(key, node)
    return node


LOOPS = ("any", "total", "union", "listed")  # (variable, body): or, sum, bitwise or and array over its values


def constant(value: float) -> Node:
    if isinstance(value, float):
        return make("constant", (), value + 0.0)
    return make("constant", (), int(value), (int(value), int(value)))


FALSE, TRUE = constant(0), constant(1)


def variable(number: int, size: int) -> Node:
    """One of 0 to `size` − 1. A loop's variable has a higher number than any variable around the loop."""
    return make("variable", (), number, (0, size - 1))


def read(fluents: tuple[int, ...], index: Node, size: int) -> Node:
    """The code of the value of `fluents[index]`, which is below `size`."""
    if index.is_constant:
        fluents, index = (fluents[index.data],), FALSE
    return make("read", (index,), fluents, (0, size - 1))


def lookup(table: Sequence[float], index: Node) -> Node:
    """`table[index]`. The entries are all integers or all floats."""
    if index.is_constant:
        return constant(table[index.data])
    if index.op == "lookup":
        return lookup([table[entry] for entry in index.data], index.args[0])
    entries = (table[index.low],) * index.low + tuple(table[index.low : index.size])
    low, high = min(entries), max(entries)
    if isinstance(low, float):
        return constant(low) if low == high else make("lookup", (index,), entries)
    if index.is_condition and (low, high) == (0, 1):
        return index if entries[1] else not_(index)
    if entries[index.low :] == tuple(range(index.low, index.size)):
        return index
    return make("lookup", (index,), tuple(map(int, entries)), (int(low), int(high)))


def flat_index(axes: Sequence[Node], sizes: Sequence[int] | None = None) -> Node:
    index = FALSE
    for axis, size in zip(axes, sizes or [axis.size for axis in axes], strict=True):
        index = add(multiply(index, constant(size)), axis)
    return index


ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_DIVISIONS = ("/", "//", "%")


def arithmetic(op: str, left: Node, right: Node) -> Node:
    """As in Python, except that dividing by zero divides by one."""
    if op in _DIVISIONS and (right.real or right.low <= 0 <= right.high):
        right = select(compare("==", right, FALSE), TRUE, right)
    if left.is_constant and right.is_constant:
        return constant(ARITHMETIC[op](left.data, right.data))
    if left.real or right.real or op == "/":
        return _as_one_table(ARITHMETIC[op], left, right) or make(op, (left, right))
    if right is (FALSE if op in ("+", "-") else TRUE) and op != "%":
        return left
    if (op, left) in (("+", FALSE), ("*", TRUE)):
        return right
    if op == "%":
        return make(op, (left, right), (), (min(0, right.low + 1), max(0, right.high - 1)))
    if op == "//" and right.low <= 0:
        most = max(abs(left.low), abs(left.high))
        return make(op, (left, right), (), (-most, most))
    corners = [ARITHMETIC[op](a, b) for a in (left.low, left.high) for b in (right.low, right.high)]
    return make(op, (left, right), (), (min(corners), max(corners)))


def _as_one_table(function: Callable[[Any, Any], Any], *operands: Node) -> Node | None:
    """If each operand is a constant, or a look-up by the same index."""
    tables = [operand for operand in operands if not operand.is_constant]
    if any(table.op != "lookup" or table.args != tables[0].args for table in tables):
        return None
    columns = ((each.data,) * len(tables[0].data) if each.is_constant else each.data for each in operands)
    entries = list(map(function, *columns))
    return lookup(entries, tables[0].args[0]) if all(map(math.isfinite, entries)) else None


add = functools.partial(arithmetic, "+")
subtract = functools.partial(arithmetic, "-")
multiply = functools.partial(arithmetic, "*")

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def compare(op: str, left: Node, right: Node) -> Node:
    if op == "!=":
        return not_(compare("==", left, right))
    if op in (">", ">="):
        return compare(op.replace(">", "<"), right, left)
    test = COMPARISONS[op]
    if left.is_constant and right.is_constant:
        return constant(test(left.data, right.data))
    if not (left.real or right.real):
        if left is right or left.high < right.low or right.high < left.low:
            return constant(test(left.low, right.low))
        if op != "==" and test(left.low, right.high) == test(left.high, right.low):
            return constant(test(left.low, right.high))
        # As tables, the tests of one small value can be merged with each other.
        if right.is_constant and left.low >= 0 and left.high < 64:
            return lookup([int(test(value, right.data)) for value in range(left.size)], left)
        if left.is_constant and right.low >= 0 and right.high < 64:
            return lookup([int(test(left.data, value)) for value in range(right.size)], right)
    elif table := _as_one_table(lambda *pair: int(test(*pair)), left, right):
        return table
    if op == "==" and left.digest > right.digest:
        left, right = right, left
    return make(op, (left, right), (), (0, 1))


def not_(condition: Node) -> Node:
    if condition.op == "not":
        return condition.args[0]
    if condition.op in ("constant", "lookup"):
        return lookup((1, 0), condition)
    return make("not", (condition,), (), (0, 1))


def conjuncts(condition: Node) -> tuple[Node, ...]:
    return () if condition is TRUE else condition.args if condition.op == "and" else (condition,)


def all_of(conditions: Iterable[Node]) -> Node:
    terms: dict[Any, Node] = {}
    for condition in conditions:
        for term in conjuncts(condition):
            key = ("table", term.args[0]) if term.op == "lookup" else term
            if terms.get(key, term) is not term:
                term = lookup([a & b for a, b in zip(terms[key].data, term.data, strict=True)], term.args[0])
            if term is FALSE:
                return FALSE
            terms[key] = term
    kept = dict.fromkeys(terms.values())
    if any(term.op == "not" and all(part in kept for part in conjuncts(term.args[0])) for term in kept):
        return FALSE
    return make("and", tuple(kept), (), (0, 1)) if len(kept) > 1 else next(iter(kept), TRUE)


def any_of(conditions: Iterable[Node]) -> Node:
    return not_(all_of(map(not_, conditions)))


def and_(*conditions: Node) -> Node:
    return all_of(conditions)


def or_(*conditions: Node) -> Node:
    return any_of(conditions)


def select(condition: Node, chosen: Node, otherwise: Node) -> Node:
    if condition.is_constant or chosen is otherwise:
        return chosen if condition is TRUE else otherwise
    if condition.op == "not":
        condition, chosen, otherwise = condition.args[0], otherwise, chosen
    if chosen.is_condition and otherwise.is_condition:
        if TRUE in (chosen, otherwise):
            return or_(condition, otherwise) if chosen is TRUE else or_(not_(condition), chosen)
        return or_(and_(condition, chosen), and_(not_(condition), otherwise))
    bounds = min(chosen.low, otherwise.low), max(chosen.high, otherwise.high)
    return make("select", (condition, chosen, otherwise), (), None if chosen.real or otherwise.real else bounds)


def clamp(value: Node, size: int) -> Node:
    """An integer as an index: itself if it is from 0 to `size` − 1, and else the nearer end."""
    if value.low >= 0 and value.high < size:
        return value
    low, high = (min(max(bound, 0), size - 1) for bound in (value.low, value.high))
    return make("clamp", (value,), size, (low, high))


def truncated(value: Node, low: int, high: int) -> Node:
    """The whole part of a number that is known to be from `low` to `high`."""
    if value.is_constant:
        return constant(int(value.data))
    if value.real:
        return make("truncated", (value,), (low, high), (low, high))
    return add(clamp(subtract(value, constant(low)), high - low + 1), constant(low))


def exists(each: Node, body: Node) -> Node:
    if body is each or (body.op == "lookup" and body.args[0] is each):
        return TRUE  # a table that held nowhere would have folded to FALSE
    return make("any", (each, body), (), (0, 1)) if each in body.free else body


def total(each: Node, body: Node) -> Node:
    if each not in body.free and not body.real:
        return multiply(body, constant(each.size))
    return make("total", (each, body), (), None if body.real else (body.low * each.size, body.high * each.size))


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments."""
    if tuple(args) == node.args:
        return node
    if node.op in ARITHMETIC or node.op in COMPARISONS:
        return (arithmetic if node.op in ARITHMETIC else compare)(node.op, *args)
    constructors: dict[str, Callable[..., Node]] = {
        "read": lambda index: read(node.data, index, node.size),
        "lookup": lambda index: lookup(node.data, index),
        "clamp": lambda value: clamp(value, node.data),
        "truncated": lambda value: truncated(value, *node.data),
        "not": not_,
        "and": and_,
        "select": select,
        "any": exists,
        "total": total,
    }
    return constructors[node.op](*args)


def bottom_up(roots: Iterable[Node], skip: Callable[[Node], bool] = lambda _: False) -> Iterator[Node]:
    """Each node once, after its arguments. A chain may be thousands long, so this does not recurse."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen and not skip(node):
            seen.add(node)
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]


def rewriter(change: Callable[[Node], Node]) -> Callable[[Node], Node]:
    """A function that rebuilds an expression from its leaves, passing each node through `change`."""
    done: dict[Node, Node] = {}

    def rewrite(root: Node) -> Node:
        for node in bottom_up([root], done.__contains__):
            done[node] = change(rebuilt(node, [done[arg] for arg in node.args]))
        return done[root]

    return rewrite


def as_digits_of(whole: Node, variables: Sequence[Node]) -> Callable[[Node], Node]:
    """A `rewriter` that puts the variables in terms of one that counts through them all, the last fastest."""
    digits, stride = {}, whole.size
    for each in variables:
        stride //= each.size
        digits[each] = lookup([value // stride % each.size for value in range(whole.size)], whole)
    return rewriter(lambda node: digits.get(node, node))
