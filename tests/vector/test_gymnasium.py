import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from fastenv import Env, VectorEnv, tcp
from tests.games import TWINS, nim
from tests.vector.lockstep import run_side_by_side

IDS = {"fastenv/Tcp-v0": "client", "fastenv/TcpSimplified-v0": "simplified", "fastenv/TcpFull-v0": "full"}


@pytest.mark.parametrize("name", IDS)
def test_check_env(name):
    check_env(gym.make(name).unwrapped)


def test_check_env_on_a_box():
    check_env(Env(TWINS["walker"].model), skip_render_check=True)


@pytest.mark.parametrize("name", IDS)
def test_ids_make_the_same_environments(name):
    model, envs = tcp.model(IDS[name]), gym.make_vec(name, num_envs=3)
    assert (type(envs), envs.model) == (VectorEnv, model)
    assert envs.max_episode_steps == gym.spec(name).max_episode_steps == model.max_episode_steps
    run_side_by_side(envs, gym.make_vec(name, num_envs=3, vectorization_mode="sync"), 30, 0)


def test_the_time_limit_of_gym_make_replaces_the_models():
    env = gym.make("fastenv/Tcp-v0", max_episode_steps=150)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(150)] == [False] * 149 + [True]


def test_keywords_reach_the_machine_and_the_environments():
    envs = gym.make_vec("fastenv/Tcp-v0", 2, max_episode_steps=1, autoreset_mode="SameStep", step_reward=-3)
    for each in (envs, gym.make_vec(envs.spec)):
        each.reset(seed=0)
        _, rewards, _, truncated, info = each.step([0, 0])
        assert (rewards.tolist(), truncated.all(), "final_obs" in info) == ([-3, -3], True, True)
    assert envs.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert gym.make_vec("fastenv/Tcp-v0", 2).metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP


def test_results_lie_in_their_spaces():
    envs = gym.make_vec("fastenv/Tcp-v0", 5)
    assert envs.reset(seed=0)[0] in envs.observation_space
    observations, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
    assert observations in envs.observation_space
    assert [each.dtype for each in (observations, rewards, terminated, truncated)] == [np.int32, np.float32, bool, bool]
    assert envs.single_action_space.sample(mask=info["action_mask"][0]) in envs.single_action_space


WRAPPERS = [
    wrappers.RecordEpisodeStatistics,
    wrappers.NormalizeReward,
    wrappers.DictInfoToList,
    lambda envs: wrappers.ClipReward(envs, -1, 1),
    lambda envs: wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(envs)),
]


@pytest.mark.parametrize(
    ("wrap", "mode"),
    # Gymnasium's observation wrappers refuse SAME_STEP.
    [*itertools.product(WRAPPERS, ["NextStep", "SameStep"]), (wrappers.FlattenObservation, "NextStep")],
)
def test_wrappers_work_as_they_do_on_sync_vector_env(wrap, mode):
    def untimed(info):
        if isinstance(info, list):
            return list(map(untimed, info))
        kept = {name: value for name, value in info.items() if name != "t"}
        if "_final_obs" in kept:
            kept["final_obs"] = list(kept["final_obs"][kept["_final_obs"]])
        return {name: untimed(value) if isinstance(value, dict) else value for name, value in kept.items()}

    ours = wrap(gym.make_vec("fastenv/Tcp-v0", 4, autoreset_mode=mode))
    theirs = wrap(gym.make_vec("fastenv/Tcp-v0", 4, "sync", vector_kwargs={"autoreset_mode": mode}))
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    for actions in np.random.default_rng(0).integers(5, size=(80, 4)):
        (*found, info), (*expected, other) = ours.step(actions), theirs.step(actions)
        for pair in zip(found, expected, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-5)
        np.testing.assert_equal(untimed(info), untimed(other))


def test_text_frames():
    envs = gym.make_vec("fastenv/Tcp-v0", 40, render_mode="ansi")
    observations, _ = envs.reset(seed=0)
    assert envs.render() == tuple(envs.model.row_names[row] for row in observations)
    env = gym.make("fastenv/TcpSimplified-v0", render_mode="ansi")
    env.reset()
    for action in range(6):
        env.step(action)
    assert env.render() == "closed (terminal)"


def test_pictures_show_the_state():
    envs = gym.make_vec("fastenv/TcpSimplified-v0", 3, render_mode="rgb_array")
    envs.reset()
    envs.step([0, 1, 1])
    moved, stayed, also_stayed = envs.render()
    assert (moved.dtype, moved.shape[2]) == (np.uint8, 3)
    assert (moved != stayed).any()
    assert (stayed == also_stayed).all()
    assert not np.shares_memory(stayed, also_stayed)


def test_render_modes_of_a_model_with_no_renderer():
    env = Env(nim.plain(), render_mode="ansi")
    with pytest.raises(gym.error.ResetNeeded):
        env.render()
    assert env.reset(seed=0)[0].tolist() == [int(number) for number in env.render().strip("[]").split()]
    assert VectorEnv(nim.plain(), 2).render() == (None, None)
    with pytest.raises(ValueError, match="nim has no render_mode 'rgb_array': choose from ansi"):
        Env(nim, render_mode="rgb_array")
