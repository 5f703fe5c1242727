"""One of each kind of VectorEnv in the package, by a function of Gymnasium's options."""

import warnings

import gymnasium as gym
import numpy as np

import fastenv
from examples.blocksworld_callbacks import blocksworld
from fastenv.golog import GologAction, GologState
from tests.muzero.own_games import Walk

COUNT = 3
ROUNDS = {"rounds": 3}


def dice():
    """Callbacks that cannot be compiled, since they draw from a generator of their own."""
    state = GologState()
    state.add_fluent("shown", range(6), 0)
    state.die = np.random.default_rng(0)

    def throw(state, times):
        state.fluents["shown"].set_value(int(state.die.integers(6, size=times + 1)[-1]))

    actions = [GologAction("throw", lambda state, times: True, throw, [[0, 1]])]
    return {
        "initial_state": state,
        "actions": actions,
        "goal_function": lambda state: state.fluents["shown"].value == 2,
    }


def by_id(name, **fixed):
    def make(**options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(is out of date|cannot be compiled)")
            return gym.make_vec(name, COUNT, **fixed, **options)

    return make


MAKERS = {
    "tables": by_id("fastenv/Tcp-v0"),
    "rules": by_id("fastenv/CartPole-v0"),
    "golog": by_id("Golog-v0", **blocksworld("abc")),
    "golog, slots": by_id("Golog-v1", **blocksworld("abc")),
    "golog, uncompiled": by_id("Golog-v0", **dice()),
    "game": lambda **options: fastenv.muzero.GameVectorEnv(Walk(), COUNT, workers=0, **options),
    "game, workers": lambda **options: fastenv.muzero.GameVectorEnv(Walk(), COUNT, workers=2, **options),
    "ns3": lambda **options: fastenv.ns3.VectorEnv("a-plus-b", COUNT, settings=ROUNDS, **options),
    "ns3, by id": by_id("ns3ai_gym_env/Ns3-v0", targetName="a-plus-b", ns3Settings=ROUNDS),
}
