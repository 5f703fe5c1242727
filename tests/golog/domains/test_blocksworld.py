import collections
import random

import pytest
from scipy import stats

from fastenv.golog.domains import blocksworld
from fastenv.golog.domains.blocks.towers import random_supports
from tests.golog.domains.exploration import after, fewest_steps, graph, legal_actions


def supports(model, state):
    return {name[4:-1]: below for name, below in model.fluents(state).items()}


def moves(below):
    tops = below.keys() - below.values()
    return {
        f"stack({block}, {onto})": {**below, block: onto}
        for block in tops
        for onto in (tops | {"table"}) - {block, below[block]}
    }


def text(model, state=None):
    return model.render_text(model.params, model.state() if state is None else state)


@pytest.mark.parametrize(
    ("goal", "wanted"),
    [("b a, d c", {"b": "table", "a": "b", "d": "table", "c": "d"}), ("c a", {"c": "table", "a": "c"})],
)
def test_every_transition_matches_the_oracle(goal, wanted):
    model = blocksworld(goal=goal)
    for state, actions in graph(model).items():
        below = supports(model, state)
        expected = {} if wanted.items() <= below.items() else moves(below)
        assert actions.keys() == expected.keys()
        for name, ((reached, reward),) in actions.items():
            assert supports(model, reached) == expected[name]
            assert reward == (100 if wanted.items() <= expected[name].items() else -1)


@pytest.mark.parametrize(("blocks", "arrangements"), [(2, 3), (3, 13), (4, 73), (5, 501)])
def test_every_arrangement_is_reachable(blocks, arrangements):
    assert len(graph(blocksworld(blocks))) == arrangements


@pytest.mark.parametrize("blocks", [2, 4, 5])
def test_the_default_task_takes_the_tower_apart(blocks):
    assert fewest_steps(blocksworld(blocks)) == 2 * blocks - 2


def test_eight_blocks_have_72_actions():
    names = blocksworld(8).action_names
    assert (len(names), names[1], names[-1]) == (72, "stack(a, b)", "stack(h, table)")


def test_a_hundred_blocks_follow_the_oracle():
    model, chance = blocksworld(100, task=3), random.Random(0)
    assert [model.fluent_names[n] for n in (25, 26, 99)] == ["loc(z)", "loc(a2)", "loc(v4)"]
    state = model.state()
    for _ in range(20):
        expected, legal = moves(supports(model, state)), legal_actions(model, state)
        assert legal.keys() == expected.keys()
        name = chance.choice(sorted(legal))
        model.step(model.params, state, legal[name], 0)
        assert supports(model, state) == expected[name]


@pytest.mark.parametrize("start", ["c a, b, d", " ca,b ", "c a", ["ca", "d"], [("c", "a"), ["b"], []]])
def test_spellings_of_towers(start):
    model = blocksworld(start=start)
    assert supports(model, model.state()) == {"a": "c", "b": "table", "c": "table", "d": "table"}


def test_towers_can_name_blocks_past_z():
    model = blocksworld(28, start="b2 a a2")
    assert supports(model, model.state()).items() >= {"b2": "table", "a": "b2", "a2": "a"}.items()


def test_a_task_depends_on_its_seed_alone():
    tasks = [text(blocksworld(6, task=task)) for task in (0, 1, 2, 0)]
    assert tasks[0] == tasks[3] and len(set(tasks)) == 3


def test_a_task_keeps_the_given_half_and_never_starts_solved():
    for task in range(8):
        drawn_goal, drawn_start = blocksworld(2, start="b a", task=task), blocksworld(2, goal="a", task=task)
        assert supports(drawn_goal, drawn_goal.state()) == {"a": "b", "b": "table"}
        assert not drawn_goal.at_goal(drawn_goal.state())
        assert supports(drawn_start, drawn_start.state()) == {"a": "b", "b": "table"}


def test_random_arrangements_are_uniform():
    chance = random.Random(0)
    counts = collections.Counter(frozenset(random_supports("abcd", chance).items()) for _ in range(7300))
    assert len(counts) == 73 and stats.chisquare(list(counts.values())).pvalue > 0.001


def test_text():
    model = blocksworld(3)
    assert text(model, after(model, "stack(c, table)")).split("\n") == [
        "           [a]",
        "[b]        [c]",
        "[a] [c]    [b]",
        "=======    ====",
        "now        goal",
    ]


def test_blocks_in_a_cycle_are_not_drawn():
    model = blocksworld(2)
    state = model.state({"loc(a)": "b"})
    assert text(model, state).split("\n") == ["       [a]", "       [b]", "===    ====", "now    goal"]
    assert model.render_rgb(model.params, state).shape == model.render_rgb(model.params, model.state()).shape


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"blocks": 1}, ValueError, "blocks must be at least 2"),
        ({"blocks": 10**9}, ValueError, "blocks must be at most 500"),
        ({"blocks": 4.0}, TypeError, "blocks must be an integer"),
        ({"task": -1}, ValueError, "task must be at least 0"),
        ({"task": "one"}, TypeError, "task must be an integer"),
        ({"start": "a e"}, ValueError, "start has 'e', but with blocks=4 the names are a to d"),
        ({"start": "a b, a"}, ValueError, "start has block a twice"),
        ({"start": 3}, TypeError, "start must be towers"),
        ({"goal": [1, 2]}, TypeError, "goal must be towers"),
        ({"goal": {"a": "b"}}, TypeError, "goal must be towers"),
        ({"goal": [["a} action x() {"]]}, ValueError, "goal has 'a} action"),
        ({"goal": " , ", "task": 0}, ValueError, "goal has no block"),
        ({"goal": "a b"}, ValueError, "the goal holds at the start"),
        ({"start": "a", "goal": "a b", "task": 0}, ValueError, "task has nothing to draw"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        blocksworld(**arguments)
