"""A marked program, ground: its table of branches, and the models that carry out its steps."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fastenv.execution.marking import GENERATED, Marked, Marker, arguments_of
from fastenv.golog.errors import GologError, deep_recursion
from fastenv.golog.gpp import parse
from fastenv.golog.gpp.declarations import Declarations
from fastenv.golog.gpp.evaluate import Evaluator
from fastenv.golog.gpp.ground import ground, program_named
from fastenv.golog.gpp.load import Functions, checked, checked_options
from fastenv.golog.ir.domain import Phase, Schema
from fastenv.golog.ir.expressions import TRUE
from fastenv.golog.model import ILLEGAL_REWARD, Conventions, GologModel, compile_domain, value_of_being_stuck

REFUSED = -(2.0**127)  # what an illegal action pays, so that one step both tests and takes an action


class Objective(NamedTuple):
    """The arguments of one `solve` or `mcts`."""

    amount: int  # the horizon, or the iterations
    reward: Phase


class Program:
    """The actions are the file's, the markers and the assignments, and then a probe for each condition.

    A probe's precondition is the condition, so the compiled model evaluates everything that reads the state.
    """

    def __init__(self, file: Path, name: str, depth: int | None, functions: Functions | None) -> None:
        depth, functions = checked_options(depth, functions)
        with deep_recursion():
            source = parse.read(file)
            syntax = parse.declarations(source, file)
            declared = checked(source, syntax, functions)
            procedure = program_named(declared, name)
            marked = Marked(syntax, declared, procedure)
            try:
                self._domain = ground(file.stem, Declarations(marked.syntax, functions), marked.entry, depth)
            except GologError as error:
                if error.place is None or error.place.source.name != GENERATED:
                    raise
                raise type(error)(error.problem, procedure.syntax.place, error.advice) from None
            self._evaluator = Evaluator(declared)
        assert self._domain.program is not None
        self.table, schemas = self._domain.program, self._domain.schemas
        owners = [schema for schema in schemas for _ in range(schema.count)]
        self.names = [name for schema in schemas for name in schema.action_names]
        self.markers: dict[int, Marker] = {
            number: marked.markers[schema.name] for number, schema in enumerate(owners) if schema.name in marked.markers
        }
        self._own = tuple(schema for schema in schemas if schema.paid and schema.name not in marked.markers)
        self.own_actions = range(sum(schema.count for schema in self._own))
        self._probes = [
            Schema("test", ([""] * test.sizes[0],), test.phase, Phase(TRUE), paid=False) for test in self.table.tests
        ]
        self.first_probes = list(itertools.accumulate((probe.count for probe in self._probes), initial=len(owners)))

    def objective(self, action: int) -> Objective:
        marker, evaluator = self.markers[action], self._evaluator
        assert marker.statement is not None
        written, reward = marker.statement.parts[:2]
        count, *values = (evaluator.constant(argument, {}) for argument in arguments_of(self.names[action]))
        if count < 1 or count % 1:
            what = "horizon of solve" if marker.kind == "solve" else "number of iterations of mcts"
            raise GologError(f"the {what} is {count}", written.place, "It must be a whole number, at least 1.")
        scope = dict(zip(marker.variables, values, strict=True))
        with deep_recursion():
            paid = evaluator.phase(f"in the reward of {marker.kind}", lambda: evaluator.number(reward, scope))
        return Objective(int(count), paid)

    def endless_model(self, reward: Phase | None = None) -> GologModel:
        """With every action. No state is terminal."""
        schemas = (*self._domain.schemas, *self._probes)
        return self._compiled(
            Conventions(REFUSED, as_gologgym=True), schemas=schemas, goal=None, reward=reward or Phase()
        )

    def episodic_model(self, reward: Phase, fluents: Mapping[str, Any], gamma: float) -> GologModel:
        """With the file's own actions and goal, starting from these values."""
        start = [each._replace(initial=each.values.index(fluents[each.name])) for each in self._domain.fluents]
        conventions = Conventions(dead_end_reward=value_of_being_stuck(ILLEGAL_REWARD, gamma))
        return self._compiled(conventions, schemas=self._own, fluents=start, reward=reward)

    def _compiled(self, conventions: Conventions, **changes: Any) -> GologModel:
        with deep_recursion():
            return compile_domain(dataclasses.replace(self._domain, program=None, **changes), conventions)
