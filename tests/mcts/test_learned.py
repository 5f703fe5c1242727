import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastenv import backend, mcts
from tests.mcts import textbook
from tests.mcts.networks import Network, visits_by_path

ROWS = np.arange(4)
NETWORK = Network.random(0, 5)
POLICIES = pytest.mark.parametrize("policy", [mcts.muzero, mcts.gumbel_muzero])
MIXES = st.builds(mcts.CompletedByMixValue, st.sampled_from([0.1, 0.5]), st.just(20.0), st.booleans(), st.booleans())


def slowly(network, row, scores, simulations, max_depth):
    def vertex(row):
        numbers = float(network.value[row]), np.flatnonzero(network.mask[row]).tolist(), float(network.reward[row])
        return textbook.Vertex(row, network.logits[row].astype(float), *numbers, float(network.discount[row]))

    return textbook.search(vertex(row), lambda *step: vertex(network.after(*step)), scores, simulations, max_depth)


@pytest.mark.parametrize(
    ("rule", "actions", "transforms"),
    [
        ("puct", (1, 5, 8), st.just(mcts.ParentAndSiblings())),
        ("puct", (37, 130, 200), st.just(mcts.ParentAndSiblings())),
        pytest.param("puct", (9, 13, 16), st.just(mcts.MinMax(-3, 3)), marks=pytest.mark.long),
        ("gumbel", (2, 5), MIXES),
        pytest.param("gumbel", (1, 8, 17, 128, 200), MIXES, marks=pytest.mark.long),
    ],
)
@given(data=st.data(), seed=st.integers(0, 2**32), simulations=st.integers(1, 40))
def test_whole_trees_are_the_textbooks(rule, actions, transforms, data, seed, simulations):
    """Masks are often empty, which makes dead ends, and the same player often moves twice."""
    legal, transform = data.draw(st.sampled_from([0.6, 0.15, 1, 0.01])), data.draw(transforms)
    network = Network.random(seed, data.draw(st.sampled_from(actions)), (0.9, -1), legal)
    max_depth, root = data.draw(st.sampled_from([None, 1, 3])), network.root(ROWS, network.mask[ROWS])
    options = {"simulations": simulations, "qtransform": transform, "max_depth": max_depth, "keep_trees": True}
    if rule == "puct":
        found = mcts.muzero(root, network.recurrent, dirichlet_fraction=0, temperature=0, seed=0, **options)
        scores = textbook.puct(transform)
    else:
        found = mcts.gumbel_muzero(root, network.recurrent, gumbel_scale=0, max_num_considered_actions=6, **options)
        scores = textbook.gumbel(transform, simulations, 6)
    for row in ROWS:
        tree = slowly(network, row, scores, simulations, max_depth)
        assert visits_by_path(found.trees[row]) == tree.visits_by_path()
        assert found.visits[row].tolist() == tree.visits.tolist()
        np.testing.assert_allclose([*found.q[row], found.value[row]], [*tree.q, tree.value], atol=1e-4)
        if not tree.legal:
            assert found.action[row] == -1 and not found.has_action[row] and not found.policy[row].any()
            continue
        assert tree.visits[found.action[row]] == tree.visits.max()
        improved = tree.softmax(tree.logits + textbook.transformed(tree, transform))
        np.testing.assert_allclose(
            found.policy[row], tree.visits / simulations if rule == "puct" else improved, atol=1e-3
        )


Pair = collections.namedtuple("Pair", "rows extra")
PACKINGS = {
    "tuple": (lambda rows: (rows, np.ones((len(rows), 2, 0))), lambda packed: packed[0]),
    "named": (lambda rows: Pair(rows, [rows * 0.5, None]), lambda packed: packed.rows),
    "nested": (lambda rows: {"a": {"b": rows[:, None]}, "c": ()}, lambda packed: packed["a"]["b"][:, 0]),
    "ordered": (lambda rows: collections.OrderedDict(rows=rows), lambda packed: packed["rows"]),
}


@pytest.mark.parametrize(("pack", "unpack"), PACKINGS.values(), ids=PACKINGS)
def test_an_embedding_may_be_a_structure(pack, unpack):
    def recurrent(actions, packed):
        step = NETWORK.recurrent(actions, unpack(packed))
        return step._replace(embedding=pack(step.embedding))

    found = mcts.muzero(NETWORK.root(ROWS)._replace(embedding=pack(ROWS)), recurrent, seed=0)
    np.testing.assert_array_equal(found.q, mcts.muzero(NETWORK.root(ROWS), NETWORK.recurrent, seed=0).q)


@pytest.mark.parametrize("embedding", [None, collections.OrderedDict(rows=ROWS)])
def test_an_embedding_may_be_handed_back_as_it_came(embedding):
    def recurrent(actions, given):
        return NETWORK.recurrent(actions, ROWS)._replace(embedding=given)

    assert mcts.muzero(NETWORK.root(ROWS)._replace(embedding=embedding), recurrent).visits.sum() == 4 * 50


@POLICIES
def test_noise_follows_the_seed_and_not_the_other_roots(policy):
    def q(rows, seed):
        return policy(NETWORK.root(np.array(rows)), NETWORK.recurrent, seed=seed).q

    assert (q([5, 6, 7], 1)[1] == q([9, 6], 1)[1]).all()
    assert (q([5, 6, 7], 1) != q([5, 6, 7], 2)).any()


