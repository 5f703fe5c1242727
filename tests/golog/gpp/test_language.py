import ast

import pytest

import fastenv
from fastenv.model import ModelFault
from tests.golog.gpp.driving import after, legal, plain, traces

CRATES = """
symbol domain crate = {p, q, r}
symbol domain support = crate | {ground}

support fluent base(crate c) {
initially:
    (p) = r;
    (q) = ground;
    (r) = q;
}

action put(crate c, support s) {
precondition:
      c != s // not on itself
    & c != ground // a literal of a wider domain
    & base(c) != s
    & (!exists(crate d) base(d) == c)
    & (
        s == ground
        | !exists(crate d) base(d) == s
    )

effect:
    base(c) = s;
}

bool function goal() =
    base(p) == ground & base(q) == p & base(r) == q

number function reward() =
    if (goal())
        50
    else
        -2
"""
COUNTER = "number domain level = 0..3  level fluent n() { initially: () = 1; }"


def test_a_domain_in_the_style_of_gologgym():
    model = plain(CRATES)
    assert model.action_names[:5] == ("put(p, p)", "put(p, q)", "put(p, r)", "put(p, ground)", "put(q, p)")
    assert legal(model, model.state()) == ["put(p, ground)"]
    assert fastenv.batch.observe(model, [model.state()])[0].tolist() == [0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0]
    state = after(model, "put(p, ground)", "put(r, ground)", "put(q, p)")
    actions = [model.action_names.index(name) for name in ("put(r, q)", "put(q, r)", "put(p, r)")]
    _, rewards, terminated = fastenv.batch.step(model, [state] * 3, actions)
    assert (rewards.tolist(), terminated.tolist()) == ([50, -2, -100], [True, False, False])


def test_other_spellings():
    model = plain("""
    integer domain few = {0..2, 7} | 9..10;  /* a comment
    of two lines */
    few fluent n() { initially: () = 1; };
    boolean fluent seen(integer i in 0..4) { initially: (i) = false; }
    action up(integer by in 1..2) { precondition: !seen(n()) && n() < 2 || false; effect: n() += by; seen(n()) = true; }
    action down() { effect: n() -= 2; foreach (integer i in {3, 4}) seen(i) = true; }
    """)
    values = model.fluents(after(model, "up(1)", "down()"))
    assert list(values.values()) == [0, False, True, False, True, True]
    assert model.observation_shape == (6 + 10,)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4 - n()", 13),
        ("-2 ** 2", -4),
        ("2 ** 3 ** 2", 512),
        ("2 ** -n()", 0.5),
        ("-7 % 3 + 7 / 2", 5.5),
        ("8 - 3 - 2 + 8 / 4 / 2", 4),
        ("if (false -> false -> false) 1 else 0", 1),
        ("if (true | true & false) 1 else 0", 1),
        ("if (exists(level k) k == 9 | k == 2) 1 else 0", 1),
        ("if (exists(level k) k == 0 & forall(level k in {2}) k == 2) 1 else 0", 1),
        ("if (n() == 1) 1 else 2 + 5", 1),
        ("if (n() == 0 & 1 / (n() - 1) > 0) 1 else 0", 0),
        ("factorial(n() + 2)", 6),
    ],
)
def test_expressions(expression, value):
    model = plain(f"""{COUNTER}
    number function factorial(number k) = if (k <= 1) 1 else k * factorial(k - 1)
    action wait() {{ }}  action set(level k) {{ effect: n() = k; }}
    number function reward() = {expression}""")
    assert fastenv.batch.step(model, [model.state()], [0])[1][0] == value


@pytest.mark.parametrize(
    ("effect", "problem"),
    [
        ("n() += 3;", r"the new value of n\(\) is outside its domain"),
        ("n() = n() - 2;", "outside its domain"),
        ("n() = n() / 2;", "outside its domain"),
        ("n() = 2; n() = n();", "two different values"),
        ("n() = 1 / (n() - 1);", "ZeroDivisionError"),
        ("on(n() + 300) = true;", "the argument of on is outside"),
        ("forall (cell c) on(c % 100) = c < 200;", "two different values"),
        ("forall (cell c) on(c) = true; on(n()) = false;", "two different values"),
        ("forall (cell c) on(c + n()) = true;", "the argument of on is outside"),
        ("random { n() * 2: n() = 0; }", "add up to more than 1"),
        ("n() = endless(n());", "calls nest deeper than 32"),
    ],
)
def test_a_fault_names_the_action_and_the_line(effect, problem):
    model = plain(f"""{COUNTER}  number domain cell = 0..299  level function endless(level k) = endless(k)
    bool fluent on(cell c) {{ initially: (c) = false; }}  action set(level k) {{ effect: n() = k; }}
    action spoil() {{ effect: {effect} }}""")
    with pytest.raises(ModelFault, match=rf"in the effect of spoil, <golog>:[13]:\d+: .*{problem}"):
        after(model, "spoil()")


