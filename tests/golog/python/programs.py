"""Random callbacks, as source text."""

import textwrap

from hypothesis import strategies as st

PRELUDE = """\
import math
from fastenv.golog import GologAction, GologState

CELLS = [(row, column) for row in range(2) for column in range(2)]
PRICES = {"p": 2, "q": 0, "r": 5}
MANY = list(range(35))

state = GologState()
state.size = 3
state.add_symbol("word", ["p", "q", "r"])
state.add_symbol("cell", CELLS)
state.add_fluent("n", range(5), 1)
state.add_fluent("m", [3, -1, 0, 2], 0)
state.add_fluent("word", ["p", "q", "r"], "q")
state.add_fluent("at", CELLS, (0, 1))
for index in range(3):
    state.add_fluent(f"c{index}", range(3 + index % 2), index)
for cell in CELLS:
    state.add_fluent(f"on{cell}", [True, False], cell[0] == 1)
for index in MANY:
    state.add_fluent(f"bit{index}", [False, True], index % 7 == 0)


def get(s, name):
    return s.fluents[name].value


def named(prefix, value):
    return f"{prefix}{value}"


def shifter(step):
    return lambda value, more=1: value + step * more


shifted = shifter(2)


def upto(count):
    for value in range(3):
        if value >= count:
            return
        yield value
"""

DOMAIN = """
def start(s, which):
    names = ["n", "m", "word", "at", "c0", "c1", "c2", "on(0, 0)", "on(0, 1)", "on(1, 0)", "on(1, 1)", "bit1", "bit34"]
    for offset, name in enumerate(names):
        fluent = s.fluents[name]
        fluent.set_value(fluent.domain[(which * 7919 + 13) ** 2 // (offset * 5 + 3) % len(fluent.domain)])


domain = {
    "initial_state": state,
    "goal_function": goal,
    "actions": [
        GologAction("act", allows, effect, [[0, 1, 2], ["p", "r"]]),
        GologAction("jump", lambda s, which: True, start, [range(6)]),
    ],
    "reward_function": reward,
    "terminal_condition": stop,
}
"""

