"""The device cuda gives what the CPU gives: under the simulator, and at full size on a GPU."""

import pickle

import numpy as np
import pytest

import fastenv
from fastenv import batch, mcts, tabular
from fastenv.cuda import DEVICES, memory
from fastenv.model import random
from fastenv.rollouts import on_gpu
from tests.cuda.cases import agree, assert_same, on_the_cpu, size, tolerance_of
from tests.cuda.models import MODELS, each_model

TCP = MODELS["tcp"]()


@each_model
def test_rollout(name):
    model = MODELS[name]()
    options = {"episodes": size(9, 10**6), "max_episode_steps": size(25, 200)}
    agree(fastenv.rollout, model, seed=1, first_episode=2**32 - 5, **options)


@pytest.mark.parametrize("name", ["tcp", "connect-four"])
def test_trajectories_when_threads_play_several_episodes(name, monkeypatch):
    monkeypatch.setattr(on_gpu, "MOST_THREADS", size(4, on_gpu.MOST_THREADS))
    monkeypatch.setattr(on_gpu, "_FIRST_BUDGET", size(20, 3))
    monkeypatch.setattr(on_gpu, "_MOST_KEPT", size(7, 600_000))
    agree(fastenv.rollout, MODELS[name](), episodes=size(10, 10**6), seed=2, trajectories=True)


@pytest.mark.parametrize("reward", [-1.0, -0.1])
def test_totals_under_a_table_policy(reward):
    model, policy = fastenv.tcp.model(step_reward=reward), np.random.default_rng(0).dirichlet(np.ones(5), 16)
    agree(fastenv.rollout, model, policy, episodes=size(9, 10**9), seed=3, per_episode=False)


def _lean(observation, mask, chance, odds):
    return random.integer(chance, 5) if random.uniform(chance, 1) < np.sqrt(odds[observation[0]]) else 1


def test_a_policy_function():
    agree(fastenv.rollout, TCP, _lean, policy_args=(np.linspace(0.3, 1, 16),), episodes=size(5, 10**6), seed=4)


@pytest.mark.parametrize("algorithm", tabular.ALGORITHMS)
def test_learner(algorithm):
    agents = size(3, 2**20)
    epsilon = np.linspace(0, 1, agents)
    agree(tabular.train, TCP, algorithm, epsilon=epsilon, episodes=size(3, 100), seed=5, watch=agents - 2)


def test_learner_whose_log_ends_every_launch(monkeypatch):
    monkeypatch.setattr("fastenv.tabular.agents._LOG_ROOM", 3)
    assert len(agree(tabular.train, TCP, agents=2, episodes=size(1, 1000), seed=5, watch=1).log.row) > 3


@pytest.mark.parametrize("name", ["tcp-full", "blocksworld"][: size(1, 2)])
def test_learner_that_decays_thins_and_resumes_with_a_larger_table(name):
    model = MODELS[name]()
    first = np.random.default_rng(0).random(fastenv.tables.tabulate(model).legal.shape)
    options = {"epsilon_decay": 0.9, "alpha_decay": 0.95, "record_every": 2, "first_episode": 7, "q": first}
    counts = {"agents": size(2, 2**14), "episodes": size(3, 101), "max_episode_steps": size(10, 200)}
    runs = (tabular.train(model, "sarsa_lambda", seed=6, watch=0, device=each, **counts, **options) for each in DEVICES)
    assert_same(*runs)


def _roots(model, count):
    model = on_the_cpu(model)
    states = batch.reset(model, count, seed=0)
    return batch.step(model, states, batch.legal(model, states).argmax(axis=1), seed=0)[0]


@each_model
def test_search(name):
    model = MODELS[name]()
    options = {"simulations": size(20, 400), "rollout_steps": size(4, 50)}
    agree(mcts.search, model, _roots(model, size(2, 4096)), seed=7, **options)


def _outline(node):
    return [node.action, node.visits, node.value, node.state, *map(_outline, node.children)]