def test_a_large_forall_reads_the_old_state():
    model = plain("""
    number domain cell = 0..99
    cell fluent content(cell c) { initially: (c) = c; }
    action rotate() { effect: forall (cell c) content((c + 1) % 100) = content(c); content(1) = content(0); }""")
    assert list(model.fluents(after(model, "rotate()")).values()) == [99, *range(99)]


@pytest.mark.parametrize("rows", ["0..19", "{0, 0.5, 1, 2, 19}"])
def test_a_quotient_in_a_large_domain_can_be_a_value_an_argument_or_a_member(rows):
    model = plain(f"""
    number domain cell = 0..399  number domain line = {rows}
    cell fluent at() {{ initially: () = 0; }}
    line fluent last() {{ initially: () = 0; }}
    bool fluent seen(line r) {{ initially: (r) = false; }}
    number function row() = (at() - at() % 20) / 20
    action go(cell c) {{ effect: at() = c; }}
    action note() {{ precondition: row() in {{2, 19}} & row() ** 2 > 1 effect: last() = row(); seen(row()) = true; }}
    action spoil() {{ effect: last() = at() / 16; }}""")
    values = model.fluents(after(model, "go(399)", "note()"))
    assert (values["last()"], values["seen(19)"], values["seen(2)"]) == (19, True, False)
    assert "note()" not in legal(model, after(model, "go(25)"))
    for cell in (25, 384):
        with pytest.raises(ModelFault, match="outside its domain"):
            after(model, f"go({cell})", "spoil()")


def test_an_overflow_among_static_facts_is_a_fault():
    model = plain(f"""{COUNTER}  number domain cell = 0..299  cell fluent size() {{ initially: () = 200; }}
    action wait() {{ }}  number function reward() = size() * 1e300 * 1e300""")
    with pytest.raises(ModelFault, match="not a finite"):
        after(model, "wait()")


def test_initial_lines():
    model = plain("""
    symbol domain few = {a, b}  symbol domain more = few | {c}
    number fluent mark(more x, few y) { initially: (x, y) = 0; (y, x) = 1; (y, y) = 2; (b, b) = -3; }
    action flip() { effect: mark(c, a) = -1; }""")
    assert list(model.fluents(after(model, "flip()")).values()) == [2, 1, 1, -3, -1, 0]


def test_null_and_open_types():
    model = plain("""
    symbol domain thing = {cup}
    thing fluent held() { initially: () = cup; }
    string fluent note(number n) { initially: (4) = "four"; (-1) = "a \\"b\\""; }
    action drop() { precondition: held() != null effect: held() = null; note(4) = "gone"; }""")
    assert model.fluents(after(model, "drop()")) == {"held()": None, "note(4)": "gone", "note(-1)": 'a "b"'}
    assert traces(model) == {"drop"}


def test_an_empty_domain_has_no_fluents_and_no_actions():
    model = plain(f"""{COUNTER}  symbol domain ghost = {{}}
    bool fluent awake(ghost g) {{ initially: (g) = true; }}
    action wake(level k, ghost g) {{ effect: awake(g) = true; }}
    action rest() {{
        precondition: n() == 1 & (forall(ghost g) !awake(g)) & !exists(ghost g) true
        effect: n() = 0; forall (ghost g) awake(g) = false;
    }}""")
    assert (model.fluent_names, model.action_names, traces(model)) == (("n()",), ("rest()",), {"rest"})


def test_shares_that_always_add_up_to_one_leave_no_outcome_over():
    text = COUNTER + "action toss() { effect: random { odds(n()): n() = 0; rest(n()): n() = 3; } }"
    assert plain(text, functions={"odds": lambda n: n / 7, "rest": lambda n: 1 - n / 7}).outcomes.per_step == 2


def test_python_functions_get_plain_values():
    text = COUNTER + 'symbol domain s = {ab, c}  action a(s x) { precondition: longer(x, "z", n()) effect: n() = 0; }'
    model = plain(text, functions={"longer": lambda x, suffix, n: len(x + suffix) > n + 1})
    assert legal(model, model.state()) == ["a(ab)"]


@pytest.mark.parametrize(("function", "problem"), [(lambda n: [n], "gave a list"), (lambda n: {0: 1}[n], "KeyError")])
def test_a_python_function_that_fails_is_a_fault(function, problem):
    model = plain(COUNTER + "action a() { effect: n() = f(n()); }", functions={"f": function})
    with pytest.raises(ModelFault, match=problem):
        after(model, "a()")


@pytest.mark.parametrize(
    "text", [r"\nraise SystemExit", r"\"); raise SystemExit #", "\x0craise\u2028\0'''", "\\\\", "{0}"]
)
@pytest.mark.parametrize("name", ["state", "field", "__import__", "lambda", "ñ"])
def test_no_name_or_string_becomes_code(text, name):
    def tree(text, name):
        model = plain(
            f"""string domain word = {{"{text}", "other"}}
            word fluent {name}(word w) {{ initially: (w) = "other"; }}
            action {name}_(word w) {{ precondition: {name}("{text}") != w effect: {name}(w) = "{text}"; }}""",
            name=text,
        )
        return ast.dump(ast.parse(model.source))

    assert tree(text, name) == tree("plain", "ordinary")
