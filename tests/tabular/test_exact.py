import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastenv import tcp
from fastenv.tabular import bellman, evaluate, greedy_policy, greedy_values, solve
from tests.games import walker
from tests.mdps import Mdp, Outcome, mdps, random_mdp
from tests.tabular import algebra

GAMMAS = st.sampled_from([0.9, 0.0, 0.5, 0.999])
SMALL = mdps(rows=(1, 5), actions=(1, 3))
# Few outcomes and many free moves make traps and cycles common.
CYCLIC = mdps(
    rows=(1, 5),
    actions=(1, 3),
    outcomes=st.integers(1, 2),
    ending=st.sampled_from([0.3, 0.1]),
    rewards=st.sampled_from([(-1, 0), (-2, -1, 0, 0), (0, 0, 0, 0, -1, 3), (0, 0, 0, 1)]),
)


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def random_policy(mdp, seed):
    rng = np.random.default_rng(seed)
    weights = rng.random(mdp.legal.shape) * mdp.legal
    weights *= weights >= rng.random((mdp.rows, 1)) * weights.max(axis=1, keepdims=True)
    return weights / weights.sum(axis=1, keepdims=True)


def assert_values(found, mdp, values, gamma):
    assert found.values == close(values)
    assert found.q == close(algebra.action_values(mdp, values, gamma))
    assert found.start_value == close(algebra.expectation(mdp.starts, values))


def assert_solved(mdp, gamma):
    best, values = solve(mdp.model(), gamma), algebra.best_values(mdp, gamma)
    assert_values(best, mdp, values, gamma)
    assert mdp.legal[np.arange(mdp.rows), best.policy].all()
    assert algebra.values_of(mdp, np.eye(mdp.actions)[best.policy], gamma) == close(values)


@given(SMALL, GAMMAS)
def test_solve_finds_the_best_of_all_policies(mdp, gamma):
    assert_solved(mdp, gamma)


@given(mdps(rows=(1, 40), actions=(1, 8)), GAMMAS, st.integers(0, 99))
def test_evaluate_solves_the_linear_system(mdp, gamma, seed):
    weights, uniform = random_policy(mdp, seed), mdp.legal / mdp.legal.sum(axis=1, keepdims=True)
    actions = weights.argmax(axis=1)
    for policy, matrix in ((weights, weights), (None, uniform), (actions, np.eye(mdp.actions)[actions])):
        assert_values(evaluate(mdp.model(), policy, gamma), mdp, algebra.values_of(mdp, matrix, gamma), gamma)


@settings(max_examples=300)
@given(CYCLIC)
def test_solve_undiscounted(mdp):
    if (algebra.best_values(mdp, 1) == np.inf).any():
        with pytest.raises(ValueError, match="give a gamma below 1, or a horizon"):
            solve(mdp.model(), 1)
    else:
        assert_solved(mdp, 1)


@pytest.mark.parametrize(
    "steps",
    [
        [{0: [Outcome(1, 0)], 1: [Outcome(1, 0, 5, True)]}],
        [{0: [Outcome(1, 0)], 1: [Outcome(1, 1, 5)]}, {0: [Outcome(1, 1)]}],
        [{0: [Outcome(1, 0)], 1: [Outcome(1, 0, 0, True)]}],
        [{0: [Outcome(1, 0, -1e-15)], 1: [Outcome(1, 0)]}, {0: [Outcome(1, 1, 9, True)]}],
    ],
    ids=["collect and end", "collect and rest", "end for nothing", "rest, not pay a trifle for ever"],
)
def test_undiscounted_ties_go_to_the_action_that_gets_somewhere(steps):
    assert solve(Mdp(2, [Outcome(1, 0)], steps).model(), 1).policy[0] == 1


@settings(max_examples=200)
@given(CYCLIC, st.integers(0, 99))
def test_evaluate_undiscounted(mdp, seed):
    policy = random_policy(mdp, seed)
    values = algebra.values_of(mdp, policy, 1)
    if (values == np.inf).any():
        with pytest.raises(bellman.UnboundedReturn):
            evaluate(mdp.model(), policy, 1)
    else:
        assert_values(evaluate(mdp.model(), policy, 1), mdp, values, 1)


@given(mdps(), st.sampled_from([1, 0.9, 0]), st.integers(1, 40))
def test_horizon(mdp, gamma, horizon):
    model, policy = mdp.model(), random_policy(mdp, 0)
    best = solve(model, gamma, horizon=horizon)
    for found, given_policy in ((best, None), (evaluate(model, policy, gamma, horizon=horizon), policy)):
        values, q = algebra.within_horizon(mdp, given_policy, gamma, horizon)
        assert (found.values, found.q) == (close(values), close(q))
        assert found.start_value == close(algebra.expectation(mdp.starts, values))
    assert best.q[np.arange(mdp.rows), best.policy] == close(best.values)


def test_a_long_horizon_ends_once_nothing_changes():
    assert solve(tcp.model(), 0.9, horizon=10**9).start_value == close(solve(tcp.model(), 0.9).start_value)


@given(mdps(rewards=st.just((-1, 0, 0, 2))), st.integers(0, 99))
def test_greedy_values(mdp, seed):
    rng = np.random.default_rng(seed)
    tables, gammas = rng.integers(2, size=(12, *mdp.legal.shape)), rng.choice([0.5, 0.9, 0.9999, 1], 12)
    tables[6:] = tables[0]
    model, expected = mdp.model(), []
    for table, gamma in zip(tables, gammas, strict=True):
        best = np.where(mdp.legal, table, -1)
        best = best == best.max(axis=1, keepdims=True)
        policy = best / best.sum(axis=1, keepdims=True)
        assert (greedy_policy(model, table) == policy).all()
        values = algebra.values_of(mdp, policy, gamma)
        expected.append(np.nan if (values == np.inf).any() else algebra.expectation(mdp.starts, values))
    assert greedy_values(model, tables, gammas) == pytest.approx(expected, rel=1e-8, abs=1e-8, nan_ok=True)


