"""The Python source of a domain's own functions. `runtime` puts a model together from them.

No name or string from the domain appears in it, but in comments.
"""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from fastenv.golog.codegen.joining import joined
from fastenv.golog.codegen.layout import WORD, Layout
from fastenv.golog.codegen.writer import Tables, Writer
from fastenv.golog.codegen.writes import write_all
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.domain import OUTCOME, Domain, Phase, Schema, parameters
from fastenv.golog.ir.expressions import FALSE, TRUE, Node

ILLEGAL, UNPAID = -1, -2  # what `act` returns, besides 0 and a fault
_HEADER = """\
from math import inf, nan

from fastenv.backend.bit_fields import bits_from, clamp, digit, entry, field, note_flags, whole_field
from fastenv.backend.bit_fields import AS_BITS, set_bits_once, set_field, set_once
from fastenv.backend.scalars import lowest_bit, scratch, select
from fastenv.model.rules import copy_row
"""
_ARGUMENTS = "integers, reals, state"
_MOST_LINES = 300  # of masks in one function: Numba's compile time grows faster than a function's length


@dataclasses.dataclass(frozen=True)
class Generated:
    source: str
    tables: Tables
    faults: tuple[str, ...]


def generate(domain: Domain, layout: Layout) -> Generated:
    generator = _Generator(domain, layout)
    generator.write_functions()
    return Generated("\n\n".join([_HEADER, *generator.functions]), generator.tables, tuple(generator.faults))


