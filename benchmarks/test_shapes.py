"""Environments, rollouts and learners on sizes and forms that they were not tuned to."""

import dataclasses
import functools
import json

import gymnasium as gym
import numpy as np
import pytest

import fastenv
from benchmarks.large_grid import grid
from benchmarks.peers import fused_ridge, large_tables, scalar_q_learning
from benchmarks.test_tcp import CLIENT, stepping, training
from benchmarks.timing import best_rate, in_new_process
from fastenv.storage import cache_folder
from tests.tutorial import tutorial_model

KEPT, WITHIN, SIDE = 0.6, 0.667, 317
BY_HAND = "a Numba kernel by hand"
FORMS = {
    "`uint8`": lambda actions: actions.astype(np.uint8),
    "`int64`": lambda actions: actions.astype(np.int64),
    "a column of an array": lambda actions: np.stack([actions, actions], axis=1)[:, 0],
    "a list": np.ndarray.tolist,
}


@pytest.fixture
def beside(note):
    """Time both sides twice, in turn. The best of each counts."""

    def time(work, run, peer, peer_run, target=None, unit="steps/s", seconds=0.25):
        rates = [best_rate(each, seconds) for each in (run, peer_run) * 2]
        note(work, max(rates[::2]), peer, max(rates[1::2]), target, unit)

    return time


