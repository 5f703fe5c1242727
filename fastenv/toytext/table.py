"""A table of transitions as a model. A state is its number, plus the number of states once it is terminal."""

import collections
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from fastenv import checks
from fastenv.model import Finite, Model, Outcomes
from fastenv.model.rules import PROBABILITY_TOLERANCE

State = NDArray[np.int32]
_OUTCOME = np.dtype([("probability", np.float64), ("successor", np.int32), ("reward", np.float32)], align=True)


class _Table(NamedTuple):
    outcomes: NDArray[np.void]  # (states, actions, most outcomes), padded with impossible ones
    starts: NDArray[np.void]
    masks: NDArray[np.int8]  # (states, actions)
    observations: NDArray[np.int32]  # (2 * states,)


def from_table(
    table: Any,
    start: ArrayLike,
    *,
    name: str = "table",
    masks: ArrayLike | None = None,
    observations: ArrayLike | None = None,
    action_names: Sequence[str] | None = None,
    **fields: Any,
) -> Model:
    """`table[state][action]` lists `(probability, next state, reward, terminated)`, as `env.unwrapped.P` does.

    `start` is a state, or the probability of each. `masks` is (states, actions), and by default allows every action.
    `observations` is (states,), and by default each state's number. Other keywords are fields of `Model`.
    """
    outcomes = _outcomes(table)
    states, actions, most = outcomes.shape
    allowed = np.ones((states, actions), np.int8) if masks is None else np.asarray(masks)
    if allowed.shape != (states, actions):
        raise ValueError(f"masks must have shape ({states}, {actions}), not {allowed.shape}")
    checks.refuse_where((allowed != 0) & (allowed != 1), "masks", allowed, "it must be 0 or 1")
    seen = np.arange(states) if observations is None else checks.numbers("observations", observations)
    if seen.shape != (states,):
        raise ValueError(f"observations must have shape ({states},), not {seen.shape}")
    checks.refuse_where(~np.isin(seen, np.arange(states)), "observations", seen, f"it must be from 0 to {states - 1}")
    if action_names is not None and len(action_names) != actions:
        raise ValueError(f"there are {len(action_names)} action_names for {actions} actions")
    starts = _starts(start, states)
    return Model(
        name=name,
        state_width=1,
        action_names=[str(action) for action in range(actions)] if action_names is None else action_names,
        observation_space=spaces.Discrete(int(seen.max()) + 1, dtype=np.int32),
        params=_Table(outcomes, starts, allowed.astype(np.int8), np.tile(seen, 2).astype(np.int32)),
        reset=_reset,
        step=_step,
        terminal=_terminal,
        legal=_legal,
        observe=_observe,
        valid=_valid,
        outcomes=Outcomes(
            per_step=most,
            step_probability=_step_probability,
            per_reset=len(starts),
            reset_probability=_reset_probability,
        ),
        finite=Finite(num_rows=states, row=_row),
        **fields,
    )


def _outcomes(table: Any) -> NDArray[np.void]:
    rows = [_items(f"table[{state}]", row) for state, row in enumerate(_items("table", table))]
    merged = []
    for state, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"table[{state}] has {len(row)} actions, but table[0] has {len(rows[0])}")
        merged += [_merged(f"table[{state}][{action}]", listed, len(rows)) for action, listed in enumerate(row)]
    most = max(map(len, merged))
    checks.require_memory(2 * len(merged) * most * _OUTCOME.itemsize, "the padded table", "use fewer outcomes")
    outcomes = np.zeros((len(merged), most), _OUTCOME)
    for cell, listed in enumerate(merged):
        outcomes[cell, : len(listed)] = listed
    return outcomes.reshape(len(rows), -1, most)


def _items(name: str, numbered: Any) -> list[Any]:
    if not isinstance(numbered, Mapping | list | tuple) or not numbered:
        raise TypeError(f"{name} must be a list or a dict, and not empty, but it is {numbered!r:.80}")
    if isinstance(numbered, Mapping) and (missing := set(range(len(numbered))) - numbered.keys()):
        raise ValueError(f"{name} must have the keys 0 to {len(numbered) - 1}, but it lacks {min(missing)}")
    return [numbered[index] for index in range(len(numbered))]


def _merged(name: str, listed: Any, states: int) -> list[tuple[float, int, float]]:
    """Each distinct outcome once, in the order listed."""
    shares: dict[tuple[int, float], float] = collections.defaultdict(float)
    for entry in _items(name, listed):
        if not (isinstance(entry, tuple | list) and len(entry) == 4 and entry[3] in (False, True)):
            raise TypeError(f"{name} must list (probability, next state, reward, terminated), not {entry!r:.80}")
        share, successor, reward, terminated = entry
        if not (isinstance(share, numbers.Real) and 0 <= float(share) <= 1 + PROBABILITY_TOLERANCE):
            raise ValueError(f"a probability in {name} is {share!r}, but it must be from 0 to 1")
        successor = checks.whole_number(f"a next state in {name}", successor, 0, states - 1)
        shares[successor + states * bool(terminated), checks.reward(f"a reward in {name}", reward)] += float(share)
    _require_sum_of_one(name, sum(shares.values()))
    return [(share, *effect) for effect, share in shares.items() if share > 0]


def _starts(start: Any, states: int) -> NDArray[np.void]:
    if np.ndim(start) == 0:
        return np.array([(1.0, checks.whole_number("start", start, 0, states - 1), 0.0)], _OUTCOME)
    shares = checks.fractions("start", start)
    if shares.shape != (states,):
        raise ValueError(f"start must be a state, or probabilities of shape ({states},), not {shares.shape}")
    _require_sum_of_one("start", shares.sum())
    return np.array([(shares[state], state, 0.0) for state in np.flatnonzero(shares)], _OUTCOME)


def _require_sum_of_one(name: str, total: float) -> None:
    if abs(total - 1) > PROBABILITY_TOLERANCE:
        raise ValueError(f"the probabilities in {name} add up to {total:g}, but they must add up to 1")


def _reset(table: _Table, state: State, outcome: int) -> None:
    state[0] = table.starts[outcome]["successor"]


def _reset_probability(table: _Table, outcome: int) -> float:
    return table.starts[outcome]["probability"]


def _step(table: _Table, state: State, action: int, outcome: int) -> tuple[float, int]:
    chosen = table.outcomes[state[0], action, outcome]
    state[0] = chosen["successor"]
    return chosen["reward"], 0


def _step_probability(table: _Table, state: State, action: int, outcome: int) -> float:
    return table.outcomes[state[0], action, outcome]["probability"]


def _terminal(table: _Table, state: State) -> bool:
    return state[0] >= len(table.masks)


def _legal(table: _Table, state: State, mask: NDArray[np.int8]) -> None:
    for action in range(len(mask)):
        mask[action] = table.masks[state[0], action]


def _observe(table: _Table, state: State, observation: NDArray[np.int32]) -> None:
    observation[0] = table.observations[state[0]]


def _valid(table: _Table, state: State) -> bool:
    return 0 <= state[0] < len(table.observations)


def _row(table: _Table, state: State) -> int:
    return state[0] - len(table.masks) * _terminal(table, state)
