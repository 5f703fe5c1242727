"""The ids under Gymnasium's own functions and wrappers, beside its SyncVectorEnv."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from fastenv.registry import MODEL_IDS

CARTPOLE = "fastenv/CartPole-v0"


def test_specs_are_gymnasiums_where_it_has_the_environment():
    names = {name: "CartPole-v1" if name == CARTPOLE else name.removeprefix("fastenv/") for name in MODEL_IDS}
    pairs = [(gym.spec(ours), gym.spec(theirs)) for ours, theirs in names.items() if theirs in gym.registry]
    assert len(pairs) == 6
    for ours, theirs in pairs:
        assert (ours.reward_threshold, ours.max_episode_steps) == (theirs.reward_threshold, theirs.max_episode_steps)


def test_a_spec_saved_as_json_makes_the_same_environment():
    env = gym.make("fastenv/Tcp-v0", max_episode_steps=2, step_reward=-3)
    spec = EnvSpec.from_json(env.spec.to_json())
    for each, action in ((gym.make(spec), 0), (gym.make_vec(spec), [0])):
        each.reset(seed=0)
        results = [each.step(action) for _ in range(2)]
        assert [(np.sum(reward), np.all(truncated)) for _, reward, _, truncated, _ in results] == [(-3, 0), (-3, 1)]


def test_gymnasium_collects_frames():
    env = gym.make("fastenv/Tcp-v0", render_mode="ansi_list")
    env.reset(seed=0)
    env.step(1)
    assert list(map(type, env.render())) == [str, str]


def bounded(envs):
    space = spaces.Box(-9, 9, (4,), np.float32)
    return wrappers.TransformObservation(envs, lambda seen: seen.clip(-9, 9), single_observation_space=space)


WRAPPERS = {
    "statistics": lambda envs: wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(envs)),
    "rewards": lambda envs: wrappers.NormalizeReward(
        wrappers.TransformReward(wrappers.ClipReward(envs, 0, 0.5), np.exp)
    ),
    "actions": lambda envs: wrappers.TransformAction(envs, lambda actions: 1 - actions),
    "each action": lambda envs: wrappers.VectorizeTransformAction(
        envs, gym.wrappers.TransformAction, func=lambda action: 1 - action, action_space=spaces.Discrete(2)
    ),
    "in place": lambda envs: wrappers.VectorizeTransformObservation(
        envs, gym.wrappers.TransformObservation, func=np.negative, observation_space=None
    ),
    "reshaped": lambda envs: wrappers.FlattenObservation(wrappers.ReshapeObservation(envs, (2, 2))),
    "rescaled": lambda envs: wrappers.DtypeObservation(wrappers.RescaleObservation(bounded(envs), 0, 1), np.float32),
    "normalised": wrappers.NormalizeObservation,
}


class KeptOptions(dict):
    """SyncVectorEnv takes the mask out, and RecordEpisodeStatistics then starts every episode's count again."""

    def pop(self, key):
        return self[key]


def history(wrap, envs, mode):
    """Or the wrapper's refusal of the mode."""
    try:
        envs = wrap(envs)
    except ValueError as refusal:
        return str(refusal)
    with contextlib.closing(envs):
        found = [envs.reset(seed=3)[0].copy()]
        for actions in np.random.default_rng(0).integers(2, size=(60, 4)):
            *arrays, info = envs.step(actions)
            found += map(np.copy, arrays)
            if isinstance(info, list):
                found += [[each["episode"]["r"], each["episode"]["l"]] for each in info if "episode" in each]
            if mode is AutoresetMode.DISABLED and (ended := arrays[2] | arrays[3]).any():
                found.append(envs.reset(options=KeptOptions(reset_mask=ended))[0].copy())
    return np.concatenate(found, axis=None)


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_wrappers_work_as_they_do_on_sync_vector_env(wrap, mode, copy):
    ours = gym.make_vec(CARTPOLE, 4, max_episode_steps=20, autoreset_mode=mode, copy=copy)
    theirs = gym.make_vec(CARTPOLE, 4, "sync", {"autoreset_mode": mode}, max_episode_steps=20)
    found, expected = history(wrap, ours, mode), history(wrap, theirs, mode)
    assert found == (expected if isinstance(expected, str) else pytest.approx(expected, rel=1e-4, abs=1e-6))
