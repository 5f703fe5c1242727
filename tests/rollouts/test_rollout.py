import dataclasses
import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from fastenv import ModelFault, rollout, tcp
from fastenv.model import random
from fastenv.rollouts import chain_player, direct, run
from fastenv.tabular import evaluate, solve
from tests.games import TWINS, nim, twin_of, walker
from tests.mdps import MOST_OUTCOMES, SEEDS, Mdp, Outcome, mdps, random_mdp, searched_mdps
from tests.rollouts.episodes import Chain, by_the_rules
from tests.tcp.rules import MACHINES
from tests.uncompiled import uncompiled

CLIENT = tcp.model("client")
FORMS = st.sampled_from(["uniform", "actions", "probabilities"])
# Rewards of very different sizes, whose sum in float64 depends on the order.
UNEVEN = random_mdp(0, 30, 3, outcomes=MOST_OUTCOMES, rewards=np.geomspace(1e-9, 1e3, 999)).model()


def check(model, policy, expected, **arguments):
    """Each of the three ways to keep results gives the expected episodes."""
    each, totals, whole = (
        rollout(model, policy, episodes=len(expected), **arguments, **keeping)
        for keeping in ({}, {"per_episode": False}, {"trajectories": True})
    )
    lengths, earned = [len(episode.actions) for episode in expected], [episode.earned for episode in expected]
    for out in (each, totals, whole):
        assert (out.episodes, out.steps) == (len(expected), sum(lengths))
        assert out.mean_return == pytest.approx(math.fsum(earned) / len(expected), rel=1e-12, abs=1e-12)
    for out in (each, whole):
        assert out.lengths.tolist() == lengths
        assert out.returns.tolist() == np.float32(earned).tolist()
    assert totals.returns is totals.lengths is each.trajectories is None
    for path, episode in zip(whole.trajectories, expected, strict=True):
        assert list(map(tuple, path.states.tolist() + path.final_states.tolist())) == episode.states
        assert (path.actions.tolist(), path.rewards.tolist()) == (episode.actions, episode.rewards)
    return whole


def check_chain(mdp, form, episodes, seed, model=None):
    weights = mdp.legal * (np.random.default_rng(seed).random(mdp.legal.shape) if form != "uniform" else 1.0)
    if form == "actions":
        weights = np.eye(mdp.actions)[weights.argmax(axis=1)]
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    policy = {"uniform": None, "actions": shares.argmax(axis=1), "probabilities": shares}[form]
    chain = Chain(mdp, shares.tolist())
    expected = [chain.play(seed, episode, mdp.limit) for episode in range(episodes)]
    return check(model or mdp.model(), policy, expected, seed=seed)


@pytest.mark.parametrize(
    ("name", "form", "episodes"),
    [("client", "uniform", 3000), ("client", "probabilities", 257), ("full", "uniform", 9)],
)
def test_tcp_machines(name, form, episodes):
    paths = check_chain(MACHINES[name], form, episodes, 4, tcp.model(name)).trajectories
    assert (paths.observations == paths.states[:, 0]).all()
    assert (paths.terminated == (paths.final_states[:, 0] >= MACHINES[name].rows)).all()
    assert 0 < paths.terminated.sum() < episodes or name == "client"


@given(searched_mdps(rows=(1, 200), actions=(1, 70), limit=st.integers(1, 40)), FORMS, st.integers(1, 700), SEEDS)
@example(random_mdp(0, 160, 48, outcomes=MOST_OUTCOMES, starts=1, masked=0), "uniform", 99, 0)  # too large to join
def test_chains_too_large_for_registers(mdp, form, episodes, seed):
    check_chain(mdp, form, episodes, seed)


@given(mdps(), FORMS, st.integers(1, 300), SEEDS)
def test_chains_of_any_shape_as_plain_python(mdp, form, episodes, seed):
    with uncompiled():
        check_chain(mdp, form, episodes, seed)


def test_every_episode_ends_at_its_start():
    check_chain(Mdp(1, [Outcome(1, 0, 0, True)], [{}]), "uniform", 300, 0)


@pytest.mark.parametrize("name", TWINS)
@settings(max_examples=10)
@given(episodes=st.integers(1, 70), seed=SEEDS, limit=st.sampled_from([12, 1, 3]))
def test_games_follow_their_rules(name, episodes, seed, limit):
    twin = TWINS[name]
    expected = [by_the_rules(twin, seed, episode, limit) for episode in range(episodes)]
    check(twin.model, None, expected, seed=seed, max_episode_steps=limit)
    check(twin.model.plain(), None, expected[:3], seed=seed, max_episode_steps=limit)


@given(mdps(), SEEDS)
def test_declared_outcomes_without_tables(mdp, seed):
    expected = [by_the_rules(twin_of(mdp, CLIENT), seed, episode, mdp.limit) for episode in range(40)]
    check(mdp.model(finite=None), None, expected, seed=seed)


def test_plain_python_plays_the_same_chain():
    plain, compiled = (rollout(model, episodes=999, seed=0) for model in (CLIENT.plain(), CLIENT))
    assert (plain.returns == compiled.returns).all()


@pytest.mark.parametrize("model", [CLIENT, UNEVEN, walker], ids=["client", "uneven", "walker"])
def test_results_do_not_depend_on_threads_timing_or_the_number_of_episodes(model):
    def play(episodes=300_001, **changes):
        return rollout(model, episodes=episodes, seed=9, **changes)

    first, totals = play(threads=1), play(threads=1, per_episode=False)
    assert (totals.steps, totals.mean_return) == (first.steps, pytest.approx(first.mean_return, rel=1e-12))
    assert (first.steps, first.mean_return) == (first.lengths.sum(), pytest.approx(first.returns.mean(dtype=float)))
    for threads, sizes in ((2, [50, 333]), (3, [77]), (7, [129, 1000])):

        def budgets(_, sizes=sizes):
            return itertools.cycle(sizes)

        with mock.patch.object(chain_player, "budgets", budgets), mock.patch.object(direct, "budgets", budgets):
            other, other_totals = play(threads=threads), play(threads=threads, per_episode=False)
        assert (other.returns == first.returns).all()
        assert (other.lengths == first.lengths).all()
        assert (other.mean_return, other_totals.mean_return) == (first.mean_return, totals.mean_return)
    assert (play(1000).returns == first.returns[:1000]).all()


