import pytest

from fastenv import ModelFault, backend, batch, golog, tabular
from fastenv.execution import lookahead, stepping

COUNTER = """
number domain level = 0..9
level fluent count() { initially: () = 0; }
level fluent target() { initially: () = 5; }
action add(integer n in {1, 2, 4}) { precondition: count() + n <= 9 effect: count() += n; }
action clear() { effect: count() = 0; }
action say(string word) {}
action never() { precondition: false }
bool function goal() = count() == target()
number function reward() = if (goal()) 100 else -1
procedure some() { pick (integer n in {1, 2, 4}) add(n); }
"""
BLOCKS = """
symbol domain block = {a, b, c}
symbol domain location = block | {table}
location fluent loc(block x) { initially: (a) = c; (b) = table; (c) = b; }
bool function clear(location y) = !exists(block z) loc(z) == y
action stack(block x, location y) {
precondition: x != y & loc(x) != y & clear(x) & (y == table | clear(y))
effect: loc(x) = y;
}
bool function goal() = loc(a) == table & loc(b) == a & loc(c) == b
bool function postcond() = goal()
number function reward() = if (goal()) 100 else -1
procedure move() { pick (block x) pick (location y) stack(x, y); }
"""
GAMBLE = """
number domain money = 0..10
money fluent purse() { initially: () = 0; }
bool fluent over() { initially: () = false; }
action keep() { precondition: !over() effect: purse() = 3; over() = true; }
action bet() { precondition: !over() effect: over() = true; random { ODDS: purse() = 10; } }
action dig() { precondition: purse() < 10 effect: random { 0.5: purse() += 1; } }
"""


@pytest.fixture
def run(tmp_path):
    def execute(main, domain=COUNTER, **options):
        (tmp_path / "test.gpp").write_text(f"{domain}\nprocedure main() {{ {main} }}")
        return golog.run(tmp_path / "test.gpp", **options)

    return execute


@pytest.mark.parametrize(
    ("main", "actions", "status"),
    [
        ("", "", "ended"),
        ("add(4); add(1); add(2);", "add(4) add(1) add(2)", "ended"),  # through the goal
        ("choose { never(); add(4); add(1); }", "add(4)", "ended"),
        ("pick (integer n in {4, 1}) add(n);", "add(4)", "ended"),
        ("choose { { add(1); never(); } { add(1); add(2); } }", "add(1)", "blocked"),
        ("add(1); test(count() == 2);", "add(1)", "blocked"),
        ("while (count() < 3) some();", "add(1) add(1) add(1)", "ended"),
        ("add(2); add(count()); if (count() == 4) clear(); else never();", "add(2) add(2) clear()", "ended"),
        ("concurrent { { test(count() == 1); add(4); } { add(1); add(2); } }", "add(1) add(4) add(2)", "ended"),
        ('say("hi");', 'say("hi")', "ended"),
        ("search choose { { add(1); never(); } { add(1); add(2); } }", "add(1) add(2)", "ended"),
        ("search { some(); some(); test(count() == 6); } some();", "add(2) add(4) add(1)", "ended"),
        ("search some(); test(count() == 4);", "add(1)", "blocked"),  # it sees no further than its block
        ("search { search some(); test(count() == 4); }", "add(4)", "ended"),
        ("search { add(1); never(); }", "", "blocked"),
        ("search while (true) choose { some(); clear(); }", "", "blocked"),
        ("choose { search { add(1); never(); } add(2); }", "add(2)", "ended"),
        ("choose { { search {} never(); } add(2); }", "add(2)", "ended"),
        ("while (true) search {}", "", "blocked"),
        ("search { mcts(1, reward()) test(count() == 5); }", "add(1) add(4)", "ended"),
        ("solve(5, reward()) while (!goal()) some(); clear();", "add(1) add(4) clear()", "ended"),
        ("solve(2, count()) { some(); some(); }", "add(4) add(4)", "ended"),
        ("solve(1, count()) { some(); some(); some(); }", "add(4) add(4) add(1)", "ended"),
        ("solve(1, count()) choose { { add(1); add(4); } { add(2); clear(); } }", "add(2) clear()", "ended"),
        ("solve(2, count()) choose { { add(1); add(4); } { add(2); clear(); } }", "add(1) add(4)", "ended"),
        ("solve(9, -1) choose { { add(1); never(); } { add(2); add(2); } }", "add(2) add(2)", "ended"),
        ("solve(9, 0) while (!goal()) choose { clear(); some(); }", "add(1) add(4)", "ended"),
        ("pick (level n in {2}) solve(n - 1, if (count() == n) 1 else 0) some();", "add(2)", "ended"),
        ("add(1); solve(count(), -count()) some();", "add(1) add(1)", "ended"),
    ],
)
def test_statements(run, main, actions, status):
    result = run(main)
    assert (" ".join(result.actions), result.status) == (actions, status)
    assert (result.succeeded, result.postcond, result.used_seed) == (status == "ended", None, False)


