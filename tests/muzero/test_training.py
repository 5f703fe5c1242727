import csv
import dataclasses
import subprocess
import sys
import types

import gymnasium
import numpy as np
import psutil
import pytest
import torch
from torch import nn

import fastenv
from benchmarks.muzero_judges import lost_lines
from fastenv import batch
from fastenv.muzero import Agent, MuZeroGame, Networks, train
from fastenv.muzero.task import Task
from tests.muzero.own_games import Faulty, Nim, Walk

GAME = fastenv.games.tic_tac_toe()
QUICK = {"steps": 64, "batch_size": 16, "reuse": 2, "reanalyse": 5, "simulations": 3, "width": 8, "seed": 0}


class Sticks(MuZeroGame):
    """Take one or two. Whoever takes the last wins, and whoever leaves 4 or 7 moves again."""

    num_players = 2
    observation_space = gymnasium.spaces.Discrete(10)

    def __init__(self):
        self.random = np.random.default_rng()

    def reset(self):
        self.left, self.again = int(self.random.integers(1, 10)), False
        return self.left

    def get_next_state(self, action, player):
        self.left -= action + 1
        self.again = self.left in (4, 7)
        return self.left, int(self.left == 0), self.left == 0

    def get_next_player(self, player):
        return 1 if player is None else player if self.again else -player

    def get_invalid_actions(self, player):
        return [1, int(self.left > 1)]

    def get_num_actions(self):
        return 2


def worth_of_taking(left, taken):
    left -= taken
    best = max((worth_of_taking(left, more) for more in (1, 2) if more <= left), default=-1)
    return best if left in (4, 7) else -best


class Sight(MuZeroGame):
    """Shows noise of any shape."""

    def __init__(self, shape, dtype):
        self.shape, self.dtype, self.random = shape, dtype, np.random.default_rng()

    def reset(self):
        return self.random.integers(200, size=self.shape).astype(self.dtype)

    def get_next_state(self, action, player):
        return self.reset(), action, self.random.random() < 0.1

    def get_num_actions(self):
        return 3


def own_networks(sizes):
    class Dynamics(nn.Linear):
        def forward(self, latent, action):
            return super().forward(torch.cat((latent, action), 1)).tanh()

    representation = nn.Sequential(nn.Linear(sizes.observation[0], 6), nn.BatchNorm1d(6), nn.Dropout(0.2))
    return Networks(representation, Dynamics(6 + sizes.actions, 6), nn.Linear(6, sizes.outputs))


def weights(agent):
    return torch.cat([parameter.flatten() for parameter in agent.predictor.parameters()])


def test_muzero_learns_a_game_whose_turns_do_not_alternate():
    agent, left = train(Sticks, steps=3200, seed=0), np.arange(2, 10)
    exact = np.array([[worth_of_taking(each, taken) for taken in (1, 2)] for each in left])
    found = agent.search(left)
    assert (exact[np.arange(8), found.action] == exact.max(axis=1)).all()
    assert found.q.max(axis=1) == pytest.approx(exact.max(axis=1), abs=0.3)


def test_alphazero_learns_tic_tac_toe():
    untrained = train(GAME, "alphazero", steps=1, seed=0)
    trained = train(GAME, "alphazero", steps=12_000, num_envs=64, reuse=8, reanalyse=0, seed=0)
    assert lost_lines(trained, GAME) < lost_lines(untrained, GAME) / 4


@pytest.mark.long
def test_muzero_learns_cartpole_from_gymnasium():
    agent = train("CartPole-v1", steps=12_000, seed=0)
    assert fastenv.muzero.arena(agent, "CartPole-v1", episodes=20, seed=0).returns.mean() > 300


@pytest.mark.parametrize("algorithm", ["muzero", "alphazero"])
@pytest.mark.parametrize("rule", ["gumbel", "puct"])
def test_a_seed_repeats_its_run_and_actions_are_legal(algorithm, rule):
    state = torch.get_rng_state()
    first, again, other = (train(GAME, algorithm, rule=rule, **QUICK | {"seed": seed}) for seed in (1, 1, 2))
    assert torch.equal(weights(first), weights(again)) and not torch.equal(weights(first), weights(other))
    assert torch.equal(state, torch.get_rng_state())
    states = batch.reset(GAME, 1)
    while (action := first.act(states))[0] != -1:
        assert batch.legal(GAME, states)[0, action[0]]
        states = batch.step(GAME, states, action)[0]
    assert batch.terminal(GAME, states)[0]


