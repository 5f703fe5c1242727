"""Loops over collections whose items, and whose very length, may depend on the state."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastenv.golog.errors import TooLarge
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Trace
from fastenv.golog.python.objects import FluentsHandle, Opaque, Series, Stream, Unsupported, Visit, merge, plain

MOST_UNROLLED = 32  # any, all and sum over more members than this stay loops, if they can
MISSING = Opaque()


class Collections:
    def __init__(self, trace: Trace, fluent_names: Sequence[Any]) -> None:
        self.trace, self.fluent_names = trace, fluent_names

    def new(self, kind: type, items: list[tuple[Node, Any]]) -> Any:
        if kind is tuple and not any(there is not TRUE or _is_unknown(item) for there, item in items):
            return tuple(item for _, item in items)
        return Series(kind, items, None if kind is tuple else tuple(self.trace.path))

    def truth(self, value: Any) -> Node:
        if isinstance(value, Series):
            return ir.any_of(present for present, _ in value.items)
        value = plain(value)
        is_array = not isinstance(value, values.Number) and any(
            isinstance(each, np.ndarray) for each in values.possible(value)
        )
        return values.truth(self.trace.apply(bool, value) if is_array else value)

    def each(self, iterable: Any, visit: Visit) -> bool:
        """Visit the items in order, each on the path where it is present. Returns whether `visit` stopped the loop."""
        if isinstance(iterable, Stream):
            if iterable.used:
                raise Unsupported("an iterator is used twice")
            iterable.used = True
            return bool(iterable.each(visit))
        for present, item in self._items(iterable):
            stopped = self.trace.under(present, functools.partial(visit, present, item))
            if present is TRUE and (not stopped or stopped[0]):
                return True
        return False

    def _items(self, iterable: Any) -> Iterator[tuple[Node, Any]]:
        if isinstance(iterable, Series) and iterable.kind is not set:
            return iter(iterable.items)
        if isinstance(iterable, Iterator):
            raise Unsupported("an iterator from outside the callback is used up")
        listed = self.trace.apply(list, self.fluent_names if isinstance(iterable, FluentsHandle) else plain(iterable))
        if not values.is_symbolic(listed):
            return ((TRUE, item) for item in listed)
        longest = max(map(len, values.possible(listed)))
        found = (values.apply(operator.itemgetter(index), [listed]) for index in range(longest))
        return ((ir.not_(absent), item) for item, absent, _ in found)

    def collect(self, kind: type, iterable: Any) -> Any:
        items: list[tuple[Node, Any]] = []
        self.each(iterable, lambda present, item: items.append((present, item)))
        return self.new(kind, items)

    def definite(self, iterable: Any) -> list[Any] | None:
        """The items, if all are sure to be there."""
        series = self.collect(list, iterable)
        return [item for _, item in series.items] if series.is_definite else None

    def add(self, series: Series, items: Sequence[tuple[Node, Any]]) -> None:
        made, path = series.path, self.trace.path
        if made is None or (self.trace.loops and not (made and made[0] in path)):
            raise Unsupported("a list is changed that may be one of several")
        shared = len(made) if tuple(path[: len(made)]) == made else 0
        # A guard that is a function may have tightened since, by a `return` or a `break`.
        tightened = (guard() for guard in path[:shared] if not isinstance(guard, Node))
        reached = ir.and_(self.trace.reached(shared), *tightened)
        series.items += [(ir.and_(reached, present), item) for present, item in items]

    def equal(self, left: Any, right: Any) -> Node:
        for series, other in ((left, right), (right, left)):
            if isinstance(series, Series) and series.is_definite:
                same_kind = (
                    other.kind is series.kind and other.is_definite
                    if isinstance(other, Series)
                    else type(other) is series.kind
                )
                if same_kind:
                    first, second = self.definite(series) or [], self.definite(other) or []
                    return ir.all_of(map(self.equal, first, second)) if len(first) == len(second) else FALSE
        return self.truth(self.trace.compare("==", plain(left), plain(right)))

    def contains(self, container: Any, item: Any) -> Node:
        if isinstance(container, Stream):
            return self.any_(container, functools.partial(self.equal, item))
        if isinstance(container, Series):
            return ir.any_of(ir.and_(present, self.equal(item, member)) for present, member in container.items)
        container = self.fluent_names if isinstance(container, FluentsHandle) else plain(container)
        return values.truth(self.trace.apply(operator.contains, container, plain(item)))

    def any_(self, iterable: Any, holds: Callable[[Any], Node]) -> Node:
        looped = self._as_loop(iterable, lambda present, item: ir.and_(present, holds(item)))
        if looped is not None:
            return ir.exists(*looped)
        terms: list[Node] = []

        def visit(present: Node, item: Any) -> bool:
            terms.append(ir.and_(present, holds(item)))
            return terms[-1] is TRUE

        with self.trace.only_if(lambda: ir.not_(ir.any_of(terms))):
            self.each(iterable, visit)
        return ir.any_of(terms)

    def sum_(self, iterable: Any, start: Any = 0) -> Any:
        def whole_term(present: Node, item: Any) -> Node:
            term = values.as_number(plain(item))
            if term is None or term.real:
                raise Unsupported("only whole numbers are summed in a loop")
            return ir.select(present, term, FALSE)

        looped = self._as_loop(iterable, whole_term)
        if looped is not None:
            return self.trace.arithmetic("+", plain(start), values.number(ir.total(*looped)))
        total = plain(start)

        def visit(present: Node, item: Any) -> None:
            nonlocal total
            total = values.merge(present, self.trace.arithmetic("+", total, plain(item)), total)

        self.each(iterable, visit)
        return total

    def length(self, value: Any) -> Any:
        if isinstance(value, Series) and value.kind is not set:
            return values.number(functools.reduce(ir.add, (present for present, _ in value.items), FALSE))
        return self.trace.apply(len, self.fluent_names if isinstance(value, FluentsHandle) else plain(value))

    def extreme(self, beats: str, iterable: Any, key: Callable[[Any], Any], default: Any) -> Any:
        """`min` for "<" and `max` for ">": the first of the best."""
        best, best_key, found = MISSING, MISSING, FALSE

        def visit(present: Node, item: Any) -> None:
            nonlocal best, best_key, found
            own = plain(key(item))
            if best is MISSING:
                best, best_key = item, own
            else:
                better = self.trace.under(found, lambda: self.truth(self.trace.compare(beats, own, best_key)))
                taken = ir.and_(present, ir.or_(ir.not_(found), *better))
                best, best_key = merge(taken, item, best), values.merge(taken, own, best_key)
            found = ir.or_(found, present)

        self.each(iterable, visit)
        return self._or_default(found, best, default, "ValueError: min() or max() of nothing")

    def first(self, iterable: Any, default: Any) -> Any:
        items: list[tuple[Node, Any]] = []

        def visit(present: Node, item: Any) -> bool:
            items.append((present, item))
            return present is TRUE

        with self.trace.only_if(lambda: ir.not_(ir.any_of(present for present, _ in items))):
            self.each(iterable, visit)
        value = items[-1][1] if items else MISSING
        for present, item in reversed(items[:-1]):
            value = merge(present, item, value)
        return self._or_default(ir.any_of(present for present, _ in items), value, default, "StopIteration")

    def _or_default(self, found: Node, value: Any, default: Any, problem: str) -> Any:
        if default is not MISSING:
            return merge(found, value, default)
        self.trace.fault(ir.not_(found), problem)
        return value

    def _as_loop(self, iterable: Any, term: Callable[[Node, Any], Node]) -> tuple[Node, Node] | None:
        """A variable and the term for it, if the iterable is a long comprehension that neither fails nor writes."""
        if not isinstance(iterable, Stream) or iterable.instance is None or iterable.used:
            return None
        if not isinstance(iterable.source, list | tuple | range) or len(iterable.source) <= MOST_UNROLLED:
            return None
        terms: list[Node] = []
        instance = iterable.instance
        try:
            each, _, body = self.trace.over(
                iterable.source, lambda member: instance(member, lambda *item: terms.append(term(*item)))
            )
        except (Unsupported, TooLarge):
            return None
        if body.faults or len(terms) > 1:
            return None
        iterable.used = True
        return each, terms[0] if terms else FALSE


def _is_unknown(value: Any) -> bool:
    return isinstance(value, Opaque) or values.is_symbolic(value)
