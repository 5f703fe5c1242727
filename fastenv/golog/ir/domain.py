"""A ground domain: what both front ends produce, and code generation takes."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.expressions import FALSE, TRUE, Node

OUTCOME = 100  # the number of the variable that says how chance decided; an action's parameters come before it
FIRST_LOOP = 101

Rewrite = Callable[[Node], Node]


class Fluent(NamedTuple):
    """The state holds a code: the position of the fluent's value in `values`."""

    name: str
    values: Sequence[Any]
    initial: int
    observed: int  # leading values with a place in the observation; one more may be an initial value outside them


class Write(NamedTuple):
    """If `condition`, `fluents[position]` gets the value with this code."""

    condition: Node
    fluents: tuple[int, ...]
    position: Node
    code: Node
    over: tuple[Node, ...] = ()  # it is made for every value of these loop variables, outermost first
    clash: str = ""  # with `over`: the fault if the phase also gives one of these fluents another value

    def rewritten(self, rewrite: Rewrite) -> "Write":
        return self._replace(
            condition=rewrite(self.condition), position=rewrite(self.position), code=rewrite(self.code)
        )


@dataclasses.dataclass(frozen=True)
class Phase:
    """Reads the state as it was. Unless there is a fault, its writes then follow in order."""

    value: Node = FALSE
    writes: tuple[Write, ...] = ()
    faults: tuple[tuple[Node, str], ...] = ()  # the first that holds is reported

    def rewritten(self, rewrite: Rewrite) -> "Phase":
        writes = (write.rewritten(rewrite) for write in self.writes)
        faults = ((rewrite(condition), message) for condition, message in self.faults)
        return Phase(
            rewrite(self.value),
            tuple(write for write in writes if write.condition is not FALSE),
            tuple(fault for fault in faults if fault[0] is not FALSE),
        )

    @property
    def roots(self) -> list[Node]:
        written = [node for write in self.writes for node in (write.condition, write.position, write.code)]
        return [self.value, *written, *(condition for condition, _ in self.faults)]


@dataclasses.dataclass(frozen=True)
class Schema:
    """An action for each combination of its parameters' values. Parameter i is variable number i."""

    name: str
    labels: tuple[Sequence[str], ...]  # of each parameter's values
    precondition: Phase
    effect: Phase  # its value is the probability of the outcome
    outcomes: int = 1
    paid: bool = True  # a program's assignments are steps that earn nothing

    @property
    def count(self) -> int:
        return math.prod(map(len, self.labels))

    @property
    def parameters(self) -> list[Node]:
        return parameters([len(labels) for labels in self.labels])

    @property
    def action_names(self) -> Iterator[str]:
        return (f"{self.name}({', '.join(arguments)})" for arguments in itertools.product(*self.labels))


def default_reward(goal: Phase | None) -> Phase:
    """100 at the goal, and −1 elsewhere."""
    goal = goal or Phase()
    return dataclasses.replace(goal, value=ir.select(goal.value, ir.constant(100), ir.constant(-1)))


def parameters(sizes: Sequence[int]) -> list[Node]:
    return [ir.variable(number, size) if size > 1 else FALSE for number, size in enumerate(sizes)]


class Test(NamedTuple):
    """A condition of a program. The variables that it sees are its parameters."""

    sizes: tuple[int, ...]
    phase: Phase


class Branch(NamedTuple):
    """A node of a program's decision trees, which are laid out in preorder."""

    kind: int
    subject: int  # ASK: a test; DO: a ground action; FAIL: a message
    detail: int  # ASK: the flat index of the test's arguments; DO: the next position
    otherwise: int  # where to go on after a JUMP, or an ASK that does not hold; else it is the next branch


ASK, DO, FAIL, JUMP = range(4)


@dataclasses.dataclass(frozen=True)
class Program:
    """A nondeterministic automaton. The state holds the set of positions that the actions so far allow."""

    name: str
    first_branch: Sequence[int]  # (positions + 1,); an episode starts at position 0
    branches: Sequence[Branch]
    tests: tuple[Test, ...]
    messages: tuple[str, ...]
    depth: int | None  # at which recursion was cut off, if it was

    @property
    def positions(self) -> int:
        return len(self.first_branch) - 1


@dataclasses.dataclass(frozen=True)
class Domain:
    name: str
    fluents: Sequence[Fluent]
    schemas: tuple[Schema, ...]
    reward: Phase  # these three follow a legal action, in this order
    goal: Phase | None
    stop: Phase = dataclasses.field(default_factory=Phase)  # ends an episode, as the goal does
    program: Program | None = None

    @property
    def num_actions(self) -> int:
        return sum(schema.count for schema in self.schemas)

    @property
    def phases(self) -> list[Phase]:
        of_actions = [phase for schema in self.schemas for phase in (schema.precondition, schema.effect)]
        tests = [test.phase for test in self.program.tests] if self.program else []
        return [*of_actions, self.reward, self.goal or Phase(), self.stop, *tests]

    def nodes(self) -> list[Node]:
        return list(ir.bottom_up(root for phase in self.phases for root in phase.roots))

    def rewritten(self, rewrite: Rewrite) -> "Domain":
        def schema(old: Schema) -> Schema:
            precondition = old.precondition.rewritten(rewrite)
            effect = Phase(TRUE) if precondition.value is FALSE else old.effect.rewritten(rewrite)
            return dataclasses.replace(
                old, precondition=precondition, effect=effect, outcomes=1 if effect == Phase(TRUE) else old.outcomes
            )

        program = self.program
        if program is not None:
            tests = tuple(Test(test.sizes, test.phase.rewritten(rewrite)) for test in program.tests)
            program = dataclasses.replace(program, tests=tests)
        goal = self.goal and self.goal.rewritten(rewrite)
        reward, stop = self.reward.rewritten(rewrite), self.stop.rewritten(rewrite)
        return Domain(self.name, self.fluents, tuple(map(schema, self.schemas)), reward, goal, stop, program)
