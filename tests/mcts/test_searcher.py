import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastenv import batch, mcts
from fastenv.games import tic_tac_toe
from tests.mcts.problems import end, fields, no_knowledge, process, to

GAME, STARTS = tic_tac_toe(), np.zeros((12, 1), np.int32)


def below(node):
    return [(c.action, c.visits, c.value, c.q, c.reward, c.state.tolist(), below(c)) for c in node.children]


def visits_of(node, actions):
    return [sum(child.visits for child in node.children if child.action == action) for action in range(actions)]


@pytest.mark.parametrize("options", [{}, {"rule": "puct"}, {"evaluator": no_knowledge(9)}, {"max_depth": 2}])
def test_visits_carry_over_to_the_end_of_the_game(options):
    searcher, kept = mcts.Searcher(GAME, STARTS, seed=0, threads=2, **options), np.zeros((12, 9), int)
    for _ in range(10):
        live, found = ~batch.terminal(GAME, searcher.states), searcher.search(400, keep_trees=True)
        assert (found.has_action == live).all() and (found.visits >= kept).all()
        assert (found.visits.sum(axis=1) == (kept.sum(axis=1) + 400) * live).all()
        for root in np.flatnonzero(live):
            [child] = [child for child in found.trees[root].children if child.action == found.action[root]]
            kept[root] = visits_of(child, 9)
        searcher.advance(found.action, batch.step(GAME, searcher.states, found.action.clip(0))[0])
    assert not live.any()


def test_two_searches_are_as_one_and_leave_earlier_trees_alone():
    searcher = mcts.Searcher(GAME, STARTS, seed=0, evaluator=no_knowledge(9))
    first = searcher.search(60, keep_trees=True)
    before = below(first.trees[0])
    second = searcher.search(40)
    assert below(first.trees[0]) == before
    assert (second.visits >= first.visits).all() and (second.visits.sum(axis=1) == 100).all()


def test_the_subtree_of_the_outcome_that_happened_is_kept():
    fork = {0: [to(1, 5, 0.8), to(2, 5, 0.2), to(3, 5, 0)]}
    model = process(fork, {0: [end(1)], 1: [end(0)]}, {2: [end(0)], 3: [end(1)]}, {1: [end(0)]})
    searcher = mcts.Searcher(model, [[0]] * 4, seed=0)
    trees = searcher.search(500, keep_trees=True).trees
    likely, unlikely = trees[0].children[0], trees[1].children[1]
    assert (likely.state[0], unlikely.state[0]) == (1, 2)
    searcher.advance([0, 0, 0, 1], [[1], [2], [3], [1]])  # an outcome never seen, then an action never tried
    found = searcher.search(10, keep_trees=True)
    assert found.visits.sum(axis=1).tolist() == [likely.visits + 9, unlikely.visits + 9, 10, 10]
    assert found.action.tolist() == [0, 3, 1, 0]
    assert [(tree.action, tree.reward) for tree in found.trees] == [(-1, 0)] * 4


def test_without_an_action_a_root_stays_or_starts_anew():
    model = process({0: [end(1e6)], 1: [end(-1e6)]}, {0: [end(1)], 1: [end(0)]})
    searcher = mcts.Searcher(model, [[0], [0]], seed=0)
    searcher.search(50)
    searcher.advance([-1, -1], [[0], [1]])
    found = searcher.search(200)
    assert found.visits[0].sum() == 250
    assert found.visits[1].tolist() == mcts.search(model, [[1]], simulations=200, seed=0).visits[0].tolist()


def test_gumbel_starts_each_search_anew():
    searcher = mcts.Searcher(GAME, STARTS, seed=0, rule="gumbel")
    first, second = searcher.search(30), searcher.search(30)
    assert (second.visits.sum(axis=1) == 30).all() and (first.visits != second.visits).any()


def test_an_evaluators_error_passes_through_and_the_searcher_goes_on():
    calls = []

    def evaluator(states):
        calls.append(states)
        if len(calls) == 5:
            raise KeyError("weights")
        return no_knowledge(9)(states)

    searcher = mcts.Searcher(GAME, STARTS, evaluator=evaluator)
    with pytest.raises(KeyError, match="weights"):
        searcher.search(20)
    assert (searcher.search(20).visits.sum(axis=1) == 20).all()


@pytest.mark.parametrize(
    ("actions", "states", "message"),
    [([0], [[0]], "1 states for 2 roots"), ([0], [[0], [0]], "must have shape"), ([9, -2], [[0], [0]], "is 9")],
)
def test_a_bad_move_is_refused_and_changes_nothing(actions, states, message):
    searcher = mcts.Searcher(GAME, STARTS[:2])
    searcher.search(10)
    with pytest.raises(ValueError, match=message):
        searcher.advance(actions, states)
    assert searcher.search(10).visits.sum() == 40


@pytest.mark.parametrize("in_another_thread", [False, True])
def test_a_second_caller_is_refused_and_the_first_goes_on(in_another_thread):
    def intrude():
        for call in (lambda: searcher.search(5), lambda: searcher.advance([-1] * 12, STARTS)):
            with pytest.raises(RuntimeError, match="in the middle of a call"):
                call()

    def evaluator(states):
        pool.submit(intrude).result() if in_another_thread else intrude()
        return no_knowledge(9)(states)

    searcher, alone = (mcts.Searcher(GAME, STARTS, seed=0, evaluator=each) for each in (evaluator, no_knowledge(9)))
    with ThreadPoolExecutor(1) as pool:
        assert fields(searcher.search(20)) == fields(alone.search(20))


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_alone_as_the_original_does(copied):
    def go_on(searcher):
        action = searcher.search(300).action
        searcher.advance(action, batch.step(GAME, searcher.states, action)[0])
        return fields(searcher.search(300))

    searcher = mcts.Searcher(GAME, STARTS, seed=0)
    found = searcher.search(100, keep_trees=True)
    assert go_on(copied(searcher)) == go_on(searcher)
    assert below(copied(found).trees[3]) == below(found.trees[3])


def test_trees_are_shared_out_anew_once_searches_are_worth_more_threads():
    searchers = [mcts.Searcher(GAME, STARTS, seed=0, threads=threads) for threads in (1, 3)]
    for simulations in (10, 400, 2000):
        assert fields(searchers[0].search(simulations)) == fields(searchers[1].search(simulations))
    assert [len(searcher._shares) for searcher in searchers] == [4, 12]


def test_a_small_search_does_not_copy_a_large_tree():
    searcher = mcts.Searcher(GAME, STARTS[:1], seed=0)
    searcher.search(100_000)
    searcher.search(1)
    tracemalloc.start()
    try:
        assert searcher.search(1).visits.sum() == 100_002
        assert tracemalloc.get_traced_memory()[1] < 20_000
    finally:
        tracemalloc.stop()
