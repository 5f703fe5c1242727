"""Tables for models that declare their outcomes, but not their rows."""

import dataclasses
import pickle

import numpy as np
import pytest

import fastenv
from fastenv import batch, golog, tables, tabular
from fastenv.golog import domains
from fastenv.tables import numbering
from fastenv.tables.reachable import TooManyStates

SLIPPERY = """
number domain cell = 0..5
cell fluent at() { initially: () = 0; }
bool fluent never() { initially: () = false; }
action forward() { effect: random { 0.8: at() += 1; } }
action back() { precondition: at() > 0 effect: at() -= 1; }
bool function goal() = at() == 5
number function reward() = -1
"""


@pytest.fixture(scope="module")
def slippery():
    return golog.loads(SLIPPERY, name="slippery")


def test_exact_values_follow_the_declared_probabilities(slippery):
    best = tabular.solve(slippery, gamma=1)
    np.testing.assert_allclose(best.values, [-(5 - cell) / 0.8 for cell in range(6)])
    assert best.q[0, 1] == -np.inf


def test_rows_are_in_the_order_found_and_named_by_what_changes(slippery):
    assert tables.finite(slippery).row_names == tuple(f"at()={cell}" for cell in range(6))
    assert batch.rows(slippery, [slippery.state({"at()": cell}) for cell in (4, 0, 5)]).tolist() == [4, 0, 5]


def test_learning_and_table_policies_work(slippery):
    run = tabular.train(slippery, agents=8, episodes=300, seed=0, gamma=0.9)
    assert run.regret.max() < 1e-9
    played = fastenv.rollout(slippery, run.policy[0], episodes=100_000, seed=0)
    assert played.mean_length == pytest.approx(5 / 0.8, abs=0.02)
    assert np.array_equal(pickle.loads(pickle.dumps(run)).q, run.q)


def test_uniform_rollouts_do_not_depend_on_whether_the_states_were_listed():
    model = golog.loads(SLIPPERY)
    before = fastenv.rollout(model, episodes=50, seed=0).returns
    tables.finite(model)
    assert np.array_equal(fastenv.rollout(model, episodes=50, seed=0).returns, before)


def test_a_numbered_model_has_the_values_of_the_declared_one():
    declared = fastenv.tcp.model("full")
    found = tabular.solve(dataclasses.replace(declared, finite=None))
    assert len(found.values) == 13  # the trap and the terminal state get a row each
    assert found.start_value == pytest.approx(tabular.solve(declared).start_value, rel=1e-12)


def test_the_index_grows_past_its_first_size():
    # The goal is a single tower, so ending there hides no other state.
    assert len(tables.finite(domains.blocksworld(6)).row_names) == 4051


def test_too_many_states_are_refused_with_the_count(monkeypatch):
    monkeypatch.setattr(numbering, "MOST_CELLS", 42 * 1000)
    with pytest.raises(TooManyStates, match=r"more than 1,000 reachable states: too many for a table with 42 actions"):
        tabular.train(domains.blocksworld(6))


def test_an_unreachable_state_has_no_row():
    model = golog.loads(SLIPPERY.replace("at() == 5", "at() == 2")).plain()
    with pytest.raises(ValueError, match="not a state"):
        batch.rows(model, [model.state({"at()": 4})])
