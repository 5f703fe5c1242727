"""Small problems with known answers."""

import dataclasses
import functools

import numpy as np

from fastenv import Outcomes, batch
from fastenv.games import tic_tac_toe
from tests.mdps import Mdp, Outcome


def to(row, reward=0.0, probability=1.0):
    return Outcome(probability, row, reward)


def end(reward, probability=1.0):
    return Outcome(probability, 0, reward, True)


def process(*rows):
    """Each row maps its legal actions to their outcomes. All such models share their kernels."""
    return Mdp(4, [to(0)], list(rows)).model(finite=None)


def _odd_rows(params, state):
    return state[0] % len(params.legal) % 2


def duel(mdp):
    """The second player moves in the odd rows, and each action has its first outcome only."""
    return mdp.model(finite=None, outcomes=Outcomes(), num_players=2, player=_odd_rows)


def fields(found):
    names = [field.name for field in dataclasses.fields(found) if field.name != "trees"]
    return {name: getattr(found, name).tolist() for name in names}


def no_knowledge(actions):
    return lambda states: (np.full((len(states), actions), 1 / actions), np.zeros(len(states)))


@functools.cache
def solved_tic_tac_toe():
    """Every live position, and its minimax action values: −inf for a square that is taken."""
    model, moves = tic_tac_toe(), {}
    layer = batch.reset(model, 1)
    while len(layer):
        rows, squares = np.nonzero(batch.legal(model, layer))
        after, rewards, over = batch.step(model, layer[rows], squares)
        for state, *move in zip(layer[rows, 0].tolist(), squares, after[:, 0].tolist(), rewards, strict=True):
            moves.setdefault(state, []).append(move)
        layer = np.unique(after[~over], axis=0)
    q = {}
    for state in reversed(moves):
        q[state] = np.full(9, -np.inf)
        for square, after, reward in moves[state]:
            q[state][square] = reward - (q[after].max() if after in q else 0)
    return np.array(list(q), model.state_dtype)[:, None], np.array(list(q.values()))