def test_an_assignment_is_a_step_that_lookahead_sees(run):
    result = run("search { pick (level n) target() = n; add(2); test(goal()); }")
    assert result.succeeded and result.fluents == {"count()": 2, "target()": 2} and len(result.actions) == 2


def test_recursion_is_limited_by_depth(run):
    domain = COUNTER + 'procedure up() { if (count() < 3) { add(1); up(); say("back"); } }'
    assert run("up();", domain).actions == ("add(1)",) * 3 + ('say("back")',) * 3
    with pytest.raises(ModelFault, match="deeper than 2"):
        run("up();", domain, depth=2)


@pytest.mark.parametrize("construct", ["solve(8, reward())", "search"])
def test_three_blocks_take_a_shortest_plan(run, construct):
    result = run(f"{construct} while (!goal()) move();", BLOCKS)
    assert result.postcond and result.actions == golog.plan(golog.loads(BLOCKS).plain()).names


def test_postcond_is_checked_only_at_the_end(run):
    assert (run("move();", BLOCKS).postcond, run("move();", BLOCKS).succeeded) == (False, False)
    assert run("test(false);", BLOCKS).postcond is None


def test_the_step_limit_stops_only_a_program_with_more_to_do(run):
    heard = []
    result = run("while (true) clear();", max_steps=3, on_action=heard.append)
    assert (result.status, result.succeeded, heard) == ("stopped", False, ["clear()"] * 3)
    assert run("clear(); clear();", max_steps=2).status == "ended"


@pytest.mark.parametrize(("odds", "best"), [("0.299", "keep()"), ("0.301", "bet()")])
def test_solve_weighs_outcomes_exactly(run, odds, best):
    assert run("solve(3, purse()) choose { keep(); bet(); }", GAMBLE.replace("ODDS", odds)).actions == (best,)


@pytest.mark.parametrize("slip", [0.1, 0.5, 0.7, 0.9])
def test_solve_agrees_with_the_exact_solver(run, slip):
    domain = f"""
        number domain cell = 0..3
        cell fluent at() {{ initially: () = 0; }}
        action walk() {{ effect: at() += 1; }}
        action leap() {{ effect: random {{ {slip}: at() = 0; 1 - {slip}: at() = 3; }} }}
        bool function goal() = at() == 3
        number function reward() = -1
    """
    model = golog.loads(domain).plain()
    result = run("solve(60, reward()) while (!goal()) choose { walk(); leap(); }", domain, seed=0)
    assert result.succeeded and result.actions[0] == model.action_names[tabular.solve(model, gamma=1).policy[0]]


@pytest.mark.parametrize("construct", ["", "search"])
def test_random_effects_follow_the_seed(run, construct):
    main, domain = f"{construct} while (purse() < 10) dig();", GAMBLE.replace("ODDS", "0.5")
    results = [run(main, domain, seed=seed) for seed in range(8)]
    lengths = [len(result.actions) for result in results]
    assert all(result.succeeded and result.used_seed for result in results)
    assert len(set(lengths)) > 2 and 15 < sum(lengths) / 8 < 25
    fresh = run(main, domain)
    assert run(main, domain, seed=fresh.seed) == fresh


def test_mcts_acts_until_the_goal_and_the_program_goes_on(run):
    result = run("mcts(5000, reward()) mcts(300, reward()) stack(c, table);", BLOCKS, seed=0)
    assert result.actions == (*golog.plan(golog.loads(BLOCKS).plain()).names, "stack(c, table)")


def test_mcts_sees_a_fluent_that_only_the_program_assigns(run):
    result = run(
        "pick (level t in {2}) while (target() != 4) { target() = if (goal()) 4 else t; mcts(400, -1) }", seed=0
    )
    assert result.succeeded and [name for name in result.actions if "assign" not in name] == ["add(2)", "add(2)"]


