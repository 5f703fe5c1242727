import dataclasses
import itertools
import pickle

import numpy as np
import pytest

import fastenv
from tests.golog.gpp.driving import after, legal

TEXT = """
symbol domain room = {hall, lab, store}
room fluent at() { initially: () = hall; }
bool fluent locked(room r) { initially: (r) = false; (store) = true; }
number fluent mood() { initially: () = 0; }
action enter(room r) {
    precondition: at() != r & !locked(r)
    effect: at() = r; random { 0.25: mood() = 1; 0.25: mood() = 2; }
}
bool function goal() = at() == store
procedure main() { enter(lab); enter(hall); }
"""


@pytest.fixture(scope="module")
def model():
    return fastenv.golog.loads(TEXT, illegal_reward=-7, max_episode_steps=9).plain()


def test_states_by_name(model):
    first = {"at()": "hall", "locked(hall)": False, "locked(lab)": False, "locked(store)": True, "mood()": 0}
    assert model.fluents(fastenv.batch.reset(model, 1)[0]) == first
    state = model.state({"at()": "lab", "locked(store)": True})
    assert model.fluents(state.tolist()) == first | {"at()": "lab"}
    assert legal(model, state) == ["enter(hall)"]
    assert model.render_text(model.params, state).startswith("at() is lab\nlocked(hall) is False\n")


def test_a_built_state_is_judged(model):
    states = [model.state({"at()": room}) for room in ("lab", "store")]
    assert fastenv.batch.terminal(model, states).tolist() == model.at_goal(states).tolist() == [False, True]


@pytest.mark.parametrize(
    ("fluents", "message"),
    [
        ({"at": "lab"}, r"Did you mean `at\(\)`"),
        ({"at()": "attic"}, "not in the domain"),
        ({"locked(lab)": True}, "compiled in"),
    ],
)
def test_a_state_that_cannot_be_built(model, fluents, message):
    with pytest.raises(ValueError, match=message):
        model.state(fluents)


@pytest.mark.parametrize("row", [[3], [-1], [2**32], [0.5], [np.nan], [0, 0], [[0]]])
def test_fluents_refuses_what_is_no_state(model, row):
    with pytest.raises(ValueError, match="not a state"):
        model.fluents(row)


def test_batches_take_exactly_the_rows_whose_fields_are_in_range(model):
    def accepted(word):
        try:
            fastenv.batch.legal(model, [[word]])
        except ValueError as error:
            assert "not a state" in str(error)
            return False
        return True

    flags = (0, 1, 3)  # a state at the goal has ended
    expected = {at | mood << 2 | flag << 4 for at, mood, flag in itertools.product(range(3), range(3), flags)}
    assert set(filter(accepted, [*range(256), 2**31])) == expected


def test_a_stored_fluent_that_never_changes_must_have_its_value():
    model = fastenv.golog.loads(
        TEXT + "action lock() { precondition: !locked(at()) effect: locked(lab) = true; }"
    ).plain()
    state = model.state({"locked(lab)": True})
    assert legal(model, state) == ["lock()"]
    state[0] ^= 1 << model.layout.positions[model.fluent_names.index("locked(store)")]
    with pytest.raises(ValueError, match="not a state"):
        fastenv.batch.legal(model, [state])


def test_a_position_that_the_program_lacks_is_refused():
    model = fastenv.golog.loads(TEXT, program="main").plain()
    state = model.state()
    state[-1] = 1 << model.layout.program_positions
    with pytest.raises(ValueError, match="not a state"):
        fastenv.batch.step(model, [state], [0])


def test_conventions(model):
    assert model.max_episode_steps == 9
    assert fastenv.batch.step(model, [model.state()], [2])[1][0] == -7


@pytest.mark.parametrize("program", [None, "main"])
def test_a_pickled_model_runs_the_same(program):
    model = fastenv.golog.loads(
        TEXT + "number function reward() = f(mood())", program=program, functions={"f": lambda n: n / 4}
    ).plain()
    copy = pickle.loads(pickle.dumps(model))
    state = after(copy, "enter(lab)")
    ours, theirs = (fastenv.batch.step(each, [state] * 50, [0] * 50, seed=1) for each in (model, copy))
    np.testing.assert_equal(ours, theirs)
    assert set(theirs[1].tolist()) >= {0.25, 0.5}


def test_pickling_keeps_a_function_that_was_replaced(model):
    changed = dataclasses.replace(model, step=lambda params, state, action, outcome: (42.0, 0))
    copy = pickle.loads(pickle.dumps(changed))
    assert fastenv.batch.step(copy, [copy.state()], [1], seed=0)[1].tolist() == [42]
    assert legal(copy, copy.state()) == ["enter(lab)"]


def test_an_error_survives_pickling():
    with pytest.raises(fastenv.golog.GologError) as caught:
        fastenv.golog.loads("action 1")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.place.column) == (str(caught.value), 8)


TRAP = """
number domain place = 0..4
place fluent at() { initially: () = 1; }
action go(integer by in {-1, 1}) { precondition: at() > 0 effect: at() += by; }
bool function goal() = at() == 4
number function reward() = -1
"""


@pytest.mark.parametrize(
    ("start", "action", "reward", "ended"), [(1, 0, -51, True), (1, 1, -1, False), (3, 1, -1, True)]
)
def test_only_a_dead_end_pays_the_dead_end_reward(start, action, reward, ended):
    model = fastenv.golog.loads(TRAP, dead_end_reward=-50).plain()
    _, rewards, terminated = fastenv.batch.step(model, [model.state({"at()": start})], [action], seed=0)
    assert (rewards[0], terminated[0]) == (reward, ended)


@pytest.mark.parametrize(("dead_end_reward", "value"), [(0, -3), (-50, -53)])
def test_a_search_plays_out_to_a_dead_end(dead_end_reward, value):
    slide = TRAP.replace("{-1, 1}", "{-1}").replace("() = 1;", "() = 3;")
    model = fastenv.golog.loads(slide, dead_end_reward=dead_end_reward).plain()
    found = fastenv.mcts.search(model, [model.state()], simulations=1, seed=0)
    assert found.value[0] == value
