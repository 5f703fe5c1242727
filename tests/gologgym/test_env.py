import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from fastenv import batch
from fastenv.golog import GologAction, GologError, GologGymEnv, GologState, from_python
from tests.gologgym import shop as rules
from tests.gologgym.shop import shop

pytestmark = pytest.mark.filterwarnings("ignore:.*Golog-v. is out of date")

FLAT = [0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0]
ROWS = [[0, 0, 1, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0]]
SLOTS = spaces.MultiDiscrete([3, 3, 2, 4])
PAY_1, PAY_2, PAY_3, BUY_TEA, BUY_JAM, BUY_JAM_DEARLY = 0, 1, 2, 3, 7, 10


def make(version=0, **more):
    return gym.make(f"Golog-v{version}", **shop(**more))


@pytest.mark.parametrize(
    ("version", "space", "legal", "illegal", "observation", "penalty"),
    [
        (0, spaces.Discrete(12), PAY_2, BUY_JAM_DEARLY, FLAT, -100),
        (1, SLOTS, [0, 1, 0, 3], [1, 1, 3, 0], FLAT, -100),
        (2, SLOTS, np.array([0, 1, 1, 0]), (1, 0, 2, 0), ROWS, -100),
        (3, SLOTS, [np.int64(0), 1, 0, 0], [1, 2, 0, 0], ROWS, 0),
        (4, spaces.Discrete(12), np.array(PAY_2), np.int32(BUY_JAM_DEARLY), FLAT, -1),
    ],
)
def test_a_version(version, space, legal, illegal, observation, penalty):
    env = make(version)
    assert env.action_space == space
    assert env.observation_space == spaces.Box(0, 1, np.shape(observation), np.int32)
    env.reset()
    for action, reward in ((legal, -1), (illegal, penalty)):
        found, *rest = env.step(action)
        assert (found.dtype, found.tolist(), *rest) == (np.int32, observation, reward, False, False, {})
    assert np.flatnonzero(env.action_masks()).tolist() == [0, 1, 2, 3, 4, 7, 8, 11]
    assert env.action_arg_combinations[BUY_JAM_DEARLY] == (1, ("jam", 4))


@pytest.mark.parametrize("version", range(5))
@pytest.mark.filterwarnings("ignore:.*unconventional shape")
def test_check_env(version):
    check_env(make(version), skip_render_check=True)


def test_every_point_of_the_slots_can_be_stepped():
    env = make(1)
    for action in np.ndindex(*SLOTS.nvec):
        env.reset()
        env.state.fluents["paid"].set_value(2)
        assert env.step(np.array(action))[1] == (-100 if action[:2] == (1, 2) else -1)


def test_what_ends_an_episode():
    def ends(actions, **more):
        env = make(**more)
        return [env.step(action)[1:4] for action in actions][-1]

    assert ends([PAY_2, BUY_TEA, BUY_JAM]) == (100, True, False)
    assert ends([PAY_3, PAY_3]) == (-1, True, False)
    assert ends([PAY_1, BUY_JAM_DEARLY], time_constraint=2) == (-100, False, True)
    assert ends([PAY_1] * 2, time_constraint=3.0) == ends([PAY_1] * 2, time_constraint=np.inf) == (-1, False, False)


def test_the_reward_function_runs_between_the_effect_and_the_goal_test():
    def gift(state):
        state.fluents["has(jam)"].set_value(rules.value(state, "has(tea)"))
        return 0.5

    env = make(reward_function=gift)
    assert [env.step(action)[1:3] for action in (PAY_1, BUY_TEA)] == [(0.5, False), (0.5, True)]


def test_the_state_can_be_written_and_replaced():
    env = make()
    env.reset()
    saved = copy.deepcopy(env.unwrapped.state)
    env.unwrapped.state.fluents["paid"].set_value(5)
    env.unwrapped.state.fluents["has(tea)"].value = True
    assert env.state != saved
    assert env.step(BUY_JAM_DEARLY)[1:3] == (100, True)
    env.unwrapped.state = saved
    assert env.step(BUY_JAM_DEARLY)[1:3] == (-100, False)
    env.reset()
    assert (env.state, hash(env.state)) == (saved, hash(saved))


