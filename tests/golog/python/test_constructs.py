"""Each construct compiles, and gives Python's result or fault for every pair of values of two fluents."""

import textwrap

import pytest

from fastenv import batch
from fastenv.golog import from_python
from fastenv.model import ModelFault
from tests.golog.python.stepper import assert_agrees, module_of

TEMPLATE = """\
import collections, dataclasses, enum, functools, itertools, math, operator, typing
import numpy as np
from fastenv.golog import GologAction, GologState

CELLS = [(row, column) for row in range(5) for column in range(5)]
GRID = np.arange(25).reshape(5, 5) % 4
NEXT = collections.defaultdict(int, {n: n * 2 % 5 for n in range(5)})
SCALE = 3

class Colour(enum.Enum):
    RED, GREEN = 1, 2
    def other(self):
        return Colour.GREEN if self is Colour.RED else Colour.RED

@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    y: int
    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)
    @property
    def norm(self):
        return abs(self.x) + abs(self.y)

class Spot(typing.NamedTuple):
    x: int
    y: int
    def area(self):
        return self.x * self.y

class Rules:
    base = 7
    def __call__(self, n):
        return n + self.base
    @functools.lru_cache
    def cached(self, n):
        return n * self.base
    @staticmethod
    def twice(n):
        return 2 * n
    @classmethod
    def based(cls, n):
        return cls.base - n

RULES = Rules()

def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **named):
        return function(*arguments, **named) + 1
    return wrapper

@logged
def scaled(n, *, by=SCALE):
    return n * by

def adder(amount):
    return lambda n: n + amount

add_four = adder(4)

def chain_length(s, n):
    return 0 if n == 0 else 1 + chain_length(s, s.fluents[f"next{n}"].value)

class State(GologState):
    @property
    def area(self):
        return self.grid_size**2
    def value(self, name):
        return self.fluents[name].value

state = State()
state.grid_size = 5
state.add_symbol("cell", CELLS)
state.add_fluent("x", range(5), 0)
state.add_fluent("y", range(5), 0)
state.add_fluent("at", CELLS, (0, 0))
state.add_fluent("out", range(-3, 9), 0)
for n in range(5):
    state.add_fluent(f"next{n}", range(5), max(n - 1, 0))
for cell in CELLS:
    state.add_fluent(f"at(dot,{cell})", [True, False], False)
state.favourite = state.fluents["y"]

def place(s, x, y):
    s.fluents["x"].set_value(x)
    s.fluents["y"].set_value(y)
    s.fluents["at"].set_value((x, y))
    for n in range(1, 5):
        s.fluents[f"next{n}"].set_value((n * x + y) % n)
    for row, column in CELLS:
        s.fluents[f"at(dot,{(row, column)})"].set_value((row * x + column * y) % 5 == 1)

def reward(s):
    x, y, at, out = s.fluents["x"].value, s.fluents["y"].value, s.fluents["at"].value, s.fluents["out"]
    dots = [cell for cell in s.symbols["cell"] if s.fluents[f"at(dot,{cell})"].value]
BODY

actions = [GologAction("place", lambda s, x, y: True, place, [range(5), range(5)])]
domain = {"initial_state": state, "goal_function": lambda s: False, "actions": actions, "reward_function": reward}
"""

