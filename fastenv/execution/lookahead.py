"""Choosing within `search` and `solve`."""

import abc
import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fastenv.execution.marking import CLOSE
from fastenv.execution.stepping import State, Stepper

MOST_SITUATIONS = 2**18
MOST_VALUES = 2**22
_DIGITS = 12  # sums that agree this far are ties, whatever the order of their terms


class Situation(NamedTuple):
    position: int
    depth: int  # how many `search` and `solve` blocks are open
    state: State


class Move(NamedTuple):
    action: int | None  # None leaves the outermost block
    position: int
    depth: int


class Branching(NamedTuple):
    move: Move
    reward: float  # expected
    successors: list[tuple[float, Situation]]  # with their probabilities


class Lookahead(abc.ABC):
    """The outermost block makes every choice: the blocks within it only say what is allowed."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._graph: dict[Situation, list[Branching]] = {}

    def choose(self, position: int, depth: int, fluents: Mapping[str, Any]) -> Move | None:
        """None if the block cannot go on."""
        if self._is_half_full():  # only what one choice needs should count against the limits
            self._forget()
        return self._choose(Situation(position, depth, self._stepper.state(fluents)))

    @abc.abstractmethod
    def _choose(self, start: Situation) -> Move | None: ...

    def _is_half_full(self) -> bool:
        return len(self._graph) > MOST_SITUATIONS // 2

    def _forget(self) -> None:
        self._graph.clear()

    def _branchings(self, situation: Situation) -> list[Branching]:
        if situation not in self._graph:
            _require_room(len(self._graph), MOST_SITUATIONS, "situations")
            moves = dict.fromkeys(self._moves(situation, set()))
            self._graph[situation] = [self._branching(situation.state, move) for move in moves]
        return self._graph[situation]

    def _branching(self, state: State, move: Move) -> Branching:
        outcomes = [] if move.action is None else self._stepper.outcomes(state, move.action)
        successors = [(each.probability, Situation(move.position, move.depth, each.state)) for each in outcomes]
        return Branching(move, sum(each.probability * each.reward for each in outcomes), successors)

    def _moves(self, situation: Situation, seen: set[Situation]) -> Iterator[Move]:
        """Markers take no step, so this looks through them."""
        seen.add(situation)
        stepper, (position, depth, state) = self._stepper, situation
        for action, after in stepper.offers(position, state):
            marker = stepper.program.markers.get(action)
            if marker is None:
                yield Move(action, after, depth)
            elif marker.kind == "mcts":
                legal = (each for each in stepper.program.own_actions if stepper.is_legal(state, each))
                yield from (Move(each, after, depth) for each in legal)
            elif marker.kind == CLOSE and depth == 1:
                yield Move(None, after, 0)
            else:
                beyond = Situation(after, depth + (-1 if marker.kind == CLOSE else 1), state)
                yield from () if beyond in seen else self._moves(beyond, seen)


class Search(Lookahead):
    """Follows a shortest complete execution, and looks for another if a random effect leaves it."""

    def __init__(self, stepper: Stepper) -> None:
        super().__init__(stepper)
        self._plan: dict[Situation, Move] = {}

    def _choose(self, start: Situation) -> Move | None:
        if start not in self._plan:
            self._plan = self._breadth_first(start)
        return self._plan.get(start)

    def _breadth_first(self, start: Situation) -> dict[Situation, Move]:
        came_by: dict[Situation, tuple[Situation, Move]] = {}
        waiting = collections.deque([start])
        while waiting:
            situation = waiting.popleft()
            for move, _, successors in self._branchings(situation):
                if move.action is None:
                    plan = {situation: move}
                    while situation != start:
                        situation, move = came_by[situation]
                        plan[situation] = move
                    return plan
                for _, successor in successors:
                    if successor not in came_by and successor != start:
                        came_by[successor] = situation, move
                        waiting.append(successor)
        return {}


class Prospect(NamedTuple):
    viable: bool  # it has a chance not to block within the horizon
    reward: float
    steps: float

    def rank(self) -> tuple[bool, float, float]:
        """With no preference for fewer steps, a receding horizon could put off a reward for ever."""
        return self.viable, float(f"{self.reward:.{_DIGITS}g}"), -round(self.steps, _DIGITS)


_FINISHED, _BLOCKED = Prospect(True, 0.0, 0.0), Prospect(False, 0.0, 0.0)


class Solve(Lookahead):
    """Backward induction over the next `horizon` steps, before every step."""

    def __init__(self, stepper: Stepper, horizon: int) -> None:
        super().__init__(stepper)
        self._horizon = horizon
        self._best: dict[tuple[Situation, int], tuple[Prospect, Move | None]] = {}  # by the steps left

    def _is_half_full(self) -> bool:
        return super()._is_half_full() or len(self._best) > MOST_VALUES // 2

    def _forget(self) -> None:
        super()._forget()
        self._best.clear()

    def _choose(self, start: Situation) -> Move | None:
        layers, layer, count = [], {start}, len(self._best)
        for left in range(self._horizon, 0, -1):
            layer = {situation for situation in layer if (situation, left) not in self._best}
            if not layer:
                break
            layers.append((left, layer))
            count += len(layer)
            _require_room(count, MOST_VALUES, "values")
            layer = {after for each in layer for way in self._branchings(each) for _, after in way.successors}
        for left, layer in reversed(layers):
            for situation in layer:
                options = [(self._prospect(each, left), each.move) for each in self._branchings(situation)]
                self._best[situation, left] = max(options, key=lambda each: each[0].rank(), default=(_BLOCKED, None))
        return self._best[start, self._horizon][1]

    def _prospect(self, branching: Branching, left: int) -> Prospect:
        if branching.move.action is None:
            return _FINISHED
        later = [
            (probability, self._best[successor, left - 1][0] if left > 1 else _FINISHED)
            for probability, successor in branching.successors
        ]
        return Prospect(
            any(each.viable for _, each in later),
            branching.reward + sum(probability * each.reward for probability, each in later),
            1 + sum(probability * each.steps for probability, each in later),
        )


def _require_room(count: int, limit: int, what: str) -> None:
    if count >= limit:
        advice = "Use a shorter horizon, fewer choices, or mcts."
        raise ValueError(f"looking ahead for one choice takes more than {limit:,} {what}. {advice}")
