import dataclasses
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastenv
from fastenv import backend, batch, mcts
from fastenv.games import tic_tac_toe
from fastenv.mcts import workspace
from fastenv.model import random
from tests import games
from tests.mcts import textbook
from tests.mcts.networks import visits_by_path
from tests.mcts.problems import duel, end, fields, no_knowledge, process, solved_tic_tac_toe, to
from tests.mdps import Mdp, random_mdp

GAME, EMPTY = tic_tac_toe(), np.zeros((1, 1), np.int32)
STARTS = EMPTY.repeat(50, axis=0)
RULES = pytest.mark.parametrize("rule", ["uct", "puct", "gumbel"])
MODES = pytest.mark.parametrize("evaluator", [None, no_knowledge(9)], ids=["rollouts", "evaluator"])


def regrets(q, actions):
    return q.max(axis=1) - q[np.arange(len(q)), actions]


def test_every_tic_tac_toe_move_is_optimal():
    states, q = solved_tic_tac_toe()
    found = mcts.search(GAME, states, simulations=4000, seed=0)
    assert len(states) == 4520 and not regrets(q, found.action).any()
    assert ((found.visits > 0) == (q > -np.inf)).all() and (found.visits.sum(axis=1) == 4000).all()


@RULES
@MODES
def test_each_rule_plays_well(rule, evaluator):
    states, q = (array[::5] for array in solved_tic_tac_toe())
    found = mcts.search(GAME, states, simulations=400, seed=0, rule=rule, evaluator=evaluator)
    assert np.mean(regrets(q, found.action) == 0) > (0.9 if rule == "gumbel" else 0.95)
    assert not found.policy[q == -np.inf].any() and (found.visits.sum(axis=1) == 400).all()
    np.testing.assert_allclose(found.policy.sum(axis=1), 1, atol=1e-5)


@RULES
@MODES
def test_compiled_is_plain(rule, evaluator):
    options = {"simulations": 40, "seed": 1, "rule": rule, "evaluator": evaluator}
    states = solved_tic_tac_toe()[0][-900::300]
    assert fields(mcts.search(GAME, states, **options)) == fields(mcts.search(GAME.plain(), states, **options))


def test_compiled_is_plain_with_chance():
    model, options = random_mdp(0, 6, 4).model(finite=None), {"simulations": 80, "seed": 1, "gamma": 0.8}
    assert fields(mcts.search(model, [[0], [1]], **options)) == fields(
        mcts.search(model.plain(), [[0], [1]], **options)
    )


@RULES
@MODES
def test_a_root_depends_on_neither_threads_nor_other_roots(rule, evaluator):
    states = solved_tic_tac_toe()[0][-60:]
    others = np.concatenate([states[:1].repeat(39, axis=0), states[39:41]])
    options = {"simulations": 200, "seed": 3, "rule": rule, "evaluator": evaluator}
    alone = fields(mcts.search(GAME, states, threads=1, **options))
    assert fields(mcts.search(GAME, states, threads=3, keep_trees=True, **options)) == alone
    among = fields(mcts.search(GAME, others, threads=2, **options))
    assert all(among[name][39:] == alone[name][39:41] for name in alone)
    assert fields(mcts.search(GAME, states, **options | {"seed": 4})) != alone


@RULES
@MODES
def test_a_terminal_root_has_no_action(rule, evaluator):
    over = EMPTY
    for square in (0, 3, 1, 4, 2):
        over = batch.step(GAME, over, [square])[0]
    options = {"rule": rule, "evaluator": evaluator, "temperature": float(rule != "gumbel"), "simulations": 20}
    found = mcts.search(GAME, np.concatenate([over, EMPTY]), **options)
    assert found.action[0] == -1 and found.has_action.tolist() == [False, True]
    assert found.visits.sum(axis=1).tolist() == [0, 20] and found.value[0] == 0
    assert not found.policy[0].any() and (found.line[0] == -1).all() and (found.q[0] == -np.inf).all()
    assert mcts.search(GAME, EMPTY[:0], **options).visits.shape == (0, 9)


