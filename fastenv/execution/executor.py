"""Executing a program online: each step is taken for good before the next is chosen."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fastenv import checks, mcts
from fastenv.execution.lookahead import Lookahead, Search, Solve
from fastenv.execution.marking import ENDED, FAILS, HOLDS
from fastenv.execution.program import Program
from fastenv.execution.stepping import Stepper
from fastenv.golog.model import GologModel
from fastenv.model import random

MAX_STEPS = 1000
GAMMA = 0.95  # with no discount, the lengths of random rollouts drown the difference between moves
_POSTCONDS = {ENDED: None, HOLDS: True, FAILS: False}
Status = Literal["ended", "blocked", "stopped"]


@dataclasses.dataclass(frozen=True)
class Execution:
    status: Status  # "stopped" is at the step limit
    actions: tuple[str, ...]
    fluents: Mapping[str, Any]  # in the last state
    postcond: bool | None  # None if the file has no postcond(), or the program did not end
    seed: int
    used_seed: bool  # whether another seed could have given another run

    @property
    def succeeded(self) -> bool:
        return self.status == "ended" and self.postcond is not False


def run(
    path: str | os.PathLike[str],
    *,
    program: str = "main",
    depth: int | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    gamma: float = GAMMA,
    on_action: Callable[[str], None] | None = None,
) -> Execution:
    """Execute a procedure of a .gpp file. `on_action` is called with the name of each action as it is taken.

    `depth` and `functions` are those of `load`. `gamma` is the discount in `mcts`; `solve` has none.
    """
    seed, max_steps = checks.seed_or_entropy(seed), checks.whole_number("max_steps", max_steps, 0, random.MAX_STEPS)
    gamma = checks.fraction("gamma", gamma)
    return _Executor(Program(Path(path), program, depth, functions), seed, gamma).run(max_steps, on_action)


class _Step(NamedTuple):
    action: int
    position: int
    depth: int = 0
    lookahead: Lookahead | None = None  # of the block that the step is in


class _Executor:
    def __init__(self, program: Program, seed: int, gamma: float) -> None:
        self._program, self._seed, self._gamma, self._stepper = program, seed, gamma, Stepper(program)
        self._state = self._stepper.state()
        self._taken: list[str] = []
        self._objective = functools.cache(program.objective)
        self._lookaheads: dict[int, Lookahead] = {}
        self._mcts_models: dict[int, GologModel] = {}
        self._used_seed = False

    def run(self, max_steps: int, on_action: Callable[[str], None] | None) -> Execution:
        program, step = self._program, self._online(0, set())
        while step is not None and step.action not in program.markers and len(self._taken) < max_steps:
            self._taken.append(program.names[step.action])
            if on_action is not None:
                on_action(self._taken[-1])
            self._used_seed |= self._stepper.is_random(self._state, step.action)
            self._state = self._stepper.sample(self._state, step.action, self._seed, len(self._taken))
            if step.lookahead is None:
                step = self._online(step.position, set())
            else:
                step = self._within(step.lookahead, step.position, step.depth, set())
        ending = None if step is None else program.markers.get(step.action)
        status: Status = "blocked" if step is None else "stopped" if ending is None else "ended"
        postcond = None if ending is None else _POSTCONDS[ending.kind]
        return Execution(status, tuple(self._taken), self._fluents(), postcond, self._seed, self._used_seed)

    def _fluents(self) -> dict[str, Any]:
        return self._stepper.fluents(self._state)

    def _online(self, position: int, seen: set[int]) -> _Step | None:
        """The first choice that leads to a legal action or to the end. `seen` stops a loop of empty blocks."""
        if position in seen:
            return None
        seen.add(position)
        for action, after in self._stepper.offers(position, self._state):
            marker = self._program.markers.get(action)
            if marker is None or marker.kind in _POSTCONDS:
                return _Step(action, after)
            if marker.kind == "mcts":
                step = self._by_tree_search(action, after)
            else:
                step = self._within(self._lookahead(action), after, 1, seen)
            if step is not None:
                return step
        return None

    def _within(self, lookahead: Lookahead, position: int, depth: int, seen: set[int]) -> _Step | None:
        move = lookahead.choose(position, depth, self._fluents())
        if move is None:
            return None
        if move.action is None:
            return self._online(move.position, seen)
        return _Step(move.action, move.position, move.depth, lookahead)

    def _lookahead(self, marker: int) -> Lookahead:
        if marker not in self._lookaheads:
            if self._program.markers[marker].kind == "search":
                self._lookaheads[marker] = Search(self._stepper)
            else:
                horizon, reward = self._objective(marker)
                self._lookaheads[marker] = Solve(Stepper(self._program, reward), horizon)
        return self._lookaheads[marker]

    def _by_tree_search(self, marker: int, after: int) -> _Step | None:
        (simulations, reward), fluents = self._objective(marker), self._fluents()
        if not any(self._stepper.is_legal(self._state, action) for action in self._program.own_actions):
            return None
        try:
            state = self._mcts_models[marker].state(fluents)
        except (KeyError, ValueError):  # the second: the program has assigned to a fluent that is compiled in
            self._mcts_models[marker] = self._program.episodic_model(reward, fluents, self._gamma)
            state = self._mcts_models[marker].state()
        # A stream apart from the effects', or the search would foresee their draws.
        low, high = random.lane_keys(self._seed, 1 + len(self._taken))
        seed, self._used_seed = int(high[0]) << 32 | int(low[0]), True
        model = self._mcts_models[marker]
        found = mcts.search(model, [state], simulations=simulations, seed=seed, gamma=self._gamma, progress=False)
        return _Step(int(found.action[0]), after)