# A capital in <> is a hole: Integer, Boolean, Word, Cell, List, Set, Dictionary or Real. A small letter binds `x`.
LEAVES = {
    "I": ["a", "b", "get(s, 'n')", "k", "s.fluents['m'].value", "0", "1", "2", "-1", "s.size", "get(s, 'c1')"],
    "B": ["flag", "get(s, 'on(0, 1)')", "(a > b)", "get(s, 'bit1')", "get(s, 'on(1, 1)')", "(k == 1)", "True", "False"],
    "W": ["w", "get(s, 'word')", "'p'", "'z'"],
    "C": ["at", "get(s, 'at')", "(1, 0)"],
    "L": ["xs", "ys", "[1, 0, 2]", "[a, b]", "[]"],
    "S": ["seen", "{0, 2}"],
    "D": ["table", "{0: 1, 1: a}"],
    "R": ["0.5", "(get(s, 'n') / 4)", "(a * 0.25)"],
}
FORMS = {
    "I": [
        *("(<I> + <I>)", "(<I> - <I>)", "(<I> % 4 * <I>)", "(<I> // <I>)", "(<I> % <I>)", "(-<I>)", "abs(<I>)"),
        *("(<I> if <B> else <I>)", "min(<I>, <I>)", "max(<L>, default=<I>)", "min(<L>)", "len(<L>)", "sum(<L>)"),
        *("<L>[<I>]", "<L>[-1]", "<C>[<I> % 2]", "PRICES[<W>]", "PRICES.get(<W>, <I>)", "get(s, named('c', <I>))"),
        *("int(<B>)", "(<B> + <I>)", "(<I> or <I>)", "(<I> and <I>)", "shifted(<I>)", "shifted(<I>, more=<I> % 3)"),
        *("(lambda x: <i>)(<I>)", "min(<L>, key=lambda x: <i>, default=0)", "sum(<i> for x in <L> if <b>)"),
        *("sum(get(s, f'bit{x}') for x in MANY if <b>)", "next((<i> for x in <L> if <b>), <I>)", "len(<S>)"),
        *("<L>.count(<I>)", "<L>.index(<I>)", "<D>[<I>]", "<D>.get(<I>, <I>)", "len(<D>)", "round(<R>)"),
        *("math.floor(<R>)", "len(str(<I>))", "len(named(<B>, <R>))", "helper(s, <I>, <W>)", "sum(<S>)", "(b := <I>)"),
    ],
    "B": [
        *("(<I> < <I>)", "(<I> == <I>)", "(<I> <= <I> < <I>)", "(<B> and <B>)", "(<B> or <B>)", "(not <B>)"),
        *("(<W> == <W>)", "(<W> < <W>)", "(<C> != <C>)", "(<C> < <C>)", "(<C> in s.symbols['cell'])", "(<I> in <L>)"),
        *(
            "get(s, named('on', <C>))",
            "any(<b> for x in <L>)",
            "all(<b> for x in <L> if <b>)",
            "bool(<L>)",
            "(<L> == <L>)",
        ),
        *("any(get(s, f'bit{x}') and <b> for x in MANY)", "all(<b> for x in MANY if get(s, f'bit{x}'))"),
        *("(<I> not in <S>)", "(<S> <= <S>)", "(<S> == <S>)", "(<I> in <D>)", "(<R> > <I>)", "(maybe is None)"),
        *(
            "(s.fluents.get(named('c', <I>)) is not None)",
            "(bool(<B>) is True)",
            "(<I> in upto(<I>))",
            "<S>.isdisjoint(<L>)",
        ),
    ],
    "W": ["(<W> if <B> else <W>)", "'pqr'[<I>]", "max(PRICES, key=lambda v: PRICES[v] * <I>)", "<W>.lower()"],
    "C": [
        *("(<I> % 2, <I> % 3)", "(<C> if <B> else <C>)", "<C>[::-1]", "CELLS[<I>]", "(maybe or <C>)"),
        "min((c for c in CELLS if get(s, f'on{c}')), key=lambda c: abs(c[0] - <I>) + c[1])",
    ],
    "L": [
        *("[<I>, <I>]", "[<i> for x in <L> if <b>]", "[x for x in range(4) if <b>]", "(<L> + <L>)", "<L>[1:]"),
        *("<L>[:<I>]", "<L>[::-1]", "(<L> if <B> else <L>)", "sorted(<L>)", "sorted(<S>)", "list(<C>)", "<L>.copy()"),
        *("sorted(<L>, key=lambda x: <i>, reverse=True)", "[i + x for i, x in enumerate(<L>)]", "list(upto(<I>))"),
        *("[x - y for x, y in zip(<L>, <L>)]", "list(reversed(<L>))", "list(range(<I> % 4))", "[*<L>, <I>]"),
        *("list(<D>)", "list(<D>.values())", "list(filter(lambda x: <b>, <L>))", "list(map(abs, <L>))", "(<L> or <L>)"),
        "[x + y for x in [0, 1] if <b> for y in <L>]",
    ],
    "S": ["set(<L>)", "{<I>, <I>}", "(<S> | <S>)", "(<S> & <S>)", "(<S> - <S>)", "{<i> for x in <L>}"],
    "D": ["{<I>: <I>, <I>: <I>}", "{x: <i> for x in <L>}", "(<D> if <B> else <D>)", "{**<D>, 1: <I>}"],
    "R": ["(<R> + <I>)", "(<I> / <I>)", "(<R> * <R>)", "(<R> if <B> else <I>)", "math.sqrt(<I>)", "abs(<R>)"],
}
SIMPLE = [
    *("a = <I>", "b += <I>", "flag = <B>", "w = <W>", "at = <C>", "a, b = <C>", "a, b = b, <I>", "a, *ys = <L>"),
    *("xs = <L>", "ys = xs", "xs.append(<I>)", "ys.append(<I>)", "xs += <L>", "xs[<I>] = <I>", "ys[0] += <I>"),
    *("a = xs.pop()", "b = ys.pop(<I>)", "xs.remove(<I>)", "xs.insert(0, <I>)", "ys.sort()", "xs.reverse()"),
    *("seen.add(<I>)", "seen.discard(<I>)", "seen |= <S>", "table[<I>] = <I>", "table[<I>] += 1", "table = <D>"),
    *("a = table.pop(<I>, 0)", "b = table.setdefault(<I>, <I>)", "maybe = <C>", "maybe = None", "late = <I>"),
    *("a = late", "(xs if <B> else ys).append(<I>)"),
]
WRITES = [
    *("s.fluents['n'].set_value(<I>)", "s.fluents['m'].set_value(<I>)", "s.fluents['word'].set_value(<W>)"),
    *(
        "s.fluents['at'].set_value(<C>)",
        "s.fluents[named('c', <I> % 3)].set_value(<I>)",
        "s.fluents['n'].set_value(<R>)",
    ),
    *(
        "s.fluents[named('on', <C>)].set_value(<B>)",
        "s.fluents[named('bit', <I>)].set_value(<B>)",
        "s.fluents['n'].value = <I> % 5",
    ),
    "(s.fluents['m'] if <B> else s.fluents['c1']).set_value(<I>)",
]
OFTEN_FAILING = ("[<I>]", "/ <I>", "% <I>", "index", "remove", "pop(<I>)", "= late", "sqrt", "get(s, named('c'")
START = """\
a, b, flag, at, maybe = get(s, "n"), get(s, "m"), get(s, "on(0, 0)"), get(s, "at"), None
xs, ys, seen, table = [x for x in range(3) if get(s, f"c{x}")], [1, b], {a}, {0: 2, a: b}
"""
DIGEST = "(a + 3 * b + sum(i * x for i, x in enumerate(xs + ys, 1)) + sum(seen) + sum(table.values()) + at[0] + flag)"