@pytest.mark.parametrize("evaluator", [None, no_knowledge(4)])
def test_a_dead_end_has_no_action_and_is_worth_nothing(evaluator):
    model = process({1: [to(1, 1)], 3: [end(0.5)]}, {})
    found = mcts.search(model, [[0], [1]], evaluator=evaluator, seed=0)
    assert found.action.tolist() == [1, -1] and found.q[0].tolist() == [-np.inf, 1, -np.inf, 0.5]


@pytest.mark.parametrize("rule", ["puct", "gumbel"])
@given(seed=st.integers(0, 2**32), simulations=st.integers(1, 50), max_depth=st.sampled_from([None, 2]))
def test_trees_with_an_evaluator_are_the_textbooks(rule, seed, simulations, max_depth):
    mdp, rng = random_mdp(seed, 9, 5, outcomes=1), np.random.default_rng(seed)
    priors, values, calls = rng.dirichlet(np.ones(5), 18), rng.normal(size=18), []

    def evaluator(states):
        calls.append(len(states))
        return priors[states[:, 0]], values[states[:, 0]]

    def vertex(state, *step):
        legal = sorted(mdp.steps[state]) if state < 9 else []
        return textbook.Vertex(state, np.log(priors[state]), values[state] if legal else 0, legal, *step)

    def expand(state, action):
        [outcome] = mdp.steps[state][action]
        return vertex(mdp.state(outcome), outcome.reward, 0.9 if outcome.row % 2 == state % 2 else -0.9)

    # Where all values are equal, only a wide epsilon keeps rounding from being scaled up to 1.
    transform = mcts.ParentAndSiblings(0.01) if rule == "puct" else mcts.CompletedByMixValue(epsilon=0.01)
    options = {"rule": rule, "gamma": 0.9, "gumbel_scale": 0, "max_depth": max_depth, "qtransform": transform}
    found = mcts.search(
        duel(mdp), [[0], [1]], simulations=simulations, evaluator=evaluator, keep_trees=True, seed=0, **options
    )
    scores = textbook.puct(transform) if rule == "puct" else textbook.gumbel(transform, simulations)
    assert calls == [2] * (simulations + 1)
    for root in (0, 1):
        tree = textbook.search(vertex(root), expand, scores, simulations, max_depth)
        assert visits_by_path(found.trees[root]) == tree.visits_by_path()
        np.testing.assert_allclose(found.q[root], tree.q, atol=1e-4)


def test_turns_need_not_alternate():
    """Either move leads to a prize of 1 for whoever moves next."""
    mdp = Mdp(4, [to(0)], [{0: [to(1)], 1: [to(2)]}, {0: [end(1)], 1: [end(1)]}, {2: [to(4)]}, {}, {3: [end(1)]}])
    found = mcts.search(duel(mdp), [[0]], seed=0)
    assert found.q[0, :2].tolist() == [-1, 1] and found.line[0].tolist() == [1, 2, 3] + [-1] * 13


@pytest.mark.parametrize(("gamma", "action"), [(1, 1), (0.8, 1), (0.7, 0), (0, 0)])
def test_later_rewards_are_discounted(gamma, action):
    model = process({0: [end(1)], 1: [to(1)]}, {0: [to(2)]}, {0: [end(2)]})
    found = mcts.search(model, [[0]], gamma=gamma, seed=0)
    assert found.action[0] == action and found.q[0, 1] == pytest.approx(2 * gamma**2)


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**13])
@pytest.mark.parametrize("evaluator", [None, no_knowledge(4)])
def test_the_scale_of_rewards_changes_nothing(scale, evaluator):
    def found(scale):
        model = random_mdp(1, 8, 4, rewards=(-scale, 0, scale)).model(finite=None)
        return mcts.search(model, np.arange(8)[:, None], seed=0, gamma=0.9, simulations=200, **options)

    options = {"evaluator": evaluator, "qtransform": mcts.ParentAndSiblings(1e-30)} if evaluator else {}
    unit, scaled = found(1), found(scale)
    assert (unit.visits == scaled.visits).all() and (unit.q * scale == scaled.q).all()


