import itertools

import numpy as np
import pytest

import fastenv
from fastenv.golog.domains import elevator
from tests.golog.domains.exploration import after, graph


def situation(model, state):
    values = model.fluents(state)
    return values["at()"], values["door_open()"], {int(name[3:-1]) for name in values if "on(" in name and values[name]}


def episodes(transitions, state):
    """Every (actions, return) from a state."""
    if not transitions[state]:
        yield (), 0
    for name, ((reached, reward),) in transitions[state].items():
        yield from (((name, *rest), reward + later) for rest, later in episodes(transitions, reached))


def tour(start, order):
    actions = []
    for here, there in itertools.pairwise([start, *order, 0]):
        actions += [f"{'up' if there > here else 'down'}({there})"] * (here != there)
        actions += ["open()", "turn_off()", "close()"]
    # A last call at floor 0 leaves the car parked.
    actions = actions[: -4 if order[-1:] == (0,) else -2]
    distance = sum(abs(there - here) for here, there in itertools.pairwise([start, *order, 0]))
    return tuple(actions), 100 - (len(actions) - 1) - distance


def test_without_the_program_every_transition_matches_the_oracle():
    model = elevator(4, [0, 1, 3], program=False)
    transitions = graph(model)
    for state, actions in transitions.items():
        at, is_open, calls = situation(model, state)
        if not is_open:
            expected = {f"{'up' if n > at else 'down'}({n})": (n, False, calls) for n in range(4) if n != at}
            expected["open()"] = at, True, calls
        elif at in calls:
            expected = {"close()": (at, False, calls), "turn_off()": (at, True, calls - {at})}
        else:
            expected = {"close()": (at, False, calls)} if at or calls else {}
        assert actions.keys() == expected.keys()
        for name, ((reached, reward),) in actions.items():
            assert situation(model, reached) == expected[name]
            assert reward == (100 if expected[name] == (0, True, set()) else -1 - abs(expected[name][0] - at))
    # At floor n, the door is open, or the car is shut and has come 0 to max(n, 3 - n) floors.
    # Once parked, it cannot shut its door again.
    assert len(transitions) == 2**3 * sum(2 + max(n, 3 - n) for n in range(4)) - 1


@pytest.mark.parametrize(("start", "calls"), [(4, (1, 3, 5, 7)), (2, (0, 2, 6)), (0, (0,)), (0, ()), (5, ())])
def test_the_program_leaves_open_just_the_order(start, calls):
    model = elevator(8, calls, start=start)
    found = episodes(graph(model), tuple(model.state().tolist()))
    assert sorted(found) == sorted(tour(start, order) for order in itertools.permutations(calls))


def test_the_program_makes_random_play_efficient():
    guided, free = (fastenv.rollout(elevator(program=each).plain(), episodes=10, seed=0) for each in (True, False))
    assert guided.mean_length == 18 and free.mean_length > 100


@pytest.mark.parametrize("calls", ["3, 5", "5 3", " 3,5,3 ", [5, 3], {3, 5}, range(3, 6, 2), np.array([3, 5])])
def test_spellings_of_calls(calls):
    model = elevator(calls=calls)
    assert situation(model, model.state()) == (4, False, {3, 5})


@pytest.mark.parametrize(
    ("arguments", "expected"), [({"calls": 3}, (4, {3})), ({"floors": 2}, (1, {1})), ({"floors": 5}, (2, {1, 3}))]
)
def test_defaults_fit_the_building(arguments, expected):
    model = elevator(**arguments)
    assert situation(model, model.state())[::2] == expected


def test_text():
    model = elevator(3, "0, 2")
    assert model.render_text(model.params, model.state()) == "2 |    | *\n1 |[><]|\n0 |    | *"
    served = after(model, "up(2)", "open()", "turn_off()")
    assert model.render_text(model.params, served) == "2 |[  ]|\n1 |    |\n0 |    | *"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"floors": 1}, ValueError, "floors must be at least 2"),
        ({"floors": 101}, ValueError, "floors must be at most 100"),
        ({"calls": [8]}, ValueError, "with floors=8, a call must be at most 7, not 8"),
        ({"calls": "-1"}, ValueError, "a call must be at least 0"),
        ({"calls": 3.5}, TypeError, "a call must be an integer, not 3.5"),
        ({"calls": [True, False]}, TypeError, "a call must be an integer, not True"),
        ({"calls": "3; top"}, ValueError, "calls must be floor numbers"),
        ({"start": 8}, ValueError, "start must be at most 7"),
        ({"program": "no"}, TypeError, "program must be True or False"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        elevator(**arguments)
