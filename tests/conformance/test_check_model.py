import dataclasses
import functools
import math
import random as global_random
import types

import numba
import numpy as np
import pytest
from gymnasium import spaces

from fastenv import Finite, Model, ModelFault, Outcomes, catalog, golog, tables, tcp, toytext
from fastenv.conformance import check_model
from fastenv.model import random
from tests.games import TWINS
from tests.gologgym.shop import shop


def step(params, state, action, chance):
    if action == 0 and state[0] == 0:
        return -5.0, 0
    state[0] += 2 * action - 1
    return -1.0, 0


def legal(params, state, mask):
    mask[0], mask[1] = state[0] > 0, 1


LINE = Model(
    name="line",
    state_width=1,
    action_names=["left", "right"],
    observation_space=spaces.Discrete(7),
    params=np.arange(3),
    reset=lambda params, state, chance: None,
    step=step,
    terminal=lambda params, state: state[0] == 6,
    legal=legal,
    faults=["a wall"],
)
NAMESPACE = {"np": np, "math": math, "random": random, "global_random": global_random, "numba": numba, "step": step}


def changed(source, **fields):
    """The model with the functions of this source, which has no file, as in a notebook."""
    namespace = dict(NAMESPACE, good_step=step)
    exec(source, namespace)
    names = {field.name for field in dataclasses.fields(Model)}
    return dataclasses.replace(LINE, **{name: value for name, value in namespace.items() if name in names} | fields)


def stepping(*lines, before=""):
    body = "".join(f"    {line}\n" for line in (*lines, "return good_step(params, state, action, chance)"))
    return changed(f"{before}\ndef step(params, state, action, chance):\n{body}")


def with_fields(**fields):
    return dataclasses.replace(LINE, **fields)


def bundled(name):
    made = catalog.maker(name)[0]()
    return made.model() if isinstance(made, tcp.Machine) else made


RIGHT = {name: functools.partial(bundled, name) for name in catalog.BUNDLED} | {
    "lake": toytext.model,
    "cliff": lambda: toytext.model("CliffWalkingSlippery-v1"),
    "taxi": lambda: toytext.model("Taxi-v4", is_rainy=True, fickle_passenger=True),
    "numbered": lambda: tables.finite(golog.domains.blocksworld()),
    "callbacks": lambda: golog.from_python(**shop()),
    "nim": lambda: TWINS["nim"].model,
}


@pytest.mark.parametrize("name", RIGHT)
def test_bundled_models_pass_as_plain_python(name):
    assert not check_model(RIGHT[name]().plain(), moves=150).compiled


@pytest.mark.parametrize(
    "name", [name if name in ("tcp", "cartpole") else pytest.param(name, marks=pytest.mark.long) for name in RIGHT]
)
def test_bundled_models_pass(name):
    checked = check_model(RIGHT[name](), moves=1000)
    assert checked.compiled
    assert checked.moves >= 1000
    assert checked.states > 4


def test_a_right_model_passes_and_is_explored():
    checked = check_model(LINE, moves=300)
    assert checked.states == 7
    assert 0 < checked.terminated <= checked.episodes


