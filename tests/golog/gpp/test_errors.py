"""In each text, § marks the place that the error should point at."""

import time

import pytest

import fastenv
from fastenv.golog import GologError
from fastenv.golog.errors import TooLarge

ROOMS = """symbol domain room = {hall, lab}  symbol domain yard = {garden}  number domain level = 0..3
room fluent at() { initially: () = hall; }
bool fluent lit(room r) { initially: (r) = false; }
action enter(room r) { effect: at() = r; }
"""
MISTAKES = [
    ("action a() { precondition: at() §= lab }", "unexpected '='", "Write `==`"),
    ("action a() { precondition: lit(lab) §and lit(hall) }", "unexpected 'and'", "Write `&`"),
    ("action a() { effect: at() = lab §}", "unexpected '}'", "`;`"),
    ("action a() { effect: at() = lab\n §lit(lab) = true; }", "unexpected 'lit'", "missing at the end of line 5"),
    ("action a() { effect: at() = §; }", "unexpected ';'", "Expected an expression."),
    ("action a() { §precondtion: true }", "unexpected 'precondtion'", "Did you mean `precondition`?"),
    ("bool §fluemt f() { }", "unexpected 'fluemt'", "Did you mean `fluent`?"),
    ("acton §a() { }", "unexpected 'a'", "Did you mean `action`?"),
    ("action a() {§", "the file ends too soon", "`}`"),
    ("§/* open", "this comment never ends", "*/"),
    ('string domain s = {§"open}', "does not end on its line", "Close it"),
    ("bool function f() = §$", "unexpected '$'", "an expression"),
    ("action a(§rom r) { }", "unknown type `rom`", "Did you mean `room`?"),
    ("bool function f() = §lite(lab)", "unknown fluent or function `lite`", "Did you mean `lit`?"),
    ("bool function f() = at() == §labb", "unknown symbol `labb`", "Did you mean `lab`?"),
    ("bool function f() = at() in {§cellar}", "unknown symbol `cellar`", "Declare it"),
    ("procedure p() { §entre(lab); }", "unknown action or procedure `entre`", "Did you mean `enter`?"),
    ("bool function f() = §at == lab", "`at` needs its arguments", "`at(...)`"),
    ("bool function f() = lit§()", "`lit` takes 1 argument, not 0", "lit(room r)"),
    ("bool function f() = §at()", "`at()` is a symbol, where a bool is needed", "Compare it"),
    ("bool function f() = at() == §1", "is a number, where a symbol is needed", "Give a symbol"),
    ("bool function f() = §null", "null is neither true nor false", "Compare"),
    ("number function f() = -(§if (true) null else lab)", "is a symbol, where a number is needed", "Give a number"),
    ("bool function f() = lit(§garden)", "`garden` is not in `room`", "Its values are hall, lab."),
    ("bool function f() = §enter(lab)", "`enter` is an action", "Only a fluent or function"),
    ("bool function f() = exists(§number x) x > 0", "has no end of values", "in 0..9"),
    ("number function §goal() = 1", "goal() must be a bool", "bool function goal()"),
    ("action a() { effect: §enter(lab); }", "a call cannot stand in an effect", "a procedure"),
    ("procedure p() { §random { 1: at() = lab; } }", "`random` cannot stand in a procedure", "effect"),
    ("action a() { effect: §random { 0.7: ; 0.4: ; } }", "add up to more than 1", "nothing happens"),
    ("action §at() { }", "`at` is declared already, at <rooms>:2:13", "another name"),
    ("action a(room r, room §r) { }", "the name `r` is taken", "another name"),
    ("symbol domain s = {x, §1}", "`1` is a number, among symbols", "List only symbols"),
    ("number domain d = §5..1", "this span is empty", "1..5"),
    ("number domain d = {§9007199254740993}", "too large", "2^53"),
    ("bool fluent §f(room r) { initially: (hall) = true; }", "f(lab) has no initial value", "`(r) = ...;`"),
    ("bool fluent §f() { }", "f() has no initial value", "under `initially:`"),
    ("level fluent f() { initially: () = §2 + 2; }", "f() would start as 4, outside its domain", "widen"),
    ("level fluent f() { initially: () = §1 / 0; }", "cannot be computed", "Check"),
    ("bool fluent f() { initially: () = §lit(lab); }", "cannot read a fluent", "Use values"),
    ("bool fluent f(level k) { initially: (k) = true; (§-1) = false; }", "`-1` is not in `level`", "0, 1, 2, 3"),
    ("bool fluent f(level k) { initially: (k) = true; (§-k) = false; }", "neither a value nor a parameter", "Write"),
    ("number fluent §f() { initially: () = 0; } action a() { effect: f() += 1; }", "needs a finite domain", "0..9"),
    ("§exog_action rain() { }", "does not compile exogenous actions", "Remove"),
    ("action a() { precondition: true\n§senses: lit(lab) }", "does not compile sensing", "Remove"),
    ('action a() {\n§mapping: "go" { } }', "does not compile mappings", "Remove"),
    ("§list[room] fluent f() { }", "does not compile lists", "Remove"),
    ("bool function f() = at() == §[hall]", "does not compile lists", "Remove"),
    ("§compound point = { number x }", "does not compile compound types", "Remove"),
    ("§durative action a() { }", "does not compile durative actions", "Remove"),
    ("procedure p() { §start(enter(lab)); }", "does not compile durative actions", "Remove"),
    ("§component arm { }", "does not compile platform models", "Remove"),
]


