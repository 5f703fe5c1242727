"""Expressions as Python statements. Each is computed once, outside every loop that it does not depend on."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastenv.golog import limits
from fastenv.golog.codegen.bitsets import Bitsets, is_sparse, word
from fastenv.golog.codegen.joining import MOST_UNROLLED_CHUNKS, bit_by_bit, joined
from fastenv.golog.codegen.layout import WORD, Layout
from fastenv.golog.errors import within
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.expressions import Node

_BOOLEAN_OPS = ("not", "and", "any", *ir.COMPARISONS)
_MOST_UNFILTERED = 12  # values that it is quicker to go through than to pick out, with a branch that mispredicts
_MOST_OPERANDS = 32  # in one statement
_MOST_SINGLE_TESTS = 4  # in a conjunction
_FORMS = {
    "read": "field(state, {}, {})",
    "fields": "field(state, {}, {})",
    "bits": "bits_from(state, {})",
    "bit": "{} >> {} & 1",
    "recalled": "whole_field({}, {}, 32)",
    "~": "~{}",
    "truncated": "int({})",
}
_CHUNK_VARIABLES = 10_000  # added to a variable's number

Words = Callable[[Node, str], None]  # takes the number of a chunk of 32 values, and the name of their bits


def _is_rare(condition: Node) -> bool:
    return any(term.op == "==" for term in ir.conjuncts(condition))


def _has_loop(root: Node, within: Node) -> bool:
    return any(node.op in ir.LOOPS for node in ir.bottom_up([root], lambda node: within not in node.free))


class Tables:
    """The constants that generated code looks up, end to end. They are parameters, not code."""

    def __init__(self) -> None:
        self.integers: list[int] = []
        self.reals: list[float] = []
        self._offsets: dict[tuple[bool, tuple[float, ...]], int] = {}

    def offset(self, entries: tuple[float, ...], real: bool) -> int:
        if (real, entries) not in self._offsets:
            target: list[float] = self.reals if real else self.integers  # type: ignore[assignment]
            self._offsets[real, entries] = len(target)
            target += entries
        return self._offsets[real, entries]


@dataclasses.dataclass
class _Scope:
    binds: Node | None
    lazy: bool  # nothing that is first needed in here is computed before it
    lines: list[str] = dataclasses.field(default_factory=list)
    names: dict[Node, str] = dataclasses.field(default_factory=dict)


class Writer:
    """One function, with `state` and the tables `integers` and `reals` in scope."""

    def __init__(self, layout: Layout, tables: Tables) -> None:
        self.layout, self.tables = layout, tables
        self._scopes = [_Scope(None, True)]
        self._numbers = itertools.count()
        self._booleans: set[str] = set()
        self._operands_of: dict[Node, Sequence[Node]] = {}

    @property
    def lines(self) -> list[str]:
        return self._scopes[0].lines

    def line(self, text: str, remark: str = "") -> None:
        # `ascii` keeps a user's text on one line, where it is a comment and nothing else.
        self._scopes[-1].lines.append(f"{text}  # {ascii(remark[:80])[1:-1]}" if remark else text)

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def bind(self, variable: Node, text: str) -> None:
        """Define a parameter of the whole function."""
        if not variable.is_constant:
            self._scopes[-1].names[variable] = name = self.fresh("p")
            self.line(f"{name} = {text}")

    @contextlib.contextmanager
    def block(self, header: str, binds: Node | None = None, name: str = "", lazy: bool = False) -> Iterator[None]:
        if binds:
            loops = 1 + sum(scope.binds is not None for scope in self._scopes)
            within(loops, limits.LOOPS, "or more nested loops", advice="Use fewer parameters and nested quantifiers.")
        self._scopes.append(_Scope(binds, lazy, names={binds: name} if binds else {}))
        yield
        body = self._scopes.pop().lines or ["pass"]
        self._scopes[-1].lines += [header, *(f"    {line}" for line in body)]

    def condition(self, node: Node) -> str:
        name = str(bool(node.data)) if node.is_constant else self._name(node)
        return name if node.is_constant or name in self._booleans else f"({name} != 0)"

    def number(self, node: Node) -> str:
        name = self._name(node)
        return f"select({name}, 1, 0)" if name in self._booleans else name

    def each_combination(
        self,
        variables: Sequence[Node],
        condition: Node,
        found: Callable[[], None],
        words: Words | None = None,
        until: str = "",
        serial: str = "",
    ) -> None:
        """Write `found` for the values that satisfy the condition or, where possible, `words` for 32 of the last.

        Each conjunct is tested in the outermost loop that knows its variables. Once the flag named `until` is set,
        the loops may end. `serial` is a test of whether all else waits for the result, which makes branches dear.
        """
        outer, inner = variables[0], variables[1:]
        if not inner:
            self._each_where(outer, condition, found, words, until)
            return
        early = ir.all_of(term for term in ir.conjuncts(condition) if term.free.isdisjoint(inner))
        late = ir.all_of(term for term in ir.conjuncts(condition) if not term.free.isdisjoint(inner))
        deeper = functools.partial(self.each_combination, inner, late, found, words, until, serial)
        passed = self._unfiltered(outer, early, inner[0], late) if serial and len(inner) == 1 else None
        if passed:
            with self.block(f"if {serial}:"), self._each(outer):
                self._each_where(inner[0], ir.and_(passed, late), found, words, "")
        with self.block(f"if not {serial}:") if passed else contextlib.nullcontext():
            self._each_where(outer, early, deeper, None, until)

    def _unfiltered(self, outer: Node, early: Node, inner: Node, late: Node) -> Node | None:
        """`early` as a bit of a word, if a few cheap rounds with no branch can take the place of testing it."""
        if outer.size > _MOST_UNFILTERED or inner.size > WORD or early is ir.TRUE:
            return None
        if _is_rare(early) or _has_loop(late, outer):
            return None
        bits = Bitsets(self.layout, outer, ir.FALSE).of(early)
        return bits and Bitsets(self.layout, inner, ir.FALSE).of(late) and ir.make("bit", (bits, outer), (), (0, 1))

    def _each(self, each: Node) -> contextlib.AbstractContextManager[None]:
        name = self.fresh("i")
        return self.block(f"for {name} in range({each.size}):", each, name)

    def _only_if(self, condition: Node) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if condition is ir.TRUE else self.block(f"if {self.condition(condition)}:")

    def _has_bitset(self, each: Node, condition: Node) -> bool:
        return any(map(Bitsets(self.layout, each, ir.FALSE).of, ir.conjuncts(condition)))

    def _each_where(
        self, each: Node, condition: Node, found: Callable[[], None], words: Words | None, until: str
    ) -> None:
        def found_and_perhaps_done() -> None:
            found()
            self._break_if(until)

        if not (self._has_bitset(each, condition) or (words and condition is ir.TRUE)):
            with self._each(each), self._only_if(condition):
                found_and_perhaps_done()
            return
        chunks = -(-each.size // WORD)
        # A loop over single values is written only once, as nested ones would multiply.
        few = words and chunks <= MOST_UNROLLED_CHUNKS
        if chunks == 1 or (few and Bitsets(self.layout, each, ir.FALSE).of(condition)):
            for chunk in range(chunks):
                self._each_in_chunk(each, ir.constant(chunk), condition, found_and_perhaps_done, words)
            return
        variable, name = ir.variable(each.data + _CHUNK_VARIABLES, chunks), self.fresh("chunk")
        with self.block(f"for {name} in range({chunks}):", variable, name):
            self._each_in_chunk(each, variable, condition, found_and_perhaps_done, words)
            self._break_if(until)

    def _break_if(self, flag: str) -> None:
        if flag:
            with self.block(f"if {flag}:"):
                self.line("break")

    def _each_in_chunk(
        self,
        each: Node,
        chunk: Node,
        condition: Node,
        found: Callable[[], None],
        words: Words | None,
    ) -> None:
        bitsets = Bitsets(self.layout, each, chunk)
        translated = {term: bitsets.of(term) for term in ir.conjuncts(condition)}
        if any(map(is_sparse, translated.values())):  # a quantifier is cheaper for the few values than for a word
            translated = {term: None if _has_loop(term, each) else bits for term, bits in translated.items()}
        rest = ir.all_of(term for term, bits in translated.items() if bits is None)
        candidates = self.number(word("&", bitsets.in_range(), *filter(None, translated.values())))
        if words is not None and rest is ir.TRUE:
            words(chunk, candidates)
            return
        left, name, first = self.fresh("left"), self.fresh("i"), self.number(ir.multiply(chunk, ir.constant(WORD)))
        self.line(f"{left} = {candidates}")
        with self.block(f"while {left}:", each, name):
            self.line(f"{name} = lowest_bit({left})" + f" + {first}" * (first != "0"))
            self.line(f"{left} &= {left} - 1")
            with self._only_if(rest):
                found()

    def _known(self, node: Node) -> str | None:
        """A name from a scope that is still inside every loop whose variable the node uses."""
        if node.is_constant:
            return f"({node.data!r})" if node.data < 0 else repr(node.data)
        for scope in reversed(self._scopes):
            if node in scope.names:
                return scope.names[node]
            if scope.binds in node.free:
                break
        return None

    def _name(self, root: Node) -> str:
        stack = [root]
        while stack:
            node = stack[-1]
            if self._known(node) is not None:
                stack.pop()
            elif missing := [arg for arg in self._operands(node) if self._known(arg) is None]:
                stack += reversed(missing)
            else:
                self._define(node)
        return self._known(root) or ""

    def _operands(self, node: Node) -> Sequence[Node]:
        if node not in self._operands_of:
            operands: Sequence[Node] = () if node.op in ir.LOOPS else node.args
            if node.op == "read" and (width := self.layout.whole_width(node.data)):
                operands = [ir.lookup([self.layout.positions[fluent] // width for fluent in node.data], node.args[0])]
            elif node.op == "read":
                operands = self.layout.field(node.data, node.args[0])
            elif node.op == "and" and len(operands) > _MOST_SINGLE_TESTS:
                operands = self._word_by_word([part for term in operands for part in bit_by_bit(term)])
            self._operands_of[node] = operands
        return self._operands_of[node]

    def _word_by_word(self, terms: Sequence[Node]) -> list[Node]:
        """The same conjunction, with one test for all the fluents in a word that must have a given value."""
        others, words, seen = [], dict[int, tuple[int, int]](), set()
        for term in terms:
            read = term.args[0] if term.op in ("not", "lookup") else term
            holds = term.data if term.op == "lookup" else (1, 0) if term.op == "not" else (0, 1)
            fixed = read.op == "read" and read.args[0].is_constant and read.data not in seen
            if not fixed or holds.count(1) != 1 or holds.index(1) > self.layout.mask(read.data[0]):
                others.append(term)
                continue
            seen.add(read.data)
            number, shift = divmod(self.layout.positions[read.data[0]], WORD)
            mask, code = words.get(number, (0, 0))
            words[number] = mask | self.layout.mask(read.data[0]) << shift, code | holds.index(1) << shift
        for number, (mask, code) in words.items():
            fields = ir.make("fields", (ir.constant(number * WORD), ir.constant(mask)), (), (0, mask))
            others.append(ir.compare("==", fields, ir.constant(code)))
        return others

    def _define(self, node: Node) -> None:
        home = max(
            depth
            for depth, scope in enumerate(self._scopes)
            if scope.lazy or scope.binds in node.free or node.free & scope.names.keys()
        )
        self._scopes, inner = self._scopes[: home + 1], self._scopes[home + 1 :]
        name = self.fresh("v")
        if node.op in ir.LOOPS:
            self._loop(node, name)
        elif node.op in ("and", "&"):
            spell = self.condition if node.op == "and" else self.number
            terms = self._operands(node)
            for first in range(0, len(terms), _MOST_OPERANDS):
                operands = " & ".join(map(spell, terms[first : first + _MOST_OPERANDS]))
                self.line(f"{name} {'&=' if first else '='} {operands}")
        else:
            text = self._expression(node)
            names = [self.layout.fluents[fluent].name for fluent in node.data[:2]] if node.op == "read" else []
            self.line(f"{name} = {text}", ", ".join(names) + ", ..." * (len(names) > 1 and len(node.data) > 2))
        if node.op in _BOOLEAN_OPS or (node.op == "lookup" and node.is_condition):
            self._booleans.add(name)
        self._scopes[-1].names[node] = name
        self._scopes += inner

    def _loop(self, node: Node, name: str) -> None:
        each, body = node.args
        if node.op == "any":
            each, body = self._as_one_loop(each, body)
            self.line(f"{name} = False")
            if _is_rare(body) and not (_has_loop(body, each) or self._has_bitset(each, body)):
                with self._each(each):  # it will seldom end early, and with no exit LLVM can vectorise it
                    self.line(f"{name} |= {self.condition(body)}")
                return

            found, words = lambda: self.line(f"{name} = True"), lambda _, bits: self.line(f"{name} |= {bits} != 0")
            self._each_where(each, body, found, words, name)
            return
        if node.op == "listed":
            self.line(f"{name} = scratch({each.size})")
            with self._each(each):
                self.line(f"{name}[{self.number(each)}] = {self.number(body)} & 0xffffffff")
            return
        self.line(f"{name} = {0.0 if node.real else 0}")
        with self._each(each):
            self.line(f"{name} {'+=' if node.op == 'total' else '|='} {self.number(body)}")

    def _as_one_loop(self, each: Node, body: Node) -> tuple[Node, Node]:
        variables, innermost = [each], body
        while innermost.op == "any":
            variables, innermost = [*variables, innermost.args[0]], innermost.args[1]
        one = joined(self.layout, variables, [innermost])
        return (one.variable, one.rewrite(innermost)) if one else (each, body)

    def _expression(self, node: Node) -> str:
        if node.op == "lookup":
            return self._lookup(node)
        if node.op in ("not", "spread", "select"):
            first, others = self.condition(node.args[0]), ", ".join(map(self.number, node.args[1:]))
            return f"not {first}" if node.op == "not" else f"select({first}, {others or '-1, 0'})"
        operands = [self.number(operand) for operand in self._operands(node)]
        if node.op == "clamp":
            return f"clamp({operands[0]}, {node.data - 1})"
        if node.op == "read" and len(operands) == 1:
            return f"whole_field(state, {operands[0]}, {self.layout.whole_width(node.data)})"
        return _FORMS.get(node.op, f"{{}} {node.op} {{}}").format(*operands)

    def _lookup(self, node: Node) -> str:
        """Arithmetic, where the table has a simple pattern."""
        index, entries, low = self.number(node.args[0]), node.data, node.args[0].low
        if node.is_condition:
            for bit, symbol in ((1, "=="), (0, "!=")):
                if entries.count(bit) == 1:
                    return f"{index} {symbol} {entries.index(bit)}"
            if len(entries) < 63:
                return f"{sum(bit << position for position, bit in enumerate(entries)):#x} >> {index} & 1 != 0"
        elif not node.real and len(set(steps := np.diff(entries[low:]).tolist())) == 1:
            start = entries[low] - steps[0] * low
            return (index if steps[0] == 1 else f"{index} * {steps[0]}") + (f" + {start}" if start else "")
        offset = self.tables.offset(entries, node.real)
        text = f"entry({'reals' if node.real else 'integers'}, {offset} + {index})"
        return f"{text} != 0" if node.is_condition else text
