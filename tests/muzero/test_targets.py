"""From scripted games, through self-play and the replay, to targets and losses: all against plain Python."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import example, given
from hypothesis import strategies as st

from fastenv.muzero import learner, settings
from fastenv.muzero.frames import Frames
from fastenv.muzero.optimiser import Optimiser
from fastenv.muzero.predictor import Predictor
from fastenv.muzero.priorities import Priorities
from fastenv.muzero.replay import Replay
from fastenv.muzero.self_play import SelfPlay, search_value
from fastenv.muzero.support import BINS, Support
from fastenv.muzero.task import Task
from tests.muzero import textbook

ACTIONS = 3
TASK = Task.of_spaces("scripted", spaces.Box(0, np.inf, (1,)), ACTIONS, 2)


class RandomGames:
    """Episodes end, are cut short and change player at random. An observation is its position's number."""

    def __init__(self, lanes, chance):
        self.lanes, self.chance, self.numbers = lanes, chance, np.arange(lanes)

    def reset(self, seed):
        self.players = self.chance.integers(2, size=self.lanes)
        return self.numbers[:, None] * 1.0, {"action_mask": np.ones((self.lanes, ACTIONS)), "player": self.players}

    def step(self, actions):
        self.numbers = self.numbers + self.lanes
        observations, info = self.reset(None)
        self.last = actions, 30 * self.chance.normal(size=self.lanes), *(self.chance.random((2, self.lanes)) < 0.12)
        return observations, *self.last[1:], info


def played(seed, rounds, **options):
    """A replay, its settings, and each position's episode, its time there and the episode's position numbers."""
    chosen, chance = settings.choose(TASK, None, None, {"exploration": 0.9, **options}), np.random.default_rng(seed)
    lanes = chosen.num_envs
    envs = RandomGames(lanes, chance)
    games = SelfPlay(envs, chosen, Frames(TASK, chosen), chance)
    replay, places, open_moves = Replay(chosen, games.positions), {}, [{} for _ in range(lanes)]
    stacks = []
    for round_ in range(rounds):
        policy, values = chance.dirichlet(np.ones(ACTIONS), lanes), 50 * chance.normal(size=lanes)
        q, best, movers = values[:, None].repeat(ACTIONS, 1), policy.argmax(1), envs.players
        stacks.extend(games.positions.frames[:, :, 0].tolist())
        replay.add(games.play(SimpleNamespace(action=best, policy=policy, q=q, visits=np.ones_like(q)))[0])
        for lane, (action, reward, terminated, truncated) in enumerate(zip(*envs.last, strict=True)):
            move = textbook.Move(movers[lane], action, reward, action != best[lane], policy[lane], values[lane])
            open_moves[lane][round_ * lanes + lane] = move
            if terminated or truncated or round_ == rounds - 1:
                moves, open_moves[lane] = open_moves[lane], {}
                ending = "terminated" if terminated else "truncated" if truncated else "unfinished"
                episode = textbook.Episode(list(moves.values()), ending, envs.players[lane])
                places |= {number: (episode, time, list(moves)) for time, number in enumerate(moves)}
    return SimpleNamespace(replay=replay, settings=chosen, places=places, stacks=stacks)


def expected_rows(run, position):
    chosen, (episode, time, _) = run.settings, run.places[position]
    return textbook.targets(episode, time, chosen.unroll * chosen.learns_dynamics, chosen.td_steps, chosen.gamma)


def rows_of(targets, sample):
    rows = []
    for step in range(len(targets.value)):
        known = ["policy", "value"] * int(targets.has_value[step, sample])
        known += ["action", "reward"] * int(targets.has_reward[step, sample])
        known += ["sequel"] * int(targets.sequel[step, sample] >= 0)
        assert "policy" in known or not targets.policy[step, sample].any()
        rows.append({name: getattr(targets, name)[step, sample] for name in known})
    return rows


@given(
    seed=st.integers(0, 99),
    rounds=st.integers(1, 60),
    num_envs=st.integers(1, 4),
    replay_size=st.integers(1, 200),
    unroll=st.integers(1, 6),
    td_steps=st.integers(1, 12),
    gamma=st.sampled_from([0.0, 0.9, 1.0]),
)
@example(seed=0, rounds=60, num_envs=4, replay_size=150, unroll=5, td_steps=5, gamma=0.9)
def test_targets_match_plain_python(seed, rounds, **options):
    run = played(seed, rounds, **options)
    positions = np.arange(run.replay.played - len(run.replay), run.replay.played)
    targets = run.replay.targets(positions)
    for sample, position in enumerate(positions):
        for got, wanted in zip(rows_of(targets, sample), expected_rows(run, position), strict=True):
            assert got.keys() == wanted.keys()
            for name in got:
                assert got[name] == pytest.approx(wanted[name], abs=1e-3), name


