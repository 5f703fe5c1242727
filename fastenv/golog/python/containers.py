"""Reading collections whose items, and whose very length, may depend on the state."""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Trace
from fastenv.golog.python.objects import (
    FLUENTS,
    MISSING,
    STATE,
    Closure,
    FluentHandle,
    Item,
    OneOf,
    Opaque,
    Series,
    Stream,
    Unsupported,
    View,
    Visit,
    certain,
    exported,
    first_of,
    is_known,
    kind_of,
    merge,
    merge_items,
    options_of,
    pair,
    parts,
    plain,
)

SETS = {set, frozenset}
_MOST_ORDERED = 8  # items of a set that is put in Python's own order even where no order is needed


class Containers:
    def __init__(self, trace: Trace, fluent_numbers: dict[Any, int]) -> None:
        self.trace, self.fluent_numbers = trace, fluent_numbers

    def cases(self, value: Any, function: Callable[[Any], Any]) -> Any:
        """The function's result for whichever object the value is."""
        if not isinstance(value, OneOf):
            return function(value)
        under = self.trace.under
        return first_of(
            [(on, got) for on, each in value.options for got in under(on, functools.partial(function, each))]
        )

    def holds_in_cases(self, value: OneOf, test: Callable[[Any], Node]) -> Node:
        return values.truth(self.cases(value, lambda option: values.boolean(test(option))))

    def new(self, kind: type, items: Iterable[Item]) -> Any:
        """For a dictionary, the items are pairs."""
        items = [item for item in items if item[0] is not FALSE]
        if kind is tuple:
            series = Series(tuple, items)
            return tuple(parts(series)) if series.is_constant else series
        listed = items if kind is list else self.including(kind, [], items)
        return Series(kind, listed, frozenset(ir.conjuncts(self.trace.reached())), self.trace.loops)

    def fresh(self, result: Any) -> Any:
        """A new collection from real code, in the form that the callback can go on to change."""
        kind = kind_of(result)
        if kind is list or (kind in (set, dict) and is_known(result)):
            return self.new(kind, self.pairs(result) if kind is dict else self.items(result))
        return result

    def including(self, kind: type, items: Sequence[Item], more: Iterable[Item]) -> list[Item]:
        """The items of a set or a dictionary after adding more."""
        items = list(items)
        for present, item in more:
            key = parts(item)[0] if kind is dict else item
            self.trace.under(present, functools.partial(self.require_hashable, key))
            hits = [
                ir.and_(present, hit) if hit is not FALSE else hit for hit in self.matches(Series(kind, items), key)
            ]
            for slot, hit in enumerate(hits if kind is dict else ()):
                if hit is not FALSE:
                    there, (own_key, old) = items[slot][0], parts(items[slot][1])
                    items[slot] = there, pair(own_key, merge(hit, parts(item)[1], old))
            if (added := ir.and_(present, ir.not_(ir.any_of(hit for hit in hits if hit is not FALSE)))) is not FALSE:
                items.append((added, item))
        return items

    def require_hashable(self, key: Any) -> None:
        if isinstance(key, OneOf):
            self.cases(key, self.require_hashable)
        elif isinstance(key, Series) and key.kind is tuple:
            self.each(key, lambda _, part: self.require_hashable(part))
        elif not isinstance(key, values.Number):
            self.trace.apply(hash, key.kind() if isinstance(key, Series) else plain(key))

    def truth(self, value: Any) -> Node:
        if isinstance(value, OneOf):
            return self.holds_in_cases(value, self.truth)
        if isinstance(value, Series | View):
            return ir.any_of(present for present, _ in (value.of if isinstance(value, View) else value).items)
        if isinstance(value, FluentHandle):
            return ir.lookup([int(self.trace.fluents[each].observed > 0) for each in value.fluents], value.position)
        if isinstance(value, Closure | Stream) or value is FLUENTS:
            return TRUE
        simple = not isinstance(value, Opaque) and (isinstance(value, values.Number) or kind_of(value) is bool)
        return values.truth(value if simple else self.trace.apply(bool, plain(value)))

    def each(self, iterable: Any, visit: Visit, ordered: bool = True) -> bool:
        """Visit the items, each on the path where it is present. Returns whether `visit` stopped the loop."""
        if isinstance(iterable, Stream):
            if iterable.used:
                raise Unsupported("an iterator is used twice")
            iterable.used = True
            return bool(iterable.each(visit, ordered))
        return self.visit_all(self._walk(iterable, ordered), visit)

    def visit_all(self, items: Iterable[Item], visit: Visit) -> bool:
        for present, item in items:
            stopped = self.trace.under(present, functools.partial(visit, present, item))
            if present is TRUE and (not stopped or stopped[0]):
                return True
        return False

    def _walk(self, iterable: Any, ordered: bool) -> Iterable[Item]:
        if isinstance(iterable, View):
            return _live(iterable.of, iterable.name)
        if isinstance(iterable, Series) and iterable.kind is not set:
            return _live(iterable, "keys" if iterable.kind is dict else "items")
        if isinstance(iterable, OneOf):
            if any(isinstance(option, Stream) for _, option in iterable.options):
                raise Unsupported("which iterator is used depends on the state")
            listed = [
                (holds, items)
                for holds, option in iterable.options
                for items in self.trace.under(holds, functools.partial(self.items, option, ordered))
            ]
            return unchanged([iterable], first_of(listed, merge_items))
        if isinstance(iterable, Series) and not ordered and len(iterable.items) > _MOST_ORDERED:
            return unchanged([iterable], iterable.items)
        table = self.trace.apply(list, self.fluent_numbers if iterable is FLUENTS else plain(iterable))
        if not values.is_symbolic(table):
            return unchanged([iterable], certain(table))
        longest = max(map(len, values.possible(table)))
        found = [values.apply(operator.itemgetter(index), [table]) for index in range(longest)]
        return unchanged([iterable], [(ir.not_(absent), item) for item, absent, _ in found])

    def items(self, iterable: Any, ordered: bool = True) -> list[Item]:
        if isinstance(iterable, Series) and (iterable.kind in (list, tuple) or (iterable.kind is set and not ordered)):
            return iterable.items
        items: list[Item] = []
        self.each(iterable, lambda present, item: items.append((present, item)), ordered)
        return items

    def pairs(self, source: Any) -> list[Item]:
        """What `dict(source)` would take in."""
        if isinstance(source, OneOf) and kind_of(source) is dict:
            return first_of([(holds, self.pairs(option)) for holds, option in source.options], merge_items)
        if isinstance(source, Series) and source.kind is dict:
            return source.items
        if not isinstance(source, Opaque):
            source = self.trace.apply(lambda each: list(dict(each).items()), source)
        items: list[Item] = []
        self.each(source, lambda present, item: items.append((present, pair(*self.unpacked(item, 2)))))
        return items

    def unpacked(self, value: Any, count: int) -> list[Any]:
        items = self.items(value)
        wrong = ir.compare("!=", counts(items)[-1], ir.constant(count))
        self.trace.fault(wrong, f"ValueError: there are not {count} values to unpack")
        return [item for _, item in (items if len(items) == count else packed(items)[:count])]

    def length(self, value: Any) -> Any:
        if isinstance(value, OneOf):
            return self.cases(value, self.length)
        if isinstance(value, Series | View):
            return values.number(counts((value.of if isinstance(value, View) else value).items)[-1])
        return self.trace.apply(len, self.fluent_numbers if value is FLUENTS else plain(value))

    def equal(self, left: Any, right: Any) -> Node:
        if is_known(left) and is_known(right) and type(left) in (str, int) and type(right) in (str, int):
            return ir.constant(left == right)
        for first, second in ((left, right), (right, left)):
            if isinstance(first, OneOf):
                return self.holds_in_cases(first, functools.partial(self.equal, second))
            if isinstance(first, Series) and second is None:
                return FALSE
        if isinstance(left, Series) or isinstance(right, Series):
            kinds = {kind_of(left), kind_of(right)}
            if kinds <= SETS:
                return ir.and_(self.subset(left, right), self.subset(right, left))
            if kinds in ({list}, {tuple}):
                firsts, seconds = self.items(left), self.items(right)
                same = [ir.compare("==", counts(firsts)[-1], counts(seconds)[-1])]
                both = zip(packed(firsts, len(seconds)), packed(seconds, len(firsts)), strict=False)
                for (present, first), (_, second) in both if same[0] is not FALSE else ():
                    same.append(ir.or_(ir.not_(present), self.equal(first, second)))
                return ir.all_of(same)
        return self.truth(self.trace.compare("==", plain(left), plain(right)))

    def subset(self, small: Any, large: Any) -> Node:
        outside = (ir.and_(there, ir.not_(self.contains(large, item))) for there, item in self.items(small, False))
        return ir.not_(ir.any_of(outside))

    def matches(self, series: Series, wanted: Any) -> list[Node]:
        """For each item, whether it is present and it, or its key, equals what is wanted."""
        hits = []
        for present, item in series.items:
            member = parts(item)[0] if series.kind is dict else item
            if series.kind in (set, dict) and is_known(member) and is_known(wanted):
                hits.append(present if member == wanted else FALSE)
            else:
                hits.append(ir.and_(present, self.equal(wanted, member)))
        return hits

    def contains(self, container: Any, item: Any) -> Node:
        if isinstance(container, OneOf):
            return self.holds_in_cases(container, lambda option: self.contains(option, item))
        if isinstance(container, View):
            container = container.of if container.name == "keys" else Series(list, self.items(container))
        if isinstance(container, Series) and not container.is_constant:
            if container.kind in (set, dict):
                self.require_hashable(item)
            return ir.any_of(self.matches(container, item))
        container = self.fluent_numbers if container is FLUENTS else plain(container)
        return values.truth(self.trace.apply(operator.contains, container, plain(item)))

    def fluent(self, name: Any) -> FluentHandle:
        number = values.as_choice(self.trace.apply(self.fluent_numbers.__getitem__, plain(name))).on_one_axis()
        return FluentHandle(tuple(number.entries), number.index)

    def item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, OneOf):
            return self.cases(owner, lambda option: self.item(option, index))
        if owner is FLUENTS:
            return self.fluent(index)
        if kind_of(index) is slice and kind_of(owner) in (list, tuple):
            return self._slice(owner, index)
        if not isinstance(owner, Series) or owner.kind is set or owner.is_constant:
            return self._looked_up(plain(owner), plain(index))
        if owner.kind is dict:
            return self.value_for(owner, index, MISSING)
        return picked(self.slots(owner, index), parts(owner))

    def _looked_up(self, owner: Any, index: Any) -> Any:
        tables = [] if isinstance(owner, values.Number) else values.possible(owner)
        for table in tables:
            if isinstance(table, defaultdict) and not all(key in table for key in values.possible(index)):
                raise Unsupported("reading a defaultdict may add a key to it")
        return self.trace.apply(operator.getitem, owner, index)

    def value_for(self, table: Series, key: Any, default: Any) -> Any:
        self.require_hashable(key)
        hits = self.matches(table, key)
        held = [parts(item)[1] for item in parts(table)]
        if default is not MISSING:
            return picked([*hits, ir.not_(ir.any_of(hits))], [*held, default])
        self.trace.fault(ir.not_(ir.any_of(hits)), "KeyError: the dictionary has no such key")
        return picked(hits, held)

    def slots(self, series: Series, index: Any) -> list[Node]:
        """For each item of a list or a tuple, whether it is the one at the index."""
        index = plain(index)
        whole = index if kind_of(index) is int else self.trace.apply(operator.index, index)
        position = values.as_number(whole) or FALSE
        *before, length = counts(series.items)
        if position.high < 0:
            position, before = ir.subtract(ir.constant(-1), position), counts(series.items[::-1])[-2::-1]
        else:
            position = ir.select(ir.compare("<", position, FALSE), ir.add(position, length), position)
        outside = ir.or_(ir.compare("<", position, FALSE), ir.compare(">=", position, length))
        self.trace.fault(outside if before else TRUE, "IndexError: the index is out of range")
        ranked = zip(series.items, before, strict=True)
        return [ir.and_(present, ir.compare("==", rank, position)) for (present, _), rank in ranked]

    def _slice(self, owner: Any, bounds: Any) -> Any:
        if not isinstance(owner, Series) or owner.is_constant:
            return self.fresh(self.trace.apply(operator.getitem, plain(owner), bounds))
        *before, length = counts(owner.items)
        chosen = self.trace.apply(lambda count, each: range(count)[each], values.number(length), bounds)
        if isinstance(chosen, range) and owner.is_definite:
            return self.new(owner.kind, [owner.items[index] for index in chosen])
        backwards = {each.step < 0 for each in values.possible(chosen)}
        if len(backwards) > 1:
            return self.fresh(self.trace.apply(operator.getitem, exported(owner), bounds))
        items = [
            (ir.and_(present, self.contains(chosen, values.number(rank))), item)
            for (present, item), rank in zip(owner.items, before, strict=True)
        ]
        return self.new(owner.kind, items[::-1] if backwards.pop() else items)

    def is_same(self, left: Any, right: Any) -> Node:
        for first, second in ((left, right), (right, left)):
            if isinstance(first, OneOf):
                return self.holds_in_cases(first, functools.partial(self.is_same, second))
        for first, second in ((left, right), (right, left)):
            never_a_flag = isinstance(second, Opaque) or bool not in values.types_of(second)
            if isinstance(first, bool) and never_a_flag:
                return FALSE
            if first is None and isinstance(second, Opaque | values.Number):
                return FALSE
        if any(isinstance(each, Opaque) for each in (left, right)):
            if left is right or all(each is STATE or kind_of(each) in (list, set, dict) for each in (left, right)):
                return ir.constant(left is right)
            raise Unsupported("`is` compares objects that exist only at run time")
        return values.truth(self.trace.apply(operator.is_, left, right))


