"""The adapter beside Stable-Baselines3's own DummyVecEnv, and under its wrappers and learners."""

import contextlib
import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import fastenv
from examples.blocksworld_callbacks import blocksworld
from fastenv.adapters.sb3 import VecEnv
from fastenv.muzero import GameEnv, GameVectorEnv
from tests.muzero.own_games import Walk
from tests.ns3.probing import PROGRAMS
from tests.processes import output_of

COUNT = 6


def registered(name, **options):
    return functools.partial(gym.make_vec, name, COUNT, **options), functools.partial(gym.make, name, **options)


def taxi():
    return gym.make("Taxi-v4", max_episode_steps=5)


WORLDS = {
    "tcp": registered("fastenv/Tcp-v0", max_episode_steps=12),
    "reused buffers": (
        functools.partial(fastenv.VectorEnv, fastenv.games.tic_tac_toe(), COUNT, copy=False, max_episode_steps=7),
        functools.partial(fastenv.Env, fastenv.games.tic_tac_toe(), max_episode_steps=7),
    ),
    "a game": (functools.partial(GameVectorEnv, Walk, COUNT), lambda: GameEnv(Walk())),
    "gymnasium's": (functools.partial(SyncVectorEnv, [taxi] * COUNT), taxi),
}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("world", WORLDS)
def test_it_plays_as_dummy_vec_env(world, mode):
    make_vector, make_one = WORLDS[world]
    ours, theirs = VecEnv(make_vector(autoreset_mode=mode)), DummyVecEnv([make_one] * COUNT)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert is_masking_supported(ours) and ours.seed(7) == theirs.seed(7)
    rng, steps = np.random.default_rng(0), [(ours.reset(), theirs.reset())]
    latest, truncations = theirs.reset_infos, set()
    for _ in range(60):
        masks = get_action_masks(ours)
        assert masks.dtype == bool and np.array_equal(masks, [info["action_mask"] for info in latest])
        actions = ((1 + rng.random(masks.shape)) * masks).argmax(axis=1)
        (*results, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        latest = [theirs.reset_infos[row] if done else their_infos[row] for row, done in enumerate(expected[2])]
        for mine, other in ((infos, their_infos), (ours.reset_infos, theirs.reset_infos)):
            steps.append((mine, [{key: info[key] for key in info if key != "action_mask"} for info in other]))
        steps.append((results, expected))
        truncations |= {info["TimeLimit.truncated"] for info in infos if "terminal_observation" in info}
        assert [each.dtype for each in results] == [each.dtype for each in expected]
    # Only now, so that an array that a later step overwrites is found out.
    np.testing.assert_equal(*zip(*steps, strict=True))
    assert True in truncations and (False in truncations or world == "gymnasium's")


def test_ns3_plays_the_same_in_every_mode():
    def steps(mode):
        simulations = fastenv.ns3.VectorEnv(
            fastenv.ns3.build("a-plus-b"), 2, settings={"rounds": 3}, autoreset_mode=mode
        )
        with contextlib.closing(VecEnv(simulations)) as envs:
            envs.seed(1)
            results = [(envs.reset(),)]
            for _ in range(9):
                results.append(envs.step(results[-1][0].sum(axis=1, keepdims=True) + 0.3))
        return results[1:]

    first, *others = map(steps, AutoresetMode)
    np.testing.assert_equal(others, [first, first])
    assert all(rewards.all() for _, rewards, _, _ in first) and sum(dones.sum() for _, _, dones, _ in first) == 6


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_make_vec_env_takes_ns3_ais_id():
    with contextlib.closing(make_vec_env("ns3ai_gym_env/Ns3-v0", 2, env_kwargs={"targetName": "a-plus-b"})) as envs:
        assert envs.step(envs.reset().sum(axis=1, keepdims=True))[1].tolist() == [1, 1]


def test_nested_ns3_spaces_under_sb3s_wrappers():
    settings = {"mode": "echo", "space": "M,2,a,B,float,1,1,b,T,1,B,uint16_t,1,1", "steps": 2}
    simulations = fastenv.ns3.VectorEnv(PROGRAMS / "probe.cc", 2, settings=settings, truncate_at_end=True)
    with contextlib.closing(VecNormalize(VecFrameStack(VecEnv(simulations), 2), norm_obs=False)) as envs:
        envs.reset()
        envs.step(np.array([[0.5, 1.2], [-0.5, 70000]]))
        observations, _, dones, infos = envs.step(np.array([[1.5, 2.7], [-1.5, -4]]))
    assert dones.all() and all(info["TimeLimit.truncated"] for info in infos)
    finals = [{"a": [0.5, 1.5], "b/0": [1, 3]}, {"a": [-0.5, -1.5], "b/0": [65535, 0]}]
    np.testing.assert_equal([info["terminal_observation"] for info in infos], finals)
    assert not any(map(np.any, observations.values()))


class Mirror(gym.Env):
    """Observes its last action, and ends at random."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {"options": str(options)}

    def step(self, action):
        assert (np.asarray(action) if np.isscalar(action) else action) in self.action_space
        return action, 1.0, bool(self.np_random.random() < 0.4), False, {"deep": {"count": 3}}


SHIFTED, INTEGERS = spaces.Discrete(3, start=-1), spaces.Box(2, 9, (2,), np.uint32)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("space", "action", "seen"),
    [
        (SHIFTED, 2, 2),
        (INTEGERS, [2.4, 99], [2, 9]),
        (spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64), [2.0**63, -(2.0**63)], [2**63 - 1024, -(2**63)]),
        (spaces.Box(-1, 1, ()), [0.5], [0.5]),
        (spaces.MultiBinary([2, 2]), [1, 0, 0, 1], [[1, 0], [0, 1]]),
        (spaces.MultiDiscrete([[2, 3]], start=[[4, 0]]), [1, 2], [1, 2]),
        (spaces.Tuple([SHIFTED, spaces.MultiBinary(2)]), [0, 1, 0], {"0": 0, "1": [1, 0]}),
        (spaces.Dict(a=INTEGERS, b=spaces.Tuple([SHIFTED])), [3.6, 5, 0.9], {"a": [4, 5], "b/0": 2}),
    ],
)
def test_spaces_that_sb3_lacks(space, action, seen, mode):
    envs = VecEnv(SyncVectorEnv([lambda: Mirror(space)] * COUNT, autoreset_mode=mode))
    envs.seed(0)
    envs.reset()
    observations, _, dones, infos = envs.step(np.array([action] * COUNT))
    assert dones.any() and not dones.all()
    for row, info in enumerate(infos):
        own = {key: observations[key][row] for key in seen} if isinstance(seen, dict) else observations[row]
        np.testing.assert_equal(info.get("terminal_observation", own), seen)
        assert own in envs.observation_space and info["deep"] == {"count": 3}
    A2C("MultiInputPolicy" if isinstance(seen, dict) else "MlpPolicy", envs, seed=0).learn(30)


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize("version", [0, 2, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 3, 4))])
def test_every_golog_version(version):
    envs = VecEnv(gym.make_vec(f"Golog-v{version}", 4, **blocksworld("ab"), max_episode_steps=3))
    A2C("MlpPolicy", envs, seed=0).learn(20)
    if version in (0, 4):
        assert 0 < get_action_masks(envs).mean() < 1
    else:
        with pytest.raises(TypeError, match="use Golog-v0"):
            get_action_masks(envs)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_both_libraries_wrappers_count_the_same_episodes(mode):
    inner = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("fastenv/CartPole-v0", 8, autoreset_mode=mode))
    envs, lengths = VecEnv(inner), np.zeros(8)
    envs.reset()
    for _ in range(30):
        _, _, dones, infos = envs.step(np.zeros(8, int))
        lengths += 1
        assert [info.get("episode", {}).get("l", 0) for info in infos] == (lengths * dones).tolist()
        lengths[dones] = 0
    assert envs.env_is_wrapped(type(inner), 0) == [True] and envs.get_attr("model", [1, 2])[1].name == "cartpole"


def test_an_off_policy_learner_under_sb3s_wrappers():
    envs = VecNormalize(VecFrameStack(VecMonitor(VecEnv(gym.make_vec("fastenv/CartPole-v0", 4))), 2))
    dqn = DQN("MlpPolicy", envs, buffer_size=400, learning_starts=200, seed=0).learn(240)
    returns, lengths = evaluate_policy(dqn, envs, 6, return_episode_rewards=True)
    assert returns == lengths and len(returns) == 6 and dqn.replay_buffer.dones.any()


def test_attributes_options_and_frames():
    envs = VecEnv(gym.make_vec("fastenv/TicTacToe-v0", 4, render_mode="rgb_array"))
    envs.reset()
    assert envs.render().shape == (480, 480, 3) and len(envs.env_method("action_masks", indices=np.int64(1))) == 1
    envs.set_attr("label", "x")
    assert envs.get_attr("label") == ["x"] * 4 and not envs.has_attr("nothing")
    with pytest.raises(ValueError, match="one VectorEnv"):
        envs.set_attr("label", "y", 0)
    envs.close()
    assert envs.vector_env.closed

    envs = VecEnv(SyncVectorEnv([lambda: Mirror(SHIFTED)] * 2))
    envs.set_options({"hard": True})
    assert [(envs.reset(), envs.reset_infos[1]["options"])[1] for _ in range(2)] == ["{'hard': True}", "None"]
    assert envs.action_masks().all()
    envs.set_options([{"hard": True}, {}])
    with pytest.raises(ValueError, match="the same options"):
        envs.reset()


def test_what_cannot_work_is_refused():
    with pytest.raises(TypeError, match="make_vec"):
        VecEnv(gym.make("CartPole-v1"))
    with pytest.raises(TypeError, match="cannot take observations of Text"):
        VecEnv(SyncVectorEnv([lambda: Mirror(spaces.Text(3))]))
    envs = VecEnv(gym.make_vec("CartPole-v1", 16, vectorization_mode="vector_entry_point"))
    envs.seed(0)
    envs.reset()
    with pytest.raises(ValueError, match="ignores reset_mask"):
        for _ in range(20):
            envs.step(np.zeros(16, int))
    envs.vector_env.device = "cuda"
    with pytest.raises(ValueError, match="these environments are on a GPU: use the device cpu"):
        VecEnv(envs.vector_env)


def test_a_missing_extra_is_named():
    script = """
        import sys, fastenv
        sys.modules["stable_baselines3"] = None
        try:
            fastenv.adapters.sb3
        except ModuleNotFoundError as error:
            print(error)
    """
    assert 'pip install ".[sb3]"' in output_of(script)