HELPER = "@numba.njit{}\ndef poke(state): state[1] = 7"
MISTAKES = {
    r"line 3: step writes past the state, at index 1 of 1.*state \[4\]": stepping("if state[0] == 4: state[1] = 0"),
    "line 3: step reads past the state, at index -2": stepping("state[-2]"),
    "line 2: step writes past the state": stepping("poke(state)", before=HELPER.format("")),
    "raised IndexError" if numba.config.BOUNDSCHECK else "writes past the state, in a compiled helper": stepping(
        "poke(state)", before=HELPER.format("('(int32[:],)')")
    ),
    "line 3: step raised IndexError.*checks no index": stepping("params[state[0]]"),
    "line 3: step changes an array that it may only read": stepping("params[0] = 1"),
    "line 3: step stores 0.5 in the state, whose int32": stepping("state[0] += 0.5"),
    "stores 300 in the state, whose int8": changed("def reset(p, s, c): s[0] = 300", state_dtype=np.int8),
    r"line 2: step assigns to the name s, .*s\[:\] =": changed("def step(p, s, a, c):\n s = s + a\n return 0.0, 0"),
    r"raised OverflowError.*int\(state": changed("def reset(p, s, c): s[0] * 300", state_dtype=np.int8),
    "step is not pure: the same arguments gave": stepping("return np.random.random(), 0"),
    "reset is not pure": changed("def reset(p, s, c): s[0] = global_random.randrange(10**6)"),
    "draws from a global generator": stepping("if np.random.random() < 1e-9: return 0.0, 0"),
    "step is not pure: a global or closure": stepping("calls[0] += 1", before="calls = np.zeros(1)"),
    "line 3: step draws twice with index 0": stepping("random.uniform(chance), random.integer(chance, 2)"),
    "gets the number of an outcome": dataclasses.replace(stepping("random.uniform(chance)"), outcomes=Outcomes()),
    r"step returned 1.0, but must .*\(reward, fault\)": stepping("return 1.0"),
    "it is terminal that ends an episode": stepping("return 1.0, False"),
    "the number of one of its 1 faults": stepping("return 1.0, 2"),
    "the reward is not a finite float32": stepping("return 1e39, 0"),
    r"refuses an action that the mask allows: a wall.*\[3\] and action 0 \(left\)": stepping(
        "if state[0] == 3 and action == 0: return 0.0, 1"
    ),
    r"must take \(params, state, action, chance\), but takes \(state, action\)": changed("def step(state, action): 0"),
    r"step returned \(6, False\), but .*it is terminal that ends": stepping("return state[0] + 6, state[0] == 9"),
    r"step returned \(array\(\[": stepping("return state, 1.0, False"),
    "reset returned array.*write into the state": changed("def reset(p, s, c): return np.ones(1)"),
    "terminal returned None, but must return True or False": changed("def terminal(p, s): s[0] == 6"),
    "line 1: terminal changes the state": changed("def terminal(p, s): s[0] = 0"),
    "legal writes past the mask": changed("def legal(p, s, mask): mask[2] = 1"),
    "a mask holds only 0 and 1": changed("def legal(p, s, mask): mask[1] = 2"),
    "legal allows no action": changed("def legal(p, s, mask): pass"),
    "legal forbids an action that step carries out": changed("def legal(p, s, m): m[0], m[1] = s[0] > 1, 1"),
    "legal allows an action that step treats as it does forbidden ones": stepping("if state[0] == 2: return -5.0, 0"),
    r"by default the state.*outside Discrete\(6\): element 0 is 6": with_fields(observation_space=spaces.Discrete(6)),
    "element 1 is nan": changed("def observe(p, s, o): o[1] = np.nan", observation_space=spaces.Box(0, 1, (2,))),
    "must be from 1 to 7": with_fields(observation_space=spaces.MultiDiscrete([7], start=[1])),
    "must be from 0 to 1": with_fields(observation_space=spaces.MultiBinary(1)),
    "a state may not hold NaN": changed("def reset(p, s, c): s[0] = np.nan", state_dtype=np.float32),
    "valid rejects a state": with_fields(valid=lambda params, state: state[0] < 6),
    "player returned 2, but num_players is 2": with_fields(num_players=2, player=lambda params, state: state[0]),
    "row returned 6, but a row is from 0 to 5": with_fields(
        outcomes=Outcomes(), finite=Finite(num_rows=6, row=lambda params, state: state[0])
    ),
    r"row returned 0, as for state \[0\]": with_fields(
        outcomes=Outcomes(), finite=Finite(num_rows=1, row=lambda *_: 0)
    ),
    "step_probability is wrong": with_fields(outcomes=Outcomes(per_step=2, step_probability=lambda *_: 0.4)),
    "reset_probability is wrong": with_fields(outcomes=Outcomes(per_reset=2, reset_probability=lambda *_: 0.4)),
    "render_text returned 3": with_fields(render_text=lambda params, state: 3),
    "render_rgb raised ZeroDivisionError": with_fields(render_rgb=lambda params, state: 1 / 0),
    r"line 3: Untyped global name 'prices'.*reads only numbers": stepping("prices[0]", before="prices = {0: 1}"),
    r"line 3: Numba has no getitem\(Tuple\(int, float64\), int64\). A variable": stepping("x = (1, 2.0)[action]"),
    "line 3: .*Move the import out": stepping("import math"),
    "line 5: Cannot unify int and str.*must keep one type": stepping("x = 1", "if action: x = 'a'", "if x: pass"),
    "not SimpleNamespace. Compiled code reads only": with_fields(params=types.SimpleNamespace()),
    r"step gives the reward 0.0 as plain Python, but 4294967296.0 when compiled": stepping(
        "if state[0] == 4: return float(state[0] * 2**30), 0"
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_found(message):
    with pytest.raises(ModelFault, match=message) as caught:
        check_model(MISTAKES[message], moves=150)
    assert len(str(caught.value)) < 450
    assert str(caught.value).count("\n") <= 1


def test_the_line_is_quoted_where_there_is_a_source():
    def observe(params, state, observation):
        observation[1] = state[0]

    with pytest.raises(
        ModelFault, match=rf"model.py, line {observe.__code__.co_firstlineno + 1}: .*\n +observation\[1"
    ):
        check_model(with_fields(observe=observe))


def test_masks_may_be_advice():
    assert check_model(MISTAKES["legal forbids an action that step carries out"].plain(), strict_masks=False, moves=99)


def test_array_expressions_and_plain_helpers_are_no_mistakes():
    source = """
def spread(values): return values.max() - values.min()
def step(params, state, action, chance):
    state += action
    halves = state / 2
    halves[0] = 0.5
    return spread(state) + state.sum() + halves.mean(), 0
def terminal(params, state): return (state >= 3).all()
def observe(params, state, observation):
    observation = observation.reshape(1, 2)
    observation[0, :] = state
"""
    model = changed(source, state_width=2, legal=None, observation_space=spaces.Box(0, 3, (1, 2)))
    assert check_model(model.plain(), moves=50).states == 4


def test_an_njit_helper_may_draw():
    model = stepping("draw(chance)", before="@numba.njit\ndef draw(chance): return random.normal(chance)")
    assert check_model(model, moves=50).compiled


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"expected a fastenv\.Model"):
        check_model("tcp")
    with pytest.raises(ValueError, match="moves must be at least 1"):
        check_model(LINE, moves=0)
