import dataclasses

import numpy as np
import pytest
from hypothesis import example, given

from fastenv import ModelFault
from fastenv.tables import policy_probabilities, tabulate
from tests.games import walker
from tests.mdps import Mdp, Outcome, mdps, random_mdp
from tests.tables.listing import as_mdp, assert_same_mdp

STAY = [Outcome(1, 0)]


@given(mdps(rows=(1, 40), actions=(1, 70)))
@example(random_mdp(0, rows=300, actions=70))  # takes several calls of the kernel
def test_tables_hold_the_rules(mdp):
    assert_same_mdp(as_mdp(mdp.model()), mdp)


@given(mdps())
def test_plain_python_finds_the_same_tables(mdp):
    assert as_mdp(mdp.model().plain()) == as_mdp(mdp.model())


def test_only_reachable_states_are_live():
    model = Mdp(1, STAY, [{0: [Outcome(1, 2), Outcome(0, 1)]}, {0: STAY}, {0: [Outcome(1, 1, 0, True)]}]).model()
    table = tabulate(dataclasses.replace(model, finite=dataclasses.replace(model.finite, states=None)))
    assert table.known.reshape(3, 2).tolist() == [[True, False], [False, True], [True, False]]


@pytest.mark.parametrize(
    ("starts", "step", "message"),
    [
        (STAY, [Outcome(0.7, 0), Outcome(0.7, 0)], "in state 0 with action a0: the probabilities"),
        (STAY, [Outcome(1.5, 0), Outcome(-0.5, 0)], "the probabilities"),
        (STAY, [Outcome(np.nan, 0)], "the probabilities"),
        ([Outcome(0.5, 0)], STAY, "at the start: the probabilities"),
        (STAY, [Outcome(1, 0, np.nan)], "the reward is not a finite float32"),
        (STAY, [Outcome(1, 0, 1e39)], "the reward is not a finite float32"),
        (STAY, [Outcome(1, 1)], "in state 1: no action is legal"),
        (STAY, [Outcome(0.5, 2), Outcome(0.5, 4)], r"state \[4\] belongs to another state"),
    ],
)
def test_a_broken_contract_is_named(starts, step, message):
    with pytest.raises(ModelFault, match=message):
        tabulate(Mdp(1, starts, [{0: step}, {}]).model())


def test_a_row_out_of_range():
    model = Mdp(1, STAY, [{0: [Outcome(1, 1)]}, {0: STAY}]).model()
    with pytest.raises(ModelFault, match=r"the row of state \[1\] is not from 0 to 0"):
        tabulate(dataclasses.replace(model, finite=dataclasses.replace(model.finite, num_rows=1)))


def test_a_model_that_is_not_finite():
    with pytest.raises(ValueError, match="not declared finite"):
        tabulate(walker)


def test_tables_too_large_for_memory():
    model = Mdp(10**4, STAY, [{0: STAY}]).model()
    with pytest.raises(MemoryError, match=r"1,000,000,000 rows and 10,000 actions would take 170,008.0 GB"):
        tabulate(dataclasses.replace(model, finite=dataclasses.replace(model.finite, num_rows=10**9)))


MASKED = Mdp(3, STAY, [{0: STAY, 2: STAY}, {}, {1: STAY}]).model()


@pytest.mark.parametrize(
    ("policy", "first_row"),
    [
        (None, [0.5, 0, 0.5]),
        ([2, -1, 1], [0, 0, 1]),
        (np.array([2, 9, 1], np.uint64), [0, 0, 1]),
        ([[0.25, 0, 0.75], [np.nan] * 3, [0, 1, 0]], [0.25, 0, 0.75]),
        ([[0.50001, 0, 0.50001], [0, 0, 0], [0, 1, 0]], [0.5, 0, 0.5]),
    ],
)
def test_forms_of_a_policy(policy, first_row):
    assert policy_probabilities(tabulate(MASKED), policy).tolist() == [first_row, [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("policy", "error", "message"),
    [
        ([0, 0], ValueError, r"shape \(3,\)"),
        ([3, 0, 1], ValueError, r"policy\[0\] is 3"),
        ([0, 0, 0], ValueError, r"policy\[2\] is 0, but that action is not legal"),
        ([0.0, 0.0, 1.0], TypeError, "must be integers"),
        ("greedy", TypeError, "must be numeric"),
        ([[1, 0, 0], [0], [0, 1, 0]], ValueError, "rectangular"),
        ([[0.5, 0.5, 0], [0, 0, 0], [0, 1, 0]], ValueError, r"policy\[0, 1\] is 0.5, but that action is not legal"),
        ([[0.7, 0, 0.7], [0, 0, 0], [0, 1, 0]], ValueError, r"the sum of policy\[0\] is 1.4"),
        ([[1.5, 0, -0.5], [0, 0, 0], [0, 1, 0]], ValueError, "from 0 to 1"),
        ([[np.nan, 0, 1], [0, 0, 0], [0, 1, 0]], ValueError, "is nan"),
    ],
)
def test_bad_policies(policy, error, message):
    with pytest.raises(error, match=message):
        policy_probabilities(tabulate(MASKED), policy)
