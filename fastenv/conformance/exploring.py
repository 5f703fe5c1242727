"""Walking through a model's states, and checking that its functions agree with each other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import conventions
from fastenv.conformance.guards import guarded_rules
from fastenv.model import Model, ModelFault, random
from fastenv.model import rules as contract
from fastenv.model.rules import RESET, Row

_TRIED_LEGAL, _TRIED_MASKED, _TRIED_OUTCOMES = 4, 3, 8  # in each new state
_LONGEST_EPISODE = 500


class View(NamedTuple):
    """All that a model says of one state."""

    state: Row
    terminal: bool
    player: int
    row: int
    mask: Row
    observation: Row


class Move(NamedTuple):
    state: Row
    action: int  # or RESET
    key: random.Key
    step: int
    reward: float
    fault: int
    successor: Row


class Explorer:
    def __init__(self, model: Model, seed: int, strict_masks: bool) -> None:
        self.model, self.seed, self.strict_masks = model, seed, strict_masks
        self.rules: Any = guarded_rules(model)
        self.generator = np.random.default_rng(seed)
        self.views: dict[bytes, View] = {}
        self.moves: list[Move] = []
        self.episodes = self.terminated = 0
        self._expanded: set[bytes] = set()
        self._rows: dict[tuple[int, bool], Row] = {}
        self._penalties: set[float] = set()  # what masked actions paid for doing nothing
        self._earnings: set[float] = set()  # what legal actions paid for doing something
        self._idle: dict[float, Move] = {}  # legal actions that did nothing, by reward

    def explore(self, moves: int) -> None:
        """Play episodes, with a liking for new states, until so many moves have been tried."""
        while len(self.moves) < moves:
            key, state = random.episode_key(self.seed, self.episodes), self._blank()
            self.episodes += 1
            view = self._view(self._move(state, RESET, key, 0, True).successor)
            for step in range(1, min(self.model.time_limit(None), _LONGEST_EPISODE) + 1):
                if view.terminal or len(self.moves) >= moves:
                    break
                view = self._go_on(view, key, step)
            self.terminated += view.terminal

    def _blank(self) -> Row:
        return np.zeros(self.model.state_width, self.model.state_dtype)

    def _go_on(self, view: View, key: random.Key, step: int) -> View:
        is_new = view.state.tobytes() not in self._expanded
        self._expanded.add(view.state.tobytes())
        legal, masked = (self.generator.permutation(np.flatnonzero(view.mask == flag)).tolist() for flag in (1, 0))
        for action in masked[: _TRIED_MASKED if is_new else 1]:
            self._require_no_effect(self._move(view.state, action, key, step, False))
        moves = [self._move(view.state, action, key, step, True) for action in legal[: _TRIED_LEGAL if is_new else 2]]
        if is_new and self.rules.outcomes_per_step > 1:
            self._try_outcomes(view.state, legal[0])
        views = [self._view(move.successor) for move in moves]
        return next(
            (each for each in views if not each.terminal and each.state.tobytes() not in self._expanded), views[0]
        )

    def _move(self, state: Row, action: int, key: random.Key, step: int, is_legal: bool) -> Move:
        successor = state.copy()
        if action == RESET:
            reward, fault = 0.0, contract.start(self.rules, successor, *key)
        else:
            reward, fault = contract.advance(self.rules, successor, action, *key, step)
        move = Move(state, action, key, step, float(reward), int(fault), successor)
        self.moves.append(move)
        if is_legal:
            self._require_no_fault(state, action, move.fault)
            if action != RESET and contract.same_row(state, successor):
                self._idle.setdefault(move.reward, move)
            elif action != RESET:
                self._earnings.add(move.reward)
        return move

    def _try_outcomes(self, state: Row, action: int) -> None:
        """The unlikely ones too."""
        for outcome in self.generator.permutation(self.rules.outcomes_per_step)[:_TRIED_OUTCOMES].tolist():
            if contract.probability(self.rules, state, action, outcome) > 0:
                successor = self._blank()
                fault = contract.write_outcome(self.rules, state, action, outcome, successor)[1]
                self._require_no_fault(state, action, fault)
                self._view(successor)

    def _require_no_fault(self, state: Row, action: int, fault: int) -> None:
        if not fault:
            return
        message, given = contract.fault_messages(self.model)[fault], {"state": state, "action": action}
        if action == RESET:
            raise self.rules.reset_probability.error(f"is wrong: {message}")
        if fault == contract.BAD_PROBABILITIES:
            raise self.rules.step_probability.error(f"is wrong: {message}", given)
        if fault == contract.REWARD_NOT_FINITE:
            raise self.rules.step.error(f"is wrong: {message}", given)
        raise self.rules.step.error(f"refuses an action that the mask allows: {message}", given)

    def _require_no_effect(self, move: Move) -> None:
        if move.fault or not self.strict_masks:
            return
        if contract.same_row(move.state, move.successor):
            self._penalties.add(move.reward)
        elif not self._view(move.successor).terminal:
            raise self._masks_disagree(f"forbids an action that step carries out, reaching {move.successor}", move)

    def require_no_hidden_refusal(self) -> None:
        for reward in self._penalties & self._idle.keys() - self._earnings:
            problem = (
                f"allows an action that step treats as it does forbidden ones, with no change and reward {reward:g}"
            )
            raise self._masks_disagree(problem, self._idle[reward])

    def _masks_disagree(self, problem: str, move: Move) -> ModelFault:
        return self.rules.legal.error(f"{problem}. If that is meant, pass strict_masks=False", move._asdict())

    def _view(self, state: Row) -> View:
        if state.tobytes() not in self.views:
            self.views[state.tobytes()] = self._inspect(state)
        return self.views[state.tobytes()]

    def _inspect(self, state: Row) -> View:
        model, rules, given = self.model, self.rules, {"state": state}
        if np.isnan(state).any():
            raise ModelFault(f"{model.name}: reset or step wrote {state}, but a state may not hold NaN")
        if not rules.valid(rules.params, state):
            raise rules.valid.error("rejects a state that an episode reaches", given)
        mask = np.zeros(model.num_actions, np.int8)
        observation = np.zeros(model.observation_size, model.observation_space.dtype)
        contract.write_mask(rules, state, mask)
        contract.write_observation(rules, state, observation)
        answers = (each(rules.params, state) for each in (rules.player, rules.row))
        view = View(state, bool(rules.terminal(rules.params, state)), *map(int, answers), mask, observation)  # type: ignore[arg-type, call-arg]
        if ((mask != 0) & (mask != 1)).any():
            raise rules.legal.error(f"wrote {mask}, but a mask holds only 0 and 1", given)
        if not view.terminal and not mask.any():
            raise rules.legal.error("allows no action in a state that is not terminal: allow one, or end there", given)
        if problem := _outside(model.observation_space, observation):
            source = "wrote" if model.observe else "is by default the state, and so gave"
            raise rules.observe.error(f"{source} an observation outside {model.observation_space}: {problem}", given)
        if not 0 <= view.player < model.num_players:
            raise rules.player.error(f"returned {view.player}, but num_players is {model.num_players}", given)
        self._require_own_row(view)
        return view

    def _require_own_row(self, view: View) -> None:
        if self.model.finite is None:
            return
        if not 0 <= view.row < (rows := self.model.finite.num_rows):
            raise self.rules.row.error(f"returned {view.row}, but a row is from 0 to {rows - 1}", view._asdict())
        other = self._rows.setdefault((view.row, view.terminal), view.state)
        if not contract.same_row(other, view.state):
            problem = f"returned {view.row}, as for state {other}, but a row holds one live and one terminal state"
            raise self.rules.row.error(problem, view._asdict())


def _outside(space: Any, observation: NDArray[Any]) -> str | None:
    least, most = conventions.bounds(space)
    for index in np.flatnonzero(~((least <= observation) & (observation <= most))):
        return f"element {index} is {observation[index]}, and must be from {least[index]} to {most[index]}"
    return None