def test_mcts_discounts_by_gamma(run):
    main = "mcts(2000, if (goal()) 100 else if (count() == 2) 1 else 0)"
    assert run(main, seed=0, max_steps=1, gamma=0).actions == ("add(2)",)
    assert len(run(main, seed=0, gamma=0.5).actions) == 2


def test_mcts_blocks_at_a_dead_end(run):
    domain = "bool fluent on() { initially: () = false; } action never() { precondition: on() }"
    assert run("mcts(10, 0)", domain).status == "blocked"


def test_mcts_does_not_take_a_dead_end_to_stop_the_costs(run):
    domain = """
        number domain place = 0..4
        place fluent at() { initially: () = 1; }
        action go(integer by in {-1, 1}) { precondition: at() > 0 effect: at() += by; }
        bool function goal() = at() == 4
    """
    assert run("mcts(200, -1)", domain, seed=0).actions == ("go(1)",) * 3


def test_a_long_lookahead_compiles_and_chooses_the_same(run, monkeypatch):
    main, domain = "solve(4, purse()) while (purse() < 3) choose { dig(); bet(); }", GAMBLE.replace("ODDS", "0.2")
    monkeypatch.setattr(stepping, "PLAIN_SECONDS", float("inf"))
    plain, before = run(main, domain, seed=1), backend.statistics.compiled + backend.statistics.loaded
    monkeypatch.setattr(stepping, "PLAIN_SECONDS", -1)
    assert run(main, domain, seed=1) == plain and len(plain.actions) > 1
    assert backend.statistics.compiled + backend.statistics.loaded > before


def test_effects_draw_as_a_batch_does(run):
    domain = GAMBLE.replace("ODDS", "0.5")
    model = golog.loads(domain).plain()
    states = [model.state()]
    for step in range(1, 10):
        states = batch.step(model, states, [2], seed=5, step=step)[0]
        assert run("dig();" * step, domain, seed=5).fluents == model.fluents(states[0])


def test_a_fault_names_the_step_and_the_arguments(run):
    domain = COUNTER + "action take(level n) { effect: count() -= n; }"
    with pytest.raises(ModelFault, match=r"step 2, take\(3\): in the effect of take"):
        run("add(2); take(3);", domain)


def test_python_functions_can_be_called(run):
    assert run("add(double(2));", functions={"double": lambda number: 2 * number}).actions == ("add(4)",)


@pytest.mark.parametrize(
    ("main", "options", "error", "message"),
    [
        ("", {"program": "mian"}, golog.GologError, "no procedure 'mian'\nDid you mean `main`"),
        ("solve(0, reward()) some();", {}, golog.GologError, r"test.gpp:13:26: the horizon of solve is 0"),
        ("mcts(2.5, reward())", {}, golog.GologError, "iterations of mcts is 2.5"),
        ("search ad(1);", {}, golog.GologError, "Did you mean `add`"),
        ("pick (level a, level b, level c, level d, level e, level f) clear();", {}, golog.GologError, "test.gpp:13"),
        ("test(1 / count() > 0);", {}, ModelFault, "test.gpp:13"),
        ("target() = count() - 1;", {}, ModelFault, "outside its domain"),
        ("search target() = count() - 1;", {}, ModelFault, "outside its domain"),
        ("", {"max_steps": -1}, ValueError, "max_steps"),
        ("", {"gamma": 2}, ValueError, "gamma"),
        ("", {"functions": [len]}, TypeError, "functions must map"),
        ("", {"functions": {"size": 3}}, TypeError, r"functions\['size'\] must be callable"),
        ("", {"depth": 0}, ValueError, "depth must be at least 1"),
    ],
)
def test_errors_say_what_and_where(run, main, options, error, message):
    with pytest.raises(error, match=message):
        run(main, **options)


@pytest.mark.parametrize("limit", ["MOST_SITUATIONS", "MOST_VALUES"])
def test_a_lookahead_that_is_too_large_is_refused(run, monkeypatch, limit):
    monkeypatch.setattr(lookahead, limit, 5)
    with pytest.raises(ValueError, match="more than 5"):
        run("solve(8, reward()) while (!goal()) move();", BLOCKS)
