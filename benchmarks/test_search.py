"""Tree search beside OpenSpiel's C++, mctx, and the same search over plain-Python callbacks."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastenv
from benchmarks.peers import mctx_search, plain_uct, spiel_mcts
from benchmarks.peers.plain_golog import PlainEnv
from benchmarks.test_golog import CALLBACKS
from benchmarks.timing import best_rate
from fastenv import games, mcts
from fastenv.backend.threads import thread_count

POLICIES = {"muzero": mcts.muzero, "gumbel": mcts.gumbel_muzero}
UNIT = "simulations/s"


def mctx_rate(policy, network, roots, actions, simulations, *more):
    options = f"--network {network} --batch {roots} --actions {actions} --simulations {simulations} --seconds 1"
    program = [sys.executable, Path(mctx_search.__file__), policy, *options.split(), f"--cores={thread_count(None)}"]
    done = subprocess.run([*program, *more], capture_output=True, check=True)
    return json.loads(done.stdout)["simulations_per_second"]


def learned_search(policy, network, roots, actions, simulations):
    """Over the baseline's networks, written in NumPy."""
    (logits, value, reward), width = mctx_search.tables(actions), mctx_search.WIDTH
    latent, by_action, inner, outer = mctx_search.weights(actions)
    rows = np.arange(roots, dtype=np.int32) % mctx_search.ROWS
    discount, zeros = np.full(roots, mctx_search.DISCOUNT, np.float32), np.zeros((roots, width), np.float32)
    to_embedding, to_logits, to_reward, to_value = map(
        np.ascontiguousarray, (outer[:, :width], outer[:, width:-2], outer[:, -2], outer[:, -1])
    )

    def free(action, row):
        row = (row * 31 + action + 1) & (mctx_search.ROWS - 1)
        return mcts.Expansion(reward.take(row), discount, logits.take(row, axis=0), value.take(row), row)

    def mlp(action, embedding):
        hidden = embedding @ inner
        hidden += by_action.take(action, axis=0)
        np.maximum(hidden, zeros, out=hidden)
        embedding = np.tanh(hidden @ to_embedding)
        return mcts.Expansion(hidden @ to_reward, discount, hidden @ to_logits, hidden @ to_value, embedding)

    root = mcts.Root(logits[rows], value[rows], rows if network == "free" else latent[rows])
    recurrent = free if network == "free" else mlp
    return lambda: int(POLICIES[policy](root, recurrent, simulations=simulations, seed=0).visits.sum())


def _free_step(tables, action, embedding, logits, mask):
    embedding[0] = row = (embedding[0] * 31 + action + 1) & (mctx_search.ROWS - 1)
    for each in range(len(logits)):
        logits[each] = tables[0][row, each]
    return tables[2][row], mctx_search.DISCOUNT, tables[1][row]


def _add_product(vector, matrix, total):
    for row in range(len(vector)):
        for column in range(len(total)):
            total[column] += vector[row] * matrix[row, column]


def _mlp_step(weights, action, embedding, logits, mask):
    by_action, inner, outer = weights
    hidden, out = by_action[action].copy(), np.zeros(outer.shape[1], np.float32)
    _add_product(embedding, inner, hidden)
    _add_product(np.maximum(hidden, np.float32(0)), outer, out)
    for each in range(len(embedding)):
        embedding[each] = np.tanh(out[each])
    for each in range(len(logits)):
        logits[each] = out[len(embedding) + each]
    return out[-2], mctx_search.DISCOUNT, out[-1]


def compiled_search(policy, network, roots, actions, simulations):
    """Over the same networks, written for Numba."""
    tables, (latent, *weights) = mctx_search.tables(actions), mctx_search.weights(actions)
    rows = np.arange(roots, dtype=np.int32) % mctx_search.ROWS
    root = mcts.Root(tables[0][rows], tables[1][rows], rows[:, None] if network == "free" else latent[rows])
    recurrent = mcts.CompiledRecurrent(*((_free_step, tables) if network == "free" else (_mlp_step, tuple(weights))))
    return lambda: int(POLICIES[policy](root, recurrent, simulations=simulations, seed=0).visits.sum())


def uct(model, roots, simulations, **options):
    states = fastenv.batch.reset(model, roots)
    return lambda: int(mcts.search(model, states, simulations=simulations, seed=0, **options).visits.sum())


@pytest.mark.parametrize(("game", "target"), [("connect_four", 15), ("tic_tac_toe", 3)])
def test_uct(race, game, target):
    model = getattr(games, game)()
    run = uct(model, 1, 10_000, threads=1)
    race(f"UCT, {model.name}", run, "OpenSpiel", lambda: spiel_mcts.measure(game, 10_000, 1), target, UNIT)


def test_uct_from_many_roots(race):
    race("UCT, connect-four, 4,096 roots of 200", uct(games.connect_four(), 4096, 200), unit=UNIT)


@pytest.mark.parametrize("simulations", [50, 200])
@pytest.mark.parametrize("network", ["free", "mlp"])
@pytest.mark.parametrize("policy", POLICIES)
def test_learned(race, policy, network, simulations):
    shape, target = (policy, network, 256, 9, simulations), 3 if (policy, network) == ("muzero", "free") else 2
    work = f"{policy}, {network}, {simulations} simulations"
    race(work, learned_search(*shape), "tuned mctx", lambda: mctx_rate(*shape), target, UNIT)


@pytest.mark.parametrize("policy", POLICIES)
def test_beside_plain_mctx(race, policy):
    shape = policy, "free", 256, 9, 50
    work = f"{policy}, free, 50 simulations"
    race(work, learned_search(*shape), "plain mctx", lambda: mctx_rate(*shape, "--plain"), unit=UNIT)


@pytest.mark.parametrize(("roots", "actions"), [(4096, 9), (256, 72), (256, 1000)])
@pytest.mark.parametrize("policy", POLICIES)
def test_other_size(race, policy, roots, actions):
    shape = policy, "free", roots, actions, 50
    work = f"{policy}, {roots:,} × {actions:,} actions"
    race(work, learned_search(*shape), "tuned mctx", lambda: mctx_rate(*shape), unit=UNIT)


@pytest.mark.parametrize(
    ("policy", "network", "roots"),
    [("muzero", "free", 1), ("gumbel", "free", 1), ("muzero", "mlp", 1), ("muzero", "free", 7)],
)
def test_few_roots(note, policy, network, roots):
    """mctx compiles the network into its loop, as a `CompiledRecurrent` does."""
    shape = policy, network, roots, 9, 50
    before = mctx_rate(*shape)
    rates = {"in NumPy": best_rate(learned_search(*shape), 0.5), "compiled": best_rate(compiled_search(*shape), 0.5)}
    peer = max(before, mctx_rate(*shape))
    for how, rate in rates.items():
        note(f"{policy}, {network} {how}, {roots} × 9 actions", rate, "tuned mctx", peer, unit=UNIT)


@pytest.mark.parametrize("whole_masks", [True, False])
@pytest.mark.parametrize("name", ["8 blocks", "5×5 Pacman"])
def test_golog(race, name, whole_masks):
    env, options = PlainEnv(**CALLBACKS[name]), {"rollout_steps": 50, "gamma": 0.95}
    run = uct(fastenv.golog.from_python(**CALLBACKS[name]), 1, 1000, threads=1, **options)

    def plain_rate():
        return best_rate(lambda: plain_uct.search(env, 1000, whole_masks=whole_masks, **options).visits)

    peer = "plain callbacks" if whole_masks else "plain callbacks, no masks in rollouts"
    race(f"UCT, {name}", run, peer, plain_rate, 300, UNIT)