def counts(items: Sequence[Item]) -> list[Node]:
    """How many items are present before each one, and then in all."""
    return list(itertools.accumulate((present for present, _ in items), ir.add, initial=FALSE))


def picked(hits: Sequence[Node], members: Sequence[Any]) -> Any:
    return first_of([(hit, member) for hit, member in zip(hits, members, strict=True) if hit is not FALSE])


def packed(items: Sequence[Item], most: float = math.inf, ranks: Sequence[Node] | None = None) -> list[Item]:
    """The same sequence with no gaps: item i is the one at index i. `ranks` puts the items in another order."""
    if ranks is None and all(present is TRUE for present, _ in items):
        return list(items[: int(min(len(items), most))])
    *before, length = counts(items)
    ranked = list(zip(items, before if ranks is None else ranks, strict=True))
    result = []
    for index in map(ir.constant, range(int(min(len(items), most)))):
        hits = [(ir.and_(present, ir.compare("==", rank, index)), item) for (present, item), rank in ranked]
        possible = [hit for hit in hits if hit[0] is not FALSE]
        result.append((ir.compare("<", index, length), first_of(possible or hits[:1])))
    return result


def unchanged(sources: Sequence[Any], items: Iterable[Item]) -> Iterable[Item]:
    """Items that were read from the sources in advance, which is right only while those stay as they are."""
    options = (option.of if isinstance(option, View) else option for each in sources for _, option in options_of(each))
    watched = [(option, option.items) for option in options if isinstance(option, Series)]

    def checked() -> Iterable[Item]:
        for item in itertools.chain(items, [None]):
            if any(series.items is not before for series, before in watched):
                raise Unsupported("a collection changes during a loop over it")
            if item is not None:
                yield item

    return checked() if watched else items


def _live(series: Series, part: str) -> Iterable[Item]:
    """As in Python, a loop sees changes to the items that it has yet to reach."""
    slot = 0
    while slot < len(series.items):
        before = series.items
        present, item = before[slot]
        yield present, item if part == "items" else parts(item)[part == "values"]
        slot += 1
        passed = slot if series.kind is list else None
        if series.items is not before and [each[0] for each in before[:passed]] != [
            each[0] for each in series.items[:passed]
        ]:
            raise Unsupported("a collection grows or shrinks during a loop over it")