COMPILED = {
    "tuple parts": "return (at[0] + 1, at[1] - 1)[x % 2] * 3",
    "name from the state": "to = (at[0], at[1] + 1)\nreturn s.fluents[f'at(dot,{to})'].value",
    "name by format": "return s.fluents['at(dot,{})'.format(at)].value + s.fluents['next%d' % x].value",
    "in a symbol": "return (at[0] - 1, at[1] + 2) in s.symbols['cell']",
    "early returns": (
        "if x > y:\n    return 1\nfor cell in dots:\n    if cell[0] == x:\n        return cell[1]\nreturn -5"
    ),
    "any and all": "return any(c[0] == x for c in dots) + 2 * all(c[1] > y for c in dots)",
    "sum abs len": "return sum(abs(c[0] - x) for c in dots) + 100 * len(dots)",
    "min by key": "return sum(min(dots, key=lambda c: abs(c[0] - x) + abs(c[1] - y)))",
    "min by tuple key": "return min(dots, key=lambda c: (abs(c[0] - x), -c[1]), default=at)[1]",
    "max of tuples": "return max([(c[1] - x, c) for c in dots] + [(0, at)])[1][0]",
    "helpers, globals and closures": "return scaled(x) + scaled(y, by=x) + add_four(y) * SCALE",
    "attributes of the state": "return s.grid_size * x + s.area + s.value('y') + getattr(s, 'bonus', 2)",
    "numpy distance": "return np.linalg.norm(np.array(at) - np.array((2, 1)))",
    "numpy minimum": "return min((np.linalg.norm(np.subtract(at, c)) for c in dots), default=9)",
    "numpy comparison": "return (~(np.abs(x - 2) < np.abs(y))) + 5 * GRID[at] + GRID[x, y - 1]",
    "numpy cell": "s.fluents['at'].set_value(tuple(np.add(at, (0, 1))))\nreturn len(str(s.fluents['at'].value))",
    "reward writes": "out.set_value(x - y + 6)\nout.value -= 1\nreturn out.value",
    "equal value of another type": "out.set_value(x > y)\nreturn len(f'{out.value}') + len(f'{out!r}')",
    "sorted": "return sum(n * c[1] for n, c in enumerate(sorted(dots, key=lambda c: -c[1] * x)[:3]))",
    "sort": "near = [x, 3, y]\nnear.sort(reverse=True)\nreturn near[0] * 10 + near[-1]",
    "empty list": "return (dots == []) + 2 * (not dots) + 4 * (dots != [(0, 1)])",
    "last item": "return dots[-1][1] + dots[x][0]",
    "zip": "return sum(a[1] * b[0] for a, b in zip(dots, dots[1:]))",
    "strict zip": "return sum(a * b for a, b in zip(range(x), [n for n in range(4) if n < y], strict=True))",
    "pairwise": "return sum(b[1] - a[0] for a, b in itertools.pairwise(dots))",
    "large set": "taken = set(dots)\ntaken.add(at)\nreturn len(taken) + 50 * any(c[0] == y for c in taken - {at})",
    "counting dictionary": "per = {}\nfor r, c in dots:\n    per[r] = per.get(r, 0) + c\nreturn per[x] + len(per)",
    "best key": "cost = {n: abs(n - x) + n % 2 * y for n in range(4)}\nreturn min(cost, key=cost.get)",
    "dictionary of lists": "rows = {0: [], 1: []}\nrows[x % 2].append(y)\nrows[y % 2] += [7]\nreturn sum(rows[0])",
    "list held by a dictionary": "own = []\nheld = dict(own=own)\nown.append(x)\nreturn sum(held['own'])",
    "view stays live": "own = {1: x}\nseen = own.values()\nown[2] = y\nreturn sum(seen)",
    "shared rows": "grid = [[0] * 2] * 2\ngrid[x % 2][y % 2] = 4\nreturn grid[0][0] + 2 * grid[1][1]",
    "list from either branch": "if x > 2:\n    own = [1]\nelse:\n    own = [y, 2]\nown.append(x)\nreturn own[1]",
    "copy of a global": "own = CELLS[:3]\nown.append(at)\ndel own[0]\nreturn own[-1][0] + len(own)",
    "growing queue": (
        "queue = [x]\nfor n in queue:\n    if len(queue) < 4:\n        queue.append(n + y)\nreturn queue[-1]"
    ),
    "best so far": (
        "best, least = None, float('inf')\nfor c in dots:\n    d = math.dist(c, at)\n    if d < least:\n"
        "        best, least = c, d\nreturn -1 if best is None else best[0] + least"
    ),
    "rounded sum": "return round(sum(0.25 * (c[0] + 1) for c in dots if c[1] < 2))",
    "far apart numbers": "return len(str(1 if x > y else 10**9))",
    "optional fluent": "near = s.fluents.get(f'next{x + y}')\nreturn near.value if near else -1",
    "all fluents": "return sum(f.value for name, f in s.fluents.items() if name.startswith('at(')) + len(s.fluents)",
    "fluent chosen in a loop": (
        "best = out\nfor n in range(40):\n    if (n + x) % 7 == y:\n        best = s.fluents[f'next{n % 5}']\n"
        "return best.value"
    ),
    "function chosen by the state": "return (min if x > 2 else (lambda a, b: a - b))(x, y)",
    "walk": "n, steps = x, 0\nwhile n != 0:\n    n = s.fluents[f'next{n}'].value\n    steps += 1\nreturn steps",
    "walk that collects": (
        "step = lambda n: s.fluents[f'next{n}'].value\nn, path = x, []\nwhile True:\n    if n == 0:\n        break\n"
        "    path.append(n)\n    n = step(n)\nreturn sum(path)"
    ),
    "walk that writes": "while out.value < x + y:\n    out.set_value(out.value + 1)\nreturn out.value",
    "recursive walk": "return chain_length(s, x)",
    "recursion on a number": "def f(n):\n    return 1 if n < 2 else n * f(n - 1)\nreturn f(x)",
    "generator": (
        "def near():\n    for c in dots:\n        if c[0] > x:\n            return\n"
        "        yield c\n    yield from [at]\n"
        "return sum(c[1] for c in near()) + next(near())[0]"
    ),
    "walrus": "if x > 1 and (y := x * 2) > 5:\n    return y\nreturn -y",
    "match": (
        "match at:\n    case (0, 1) | (1, _):\n        return 1\n    case (2, _) if y:\n        return 2\nreturn 3"
    ),
    "import and global": "import math as m\nfrom math import floor\nglobal SCALE\nreturn floor(m.sqrt(x)) + SCALE",
    "enum": "return Colour(x % 2 + 1).other().value",
    "frozen dataclass": "return (Point(x, y) + Point(-2, -1)).norm",
    "named tuple": "return Spot(*at)._replace(y=2).area()",
    "methods": "return RULES(x) + RULES.cached(y) + RULES.twice(x) + Rules.based(y) + Rules.twice(y)",
    "partial and reduce": "return functools.reduce(lambda a, c: (a * 2 + c[0]) % 7, dots, x)",
    "defaultdict with every key": "return NEXT[x]",
    "strings": "return len('-'.join(str(n) for n in at).split('-') + ['a']) + 'abcde'.index('abcde'[x])",
    "not callable": "return x() if y > 2 else 1",
    "no such method": "own = [x]\nreturn own.push(1) if y > 2 else 1",
    "not a number": "return None if x > y else 1",
    "assertion": "assert x != y\nreturn 1",
    "target evaluated once": (
        "def f():\n    out.set_value(out.value + 1)\n    return out\nout.value = 0\nf().value += 1\nreturn out.value"
    ),
}


