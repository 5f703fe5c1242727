"""A ground domain as a model."""

import dataclasses
import functools
import hashlib
import linecache
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.golog.codegen import runtime
from fastenv.golog.codegen.generate import generate
from fastenv.golog.codegen.layout import AT_GOAL, WORD, Layout
from fastenv.golog.codegen.observation import observation_shape, observed
from fastenv.golog.errors import GologError, nearest
from fastenv.golog.ir.domain import Domain
from fastenv.golog.ir.simplify import simplify
from fastenv.model import Model, Outcomes
from fastenv.model.pickling import PortableFields

TIME_LIMIT = 1000
ILLEGAL_REWARD = -100.0
_STUCK_STEPS = 100


@dataclasses.dataclass(frozen=True)
class Conventions:
    """How a domain is presented as an environment."""

    illegal_reward: float = ILLEGAL_REWARD
    max_episode_steps: int | None = TIME_LIMIT
    row_per_fluent: bool = False  # the observation is (fluents, largest domain), not flat
    as_gologgym: bool = False  # a first state is never terminal, and neither is a dead end
    dead_end_reward: float = 0.0  # added to that of a step after which no action is legal


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GologModel(Model):
    """A model that can name its fluents."""

    layout: Layout
    source: str  # the generated code; empty if the domain runs as plain Python callbacks
    conventions: Conventions
    has_goal: bool
    most_outcomes: int = 1
    program: str | None = None
    program_depth: int | None = None  # at which its recursion is cut off, if it is
    judge: Callable[..., int]

    def __getstate__(self) -> dict[str, Any]:
        """Generated functions cannot be pickled, so they are made again from the source."""
        fields = {name: value for name, value in vars(self).items() if not _is_generated(value)}
        return PortableFields(self, fields, prefer_names=True)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        super().__setstate__(fields)
        made = runtime.state_functions(self.layout)
        if self.source:
            made |= _link(self.source, self.layout, self.num_actions, self.most_outcomes, self.conventions)
        vars(self).update(made | vars(self))

    @property
    def fluent_names(self) -> tuple[str, ...]:
        return tuple(fluent.name for fluent in self.layout.fluents)

    def fluents(self, state: Any) -> dict[str, Any]:
        """The value of every ground fluent in one (width,) state."""
        row = checks.numbers("state", state)
        if not self._is_state(row):
            raise ValueError(f"{row} is not a state of {self.name}")
        return fluent_values(self.layout, row.astype(np.uint32))

    def state(self, fluents: Mapping[str, Any] | None = None) -> NDArray[np.uint32]:
        """The (width,) first state, with some fluents changed. A program is at its start."""
        numbers = {name: number for number, name in enumerate(self.fluent_names)}
        codes = [fluent.initial for fluent in self.layout.fluents]
        for name, value in (fluents or {}).items():
            if name not in numbers:
                raise ValueError(f"{self.name} has no fluent {name!r}. {nearest(str(name), numbers, '')}".strip())
            fluent = self.layout.fluents[numbers[name]]
            if value not in fluent.values:
                raise ValueError(f"{value!r} is not in the domain of {name}")
            codes[numbers[name]] = fluent.values.index(value)
            if numbers[name] not in self.layout.changing and codes[numbers[name]] != fluent.initial:
                raise ValueError(f"no action changes {name}, so its value is compiled in: change it in the domain")
        return _judged(self.layout.pack(codes), self.judge, self.params, self.faults)

    def at_goal(self, states: Any) -> NDArray[np.bool_]:
        """(n,) which of the (n, width) states satisfy the goal."""
        return np.asarray(states)[..., self.layout.flags // WORD] >> self.layout.flags % WORD & AT_GOAL != 0

    def _is_state(self, row: NDArray[Any]) -> bool:
        if row.shape != (self.state_width,) or not all(0 <= word < 2**WORD and word % 1 == 0 for word in row.tolist()):
            return False
        return self.valid is None or bool(self.valid(self.params, row.astype(np.uint32)))


def value_of_being_stuck(illegal_reward: float, gamma: float) -> float:
    """A `dead_end_reward` for a search. Without one, a dead end would be a welcome end to the cost of steps."""
    return illegal_reward * sum(gamma**step for step in range(1, _STUCK_STEPS + 1))


def compile_domain(domain: Domain, conventions: Conventions) -> GologModel:
    if not domain.num_actions:
        advice = "Declare an action. One with a parameter of an open type must be called from a procedure."
        raise GologError(f"{domain.name} has no ground action", advice=advice)
    domain = simplify(domain)
    layout = Layout.of(domain)
    generated = generate(domain, layout)
    program, outcomes = domain.program, max(schema.outcomes for schema in domain.schemas)
    params = make_params(layout, conventions)._replace(
        integers=np.array(generated.tables.integers, np.int64),
        reals=np.array(generated.tables.reals, np.float64),
        first_branch=np.array(program.first_branch if program else [], np.int64),
        branches=np.array(program.branches if program else [], np.int32).reshape(-1, 4),
    )
    return make_model(
        domain.name,
        layout,
        conventions,
        params,
        action_names=[name for schema in domain.schemas for name in schema.action_names],
        **_link(generated.source, layout, domain.num_actions, outcomes, conventions),
        most_outcomes=outcomes,
        faults=generated.faults,
        source=generated.source,
        has_goal=domain.goal is not None,
        program=program.name if program else None,
        program_depth=program.depth if program else None,
    )


def make_model(name: str, layout: Layout, conventions: Conventions, params: runtime.Params, **parts: Any) -> GologModel:
    if not conventions.as_gologgym:
        params = params._replace(first_state=_judged(params.first_state, parts["judge"], params, parts["faults"]))
    shape = observation_shape(layout.fluents, conventions.row_per_fluent)
    return GologModel(
        name=name,
        state_width=layout.words,
        state_dtype=np.uint32,
        observation_space=spaces.Box(0, 1, shape, np.int32),
        params=params,
        max_episode_steps=conventions.max_episode_steps,
        name_state=functools.partial(_name_state, layout),
        render_text=functools.partial(_render_text, layout),
        layout=layout,
        conventions=conventions,
        **(parts | runtime.state_functions(layout)),
    )


def make_params(layout: Layout, conventions: Conventions) -> runtime.Params:
    """With no tables and no program."""
    return runtime.Params(
        integers=np.zeros(0, np.int64),
        reals=np.zeros(0),
        first_state=layout.pack([fluent.initial for fluent in layout.fluents]),
        illegal_reward=_reward("illegal_reward", conventions.illegal_reward),
        dead_end_reward=_reward("dead_end_reward", conventions.dead_end_reward),
        static_bits=layout.static_bits(),
        observed=observed(layout, conventions.row_per_fluent),
        first_branch=np.zeros(0, np.int64),
        branches=np.zeros((0, 4), np.int32),
    )


def _reward(name: str, given: Any) -> float:
    number = checks.numbers(name, given)
    if number.ndim or not abs(number) <= np.finfo(np.float32).max:
        raise ValueError(f"{name} must be a finite number, not {given!r}")
    return float(number)


def fluent_values(layout: Layout, state: NDArray[np.uint32]) -> dict[str, Any]:
    return {fluent.name: fluent.values[code] for fluent, code in zip(layout.fluents, layout.unpack(state), strict=True)}


def _is_generated(field: Any) -> bool:
    """A function that the user has put in the place of one is not."""
    function = field.step_probability if isinstance(field, Outcomes) else field
    return isinstance(function, types.FunctionType) and function.__module__ == runtime.__name__


def _name_state(layout: Layout, params: Any, state: NDArray[np.uint32]) -> str:
    """The fluents that can change and then, since they tell states apart too, the program's positions."""
    codes = layout.unpack(state)
    changing = ((layout.fluents[number], codes[number]) for number in sorted(layout.changing))
    positions = np.flatnonzero(np.unpackbits(state[layout.first_program_word :].view(np.uint8), bitorder="little"))
    return " ".join([*(f"{each.name}={each.values[code]}" for each, code in changing), *(f"@{n}" for n in positions)])


def _render_text(layout: Layout, params: Any, state: NDArray[np.uint32]) -> str:
    return "\n".join(f"{name} is {value}" for name, value in fluent_values(layout, state).items())


def _judged(
    state: NDArray[np.uint32], judge: Callable[..., int], params: Any, faults: Sequence[str]
) -> NDArray[np.uint32]:
    """With its flags set. One state does not repay compiling, so this runs as plain Python."""
    with np.errstate(all="ignore"):
        fault = judge(params, state)
    if fault:
        raise GologError(f"in the first state, {faults[fault - 1]}")
    return state


def _link(source: str, layout: Layout, actions: int, outcomes: int, conventions: Conventions) -> dict[str, Any]:
    name = f"<golog {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # for tracebacks and debuggers
    namespace: dict[str, Any] = {"__name__": "fastenv.golog.generated"}
    exec(compile(source, name, "exec"), namespace)
    rules = runtime.rules(types.SimpleNamespace(**namespace), layout, actions, not conventions.as_gologgym)
    declared = Outcomes(per_step=outcomes, step_probability=rules.probability if outcomes > 1 else None)
    return {"step": rules.step, "legal": rules.legal, "judge": rules.judge, "outcomes": declared}
