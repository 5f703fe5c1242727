import pytest

import fastenv
from fastenv.golog import GologError
from fastenv.model import ModelFault
from tests.golog.gpp.driving import after, legal, plain, traces

WORLD = """
number domain level = 0..3  number domain cell = 0..99
level fluent n() { initially: () = 0; }
action a() { }  action b() { }  action c() { }
action u() { precondition: n() < 3 effect: n() += 1; }
action s(level k) { effect: n() = k; }
"""


def program(main, more="", **options):
    return plain(f"{WORLD} {more} procedure main() {{ {main} }}", program="main", **options)


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ("choose { { a(); b(); } { a(); c(); } a(); }", {"ab", "ac"}),
        ("concurrent { { a(); b(); } c(); } a();", {"abca", "acba", "caba"}),
        ("concurrent { { test(n() == 1); a(); } u(); }", {"ua"}),
        ("concurrent { { a(); test(n() == 0); } u(); } b();", {"au", "ua"}),
        ("while (n() < 2) u(); if (n() == 2) a(); else b();", {"uua"}),
        ("pick (level k in {1, 3}) { a(); s(k); }", {"as(1)", "as(3)"}),
        ("u(); later(n());", {"uus(1)"}),
        ("choose { s(n() - 1); s(n() + 2); }", {"s(2)"}),
        ("a(); while (true) { } b();", {"a"}),
        ("a(); while (n() < 1) choose { test(true); u(); } b();", {"aub"}),
        ("a(); spin();", {"ab"}),
        ("solve(4, n()) search { a(); } b();", {"ab"}),
        ("if (exists(cell x, cell y) x * y == 101) a(); else b();", {"b"}),
        ("if (forall(cell x) x < 99) a(); else b();", {"b"}),
        ("if (exists(cell x) 1 / (x + 1) == 0.5) a(); else b();", {"a"}),
    ],
)
def test_the_episodes_that_a_program_allows(main, expected):
    model = program(main, "procedure later(level k) { u(); s(k); }  procedure spin() { choose { spin(); b(); } }")
    assert traces(model) == expected


def test_mcts_allows_anything_until_the_goal():
    model = program("a(); mcts(10, n())", "bool function goal() = n() == 3")
    assert legal(model, model.state()) == ["a()"]
    assert legal(model, after(model, "a()", "u()")) == list(model.action_names)
    assert legal(model, after(model, "a()", "s(3)")) == []


NESTED = "procedure p() { choose { { a(); p(); b(); } c(); } }"


def test_recursion_counts_its_calls():
    model = program("p();", NESTED)
    assert model.program_depth == 16
    assert {trace for trace in traces(model, 5) if "." not in trace} == {"c", "acb", "aacbb"}


def test_going_past_the_depth_is_a_fault():
    model = program("p();", NESTED, depth=2)
    after(model, "a()", "a()", "c()", "b()", "b()")
    with pytest.raises(ModelFault, match="calls nest deeper than 2"):
        after(model, "a()", "a()", "a()")


def test_a_call_in_last_place_takes_no_room():
    model = program("p();", "procedure p() { a(); if (n() == 0) p(); }", depth=1)
    assert model.program_depth is None
    assert legal(model, after(model, *["a()"] * 5)) == ["a()"]


def test_the_default_depth_is_the_greatest_that_fits():
    model = program("p();", "procedure p() { choose { c(); pick (cell k in 0..14) { a(); p(); s(k % 4); } } }")
    assert (model.program_depth, model.layout.program_positions // 15**3) == (2, 1)  # 15**4 would not fit


@pytest.mark.parametrize("rest", ["test(1 / n() > 0); b();", "test(1 / n() > 0);", "s(4 / (n() * n()) + 9);"])
def test_a_fault_in_a_program_is_raised_when_a_run_gets_there(rest):
    model = program(f"choose {{ a(); {{ c(); {rest} }} }} choose {{ }}")
    after(model, "a()")
    with pytest.raises(ModelFault, match=r"in the program, .*ZeroDivisionError"):
        after(model, "c()")


def test_a_fault_at_the_start_is_an_error():
    with pytest.raises(GologError, match="in the first state, in the program"):
        program("test(1 / n() > 0); a();")


def test_an_assignment_is_an_unpaid_step():
    model = program("pick (level k in {2}) n() = k + 1; a();")
    assert model.action_names[-1] == "assign@7(n() = k + 1; k is 2)"
    states, rewards, _ = fastenv.batch.step(model, [model.state()], [model.num_actions - 1])
    assert (model.fluents(states[0]), rewards[0], legal(model, states[0])) == ({"n()": 3}, 0, ["a()"])


def test_an_open_action_exists_for_the_calls_of_every_procedure():
    more = 'action say(string what, number times) { }  procedure other() { say("no", 1); }'
    model = program('say("hi", 4 / 2); say("hi", 2); say("hi", 0.5);', more)
    assert model.action_names[8:] == ('say("no", 1)', 'say("hi", 2)', 'say("hi", 0.5)')
    assert traces(model) == {'say("hi", 2)say("hi", 2)say("hi", 0.5)'}


def test_a_bare_block_is_main():
    assert traces(plain(WORLD + "{ a(); b(); }", program="main")) == {"ab"}
