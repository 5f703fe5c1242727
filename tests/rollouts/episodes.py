"""Rollouts in plain Python, one episode at a time."""

from typing import NamedTuple

import numpy as np

from tests import draws


class Episode(NamedTuple):
    states: list  # one more than there are steps
    actions: list
    rewards: list
    earned: float


def by_the_rules(twin, seed, episode, limit):
    key = draws.key(seed, 0, episode)
    states, actions, rewards, earned = [twin.start(key)], [], [], 0.0
    while not twin.terminal(states[-1]) and len(actions) < limit:
        state, step = states[-1], len(states)
        actions.append(draws.choice(twin.legal(state), draws.bits(key, step, draws.ACTION)))
        following, reward = twin.step(state, actions[-1], key, step)
        states.append(following)
        rewards.append(float(np.float32(reward)))
        earned += rewards[-1] * (-1 if twin.player(state) else 1)
    return Episode(states, actions, rewards, earned)


class Move(NamedTuple):
    probability: float
    row: int | None
    action: int | None  # None for a reset
    outcome: object

    @property
    def effect(self):
        return -1 if self.outcome.terminal else self.outcome.row, self.outcome.reward


class Chain:
    """One draw picks action and outcome together, from moves in the order of their effects.

    The first draw picks the start as well, unless the chain is large or a binary search would need another level.
    """

    def __init__(self, mdp, policy):
        self.mdp = mdp
        self.moves = [
            [Move(o.probability * policy[row][a], row, a, o) for a in choices if policy[row][a] for o in choices[a]]
            for row, choices in enumerate(mdp.steps)
        ]
        self.first = [Move(start.probability, None, None, start) for start in mdp.starts]
        if sum(map(len, [self.first, *self.moves])) <= 2**14 and not any(start.terminal for start in mdp.starts):
            odds = [sum(start.probability for start in mdp.starts if start.row == row) for row in range(mdp.rows)]
            moves = [move for listed in self.moves for move in listed if odds[move.row]]
            joined = [move._replace(probability=move.probability * odds[move.row]) for move in moves]
            if self.levels(joined) <= self.levels(self.first):
                self.first = joined
        for listed in (self.first, *self.moves):
            listed.sort(key=lambda move: move.effect)

    def levels(self, first):
        return (max(len({move.effect for move in listed}) for listed in (first, *self.moves)) - 1).bit_length()

    def play(self, seed, episode, limit):
        key, options, taken = draws.key(seed, 0, episode), self.first, []
        for tick in range(limit + 1):
            move = options[draws.pick([each.probability for each in options], draws.bits(key, tick))]
            taken += [move] * (move.action is not None)
            if move.outcome.terminal or len(taken) == limit:
                break
            options = self.moves[move.outcome.row]
        states = [*((each.row,) for each in taken), (self.mdp.state(move.outcome),)]
        rewards = [each.outcome.reward for each in taken]
        return Episode(states, [each.action for each in taken], rewards, sum(rewards))