def test_greedy_values_that_are_slow_to_settle_on_several_threads():
    mdp = random_mdp(0, 300, 4, ending=0.001)
    tables, model = np.random.default_rng(0).integers(3, size=(24, *mdp.legal.shape)), mdp.model()
    policies = [greedy_policy(model, table) for table in tables]
    expected = [algebra.expectation(mdp.starts, algebra.values_of(mdp, policy, 0.995)) for policy in policies]
    found = greedy_values(model, tables, 0.995, threads=3)
    assert found == pytest.approx(expected, rel=1e-9)
    assert (found == greedy_values(model, tables, 0.995, threads=1)).all()


def test_a_table_that_overflowed_has_no_value():
    tables = np.zeros((3, 16, 5))
    tables[0, 4, 1], tables[2, 0, 0] = np.inf, np.nan
    uniform = evaluate(tcp.model()).start_value
    assert greedy_values(tcp.model(), tables) == pytest.approx([np.nan, uniform, uniform], nan_ok=True)


def test_greedy_policy_parts_values_that_float32_would_tie():
    model = Mdp(2, [Outcome(1, 0)], [{0: [Outcome(1, 0)], 1: [Outcome(1, 0)]}]).model()
    assert greedy_policy(model, [[1, 1 + 1e-9]]).tolist() == [[0, 1]]


def limited_budgets(size):
    def budgets(first):
        yield from itertools.repeat(size, 10**7 // size)
        raise AssertionError("the values never settled")

    return mock.patch.object(bellman, "budgets", budgets)


@pytest.mark.parametrize("gamma", [0.999, 1])
@pytest.mark.parametrize("seed", range(6))
def test_rounding_errors_that_circle_for_ever_do_not_stop_it_settling(seed, gamma):
    rng = np.random.default_rng(seed)
    order, rewards, leak = rng.permutation(12).tolist(), rng.integers(-9, 9, 12), 0.001 * (gamma == 1)
    rewards[0] -= rewards.sum()
    following = dict(zip(order, order[1:] + order[:1], strict=True))
    steps = [{0: [Outcome(1 - leak, following[row], rewards[row]), Outcome(leak, 0, 0, True)]} for row in range(12)]
    mdp = Mdp(1, [Outcome(1, 0)], steps)
    with limited_budgets(1000):
        assert solve(mdp.model(), gamma).values == close(np.linalg.solve(*linear_system(mdp, gamma)))


def linear_system(mdp, gamma):
    onward, reward = algebra.matrices(mdp)
    return np.eye(mdp.rows) - gamma * onward[:, 0], reward[:, 0]


def test_values_do_not_depend_on_timing():
    model, results = random_mdp(1, 30, 3).model(), set()
    for size in (1, 2, 7, 1000):
        with limited_budgets(size):
            results.add(solve(model, 0.95).values.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("error", [-5e-7, 5e-7])
def test_probabilities_that_just_miss_one(error):
    trying = [Outcome(0.5 + error, 1), Outcome(0.5, 0, 8, True)]
    mdp = Mdp(2, [Outcome(1, 0)], [{0: [Outcome(1, 0)], 1: trying}, {0: [Outcome(1 + error, 0)]}])
    with limited_budgets(1000):
        best = solve(mdp.model(), 1)
    assert best.values == close([8, 8])
    assert best.policy[0] == 1


@pytest.mark.parametrize("seed", range(8))
def test_waiting_is_not_chosen_over_a_small_difference_of_large_rewards(seed):
    share = np.random.default_rng(seed).uniform(0.1, 0.4)
    gamble = [Outcome(1 - 2 * share, 0, 0.1), Outcome(share, 0, 2**20 + 1, True), Outcome(share, 0, -(2**20), True)]
    assert solve(Mdp(2, [Outcome(1, 0)], [{0: [Outcome(1, 0)], 1: gamble}]).model(), 1).policy == [1]


def test_a_distant_reward_still_decides_the_policy():
    steps = [{0: [Outcome(1, row)], 1: [Outcome(1, (row + 1) % 300, row == 299, row == 299)]} for row in range(300)]
    best = solve(Mdp(2, [Outcome(1, 0)], steps).model(), 0.5)
    assert best.start_value == 0.5**299
    assert best.policy.all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: solve(model, 1.01), ValueError, "gamma is 1.01"),
        (lambda model: solve(model, np.nan), ValueError, "gamma is nan"),
        (lambda model: solve(model, [0.5, 0.9]), ValueError, "gamma must be one number"),
        (lambda model: solve(model, horizon=0), ValueError, "horizon must be at least 1"),
        (lambda model: evaluate(model, horizon=2.0), TypeError, "horizon must be an integer"),
        (lambda model: solve("tcp"), TypeError, "expected a fastenv.Model"),
        (lambda model: solve(walker), ValueError, "not declared finite"),
        (lambda model: greedy_policy(model, np.zeros((5, 16))), ValueError, r"shape \(16, 5\)"),
        (lambda model: greedy_policy(model, np.full((16, 5), np.nan)), ValueError, r"q\[1, 0\] is nan"),
        (lambda model: greedy_values(model, np.zeros((16, 5))), ValueError, r"shape \(agents, 16, 5\)"),
        (lambda model: greedy_values(model, np.zeros((2, 16, 5)), [0.5] * 3), ValueError, "one for each of 2 tables"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(tcp.model())
