"""The device cuda through the public calls, beside JAX and mctx on the same card."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastenv
from fastenv import cuda

try:
    CARD = cuda.describe_device().partition(",")[0]
except cuda.NoDeviceError as error:
    pytest.skip(str(error), allow_module_level=True)

CLIENT = fastenv.tcp.model("client")
LANES, STEPS = 2**20, 2**15
MEAN_LENGTH = 18.8209  # of an episode under uniform actions


@functools.cache
def peer_rate(program, *arguments):
    """In a process of its own, which has given the card back before fastenv is timed."""
    command = [sys.executable, Path(__file__).parent / "peers" / program, *map(str, arguments)]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)["rate"]


def jax_rate(task):
    return lambda: peer_rate("jax_tcp_gpu.py", task, "--lanes", LANES, "--steps", STEPS)


def test_rollout(race):
    def run():
        episodes = round(LANES * STEPS / MEAN_LENGTH)
        return fastenv.rollout(CLIENT, episodes=episodes, seed=0, per_episode=False, device="cuda").steps

    race(f"`rollout`, totals, on {CARD}", run, "tuned JAX", jax_rate("rollout"), 2)


@pytest.mark.parametrize("algorithm", ["q_learning", "sarsa", "sarsa_lambda"])
def test_learner(race, algorithm):
    """With about as many steps as the baseline takes, and like it with one total for each agent."""
    pilot = fastenv.tabular.train(CLIENT, algorithm, agents=64, episodes=STEPS // 10, seed=0)
    episodes = round(STEPS / pilot.lengths.mean())
    options = {"agents": LANES, "episodes": episodes, "record_every": episodes, "seed": 0, "device": "cuda"}

    def run():
        return fastenv.tabular.train(CLIENT, algorithm, **options).steps

    race(f"`{algorithm}`, {LANES:,} agents, on {CARD}", run, "tuned JAX", jax_rate(algorithm), 2)


@pytest.mark.parametrize("rollouts", [True, False])
@pytest.mark.parametrize(("roots", "simulations"), [(2**12, 800), (2**16, 200)])
def test_search(race, roots, simulations, rollouts):
    model = fastenv.games.connect_four()
    states, options = fastenv.batch.reset(model, roots), {} if rollouts else {"rollout_steps": 0}
    flags = "--roots", roots, "--simulations", simulations, *["--no-rollouts"] * (not rollouts)

    def run():
        return fastenv.mcts.search(
            model, states, simulations=simulations, seed=0, device="cuda", **options
        ).visits.sum()

    work = f"Connect Four, {roots:,} roots × {simulations}{', no rollouts' * (not rollouts)}, on {CARD}"
    peer = functools.partial(peer_rate, "mctx_connect_four.py", *flags)
    race(work, run, "mctx with pgx", peer, 10 if rollouts else None, "simulations/s")


@pytest.mark.parametrize("count", [4096, LANES])
def test_step(race, count):
    from numba.cuda import to_device

    envs = fastenv.VectorEnv(CLIENT, count, device="cuda")
    batches = list(map(to_device, np.random.default_rng(0).integers(5, size=(16, count), dtype=np.int32))) * 8
    envs.reset(seed=0)

    def run():
        for batch in batches:
            _result = envs.step(batch)
        return count * len(batches)

    race(f"`VectorEnv.step`, {count:,} envs, on {CARD}", run)