@pytest.mark.parametrize("version", [0, 2])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_its_own_way(duplicate, version):
    pay = PAY_2 if version == 0 else [0, 1, 0, 0]
    env = make(version, time_constraint=2)
    env.state.notes, env.state.purse = [[]], env.state.fluents["paid"]
    env.step(pay)
    twin = duplicate(env)
    twin.state.notes[0].append(1)
    assert twin.step(pay)[1:4] == (-1, False, True)
    assert (twin.state.purse.value, env.state.purse.value, env.state.notes, env.time) == (4, 2, [[]], 1)


def test_actions_replace_those_of_the_state():
    domain = shop()
    domain["initial_state"].add_action(domain["actions"][0])
    assert GologGymEnv(**domain).action_space.n == 12
    assert GologGymEnv(**domain | {"actions": None}).action_space.n == 3


def test_render(capsys):
    text = "paid is 0\nhas(tea) is False\nhas(jam) is False"
    assert make(render_mode="ansi").render() == text
    make().render()
    assert capsys.readouterr().out == text + "\n"


def test_the_model_follows_a_changed_helper(monkeypatch):
    def mask(model):
        return batch.legal(model.plain(), batch.reset(model.plain(), 1))[0].tolist()

    env = make()
    assert mask(env.model) == env.action_masks().tolist()
    monkeypatch.setattr(rules, "value", lambda state, name: state.fluents[name].value + 4 * (name == "paid"))
    assert mask(env.model) == env.action_masks().tolist() == [True, True, False] + [True] * 9


class Bare(GologGymEnv):
    def __init__(self):
        super().__init__()
        self.model = "the user's own"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


def test_a_registered_subclass_with_no_domain(monkeypatch):
    monkeypatch.setitem(gym.registry, "Bare-v0", gym.envs.registration.EnvSpec("Bare-v0", f"{__name__}:Bare"))
    env = gym.make("Bare-v0")
    assert (env.reset(seed=0), env.step(0)[1], env.unwrapped.model) == ((0, {}), 1.0, "the user's own")
    with pytest.raises(RuntimeError, match="has no domain"):
        GologGymEnv().step(0)


@pytest.mark.parametrize(
    ("version", "action", "error", "message"),
    [
        (0, 12, ValueError, "action must be at most 11, not 12"),
        (0, -1, ValueError, "at least 0"),
        (0, 1.0, TypeError, "must be an integer"),
        (1, 3, ValueError, r"must have shape \(4,\)"),
        (1, [0, 0, 0], ValueError, r"must have shape \(4,\)"),
        (1, [3, 0, 0, 0], ValueError, "an action is from 0 to 2"),
        (1, [0, 3, 0, 0], ValueError, "slot 1 of .* must be from 0 to 2"),
        (1, [1, 0, -1, 0], ValueError, "slot 2 of .* must be from 0 to 3"),
        (1, [0, 0.5, 0, 0], TypeError, "must be integers"),
    ],
)
def test_a_bad_action(version, action, error, message):
    with pytest.raises(error, match=message):
        make(version).step(action)


def action_over(domains):
    return {"actions": [GologAction("pay", rules.can_pay, rules.pay, domains)]}


@pytest.mark.parametrize("build", [GologGymEnv, from_python, lambda **domain: gym.make_vec("Golog-v0", **domain)])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"initial_state": {}}, TypeError, "initial_state must be a GologState"),
        ({"initial_state": GologState(), **action_over([[1]])}, GologError, "at least one fluent"),
        ({"goal_function": True}, TypeError, "goal_function must be a function"),
        ({"reward_function": 0}, TypeError, "reward_function must be a function"),
        ({"actions": ["pay"]}, TypeError, "an action must be a GologAction"),
        ({"actions": []}, GologError, "one ground action"),
        (action_over(["items"]), GologError, "Did you mean `item`"),
        (action_over("item"), TypeError, "must be a list"),
        (action_over([3]), TypeError, "a symbol's name or a list"),
        ({"time_constraint": 0}, ValueError, "time_constraint must be at least 1"),
    ],
)
def test_a_bad_domain(build, change, error, message):
    with pytest.raises(error, match=message):
        build(**shop(**change))


def test_a_bad_list_of_values():
    with pytest.raises(GologError, match=r"state\.symbols\['item'\]"):
        GologState().add_fluent("held", "item", "tea")
    with pytest.raises(TypeError, match="must be a list of values"):
        GologState().add_fluent("held", iter([1]), 1)
    with pytest.raises(TypeError, match="must be a list of values"):
        GologState().add_symbol("item", iter([1]))