def domain_with(body):
    return module_of(TEMPLATE.replace("BODY", textwrap.indent(body, "    "))).domain


@pytest.mark.parametrize("body", COMPILED.values(), ids=list(COMPILED))
def test_construct_compiles(body):
    domain = domain_with(body)
    assert_agrees(from_python(**domain).plain(), domain, most_states=1)


def test_an_attribute_that_holds_a_fluent_follows_it():
    model = from_python(**domain_with("return s.favourite.value")).plain()
    assert batch.step(model, batch.reset(model, 5), range(5))[1].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while x != 0:\n    x = (x + y) % 5\nreturn 0", "loop never ends"),
        ("def f(n):\n    return n and f((n + y) % 5)\nreturn f(x)", "recursion never ends"),
        ("out.value = x * 9 - y * 9\nreturn 0", "outside its domain"),
    ],
)
def test_a_fault_names_its_line_and_spares_other_runs(body, message):
    model = from_python(**domain_with(body)).plain()
    batch.step(model, batch.reset(model, 2), [model.action_names.index(f"place({n}, {n})") for n in (0, 1)])
    with pytest.raises(ModelFault, match=rf"callbacks_\d+\.py, line \d+: .*{message}"):
        batch.step(model, batch.reset(model, 1), [model.action_names.index("place(1, 0)")])
