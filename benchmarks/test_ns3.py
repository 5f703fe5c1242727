"""The bridge itself. The yardstick is one step of Gymnasium's CartPole."""

import contextlib
import os
import random
import signal
import statistics
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import fastenv
from benchmarks.timing import best_rate, in_new_process

LARGE = Path(__file__).parent / "peers" / "large_observation.cc"
ENDLESS = {"rounds": 10**15}


def cartpole_rate():
    """Resets are left out of the time."""
    env, rates = gym.make("CartPole-v1"), []
    for seed in range(5000):
        env.reset(seed=seed)
        started = time.perf_counter()
        for action in (0, 1) * 4:
            env.step(action)
        rates.append(8 / (time.perf_counter() - started))
    return statistics.quantiles(rates, n=10)[-1]


def stepping(env, action, steps):
    def run():
        step = env.step
        for _ in range(steps):
            step(action)
        return steps * getattr(env, "num_envs", 1)

    env.reset()
    return run


@contextlib.contextmanager
def on_one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("action", [[3], np.array([3], np.uint32)], ids=["a list", "an array"])
def test_step(race, action, request):
    with gym.make("ns3ai_gym_env/Ns3-v0", targetName="a-plus-b", ns3Settings=ENDLESS) as env:
        work = f"A + B `Env.step`, {request.node.callspec.id}"
        race(work, stepping(env, action, 10_000), "CartPole", cartpole_rate, 3)


def test_step_on_one_core(race):
    with on_one_core(), fastenv.ns3.Env("a-plus-b", settings=ENDLESS) as env:
        race("A + B `Env.step`, on one core", stepping(env, [3], 10_000), "CartPole", cartpole_rate, 0.5)


@pytest.mark.parametrize("count", [1, 8, 64])
def test_vector_step(race, count):
    with contextlib.closing(fastenv.ns3.VectorEnv("a-plus-b", count, settings=ENDLESS)) as envs:
        race(f"A + B `VectorEnv.step`, {count}", stepping(envs, np.full((count, 1), 3), 500), "CartPole", cartpole_rate)


@pytest.mark.parametrize("name", fastenv.ns3.SCENARIOS)
def test_reset(note, name):
    with fastenv.ns3.Env(name, output=False) as env:
        seconds = []
        for _ in range(100):
            started = time.perf_counter()
            env.reset()
            seconds.append(time.perf_counter() - started)
    note(f"reset of {name}, median", 1000 * statistics.median(seconds), target=509 / 20, unit="ms")


@pytest.mark.parametrize("copy", [True, False])
def test_large_observation(race, copy):
    source, target = np.ones(2**20, np.uint8), np.ones(2**20, np.uint8)

    def memcpy():
        for _ in range(100):
            target[:] = source
        return 100

    with fastenv.ns3.Env(LARGE, settings={"bytes": 2**20}, copy=copy) as env:
        race(f"a 1 MB observation, copy={copy}", stepping(env, 0, 100), "one memcpy", lambda: best_rate(memcpy), 0.5)


def test_waiting(note):
    def used(pid):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

    with fastenv.ns3.Env(LARGE, settings={"napUs": 1_000_000}) as env:
        env.reset()
        before = time.thread_time()
        env.step(0)
        note("Python, waiting for a second", 100 * (time.thread_time() - before), target=1, unit="% of a core")
        family = [env.pid, psutil.Process(env.pid).ppid()]
        before = sum(map(used, family))
        time.sleep(1)
        note("ns-3, waiting for a second", 100 * (sum(map(used, family)) - before), target=1, unit="% of a core")


def test_time_to_raise(note):
    luck, killed, delays = random.Random(0), [], []

    def kill(pid):
        killed.append(time.perf_counter())
        os.kill(pid, signal.SIGKILL)

    with fastenv.ns3.Env("a-plus-b", settings=ENDLESS) as env:
        for trial in range(200):
            env.reset()
            threading.Timer(luck.random() / 100, kill, [env.pid if trial % 10 else os.getpgid(env.pid)]).start()
            with contextlib.suppress(fastenv.ns3.SimulationError):
                while True:
                    env.step([0])
            delays.append(time.perf_counter() - killed[-1])
    note("from a kill to the error, worst of 200", 1000 * max(delays), target=1000, unit="ms")


def test_start(note, tmp_path):
    script = "import fastenv; fastenv.ns3.Env('a-plus-b').reset()"
    for state in ("cold", "cached"):
        note(
            f"a new process, to its first observation, {state}",
            in_new_process("-c", script, cache=tmp_path)[1],
            unit="s",
        )