def test_the_oracle_on_an_episode_worked_by_hand():
    moves = [textbook.Move(player, 0, reward, False, [], 100) for player, reward in [(1, 1), (1, 2), (0, 4), (1, 8)]]
    ended, cut = textbook.Episode(moves, "terminated", 0), textbook.Episode(moves, "truncated", 0)
    assert textbook.value_target(ended, 0, 9, 0.5) == 1 + 2 / 2 - 4 / 4 + 8 / 8
    assert textbook.value_target(ended, 0, 2, 0.5) == 1 + 2 / 2 - 100 / 4
    assert textbook.value_target(cut, 2, 9, 0.5) == 4 - 100 / 2


@pytest.mark.parametrize("replay_size", [30, 1000])
def test_frames_are_stored_once_and_stacked_within_their_episode(replay_size):
    run = played(1, 40, num_envs=3, history=4, replay_size=replay_size)
    _, positions = run.replay.stalest(1000)
    oldest = run.replay.played - len(run.replay)
    for position, stack in enumerate(positions.frames[:, :, 0].tolist(), oldest):
        _, time, numbers = run.places[position]
        assert run.stacks[position] == ([numbers[0]] * 3 + numbers[: time + 1])[-4:]
        kept = [number for number in numbers[: time + 1] if number >= oldest]
        assert stack == ([kept[0]] * 3 + kept)[-4:]
    assert run.replay.newest(2**20)["frame"].shape == (len(run.replay), 1)


@pytest.mark.parametrize("algorithm", ["muzero", "alphazero"])
def test_losses_match_plain_python(algorithm):
    run = played(2, 30, num_envs=3, width=16, value_limit=80)
    run.settings = dataclasses.replace(run.settings, algorithm=algorithm)
    replay, chance = Replay(run.settings, run.replay.stalest(1)[1]), np.random.default_rng(0)
    replay.restore({name: array[:90] for name, array in run.replay._arrays.items()})
    replay.prioritise(np.arange(90), chance.random(90))
    torch.manual_seed(0)
    predictor = Predictor(TASK, run.settings, Frames(TASK, run.settings), None)
    torch.nn.init.normal_(predictor.prediction[-1].weight)
    predictor.fit(np.arange(90.0)[:, None])
    batch, wanted = replay.sample(40, chance), np.zeros(3)
    for frames, position, weight in zip(batch.frames, batch.slots, batch.weights, strict=True):
        rows, latents = expected_rows(run, position), [predictor.represent(frames[None])]
        for row in rows[1:]:
            latents.append(predictor.dynamics(latents[-1], torch.eye(ACTIONS)[None, row.get("action", 0)]))
        outputs = [predictor.prediction(latent)[0].tolist() for latent in latents]
        wanted += weight * np.array(textbook.losses(outputs, rows, predictor.values.bins.tolist(), ACTIONS)) / 40
    assert np.ptp(batch.weights) > 0.3
    assert [loss.item() for loss in learner.losses(predictor, batch)[:3]] == pytest.approx(wanted, rel=1e-4)


def test_the_mean_of_a_gamble_is_learned_without_bias():
    support, logits = Support(10_000), torch.zeros(BINS, requires_grad=True)
    optimiser = torch.optim.Adam([logits], lr=0.3)
    for _ in range(200):
        optimiser.zero_grad()
        support.cross_entropy(logits.expand(4, -1), torch.tensor([200.0, 200.0, 200.0, -7.0])).mean().backward()
        optimiser.step()
    assert support.expected(logits).item() == pytest.approx((600 - 7) / 4, rel=0.01)


def test_reanalysis_sweeps_the_replay_and_changes_its_targets():
    run = played(3, 50, num_envs=2, replay_size=40, td_steps=1)
    sweeps = [run.replay.stalest(16) for _ in range(4)]
    numbers = [number for _, positions in sweeps for number in positions.frames[:, -1, 0]]
    assert numbers == [*range(60, 100), *range(60, 76)]
    for slots, positions in sweeps:
        run.replay.revise(slots, np.eye(ACTIONS)[[1] * len(slots)], positions.frames[:, -1, 0])
    for position in range(60, 100):
        episode, time, _ = run.places[position]
        episode.moves[time] = episode.moves[time]._replace(value=position)
    targets = run.replay.targets(np.arange(60, 100))
    assert targets.value[0] == pytest.approx([expected_rows(run, at)[0]["value"] for at in range(60, 100)], abs=1e-3)
    assert (targets.policy[0] == [0, 1, 0]).all()


