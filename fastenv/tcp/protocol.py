"""A protocol's state machine as a table of rules, and the model that follows from it."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.model import Finite, Model, Outcomes
from fastenv.tcp import diagram

MOST_CELLS = 10**6  # states × actions


class Move(NamedTuple):
    """In `state`, the agent's `action` leads to `to`. Any other action leaves the state as it is."""

    state: str
    action: str
    to: str


class PeerMove(NamedTuple):
    """In `state`, the peer `sends` something with this probability. With what remains, it does nothing."""

    state: str
    probability: float
    sends: str
    to: str


class Step(NamedTuple):
    """One move of the agent and the peer's answer."""

    state: str
    action: str
    moved_to: str  # after the agent's move
    answer: str | None  # what the peer sent, if anything
    to: str


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Machine:
    """A step is the agent's move, then one move of the peer. A reset is `start`, then one move of the peer."""

    name: str
    states: Sequence[str]
    actions: Sequence[str]
    start: str
    moves: Sequence[tuple[str, str, str]]
    peer_moves: Sequence[tuple[str, float, str, str]] = ()
    reward: Callable[[str, str, str], float]  # (state, action, state after the peer's move)
    terminates: Callable[[str, str, str], bool]  # likewise
    max_episode_steps: int | None = 1000
    hyperparameters: Mapping[str, float] = dataclasses.field(default_factory=dict)
    positions: Mapping[str, tuple[float, float]] | None = None  # (x, y) in diagrams, y downwards

    def __post_init__(self) -> None:
        for kind, names in (("state", self.states), ("action", self.actions)):
            if len(set(names)) < len(names):
                repeated = next(name for name in names if names.count(name) > 1)
                raise ValueError(f"{self.name}: the {kind} {repeated!r} is listed twice")
        checks.whole_number("states × actions", len(self.states) * len(self.actions), 1, MOST_CELLS)
        self._require_known("start", self._rows, self.start)
        self._destinations, self._answers  # noqa: B018  (building them checks the rules)
        if self.positions is not None and (missing := set(self.states) - set(self.positions)):
            raise ValueError(f"{self.name}: positions lacks the states {sorted(missing)}")

    def steps(self, state: str, action: str) -> list[tuple[float, Step]]:
        """All that can happen after an action, with its probability."""
        moved_to = self._destinations.get((state, action), state)
        return [(share, Step(state, action, moved_to, sends, to)) for share, sends, to in self.answers(moved_to)]

    def answers(self, state: str) -> list[tuple[float, str | None, str]]:
        """The peer's moves in a state, doing nothing among them: (probability, what it sends, next state)."""
        moves = self._answers.get(state, [])
        rest = 1 - math.fsum(move.probability for move in moves)
        answers = [*((move.probability, move.sends, move.to) for move in moves), (rest * (rest > 1e-12), None, state)]
        return [answer for answer in answers if answer[0] > 0]

    @functools.cached_property
    def diagram(self) -> diagram.Diagram:
        return diagram.Diagram.of(self.states, self.start, self.moves, self.peer_moves, self.positions)

    def model(self) -> Model:
        tables = self._tables()
        return Model(
            name=self.name,
            state_width=1,
            action_names=self.actions,
            observation_space=spaces.Discrete(len(self.states), dtype=np.int32),
            params=tables,
            reset=_reset,
            step=_step,
            terminal=_terminal,
            observe=_observe,
            valid=_valid,
            outcomes=Outcomes(
                per_step=tables.probability.shape[2],
                step_probability=_step_probability,
                per_reset=len(tables.first_state),
                reset_probability=_reset_probability,
            ),
            finite=Finite(
                num_rows=len(self.states), row=_row, row_names=self.states, states=np.flatnonzero(tables.exists)
            ),
            max_episode_steps=self.max_episode_steps,
            hyperparameters=self.hyperparameters,
            render_text=functools.partial(_render_text, tuple(self.states)),
            render_rgb=functools.partial(_render_rgb, self.diagram),
        )

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {state: row for row, state in enumerate(self.states)}

    @functools.cached_property
    def _destinations(self) -> dict[tuple[str, str], str]:
        destinations: dict[tuple[str, str], str] = {}
        actions = set(self.actions)
        for move in map(Move._make, self.moves):
            self._require_known(move, self._rows, move.state, move.to)
            self._require_known(move, actions, move.action)
            if destinations.setdefault((move.state, move.action), move.to) != move.to:
                raise ValueError(f"{self.name}: {move.action!r} leads from {move.state!r} to two states")
        return destinations

    @functools.cached_property
    def _answers(self) -> dict[str, list[PeerMove]]:
        answers: dict[str, list[PeerMove]] = {}
        for move in map(PeerMove._make, self.peer_moves):
            self._require_known(move, self._rows, move.state, move.to)
            checks.fraction(f"the probability of {move.sends} in {move.state}", move.probability)
            answers.setdefault(move.state, []).append(move)
        for state, moves in answers.items():
            if (total := math.fsum(move.probability for move in moves)) > 1 + 1e-9:
                terms = " + ".join(f"{move.probability:g} ({move.sends})" for move in moves)
                raise ValueError(f"{self.name}: the peer's probabilities in {state} are over 1: {terms} = {total:g}")
        return answers

    def _require_known(self, rule: object, known: Any, *names: str) -> None:
        for name in names:
            if name not in known:
                hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(str(name), known, 1))
                raise ValueError(f"{self.name}: {rule} names {name!r}, which is not listed{hint}")

    def _tables(self) -> "_Tables":
        rows = len(self.states)
        shape = rows, len(self.actions), max(len(self.answers(state)) for state in self.states)
        checks.require_memory(16 * math.prod(shape), f"the tables of {self.name}", "give the peer fewer moves")
        probability, successor, reward = (np.zeros(shape), np.zeros(shape, np.int32), np.zeros(shape, np.float32))
        for row, column in np.ndindex(*shape[:2]):
            for outcome, (share, step) in enumerate(self.steps(self.states[row], self.actions[column])):
                event = step.state, step.action, step.to
                paid = checks.reward(f"{self.name}: the reward of {event}", self.reward(*event))
                cell = row, column, outcome
                probability[cell], reward[cell] = share, paid
                successor[cell] = self._rows[step.to] + rows * bool(self.terminates(*event))
        first_probability, _, first = zip(*self.answers(self.start), strict=True)
        first_state = np.array([self._rows[state] for state in first], np.int32)
        exists = _existing_states(probability, successor, first_state)
        return _Tables(np.array(first_probability, np.float64), first_state, probability, successor, reward, exists)