class Writer:
    def __init__(self, random, *, writes, result, in_helper=False):
        self.random, self.writes, self.result, self.in_helper = random, writes, result, in_helper
        self.loops = 0

    def pick(self, forms):
        """A run that fails shows little else, so the forms that often do are rarer."""
        weights = [0.3 if any(mark in form for mark in OFTEN_FAILING) else 1 for form in forms]
        return self.random.choices(forms, weights)[0]

    def fill(self, form, depth, bound=False):
        head, *rest = form.replace(" < ", " \0 ").replace(" <= ", " \0= ").split("<")
        for piece in rest:
            kind, binds = piece[0].upper(), piece[0].islower()
            head += (
                self.expression(kind, depth, bound or binds or " for " in form or "lambda" in form, binds) + piece[2:]
            )
        return head.replace("\0", "<")

    def expression(self, kind, depth, nested, uses_x=False):
        if uses_x:
            forms = ["(x + <I>)", "(x * x % 3)", "x"] if kind == "I" else ["(x > <I>)", "(x % 2 == <I>)", "(x != 1)"]
        elif depth <= 0 or self.random.random() < 0.25:
            return self.random.choice(LEAVES[kind])
        else:
            banned = [":="] * nested + ["helper("] * self.in_helper
            forms = [form for form in FORMS[kind] if not any(each in form for each in banned)]
        return self.fill(self.pick(forms), depth - 1, nested)

    def block(self, depth, in_loop=False):
        text = "".join(self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3)))
        return textwrap.indent(text, "    ")

    def statement(self, depth, in_loop):
        random = self.random
        kind = random.choice(
            ["simple"] * 3 + ["write"] * 2 * self.writes + ["leave"] + ["if", "if", "loop"] * (depth > 0)
        )
        if kind in ("simple", "write"):
            return self.fill(self.pick(SIMPLE if kind == "simple" else WRITES), random.choice([0, 1, 1, 2])) + "\n"
        if kind == "leave":
            how = random.choice(
                [f"return {self.result}"] * 3 + ["raise ValueError"] + ["break", "continue"] * 3 * in_loop
            )
            return self.fill(f"if <B> and <B>:\n    {how}\n", 1)
        if kind == "if":
            text = f"if {self.fill('<B>', 2)}:\n{self.block(depth - 1, in_loop)}"
        else:
            self.loops += 1
            turn = f"turn{self.loops}"
            headers = [
                *("for a in list(<L>)[:3]:\n", "for at in CELLS[1:]:\n", "for b in upto(<I>):\n"),
                "for a in (x for x in range(3) if <b>):\n",
                f"{turn} = <I> % 3\nwhile {turn} > 0 and <B>:\n    {turn} -= 1\n",
                f"{turn} = 0\nwhile True:\n    {turn} += 1\n    if {turn} > 2:\n        break\n",
            ]
            text = self.fill(random.choice(headers), 1, True) + self.block(depth - 1, True)
        return text + (f"else:\n{self.block(depth - 1, in_loop)}" if random.random() < 0.4 else "")

    def function(self, header, depth, given=""):
        body = textwrap.indent(given + START, "    ") + self.block(depth)
        return f"\n\ndef {header}:\n{body}    return {self.fill(self.result, 2)}\n"


def source(random):
    alone = "k, w = get(s, 'c0'), get(s, 'word')\n"
    functions = [
        Writer(random, writes=False, result="<I>", in_helper=True).function("helper(s, k, w)", 1),
        Writer(random, writes=False, result="<B> or k == 1").function("allows(s, k, w)", 1),
        Writer(random, writes=True, result=f"s.fluents['c2'].set_value({DIGEST} % 3)").function("effect(s, k, w)", 2),
        Writer(random, writes=True, result=f"<R> + {DIGEST}").function("reward(s)", 1, alone),
    ]
    for name in ("goal", "stop"):  # never in the first state, where a fault would refuse the domain
        test = Writer(random, writes=False, result="").fill("<B>", 2)
        guard = "if get(s, 'c2') != 0 or get(s, 'n') != 3:\n    return False\n"
        functions.append(f"\n\ndef {name}(s):\n" + textwrap.indent(f"{guard}{alone}{START}return {test}\n", "    "))
    return PRELUDE + "".join(functions) + DOMAIN


sources = st.randoms(use_true_random=True).map(source)
