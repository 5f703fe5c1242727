import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from fastenv import Env, VectorEnv, batch, tcp
from fastenv.vector.direct import Direct
from fastenv.vector.packed import Packed
from tests.games import TWINS, twin_of
from tests.mdps import mdps, random_mdp
from tests.tcp.rules import MACHINES
from tests.uncompiled import uncompiled
from tests.vector.lockstep import SlowEnvs, run_side_by_side

each_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
SEEDS = st.integers(0, 2**63)
CLIENT = tcp.model("client")
CLIENT_WITHOUT_TABLES = dataclasses.replace(CLIENT, finite=None)


def check(twin, count, limit, mode, seed, steps=40, copy=True):
    envs = VectorEnv(twin.model, count, max_episode_steps=limit, autoreset_mode=mode, copy=copy)
    slow = SlowEnvs(twin, count, limit, mode)
    run_side_by_side(envs, slow, steps, seed)
    assert list(map(tuple, envs.states.tolist())) == slow.states
    return type(envs._engine.stepper)


@each_mode
@given(count=st.integers(1, 140), limit=st.sampled_from([25, 1, 2]), seed=SEEDS, copy=st.booleans())
def test_the_client_follows_its_rules(mode, count, limit, seed, copy):
    assert check(twin_of(MACHINES["client"], CLIENT), count, limit, mode, seed, copy=copy) is Packed


@pytest.mark.parametrize("limit", [255, 256])
def test_limits_at_the_edge_of_a_byte(limit):
    envs = VectorEnv(CLIENT, 3, max_episode_steps=limit)
    envs.reset(seed=0)
    truncated = [envs.step([0, 0, 0])[3][0] for _ in range(600)]
    assert np.flatnonzero(truncated).tolist() == [limit - 1, 2 * limit]


def test_the_full_machine_follows_its_rules():
    twin = twin_of(MACHINES["full"], tcp.model("full"))
    assert check(twin, 67, 1000, AutoresetMode.NEXT_STEP, 0, steps=150) is Packed


@each_mode
@given(mdp=mdps(actions=(3, 3)), count=st.integers(1, 9), seed=SEEDS)
def test_models_with_masks_and_terminal_starts_follow_their_rules(mode, mdp, count, seed):
    check(twin_of(mdp, mdp.model(finite=None)), count, mdp.limit, mode, seed)


@each_mode
@settings(max_examples=12)
@given(mdp=mdps(actions=(1, 32), masked=st.sampled_from([0, 0, 0.3])), count=st.integers(1, 70), seed=SEEDS)
def test_any_shape_as_plain_python(mode, mdp, count, seed):
    with uncompiled():
        check(twin_of(mdp), count, mdp.limit, mode, seed, steps=14)


def _only_every_third(params, state, mask):
    for action in range(state[0] % 3, len(mask), 3):
        mask[action] = 1


def test_packed_masks_of_a_model_that_allows_masked_actions():
    mdp = random_mdp(0, 4, 17, masked=0, outcomes=2, starts=2, rewards=(0, 1))
    twin = twin_of(mdp, mdp.model(legal=_only_every_third))._replace(legal=lambda state: range(state[0] % 3, 17, 3))
    assert check(twin, 37, 5, AutoresetMode.SAME_STEP, 0) is Packed


@each_mode
def test_tables_too_large_for_registers_follow_their_rules(mode):
    mdp = random_mdp(0, 400, 3, masked=0, outcomes=5, starts=20, rewards=(0, 1))
    twin = twin_of(mdp, mdp.model(legal=_only_every_third))._replace(legal=lambda state: range(state[0] % 3, 3, 3))
    assert (check(twin, 70, 9, mode, 0), check(twin, 2, 9, mode, 0)) == (Packed, Direct)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("nim", AutoresetMode.DISABLED), ("walker", AutoresetMode.SAME_STEP), ("lamps", AutoresetMode.NEXT_STEP)],
)
def test_games_follow_their_rules(name, mode):
    assert check(TWINS[name], 13, 4, mode, 1) is Direct


@each_mode
@pytest.mark.parametrize("name", TWINS)
def test_plain_models_follow_their_rules(name, mode):
    check(TWINS[name]._replace(model=TWINS[name].model.plain()), 3, 4, mode, 1, steps=15)


@each_mode
@pytest.mark.parametrize("count", [1, 15, 33, 63, 64, 65, 1025, 4099])
def test_packed_equals_direct(mode, count):
    packed, direct = (
        VectorEnv(model, count, max_episode_steps=14, autoreset_mode=mode) for model in (CLIENT, CLIENT_WITHOUT_TABLES)
    )
    assert (type(packed._engine.stepper), type(direct._engine.stepper)) == (Packed, Direct)
    run_side_by_side(packed, direct, 30, count)
    np.testing.assert_equal(*(envs.step(np.zeros(count, int)) for envs in (packed, direct)))


@each_mode
@pytest.mark.parametrize("name", ["client", "walker"])
def test_sync_vector_env_over_single_envs_agrees(mode, name):
    def single():
        if name == "client":
            return gym.make("fastenv/Tcp-v0", max_episode_steps=15)
        return Env(model, max_episode_steps=15)

    model = CLIENT if name == "client" else TWINS[name].model.plain()
    envs = VectorEnv(model, 6, max_episode_steps=15, autoreset_mode=mode)
    theirs = SyncVectorEnv([single] * 6, autoreset_mode=mode)
    assert (envs.observation_space, envs.action_space) == (theirs.observation_space, theirs.action_space)
    run_side_by_side(envs, theirs, 100, 3)


@pytest.mark.parametrize("model", [CLIENT, CLIENT_WITHOUT_TABLES], ids=["packed", "direct"])
def test_a_single_env_stays_terminal(model):
    env, rng = Env(model, max_episode_steps=-1), np.random.default_rng(0)
    env.reset(seed=0)
    while not env.step(rng.integers(5))[2]:
        pass
    for action in range(5):
        observation, reward, terminated, truncated, info = env.step(action)
        assert (observation, reward, terminated, truncated, info["action_mask"].any()) == (0, 0, True, False, False)
    assert batch.terminal(model, [env.state])


def test_seeds_as_a_list_and_none():
    def trace(envs, seed):
        return np.array([envs.reset(seed=seed)[0], *(envs.step([0, 1, 0])[0] for _ in range(5))])[:, :, 0, 0]

    first, second = (VectorEnv(TWINS["walker"].model.plain(), 3) for _ in range(2))
    assert (trace(first, None) != trace(second, None)).all()
    assert (trace(first, [7, None, 9]) == trace(second, 7)).all(axis=0).tolist() == [True, False, True]
    assert (trace(first, None) == trace(second, None)).all(axis=0).tolist() == [True, False, True]