def test_late_episodes_and_long_bursts():
    mdp = dataclasses.replace(MACHINES["client"], limit=3)
    each, totals = (
        rollout(CLIENT, episodes=3 * 10**6, seed=2, max_episode_steps=3, per_episode=kept) for kept in (True, False)
    )
    chain = Chain(mdp, np.full((16, 5), 0.2))
    late = range(7, 3 * 10**6, 9973)
    assert each.returns[late].tolist() == [chain.play(2, episode, 3).earned for episode in late]
    assert (totals.steps, totals.mean_return) == (each.lengths.sum(), each.returns.mean(dtype=float))


def test_no_share_runs_past_the_end_of_a_key():
    shares = list(run._ranges(2**33 + 5, 3 * 10**9))
    assert [share.start for share in shares] == [0, *(share.stop for share in shares[:-1])]
    assert shares[-1].stop == 2**33 + 5
    assert all(share.start >> 32 == share.stop - 1 >> 32 for share in shares)


def test_sums_too_large_for_float32_stay_exact():
    model = Mdp(1, [Outcome(1, 0)], [{0: [Outcome(1, 0, 2**20 + 1)]}], limit=1001).model()
    for kept in (True, False):
        assert rollout(model, episodes=600, per_episode=kept).mean_return == 1001 * (2**20 + 1)


def test_an_unseeded_rollout_can_be_repeated():
    first, second = rollout(CLIENT), rollout(CLIENT)
    assert first.seed != second.seed
    assert (rollout(CLIENT, seed=first.seed).returns == first.returns).all()
    assert (first.returns.dtype, first.lengths.dtype) == (np.float32, np.int32)


def test_the_best_policy_earns_its_value():
    best = solve(CLIENT, gamma=1)
    returns = rollout(CLIENT, best.policy, episodes=10**6, seed=0).returns.astype(float)
    assert abs(returns.mean() - best.start_value) < 4 * stats.sem(returns)


@pytest.mark.parametrize(
    ("seeds", "episodes"),
    [(10, 10**6), pytest.param(4, 25 * 10**8, marks=pytest.mark.long)],
)
def test_mean_return_is_the_exact_value(seeds, episodes):
    exact = evaluate(CLIENT, gamma=1, horizon=100).start_value
    spread = rollout(CLIENT, episodes=10**6, seed=0).returns.std()
    outs = [rollout(CLIENT, episodes=episodes, seed=seed, per_episode=False) for seed in range(seeds)]
    errors = np.array([out.mean_return - exact for out in outs]) * math.sqrt(episodes) / spread
    assert abs(errors.sum()) < 4 * math.sqrt(seeds)
    assert stats.chi2.sf((errors**2).sum(), seeds) > 1e-4
    assert np.mean([out.mean_length for out in outs]) == pytest.approx(18.8209, abs=5e-5 + 50 / math.sqrt(episodes))


def test_neighbouring_episodes_and_seeds_earn_independent_returns():
    first, second = (rollout(CLIENT, episodes=10**6, seed=seed).returns.astype(float) for seed in (0, 1))
    for pair in ((first, second), (first[1:], first[:-1]), (first[256:], first[:-256]), (first[1:], second[:-1])):
        assert stats.pearsonr(*pair).pvalue > 1e-4


def test_a_fault_names_its_episode_and_step():
    greedy = dataclasses.replace(nim, legal=None)
    with pytest.raises(ModelFault, match=r"nim, episode \d+, step \d, action take \d: there are not that many stones"):
        rollout(greedy, seed=0, threads=2)
    with pytest.raises(ModelFault, match="episode 0, step 2: no action is legal"):
        rollout(Mdp(1, [Outcome(1, 0)], [{0: [Outcome(1, 1)]}, {}]).model(finite=None), episodes=1)


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (CLIENT, {"episodes": 0}, ValueError, "episodes must be at least 1"),
        (CLIENT, {"episodes": 1e6}, TypeError, "episodes must be an integer, not 1000000.0"),
        (CLIENT, {"seed": "0"}, TypeError, "seed must be an integer"),
        (CLIENT, {"max_episode_steps": random.MAX_STEPS + 1}, ValueError, "max_episode_steps must be at most"),
        (CLIENT, {"policy": np.full(16, 5)}, ValueError, r"policy\[1\] is 5"),
        (CLIENT, {"policy": np.full((16, 5), 0.3)}, ValueError, "it must be 1"),
        (CLIENT, {"per_episode": False, "trajectories": True}, ValueError, "cannot go with"),
        (CLIENT, {"episodes": 10**12}, MemoryError, "would take 8,000.0 GB.*per_episode=False"),
        (walker, {"policy": [0]}, ValueError, "a table policy needs a finite model"),
        ("tcp", {}, TypeError, "expected a fastenv.Model"),
    ],
)
def test_bad_input(model, arguments, error, message):
    with pytest.raises(error, match=message):
        rollout(model, **arguments)


def test_trajectories_too_large_for_memory():
    with mock.patch("fastenv.limits.free_memory", return_value=10**8), pytest.raises(MemoryError, match=r"0\.2 GB"):
        rollout(CLIENT, episodes=10**6, trajectories=True)
