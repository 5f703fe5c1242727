import dataclasses
import fractions
import functools
import math
import warnings

import numba
import numpy as np
import pytest

from fastenv import VectorEnv, backend, batch, rollout
from fastenv.backend import snapshot
from fastenv.backend.models import PlainPythonWarning
from tests import draws, games
from tests.games import walker
from tests.mdps import random_mdp


def everything(model):
    out = rollout(model, episodes=70, seed=0, threads=2)
    envs = VectorEnv(model, 3)
    envs.reset(seed=0)
    return out.returns, envs.step([0, 1, 0])[:2], stepped(model)


def stepped(model):
    return batch.step(model, [[0.5, 0], [-0.25, 3]], [0, 1], seed=0)


def with_step(step, **changes):
    return dataclasses.replace(walker, step=step, **changes)


def slices_and_numpy(params, state, action, chance):
    moved = state + np.array([0.25 * action, 1])
    state[:] = np.clip(moved, -5, 5)
    state[1:] *= 0.5
    return np.sum(moved[::-1] ** 2) + state.max(), 0


def test_array_expressions_compile():
    model = with_step(slices_and_numpy)
    np.testing.assert_equal(everything(model), everything(model.plain()))


@numba.njit
def halved(number):
    return number / 2


@numba.njit("uint8(int64)", locals={"wrapped": numba.uint8})
def low_byte(number):
    wrapped = np.int16(number + 200)
    return wrapped + 250


def triangle(count):
    if count <= 0:
        return 0
    return count + triangle(count - 1)


def with_njit_helper(params, state, action, chance):
    return halved(state[0]), 0


def with_typed_helper(params, state, action, chance):
    return low_byte(100 + action), 0


def with_recursion(params, state, action, chance):
    return triangle(3 + action), 0


def through_a_module(params, state, action, chance):
    return games._walker_step(params, state, action, chance)[0] + math.erf(draws.choice((1, 2), chance.low)), 0


@pytest.mark.parametrize(
    "step", [with_njit_helper, with_typed_helper, with_recursion, through_a_module, numba.njit(with_njit_helper)]
)
def test_helpers_compile(step):
    model = with_step(step)
    np.testing.assert_equal(stepped(model), stepped(model.plain()))


def with_a_class(params, state, action, chance):
    state[0] += 0.25
    return float(fractions.Fraction(action, 3)), 0


def test_what_cannot_compile_runs_as_plain_python_with_one_warning():
    model = with_step(with_a_class)
    with pytest.warns(PlainPythonWarning) as caught:
        found = everything(model)
    np.testing.assert_equal(found, everything(model.plain()))
    assert len(caught) == 1
    assert f"test_models.py, line {with_a_class.__code__.co_firstlineno + 2}:" in str(caught[0].message)


PRICES = {0: 1.5, 1: 2.5}
HISTORY = [1.0, 2.0]


def with_a_dict(params, state, action, chance):
    return PRICES[action], 0


def with_a_list(params, state, action, chance):
    return HISTORY[action], 0


def with_an_import(params, state, action, chance):
    import statistics

    return statistics.mean([action, 1]), 0


def with_a_format(params, state, action, chance):
    return len(f"{state[0]:.3f}"), 0


def with_a_keyword(params, state, action, chance):
    return np.median(state, axis=0), 0


def with_attribute(params, state, action, chance):
    return params["price"], 0


def calling_another(params, state, action, chance):
    return with_a_dict(params, state, action, chance)


@pytest.mark.parametrize(
    ("step", "culprit"),
    [
        (with_a_dict, with_a_dict),
        (with_a_list, with_a_list),
        (with_an_import, with_an_import),
        (with_a_format, with_a_format),
        (with_a_keyword, with_a_keyword),
        (calling_another, with_a_dict),
    ],
)
def test_the_warning_names_the_line(step, culprit):
    model = with_step(step)
    with pytest.warns(PlainPythonWarning, match=rf"test_models.py, line {culprit.__code__.co_firstlineno + 1}: \w"):
        np.testing.assert_equal(stepped(model), stepped(model.plain()))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (with_step(with_attribute, params={"price": 2}), "numbers, arrays and tuples of them, not dict"),
        (with_step(with_njit_helper, params=2**70), "too large"),
        (with_step(functools.partial(with_njit_helper)), "is not a plain function"),
    ],
)
def test_the_warning_names_other_causes(model, cause):
    with pytest.warns(PlainPythonWarning, match=cause):
        np.testing.assert_equal(stepped(model), stepped(model.plain()))


def test_a_finite_model_that_cannot_compile_is_still_tabulated():
    mdp = random_mdp(0, 5, 3, outcomes=20)
    model = mdp.model(terminal=lambda params, state: state[0] >= mdp.rows)
    with pytest.warns(PlainPythonWarning):
        assert (rollout(model, seed=0).returns == rollout(mdp.model(), seed=0).returns).all()


def test_a_model_keeps_the_globals_that_it_first_ran_with():
    prices = np.array([1.0])

    def step(params, state, action, chance):
        return prices[0], 0

    first = with_step(step)
    stepped(first)
    prices[0] = 2
    assert (stepped(first)[1][0], stepped(with_step(step))[1][0]) == (1, 2)


def test_an_exception_in_a_model_reaches_the_caller():
    def step(params, state, action, chance):
        if action:
            raise ValueError("not to the right")
        return 0.0, 0

    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match="not to the right"):
        stepped(with_step(step))


def test_an_interrupted_snapshot_is_not_kept(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def kernel(number):
        return triangle(number)

    with monkeypatch.context() as patch:
        patch.setattr(snapshot.Snapshot, "_capture", interrupt)
        with pytest.raises(KeyboardInterrupt):
            backend.call(kernel, 4)
    assert backend.call(kernel, 4) == 10
