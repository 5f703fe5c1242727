"""A slippery grid of any size, for commands on large tables: `benchmarks.large_grid:grid --set side=317`."""

from gymnasium import spaces

import fastenv


def _reset(side, state, chance):
    state[0] = state[1] = side // 2


def _step(side, state, action, slipped):
    heading = (action + slipped) % 4
    state[heading % 2] += 1 if heading < 2 else -1
    return (100.0 if state[0] == side - 1 else -1.0), 0


def _terminal(side, state):
    return min(state[0], state[1]) == 0 or max(state[0], state[1]) == side - 1


def _row(side, state):
    return state[0] * side + state[1]


def _observe(side, state, observation):
    observation[0] = _row(side, state)


def _probability(side, state, action, slipped):
    return 0.1 if slipped else 0.9


def grid(side=317):
    return fastenv.Model(
        name="grid",
        state_width=2,
        action_names=["east", "north", "west", "south"],
        observation_space=spaces.Discrete(side * side),
        params=side,
        reset=_reset,
        step=_step,
        terminal=_terminal,
        observe=_observe,
        outcomes=fastenv.Outcomes(per_step=2, step_probability=_probability),
        finite=fastenv.Finite(num_rows=side * side, row=_row),
        max_episode_steps=200,
    )