@pytest.mark.parametrize(
    ("shape", "dtype", "frame", "convolves"),
    [
        ((), np.float64, (1,), False),
        ((3, 3), np.int8, (9,), False),
        ((6, 7), np.int64, (6, 7, 1), True),
        ((2, 5, 4), np.float32, (5, 4, 2), True),
        ((120, 100, 3), np.uint8, (96, 96, 1), True),
        ((2, 40, 100), np.uint8, (40, 96, 2), True),
        ((33, 35), np.uint8, (33, 35, 1), True),
    ],
)
def test_the_networks_follow_the_observation(shape, dtype, frame, convolves):
    game = Sight(shape, dtype)
    agent = train(game, **QUICK | {"reanalyse": 0, "workers": 0, "threads": 1, "frame_skip": 1})
    assert agent.frames.shape == frame and agent.metrics[-1].updates > 0
    assert any(isinstance(module, nn.Conv2d) for module in agent.predictor.modules()) == convolves
    assert (agent.frames.dtype == np.uint8) == (dtype == np.uint8) == (agent.settings.history == 4)
    assert agent.act([game.reset(), game.reset()], [[0, 0, 1], [0, 0, 0]]).tolist() == [2, -1]


def test_a_large_batch_is_searched_in_parts(monkeypatch):
    agent, seen = train(Walk, **QUICK), np.random.default_rng(0).normal(size=(11, 2))
    whole = agent.search(seen)
    monkeypatch.setattr("fastenv.muzero.agent._MOST_ROOTS", 4)
    parts = agent.search(seen)
    assert (parts.visits == whole.visits).all() and parts.value == pytest.approx(whole.value, abs=1e-4)
    assert len(set(whole.value)) == 11 and parts.line.shape == whole.line.shape


def test_an_agent_plays_a_variant_by_the_variants_rules():
    def step(params, state, action, chance):
        state[0] = 1
        return 1.0 if action == params else 0.0, 0

    model = fastenv.Model(
        name="guess",
        state_width=1,
        action_names=["a", "b"],
        observation_space=gymnasium.spaces.MultiDiscrete([2]),
        params=0,
        reset=lambda params, state, chance: state.fill(0),
        step=step,
        terminal=lambda params, state: state[0] == 1,
        compiled=False,
    )
    agent = train(model, "alphazero", **QUICK | {"steps": 1})
    for source in (model, dataclasses.replace(model, params=1), None):
        assert fastenv.muzero.arena(agent, source, episodes=2).wins == 2


def test_a_short_history_repeats_its_oldest_observation():
    agent = train(Walk, history=3, **QUICK)
    now, old, older, oldest = np.arange(8.0).reshape(4, 1, 2)

    def value(*history):
        return agent.search(now, history=np.stack(history, axis=1) if history else None).value[0]

    assert value() == value(now, now) != value(old) == value(old, old) != value(older, old) == value(oldest, older, old)


def test_observations_are_standardised_by_all_those_seen():
    agent, seen = train(Walk, **QUICK), np.random.default_rng(0).normal([1e4, 0], [300, 0.01], (90, 2))
    agent.predictor.encoder.moments.zero_()
    for part in np.split(seen, [1, 50]):
        agent.predictor.fit(part)
    encoded = agent.predictor.encoder(torch.tensor(seen[:, None])).numpy()
    assert encoded == pytest.approx((seen - seen.mean(0)) / seen.std(0), abs=1e-3)


def test_own_networks_learn_in_training_mode_and_act_out_of_it(tmp_path):
    agent, again = (train(Nim, network=own_networks, **QUICK) for _ in range(2))
    assert torch.equal(weights(agent), weights(again))
    assert agent.predictor.representation[1].num_batches_tracked == agent.metrics[-1].updates > 0
    agent.save(tmp_path)
    assert (Agent.load(tmp_path, network=own_networks).search(np.eye(5)).q == agent.search(np.eye(5)).q).all()
    with pytest.raises(ValueError, match="your own networks: pass network="):
        Agent.load(tmp_path)
    with pytest.raises(ValueError, match="does not fit these networks"):
        Agent.load(tmp_path, network=lambda sizes: own_networks(sizes)._replace(representation=nn.Linear(5, 6)))


def test_budgets_reports_and_callbacks(tmp_path, capsys):
    threads, seen = torch.get_num_threads(), []
    agent = train(Walk, folder=tmp_path, progress=True, callbacks=lambda _, each: seen.append(each), **QUICK)
    assert seen == agent.metrics and seen[-1].steps == 64 and 0 < seen[-1].network_share < 1
    assert any(each.loss for each in seen) and any(each.mean_return for each in seen)
    assert "policy loss" in capsys.readouterr().err and torch.get_num_threads() == threads
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert [int(row["steps"]) for row in rows] == [each.steps for each in seen] and rows[0]["loss"] == ""
    assert (tmp_path / "metrics.png").exists()

    assert train(Walk, callbacks=[lambda _, each: each.steps >= 16], **QUICK).metrics[-1].steps == 16
    assert 0.2 <= train(Walk, **QUICK | {"steps": 10**9, "seconds": 0.2}).metrics[-1].seconds < 5


