import gc
import weakref

import numba
import numpy as np
import pytest

from fastenv import Model, ModelFault, batch, rollout, toytext
from fastenv.inlining import jitted
from fastenv.model import random
from tests.export.test_library import SWING
from tests.games import nim, walker


@numba.njit
def play(env, seed, first, episodes, limit):
    state, mask, returns = env.new_state(), env.new_mask(), np.zeros(episodes)
    for episode in range(episodes):
        key = env.reset(state, seed, first + episode)
        for step in range(1, limit + 1):
            if env.terminal(state):
                break
            env.legal(state, mask)
            sign = 1 - 2 * env.player(state)
            returns[episode] += sign * env.step(state, env.random_action(mask, key, step), key, step)
    return returns


@pytest.mark.parametrize("model", [nim, pytest.param(walker, marks=pytest.mark.long)], ids=repr)
def test_a_users_loop_plays_the_episodes_of_rollout(model):
    seed, first = 2**63 + 5, 2**32 - 100
    expected = rollout(model, episodes=200, first_episode=first, seed=seed, max_episode_steps=12).returns
    assert (play(jitted(model), seed, first, 200, 12).astype(np.float32) == expected).all()


def test_as_a_global_on_rows_of_a_batch_with_arrays_in_params():
    model = toytext.model("FrozenLake8x8-v1")
    lake = jitted(model)

    @numba.njit
    def walk(states, rows, observations):
        for episode in range(len(states)):
            key = lake.reset(states[episode], 3, episode)
            for step in range(1, 21):
                lake.step(states[episode], step % lake.num_actions, key, step)
            lake.observe(states[episode], observations[episode])
            rows[episode] = lake.row(states[episode]) if lake.valid(states[episode]) else -1

    expected = batch.reset(model, 99, seed=3)
    for step in range(1, 21):
        expected = batch.step(model, expected, np.full(99, step % 4), seed=3, step=step)[0]
    gone = weakref.ref(model)
    del model
    gc.collect()
    states, observations, rows = np.zeros((99, 1), np.int32), np.zeros((99, 1), np.int32), np.zeros(99, int)
    walk(states, rows, observations)
    assert gone() is None
    assert (states == expected).all()
    assert (rows == states[:, 0] % 64).all()
    assert (rows == observations[:, 0]).all()


def test_from_python_with_array_expressions():
    env = jitted(SWING)
    state = env.new_state()
    key = env.reset(state, 1, 0)
    assert key == random.episode_key(1)
    expected, reward, _ = batch.step(SWING, [state], [2], seed=1)
    assert (env.step(state, 2, key, 1), state.tolist()) == (reward[0], expected[0].tolist())


def test_mistakes_raise():
    env, key = jitted(nim), random.episode_key(0)
    state = np.int8([1, 0])
    with pytest.raises(ModelFault, match="nim, action take 3: there are not that many stones"):
        env.step(state, 2, key, 1)
    for action in (-1, 3):
        with pytest.raises(ValueError, match=f"from 0 to 2, not.* {action}"):
            env.step(state, action, key, 1)
    with pytest.raises(ValueError, match="counted from 1"):
        env.step(state, 0, key, 0)
    for wrong in (np.zeros(3, np.int8), np.zeros(2, np.int64), np.zeros(4, np.int8)[::2]):
        with pytest.raises(ValueError, match="state must be a writeable, contiguous array of 2 × int8"):
            env.terminal(wrong)
    with pytest.raises(ValueError, match="does not declare its rows"):
        env.row(state)
    with pytest.raises(ValueError, match="is set to run as plain Python"):
        jitted(nim.plain())
    with pytest.raises(ModelFault, match=r"test_jitted.py, line \d+: Unknown attribute 'stones'"):
        jitted(Model(**vars(nim) | {"terminal": lambda params, state: state.stones == 0}))