def steps_of(count, form=lambda actions: actions, model=CLIENT, **options):
    envs, rng = fastenv.VectorEnv(model, count, **options), np.random.default_rng(0)
    batches = [form(each) for each in rng.integers(model.num_actions, size=(8, count), dtype=np.int32)]
    batches *= max(1, min(16, 2**19 // count))
    envs.reset(seed=0)

    def run():
        for batch in batches:
            _result = envs.step(batch)
        return count * len(batches)

    return run


@pytest.mark.parametrize(("count", "tuned"), [(7, 8), (1000, 1024), (1000, 4096), (4099, 4096), (10**6, 65536)])
def test_odd_batch(beside, count, tuned):
    beside(f"`step`, {count:,} envs", steps_of(count), f"{tuned:,} envs", steps_of(tuned), KEPT)


@pytest.mark.parametrize("count", [7, 1000, 10**6])
@pytest.mark.parametrize("form", FORMS)
def test_form_of_actions(beside, form, count):
    beside(f"`step`, {count:,} envs, {form}", steps_of(count, FORMS[form]), "`int32`", steps_of(count), KEPT)


@pytest.mark.parametrize(("make", "count"), [(fastenv.tcp.model, 10**6), (fastenv.games.cartpole, 10**5)])
def test_step_on_all_threads(beside, make, count):
    ours, one = (steps_of(count, model=make(), threads=threads) for threads in (None, 1))
    beside(f"{make().name}: `step`, {count:,} envs, all threads", ours, "one thread", one)


def test_taxi(beside):
    ours = stepping(fastenv.VectorEnv(fastenv.toytext.model("Taxi-v4"), 4096), 4096, 6)
    theirs = stepping(large_tables.TaxiEnvs(gym.make("Taxi-v4").unwrapped, 4096), 4096, 6)
    beside("Taxi-v4: `step`, 4,096 envs", ours, BY_HAND, theirs, WITHIN)


def test_one_env_with_its_resets(beside):
    def playing(env):
        actions = np.random.default_rng(0).integers(4, size=2000).tolist()
        env.reset(seed=0)

        def run():
            for action in actions:
                if any(env.step(action)[2:4]):
                    env.reset()
            return len(actions)

        return run

    ours, theirs = (playing(gym.make(name)) for name in ("fastenv/FrozenLake-v1", "FrozenLake-v1"))
    beside("one FrozenLake `Env`, with its resets", ours, "Gymnasium's", theirs, 2)


@pytest.mark.parametrize("count", [1, 1000, 10**6])
def test_batch_step(beside, count):
    ridge, theirs = tutorial_model(), fused_ridge.Envs(count)
    states, actions = fastenv.batch.reset(ridge, count, seed=0), np.random.default_rng(0).integers(4, size=count)
    ours = functools.partial(fastenv.batch.step, ridge, states, actions, seed=0)
    work = f"`batch.step`, {count:,} state{'s' * (count > 1)}"
    beside(work, lambda: len(ours()[1]), BY_HAND, lambda: len(theirs.step(actions)[1]))


@pytest.mark.parametrize("episodes", [1, 7, 1000])
def test_few_episodes(note, episodes):
    rate = best_rate(lambda: bool(fastenv.rollout(CLIENT, episodes=episodes, seed=0)), 0.25)
    note(f"a whole `rollout` of {episodes:,}", 1e6 / rate, unit="µs")


def test_one_agent(beside):
    ours, theirs = training(CLIENT, "q_learning", episodes=10**6), lambda: scalar_q_learning.train(10**6)
    beside("Q-learning, one agent, a million episodes", ours, "scalar Numba loop", theirs, WITHIN)


@pytest.mark.parametrize("agents", [7, 200, 300, 500, 1000])
def test_odd_agents(beside, agents):
    """The same number of episodes in all, so that both pay as much for the call."""
    ours = training(CLIENT, "q_learning", agents=agents, episodes=4096 * 500 // agents)
    tuned = training(CLIENT, "q_learning", agents=4096, episodes=500)
    beside(f"Q-learning, {agents:,} agents", ours, "4,096 agents", tuned, 0.7 if agents > 100 else None)


@pytest.fixture(scope="module")
def large():
    return grid(SIDE)


@pytest.mark.parametrize("agents", [1, 64])
def test_learning_a_large_table(beside, large, agents):
    settings = {"episodes": 20_000 // agents, "epsilon": 0.1, "alpha": 0.1, "gamma": 0.99}

    def by_hand():
        tables = np.zeros((agents, SIDE * SIDE, 4), np.float32)
        return sum(large_tables.grid_q_learning(q, SIDE, *settings.values()) for q in tables)

    ours = training(large, "q_learning", agents=agents, threads=1, **settings)
    beside(f"100,489 states: Q-learning, {agents} on one thread", ours, "scalar Numba loop", by_hand, WITHIN)


def test_solving_a_large_table(beside, large):
    table, values = large_tables.padded(large), np.empty(SIDE * SIDE)

    def by_hand():
        values[:] = 0
        return large_tables.value_iteration(*table, 4, 0.99, values) or len(values)

    def ours():
        return len(fastenv.tabular.solve(large, 0.99).values)

    beside("100,489 states: `solve`", ours, BY_HAND, by_hand, WITHIN, "states/s", seconds=0)
    assert values == pytest.approx(fastenv.tabular.solve(large, 0.99).values, rel=1e-9, abs=1e-9)


def test_other_calls_on_a_large_table(note, large):
    run = fastenv.tabular.train(large, agents=2, episodes=1000, seed=0)
    calls = {
        "its tables": lambda: fastenv.tables.tabulate(dataclasses.replace(large)).sampler,
        "`greedy_values` of 2 barely trained agents": lambda: fastenv.tabular.greedy_values(large, run.q),
        "`rollout` of 1,000 under a new table policy": lambda: fastenv.rollout(large, run.policy[0], seed=0),
    }
    for work, call in calls.items():
        note(f"100,489 states: {work}", 1e3 / best_rate(lambda call=call: call() is not None, 0), unit="ms")


GROWING = {
    "`VectorEnv` of 400,000, and 20 steps": """
        envs, actions = fastenv.VectorEnv(client, size * 400), np.ones(size * 400, np.int32)
        envs.reset(seed=0)
        for _ in range(20):
            envs.step(actions)""",
    "`rollout` of 100,000 with trajectories": """
        fastenv.rollout(client, episodes=size * 100, trajectories=True, seed=0)""",
    "`train` of 10,000 agents": """
        fastenv.tabular.train(client, agents=size * 10, seed=0)""",
    "tables of 100,000 states, and `train`": """
        fastenv.tabular.train(grid(round((size * 100) ** 0.5)), seed=0)""",
}


@pytest.mark.parametrize("work", GROWING)
def test_ten_times_the_size(note, work):
    program = f"""if True:
    import json, sys, time, numpy as np, fastenv
    from benchmarks.large_grid import grid
    from benchmarks.timing import peak_bytes
    client = fastenv.tcp.model()
    def run(size):{GROWING[work]}
    run(30)
    before, times = peak_bytes(), []
    for _ in range(3):
        started = time.perf_counter()
        run(int(sys.argv[1]))
        times.append(time.perf_counter() - started)
    print(json.dumps([min(times), peak_bytes() - before]))"""
    cache = cache_folder()
    in_new_process("-c", program, "30", cache=cache)  # or compiling would set the peak
    usual, tenfold = (json.loads(in_new_process("-c", program, size, cache=cache)[0]) for size in ("1000", "10000"))
    note(f"ten times {work}: time", tenfold[0] / usual[0], target=15, unit="times")
    note(f"ten times {work}: memory ({tenfold[1] / 1e6:,.0f} MB)", tenfold[1] / usual[1], target=15, unit="times")