class _Generator:
    def __init__(self, domain: Domain, layout: Layout) -> None:
        self.domain, self.layout, self.tables = domain, layout, Tables()
        self.functions: list[str] = []
        self.faults = {
            message: number for number, message in enumerate(domain.program.messages if domain.program else (), 1)
        }
        self.schemas = [schema for schema in domain.schemas if schema.count]
        self.firsts = [0, *itertools.accumulate(schema.count for schema in self.schemas)]

    def write_functions(self) -> None:
        for number, schema in enumerate(self.schemas):
            self._action(f"act_{number}", schema)
        self._dispatch("act", "action", ", outcome, check, commit", self.firsts, lambda n, rest: f"act_{n}({rest})")
        self._probabilities()
        self._masks()
        self._reward_and_goal(self.domain.reward, self.domain.goal or Phase())
        self._question("must_stop", self.domain.stop)
        tests = self.domain.program.tests if self.domain.program else ()
        for number, test in enumerate(tests):
            self._question(f"test_{number}", test.phase, test.sizes)
        answer = lambda n, _: f"test_{n}({_ARGUMENTS}, index)" if tests else "False, 0"  # noqa: E731
        self._dispatch("test", "which", ", index", range(max(len(tests), 1) + 1), answer)

    @contextlib.contextmanager
    def _function(self, name: str, more: str = "", remark: str = "") -> Iterator[Writer]:
        out = Writer(self.layout, self.tables)
        yield out
        header = Writer(self.layout, self.tables)
        header.line(f"def {name}({_ARGUMENTS}{more}):", remark)
        self.functions.append("\n    ".join(header.lines + out.lines) + "\n")

    def _dispatch(self, name: str, key: str, more: str, firsts: Sequence[int], call: Callable[[int, str], str]) -> None:
        """A binary search for the range that holds the key."""

        def search(low: int, high: int) -> None:
            if high - low == 1:
                out.line(f"return {call(low, f'{_ARGUMENTS}, {key} - {firsts[low]}{more}')}")
                return
            with out.block(f"if {key} < {firsts[(low + high) // 2]}:"):
                search(low, (low + high) // 2)
            search((low + high) // 2, high)

        with self._function(name, f", {key}{more}") as out:
            search(0, len(firsts) - 1)

    def _bind(self, out: Writer, sizes: Sequence[int]) -> None:
        for number, variable in enumerate(parameters(sizes)):
            stride = math.prod(sizes[number + 1 :])
            out.bind(variable, f"digit(index, {stride}, {sizes[number]})" if len(sizes) > 1 else "index")

    def _bind_action(self, out: Writer, schema: Schema) -> None:
        self._bind(out, [len(labels) for labels in schema.labels])
        if schema.outcomes > 1:
            out.bind(ir.variable(OUTCOME, schema.outcomes), f"clamp(outcome, {schema.outcomes - 1})")

    def _action(self, name: str, schema: Schema) -> None:
        with self._function(name, ", index, outcome, check, commit", schema.name) as out:
            self._bind_action(out, schema)
            self._leave_on_fault(out, schema.precondition, "return {}")
            with out.block(f"if check & (not {out.condition(schema.precondition.value)}):"):
                out.line(f"return {ILLEGAL}", "illegal")
            with out.block("if commit:", lazy=True):
                self._leave_on_fault(out, schema.effect, "return {}")
                write_all(out, schema.effect.writes, self._fault_number)
            out.line(f"return {0 if schema.paid else UNPAID}")

    def _probabilities(self) -> None:
        for number, schema in enumerate(self.schemas):
            if schema.outcomes > 1:
                with self._function(f"probability_{number}", ", index, outcome", schema.name) as out:
                    self._bind_action(out, schema)
                    out.line(f"return select(outcome < {schema.outcomes}, {out.number(_probability(schema))}, 0.0)")

        def call(number: int, rest: str) -> str:
            return (
                f"probability_{number}({rest})"
                if self.schemas[number].outcomes > 1
                else "select(outcome == 0, 1.0, 0.0)"
            )

        certain = all(schema.outcomes == 1 for schema in self.schemas)
        self._dispatch("probability", "action", ", outcome", self.firsts[:2] if certain else self.firsts, call)

    def _reward_and_goal(self, reward: Phase, goal: Phase) -> None:
        """In one function, since the reward usually asks for the goal."""
        with self._function("reward_and_goal", ", paid") as out:
            if not reward.writes:
                out.condition(goal.value)
            out.line("reward = 0.0")
            with out.block("if paid:", lazy=True):
                self._leave_on_fault(out, reward, "return 0.0, False, {}")
                out.line(f"reward += {out.number(reward.value)}")
                write_all(out, reward.writes, self._fault_number)
            self._leave_on_fault(out, goal, "return reward, False, {}")
            out.line(f"return reward, {out.condition(goal.value)}, 0")

    def _question(self, name: str, phase: Phase, sizes: Sequence[int] | None = None) -> None:
        with self._function(name, "" if sizes is None else ", index") as out:
            self._bind(out, sizes or ())
            self._leave_on_fault(out, phase, "return False, {}")
            out.line(f"return {out.condition(phase.value)}, 0")

    def _leave_on_fault(self, out: Writer, phase: Phase, statement: str) -> None:
        fault = FALSE
        for condition, message in reversed(phase.faults):
            fault = ir.select(condition, ir.constant(self._fault_number(message)), fault)
        if fault is not FALSE:
            with out.block(f"if {out.number(fault)} != 0:"):
                out.line(statement.format(out.number(fault)))

    def _fault_number(self, message: str) -> int:
        return self.faults.setdefault(message, len(self.faults) + 1)

    def _masks(self) -> None:
        """`scan` notes the legal actions in a zeroed mask, as `how` tells `note_flags` to."""
        waiting, parts = list(enumerate(self.schemas))[::-1], 0
        while waiting:
            with self._function(f"scan_{parts}", ", mask, how") as out:
                out.line("found = False")
                while waiting and len(out.lines) < _MOST_LINES:
                    number, schema = waiting.pop()
                    self._mask(out, schema, self.firsts[number])
                    with out.block("if found:"):
                        out.line("return True")
                out.line("return False")
            parts += 1
        with self._function("scan", ", mask, how") as out:
            out.line("return " + " or ".join(f"scan_{part}({_ARGUMENTS}, mask, how)" for part in range(parts)))

    def _mask(self, out: Writer, schema: Schema, first: int) -> None:
        # An action whose precondition would fail counts as legal, so that taking it reports the fault.
        allowed = ir.or_(schema.precondition.value, *(condition for condition, _ in schema.precondition.faults))
        variables = [variable for variable in schema.parameters if not variable.is_constant]
        if one := joined(self.layout, variables, [allowed]):
            variables, allowed = [one.variable], one.rewrite(allowed)

        def action(known: Sequence[Node]) -> str:
            index = ir.flat_index(known, [variable.size for variable in variables] or None)
            return out.number(ir.add(index, ir.constant(first)))

        def note(start: str, bits: str, count: int, only_if: str = "") -> None:
            out.line(f"found |= {only_if}note_flags(mask, how, {start}, {bits}, {count})", schema.name)

        def words(chunk: Node, bits: str) -> None:
            whole, rest = divmod(variables[-1].size, WORD)
            start = action([*variables[:-1], ir.multiply(chunk, ir.constant(WORD))])
            full = ir.compare("<", chunk, ir.constant(whole))
            for holds, count in ((full, WORD), (ir.not_(full), rest)):
                if holds is not FALSE:
                    note(start, bits, count, "" if holds is TRUE else f"{out.condition(holds)} and ")

        if allowed is not FALSE and variables:
            out.each_combination(
                variables, allowed, lambda: note(action(variables), "1", 1), words, "found", serial="how == AS_BITS"
            )
        elif allowed is not FALSE:
            note(str(first), out.number(allowed), 1)


def _probability(schema: Schema) -> Node:
    """Where the action is illegal or fails, any one outcome will do."""
    first = ir.compare("==", ir.variable(OUTCOME, schema.outcomes), FALSE)
    if (
        all(node.op != "read" for node in ir.bottom_up([schema.effect.value]))
        and not schema.effect.value.free - first.free
    ):
        return schema.effect.value
    unsound = [
        holds for holds, _ in (*schema.precondition.faults, *schema.effect.faults) if not first.free & holds.free
    ]
    return ir.select(ir.and_(schema.precondition.value, ir.not_(ir.any_of(unsound))), schema.effect.value, first)
