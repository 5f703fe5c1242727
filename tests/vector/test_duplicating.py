"""Environments of every source of models go on identically after pickle, deepcopy, fork and spawn."""

import copy
import dataclasses
import hashlib
import multiprocessing
import pickle
import warnings
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium import spaces

import fastenv
from fastenv import golog, tables, toytext
from fastenv.golog import GologAction, GologState
from fastenv.model import random
from tests.processes import output_of
from tests.uncompiled import uncompiled


def own_model():
    class Params(NamedTuple):
        goal: int

    jumps, doubled = np.array([1, 3]), numba.njit(lambda number: 2 * number)

    def step(params, state, action, chance):
        state[0] += jumps[action] * random.integer(chance, 3)
        return doubled(random.uniform(chance, 1)), 0

    model = fastenv.Model(
        name="own",
        state_width=1,
        action_names=["walk", "leap"],
        observation_space=spaces.Discrete(20),
        params=Params(9),
        reset=lambda params, state, chance: None,
        step=step,
        terminal=lambda params, state: state[0] >= params.goal,
        render_text=lambda params, state: model.name,
    )
    return model


def counter(effect=None):
    state, top = GologState(), 4
    state.add_fluent("count", range(top + 1), 0)
    effect = effect or (lambda state, by: state.fluents["count"].set_value(min(top, state.fluents["count"].value + by)))
    actions = [GologAction("add", lambda state, by: by > 0, effect, [[0, 1, 2]])]
    return {
        "initial_state": state,
        "actions": actions,
        "goal_function": lambda state: state.fluents["count"].value == top,
    }


def dice():
    """Callbacks that cannot be compiled, with a generator of their own."""
    domain = counter(lambda state, by: state.fluents["count"].set_value(int(state.die.integers(5))))
    domain["initial_state"].die = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        return gym.make_vec("Golog-v0", num_envs=2, **domain)


SOURCES = {
    "tcp": lambda: gym.make_vec("fastenv/Tcp-v0", num_envs=3),
    "tcp, single": lambda: gym.make("fastenv/TcpFull-v0"),
    "gpp": lambda: gym.make_vec("fastenv/Blocksworld-v0", num_envs=3, max_episode_steps=9),
    "numbered": lambda: fastenv.VectorEnv(tables.finite(golog.from_python(**counter())), 3),
    "game": lambda: gym.make_vec("fastenv/CartPole-v0", num_envs=3, autoreset_mode="SameStep"),
    "toy text": lambda: fastenv.VectorEnv(toytext.model(), 3),
    "closures": lambda: fastenv.VectorEnv(own_model(), 3),
    "closures, single": lambda: fastenv.Env(own_model()),
    "gologgym": lambda: gym.make("Golog-v0", **counter()),
    "gologgym, vector": lambda: gym.make_vec("Golog-v0", num_envs=3, **counter()),
    "gologgym, slots": lambda: gym.make_vec("Golog-v1", num_envs=3, **counter()),
    "gologgym, uncompiled": dice,
}
COMPILED = ("tcp", "closures")
pytestmark = pytest.mark.filterwarnings("ignore:.*Golog-v. is out of date")


def future(env, steps=40):
    """The actions come from the action space's own stream, and the reset is not seeded."""
    digest = hashlib.sha256()
    for step in range(steps):
        *results, _ = env.step(env.action_space.sample())
        if step == steps // 2 or (isinstance(env, gym.Env) and any(results[2:])):
            results.append(env.reset()[0])
        digest.update(
            repr([np.asarray(each).tolist() for each in (*results, np.ravel(env.np_random)[0].random())]).encode()
        )
    return digest.hexdigest()


def started(name):
    env = SOURCES[name]()
    env.reset(seed=1)
    env.action_space.seed(2)
    future(env, 5)
    return env


def send_futures(envs, pipe, plain):
    with uncompiled():
        futures = [future(env) for env in plain]
    pipe.send([future(env) for env in envs] + futures)


@pytest.mark.parametrize("name", SOURCES)
def test_copies(name):
    with uncompiled():
        env = started(name)
        pickled, copied = pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
        assert future(pickled) == future(copied) == future(env) != future(env)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes(method):
    envs = [started(name) for name in COMPILED]
    with uncompiled():
        plain = [started(name) for name in SOURCES]
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=send_futures, args=(envs, theirs, plain))
    child.start()
    theirs.close()
    found = ours.recv()
    child.join()
    send_futures(envs, (pipe := context.Pipe())[0], plain)
    assert found == pipe[1].recv()


def test_a_model_from_a_notebook_loads_in_a_process_that_never_saw_it(tmp_path):
    path = tmp_path / "envs.pickle"
    notebook = """
        import os, pickle, fastenv
        from fastenv.model import random
        from tests.vector.test_duplicating import dataclasses, future, own_model
        def pay(chance): return SCALE * random.uniform(chance)
        def step(params, state, action, chance): return pay(chance), 0
        SCALE = 3
        envs = fastenv.VectorEnv(dataclasses.replace(own_model(), step=step), 2)
        envs.reset(seed=0), envs.action_space.seed(0)
        with open(os.environ["SAVED"], "wb") as file: pickle.dump(envs, file)
        print(future(envs))
    """
    expected = output_of(notebook, SAVED=path, NUMBA_DISABLE_JIT=1)
    with uncompiled():
        assert future(pickle.loads(path.read_bytes())) == expected


def test_a_model_may_refer_to_itself_and_stays_read_only():
    model = pickle.loads(pickle.dumps(dataclasses.replace(first := own_model(), params=np.arange(3))))
    assert model.render_text(None, None) == first.name
    assert not model.params.flags.writeable
    assert copy.copy(first).step is first.step