@pytest.mark.parametrize("prize", [1, 10_000])
def test_a_gamble_is_not_judged_by_one_outcome(prize):
    gamble = [to(1, probability=0.3), to(2, probability=0.7)]
    model = process({0: gamble, 1: [end(0)]}, {0: [end(prize)]}, {0: [end(-prize)]})
    for evaluator in (None, no_knowledge(4)):
        assert (mcts.search(model, STARTS, seed=0, evaluator=evaluator).action == 1).all()


def test_a_gamble_that_usually_loses_may_be_worth_taking():
    model = process({0: [end(4, 0.4), end(-1, 0.6)], 1: [end(0)]})
    found = mcts.search(model, STARTS, seed=0)
    assert (found.action == 0).all() and found.q[:, 0].mean() == pytest.approx(1, abs=0.05)


def _bet(odds, state, action, chance):
    if state[0] == 0:
        state[0] = 1 + random.uniform(chance) if action == 0 else -1
        return 0.0, 0
    wins, state[0] = state[0] < 1 + odds, -1
    return 1.0 if wins else -1.0, 0


@pytest.mark.parametrize("odds", [0.3, 0.7])
def test_undeclared_chance_is_sampled_on_every_visit(odds):
    """No two outcomes are the same, so there are more than an edge keeps."""
    model = fastenv.Model(
        name="bet",
        state_width=1,
        state_dtype=np.float64,
        action_names=["bet", "pass"],
        observation_space=games.walker.observation_space,
        observe=lambda odds, state, observation: None,
        params=odds,
        reset=lambda odds, state, chance: None,
        step=_bet,
        terminal=lambda odds, state: state[0] < 0,
    )
    found = mcts.search(model, STARTS, seed=0, simulations=2000, keep_trees=True)
    assert (found.action == (odds < 0.5)).all()
    if odds > 0.5:
        assert found.q[:, 0].mean() == pytest.approx(0.4, abs=0.02)
        assert sum(child.action == 0 for child in found.trees[0].children) == 256


def test_a_leaf_at_the_depth_limit_is_worth_the_mean_of_its_rollouts():
    mdp = Mdp(4, [to(0)], [{0: [to(2)]}, {}, {0: [end(0)], 1: [end(1)]}])
    found = mcts.search(duel(mdp), STARTS, max_depth=1, seed=0, keep_trees=True)
    np.testing.assert_allclose(found.q[:, 0], 0.5, atol=0.07)
    [leaf] = found.trees[0].children
    assert leaf.value == pytest.approx(leaf.q, abs=1e-4) and leaf.children == []


def test_rollouts_stop_where_told():
    model = process({0: [to(0, 1)]})
    assert [mcts.search(model, [[0]], simulations=1, rollout_steps=n).q[0, 0] for n in (0, 7, None)] == [1, 8, 31]


def test_the_principal_line_follows_the_most_visited_children():
    found = mcts.search(GAME, STARTS[:5], seed=0, keep_trees=True)
    for node, line in zip(found.trees, found.line.tolist(), strict=True):
        for action in line[: line.index(-1)]:
            [child] = [child for child in node.children if child.action == action]
            assert child.visits == node.children[0].visits
            assert (batch.step(GAME, [node.state], [action])[0][0] == child.state).all()
            node = child
        assert node.children == []
    assert (found.line[:, 0] == found.action).all()
    assert mcts.search(process({2: [to(0)]}), [[0]]).line.tolist() == [[2] * 16]


def test_dirichlet_noise_spreads_the_visits():
    def evaluator(states):
        return np.eye(9)[[4] * len(states)], np.zeros(len(states))

    def share(fraction):
        return mcts.search(GAME, STARTS, simulations=8, evaluator=evaluator, dirichlet_fraction=fraction).policy[:, 4]

    assert share(0).min() == 1 and share(0.9).mean() < 0.5


