import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from fastenv import batch, games


def balancing(observation, draw):
    return int(observation @ [0.1, 0.3, 3, 1] > 0)


def drifting(observation, draw):
    return int(observation @ [0, 0, 3, 1] > -0.2)


def flailing(observation, draw):
    return int(draw.integers(2))


@pytest.mark.parametrize(("policy", "ending"), [(balancing, "limit"), (drifting, "track"), (flailing, "tilt")])
def test_steps_agree_with_gymnasium(policy, ending):
    ours, theirs, draw = gym.make("fastenv/CartPole-v0"), gym.make("CartPole-v1"), np.random.default_rng(0)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    for seed in range(5):
        (observation, _), ended = ours.reset(seed=seed), [False, False]
        theirs.reset(seed=seed)
        while not any(ended):
            theirs.unwrapped.state = ours.unwrapped.state  # or the pole would amplify a last bit of a sine
            action = policy(observation, draw)
            (observation, reward, *ended, _), expected = ours.step(action), theirs.step(action)
            np.testing.assert_allclose(ours.unwrapped.state, theirs.unwrapped.state, rtol=0, atol=1e-14)
            np.testing.assert_allclose(observation, expected[0], rtol=1e-6)
            assert (reward, *ended) == expected[1:4]
        assert ending == ("limit" if ended[1] else "track" if abs(observation[0]) > 2.4 else "tilt")


def test_first_states_are_uniform_and_independent():
    states = batch.reset(games.cartpole(), 20_000, seed=0)
    assert abs(states).max() <= 0.05
    quantiles = np.quantile(states, np.linspace(0, 1, 11), axis=0)
    assert abs(quantiles.T - np.linspace(-0.05, 0.05, 11)).max() < 0.002
    assert abs(np.corrcoef(states.T) - np.eye(4)).max() < 0.03


@pytest.mark.parametrize("row", [[np.inf, 0, 0, 0], [0, np.nan, 0, 0], [0, 0, 0, 1e200]])
def test_a_row_that_cannot_be_stepped_is_refused(row):
    with pytest.raises(ValueError, match="not a state of cartpole"):
        batch.step(games.cartpole(), [row], [0])


def test_frames_follow_the_cart_and_the_pole():
    model = games.cartpole()

    def column(position, angle, row):
        frame = model.render_rgb(None, np.array([position, 0, angle, 0]))
        return np.flatnonzero(frame[row].min(axis=1) < 100).mean()

    assert column(-1, 0, 195) < column(0, 0, 195) < column(1, 0, 195)
    assert column(0, -0.2, 100) < column(0, 0, 100) < column(0, 0.2, 100)
    assert np.array_equal(*(model.render_rgb(None, np.array([far, 0, 0, 0])) for far in (-50.0, 50.0)))
    assert "+1.50 m" in model.render_text(None, np.array([1.5, 0, 0, 0]))


@pytest.mark.filterwarnings("ignore:.*observation space m..imum value is")  # as for Gymnasium's own CartPole
def test_the_id_passes_gymnasiums_checks():
    check_env(gym.make("fastenv/CartPole-v0", render_mode="rgb_array").unwrapped)
