"""`gym.make_vec` against Gymnasium's own vector of single environments."""

import copy
import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import fastenv
from fastenv.golog import GologGymEnv
from tests.gologgym.shop import shop
from tests.uncompiled import uncompiled

pytestmark = pytest.mark.filterwarnings("ignore:.*Golog-v. is out of date")
COUNT = 6


def assert_in_lockstep(version, mode, domain):
    ours = gym.make_vec(f"Golog-v{version}", num_envs=COUNT, autoreset_mode=mode, **domain)
    singles = SyncVectorEnv([functools.partial(GologGymEnv, **domain, version=version)] * COUNT, autoreset_mode=mode)
    assert isinstance(ours, fastenv.VectorEnv)
    assert (ours.action_space, ours.observation_space) == (singles.action_space, singles.observation_space)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], singles.reset(seed=0)[0])
    ours.action_space.seed(0)
    endings = np.zeros(2, int)
    for _ in range(120):
        actions = ours.action_space.sample()
        (*found, info), (*expected, their_info) = ours.step(actions), singles.step(actions)
        for first, second in zip(found, expected, strict=True):
            np.testing.assert_array_equal(first, second)
        terminated, done = found[2], found[2] | found[3]
        endings += terminated.sum(), found[3].sum()
        for index, env in enumerate(singles.envs):
            over = terminated[index] and mode is not AutoresetMode.SAME_STEP
            assert info["action_mask"][index].tolist() == (env.action_masks() & (not over)).tolist()
            if done[index] and mode is AutoresetMode.SAME_STEP:
                np.testing.assert_array_equal(info["final_obs"][index], their_info["final_obs"][index])
                assert info["final_info"]["action_mask"].shape == (COUNT, 12)
        if mode is AutoresetMode.DISABLED and done.any():
            np.testing.assert_array_equal(*(envs.reset(options={"reset_mask": done})[0] for envs in (ours, singles)))
    return endings


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("version", range(5))
def test_equals_single_environments(version, mode):
    with uncompiled():
        assert assert_in_lockstep(version, mode, shop(time_constraint=7)).all()


def test_equals_single_environments_as_machine_code():
    assert assert_in_lockstep(2, AutoresetMode.SAME_STEP, shop(time_constraint=7)).all()


@pytest.mark.parametrize("fluents", [{"paid": 6}, {"has(tea)": True, "has(jam)": True}])
def test_a_first_state_is_not_judged(fluents):
    domain = shop()
    for name, value in fluents.items():
        domain["initial_state"].fluents[name].set_value(value)
    with uncompiled():
        assert assert_in_lockstep(0, AutoresetMode.NEXT_STEP, domain)[0]


def test_the_shorter_of_two_time_limits_applies():
    with uncompiled():
        envs = gym.make_vec("Golog-v0", num_envs=1, max_episode_steps=2, **shop(time_constraint=3))
        envs.reset()
        assert [envs.step([0])[3][0] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_goes_its_own_way(duplicate):
    with uncompiled():
        envs, pay = gym.make_vec("Golog-v1", num_envs=2, **shop()), [[0, 0, 0, 0], [0, 1, 0, 0]]
        envs.reset()
        envs.step(pay)
        twin = duplicate(envs)
        assert twin.step(pay)[0].argmax(axis=1).tolist() == envs.step(pay)[0].argmax(axis=1).tolist() == [2, 4]


def test_bad_input():
    with pytest.raises(ValueError, match="num_envs must be at least 1"):
        gym.make_vec("Golog-v0", num_envs=0, **shop())
    with uncompiled():
        envs = gym.make_vec("Golog-v1", num_envs=2, **shop())
        envs.reset()
        with pytest.raises(ValueError, match=r"must have shape \(2, 4\)"):
            envs.step([0, 0])
        with pytest.raises(ValueError, match=r"slot 3 of \[0 0 0 4\] must be from 0 to 3"):
            envs.step([[0, 0, 0, 0], [0, 0, 0, 4]])
