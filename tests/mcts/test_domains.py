"""The default settings, on the bundled models."""

import numpy as np
import pytest

from fastenv import batch, mcts, tabular, tcp
from fastenv.golog.domains import blocksworld, pacman
from tests.processes import output_of


def played(model, games, moves):
    """The last reward and the length of each game."""
    states, rewards, lengths = batch.reset(model, games, seed=0), np.zeros(games), np.zeros(games)
    for move in range(moves):
        live = ~batch.terminal(model, states)
        actions = mcts.search(model, states[live], seed=move).action
        states[live], rewards[live], _ = batch.step(model, states[live], actions, seed=1, step=move + 1)
        lengths += live
    return rewards, lengths


def test_the_tcp_client_agrees_with_its_exact_solution():
    """Where a wrong action only wastes the cost of 1, out of values near 100, sampling cannot always tell."""
    model = tcp.model("client")
    states = np.arange(1, 16).repeat(8)[:, None]
    q = tabular.solve(model).q[batch.rows(model, states)]
    actions = mcts.search(model, states, simulations=5000, seed=0).action
    regrets = q.max(axis=1) - q[np.arange(len(q)), actions]
    assert regrets.max() < 1.01 and np.mean(regrets < 1e-6) > 0.85


@pytest.mark.parametrize("task", [4, *(pytest.param(task, marks=pytest.mark.long) for task in range(4))])
def test_blocksworld_is_solved(task):
    """The hardest task takes 30 moves on average, and over 100 in one game in a hundred."""
    rewards, lengths = played(blocksworld(6, task=task), games=8, moves=200)
    assert (rewards == 100).all() and np.median(lengths) < 50


def test_pacman_clears_the_maze():
    assert np.mean(played(pacman(), games=10, moves=80)[0] > 400) >= 0.8


@pytest.mark.long
def test_nothing_is_out_of_bounds():
    script = """
        import numpy as np
        from fastenv import batch, mcts
        from tests.mcts.networks import Network
        from tests.mcts.problems import no_knowledge
        from tests.mcts.test_compiled import compiled, root_of
        from tests.mdps import random_mdp

        model = random_mdp(0, 8, 37, masked=0.1).model(finite=None)
        for options in ({}, {"rule": "gumbel", "evaluator": no_knowledge(37), "max_depth": 3}):
            searcher = mcts.Searcher(model, np.arange(10)[:, None], seed=0, **options)
            for simulations in (1, 500, 90):
                actions = searcher.search(simulations, keep_trees=True).action
                searcher.advance(actions, batch.step(model, searcher.states, actions.clip(0), seed=0)[0])
            mcts.search(model, [[0], [1]], simulations=300, seed=0, **options)
        network, rows = Network.random(0, 19, legal=0.2), np.arange(70)
        found = mcts.muzero(network.root(rows, network.mask[rows] & (rows < 9)[:, None]), network.recurrent, seed=0)
        wide = Network.random(0, 200, legal=0.02)
        mcts.muzero(root_of(wide, rows, wide.mask[rows] & (rows < 9)[:, None]), compiled(wide), seed=0)
        print(found.visits.max() > 0)
    """
    assert output_of(script, NUMBA_BOUNDSCHECK=1) == "True"
