import warnings

import numba
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from fastenv import Model, backend, batch, games, rollout, tcp
from fastenv.backend.models import PlainPythonWarning
from fastenv.model import random
from fastenv.tabular import evaluate

CLIENT = tcp.model("client")
TABLE = np.arange(16) % 5


@numba.njit
def sometimes_random(observation, mask, chance, table, epsilon):
    if random.uniform(chance) < epsilon:
        return random.integer(chance, len(mask), 1)
    return table[observation[0]]


def always(observation, mask, chance, action):
    return action


def test_a_jitted_policy_earns_its_exact_value():
    returns = rollout(CLIENT, sometimes_random, policy_args=(TABLE, 0.5), episodes=10**5, seed=0).returns
    exact = evaluate(CLIENT, np.eye(5)[TABLE] / 2 + 0.1, gamma=1, horizon=100).start_value
    assert abs(returns.mean(dtype=float) - exact) < 4 * stats.sem(returns)


def test_the_policy_sees_each_observation_and_new_arguments_compile_nothing():
    rollout(CLIENT, sometimes_random, policy_args=(TABLE, 0.5), episodes=1, trajectories=True)
    before = backend.statistics.compiled + backend.statistics.loaded
    paths = rollout(CLIENT, sometimes_random, policy_args=(4 - TABLE, 0.0), episodes=50, trajectories=True).trajectories
    assert (paths.actions == 4 - TABLE[paths.states[:, 0]]).all()
    assert backend.statistics.compiled + backend.statistics.loaded == before


def test_plain_python_threads_and_slices_agree():
    options = {"policy_args": (TABLE, 0.5), "seed": 1}
    whole = rollout(CLIENT, sometimes_random, episodes=200, threads=3, **options)
    part = rollout(CLIENT.plain(), sometimes_random, episodes=20, first_episode=180, **options)
    assert (whole.returns[180:] == part.returns).all()


def test_a_policy_that_cannot_be_compiled_warns_once_and_leaves_the_model_compiled():
    lookup = dict(enumerate(TABLE))
    with pytest.warns(PlainPythonWarning, match=r"the policy cannot be compiled.*functions.py, line \d+") as caught:
        out = rollout(CLIENT, lambda observation, mask, chance: lookup[observation[0]], episodes=70, seed=0, threads=2)
    assert len(caught) == 1
    assert backend.compiles(CLIENT)
    assert (
        out.returns == rollout(CLIENT, sometimes_random, policy_args=(TABLE, 0.0), episodes=70, seed=0).returns
    ).all()


@pytest.mark.parametrize(("first", "later"), [(0, 1), (1, 0)], ids=["longer", "shorter"])
def test_a_policy_that_does_not_repeat_itself_is_refused_before_it_overruns_the_trajectories(first, later):
    def fickle(observation, mask, chance, actions, calls):
        calls[0] += 1
        return actions[int(calls[0] > calls[1])]

    def step(params, state, action, chance):
        state[0] += 1 if action == 1 else 5
        return 0.0, 0

    fields = {
        "state_width": 1,
        "action_names": ["leap", "walk"],
        "observation_space": spaces.Discrete(10),
        "step": step,
    }
    model = Model(name="line", reset=lambda *_: None, terminal=lambda _, state: state[0] >= 5, **fields).plain()
    arguments = np.array([first, later]), np.array([0, 5 if first else 1])
    with pytest.raises(ValueError, match=r"episode 0, step 1: trajectories=True .* The model and the policy must"):
        rollout(model, fickle, policy_args=arguments, episodes=1, trajectories=True)


def test_masks_in_a_game():
    def last_legal(observation, mask, chance):
        return len(mask) - 1 - np.argmax(mask[::-1])

    model = games.tic_tac_toe()
    paths = rollout(model, last_legal, episodes=1, trajectories=True).trajectories
    assert paths.actions.tolist() == [8, 7, 6, 5, 4, 3, 2]
    assert batch.terminal(model, paths.final_states).all()
    with pytest.raises(ValueError, match=r"episode 0, step 2: the policy chose 4 \(.*not legal.*\[0 1 2 3 5 6 7 8\]"):
        rollout(model.plain(), always, policy_args=(4,), episodes=1)


@pytest.mark.parametrize("action", [5.0, -1.0, 1.5, np.nan, 1e18])
def test_answers_that_are_no_actions(action):
    with pytest.raises(ValueError, match=r"episode 0, step 1: the policy chose .*an integer from 0 to 4"):
        rollout(CLIENT, always, policy_args=(action,), episodes=1)


@pytest.mark.parametrize(
    ("policy", "arguments", "error", "message"),
    [
        (lambda state: 0, (), TypeError, r"takes \(observation, mask, chance\): too many"),
        (always, (), TypeError, "missing a required argument: 'action'"),
        (always, TABLE, TypeError, "policy_args must be a tuple"),
        (TABLE, (1,), ValueError, "the policy is not one"),
        (always, (None,), TypeError, "the policy's action must be numeric, not None"),
        (lambda observation, mask, chance: mask.fill(1), (), ValueError, "read-only"),
    ],
)
def test_bad_policies(policy, arguments, error, message):
    with warnings.catch_warnings(action="ignore", category=PlainPythonWarning), pytest.raises(error, match=message):
        rollout(CLIENT.plain(), policy, policy_args=arguments, episodes=1)
