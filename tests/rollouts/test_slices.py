import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastenv import ModelFault, rollout, tcp
from fastenv.rollouts import Rollout, totals
from tests.games import TWINS, nim, walker
from tests.mdps import MOST_OUTCOMES, random_mdp
from tests.rollouts.episodes import by_the_rules

MODELS = {
    "client": tcp.model("client"),
    "tenths": random_mdp(0, 30, 3, outcomes=MOST_OUTCOMES, rewards=np.arange(-9, 90) / 10).model(),
    "uneven": random_mdp(0, 30, 3, outcomes=MOST_OUTCOMES, rewards=np.geomspace(1e-19, 1e3, 999)).model(),
    "walker": walker,
}
REWARDS = st.floats(width=32, allow_nan=False, allow_infinity=False)


def summary(out):
    paths = out.trajectories
    arrays = [out.returns, out.lengths]
    arrays += [paths.offsets, paths.states, paths.actions, paths.rewards, paths.final_states] if paths else []
    listed = [None if array is None else (array.dtype, array.tobytes()) for array in arrays]
    return out.first_episode, out.episodes, out.steps, out.total_return, out.mean_return, listed


@pytest.mark.parametrize("keeping", [{}, {"per_episode": False}, {"trajectories": True}], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_slices_join_into_the_one_large_call(name, keeping):
    def play(first, last, threads):
        return rollout(MODELS[name], episodes=last - first, first_episode=first, seed=3, threads=threads, **keeping)

    cuts = [2**32 + each for each in (-20_000, -19_999, -77, 301, 20_000)]
    parts = [play(cuts[index], cuts[index + 1], 1) for index in (2, 0, 3, 1)]
    assert summary(Rollout.join(parts)) == summary(play(cuts[0], cuts[-1], 2))


def test_a_slice_holds_the_episodes_of_its_numbers():
    twin = next(twin for twin in TWINS.values() if twin.model is walker)
    out = rollout(walker, episodes=20, first_episode=1234, seed=5, max_episode_steps=9)
    expected = [by_the_rules(twin, 5, episode, 9).earned for episode in range(1234, 1254)]
    assert out.returns.tolist() == np.float32(expected).tolist()
    assert out.total_return == sum(map(Fraction, expected))
    whole, part = (rollout(MODELS["client"], episodes=999 - first, first_episode=first, seed=0) for first in (0, 700))
    assert (whole.returns[700:] == part.returns).all()


@given(st.lists(st.tuples(REWARDS, REWARDS, st.sampled_from([1, 10**9]))))
def test_totals_are_exact(terms):
    digits, amounts = totals.zero(), [first * times + second for first, second, times in terms]
    for amount in (*amounts, 2.0**-149, -0.0):
        totals.add(digits, amount)
    assert totals.value(digits) == sum(map(Fraction, amounts)) + Fraction(1, 2**149)


def test_only_consecutive_slices_of_one_seed_join():
    first = rollout(walker, episodes=5, seed=0)
    for other in ({"seed": 0, "first_episode": 6}, {"seed": 0}, {"seed": 1, "first_episode": 5}):
        with pytest.raises(ValueError, match="expected a rollout of seed 0 from episode 5, but"):
            Rollout.join([first, rollout(walker, episodes=5, **other)])
    with pytest.raises(ValueError, match="no rollouts"):
        Rollout.join([])


def test_errors_count_from_the_first_episode():
    with pytest.raises(ModelFault, match=r"episode 70\d\d,"):
        rollout(dataclasses.replace(nim, legal=None), first_episode=7000, seed=0, threads=1)
    with pytest.raises(ValueError, match="first_episode must be at least 0"):
        rollout(walker, first_episode=-1)
