"""The TCP machines through the public calls, beside tuned JAX and other peers."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import envpool
import gymnasium as gym
import numpy as np
import pytest

import fastenv
from benchmarks.timing import best_rate, in_new_process
from fastenv.backend.threads import thread_count

CLIENT = fastenv.tcp.model("client")
AGENTS = 4096
EPISODES = round(4096 * 32768 / 18.8209)  # as many steps as the baseline's rollout takes
NAMES = {"q_learning": "Q-learning", "sarsa": "SARSA", "sarsa_lambda": "SARSA(λ)"}


def jax_rate(task, envs=4096):
    """In a process of its own, since the baseline configures XLA differently for each task."""
    program = Path(__file__).parent / "peers" / "jax_tcp.py"
    options = ["--envs", str(envs), "--cores", str(thread_count(None)), "--seconds", "1"]
    done = subprocess.run([sys.executable, program, task, *options], capture_output=True, check=True)
    return json.loads(done.stdout)["steps_per_second"]


def stepping(envs, count, actions, calls=128):
    """The baseline's loop: 16 batches of actions in turn, each result kept until the next."""
    batches = list(np.random.default_rng(0).integers(actions, size=(16, count), dtype=np.int32)) * (calls // 16)
    envs.reset()

    def run():
        for batch in batches:
            _result = envs.step(batch)
        return count * calls

    return run


def training(model, algorithm, **options):
    return lambda: fastenv.tabular.train(model, algorithm, seed=0, **options).steps


@pytest.mark.parametrize(("count", "target"), [(1, 10), (64, 10), (4096, 2), (65536, 2)])
def test_step(race, count, target):
    run = stepping(gym.make_vec("fastenv/Tcp-v0", num_envs=count), count, 5)
    race(
        f"`VectorEnv.step`, {count:,} env{'s' * (count > 1)}", run, "tuned JAX", lambda: jax_rate("step", count), target
    )


@pytest.mark.parametrize(("per_episode", "target"), [(False, 2), (True, 1)])
def test_rollout(race, per_episode, target):
    def run():
        return fastenv.rollout(CLIENT, episodes=EPISODES, seed=0, per_episode=per_episode).steps

    race(
        f"`rollout`, {'every episode' if per_episode else 'totals'}",
        run,
        "tuned JAX",
        lambda: jax_rate("rollout"),
        target,
    )


@pytest.mark.parametrize("algorithm", NAMES)
def test_learner(race, algorithm):
    run = training(CLIENT, algorithm, agents=AGENTS)
    race(f"{NAMES[algorithm]}, 4,096 agents", run, "tuned JAX", lambda: jax_rate(algorithm), 2)


@pytest.mark.parametrize("count", [1, 4096])
def test_step_with_same_step_autoreset(race, count):
    run = stepping(fastenv.VectorEnv(CLIENT, count, autoreset_mode="SameStep"), count, 5)
    race(f"`step` with `SAME_STEP`, {count:,}", run, "tuned JAX", lambda: jax_rate("step", count))


@pytest.mark.parametrize("count", [1, 4096])
@pytest.mark.parametrize("peer", ["EnvPool", "SyncVectorEnv"])
def test_step_beside_frozen_lake(race, peer, count):
    if peer == "EnvPool":
        theirs = envpool.make_gymnasium("FrozenLake-v1", num_envs=count)
    else:
        theirs = gym.make_vec("FrozenLake-v1", num_envs=count, vectorization_mode="sync")
    peer_rate = functools.partial(best_rate, stepping(theirs, count, 4, calls=16))
    race(f"`step`, {count:,}", stepping(fastenv.VectorEnv(CLIENT, count), count, 5), f"{peer}, FrozenLake", peer_rate)


@pytest.mark.parametrize("algorithm", ["expected_sarsa", "q_lambda"])
def test_other_learner(race, algorithm):
    race(f"`{algorithm}`, 4,096 agents", training(CLIENT, algorithm, agents=AGENTS))


def test_shared_table(race):
    race("Q-learning, one table, 4,096 envs", training(CLIENT, "q_learning", envs=4096))


@pytest.mark.parametrize("work", ["step", "rollout", "q_learning", "sarsa_lambda"])
@pytest.mark.parametrize("machine", ["simplified", "full"])
def test_other_machine(race, machine, work):
    model = fastenv.tcp.model(machine)
    if work == "step":
        race(f"{machine}: `step`, 4,096", stepping(fastenv.VectorEnv(model, 4096), 4096, model.num_actions))
    elif work == "rollout":
        race(f"{machine}: `rollout`, totals", lambda: fastenv.rollout(model, episodes=10**6, per_episode=False).steps)
    else:
        race(f"{machine}: {NAMES[work]}, 4,096 agents", training(model, work, agents=AGENTS, episodes=1000))


def test_start_up(note, tmp_path):
    def seconds(*arguments):
        return in_new_process("-m", "fastenv", *arguments, cache=tmp_path / "cache", cwd=tmp_path)[1]

    note("`fastenv --help`", seconds("--help"), unit="s")
    note("`fastenv train tcp`, first run", seconds("train", "tcp"), unit="s")
    note("`fastenv train tcp`, from the cache", seconds("train", "tcp"), unit="s")


def test_memory_of_a_million_agents(note, tmp_path):
    program = """
import benchmarks.timing, fastenv
fastenv.tabular.train(fastenv.tcp.model(), agents=10**6, record_every=10, seed=0)
print(benchmarks.timing.peak_bytes())
"""
    peak = int(in_new_process("-c", program, cache=tmp_path)[0])
    note("a million agents, `record_every=10`", peak / 1e9, target=2, unit="GB")