def test_a_dead_end_ends_its_episode():
    def reset(params, state, chance):
        state[0] = 0

    def step(params, state, action, chance):
        state[0] += 1
        return 1.0, 0

    def legal(params, state, mask):
        mask[:] = state[0] < params

    model = fastenv.Model(
        name="stuck",
        state_width=1,
        action_names=["a", "b"],
        observation_space=gymnasium.spaces.MultiDiscrete([3]),
        params=2,
        reset=reset,
        step=step,
        legal=legal,
        terminal=lambda params, state: False,
        compiled=False,
    )
    agent = train(model, **QUICK)
    assert {each.mean_return for each in agent.metrics} == {None, 2}
    for steps in (2, 1, 0):
        match = fastenv.muzero.arena(agent, dataclasses.replace(model, params=steps), episodes=3)
        assert match.returns.tolist() == match.lengths.tolist() == [steps] * 3 and not match.truncated.any()
    with pytest.raises(ValueError, match="must be in the observation space"):
        train(dataclasses.replace(model, params=5), **QUICK)
    with pytest.raises(ValueError, match="no action is legal at the start"):
        train(dataclasses.replace(model, params=0), **QUICK)


def test_returns_beyond_the_bins_are_warned_of():
    with pytest.warns(RuntimeWarning, match="raise value_limit"):
        train(Walk, value_limit=1, **QUICK)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (GAME, {"algorithm": "alphago"}, "algorithm must be 'muzero' or 'alphazero'"),
        (GAME, {"simulation": 3}, "no option 'simulation'"),
        (GAME, {"seconds": 0}, "seconds must be above 0"),
        (GAME, {"seconds": float("nan")}, "seconds must be a finite number"),
        (GAME, {"steps": 1.5}, "steps must be an integer"),
        (GAME, {"num_envs": 100}, "steps must be at least num_envs"),
        (GAME, {"gamma": 2}, "gamma is 2.0"),
        (GAME, {"history": 2}, "history is for games"),
        (GAME, {"frame_skip": 2}, "frame_skip is for games"),
        (GAME, {"device": "abacus"}, "cannot use the device 'abacus'"),
        (GAME, {"callbacks": [3]}, "a callback must be a function"),
        (GAME, {"notes": {"a": object()}}, "notes must be a dict that JSON can hold"),
        (GAME, {"resume": True}, "resume needs the folder"),
        (GAME, {"replay_size": 2**31}, "lower replay_size"),
        (GAME, {"learning_rate": 1e30}, "learning_rate"),
        (GAME, {"network": nn.Linear(1, 1)}, "network must be a function"),
        (GAME, {"network": lambda sizes: nn.Linear(1, 1)}, "must return a fastenv.muzero.Networks"),
        (GAME, {"network": lambda sizes: own_networks(sizes)._replace(dynamics=None)}, "dynamics network must be"),
        (GAME, {"network": lambda sizes: own_networks(sizes)._replace(prediction=nn.Linear(6, 1))}, r"\(2, 138\)"),
        (Nim, {"algorithm": "alphazero"}, "pass a fastenv.Model"),
        ("Pendulum-v1", {}, "must be Discrete"),
        (Faulty("nan"), {}, "Faulty.get_next_state"),
    ],
)
def test_bad_arguments_are_named(source, options, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        train(source, **QUICK | options)


def test_networks_that_would_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=10**9))
    with pytest.raises(MemoryError, match="lower width or blocks"):
        train(Sight((8, 8), np.int8), **QUICK | {"width": 2048, "blocks": 1})


def test_a_task_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="1,000,000 features"):
        Task.of_spaces("huge", gymnasium.spaces.Discrete(10**6), 2, 1)


def test_bad_inputs_to_act_are_named():
    walker, counter, player = (train(source, **QUICK) for source in (Walk, Sticks, GAME))
    for agent, arguments, message in [
        (walker, {"inputs": [0, 0]}, r"must have shape \(n, 2\)"),
        (walker, {"inputs": [[0, np.nan]]}, r"observations\[0, 1\] is nan"),
        (walker, {"inputs": np.zeros((0, 2))}, "the batch is empty"),
        (walker, {"inputs": [[0, 0]], "masks": [[1, 1]]}, r"masks must have shape \(1, 3\)"),
        (walker, {"inputs": [[0, 0]], "history": np.zeros((2, 1, 2))}, "2 rows of history for 1"),
        (counter, {"inputs": [10]}, "must be in the observation space"),
        (player, {"inputs": np.zeros((1, 3, 3, 2))}, "states must have shape"),
        (player, {"inputs": batch.reset(GAME, 1), "masks": np.ones((1, 9))}, "need no masks"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            agent.act(**arguments)


def test_without_torch_train_says_what_to_install():
    program = "import sys; sys.modules['torch'] = None\nfrom fastenv.muzero import MuZeroGame, train; train(None)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'needs torch, which is not installed: run `pip install ".[muzero]"`' in done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_used_and_its_checkpoint_loads_without_one(tmp_path):
    assert train(GAME, folder=tmp_path, **QUICK).predictor.device.type == "cuda"
    assert Agent.load(tmp_path, GAME, device="cpu").act(batch.reset(GAME, 1))[0] >= 0