@pytest.mark.parametrize("temperature", [1e-300, 0.5, 1, 1e300])
def test_actions_are_drawn_by_visits_and_are_legal(temperature):
    mask = np.tile([0, 1, 1, 0, 1], (4000, 1))
    root = NETWORK.root(np.zeros(4000, int), mask)
    found = mcts.muzero(root, NETWORK.recurrent, simulations=15, dirichlet_fraction=0, temperature=temperature, seed=0)
    odds = (found.visits[0] / found.visits[0].max()) ** (1 / temperature)
    assert mask[0, found.action].all()
    np.testing.assert_allclose(np.bincount(found.action, minlength=5) / 4000, odds / odds.sum(), atol=0.03)


@POLICIES
def test_threads_change_nothing_even_as_the_trees_outgrow_their_room(policy):
    rows = np.arange(5003) % 20
    root = NETWORK.root(rows, np.eye(5, dtype=bool)[rows % 5])
    options = {"simulations": 12, "seed": 0, "keep_trees": True}
    alone, together = (policy(root, NETWORK.recurrent, threads=threads, **options) for threads in (1, 3))
    for field in ("action", "visits", "q", "value", "policy", "line"):
        np.testing.assert_array_equal(getattr(alone, field), getattr(together, field))
    for row in (0, 127, 128, 1667, 5002):
        assert visits_by_path(alone.trees[row]) == visits_by_path(together.trees[row])


def test_a_bad_output_in_another_thread_is_named():
    def recurrent(actions, rows):
        return NETWORK.recurrent(actions, rows)._replace(value=np.where(np.arange(5000) == 4999, np.nan, 0))

    with pytest.raises(ValueError, match=r"value\[4999\] is nan"):
        mcts.muzero(NETWORK.root(np.zeros(5000, int)), recurrent, threads=3)


@POLICIES
def test_other_sizes_compile_nothing(policy):
    policy(NETWORK.root(ROWS), NETWORK.recurrent, simulations=3)
    before = vars(backend.statistics).copy()
    for roots, simulations in [(1, 1), (300, 70), (5000, 2)]:
        policy(NETWORK.root(np.arange(roots) % 20), NETWORK.recurrent, simulations=simulations)
    assert vars(backend.statistics) == before


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"reward": np.zeros((4, 1))}, ValueError, r"reward must have shape \(4,\), not \(4, 1\)"),
        ({"prior_logits": np.zeros((4, 6))}, ValueError, r"prior_logits must have shape \(4, 5\)"),
        ({"prior_logits": np.full((4, 5), np.nan)}, ValueError, r"prior_logits\[0, 0\] is nan"),
        ({"value": [0, 0, np.nan, 0]}, ValueError, r"value\[2\] is nan"),
        ({"reward": np.full(4, 1e300)}, ValueError, r"reward\[0\] is 1e\+300"),
        ({"discount": np.nan}, ValueError, r"discount\[0\] is nan"),
        ({"value": None}, TypeError, "value must be numeric"),
        ({"mask": np.full((4, 5), 2)}, ValueError, "must be 0 or 1"),
        ({"mask": np.ones(5)}, ValueError, "mask must have shape"),
        ({"embedding": np.zeros(3, int)}, ValueError, "embedding must have the root's shape"),
        ({"embedding": np.full(4, 0.5)}, TypeError, "does not fit"),
    ],
)
def test_a_networks_bad_output_is_named(change, error, message):
    with pytest.raises(error, match=message):
        mcts.muzero(NETWORK.root(ROWS), lambda *step: NETWORK.recurrent(*step)._replace(**change))


@pytest.mark.parametrize("wrong", [{"other": ROWS}, (ROWS,), {"rows": (ROWS,)}, None])
def test_an_embedding_must_keep_its_structure(wrong):
    root = NETWORK.root(ROWS)._replace(embedding={"rows": ROWS})
    with pytest.raises(TypeError, match="built as the root's is"):
        mcts.muzero(root, lambda actions, _: NETWORK.recurrent(actions, ROWS)._replace(embedding=wrong))


def test_a_bad_root_and_a_networks_own_error():
    with pytest.raises(ValueError, match=r"root's value\[0\] is nan"):
        mcts.muzero(NETWORK.root(ROWS)._replace(value=np.full(4, np.nan)), NETWORK.recurrent)
    for policy in (mcts.muzero, mcts.gumbel_muzero):
        with pytest.raises(ValueError, match=r"root's prior_logits\[0, 0\] is inf"):
            policy(NETWORK.root(ROWS)._replace(prior_logits=np.full((4, 5), np.inf)), NETWORK.recurrent)
    with pytest.raises(ValueError, match="must have 4 rows"):
        mcts.muzero(NETWORK.root(ROWS)._replace(embedding=ROWS[:2]), NETWORK.recurrent)
    with pytest.raises(ZeroDivisionError):
        mcts.muzero(NETWORK.root(ROWS), lambda *_: 1 / 0)


def test_a_search_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"would take [\d,.]+ GB"):
        mcts.muzero(NETWORK.root(np.zeros(100_000, int)), NETWORK.recurrent, simulations=10**7)
