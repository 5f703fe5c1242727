import collections
import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import stats

from fastenv import VectorEnv, rollout, tabular, toytext
from fastenv.tables import tabulate

VARIANTS = {
    "lake": ("FrozenLake-v1", {}),
    "dry lake": ("FrozenLake-v1", {"is_slippery": False}),
    "large lake": ("FrozenLake8x8-v1", {"success_rate": 0.8, "reward_schedule": (10, -3, -0.1)}),
    "own lake": ("FrozenLake-v1", {"desc": [row.replace("F", "S", 1) for row in generate_random_map(13, seed=1)]}),
    "cliff": ("CliffWalking-v1", {}),
    "slippery cliff": ("CliffWalkingSlippery-v1", {}),
    "taxi": ("Taxi-v4", {}),
    "rainy taxi": ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.7}),
}
FICKLE = "Taxi-v4", {"is_rainy": True, "fickle_passenger": True, "fickle_probability": 0.4}


@functools.cache
def model_of(variant):
    name, arguments = VARIANTS.get(variant, FICKLE)
    return toytext.model(name, **arguments)


def gymnasium_of(variant, **more):
    name, arguments = VARIANTS.get(variant, FICKLE)
    return gym.make(name, **arguments, **more)


@pytest.mark.parametrize("variant", VARIANTS)
def test_probabilities_are_exactly_gymnasiums(variant):
    table, source = tabulate(model_of(variant)), gymnasium_of(variant).unwrapped
    first, probability, slot, reward = table.transitions

    def listed(cell):
        span = range(first[cell], first[cell + 1])
        return {(slot[n] // 2, reward[n], bool(slot[n] % 2)): probability[n] for n in span}

    starts = {(state, 0, False): share for state, share in enumerate(source.initial_state_distrib) if share}
    assert listed(table.reset_source) == starts
    for state, action in np.argwhere(table.legal):
        expected = collections.Counter()
        for share, successor, paid, terminated in source.P[state][action]:
            expected[successor, np.float32(paid), terminated] += share
        assert listed(state * table.legal.shape[1] + action) == +expected


class Steered:
    """In place of Gymnasium's generator: its draws pick the outcome that is to be checked."""

    def __init__(self, shares, index):
        self.draw = sum(shares[:index]) + shares[index] / 2

    def random(self):
        return self.draw


@pytest.mark.parametrize("variant", ["large lake", "slippery cliff", "rainy taxi"])
def test_lockstep_with_gymnasium(variant):
    ours, theirs = VectorEnv(model_of(variant), render_mode="ansi"), gymnasium_of(variant, render_mode="ansi")
    source, generator, ended = theirs.unwrapped, np.random.default_rng(0), True
    assert (ours.single_observation_space.n, ours.single_action_space) == (
        theirs.observation_space.n,
        theirs.action_space,
    )
    ours.reset(seed=0)
    theirs.reset(seed=0)
    for _ in range(1500):
        if ended:
            (seen,), info = ours.reset()
            source.np_random = Steered(source.initial_state_distrib, seen)
            assert theirs.reset()[0] == seen
            assert ours.render() == (theirs.render(),)
        action = generator.integers(theirs.action_space.n)
        *found, info = ours.step([action])
        seen, reward, terminated, truncated = (each.item() for each in found)
        shares, *effects = zip(*source.P[source.s][action], strict=True)
        outcomes = list(zip(effects[0], np.float32(effects[1]), strict=True))
        source.np_random = Steered(shares, outcomes.index((seen, reward)))
        *expected, their_info = theirs.step(action)
        assert [seen, pytest.approx(reward), terminated, truncated] == expected
        assert (info["action_mask"][0] == their_info.get("action_mask", 1) * (not terminated)).all()
        ended = terminated or truncated


@pytest.mark.parametrize(("variant", "value"), [("lake", 14 / 17), ("cliff", -13), ("taxi", 7.93)])
def test_known_optima(variant, value):
    assert tabular.solve(model_of(variant), gamma=1).start_value == pytest.approx(value, abs=1e-6)


def test_a_fickle_passenger_changes_their_mind_as_in_gymnasium():
    model, env = model_of("fickle"), gymnasium_of("fickle")
    policy = tabular.solve(model_of("rainy taxi"), gamma=0.99).policy
    paths = rollout(model, np.tile(policy, 2), episodes=6000, seed=0, trajectories=True).trajectories
    ours = [(len(path.actions), path.states[:, 0] % 4) for path in paths]
    assert paths.observations.max() < model.observation_space.n == 500
    theirs = []
    env.reset(seed=0)
    for _ in range(1500):
        states, over = [env.reset()[0]], False
        while not over:
            state, _, over, _, _ = env.step(int(policy[states[-1]]))
            states.append(state)
        theirs.append((len(states) - 1, np.array(states) % 4))
    turns = [np.bincount([(ends[-1] - ends[0]) % 4 for _, ends in side]) for side in (ours, theirs)]
    assert stats.chi2_contingency(turns).pvalue > 1e-3
    assert stats.chisquare(turns[0], 6000 * np.array([0.6, *[0.4 / 3] * 3])).pvalue > 1e-3
    assert stats.ttest_ind(*([length for length, _ in side] for side in (ours, theirs))).pvalue > 1e-3
    assert max(np.count_nonzero(np.diff(ends)) for _, ends in ours) == 1


def test_an_instance_brings_its_time_limit_and_masks_can_be_left_out():
    assert toytext.model(gym.make("CliffWalking-v1", max_episode_steps=7)).max_episode_steps == 7
    assert toytext.model(gymnasium_of("lake").unwrapped).max_episode_steps is None
    assert tabulate(model_of("taxi")).legal.sum() < tabulate(toytext.model("Taxi-v4", masks=False)).legal.sum() == 2400


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("Blackjack-v1", {}, "Blackjack-v1 has no table"),
        ("Frozen-v1", {}, "doesn't exist"),
        (3, {}, "must be a Gymnasium id or environment"),
        (gymnasium_of("lake"), {"is_slippery": False}, "is_slippery cannot be given"),
        (gym.wrappers.ClipReward(gymnasium_of("cliff"), -1, 1), {}, "leaves out what ClipReward does"),
    ],
)
def test_environments_that_are_refused(env, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        toytext.model(env, **arguments)


STAY = [(1.0, 0, 0, False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": {}}, "table must be a list or a dict, and not empty"),
        ({"table": {1: [STAY]}}, "keys 0 to 0, but it lacks 0"),
        ({"table": [[STAY], [STAY, STAY]]}, r"table\[1\] has 2 actions"),
        ({"table": [[[(1.0, 0, 0)]]]}, r"table\[0\]\[0\] must list \(probability"),
        ({"table": [[[(0.5, 0, 0, False)]]]}, "add up to 0.5"),
        ({"table": [[[(np.nan, 0, 0, False)]]]}, "a probability in .* is nan"),
        ({"table": [[[(1.0, 1, 0, False)]]]}, "a next state in .* must be at most 0"),
        ({"table": [[[(1.0, 0, np.inf, False)]]]}, "a reward in .* is inf"),
        ({"start": 1}, "start must be at most 0"),
        ({"start": [0.5]}, "in start add up to 0.5"),
        ({"start": [0.5, 0.5]}, r"shape \(1,\)"),
        ({"masks": [1]}, r"shape \(1, 1\)"),
        ({"masks": [[2]]}, "must be 0 or 1"),
        ({"observations": [-1]}, r"observations\[0\] is -1"),
        ({"action_names": ["a", "b"]}, "2 action_names for 1 actions"),
    ],
)
def test_tables_that_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        toytext.from_table(**{"table": [[STAY]], "start": 0} | arguments)


def test_action_names_may_be_an_array():
    assert toytext.from_table([[STAY, STAY]], 0, action_names=np.array(["a", "b"])).action_names == ("a", "b")
