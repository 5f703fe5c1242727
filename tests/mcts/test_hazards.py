"""Callbacks that misbehave, interrupts, forks, and numbers at the ends of their range."""

import pickle
import signal
import time

import numpy as np
import pytest

from fastenv import batch, mcts
from fastenv.games import tic_tac_toe
from tests.mcts.networks import Network
from tests.mcts.problems import end, fields, no_knowledge, process, to
from tests.mcts.test_compiled import compiled, root_of
from tests.processes import output_of

GAME, STARTS, NETWORK = tic_tac_toe(), np.zeros((6, 1), np.int32), Network.random(0, 5, legal=0.7)
FORMS = {
    "double": lambda array: array.astype(float),
    "list": lambda array: array.tolist(),
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(">f4"),
    "unpickled": lambda array: pickle.loads(pickle.dumps(array.astype(float))),
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    "unaligned": lambda array: np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape),
}


def evaluator(states):
    rows = states[:, 0] % 2003
    return np.tile(abs(NETWORK.logits[rows, :3]), 3), NETWORK.value[rows]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_outputs_changes_nothing(form):
    def recurrent(actions, rows):
        reward, discount, logits, value, rows, mask = NETWORK.recurrent(actions, rows)
        return mcts.Expansion(*map(form, (reward, discount, logits, value)), rows, form(mask.astype(np.int8)))

    root = NETWORK.root(np.arange(6))
    changed = root._replace(prior_logits=form(root.prior_logits), value=form(root.value))
    assert fields(mcts.muzero(changed, recurrent, seed=0)) == fields(mcts.muzero(root, NETWORK.recurrent, seed=0))
    found = mcts.search(GAME, STARTS, simulations=30, seed=0, evaluator=lambda rows: [*map(form, evaluator(rows))])
    assert fields(found) == fields(mcts.search(GAME, STARTS, simulations=30, seed=0, evaluator=evaluator))


def test_a_mask_may_come_and_go():
    def recurrent(every_action):
        def expand(actions, rows):
            step = NETWORK.recurrent(actions, rows)
            return step._replace(mask=every_action) if rows[0] % 2 else step

        return expand

    found = (mcts.muzero(NETWORK.root(np.arange(6)), recurrent(mask), seed=0) for mask in (None, np.ones((6, 5))))
    assert fields(next(found)) == fields(next(found))


def spoiling(callback):
    """Overwrites what it was given, and at its next call what it returned. It also checks that they stay so."""
    spoiled, returned = [], []

    def call(*given):
        assert all((array == 99).all() for array in spoiled)
        for array in returned:
            array[...] = 99
        outputs = callback(*given)
        for array in given:
            array[...] = 99
        spoiled.extend(given)
        returned[:] = outputs
        return outputs

    return call


def test_a_callback_may_keep_and_change_its_arrays():
    root, options = NETWORK.root(np.arange(6)), {"simulations": 20, "seed": 0}
    found, expected = (mcts.muzero(root, each, **options) for each in (spoiling(NETWORK.recurrent), NETWORK.recurrent))
    assert fields(found) == fields(expected)
    found, expected = (mcts.search(GAME, STARTS, evaluator=it, **options) for it in (spoiling(evaluator), evaluator))
    assert fields(found) == fields(expected)


def test_an_evaluator_may_search():
    def searching(states):
        mcts.search(GAME, states, simulations=3, evaluator=no_knowledge(9))
        return evaluator(states)

    found, expected = (mcts.search(GAME, STARTS, simulations=9, seed=0, evaluator=it) for it in (searching, evaluator))
    assert fields(found) == fields(expected)


@pytest.mark.parametrize("rule", ["puct", "gumbel"])
def test_threads_change_nothing_with_an_evaluator(rule):
    states = batch.step(GAME, STARTS[:1].repeat(3100, axis=0), np.arange(3100) % 9)[0]
    options = {"simulations": 12, "seed": 0, "rule": rule, "dirichlet_fraction": 0.3 * (rule == "puct")}
    alone, together = (mcts.search(GAME, states, evaluator=evaluator, threads=count, **options) for count in (1, 3))
    assert fields(alone) == fields(together)
    last_is_nan = np.ones((3100, 9)), np.where(np.arange(3100) == 3099, np.nan, 0)
    with pytest.raises(ValueError, match=r"values\[3099\] is nan"):
        mcts.search(GAME, states, evaluator=lambda states: last_is_nan, threads=3, **options)


def test_a_mean_stays_exact_over_millions_of_visits():
    model = process({0: [end(1000, 0.9), end(1010, 0.1)]})
    found = mcts.search(model, [[0]], simulations=2 * 10**6, seed=0)
    assert [found.q[0, 0], found.value[0]] == pytest.approx([1001, 1001], abs=0.01)


def test_returns_that_overflow_are_refused():
    with pytest.raises(ValueError, match="returns from root 1 overflow"):
        mcts.search(process({0: [end(0)]}, {0: [to(1, 3e38)]}), [[0], [1]], seed=0)
    with pytest.raises(ValueError, match="returns from root 0 overflow"):
        mcts.muzero(NETWORK.root(np.arange(6)), lambda *step: NETWORK.recurrent(*step)._replace(discount=1e20), seed=0)


def deep_after_shallow(simulations, threads):
    """No time that the quick roots take foretells the chain's."""
    model = process({0: [end(0)]}, {0: [to(1)]})
    mcts.search(model, [[0], [1]] * 8, simulations=simulations, rollout_steps=0, threads=threads)


def compiled_chain(simulations, threads):
    network = Network.random(0, 5, legal=0)
    network.mask[:, 0] = True
    mcts.muzero(root_of(network, np.arange(2)), compiled(network), simulations=simulations, threads=threads)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("search", [deep_after_shallow, compiled_chain])
def test_ctrl_c_stops_a_search(search, threads):
    search(1, threads)
    before, started = signal.signal(signal.SIGPROF, signal.default_int_handler), time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.3)
        with pytest.raises(KeyboardInterrupt):
            search(300_000, threads)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert time.process_time() - started < 1.3


def test_a_fork_after_threads_searches_on():
    script = """
        import os
        from fastenv import batch, games, mcts

        game = games.tic_tac_toe()
        searcher = mcts.Searcher(game, batch.reset(game, 8), seed=0, threads=2)
        searcher.search(1000)
        if child := os.fork():
            os.waitpid(child, 0)
        print(searcher.search(1000).visits.tolist(), flush=True)
    """
    in_child, in_parent = output_of(script).splitlines()
    assert in_child == in_parent
