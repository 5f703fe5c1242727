"""`any`, `sum`, `min`, `next` and `sorted`, item by item, so that they need no table over a whole collection."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from fastenv.golog.errors import TooLarge
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.python.containers import Containers, packed
from fastenv.golog.python.objects import MISSING, Item, Stream, Unsupported, first_of, is_known, kind_of, merge, plain
from fastenv.golog.python.operators import binary, compare

MOST_UNROLLED = 32  # any, all and sum over more members than this stay loops, if they can
Key = Callable[[Any], Any] | None


def any_(containers: Containers, iterable: Any, holds: Callable[[Any], Node]) -> Node:
    looped = _as_loop(containers, iterable, lambda present, item: ir.and_(present, holds(item)))
    if looped is not None:
        return ir.exists(*looped)
    terms: list[Node] = []

    def visit(present: Node, item: Any) -> bool:
        terms.append(ir.and_(present, holds(item)))
        return terms[-1] is TRUE

    with containers.trace.only_if(lambda: ir.not_(ir.any_of(terms))):
        containers.each(iterable, visit, ordered=False)
    return ir.any_of(terms)


def sum_(containers: Containers, iterable: Any, start: Any = 0) -> Any:
    def whole_term(present: Node, item: Any) -> Node:
        term = values.as_number(plain(item))
        if term is None or not values.types_of(plain(item)) <= {int, bool}:
            raise Unsupported("only whole numbers are summed in a loop")
        return ir.select(present, term, FALSE)

    if kind_of(start) is str:
        containers.trace.fault(TRUE, "TypeError: sum() cannot sum strings")
    looped = _as_loop(containers, iterable, whole_term) if kind_of(start) is int else None
    if looped is not None:
        return containers.trace.arithmetic("+", start, values.number(ir.total(*looped)))
    return fold(containers, iterable, functools.partial(binary, containers, "+"), start, ordered=False)


def fold(containers: Containers, iterable: Any, add: Callable[[Any, Any], Any], total: Any, ordered: bool) -> Any:
    def visit(present: Node, item: Any) -> None:
        nonlocal total
        total = merge(present, add(total, item), total)

    containers.each(iterable, visit, ordered)
    return total


def extreme(containers: Containers, beats: str, iterable: Any, key: Key, default: Any) -> Any:
    """`min` for "<" and `max` for ">": the first of the best."""
    best, best_key, found = MISSING, MISSING, FALSE

    def visit(present: Node, item: Any) -> None:
        nonlocal best, best_key, found
        own = key(item) if key else item
        if best is MISSING:
            best, best_key = item, own
        else:
            better = containers.trace.under(found, lambda: containers.truth(compare(containers, beats, own, best_key)))
            taken = ir.and_(present, ir.or_(ir.not_(found), *better))
            best = merge(taken, item, best)
            best_key = merge(taken, own, best_key) if key else best
        found = ir.or_(found, present)

    containers.each(iterable, visit, ordered=key is not None)
    return _or_default(containers, found, best, default, "ValueError: min() or max() of nothing")


def first(containers: Containers, iterable: Any, default: Any) -> Any:
    items: list[Item] = []

    def visit(present: Node, item: Any) -> bool:
        items.append((present, item))
        return present is TRUE

    def found() -> Node:
        return ir.any_of(present for present, _ in items)

    with containers.trace.only_if(lambda: ir.not_(found())):
        containers.each(iterable, visit)
    return _or_default(containers, found(), first_of(items) if items else MISSING, default, "StopIteration")


def sorted_items(containers: Containers, iterable: Any, key: Key, reverse: Any) -> list[Item]:
    trace, items, keys = containers.trace, [], []
    for present, item in containers.items(iterable, ordered=key is not None):
        for own in trace.under(present, functools.partial(key, item)) if key else [item]:
            items.append((present, item))
            keys.append(own)
    if not is_known(reverse):
        raise Unsupported("the direction of a sort depends on the state")
    if all(map(is_known, keys)):
        order, _, error = values.apply(lambda: sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), [])
        if error is None:
            return [items[index] for index in order]
    ranks = [FALSE] * len(items)
    for early, late in itertools.combinations(range(len(items)), 2):
        both = ir.and_(items[early][0], items[late][0])
        test = functools.partial(compare, containers, ">" if reverse else "<", keys[late], keys[early])
        overtakes = ir.any_of(map(containers.truth, trace.under(both, test)))
        ranks[early] = ir.add(ranks[early], ir.and_(both, overtakes))
        ranks[late] = ir.add(ranks[late], ir.and_(both, ir.not_(overtakes)))
    return packed(items, ranks=ranks)


def index_of(containers: Containers, items: list[Item], hits: list[Node]) -> Any:
    containers.trace.fault(ir.not_(ir.any_of(hits)), "ValueError: the value is not in the list")
    before = itertools.accumulate(map(operator.itemgetter(0), items), ir.add, initial=FALSE)
    return first_of([(hit, values.number(rank)) for hit, rank in zip(hits, before, strict=False) if hit is not FALSE])


def _or_default(containers: Containers, found: Node, value: Any, default: Any, problem: str) -> Any:
    if default is not MISSING:
        return merge(found, value, default)
    containers.trace.fault(ir.not_(found), problem)
    return value


def _as_loop(containers: Containers, iterable: Any, term: Callable[[Node, Any], Node]) -> tuple[Node, Node] | None:
    """A variable and the term for it, if the iterable is a long comprehension that neither fails nor writes."""
    if not isinstance(iterable, Stream) or iterable.instance is None or iterable.used:
        return None
    if type(iterable.source) not in (list, tuple, range) or len(iterable.source) <= MOST_UNROLLED:
        return None
    terms: list[Node] = []
    instance = iterable.instance
    try:
        each, _, body = containers.trace.over(
            iterable.source, lambda member: instance(member, lambda *item: terms.append(term(*item)))
        )
    except (Unsupported, TooLarge):
        return None
    if body.faults or len(terms) > 1:
        return None
    iterable.used = True
    return each, terms[0] if terms else FALSE
