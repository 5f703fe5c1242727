from pathlib import Path

import numpy as np
import pytest

from fastenv import mcts
from tests.mcts.networks import ROWS, Network, visits_by_path
from tests.mcts.problems import fields


def step(tables, action, embedding, logits, mask):
    embedding[0] = row = (embedding[0] * 89 + action * 7 + 11) % ROWS
    for each in range(len(logits)):
        logits[each], mask[each] = tables[0][row, each], tables[4][row, each]
    return tables[2][row], tables[3][row], tables[1][row]


def compiled(network):
    return mcts.CompiledRecurrent(step, (network.logits, network.value, network.reward, network.discount, network.mask))


def root_of(network, rows, mask=None):
    return network.root(rows, mask)._replace(embedding=rows[:, None])


@pytest.mark.parametrize("policy", [mcts.muzero, mcts.gumbel_muzero])
@pytest.mark.parametrize(("roots", "threads", "max_depth"), [(1, 1, None), (7, 2, 2), (300, 1, None), (300, 3, None)])
def test_it_finds_what_the_same_network_in_numpy_does(policy, roots, threads, max_depth):
    """A root has few legal actions, so the trees outgrow their room, and some nodes are dead ends."""
    network, rows = Network.random(0, 5, (0.9, -1), legal=0.5), np.arange(roots)
    mask = network.mask[rows] & (np.arange(5) < 2) | (rows == 0)[:, None]
    options = {"seed": 2**64 - 1, "max_depth": max_depth, "keep_trees": True}
    expected = policy(network.root(rows, mask), network.recurrent, **options)
    found = policy(root_of(network, rows, mask), compiled(network), threads=threads, **options)
    assert fields(found) == fields(expected)
    assert list(map(visits_by_path, found.trees)) == list(map(visits_by_path, expected.trees))


def test_params_are_read_at_each_search_and_the_root_is_left_alone():
    network = Network.random(0, 5, legal=1)
    recurrent, root = compiled(network), root_of(network, np.arange(3))
    network.reward[:], network.discount[:] = 7, 0
    assert (mcts.muzero(root, recurrent).q.max(axis=1) == 7).all() and root.embedding.tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("table", "named"), [("reward", r"reward\[200\]"), ("value", r"value\[200\]"), ("logits", r"logits\[200, 0\]")]
)
def test_an_unsound_output_is_named_with_its_root(table, named):
    network, rows = Network.random(0, 5, legal=1), np.where(np.arange(300) == 200, 1, 0)
    root = root_of(network, rows)
    getattr(network, table)[network.after(1, np.arange(5))] = np.nan
    with pytest.raises(ValueError, match=f"step's .*{named} is nan"):
        mcts.muzero(root, compiled(network), simulations=1)


def test_a_bad_root_is_named():
    network = Network.random(0, 5, legal=1)
    with pytest.raises(ValueError, match=r"must have shape \(3, width\), not \(3,\)"):
        mcts.muzero(network.root(np.arange(3)), compiled(network))
    with pytest.raises(ValueError, match=r"root's value\[1\] is inf"):
        mcts.muzero(root_of(network, np.arange(3))._replace(value=[0, np.inf, 0]), compiled(network))


def test_a_step_that_does_not_compile_is_refused_with_its_line():
    def opens_a_file(params, action, embedding, logits, mask):
        return 0.0, 1.0, float(Path("weights").read_text())

    with pytest.raises(TypeError, match=r"(?s)Numba can compile.*test_compiled.py, line \d+.*weights"):
        mcts.muzero(root_of(Network.random(0, 5), np.arange(3)), mcts.CompiledRecurrent(opens_a_file))