class _Tables(NamedTuple):
    """A state is one number: its row, plus the number of rows once the episode has terminated."""

    first_probability: NDArray[np.float64]  # (outcomes,)
    first_state: NDArray[np.int32]
    probability: NDArray[np.float64]  # (rows, actions, outcomes)
    successor: NDArray[np.int32]
    reward: NDArray[np.float32]
    exists: NDArray[np.bool_]  # (2 * rows,)


def _existing_states(probability: NDArray[Any], successor: NDArray[Any], first: NDArray[Any]) -> NDArray[np.bool_]:
    """Every row is a live state, but for those that the other rows enter only by terminating."""
    rows = len(successor)
    leaves = (probability > 0) & (successor != np.arange(rows)[:, None, None])
    exists = np.zeros(2 * rows, np.bool_)
    exists[successor[leaves]] = exists[first] = True
    exists[:rows] |= ~exists[rows:]
    return exists


def _reset(tables: _Tables, state: NDArray[np.int32], outcome: int) -> None:
    state[0] = tables.first_state[outcome]


def _reset_probability(tables: _Tables, outcome: int) -> float:
    return tables.first_probability[outcome]


def _step(tables: _Tables, state: NDArray[np.int32], action: int, outcome: int) -> tuple[float, int]:
    reward = tables.reward[state[0], action, outcome]
    state[0] = tables.successor[state[0], action, outcome]
    return reward, 0


def _step_probability(tables: _Tables, state: NDArray[np.int32], action: int, outcome: int) -> float:
    return tables.probability[state[0], action, outcome]


def _terminal(tables: _Tables, state: NDArray[np.int32]) -> bool:
    return state[0] >= len(tables.reward)


def _row(tables: _Tables, state: NDArray[np.int32]) -> int:
    return state[0] - len(tables.reward) * _terminal(tables, state)


def _observe(tables: _Tables, state: NDArray[np.int32], observation: NDArray[np.int32]) -> None:
    observation[0] = _row(tables, state)


def _valid(tables: _Tables, state: NDArray[np.int32]) -> bool:
    return 0 <= state[0] < len(tables.exists) and tables.exists[state[0]]


def _render_text(names: Sequence[str], tables: _Tables, state: NDArray[np.int32]) -> str:
    return names[_row(tables, state)] + (" (terminal)" if _terminal(tables, state) else "")


def _render_rgb(picture: diagram.Diagram, tables: _Tables, state: NDArray[np.int32]) -> NDArray[np.uint8]:
    return picture.frame(int(_row(tables, state)), bool(_terminal(tables, state)))
