"""An unfolded procedure as the table that a model follows at run time."""

from collections.abc import Callable, Sequence
from typing import Any

from fastenv.golog import limits
from fastenv.golog.errors import within
from fastenv.golog.gpp.evaluate import Evaluator, listed_scope
from fastenv.golog.gpp.parse import Syntax
from fastenv.golog.gpp.programs import WANTED, Ask, Bindings, Do, Fail, Tree, Unfolding, nodes
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import ASK, DO, FAIL, JUMP, Branch, Program, Test
from fastenv.golog.ir.expressions import Node

Actions = Callable[[Do], Sequence[int]]  # the numbers of the ground actions that a step stands for


def automaton(unfolding: Unfolding, actions: Actions) -> Program:
    table, first_branch = _Table(unfolding, actions), [0]
    steps = (step for tree in unfolding.trees for step in nodes(tree) if isinstance(step, Do))
    count = sum(len(actions(step)) for step in steps)  # `mcts` stands for every action
    within(count, 8 * limits.PROGRAM_STEPS, "steps in the program", advice="Use `mcts` in fewer places.")
    for tree in unfolding.trees:
        table.lay_out(tree)
        first_branch.append(len(table.branches))
    tests = tuple(
        _test(unfolding.evaluator, node, [bindings for _, bindings in instances.values()])
        for node, (_, instances) in table.tests.items()
    )
    depth = unfolding.depth if unfolding.cut_short else None
    return Program(unfolding.procedure.name, first_branch, table.branches, tests, tuple(table.messages), depth)


class _Table:
    """Numbers each test, each instance of a test and each message, as it comes to them."""

    def __init__(self, unfolding: Unfolding, actions: Actions) -> None:
        self.unfolding, self.actions = unfolding, actions
        self.tests: dict[Syntax, tuple[int, dict[Any, tuple[int, Bindings]]]] = {}
        self.messages: dict[str, int] = {}
        self.branches: list[Branch] = []

    def lay_out(self, tree: Tree) -> None:
        for node in tree:
            if isinstance(node, Fail):
                self._add(FAIL, self.messages.setdefault(node.message, len(self.messages)), 0)
            elif isinstance(node, Do):
                for action in self.actions(node):
                    self._add(DO, action, self.unfolding.numbers[node.rest])
            else:
                self._ask(node)

    def _add(self, kind: int, subject: int, detail: int) -> int:
        self.branches.append(Branch(kind, subject, detail, len(self.branches) + 1))
        return len(self.branches) - 1

    def _ask(self, ask: Ask) -> None:
        number, instances = self.tests.setdefault(ask.expression, (len(self.tests), {}))
        instance, _ = instances.setdefault(values.identity(ask.bindings), (len(instances), ask.bindings))
        question = self._add(ASK, number, instance)
        self.lay_out(ask.if_so)
        over_the_rest = self._add(JUMP, 0, 0) if ask.if_not else None
        self._lead_here(question)
        self.lay_out(ask.if_not)
        if over_the_rest is not None:
            self._lead_here(over_the_rest)

    def _lead_here(self, branch: int) -> None:
        self.branches[branch] = self.branches[branch]._replace(otherwise=len(self.branches))


def _test(evaluator: Evaluator, node: Syntax, instances: Sequence[Bindings]) -> Test:
    scope = listed_scope(instances)

    def holds() -> Node:
        value = evaluator.value(node, scope)
        return values.truth(evaluator.operate(node, "==", value, scope[WANTED]) if WANTED in scope else value)

    return Test((len(instances),), evaluator.phase("in the program", holds))
