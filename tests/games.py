"""Models that are not finite, each beside its rules in plain Python."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from fastenv import Model, Outcomes
from fastenv.model import random
from tests import draws


class Twin(NamedTuple):
    """A state is a tuple."""

    model: Model
    start: Callable  # (key) -> state
    step: Callable  # (state, action, key, step) -> state, reward
    terminal: Callable
    legal: Callable  # of a live state
    observe: Callable = list
    player: Callable = lambda state: 0


def _indexed(key, step, index):
    return draws.bits((draws.bits(key, step), draws.bits(key[::-1], step)), index)


def _nim_reset(params, state, outcome):
    state[0] = 5 + 4 * outcome


def _nim_step(params, state, action, outcome):
    if action >= state[0]:
        return 0.0, 1
    state[0], state[1] = state[0] - action - 1, 1 - state[1]
    return 1.0 if state[0] == 0 else 0.0, 0


def _nim_legal(params, state, mask):
    for action in range(min(state[0], 3)):
        mask[action] = 1


nim = Model(
    name="nim",
    state_width=2,  # stones, player
    state_dtype=np.int8,
    action_names=["take 1", "take 2", "take 3"],
    observation_space=spaces.MultiDiscrete([10, 2]),
    reset=_nim_reset,
    step=_nim_step,
    terminal=lambda params, state: state[0] == 0,
    legal=_nim_legal,
    player=lambda params, state: state[1],
    valid=lambda params, state: 0 <= state[0] <= 9 and 0 <= state[1] <= 1,
    outcomes=Outcomes(per_reset=2, reset_probability=lambda params, outcome: 0.25 + 0.5 * outcome),
    faults=["there are not that many stones"],
    num_players=2,
)
_nim = Twin(
    nim,
    start=lambda key: ((5, 9)[draws.pick([0.25, 0.75], draws.bits(key, 0))], 0),
    step=lambda state, action, key, step: ((state[0] - action - 1, 1 - state[1]), float(state[0] == action + 1)),
    terminal=lambda state: state[0] == 0,
    legal=lambda state: [0, 1, 2][: state[0]],
    player=lambda state: state[1],
)


def _walker_reset(params, state, chance):
    state[0] = random.uniform(chance) - 0.5


def _walker_step(params, state, action, chance):
    state[0] += (action - 0.5) * params[0] + params[1] * random.normal(chance, 1)
    state[1] = random.integer(chance, 6, 2)
    return state[0] * random.uniform(chance), 0


def _walker_observe(params, state, observation):
    observation[0], observation[3] = state[0], state[1]


walker = Model(
    name="walker",
    state_width=2,  # position, the last throw of a die
    state_dtype=np.float64,
    action_names=["left", "right"],
    observation_space=spaces.Box(-100, 100, (2, 2), np.float32),
    params=(0.5, 0.25),
    reset=_walker_reset,
    step=_walker_step,
    terminal=lambda params, state: abs(state[0]) > 1,
    observe=_walker_observe,
    max_episode_steps=12,
)


def _walk(state, action, key, step):
    first, radius, die, angle = (_indexed(key, step, index) / 2**32 for index in (0, 1, 2, -2))
    noise = math.sqrt(-2 * math.log(1 - radius)) * math.cos(2 * math.pi * angle)
    position = state[0] + ((action - 0.5) * 0.5 + 0.25 * noise)
    return (position, int(6 * die)), position * first


_walker = Twin(
    walker,
    start=lambda key: (_indexed(key, 0, 0) / 2**32 - 0.5, 0),
    step=_walk,
    terminal=lambda state: abs(state[0]) > 1,
    legal=lambda state: [0, 1],
    observe=lambda state: np.float32([[state[0], 0], [0, state[1]]]).tolist(),
)

_WORDS, _LAMPS = 40, 300


def _is_lit(state, lamp):
    return state[lamp % _WORDS] >> np.uint64(63 - lamp // _WORDS) & np.uint64(1) != 0


def _lamps_step(params, state, action, outcome):
    state[action % _WORDS] |= np.uint64(1) << np.uint64(63 - action // _WORDS)
    return action / 7, 0


def _lamps_legal(params, state, mask):
    for lamp in range(_LAMPS):
        mask[lamp] = not _is_lit(state, lamp)


lamps = Model(
    name="lamps",
    state_width=_WORDS,
    state_dtype=np.uint64,
    action_names=[f"light {lamp}" for lamp in range(_LAMPS)],
    observation_space=spaces.Box(0, 2**64 - 1, (_WORDS,), np.uint64),
    reset=lambda params, state, outcome: None,
    step=_lamps_step,
    terminal=lambda params, state: state[0] != 0 or state[_WORDS - 1] != 0,
    legal=_lamps_legal,
    outcomes=Outcomes(),
    max_episode_steps=15,
)


def _light(state, action, key, step):
    bit, word = divmod(action, _WORDS)
    return (*state[:word], state[word] + 2 ** (63 - bit), *state[word + 1 :]), action / 7


_lamps = Twin(
    lamps,
    start=lambda key: (0,) * _WORDS,
    step=_light,
    terminal=lambda state: bool(state[0] or state[-1]),
    legal=lambda state: [lamp for lamp in range(_LAMPS) if state[lamp % _WORDS] >> 63 - lamp // _WORDS & 1 == 0],
)

TWINS = {"nim": _nim, "walker": _walker, "lamps": _lamps}


def twin_of(mdp, model=None):
    def step(state, action, key, step):
        outcome = mdp.step(state[0], action, key, step)
        return (mdp.state(outcome),), outcome.reward

    return Twin(
        model or mdp.model(),
        start=lambda key: (mdp.state(mdp.start(key)),),
        step=step,
        terminal=lambda state: state[0] >= mdp.rows,
        legal=lambda state: sorted(mdp.steps[state[0]]),
        observe=lambda state: state[0] % mdp.rows,
    )


def mask_of(twin, state):
    legal = set() if twin.terminal(state) else set(twin.legal(state))
    return [action in legal for action in range(twin.model.num_actions)]
