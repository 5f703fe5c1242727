"""Finite decision processes as plain lists, for the oracles, and as models that all share their kernels."""

import dataclasses
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

from fastenv import Finite, Model, Outcomes
from tests import draws

MOST_OUTCOMES = 20


class Outcome(NamedTuple):
    probability: float
    row: int
    reward: float = 0.0
    terminal: bool = False


@dataclasses.dataclass
class Mdp:
    actions: int
    starts: list[Outcome]
    steps: list[dict[int, list[Outcome]]]  # for each row, the outcomes of each legal action; empty if never live
    limit: int = 30

    @property
    def rows(self):
        return len(self.steps)

    @property
    def legal(self):
        return np.array([[action in row for action in range(self.actions)] for row in self.steps])

    def start(self, key):
        return sample(self.starts, draws.bits(key, 0))

    def step(self, row, action, key, step):
        return sample(self.steps[row][action], draws.bits(key, step))

    def state(self, outcome):
        return outcome.row + self.rows * outcome.terminal

    def model(self, **changes):
        """A state is its row, plus the number of rows if it is terminal. An illegal action is fault 1."""
        outcomes = np.zeros((self.rows + 1, self.actions, MOST_OUTCOMES, 3))
        for row, choices in enumerate([*self.steps, {0: self.starts}]):
            for action, listed in choices.items():
                outcomes[row, action, : len(listed)] = [(o.probability, self.state(o), o.reward) for o in listed]
        legal = self.legal
        outcomes[:-1][~legal, 0, 0] = 1
        fields = {
            "name": "mdp",
            "state_width": 1,
            "action_names": [f"a{action}" for action in range(self.actions)],
            "observation_space": spaces.Discrete(self.rows),
            "params": Params(outcomes, legal),
            "reset": _reset,
            "step": _step,
            "terminal": _terminal,
            "legal": _legal,
            "observe": _observe,
            "valid": _valid,
            "outcomes": Outcomes(
                per_step=MOST_OUTCOMES,
                step_probability=_step_probability,
                per_reset=MOST_OUTCOMES,
                reset_probability=_reset_probability,
            ),
            "finite": Finite(num_rows=self.rows, row=_row, states=np.flatnonzero(legal.any(axis=1))),
            "faults": ["that action is masked"],
            "max_episode_steps": self.limit,
        }
        return Model(**fields | changes)


def sample(outcomes, bits):
    return outcomes[draws.pick([outcome.probability for outcome in outcomes], bits)]


def random_mdp(
    seed, rows, actions, *, outcomes=3, starts=3, masked=0.3, ending=0.1, ends_at_once=0.0, rewards=None, limit=30
):
    """Rewards are arbitrary float32 numbers, unless a list is given. One action always has all its `outcomes`."""
    rng = np.random.default_rng(seed)

    def distribution(count, ending, paid):
        def reward():
            return float(np.float32(rng.normal() if rewards is None else rng.choice(rewards))) if paid else 0.0

        shares = rng.dirichlet(np.full(count, 3.0)).tolist()
        return [Outcome(share, int(rng.integers(rows)), reward(), bool(rng.random() < ending)) for share in shares]

    steps = []
    for _ in range(rows):
        legal = np.flatnonzero(rng.random(actions) >= masked).tolist() or [int(rng.integers(actions))]
        steps.append({action: distribution(rng.integers(min(outcomes, 4)) + 1, ending, True) for action in legal})
    steps[0][min(steps[0])] = distribution(outcomes, ending, True)
    return Mdp(actions, distribution(starts, ends_at_once, False), steps, limit)


def mdps(rows=(1, 8), actions=(1, 4), **changes):
    """An argument given as a pair is a range, and any other is a strategy."""
    strategies = {
        "outcomes": st.integers(1, 4),
        "starts": st.integers(1, 4),
        "masked": st.sampled_from([0.0, 0.4]),
        "ending": st.sampled_from([0.1, 0.0, 0.5]),
        "ends_at_once": st.sampled_from([0.0, 0.4]),
        "rewards": st.sampled_from([None, (-1, 0, 0, 2)]),
        "limit": st.integers(1, 12),
    }
    return st.builds(
        random_mdp, st.integers(0, 2**32), st.integers(*rows), st.integers(*actions), **strategies | changes
    )


def searched_mdps(rows=(1, 8), actions=(1, 4), **changes):
    """One action has too many outcomes for a tree in registers, so all of these share a type of sampler."""
    return mdps(rows, actions, outcomes=st.just(MOST_OUTCOMES), rewards=st.none(), **changes)


SEEDS = st.integers(0, 2**64 - 1)


class Params(NamedTuple):
    outcomes: np.ndarray  # (rows + 1, actions, outcomes, 3): probability, state, reward. The last row is the reset
    legal: np.ndarray


def _reset(params, state, outcome):
    state[0] = params.outcomes[-1, 0, outcome, 1]


def _reset_probability(params, outcome):
    return params.outcomes[-1, 0, outcome, 0]


def _step(params, state, action, outcome):
    if not params.legal[state[0], action]:
        return 0.0, 1
    reward = params.outcomes[state[0], action, outcome, 2]
    state[0] = params.outcomes[state[0], action, outcome, 1]
    return reward, 0


def _step_probability(params, state, action, outcome):
    return params.outcomes[state[0], action, outcome, 0]


def _terminal(params, state):
    return state[0] >= len(params.legal)


def _legal(params, state, mask):
    for action in range(len(mask)):
        mask[action] = params.legal[state[0], action]


def _row(params, state):
    return state[0] % len(params.legal)


def _observe(params, state, observation):
    observation[0] = _row(params, state)


def _valid(params, state):
    return 0 <= state[0] < 2 * len(params.legal)
