"""Search on trees, batches and inputs that nothing was tuned to."""

import numpy as np
import pytest
from gymnasium import spaces

import fastenv
from benchmarks.peers import mctx_search, scalar_uct, spiel_mcts
from benchmarks.timing import best_rate, in_new_process
from fastenv import batch, games, mcts

UNIT, SECONDS, GAMMA = "simulations/s", 0.3, 0.9
EXPLORATION = 10.0  # with less, a long search follows one line ever deeper, as the chain does
GAME = games.connect_four()


def _step(params, state, action, outcome):
    state[0], reward = scalar_uct.successor(state[0], action, outcome)
    return reward, 0


def made_up_tree(actions, legal, outcomes):
    return fastenv.Model(
        name="tree",
        state_width=1,
        state_dtype=np.uint32,
        action_names=[str(action) for action in range(actions)],
        observation_space=spaces.Discrete(2**32),
        params=(legal, 1 / outcomes),
        reset=lambda params, state, chance: None,
        step=_step,
        terminal=lambda params, state: False,
        legal=lambda params, state, mask: scalar_uct.write_legal(state[0], params[0], mask),
        outcomes=fastenv.Outcomes(per_step=outcomes, step_probability=lambda params, state, action, outcome: params[1]),
    )


def rate(search, *arguments, seconds=SECONDS, **options):
    return best_rate(lambda: int(search(*arguments, seed=0, **options).visits.sum()), seconds)


TREES = {  # actions, legal ones, outcomes, simulations
    "a chain 3,000 deep": (2, 1, 1, 3000),
    "2 actions, 100,000 simulations": (2, 2, 1, 10**5),
    "2 actions, 1,000,000 simulations": (2, 2, 1, 10**6),
    "1,000 actions": (1000, 1000, 1, 10**4),
    "10,000 actions": (10_000, 10_000, 1, 12_000),
    "4 of 1,000 actions legal": (1000, 4, 1, 10**4),
    "4 of 10,000 actions legal": (10_000, 4, 1, 10**4),
    "4 actions of 8 outcomes": (4, 4, 8, 10**5),
}


@pytest.mark.parametrize("name", TREES)
def test_tree(note, name):
    *shape, simulations = TREES[name]
    options = {"simulations": simulations, "gamma": GAMMA, "exploration": EXPLORATION, "rollout_steps": 0}
    by_hand = best_rate(lambda: scalar_uct.search(*shape, simulations, GAMMA, EXPLORATION)[0].sum(), SECONDS)
    ours = rate(mcts.search, made_up_tree(*shape), [[0]], **options)
    note(f"UCT, {name}", ours, "hand-written Numba", by_hand, unit=UNIT)


def test_one_small_call(note):
    start, peer = batch.reset(GAME, 1), spiel_mcts.measure("connect_four", 50, SECONDS)
    note(
        "UCT, connect-four, 1 root of 50", rate(mcts.search, GAME, start, simulations=50), "OpenSpiel", peer, unit=UNIT
    )

    def play():
        searcher, moves = mcts.Searcher(GAME, start, seed=0), 0
        while (found := searcher.search(50)).has_action[0]:
            searcher.advance(found.action, batch.step(GAME, searcher.states, found.action, seed=0)[0])
            moves += 1
        return 50 * moves

    note("`Searcher`, a game at 50 a move", best_rate(play, SECONDS), unit=UNIT)


def table_network(roots, actions=9, change=lambda array: array):
    """The free network of the comparison with mctx. `change` gives its outputs another form."""
    logits, value, reward = mctx_search.tables(actions)
    rows, discount = np.arange(roots) % mctx_search.ROWS, np.full(roots, mctx_search.DISCOUNT, np.float32)
    discount = change(discount)

    def recurrent(action, row):
        row = (row * 31 + action + 1) & (mctx_search.ROWS - 1)
        outputs = reward.take(row), logits.take(row, axis=0), value.take(row)
        return mcts.Expansion(change(outputs[0]), discount, change(outputs[1]), change(outputs[2]), row)

    return mcts.Root(logits[rows], value[rows], rows), recurrent


@pytest.mark.parametrize("roots", [7, 1000, 20_000])
@pytest.mark.parametrize("kind", ["UCT", "evaluator", "muzero"])
def test_roots(note, kind, roots):
    knows_nothing = np.full((roots, 7), 1 / 7, np.float32), np.zeros(roots, np.float32)
    options = {"evaluator": lambda states: knows_nothing} if kind == "evaluator" else {}
    call = (mcts.muzero, *table_network(roots)) if kind == "muzero" else (mcts.search, GAME, batch.reset(GAME, roots))
    one, every = (rate(*call, simulations=50, threads=threads, **options) for threads in (1, None))
    note(f"{kind}, {roots:,} roots of 50", every, "one thread", one, unit=UNIT)


FORMS = {
    "float64": lambda array: array.astype(np.float64),
    "float16": lambda array: array.astype(np.float16),
    "strided": lambda array: array[::-1].copy()[::-1],
    "lists": lambda array: array.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_of_the_outputs(note, form):
    """Beside a network that spends as long on the other form, and then returns float32 arrays."""
    change = FORMS[form]
    usual = rate(mcts.muzero, *table_network(64, change=lambda array: (change(array), array)[1]))
    note(f"muzero, 64 roots, {form}", rate(mcts.muzero, *table_network(64, change=change)), "float32", usual, 0.6, UNIT)


def test_large_embeddings(note):
    root, recurrent = table_network(64)
    planes = np.zeros((64, 256, 6, 6), np.float32)

    def with_planes(action, embedding):
        step = recurrent(action, embedding[0])
        return step._replace(embedding=(step.embedding, embedding[1]))

    def copying():
        kept = np.empty((51, *planes.shape), np.float32)
        kept[0] = planes
        for done in range(50):
            kept[done + 1] = kept[done // 2].copy()
        return 50 * 64

    ours = rate(mcts.muzero, root._replace(embedding=(root.embedding, planes)), with_planes)
    note("muzero, 64 roots, embeddings of 37 kB", ours, "copying them alone", best_rate(copying, SECONDS), unit=UNIT)


def test_start_up_and_memory(note, tmp_path):
    program = """
import sys, fastenv, benchmarks.timing
game = fastenv.games.connect_four()
fastenv.mcts.search(game, fastenv.batch.reset(game, 1), simulations=int(sys.argv[1]), seed=0)
print(benchmarks.timing.peak_bytes())
"""
    (_, cold), (least, warm), *larger = (
        in_new_process("-c", program, str(simulations), cache=tmp_path) for simulations in (1, 1, 10**6, 10**7)
    )
    note("a program that searches, first run", cold, unit="s")
    note("a program that searches, from the cache", warm, unit="s")
    for simulations, (peak, seconds) in zip((10**6, 10**7), larger, strict=True):
        work = f"UCT, connect-four, one tree of {simulations:,}"
        note(work, (int(peak) - int(least)) / simulations, unit="bytes/simulation")
        if simulations == 10**7:
            note(work, simulations / (seconds - warm), unit=UNIT)
