"""MuZeroGame's defaults, a game as an Env, and an Env as a game."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import fastenv
from examples.blocksworld_callbacks import blocksworld
from fastenv.muzero import GameEnv, GameError, MuZeroGame, as_game
from tests.muzero.own_games import Faulty, Nim, Walk


class Counter(MuZeroGame):
    """The least that a game must have."""

    def reset(self):
        self.count = 0
        return 0

    def get_next_state(self, action, player):
        self.count += 1
        return self.count / 2, self.count, self.count == 6

    def get_num_actions(self):
        return 2


def changed(base, **members):
    return type(base.__name__, (base,), members)()


def test_the_defaults():
    game = Counter()
    game.reset()
    assert game.frame_skip_step(0, None) == (2, 1 + 2 + 3 + 4, False)
    assert game.frame_skip_step(0, None) == (3, 5 + 6, True)
    assert (game.get_noop(), game.game_result(None), game.render()) == (0, None, None)
    assert game.get_invalid_actions(None).tolist() == [1, 1]
    assert {game.get_random_valid_action(None) for _ in range(99)} == {0, 1}
    assert {Walk().get_random_valid_action(None, player=None) for _ in range(99)} == {1, 2}
    with pytest.raises(TypeError, match="takes no arguments"):
        Counter(size=3)
    with pytest.raises(TypeError, match="get_next_state"):
        MuZeroGame()


def test_a_fresh_instance_has_copies_of_the_arguments():
    game = Walk([0.5], pause=2)
    fresh = game.make_fresh_instance().make_fresh_instance()
    assert (fresh.slip, fresh.pause) == ([0.5], 2) and fresh.slip is not game.slip


def test_seeding_reaches_every_generator_among_the_attributes():
    def draws(seed):
        game = Counter()
        game.a, game.b, game.c = np.random.default_rng(), np.random.default_rng(), np.random.RandomState()
        game.d, game.env = random.Random(), gym.make("CartPole-v1")
        game.set_seed(seed)
        return {game.a.random(), game.b.random(), game.c.random(), game.d.random(), game.env.reset()[0][0]}

    assert draws(1) == draws(1) and len(draws(1) | draws(2)) == 10


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("game", [Walk, Nim, Counter])
def test_gymnasium_accepts_it(game):
    check_env(GameEnv(game()), skip_render_check=True)


def test_whole_numbers_may_turn_into_fractions():
    env = GameEnv(Counter())
    assert env.reset()[0].tolist() == [0] and env.step(0)[0].tolist() == [0.5]


def test_tensors_are_taken():
    step = torch.ones(2, requires_grad=True), torch.tensor(2.0), torch.tensor([True])
    env = GameEnv(changed(Counter, reset=lambda _: torch.zeros(2), get_next_state=lambda *_: step))
    env.reset()
    observation, *rest, _ = env.step(0)
    assert observation.tolist() == [1, 1] and rest == [2.0, True, False]


@pytest.mark.parametrize(
    ("shape", "dtype", "skip"),
    [((32, 32, 3), np.uint8, 4), ((3, 32, 40), np.uint8, 4), ((31, 64), np.uint8, 1), ((32, 32), np.float32, 1)],
)
def test_only_images_skip_frames(shape, dtype, skip):
    frame = np.zeros(shape, dtype)
    env = GameEnv(changed(Counter, reset=lambda _: frame, get_next_state=lambda *_: (frame, 1, False)))
    env.reset()
    assert env.step(0)[1] == skip and env.observation_space.dtype == dtype


def test_an_ending_at_the_time_limit_is_no_truncation():
    for limit, ending in ((5, (False, True)), (6, (True, False)), (-1, (True, False))):
        env = GameEnv(Counter(), max_episode_steps=limit)
        env.reset()
        assert [env.step(0)[2:4] for _ in range(5 + (limit != 5))][-2:] == [(False, False), ending]


class Greedy(MuZeroGame):
    """Action 1 earns another turn. Each side sees its own marks as positive."""

    num_players = 2

    def reset(self):
        self.board, self.calls = np.zeros(1), []
        return self.board

    def get_next_state(self, action, player):
        self.board += player
        self.again = action == 1
        self.calls.append(player)
        return self.board, 0, False

    def get_num_actions(self):
        return 2

    def get_next_player(self, player):
        return -1 if player is None else player if self.again else -player

    def get_state_for_player(self, state, player):
        state *= player
        return state


def test_turns_need_not_alternate_and_each_side_has_its_view():
    env = GameEnv(Greedy())
    assert env.reset()[1]["player"] == 1
    steps = [env.step(action) for action in (1, 1, 0, 0)]
    assert env.game.calls == [-1, -1, -1, 1]
    assert [(step[0][0], step[4]["player"]) for step in steps] == [(1, 1), (2, 1), (-3, 0), (2, 1)]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("shape", r"returned an observation of shape \(3,\), but it must be \(2,\)"),
        ("nan", "holds nan"),
        ("huge", r"holds 1e\+300"),
        ("ragged", "rectangular"),
        ("no observation", "observation None"),
        ("nan reward", "the reward nan"),
        ("two rewards", "one number"),
        ("no done", "done = None"),
        ("odd done", "True or False"),
        ("five values", "5 values"),
        ("nothing", "returned None"),
        ("raises", "raised KeyError: 'key'"),
        ("quits", "raised SystemExit: 3"),
    ],
)
def test_a_bad_step_is_named(fault, message):
    env = GameEnv(Faulty(fault, after=0))
    env.reset()
    with pytest.raises(GameError, match=rf"^Faulty\.get_next_state .*{message}"):
        env.step(0)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"reset": lambda _: ([0, 0], {})}, r"Nim\.reset returned an observation"),
        ({"reset": lambda _: []}, r"Nim\.reset returned an empty"),
        ({"get_num_actions": lambda _: 2.5}, r"Nim\.get_num_actions\(\) must be an integer"),
        ({"get_invalid_actions": lambda *_: [1]}, r"get_invalid_actions returned 1 flags, but there are 2"),
        ({"get_invalid_actions": lambda *_: [0, 0]}, "get_invalid_actions returned no valid action"),
        ({"get_invalid_actions": lambda *_: [1, np.nan]}, "get_invalid_actions returned .*each flag"),
        ({"get_invalid_actions": lambda _: [1, 1]}, "get_invalid_actions raised TypeError"),
        ({"get_next_player": lambda *_: 0}, "get_next_player returned 0, but a player is 1 or -1"),
        ({"get_state_for_player": lambda *_: [1]}, "get_state_for_player returned an observation of shape"),
        ({"get_invalid_actions": lambda *_: np.int8([1, 2])}, "each flag"),
        ({"get_invalid_actions": lambda *_: np.zeros(2, bool)}, "no valid action"),
        ({"action_names": ["one"]}, "1 names for 2 actions"),
        ({"observation_space": spaces.Box(0, 1, (2,))}, r"must be \(2,\), as in its observation_space"),
        ({"num_players": 3}, r"Nim\.num_players must be at most 2"),
        ({"frame_skip": 2}, "two players cannot skip"),
        ({"observation_space": spaces.Discrete(3), "reset": lambda _: 3}, r"reset returned .* in Discrete\(3\)"),
        ({"observation_space": spaces.Discrete(3), "reset": lambda _: 0.5}, "holds 0.5, but it must fit in int64"),
        ({"observation_space": spaces.MultiDiscrete([2, 2]), "reset": lambda _: np.array([2, 0])}, "be in MultiD"),
        (
            {"reset": lambda game: Nim.reset(game).astype(np.float32) + np.inf},
            r"Nim\.reset returned an observation that holds inf",
        ),
        ({"get_state_for_player": lambda *_: np.full(5, np.nan, np.float32)}, "get_state_for_player .* holds nan"),
        ({"_label": 1, "_recipe": 2, "get_next_player": lambda *_: 2}, r"Nim\.get_next_player returned 2"),
        ({"observation_space": spaces.Dict(a=spaces.Discrete(2))}, "must be a space of arrays"),
    ],
)
def test_other_methods_are_named(members, message):
    with pytest.raises((ValueError, TypeError), match=message):
        GameEnv(changed(Nim, **members)).reset()


@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "Blackjack-v1", "fastenv/Tcp-v0", "fastenv/TicTacToe-v0"])
def test_there_and_back_changes_nothing(name):
    plain, round_trip, rng = gym.make(name), GameEnv(as_game(name)), np.random.default_rng(0)
    flat = (lambda seen: spaces.flatten(plain.observation_space, seen)) if name == "Blackjack-v1" else np.asarray
    for seed in range(3):
        (expected, info), (seen, ours) = plain.reset(seed=seed), round_trip.reset(seed=seed)
        ended, moves = False, 0
        while not ended:
            assert np.array_equal(seen, flat(expected)) and ours["player"] == moves % round_trip.num_players
            assert np.array_equal(ours["action_mask"], info.get("action_mask", [1, 1]))
            action = int(rng.choice(np.flatnonzero(ours["action_mask"])))
            (expected, *outcome, info), (seen, *our_outcome, ours) = plain.step(action), round_trip.step(action)
            assert our_outcome == outcome
            ended, moves = any(outcome[1:]), moves + 1
    assert round_trip.num_players == 1 + ("Tic" in name)


def test_every_kind_of_source_is_a_game():
    model = fastenv.games.tic_tac_toe()
    for source in (model, fastenv.games.tic_tac_toe, fastenv.Env(model), lambda: fastenv.Env(model)):
        game = as_game(source)
        other = game.make_fresh_instance()
        game.reset(), other.reset(), game.get_next_state(4, 1)
        assert (game.get_next_player(1), other.get_next_player(None), game.game_result(1)) == (-1, 1, False)
        assert game.get_invalid_actions(-1)[4] == 0 and other.get_invalid_actions(1).all()
    assert isinstance(as_game(Walk), Walk)


class Echo(gym.Env):
    def __init__(self, space):
        self.action_space, self.observation_space = space, spaces.Box(-9, 9, space.shape)

    def reset(self, seed=None, options=None):
        return np.zeros(self.action_space.shape), {}

    def step(self, action):
        assert action in self.action_space
        return action, 0, False, False, {}


def test_other_discrete_actions_are_numbered_from_0():
    for space, actions in (
        (spaces.Discrete(3, start=-1), [-1, 0, 1]),
        (spaces.MultiDiscrete([2, 2], np.int8, start=[5, 0]), [[5, 0], [5, 1], [6, 0], [6, 1]]),
    ):
        game = as_game(Echo(space))
        assert [np.asarray(game.get_next_state(n, None)[0]).tolist() for n in range(game.get_num_actions())] == actions


def test_each_axis_of_an_action_may_have_a_mask():
    axes, in_info, by_method = (
        (np.int8([1, 0]), np.int8([0, 1, 1])),
        *(Echo(spaces.MultiDiscrete([2, 3])) for _ in "ab"),
    )
    in_info.reset = lambda **_: (np.zeros(2), {"action_mask": axes})
    by_method.action_masks = lambda: np.concatenate(axes).astype(bool).tolist()
    for env in (in_info, by_method):
        assert GameEnv(as_game(env)).reset()[1]["action_mask"].tolist() == [0, 1, 1, 0, 0, 0]


def test_an_environment_keeps_its_own_time_limit():
    model, endless = fastenv.games.cartpole(), Echo(spaces.Discrete(2))
    limits = {
        gym.wrappers.TimeLimit(endless, 9000): 9000,
        fastenv.Env(model, max_episode_steps=700): 700,
        model: 500,
        fastenv.games.tic_tac_toe(): 5000,
        endless: 5000,
    }
    assert [GameEnv(as_game(source)).max_episode_steps for source in limits] == list(limits.values())


@pytest.mark.filterwarnings("ignore:.*is out of date")
def test_masks_may_come_from_a_method():
    env = gym.make("Golog-v0", **blocksworld("ab"))
    mask = GameEnv(as_game(env)).reset()[1]["action_mask"]
    assert mask.tolist() == env.action_masks().tolist() and not mask.all()
    assert GameEnv(as_game(gym.make("Golog-v1", **blocksworld("ab")))).reset()[1]["action_mask"].all()


@pytest.mark.parametrize(
    ("source", "message"),
    [("Pendulum-v1", "must be Discrete"), ("Nothing-v0", "cannot make"), (3, "not 3"), (lambda: None, "not None")],
)
def test_what_is_no_game_is_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_game(source)
