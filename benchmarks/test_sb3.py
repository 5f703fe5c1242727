"""Stepping through the Stable-Baselines3 adapter, beside that library's own DummyVecEnv."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

import fastenv
from benchmarks.timing import best_rate

ENVS = 256


def stepping(envs, calls):
    batches = list(np.random.default_rng(0).integers(envs.action_space.n, size=(calls, ENVS)))
    envs.seed(0)
    envs.reset()

    def run():
        for batch in batches:
            _result = envs.step(batch)
        return ENVS * calls

    return run


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("fastenv/Tcp-v0", "fastenv/Tcp-v0"), ("fastenv/CartPole-v0", "CartPole-v1")]
)
def test_step(race, ours, theirs, mode):
    envs = fastenv.adapters.sb3.VecEnv(gym.make_vec(ours, num_envs=ENVS, autoreset_mode=mode))
    peer = stepping(DummyVecEnv([lambda: gym.make(theirs, disable_env_checker=True)] * ENVS), calls=16)
    work = f"`sb3.VecEnv.step`, {ENVS} × {ours}, {mode}"
    race(work, stepping(envs, calls=128), f"`DummyVecEnv` of {theirs}", lambda: best_rate(peer), 20)
