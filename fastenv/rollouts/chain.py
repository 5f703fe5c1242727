"""A finite model with a policy folded in: a Markov chain, in which a whole step is one draw.

State 0 of the chain is "between episodes". Every ending leads to it, and its outcomes begin the next
episode, so a reset is a move like any other and the SIMD loops need no branch.
"""

import dataclasses
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.model import Model
from fastenv.tables import Sampler, Tabulation, Transitions, policy_probabilities, tabulate
from fastenv.tables.sampler import Searchable, fastest, merged

_MOST_JOINED = 2**14
_MOVE = np.dtype(
    [
        ("origin", np.uint32),  # states of the chain
        ("successor", np.uint32),
        ("from_slot", np.uint32),  # states of the model
        ("to_slot", np.uint32),
        ("action", np.int32),
        ("reward", np.float32),
        ("probability", np.float64),
    ],
    align=True,
)


@dataclasses.dataclass(frozen=True)
class Chain:
    moves: NDArray[np.void]  # in the order of `transitions`
    transitions: Transitions
    sampler: Sampler
    scalar_sampler: Searchable
    idle_moves: int  # in each episode: 1 if state 0 only resets, and 0 if it takes the first step as well
    reward_range: float  # the largest reward, in units of the finest bit that any has, or of 1


_uniform_chains: "weakref.WeakKeyDictionary[Model, Chain]" = weakref.WeakKeyDictionary()


def chain_of(model: Model, policy: Any) -> Chain:
    if policy is not None:
        return _fold(tabulate(model), policy)
    if model not in _uniform_chains:
        _uniform_chains[model] = _fold(tabulate(model), None)
    return _uniform_chains[model]


def _fold(table: Tabulation, policy: Any) -> Chain:
    moves = _moves(table, policy)
    joined = _with_first_step(moves)
    moves = moves if joined is None else joined
    # Moves that differ only in their action end up side by side, where the sampler merges them.
    moves = moves[np.lexsort((moves["reward"], moves["successor"], moves["origin"]))]
    first = np.searchsorted(moves["origin"], np.arange(table.live.sum() + 2))
    transitions = Transitions(first, *(moves[name].copy() for name in ("probability", "successor", "reward")))
    flat = merged(transitions)
    return Chain(moves, transitions, fastest(flat), flat, int(joined is None), _range_of(moves["reward"]))


def _moves(table: Tabulation, policy: Any) -> NDArray[np.void]:
    _, probability, slot, reward = table.transitions
    source = table.transitions.source
    row, action = np.divmod(source, table.legal.shape[1])
    number = np.append(np.cumsum(table.live) * table.live, 0)  # of each row, and of the reset
    moves = np.empty(len(source), _MOVE)
    moves["origin"], moves["successor"] = number[row], np.where(slot & 1, 0, number[slot >> 1])
    moves["from_slot"], moves["to_slot"], moves["action"], moves["reward"] = 2 * row, slot, action, reward
    moves["probability"] = probability * np.append(policy_probabilities(table, policy), 1)[source]
    return moves[moves["probability"] > 0]


def _with_first_step(moves: NDArray[np.void]) -> NDArray[np.void] | None:
    """Join each reset to the step that follows, saving a move an episode; unless that deepens the search."""
    resets, steps = moves[moves["origin"] == 0], moves[moves["origin"] > 0]
    if len(moves) > _MOST_JOINED or (resets["successor"] == 0).any():
        return None
    odds = np.bincount(resets["successor"], resets["probability"], moves["origin"].max() + 1)
    openings = steps[odds[steps["origin"]] > 0]
    openings["probability"] *= odds[openings["origin"]]
    openings["origin"] = 0
    joined = np.concatenate([openings, steps])
    return joined if _depth(joined) <= _depth(moves) else None


def _depth(moves: NDArray[np.void]) -> int:
    distinct = set(moves[["origin", "successor", "reward"]].tolist())
    return int(np.bincount([origin for origin, _, _ in distinct]).max() - 1).bit_length()


def _range_of(rewards: NDArray[np.float32]) -> float:
    sizes = np.unique(np.abs(rewards)).astype(np.float64)
    fractions, exponents = np.frexp(sizes[sizes > 0])
    significands = (fractions * 2**24).astype(np.int64)
    finest = np.ldexp(significands & -significands, exponents - 24).min(initial=1)
    return float(sizes.max(initial=1) / finest)