@MODES
def test_other_sizes_compile_nothing(evaluator):
    mcts.search(GAME, EMPTY, simulations=2, evaluator=evaluator)
    before = vars(backend.statistics).copy()
    for roots, simulations in [(1, 1), (50, 300), (7, 5)]:
        mcts.search(GAME, STARTS[:roots], simulations=simulations, evaluator=evaluator, gamma=0.5, max_depth=roots)
    assert vars(backend.statistics) == before


def test_memory_follows_the_legal_actions():
    def peak(legal):
        model = Mdp(1000, [to(0)], [{action: [to(0)] for action in range(0, 1000, 1000 // legal)}]).model(finite=None)
        options = {"rule": "puct", "rollout_steps": 0, "seed": 0, "qtransform": mcts.MinMax(-1, 1), "pb_c_init": 0}
        mcts.search(model, [[0]], simulations=1, **options)
        workspace._spare.clear()
        tracemalloc.start()
        try:
            assert mcts.search(model, [[0]], simulations=500, **options).visits.sum() == 500
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4) < 500 * 1000 < 10 * 500 * 1000 < peak(1000)


@MODES
def test_a_search_too_large_is_refused_with_its_size(evaluator):
    with pytest.raises(MemoryError, match=r"100,000,020,000 nodes would take [\d,.]+ GB"):
        mcts.search(GAME, EMPTY.repeat(10_000, axis=0), simulations=10**7, keep_trees=True, evaluator=evaluator)


@pytest.mark.parametrize(
    ("output", "error", "message"),
    [
        (None, TypeError, r"must return \(priors, values\)"),
        ((np.ones((1, 8)), [0]), ValueError, r"priors must have shape \(1, 9\), not \(1, 8\)"),
        ((np.ones((1, 9)), [[0]]), ValueError, r"values must have shape \(1,\), not \(1, 1\)"),
        ((np.full((1, 9), np.nan), [0]), ValueError, r"priors\[0, 0\] is nan"),
        ((-np.ones((1, 9)), [0]), ValueError, "not a logit"),
        ((np.ones((1, 9)), [np.nan]), ValueError, r"values\[0\] is nan"),
        ((np.ones((1, 9)), ["0"]), TypeError, "values must be numeric"),
    ],
)
def test_an_evaluators_bad_output_is_named(output, error, message):
    with pytest.raises(error, match=message):
        mcts.search(GAME, EMPTY, evaluator=lambda states: output)


def test_an_evaluator_may_be_an_empty_container():
    class Layers(list):
        __call__ = staticmethod(no_knowledge(9))

    expected = mcts.search(GAME, EMPTY, evaluator=no_knowledge(9), seed=0)
    assert fields(mcts.search(GAME, EMPTY, evaluator=Layers(), seed=0)) == fields(expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"simulations": 0}, ValueError, "simulations must be at least 1"),
        ({"rule": "ucb"}, ValueError, "choose from uct"),
        ({"depth": 3}, TypeError, "no option 'depth'"),
        ({"gamma": 1.5}, ValueError, "gamma is 1.5"),
        ({"max_depth": 0}, ValueError, "max_depth"),
        ({"exploration": np.nan}, ValueError, "exploration"),
        ({"temperature": -1}, ValueError, "temperature"),
        ({"temperature": 1, "rule": "gumbel"}, ValueError, "takes no temperature"),
        ({"dirichlet_fraction": 0.25}, ValueError, "Dirichlet"),
        ({"qtransform": mcts.MinMax(0, 1)}, ValueError, "for the rules puct and gumbel"),
        ({"evaluator": "network.pt"}, TypeError, "evaluator must be a function"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        mcts.search(GAME, EMPTY, **options)


def test_bad_models_are_named():
    with pytest.raises(ValueError, match="3 players"):
        mcts.search(dataclasses.replace(GAME, num_players=3), EMPTY)
    with pytest.raises(fastenv.ModelFault, match=r"action \w+ in the search from root 1: the reward is not a finite"):
        mcts.search(process({0: [end(0)]}, {0: [to(2)]}, {0: [end(np.nan)]}), [[0], [1]])