def test_a_saved_replay_cuts_the_episodes_that_go_on():
    run = played(4, 20, num_envs=4, exploration=0)
    again = Replay(run.settings, run.replay.stalest(1)[1])
    for _ in range(2):
        again.restore(run.replay.newest(2**20))
    before, after = run.replay.targets(np.arange(80)), again.targets(np.arange(80))
    assert (before.value == after.value).all() and (before.has_value == after.has_value).all()
    assert len(run.replay.newest(500)["value"]) % 4 == 0 < len(run.replay.newest(500)["value"]) < 80


@given(st.lists(st.sampled_from([0.0, 0.5, 1.0, 7.0]), min_size=1, max_size=40).filter(any))
def test_slots_are_drawn_in_proportion_to_their_priorities(weights):
    priorities, slots = Priorities(len(weights)), np.arange(len(weights))
    priorities.assign(slots, np.full(len(weights), 3.0))
    priorities.assign(slots, np.array(weights))
    counts = np.bincount(priorities.draw(2000, np.random.default_rng(0)), minlength=len(weights))
    assert counts == pytest.approx(2000 * np.array(weights) / sum(weights), abs=2)
    assert not counts[np.array(weights) == 0].any()


def test_weights_undo_the_priorities():
    run, chance = played(5, 10, num_envs=2, priority_exponent=1.0), np.random.default_rng(0)
    run.replay.prioritise(np.arange(20), np.arange(20.0))
    batch = run.replay.sample(20_000, chance)
    assert np.bincount(batch.slots)[-1] > 5 * np.bincount(batch.slots)[0]
    assert np.bincount(batch.slots, batch.weights) == pytest.approx(1000, rel=0.02)


def test_a_search_value_leaves_out_actions_that_were_never_tried():
    found = SimpleNamespace(
        visits=np.array([[3, 1, 0]]), policy=np.array([[0.6, 0.2, 0.2]]), q=np.array([[1.0, -1.0, -np.inf]])
    )
    assert search_value(found) == pytest.approx([0.5])


@pytest.mark.parametrize("shape", [(4, 9), (9, 4), (5, 5), (4, 2, 3, 3)])
def test_a_hidden_layer_moves_along_its_gradient_with_even_singular_values(shape):
    torch.manual_seed(0)
    hidden, output = torch.zeros(shape, requires_grad=True), torch.zeros(3, 3, requires_grad=True)
    hidden.grad, output.grad = 50 * torch.randn(shape), torch.randn(3, 3)
    left, _, right = np.linalg.svd(hidden.grad.flatten(1).numpy(), full_matrices=False)
    Optimiser([hidden, output], weight_decay=0).step(0.1)
    along = -left.T @ hidden.detach().flatten(1).numpy() @ right.T / (0.1 * 0.2 * max(*left.shape, *right.shape) ** 0.5)
    assert along == pytest.approx(np.diag(np.diag(along)), abs=1e-4)
    assert np.diag(along) == pytest.approx(0.95, abs=0.3)
    assert output.detach().numpy() == pytest.approx(-0.1 * output.grad.sign().numpy(), abs=1e-5)


def test_the_other_weights_move_as_under_pytorchs_adamw_also_after_a_restore():
    ours, theirs = ([torch.ones(shape, requires_grad=True) for shape in ((3, 4), (3,), (2,))] for _ in range(2))
    optimiser, chance = Optimiser(ours, weight_decay=0.05), torch.Generator().manual_seed(0)
    oracle = torch.optim.AdamW(theirs, 0.1, betas=(0.9, 0.99), weight_decay=0.05, fused=True)
    for _ in range(4):
        for one, other in zip(ours[:2], theirs[:2], strict=True):
            one.grad = other.grad = torch.randn(one.shape, generator=chance)
        optimiser.step(0.1)
        oracle.step()
        assert all(map(torch.equal, ours, theirs))
        moments, optimiser = optimiser.moments(), Optimiser(ours, weight_decay=0.05)
        optimiser.restore(moments)
    states = oracle.state_dict()["state"]
    assert all(
        (moments[f"{index}.{name}"] == value.numpy()).all() for index in states for name, value in states[index].items()
    )
    with pytest.raises(ValueError, match="other weights to learn"):
        Optimiser(ours[1:], weight_decay=0).restore(moments)
