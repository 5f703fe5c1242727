"""What cannot be compiled runs as plain Python, with the same results and one warning that names the line."""

import textwrap

import gymnasium as gym
import numpy as np
import pytest

from fastenv import batch
from fastenv.backend.models import PlainPythonWarning
from fastenv.golog import from_python
from fastenv.model import ModelFault
from tests.golog.python.stepper import assert_agrees, module_of

pytestmark = pytest.mark.filterwarnings("ignore:.*Golog-v. is out of date")

TEMPLATE = """\
import collections, itertools, random
import numpy as np
from fastenv.golog import GologAction, GologState

LOG, TICKS, ARRAY, LAZY, calls = [], itertools.count(), np.zeros(1), collections.defaultdict(int), 0

class Noisy:
    def __getitem__(self, n):
        return n + random.randrange(1)

class Secret:
    __step = 1
    def get(self):
        return self.__step  # private

NOISY, SECRET = Noisy(), Secret()
state = GologState()
state.add_fluent("n", range(6), 0)
state.visits, state.random = [], random.Random(0)

def add(s, k):
    global calls
    n = s.fluents["n"].value
BODY
    s.fluents["n"].set_value(n + k)

actions = [GologAction("add", lambda s, k: 6 // (4 - s.fluents["n"].value) != k, add, [[1, 2]])]
domain = {"initial_state": state, "goal_function": lambda s: s.fluents["n"].value == 5, "actions": actions}
"""

UNCOMPILED = {
    "output": "print(n)  # here",
    "randomness": "k += random.randrange(1)  # here",
    "numpy's randomness": "k += int(np.random.default_rng().integers(1))  # here",
    "exec": "exec('pass')  # here",
    "changed global": "calls += 1  # here",
    "changed global list": "LOG.append(n)  # here",
    "changed array": "np.add(ARRAY, n, ARRAY)  # here",
    "array as output": "np.clip(ARRAY, 1, 2, ARRAY)  # here",
    "changed attribute": "NOISY.last = n  # here",
    "global iterator": "next(TICKS)  # here",
    "growing defaultdict": "k += LAZY[n]  # here",
    "hidden randomness": "n = NOISY[n]  # here",
    "try": "try:  # here\n    k = [1, 2][n]\nexcept IndexError:\n    pass",
    "iterator used twice": "g = iter([1, n])\nnext(g)\nk = next(g)  # here",
    "late binding": "fs = [lambda: v for v in (x for x in range(3) if x <= n)]\nk = fs[0]()  # here",
    "list changed under zip": "xs = [1, 2]\nfor a, b in zip(xs, xs):\n    xs[1] = n  # here",
    "list kept by real code": "xs = []\nheld = dict.fromkeys('a', xs)\nxs.append(1)  # here\nk = len(held['a'])",
}


def source_with(body):
    return TEMPLATE.replace("BODY", textwrap.indent(body, "    "))


def only_warning(make):
    with pytest.warns(PlainPythonWarning) as caught:
        made = make()
    (message,) = [str(each.message) for each in caught if "out of date" not in str(each.message)]
    return made, message


@pytest.mark.parametrize("body", UNCOMPILED.values(), ids=list(UNCOMPILED))
def test_falls_back(body):
    source = source_with(body)
    module = module_of(source)
    place = f"{module.__file__}, line {source[: source.index('# here')].count(chr(10)) + 1}:"
    model, message = only_warning(lambda: from_python(**module.domain))
    assert place in message
    assert (module.LOG, module.ARRAY[0], dict(module.LAZY), module.calls) == ([], 0, {}, 0)
    assert_agrees(model, module.domain)

    envs, message = only_warning(lambda: gym.make_vec("Golog-v0", num_envs=2, **module.domain))
    assert place in message
    env = gym.make("Golog-v0", **module.domain)
    envs.reset(seed=0)
    observations, rewards, *_, info = envs.step(np.array([1, 1]))
    observation, reward, *_ = env.step(1)
    assert (observations[1].tolist(), rewards[1]) == (observation.tolist(), reward)
    assert info["action_mask"][1].tolist() == env.action_masks().tolist()


def test_a_private_name_is_not_mistaken_for_a_missing_one():
    domain = module_of(source_with("k = SECRET.get()")).domain
    assert_agrees(only_warning(lambda: from_python(**domain))[0], domain)


def test_a_function_with_no_source():
    names = {}
    exec(source_with("pass"), names)
    model, message = only_warning(lambda: from_python(**names["domain"]))
    assert "<string>, line 27: <lambda> has no source" in message
    assert assert_agrees(model, names["domain"]) == (5, 2)


@pytest.mark.parametrize("body", ["s.visits.append(n)", "s.random.random()", "s.last = n", "del s.visits"])
def test_a_model_refuses_to_lose_a_change_to_the_state(body):
    domain = module_of(source_with(body)).domain
    model, _ = only_warning(lambda: from_python(**domain))
    with pytest.raises(ModelFault, match=r"a callback changes state\.\w+, but"):
        batch.step(model, batch.reset(model, 1), [1])


def test_each_of_many_environments_keeps_its_own_attributes():
    domain = module_of(source_with("s.visits.append(n)\nk = len(s.visits)")).domain
    envs, _ = only_warning(lambda: gym.make_vec("Golog-v0", num_envs=2, **domain))
    envs.reset(seed=0)
    envs.step(np.array([1, 1]))
    assert envs.step(np.array([0, 0]))[0].argmax(axis=1).tolist() == [3, 3]
