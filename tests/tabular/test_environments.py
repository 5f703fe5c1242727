import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import fastenv
from fastenv import tabular
from tests import draws
from tests.mdps import random_mdp
from tests.tabular import textbook

MDP = random_mdp(3, rows=7, actions=4, limit=9)
RATES = {"epsilon": 0.4, "alpha": 0.3, "gamma": 0.9, "lam": 0.8, "epsilon_decay": 0.95, "alpha_decay": 0.99}
modes = pytest.mark.parametrize("mode", AutoresetMode)


class Process(gym.Env):
    """`MDP` on the draws that the textbook's environment has in this lane, in spaces that do not start at 0."""

    observation_space, action_space = spaces.Discrete(MDP.rows, start=-3), spaces.Discrete(MDP.actions, start=10)

    def __init__(self, lane, masks=np.array):
        self.lane, self.masks = lane, masks

    def reset(self, *, seed=None, options=None):
        self.episode = 0 if seed is not None else self.episode + 1
        self.key, self.age = draws.key(5, self.lane, self.episode), 0
        return self.arrive(MDP.start(self.key))

    def step(self, action):
        self.age += 1
        outcome = MDP.step(self.row, action - 10, self.key, self.age)
        observation, info = self.arrive(outcome)
        return observation, outcome.reward, outcome.terminal, self.age == MDP.limit, info

    def arrive(self, outcome):
        self.row = outcome.row
        return self.row - 3, {"action_mask": self.masks(MDP.legal[self.row] & (not outcome.terminal))}


def processes(lanes, mode=AutoresetMode.NEXT_STEP, kind=Process, **options):
    return SyncVectorEnv([lambda lane=lane: kind(lane, **options) for lane in lanes], autoreset_mode=mode)


@modes
@pytest.mark.parametrize("algorithm", tabular.ALGORITHMS)
def test_independent_agents_match_the_textbook(algorithm, mode):
    run = tabular.train(processes(range(3), mode), algorithm, episodes=30, seed=5, q=0.5, watch=1, **RATES)
    settings = tabular.Settings.of(MDP.model(), algorithm, agents=3, episodes=30, seed=5, **RATES)
    expected = [textbook.learn(MDP, settings, agent, 0.5)[0] for agent in range(3)]
    np.testing.assert_array_equal(run.q, [agent.q for agent in expected])
    np.testing.assert_array_equal(run.returns, np.float32([agent.returns for agent in expected]))
    np.testing.assert_array_equal(run.lengths, [agent.lengths for agent in expected])
    assert run.steps == run.lengths.sum() and 0 < (run.lengths == MDP.limit).mean() < 1
    log = run.log
    logged = zip(log.episode, log.row, log.action, log.next_row, log.reward, log.terminated, strict=True)
    assert list(logged) == expected[1].log


def test_a_shared_table_matches_the_textbook():
    envs = processes([env * 2**32 for env in range(131)], masks=list)
    run = tabular.train(envs, agents=1, episodes=3, seed=5, **RATES)
    expected = textbook.learn(MDP, tabular.Settings.of(MDP.model(), envs=131, episodes=3, seed=5, **RATES), 0)
    np.testing.assert_array_equal(run.q[0], expected[0].q)
    np.testing.assert_allclose(run.returns[0], np.mean([agent.returns for agent in expected], axis=0))


@modes
def test_a_models_vector_env_gives_the_same_run_as_the_model(mode):
    model, options = MDP.model(), {"episodes": 40, "seed": np.arange(200) * 7, **RATES}
    run = tabular.train(fastenv.VectorEnv(model, 200, autoreset_mode=mode), **options)
    fused = tabular.train(model, **options)
    np.testing.assert_array_equal(run.returns, fused.returns)
    np.testing.assert_array_equal(np.where(MDP.legal, run.q, -np.inf), fused.q)


@modes
def test_frozen_lake_is_solved(mode):
    lakes = gym.make_vec("FrozenLake-v1", 4, "sync", {"autoreset_mode": mode}, is_slippery=False)
    run = tabular.train(lakes, envs=2, episodes=300, epsilon=0.6, alpha=1, gamma=0.9, seed=0)
    np.testing.assert_allclose(run.q[:, 0].max(axis=1), [0.9**5] * 2, rtol=1e-6)
    np.testing.assert_array_equal(tabular.train(lakes, **vars(run.settings)).q, run.q)
    with pytest.raises(TypeError, match="learned from a VectorEnv"):
        _ = run.regret


def test_a_mask_may_change_at_one_observation():
    class Alternating(gym.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

        def reset(self, *, seed=None, options=None):
            self.legal = 0
            return 0, {"action_mask": np.int8([1, 0, 0])}

        def step(self, action):
            assert action == self.legal
            self.legal += 1
            return 0, 1 + action, action == 1, False, {"action_mask": np.int8([0, 1, 0])}

    envs = SyncVectorEnv([Alternating])
    first = tabular.train(envs, episodes=1, alpha=1, gamma=0.5)
    rest = tabular.train(envs, episodes=1, alpha=1, gamma=0.5, q=first.q, first_episode=1)
    assert first.q.tolist() == [[[1, 2, -np.inf]]] and rest.q.tolist() == [[[2, 2, -np.inf]]]


def test_ctrl_c_keeps_what_was_learned():
    class Stopped(Process):
        def step(self, action):
            if self.episode == 12:
                raise KeyboardInterrupt
            return super().step(action)

    with pytest.raises(tabular.Interrupted) as caught:
        tabular.train(processes([0], kind=Stopped), episodes=50, seed=5)
    shorter = tabular.train(processes([0]), episodes=12, seed=5)
    np.testing.assert_array_equal(caught.value.run.q, shorter.q)
    np.testing.assert_array_equal(caught.value.run.returns, shorter.returns)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((4, 0, False, False, {}), r"environment 1 gave the observation 4, which is outside"),
        ((-4, 0, True, False, {}), r"observation -4, which is outside"),
        ((0, np.nan, False, False, {}), r"environment 1 gave the reward nan"),
        ((0, 0, False, False, {"action_mask": np.zeros(4, bool)}), r"no legal action, at observation 0"),
    ],
)
def test_a_faulty_environment_is_named(result, message):
    class Faulty(Process):
        def step(self, action):
            return result if self.lane else super().step(action)

    with pytest.raises(ValueError, match=message):
        tabular.train(processes(range(2), kind=Faulty), seed=5)


def said_to_be_on_a_gpu():
    envs = processes(range(2))
    envs.device = "cuda"
    return envs


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: gym.make_vec("CartPole-v1", 2), {}, "need a Discrete observation space, not Box"),
        (lambda: gym.make("FrozenLake-v1"), {}, "as gym.make_vec gives"),
        (said_to_be_on_a_gpu, {}, "these environments are on a GPU"),
        (lambda: processes(range(4)), {"agents": 3}, "3 × 1, but it must be num_envs, 4"),
        (lambda: processes(range(4)), {"envs": 8}, "1 × 8, but it must be num_envs, 4"),
        (lambda: processes(range(4)), {"max_episode_steps": 5}, "keeps its own time limit"),
        (lambda: processes(range(4)), {"q": np.zeros((3, 3))}, r"q must have shape \(7, 4\) or \(4, 7, 4\)"),
        (lambda: processes(range(4)), {"q": np.nan}, "must be a finite float32"),
        (lambda: processes(range(4), masks=lambda mask: mask[1:]), {}, r"must have shape \(4, 4\), not \(4, 3\)"),
    ],
)
def test_a_wrong_request_says_what_to_do(make, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tabular.train(make(), **options)
