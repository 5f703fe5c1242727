"""Stepping through the Stable-Baselines3 adapter, beside that library's own DummyVecEnv."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

import fastenv
from benchmarks.timing import best_rate


def stepping(envs, calls):
    batches = list(np.random.default_rng(0).integers(envs.action_space.n, size=(calls, envs.num_envs)))
    envs.seed(0)
    envs.reset()

    def run():
        for batch in batches:
            _result = envs.step(batch)
        return envs.num_envs * calls

    return run


PEERS = {"fastenv/Tcp-v0": "fastenv/Tcp-v0", "fastenv/CartPole-v0": "CartPole-v1"}
USUAL = [(ours, mode, 256, 20) for ours in PEERS for mode in ("NextStep", "SameStep")]
ODD = [("fastenv/CartPole-v0", "NextStep", count, target) for count, target in ((1, 2), (7, 2), (1000, 20))]


@pytest.mark.parametrize(("ours", "mode", "count", "target"), USUAL + ODD)
def test_step(race, ours, mode, count, target):
    theirs = PEERS[ours]
    envs = fastenv.adapters.sb3.VecEnv(gym.make_vec(ours, num_envs=count, autoreset_mode=mode))
    peer = stepping(
        DummyVecEnv([lambda: gym.make(theirs, disable_env_checker=True)] * count), calls=max(16, 128 // count)
    )
    work = f"`sb3.VecEnv.step`, {count:,} × {ours}, {mode}"
    race(work, stepping(envs, calls=128), f"`DummyVecEnv` of {theirs}", lambda: best_rate(peer), target)
