"""Python games as a VectorEnv, beside the faster of Gymnasium's own two."""

import contextlib
import functools

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.timing import best_rate
from fastenv.muzero import vector_env

ENVS = 16


def stepping(envs, calls=20):
    batches = np.random.default_rng(0).integers(envs.single_action_space.n, size=(calls, ENVS))
    envs.reset(seed=0)

    def run():
        for batch in batches:
            envs.step(batch)
        return ENVS * calls

    return run


def gymnasium_rate(name):
    def rate(kind):
        make = functools.partial(gym.make, name, disable_env_checker=True)
        with contextlib.closing(kind([make] * ENVS, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)) as envs:
            return best_rate(stepping(envs))

    return max(rate(gym.vector.SyncVectorEnv), rate(gym.vector.AsyncVectorEnv))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "ALE/DonkeyKong-v5"])
def test_step(race, name):
    with vector_env(name, ENVS) as envs:
        work = f"`GameVectorEnv.step`, {ENVS} × {name}, {envs.workers} workers"
        race(work, stepping(envs), "the faster of Sync and AsyncVectorEnv", lambda: gymnasium_rate(name))
