import copy
import dataclasses
import pickle

import numpy as np
import pytest
from gymnasium import spaces

from fastenv import Finite, Outcomes, batch, tcp
from fastenv.model.random import MAX_STEPS
from tests.games import nim, walker


def test_parameters_cannot_change_under_a_model():
    odds = np.zeros(3)
    model = dataclasses.replace(walker, params=(1, (odds,)))
    odds[0] = 1
    assert model.params[1][0].tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="read-only"):
        model.params[1][0][0] = 1


def test_a_pickled_model_is_the_same_model():
    model = pickle.loads(pickle.dumps(tcp.model()))
    assert not model.params.reward.flags.writeable
    assert (batch.reset(model, 99, seed=0) == batch.reset(tcp.model(), 99, seed=0)).all()
    assert copy.deepcopy(model) is model


def test_time_limits():
    assert [walker.time_limit(limit) for limit in (None, 5, -1)] == [12, 5, MAX_STEPS]
    assert nim.time_limit(None) == MAX_STEPS


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"state_width": 0}, ValueError, "state_width must be at least 1"),
        ({"state_dtype": object}, TypeError, "state_dtype must be an integer or float type"),
        ({"action_names": []}, ValueError, "action_names must be at least 1"),
        ({"action_names": "left"}, TypeError, "action_names must be a list of names"),
        ({"observation_space": spaces.Text(3)}, TypeError, "observation_space must be one of"),
        ({"observe": None}, ValueError, "observe must be given"),
        ({"num_players": 2}, ValueError, "player must be given"),
        ({"finite": Finite(num_rows=1, row=len)}, ValueError, "declares its outcomes"),
        ({"max_episode_steps": 1.5}, TypeError, "max_episode_steps must be an integer"),
        ({"step": None}, TypeError, "step must be a function, not None"),
        ({"legal": [True, True]}, TypeError, "legal must be a function"),
    ],
)
def test_bad_models(changes, error, message):
    with pytest.raises(error, match=message):
        dataclasses.replace(walker, **changes)


def test_bad_declarations():
    with pytest.raises(ValueError, match="step_probability must be given"):
        Outcomes(per_step=2)
    with pytest.raises(ValueError, match="1 row_names for 2 rows"):
        Finite(num_rows=2, row=len, row_names=["only"])
