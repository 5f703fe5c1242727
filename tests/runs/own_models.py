"""Models of a user's own, which the tests name as tests.runs.own_models:name."""

from gymnasium import spaces

import fastenv
from fastenv import tcp

STATES = ["=1+1", "[/bold] $x^{$", "'quoted", "007", " padded ", "line\nbreak\x1b[2J", "../état;1", "@end"]
ACTIONS = ["+go", "-1", 'say "a,b"']


def awkward(reward=5.0, label="7", loud=False):
    """A chain whose names mean something to spreadsheets, terminals and Matplotlib."""
    return tcp.Machine(
        name="[/red] $\\frac{$",
        states=STATES,
        actions=ACTIONS,
        start=STATES[0],
        moves=[(STATES[row], ACTIONS[row % 3], STATES[row + 1]) for row in range(len(STATES) - 1)],
        reward=lambda state, action, to: reward if to == STATES[-1] else -1,
        terminates=lambda state, action, to: to == STATES[-1],
        max_episode_steps=200,
    )


def _reset(length, state, chance):
    state[0] = 0


def _step(length, state, action, chance):
    state[0] += 2 * action - 1
    return -1.0, 0


def _terminal(length, state):
    return state[0] == length - 1


def _legal(length, state, mask):
    mask[0], mask[1] = state[0] > 0, True


def _row(length, state):
    return state[0]


def corridor(length=4, row_names=None):
    """Not a machine, and left is illegal in its first cell."""
    return fastenv.Model(
        name="corridor",
        state_width=1,
        action_names=["left", "right"],
        observation_space=spaces.Discrete(length),
        params=length,
        reset=_reset,
        step=_step,
        terminal=_terminal,
        legal=_legal,
        outcomes=fastenv.Outcomes(),
        finite=fastenv.Finite(num_rows=length, row=_row, row_names=row_names),
        max_episode_steps=50,
    )


def endless():
    """Pays for ever, so its undiscounted return has no bound."""
    return tcp.Machine(
        name="endless",
        states=["a", "b"],
        actions=["go"],
        start="a",
        moves=[("a", "go", "b"), ("b", "go", "a")],
        reward=lambda state, action, to: 1,
        terminates=lambda state, action, to: False,
        max_episode_steps=80,
    )


def broken():
    return {}["missing"]


CORRIDOR, SHORT_CORRIDOR = corridor(), corridor(3)
MACHINE = awkward()


def trap():
    """One action ends the episode, and the other leads to paying for ever."""
    return tcp.Machine(
        name="trap",
        states=["start", "pit", "home"],
        actions=["fall", "leave"],
        start="start",
        moves=[("start", "fall", "pit"), ("start", "leave", "home")],
        reward=lambda state, action, to: 5 if to == "home" else -1,
        terminates=lambda state, action, to: to == "home",
    )