def test_kept_trees_and_finished_roots():
    model = MODELS["connect-four"]()
    played = fastenv.rollout(model, episodes=1, seed=0, trajectories=True).trajectories
    states, options = np.concatenate([played.states[-2:], played.final_states]), {"seed": 8, "keep_trees": True}
    found = agree(mcts.search, model, states, simulations=size(10, 3000), temperature=1, **options)
    expected = mcts.search(model, states, simulations=size(10, 3000), **options)
    assert_same(list(map(_outline, found.trees)), list(map(_outline, expected.trees)))
    assert mcts.search(model, states[:0], device="cuda").visits.shape == (0, 7)


@pytest.mark.parametrize("rule", ["puct", "gumbel"][size(1, 0) :])
def test_other_rules(rule):
    model = MODELS["connect-four"]()
    agree(mcts.search, model, _roots(model, size(2, 4096)), simulations=size(8, 400), seed=9, rule=rule)


def _step_together(model, mode, tolerance=0):
    count, steps, choices = size(5, 2**16 + 3), size(6, 100), np.random.default_rng(0)
    pair = [
        fastenv.VectorEnv(each, count, max_episode_steps=size(3, 40), autoreset_mode=mode, device=device)
        for each, device in ((model, "cuda"), (on_the_cpu(model), "cpu"))
    ]
    results = [envs.reset(seed=10) for envs in pair]
    for step in range(steps):
        assert_same(*results, tolerance)
        if mode == "Disabled" and step:
            ended = results[1][2] | results[1][3]
            assert_same(*(results := [envs.reset(options={"reset_mask": ended}) for envs in pair]))
        if step == steps // 2 and model is TCP:
            pair[0] = pickle.loads(pickle.dumps(pair[0]))
        masks = results[1][-1]["action_mask"]
        actions = (masks * choices.random(masks.shape)).argmax(axis=1)
        results = [envs.step(actions) for envs in pair]
    assert_same(pair[0].states, pair[1].states, tolerance)


@each_model
def test_vector_env(name):
    _step_together(MODELS[name](), "NextStep", tolerance_of(name))


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_other_autoreset_modes(mode):
    _step_together(TCP, mode)


def test_a_refused_step_changes_nothing():
    envs = fastenv.VectorEnv(MODELS["tic-tac-toe"](), 4, device="cuda")
    envs.reset(seed=0)
    envs.step([0, 1, 2, 3])
    before = envs.states
    with pytest.raises(fastenv.ModelFault, match="environment 1, action 1: that square is taken"):
        envs.step([8, 1, 2, 8])
    with pytest.raises(ValueError, match=r"actions\[2\] is 9"):
        envs.step([8, 8, 9, 8])
    assert_same(envs.states, before)


def test_what_the_gpu_cannot_do_is_refused():
    with pytest.raises(ValueError, match="runs as plain Python"):
        fastenv.rollout(MODELS["cartpole"]().plain(), device="cuda")
    with pytest.raises(ValueError, match="one environment of a model"):
        tabular.train(TCP, envs=2, device="cuda")
    with pytest.raises(ValueError, match="with an evaluator, use the device cpu"):
        mcts.search(TCP, fastenv.batch.reset(TCP, 1), evaluator=print, device="cuda")


def test_a_job_too_large_for_the_card_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**6)
    for call in (
        lambda: fastenv.rollout(TCP, episodes=10**6, device="cuda"),
        lambda: tabular.train(TCP, agents=10**4, device="cuda"),
        lambda: mcts.search(TCP, fastenv.batch.reset(TCP, 1), simulations=10**5, device="cuda"),
        lambda: fastenv.VectorEnv(TCP, 10**5, device="cuda"),
    ):
        with pytest.raises(MemoryError, match=r"would take .* but the GPU has .* free"):
            call()


def test_trees_that_do_not_fit_together_are_searched_in_waves(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**4)
    agree(mcts.search, TCP, fastenv.batch.reset(TCP, 23, seed=0), simulations=10, seed=0)
