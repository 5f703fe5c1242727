"""Random sketches that pass the type checker. Most of their paths are sound, and some meet faults."""

import contextlib
import itertools
import math

from tests.golog.gpp.oracle import FAULT, Fault, Oracle
from tests.golog.gpp.sketch import BOOL, NUMBER, Fluent, Routine, Set, Sketch

# Around the unrolling threshold, a word, the size of a table, and the unrolled words.
LARGE = (12, 13, 20, 31, 32, 33, 40, 64, 65, 256, 257, 300)
INSTANCES = 1000  # of one expression, over parameters and quantifiers: this bounds the oracle's time


def number(value):
    return "value", value, "number"


def count(variables):
    return math.prod(len(set_.values or range(4)) for _, set_ in variables)


class Inventor:
    def __init__(self, random, large, program):
        self.random, self.large, self.program = random, large, program
        self.sketch, self.numbers = Sketch(), itertools.count()
        self.readable, self.draws, self.risk = [], 0, random.choice([0, 0.03, 0.15])

    def maybe(self, share):
        return self.random.random() < share

    def several(self, least, most):
        return range(self.random.randint(least, most))

    def invent(self):
        """Mostly one whose first state has something to do."""
        while True:
            self.sketch, self.readable = Sketch(), []
            oracle = Oracle(self._draft())
            with contextlib.suppress(Fault):
                state = oracle.first_state()
                options = oracle.options(oracle.first_programs(), state) or ()
                tried = self.random.sample(list(options), min(len(options), 3))
                if any(after not in (FAULT, state) for each in tried for _, after in oracle.successors(each, state)):
                    return self.sketch
            if self.maybe(0.05):
                return self.sketch

    def _draft(self):
        sketch, random = self.sketch, self.random
        self._sets()
        sketch.fluents = [self._fluent(f"f{n}") for n in self.several(2, 5)]
        self.readable = list(sketch.fluents)
        self.writable = [fluent for n, fluent in enumerate(sketch.fluents) if n < 2 or self.maybe(0.7)]
        for n in self.several(0, 2):
            parameters, result = self._variables(0, 2, 1), random.choice([BOOL, NUMBER, sketch.sets[0]])
            crowded = (("", Set("", "", (0,) * (INSTANCES // 5))),)  # it may be called from within loops
            sketch.functions.append(Routine(f"g{n}", parameters, self.of(result, parameters, 2, crowded), result))
            self.readable.append(sketch.functions[-1])
        if self.maybe(0.6):
            goal = "binary", "&", self.condition((), 2), self.condition((), 2)
            sketch.functions.append(Routine("goal", (), goal, BOOL))
        if self.maybe(0.6):
            sketch.functions.append(Routine("reward", (), self.number((), 3), NUMBER))
        sketch.actions = [self._action(f"a{n}", self._variables(0, 3, 2)) for n in self.several(1, 3)]
        if self.program:
            self._procedures()
        return sketch

    def _sets(self):
        random, sets = self.random, self.sketch.sets
        things, low = tuple(f"t{n}" for n in self.several(1, 4)), random.choice([0, 0, 1, -2])
        sets += [Set("thing", "symbol", things), Set("place", "symbol", ("out", *reversed(things)))]
        sets.append(Set("level", "number", tuple(range(low, low + random.randint(2, 6)))))
        sets.append(
            random.choice(
                [
                    Set("word", "string", ("x", "y z", "")),
                    Set("amount", "number", (3, -1, 0.5, 0, 2)),
                    Set("holder", "symbol", (*things, None)),
                    Set("gauge", "number", (0, 1, 2, None)),
                ]
            )
        )
        self.weighted = [*sets, BOOL]
        if self.large:
            size, low = random.choice(LARGE), random.choice([0, 0, 1, -7])
            sets.append(Set("cell", "number", tuple(range(low, low + size))))
            sets.append(Set("crowd", "symbol", (*things, *(f"c{n}" for n in range(random.choice(LARGE) - 2)))))
            self.weighted += [sets[-2]] * 4 + [sets[-1]] * 2

    def _variables(self, least, most, already, limit=INSTANCES):
        variables = []
        for _ in self.several(least, most):
            set_ = self.random.choice(self.weighted)
            room = limit // (already * count(variables))
            if len(set_.values) > room or self.maybe(0.1):
                size = self.random.randint(1, max(1, min(room, len(set_.values), 3)))
                set_ = set_._replace(values=tuple(self.random.sample(set_.values, size)), narrowed=True)
            variables.append((f"v{next(self.numbers)}", set_))
        return tuple(variables)

    def _fluent(self, name):
        result = BOOL if self.maybe(0.4) else self.random.choice(self.weighted)
        parameters = self._variables(0, 2, max(1, len(result.values) // 8), 1700)
        lines = []
        for line in self.several(1, 4):
            named = [each for each in parameters if line == 0 or self.maybe(0.3)]
            at = tuple(("variable", n) if (n, set_) in named else self.literal(set_) for n, set_ in parameters)
            numeric = [("variable", n) for n, set_ in named if set_.name in ("cell", "level")]
            value = self.literal(result)
            if numeric and self.maybe(0.7):
                mixed = "binary", "+", ("binary", "*", numeric[0], number(3)), numeric[-1]
                pattern = "binary", "<", ("binary", "%", mixed, number(7)), number(3)
                value = "if", pattern, self.literal(result), value
            lines.append((at, value))
        return Fluent(name, parameters, result, tuple(lines))

    def literal(self, set_):
        return "value", self.random.choice(set_.values or (0, 1, 2, 3, -1, 0.5, 7)), set_.kind

    def _atom(self, set_, scope, depth, around):
        """A variable, a call or a literal, which is nearly always in the set."""

        def fits(other):
            if other.kind != set_.kind or (None in (other.values or ()) and not set_.values and not risky):
                return False
            if set_.values is None or other.values is None:
                return set_.values is None or risky
            return bool(set(other.values) & set(set_.values)) if risky else set(other.values) <= set(set_.values)

        risky = self.maybe(self.risk)
        options = [("variable", name) for name, other in scope if fits(other)] * 2
        options += [each for each in self.readable if fits(each.result) and (depth >= 0 or not each.parameters)]
        if not options or self.maybe(0.12):
            return self.literal(set_)
        chosen = self.random.choice(options)
        return chosen if type(chosen) is tuple else self.call(chosen, scope, depth - 1, around)

    def call(self, callee, scope, depth, around=()):
        return "call", callee.name, tuple(self.of(set_, scope, depth, around) for _, set_ in callee.parameters)

    def of(self, set_, scope, depth, around=()):
        if set_ is BOOL:
            return self.condition(scope, depth, around)
        if set_ is NUMBER:
            return self.number(scope, depth, around)
        if depth > 0 and self.maybe(0.15):
            parts = (self.of(each, scope, depth - 1, around) for each in (BOOL, set_, set_))
            return "if", *parts
        if set_.name in ("level", "cell") and not set_.narrowed and depth >= 0 and self.maybe(0.35):
            moved = "binary", self.random.choice("+-*"), self._atom(set_, scope, depth, around), number(2)
            if self.maybe(self.risk):
                return "binary", self.random.choice("+/"), moved, number(2)
            wrapped = "binary", "%", moved, number(len(set_.values))
            return "binary", "+", wrapped, number(set_.values[0])
        return self._atom(set_, scope, depth, around)

    def number(self, scope, depth, around=()):
        form = self.random.choice(["atom", "+", "-", "*", "/", "%", "**", "negative", "if", "gap"])
        if depth <= 0 or form == "atom":
            return self._atom(NUMBER, scope, depth, around)
        first, second = (self.number(scope, depth - 1, around) for _ in range(2))
        if form in ("/", "%") and not self.maybe(3 * self.risk):
            second = number(self.random.choice([2, 3, -4, 1.5]))
        if form in ("**", "gap"):
            first, second = self._atom(NUMBER, scope, 0, around), self.of(self.sketch.sets[2], scope, -1, around)
        if form == "**":
            second = number(2) if self.large or not self.risk else second
        special = {"negative": ("-", first), "gap": ("call", "gap", (first, second))}
        if form == "if":
            return "if", self.condition(scope, depth - 1, around), first, second
        return special.get(form, ("binary", form, first, second))

    def condition(self, scope, depth, around=()):
        random = self.random
        forms = ["!", "logic", "logic", "quantifier", "quantifier", "order", "if"] * (depth > 0)
        form = random.choice([*forms, *["equal", "equal", "order", "in"] * (depth >= 0), "atom", "atom"])
        if form in ("!", "logic", "if"):
            first, second, third = (self.condition(scope, depth - 1, around) for _ in range(3))
            logic = "binary", random.choice(["&", "&", "|", "->"]), first, second
            return {"!": ("!", first), "if": ("if", first, second, third), "logic": logic}[form]
        if form == "quantifier":
            variables = self._variables(1, 2, count([*scope, *around]))
            body = self.condition((*scope, *variables), depth - 1, around)
            return random.choice(["exists", "forall"]), variables, body
        if form == "order":
            first, second = (self.number(scope, depth - 1, around) for _ in range(2))
            if self.maybe(self.risk):
                return "call", "divides", tuple(self.of(self.sketch.sets[2], scope, -1, around) for _ in range(2))
            return "binary", random.choice(["<", "<=", ">", ">=", "==", "!="]), first, second
        if form == "atom":
            return self._atom(BOOL, scope, depth, around)
        set_ = random.choice(
            [*(each for _, each in scope if each.values), *(each.result for each in self.sketch.fluents)]
        )
        first, second = (self.of(set_, scope, depth - 1, around) for _ in range(2))
        if form == "in":
            return "in", first, set_._replace(values=tuple(random.sample(set_.values, -(-len(set_.values) // 2))))
        return "binary", random.choice(["==", "!=", "!="]), first, second

    def _action(self, name, parameters):
        self.draws = 0
        precondition = self.condition(parameters, self.random.randint(0, 3)) if self.maybe(0.8) else None
        effect = tuple(self._effect(parameters, 2, 1) for _ in self.several(0 if self.maybe(0.1) else 1, 3))
        return Routine(name, parameters, effect, None, precondition)

    def _assignment(self, scope):
        fluent = self.random.choice(self.writable)
        target = self.call(fluent, scope, 0)
        if fluent.result.kind == "number" and self.maybe(2 * self.risk):
            return "assign", target, self.random.choice(["+=", "-="]), number(1), next(self.numbers)
        return "assign", target, "=", self.of(fluent.result, scope, 1), next(self.numbers)

    def _effect(self, scope, depth, copies):
        form = self.random.choice(["assign", "assign", *["if", "forall", "random", "block"] * (depth > 0)])
        if form == "if":
            chosen, otherwise = (self._effect(scope, depth - 1, copies) for _ in range(2))
            return "if", self.condition(scope, 1), chosen, otherwise if self.maybe(0.5) else None
        if form == "forall" and self.maybe(0.6):
            fluent = self.random.choice(self.writable)
            variables = tuple((f"v{next(self.numbers)}", set_) for _, set_ in fluent.parameters)
            if variables and copies * count(variables) <= 400:
                inner, target = (
                    (*scope, *variables),
                    ("call", fluent.name, tuple(("variable", n) for n, _ in variables)),
                )
                write = "assign", target, "=", self.of(fluent.result, inner, 0), next(self.numbers)
                return "forall", variables, ("if", self.condition(inner, 0), write, None)
        if form == "forall":
            variables = self._variables(1, 2, copies, self.random.choice([8, 70, 400]))
            return "forall", variables, self._effect((*scope, *variables), depth - 1, copies * count(variables))
        if form == "block":
            return "block", tuple(self._effect(scope, depth - 1, copies) for _ in self.several(0, 2))
        if form == "random" and self.draws + copies <= 3:
            self.draws += copies
            shares = [*map(number, self.random.choice([[0.5], [0.25, 0.75], [0.1, 0.2], [1], [0, 0.3], [0.7, 0.3]]))]
            if self.maybe(0.5):
                other = self.random.choice([-0.5, 1.5]) if self.maybe(self.risk) else self.random.choice([0, 0.0625])
                shares[0] = "if", self.condition(scope, 0), shares[0], number(other)
            return "random", tuple((share, self._effect(scope, depth - 1, copies)) for share in shares)
        return self._assignment(scope)

    def _procedures(self):
        sketch = self.sketch
        if self.maybe(0.3):
            sketch.actions.append(self._action("open", (("amount", NUMBER), *self._variables(0, 1, 1, 4))))
        sketch.depth = self.random.randint(1, 3)
        sketch.procedures = [Routine(f"p{n}", self._variables(0, 1, 1, 4), None) for n in self.several(0, 2)]
        bodies = [self._statement(each.parameters, 2) for each in sketch.procedures]
        bodies = [("block", (self._step(each.parameters), body)) if self.maybe(0.6) else body
                  for each, body in zip(sketch.procedures, bodies, strict=True)]  # fmt: skip
        main = "block", tuple(self._statement((), 3) for _ in self.several(1, 3))
        if self.maybe(0.5):
            main = "while", ("value", True, "bool"), ("choose", (main, self._step(())))
        sketch.procedures = [each._replace(body=body) for each, body in zip(sketch.procedures, bodies, strict=True)]
        sketch.procedures.append(Routine("main", (), main))

    def _step(self, scope):
        action = self.random.choice(self.sketch.actions)
        if action.name == "open":
            action = action._replace(parameters=(("", self.sketch.sets[2]), *action.parameters[1:]))
        return self.call(action, scope, 0)

    def _statement(self, scope, depth):
        compound = ["block", "block", "choose", "choose", "concurrent", "pick", "pick", "if", "while", "hint"]
        form = self.random.choice([*["step"] * 4, "test", "assign", "call", "call", *compound * (depth > 0)])

        def inner(scope=scope):
            return self._statement(scope, depth - 1)

        if form in ("block", "choose", "concurrent"):
            return form, tuple(inner() for _ in self.several(0 if self.maybe(0.1) else 2, 2 + (form != "concurrent")))
        if form == "pick":
            variables = self._variables(1, 2, count(scope), 300 if self.maybe(0.3) else 16)
            return "pick", variables, inner((*scope, *variables))
        if form == "if":
            return "if", self.condition(scope, 1), inner(), inner() if self.maybe(0.5) else None
        if form == "while":
            return "while", self.condition(scope, 1), inner()
        if form == "hint":
            return ("mcts",) if self.maybe(0.3) else (self.random.choice(["search", "solve(3, 1)"]), inner())
        if form == "call" and self.sketch.procedures:
            return self.call(self.random.choice(self.sketch.procedures), scope, 0)
        if form == "test":
            return "test", self.condition(scope, 1)
        return self._assignment(scope) if form == "assign" else self._step(scope)
