"""Against mctx and OpenSpiel, which only these tests need."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from fastenv import batch, mcts
from fastenv.games import connect_four
from fastenv.mcts.noise import Noise
from tests.mcts.networks import Network, visits_by_path

pytestmark = pytest.mark.long

TRANSFORMS = {
    "qtransform_by_parent_and_siblings": mcts.ParentAndSiblings,
    "qtransform_by_min_max": mcts.MinMax,
    "qtransform_completed_by_mix_value": mcts.CompletedByMixValue,
}


def stored_visits(node, path=()):
    found = {path: node["visit"]}
    for child in node["child_stats"]:
        if "visit" in child:
            found |= stored_visits(child, (*path, child["action"]))
    return found


@pytest.mark.parametrize("name", ["muzero", "muzero_qtransform", "gumbel_muzero", "gumbel_muzero_reward"])
def test_mctxs_expected_trees(name):
    import jax
    import mctx

    stored = json.loads((Path(mctx.__file__).parent / f"_src/tests/test_data/{name}_tree.json").read_text())
    tree, options, environment = stored["tree"], stored["algorithm_config"], stored["env_config"]
    options["qtransform"] = TRANSFORMS[options["qtransform"]](**options.pop("qtransform_kwargs"))
    actions = len(tree["child_stats"])

    @jax.jit
    def predict(key):
        for_logits, *others = jax.random.split(key, 3)
        value, reward = (jax.random.uniform(other, (1,), minval=-1, maxval=1) for other in others)
        return jax.random.normal(for_logits, (1, actions)), value, reward

    def recurrent(action, keys):
        key = np.asarray(jax.random.split(keys[0], actions))[action[0]]
        logits, value, reward = predict(key)
        return mcts.Expansion(
            reward * (not environment["zero_reward"]), environment["discount"], logits, value, key[None]
        )

    with jax.threefry_partitionable(False):
        key = jax.random.PRNGKey(0)
        root = mcts.Root(*predict(key)[:2], key[None])
        found = getattr(mcts, stored["algorithm"])(
            root, recurrent, simulations=tree["visit"] - 1, keep_trees=True, seed=0, **options
        )
    assert visits_by_path(found.trees[0]) == stored_visits(tree)
    assert found.value[0] == pytest.approx(tree["value_view"], abs=1e-4)


@pytest.mark.parametrize(
    ("policy", "actions", "max_depth", "transform", "settings"),
    [
        ("muzero", 3, None, "qtransform_by_parent_and_siblings", {}),
        ("muzero", 80, 2, "qtransform_by_parent_and_siblings", {}),
        ("muzero", 9, 4, "qtransform_by_min_max", {"min_value": -3, "max_value": 3}),
        ("muzero", 18, None, "qtransform_completed_by_mix_value", {"value_scale": 0.02}),
        ("gumbel_muzero", 3, 3, "qtransform_completed_by_mix_value", {}),
        ("gumbel_muzero", 80, None, "qtransform_completed_by_mix_value", {}),
        ("gumbel_muzero", 7, None, "qtransform_completed_by_mix_value", {"use_mixed_value": False}),
        ("gumbel_muzero", 16, 2, "qtransform_by_parent_and_siblings", {}),
        ("gumbel_muzero", 33, None, "qtransform_by_min_max", {"min_value": -3, "max_value": 3}),
    ],
)
def test_random_problems_come_out_as_in_mctx(policy, actions, max_depth, transform, settings, monkeypatch):
    import jax
    import mctx

    network, rows, rng = Network.random(actions, actions, (0.97, -1)), np.arange(64), np.random.default_rng(0)
    mask = rng.random((64, actions)) < rng.choice([0.3, 0.7, 1], (64, 1))
    mask[rows, rng.integers(actions, size=64)] = True
    on_device = Network(
        *map(jax.numpy.asarray, (network.logits, network.value, network.reward, network.discount)), None
    )

    def recurrent(params, key, action, embedding):
        step = on_device.recurrent(action, embedding)
        return mctx.RecurrentFnOutput(
            reward=step.reward, discount=step.discount, prior_logits=step.prior_logits, value=step.value
        ), step.embedding

    monkeypatch.setattr(
        jax.random, "gumbel", lambda key, shape, dtype: jax.numpy.asarray(Noise(np.uint64(0)).gumbel(shape, 1))
    )
    options = {"max_depth": max_depth} | ({"dirichlet_fraction": 0.0, "temperature": 0} if policy == "muzero" else {})
    root = mctx.RootFnOutput(
        prior_logits=on_device.logits[rows], value=on_device.value[rows], embedding=jax.numpy.asarray(rows)
    )
    qtransform = functools.partial(getattr(mctx, transform), **settings)
    run = functools.partial(
        getattr(mctx, f"{policy}_policy"), recurrent_fn=recurrent, num_simulations=40, qtransform=qtransform, **options
    )
    theirs = jax.jit(run)((), jax.random.PRNGKey(0), root, invalid_actions=~mask)
    summary = theirs.search_tree.summary()

    options["qtransform"] = TRANSFORMS[transform](**settings)
    ours = getattr(mcts, policy)(network.root(rows, mask), network.recurrent, simulations=40, seed=0, **options)
    np.testing.assert_array_equal(ours.visits, summary.visit_counts)
    np.testing.assert_allclose(ours.q, np.where(ours.visits > 0, summary.qvalues, -np.inf), atol=1e-4)
    np.testing.assert_allclose(ours.value, summary.value, atol=1e-4)
    np.testing.assert_allclose(ours.policy, theirs.action_weights, atol=1e-3)
    tied = (np.sum(ours.visits == ours.visits.max(axis=1, keepdims=True), axis=1) > 1) & (policy == "muzero")
    np.testing.assert_array_equal(ours.action[~tied], np.asarray(theirs.action)[~tied])


def test_uct_is_no_weaker_than_openspiels():
    import pyspiel

    model, game, games, simulations, points = connect_four(), pyspiel.load_game("connect_four"), 300, 400, []
    for number in range(games):
        evaluator = pyspiel.RandomRolloutEvaluator(1, number)
        bot = pyspiel.MCTSBot(game, evaluator, 2**0.5, simulations, 1000, False, number, False)
        theirs, ours, side = game.new_initial_state(), batch.reset(model, 1), number % 2
        while not theirs.is_terminal():
            if theirs.current_player() == side:
                seed = 100 * number + theirs.move_number()
                action = int(mcts.search(model, ours, simulations=simulations, seed=seed).action[0])
            else:
                action = bot.step(theirs)
            theirs.apply_action(action)
            ours = batch.step(model, ours, [action])[0]
        points.append(theirs.returns()[side])
    print(f"{points.count(1)} won, {points.count(0)} drawn, {points.count(-1)} lost")
    assert np.mean(points) > -2 * np.std(points) / games**0.5