@pytest.mark.parametrize(("marked", "problem", "advice"), MISTAKES)
def test_an_error_gives_the_place_the_line_and_advice(marked, problem, advice):
    before = (ROOMS + marked).split("§")[0].split("\n")
    text = ROOMS + marked.replace("§", "")
    with pytest.raises(GologError) as caught:
        fastenv.golog.loads(text, name="rooms")
    first, quoted, caret, last = str(caught.value).split("\n")
    assert first.startswith(f"<rooms>:{len(before)}:{len(before[-1]) + 1}: ")
    assert problem in first
    assert (quoted, caret) == ("    " + text.split("\n")[len(before) - 1], " " * (4 + len(before[-1])) + "^")
    assert advice in last


@pytest.mark.parametrize(
    ("text", "options", "kind", "message"),
    [
        ("", {}, GologError, "declares no fluent"),
        ("bool fluent f() { initially: () = true; }", {}, GologError, "has no ground action"),
        (ROOMS + "procedure main() { }", {"program": "mian"}, GologError, "Did you mean `main`"),
        (ROOMS + "procedure p(room r) { }", {"program": "p"}, GologError, "has parameters"),
        (ROOMS + "bool function f() = g(1)", {"functions": {"g": lambda: 1}}, GologError, "too many positional"),
        (ROOMS, {"functions": {"at": abs}}, GologError, "also one of the Python functions"),
        (ROOMS, {"functions": {"f": 1}}, TypeError, "must be callable"),
        (ROOMS, {"functions": [abs]}, TypeError, "functions must map names"),
        (ROOMS, {"depth": 0}, ValueError, "depth"),
        (ROOMS, {"illegal_reward": float("nan")}, ValueError, "illegal_reward"),
        (ROOMS.encode(), {}, TypeError, "for a file, use load"),
    ],
)
def test_errors_of_the_whole_call(text, options, kind, message):
    with pytest.raises(kind, match=message):
        fastenv.golog.loads(text, **options)


def repeated(pattern, count, between=" "):
    return between.join(pattern.replace("#", str(number)) for number in range(count))


BIG = "number domain big = 0..9999 "
EXCESSES = {
    "text": (" " * 2**20, "1,048,8.* characters"),
    "parentheses": ("bool function f() = " + "(" * 100_000, "201 or more levels of nesting"),
    "negations": ("bool function f() = " + "!" * 300 + "true", "201 or more levels of nesting"),
    "blocks": ("procedure p() " + "{" * 50_000 + "}" * 50_000, "201 or more levels of nesting"),
    "domain": ("number domain d = 1..1000000000000", "1,000,000,000,000 values in one domain"),
    "actions": (BIG + "action a(big x, big y, big z) { }", "1,000,000,000,002 ground actions"),
    "fluents": (BIG + "bool fluent f(big x, big y) { initially: (x, y) = true; }", "100,000,003 ground fluents"),
    "observation": (BIG + "big fluent f(big x) { initially: (x) = x; }", "100,000,006 elements"),
    "parameters": (f"action a({repeated('level p# in {0}', 101, ', ')}) {{ }}", "101 parameters"),
    "outcomes": (BIG + "action a() { effect: forall (big x) random { 0.5: at() = lab; } }", "8,192 or more outcomes"),
    "quantifiers": (BIG + "bool function goal() = exists(big x, big y) x == y", "100,000,000 iterations"),
    "loops": (
        f"action b({repeated('room r#', 19, ', ')}) "
        "{ precondition: lit(if (lit(r18)) lab else hall) effect: lit(lab) = true; }",
        "19 or more nested loops",
    ),
    "table": (BIG + "action a(big x, big y in 0..99) { precondition: x ** y > 5 }", "1,000,000 combinations"),
    "integers": (BIG + "action a(big x) { precondition: x * x * x * x * x > 5 }", r"about 2\^54"),
    "squares": (
        "number function sq(number x) = x * x  number function reward() = " + "sq(" * 60 + "3" + ")" * 60,
        "1,624 bits in one number",
    ),
    "calls": (
        "number function reward() = g(1, 30) "
        "number function g(number x, number d) = if (d == 0) x else g(2 * x, d - 1) + g(2 * x + 1, d - 1)",
        "100,001 or more expressions",
    ),
    "picks": (BIG + "procedure main() { pick (big x, big y) enter(lab); }", "100,000,000 or more branches"),
    "interleavings": (f"procedure main() {{ concurrent {{ {'{ enter(lab); enter(hall); }' * 20} }} }}", "or more"),
    "endless": ("procedure p(number x) { p(x + 1); } procedure main() { p(0); }", "nests through more than"),
}


@pytest.mark.parametrize("name", EXCESSES)
def test_what_is_past_a_limit_is_refused_at_once_with_the_count(name):
    text, message = EXCESSES[name]
    start = time.process_time()
    with pytest.raises(TooLarge, match=message):
        fastenv.golog.loads(ROOMS + text, program="main" if "main()" in text else None)
    assert time.process_time() - start < 5


def test_nesting_within_the_limit_compiles():
    deep = "bool function goal() = " + "if (lit(lab)) false else " * 190 + "at() == lab"
    assert fastenv.golog.loads(ROOMS + deep).has_goal
