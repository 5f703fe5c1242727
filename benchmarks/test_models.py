"""Users' models, toy text and exported libraries, each on one core."""

import dataclasses
import functools

import envpool
import numba
import numpy as np
import pytest

import fastenv
from benchmarks.peers import fused_ridge
from benchmarks.test_tcp import stepping
from benchmarks.timing import best_rate
from fastenv import backend, batch
from fastenv.model import random
from tests.export.loading import Library, converted
from tests.tutorial import tutorial_model

ENVS, EPISODES, FUSED = 4096, 200_000, "the rules fused by hand"
WITHIN = 0.667  # of the peer's rate: within 1.5 times its time


@pytest.fixture(scope="module")
def ridge():
    return tutorial_model()


@pytest.fixture(scope="module", params=["tutorial", "tutorial without `finite`"])
def variant(request, ridge):
    """Without its rows, a model runs by its own rules and not from tables, as any large or continuous one does."""
    return request.param, ridge if request.param == "tutorial" else dataclasses.replace(ridge, finite=None)


def fused_rollout():
    return fused_ridge.rollout(np.empty(EPISODES, np.float32), np.empty(EPISODES, np.int32))


def test_the_fused_rules_are_the_tutorials(ridge):
    returns = np.empty(EPISODES, np.float32)
    steps, ours = fused_ridge.rollout(returns, np.empty(EPISODES, np.int32)), fastenv.rollout(ridge, episodes=EPISODES)
    assert (returns.mean(), steps) == pytest.approx((ours.mean_return, ours.steps), rel=0.02, abs=0.003)


def test_tutorial_step(race, variant):
    name, ridge = variant
    ours, theirs = (stepping(envs, ENVS, 4) for envs in (fastenv.VectorEnv(ridge, ENVS), fused_ridge.Envs(ENVS)))
    race(f"{name}: `VectorEnv.step`, 4,096 envs", ours, FUSED, lambda: best_rate(theirs), WITHIN)


def test_tutorial_rollout(race, variant):
    name, ridge = variant

    def run():
        return fastenv.rollout(ridge, episodes=EPISODES, seed=0, threads=1).steps

    race(f"{name}: `rollout`", run, FUSED, lambda: best_rate(fused_rollout), WITHIN)


def test_tutorial_in_a_users_loop(race, ridge):
    env = fastenv.jitted(ridge)

    @numba.njit
    def play(returns, lengths):
        state, mask, steps = env.new_state(), env.new_mask(), 0
        for episode in range(len(returns)):
            key, earned, step = env.reset(state, 0, episode), 0.0, 0
            while not env.terminal(state) and step < env.time_limit:
                step += 1
                env.legal(state, mask)
                earned += env.step(state, env.random_action(mask, key, step), key, step)
            returns[episode], lengths[episode], steps = earned, step, steps + step
        return steps

    run = functools.partial(play, np.empty(EPISODES, np.float32), np.empty(EPISODES, np.int32))
    race("tutorial: `jitted`, in a user's loop", run, FUSED, lambda: best_rate(fused_rollout), WITHIN)


def test_tutorial_q_learning(race, ridge):
    settings = {"episodes": 1000, "epsilon": 0.1, "alpha": 0.1, "gamma": 0.95}

    def run():
        return fastenv.tabular.train(ridge, agents=256, seed=0, threads=1, **settings).steps

    def fused():
        return fused_ridge.q_learning(np.zeros((256, 40, 4), np.float32), *settings.values())

    race("tutorial: Q-learning, 256 agents", run, FUSED, lambda: best_rate(fused), WITHIN)


@pytest.mark.parametrize(
    ("name", "peer", "target"),
    [
        ("FrozenLake-v1", "FrozenLake-v1", 100),
        ("FrozenLake8x8-v1", "FrozenLake8x8-v1", 100),
        ("Taxi-v4", "Taxi-v3", None),
    ],
)
def test_toy_text(race, name, peer, target):
    model = fastenv.toytext.model(name)
    theirs = stepping(envpool.make_gymnasium(peer, num_envs=ENVS), ENVS, model.num_actions, 16)
    ours = stepping(fastenv.VectorEnv(model, ENVS), ENVS, model.num_actions)
    race(f"{name}: `VectorEnv.step`, 4,096 envs", ours, "EnvPool, on all cores", lambda: best_rate(theirs), target)


@pytest.mark.parametrize(
    "make", [fastenv.tcp.model, lambda: fastenv.golog.domains.blocksworld(), fastenv.games.connect_four]
)
def test_exported_library(race, make, tmp_path):
    """Both sides get their arrays ready, and find masks, take a step and observe, in states met at random."""
    model, calls = make(), 64
    library, key = Library(fastenv.export.library(model, tmp_path)), random.episode_key(0)
    paths = fastenv.rollout(model, episodes=ENVS, seed=0, trajectories=True).trajectories
    chosen = np.random.default_rng(0).choice(len(paths.actions), ENVS, replace=False)
    states, actions = paths.states[chosen], paths.actions[chosen]
    stepped, masks = batch.step(model, states, actions), batch.legal(model, states).view(np.int8)
    seen = batch.observe(model, states).reshape(ENVS, -1)
    ours = [
        functools.partial(library.function(name), *converted([states, *arguments, None]))
        for name, *arguments in (
            ("legal", ENVS, masks),
            ("step", actions, ENVS, 0, 0, 1, *stepped),
            ("observe", ENVS, seen),
        )
    ]
    work = (batch.legal_row, masks), (batch.step_row, (actions, key, 1, *stepped)), (batch.observe_row, seen)
    arguments = [(kernel, states, extra, 0, ENVS) for kernel, extra in work]
    kernels = [
        functools.partial(backend.bind(batch.each_row, model, *each), backend.rules(model), *each) for each in arguments
    ]
    assert [call() for call in ours] == [call()[1] for call in kernels] == [0, 0, 0]

    def run(functions):
        for function in functions * calls:
            function()
        return calls * ENVS

    title = f"{model.name}: exported `legal`, `step` and `observe`"
    race(title, lambda: run(ours), "the Numba kernels", lambda: best_rate(lambda: run(kernels)), 1)
