"""The arena and play in the terminal, with players whose results are known."""

import types

import numpy as np
import pytest
from scipy import stats

import fastenv
from fastenv.muzero import GameEnv, Match, MuZeroGame, arena, play
from fastenv.muzero.task import Task
from tests.muzero.own_games import Nim, Walk

BOARD = fastenv.games.tic_tac_toe()


def scripted(game, act, history=1, max_episode_steps=None):
    """Stands where an Agent would."""
    env = GameEnv(game)
    return types.SimpleNamespace(
        record=None,
        model=None,
        task=Task.of_spaces(type(game).__name__, env.observation_space, env.num_actions, env.num_players),
        settings=types.SimpleNamespace(history=history, frame_skip=None, max_episode_steps=max_episode_steps),
        act=lambda observations, masks, history, simulations: act(observations, history),
    )


def perfect(sticks):
    return scripted(Nim(sticks), lambda seen, _: (seen.argmax(axis=1) % 3 == 2).astype(int))


def test_random_tic_tac_toe_has_its_known_odds():
    match = arena("random", BOARD, episodes=20_000, seed=0)
    first, second = match.as_side(0), match.as_side(1)
    odds = np.array([737 / 1260, 8 / 63, 121 / 420]) * 10_000
    assert stats.chisquare([first.wins, first.draws, first.losses], odds).pvalue > 0.001
    assert stats.chisquare([second.losses, second.draws, second.wins], odds).pvalue > 0.001
    assert np.array_equal(match.returns, arena("random", BOARD, episodes=20_000, seed=0).returns)
    assert not np.array_equal(match.returns, arena("random", BOARD, episodes=20_000, seed=1).returns)


def test_uct_is_strong_on_either_side_of_the_table():
    ours, theirs = arena("uct", BOARD, episodes=40, seed=0), arena("random", BOARD, "uct", episodes=40, seed=0)
    assert ours.losses == 0 == theirs.wins and ours.wins > 30 < theirs.losses
    assert arena("uct", BOARD, "uct", opponent_simulations=1, episodes=40, seed=0).wins > 20


def test_sides_and_signs():
    match = arena(perfect(7), Nim(7), perfect(7), episodes=37, opening_moves=0)
    assert match.returns.tolist() == [1, -1] * 18 + [1] and set(match.lengths) == {5}
    assert arena(perfect(6), Nim(6), side=1, episodes=20).wins == 20
    assert "19 won, 0 drawn, 18 lost" in repr(match)


def test_two_agents_open_at_random():
    match = arena(perfect(7), Nim(7), perfect(7), side=0, episodes=400, seed=0)
    # Two random moves leave 3 sticks, which is lost for the mover, a quarter of the time.
    assert match.opening_moves == 2 and stats.binomtest(match.losses, 400, 1 / 4).pvalue > 0.001


class Lottery(MuZeroGame):
    """Half of its episodes take 1 step, and the others 40. It shows the steps so far."""

    def __init__(self):
        self.random = np.random.default_rng()

    def reset(self):
        self.age, self.length = 0, self.random.choice([1, 40])
        return [0]

    def get_next_state(self, action, player):
        self.age += 1
        return [self.age], 1, self.age == self.length

    def get_num_actions(self):
        return 1


def test_short_episodes_are_not_favoured_and_history_starts_anew():
    def act(observations, history):
        assert np.array_equal(history[..., 0], np.maximum(observations - [2, 1], 0))
        return np.zeros(len(observations), int)

    agent = scripted(Lottery(), act, history=3, max_episode_steps=30)
    matches = [arena(agent, Lottery, episodes=20, seed=seed) for seed in range(10)]
    for match in matches:
        assert np.array_equal(match.returns, match.lengths) and np.array_equal(match.truncated, match.lengths == 30)
    assert stats.binomtest(sum(int(match.truncated.sum()) for match in matches), 200).pvalue > 0.001


@pytest.mark.parametrize(("wins", "losses"), [(0, 10), (10, 0), (3, 4), (900, 100)])
def test_the_intervals_are_scipys(wins, losses):
    returns = np.repeat([1.0, -1.0], [wins, losses])
    match = Match(returns, returns, returns, returns, 2, 0, {})
    wilson = stats.binomtest(wins, wins + losses).proportion_ci(method="wilson")
    assert match.score == pytest.approx((wins / (wins + losses), *wilson), abs=1e-6)
    if wins and losses:
        student = stats.ttest_1samp(returns, 0).confidence_interval()
        assert match.mean_return == pytest.approx((returns.mean(), *student), rel=0.005)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["random"], {}, "pass the game"),
        (["minimax", BOARD], {}, "'minimax' is no player"),
        ([print, BOARD], {}, "must be an Agent"),
        (["uct", Nim], {}, "needs the states of a fastenv.Model"),
        (["random", Walk, "random"], {}, "is for one player"),
        ([perfect(4), Nim(5)], {}, "another game: it has observation shape"),
        (["random", BOARD], {"side": 2}, "side must be at most 1"),
        (["random", BOARD], {"episodes": 0}, "episodes must be at least 1"),
        (["uct", BOARD], {"simulations": 0}, "simulations must be at least 1"),
    ],
)
def test_what_cannot_be_played_is_refused(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        arena(*arguments, **options)


def played(agent, source, *answers, **options):
    lines, typed = [], iter(answers)
    result = play(agent, source, ask=lambda _: next(typed), show=lines.append, seed=0, **options)
    return result, "\n".join(lines)


def test_a_person_wins_loses_or_quits():
    class Spoken(Nim):
        action_names = ("take one", "take two")

        def render(self):
            print(f"{self.sticks} left")

    result, text = played(perfect(4), Nim(4), "0", "1")
    assert result == 1 and text.startswith("||||\nLegal moves: 0, 1") and text.endswith("You win.")
    result, text = played(perfect(4), Nim(4), "7", "", "1", side=1)
    assert result == -1 and text.count("not a legal move") == 1 and text.endswith("You lose.")
    result, text = played("random", Spoken(2), " Take  TWO")
    assert result == 1 and text.startswith("2 left\nLegal moves: take one, take two")
    assert played("random", Nim(), "quit")[0] is None


def test_a_board_has_a_key_to_its_moves():
    _, text = played("uct", BOARD, "4", "q")
    assert text.startswith(". . .     0 1 2\n. . .     3 4 5\n. . .     6 7 8\nX to move") and ". X .     3 . 5" in text


def test_a_game_for_one_is_watched():
    result, text = played(scripted(Walk(), lambda seen, _: np.array([2])), Walk(slip=0))
    assert result == 8 and text.endswith("The agent plays 2, for 10\n\nat 3\nReturn 8 in 3 steps.")
    assert played(scripted(Walk(), lambda *_: np.array([1])), Walk())[1].endswith("is reached. Return -6 in 6 steps.")
    assert "[S]FFF" in played("random", "FrozenLake-v1")[1]
