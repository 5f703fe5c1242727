import collections
import itertools

import numpy as np
import pytest

import fastenv
from fastenv import batch, golog
from fastenv.tables.reachable import TooManyStates

HANOI = """
number domain disk = 1..{disks}
symbol domain peg = {{left, middle, right}}
peg fluent on(disk d) {{ initially: (d) = left; }}
action move(disk d, peg to) {{
precondition: on(d) != to & forall(disk smaller) smaller < d -> on(smaller) != on(d) & on(smaller) != to
effect: on(d) = to;
}}
bool function goal() = {goal}
procedure by_the_middle() {{
    while (true) pick (disk d, peg to) {{ test(to == middle | on(d) == middle); move(d, to); }}
}}
"""


def hanoi(disks, goal="forall(disk d) on(d) == right", **options):
    return golog.loads(HANOI.format(disks=disks, goal=goal), name="hanoi", **options)


def follow(model, state, actions):
    for action in actions:
        assert batch.legal(model, state)[0, action]
        state = batch.step(model, state, [action])[0]
    return state


def test_a_plan_is_legal_and_as_short_as_the_closed_form():
    model = hanoi(8)
    found = golog.plan(model)
    assert len(found.actions) == 2**8 - 1
    assert found.names[:2] == ("move(1, middle)", "move(2, right)")
    assert model.at_goal(follow(model, batch.reset(model, 1), found.actions)).all()


def test_a_program_limits_the_plan():
    assert len(golog.plan(hanoi(3, program="by_the_middle").plain()).actions) == 3**3 - 1


def test_plans_from_every_state_match_distances_found_by_hand():
    model = hanoi(3).plain()
    pegs = ("left", "middle", "right")
    distance, waiting = {("right",) * 3: 0}, collections.deque([("right",) * 3])
    while waiting:
        state = waiting.popleft()
        for disk, to in itertools.product(range(3), pegs):
            moved = (*state[:disk], to, *state[disk + 1 :])
            if not {state[disk], to} & set(state[:disk]) and moved not in distance:
                distance[moved] = distance[state] + 1
                waiting.append(moved)
    assert len(distance) == 27
    for state, steps in distance.items():
        start = model.state({f"on({disk})": peg for disk, peg in enumerate(state, 1)})
        assert len(golog.plan(model, start).actions) == steps


def test_no_plan_is_none():
    assert golog.plan(hanoi(2, goal="on(1) != on(1)").plain()) is None


def test_the_limit_on_states_is_exact():
    model = hanoi(3, goal="false").plain()
    assert golog.plan(model, most_states=27) is None
    with pytest.raises(TooManyStates, match="more than 26 reachable states"):
        golog.plan(model, most_states=26)


def test_a_fault_names_the_actions_that_lead_to_it():
    text = """
    number domain level = 0..2
    level fluent height() { initially: () = 0; }
    action climb() { effect: height() += 1; }
    bool function goal() = false
    """
    with pytest.raises(fastenv.ModelFault, match=r"after climb\(\), climb\(\), climb\(\): .* outside its domain"):
        golog.plan(golog.loads(text).plain())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action flip() { effect: up() = true; }", "no goal"),
        ("action flip() { effect: random { 0.5: up() = true; } } bool function goal() = up()", "random effects"),
    ],
)
def test_what_cannot_be_planned_for_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        golog.plan(golog.loads("bool fluent up() { initially: () = false; }" + text))


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match=r"fastenv\.golog"):
        golog.plan(fastenv.tcp.model())
    with pytest.raises(ValueError, match="not a state"):
        golog.plan(hanoi(2).plain(), np.array([3], np.uint32))
